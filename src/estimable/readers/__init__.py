"""From model files, Python functions and tables to a model."""
