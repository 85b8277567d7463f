"""Whole models have no reference, and are judged against each other."""
