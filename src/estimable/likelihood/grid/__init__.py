"""Filters that sum over fixed values of the hidden states."""
