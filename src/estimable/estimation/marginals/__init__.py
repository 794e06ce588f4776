"""Marginal posterior modes by deterministic quadrature over the parameters."""

from estimable.estimation.marginals.modes import marginal_modes

__all__ = ["marginal_modes"]
