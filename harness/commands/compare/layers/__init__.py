"""Plans for the recurrent layers of trained models."""
