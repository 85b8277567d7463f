"""From what the user named to a side that can be called."""
