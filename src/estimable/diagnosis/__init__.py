"""Likelihoods give flat directions, combinations, twins and the verdict."""
