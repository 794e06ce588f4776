"""Models whose hidden states are linear and Gaussian."""
