"""Marginal modes by sampling parameters and states together. Importing this loads JAX."""

from estimable.estimation.mcmc.modes import Draws, SampledModes, sample_draws, sample_modes

__all__ = ["Draws", "SampledModes", "sample_draws", "sample_modes"]
