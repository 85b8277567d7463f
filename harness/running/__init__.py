"""From trials to the sections of a record."""
