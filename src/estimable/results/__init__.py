"""Plain result types. Imports no JAX."""
