"""A model and a batch of data sets give likelihoods, maxima and marginal modes."""
