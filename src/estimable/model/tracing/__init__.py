"""From functions written with jax.numpy to expressions."""
