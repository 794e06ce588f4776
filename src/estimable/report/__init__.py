"""Results as text, tables, netCDF, figures and HTML. Imports no JAX."""
