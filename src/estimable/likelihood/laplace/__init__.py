"""Integrals around the mode of the hidden states."""
