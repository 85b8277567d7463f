"""What a gap between two whole models costs on the user's own data."""
