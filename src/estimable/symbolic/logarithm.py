"""The logarithm as plain arithmetic, for compiled code.

In double precision XLA calls the C library for each number, which also keeps the operations that
are fused with it from using vector instructions. Most likelihoods take a logarithm at each step.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

MANTISSA_BITS = 52
ROOT_OF_HALF = np.sqrt(0.5).view(np.int64)


@jax.custom_jvp
def log(x: Any) -> Any:
    """With x = m 2^e and m near 1, it is e log 2 + 2 atanh((m - 1) / (m + 1))."""
    x = jnp.asarray(x, float)
    bits = jax.lax.bitcast_convert_type(x, np.int64)
    exponent = (bits - ROOT_OF_HALF) >> MANTISSA_BITS
    mantissa = jax.lax.bitcast_convert_type(bits - (exponent << MANTISSA_BITS), np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 2 / 19 * (ratio * ratio) + 2 / 17
    for odd in range(15, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    value = exponent.astype(np.int32) * np.log(2) + ratio * series
    return jnp.where(x > 0, jnp.where(x < np.inf, value, x), jnp.where(x == 0, -np.inf, np.nan))


log.defjvps(lambda change, _, x: change / x)
