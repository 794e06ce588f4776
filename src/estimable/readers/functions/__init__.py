"""From functions written with jax.numpy to a model."""
