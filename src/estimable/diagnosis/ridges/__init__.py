"""Continuous ranges of values that give the same data, and what they leave estimable."""
