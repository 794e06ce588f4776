"""Scalar expressions: building, differentiating and evaluating them. Knows no model."""
