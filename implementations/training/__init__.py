"""A model in training: how a script is watched, what is learnt of it, and what can then be asked of it."""
