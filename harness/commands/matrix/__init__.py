"""Every side and code path against the reference, held against a baseline."""
