"""Training in Keras 2, and in Keras 3 on any backend."""
