"""Which input, output and state of one whole model is which of the other, and what each one is for."""
