"""The processes that sides run in."""
