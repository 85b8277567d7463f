"""Runs cells and single layers, whose weights come with each case."""
