"""Maxima, intervals and marginal modes. Knows no verdict."""
