"""What a difference costs."""
