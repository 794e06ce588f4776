"""Scalar expressions: building, differentiating, inverting, printing and evaluating them."""
