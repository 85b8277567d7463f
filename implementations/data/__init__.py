"""The user's data, however it is kept. `reading.open_data` is the one way in."""
