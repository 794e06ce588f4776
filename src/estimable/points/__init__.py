"""Point sets that stand for N(0, I). Knows no model."""
