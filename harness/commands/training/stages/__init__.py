"""The stages of training, each compared by itself."""
