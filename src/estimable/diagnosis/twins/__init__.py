"""Distant values that give the same data."""
