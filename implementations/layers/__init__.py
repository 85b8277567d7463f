"""Trained layers in canonical form, whichever framework they come from."""
