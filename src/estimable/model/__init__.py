"""Equations or functions, turned into one Model."""
