"""Runs whole models, and the controls that check their verdict."""
