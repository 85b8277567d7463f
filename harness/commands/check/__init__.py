"""One model alone: a right model agrees with itself, however it is called."""
