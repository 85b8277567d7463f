"""From evidence to a verdict. Nothing here calls a side."""
