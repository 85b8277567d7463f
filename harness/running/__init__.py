"""Calls the sides of a trial on each case, and collects the evidence that the judge asks for."""
