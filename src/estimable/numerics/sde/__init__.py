"""Nonlinear stochastic differential equations: paths, and transition densities."""
