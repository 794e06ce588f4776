import jax
import numpy as np

from estimable.symbolic.logarithm import log


def test_it_agrees_with_numpy_to_rounding():
    random = np.random.default_rng(0)
    near_one = 1 + random.normal(size=5000) * 10 ** random.uniform(-16, -1, 5000)
    x = np.concatenate(
        [10 ** random.uniform(-307, 308, 5000), random.uniform(0, 4, 5000), near_one]
    )
    x = np.append(x, [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.finfo(float).max, 0.5**0.5])
    with jax.enable_x64(True), np.errstate(all="ignore"):
        np.testing.assert_allclose(jax.jit(log)(x), np.log(x), rtol=1e-15)
        assert jax.grad(log)(4.0) == 0.25
