"""Naming the cause of a discrepancy."""
