"""Causes from outputs alone: each suspect is planted in the side that can be read, until it gives the other's."""
