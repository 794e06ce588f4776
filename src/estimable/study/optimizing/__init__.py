"""The parts of `optimize`."""
