"""ODE solves, matrix functions, roots and Newton's method. Knows no model."""
