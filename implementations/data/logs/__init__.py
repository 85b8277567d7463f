"""The numbers that a device printed or dumped."""
