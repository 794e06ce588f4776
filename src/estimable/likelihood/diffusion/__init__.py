"""The likelihood of nonlinear stochastic differential equations, by ever shorter substeps."""
