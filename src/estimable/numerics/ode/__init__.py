"""Solving ODEs, with their sensitivities."""
