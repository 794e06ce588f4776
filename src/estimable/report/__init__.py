"""Results as text, JSON, netCDF, figures and HTML. Imports no JAX."""
