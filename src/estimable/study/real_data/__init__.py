"""Fit a model to the user's own data."""
