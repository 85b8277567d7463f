"""Cells are judged against the reference."""
