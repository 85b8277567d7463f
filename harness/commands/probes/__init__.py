"""Cases as plain files, for implementations that run elsewhere."""
