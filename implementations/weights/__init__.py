"""The weights of a whole model: which layers hold them, and which of another model's they correspond to."""
