"""Compare what was read from a traced function with the function itself, on numbers."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from estimable.arrays import Floats
from estimable.readers.functions.linear import Array
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import Expr, walk

# Many functions exist only on (0, 1) or for positive numbers; others branch on a sign or a size.
_RANGES = np.repeat([(0, 1), (0, 3), (-2, 2), (0, 100)], 4, axis=0)
# Constants of single precision are read as typed, which moves them by up to a tenth of this.
_RELATIVE = 1e-6
_ABSOLUTE = 1e-12  # what rounding leaves of terms that cancel


def agrees(
    function: Callable[..., Sequence[jax.Array]], args: Sequence[Array], outputs: Sequence[Array]
) -> bool:
    """Whether `outputs` are what `function` gives for `args`, wherever it gives a number."""
    given = [entry for array in args for entry in array.flat]
    read = [entry for array in outputs for entry in array.flat]
    if not read:
        return True
    generator = np.random.default_rng(0)
    points = {node: generator.uniform(*_RANGES.T) for node in walk(given) if node.op == "symbol"}

    def at_points(entries: Sequence[Expr]) -> Floats:
        columns = [np.broadcast_to(each, len(_RANGES)) for each in evaluate(entries, points)]
        return np.array(columns, float).reshape(-1, len(_RANGES)).T

    @jax.jit
    def on_numbers(row: jax.Array) -> Sequence[jax.Array]:
        parts = jax.numpy.split(row, np.cumsum([array.size for array in args], dtype=int))
        return function(*(parts[i].reshape(array.shape) for i, array in enumerate(args)))

    def results(rows: Floats) -> Floats:
        return np.array([np.concatenate([*map(np.ravel, on_numbers(row))]) for row in rows], float)

    rows = at_points(given)
    with jax.enable_x64(True), np.errstate(all="ignore"):
        expected = results(rows)
        # A function that magnifies small changes of its arguments magnifies rounding too.
        nudged = results(rows * (1 + _RELATIVE * generator.normal(size=rows.shape)))
        allowed = abs(nudged - expected) + _RELATIVE * abs(expected) + _ABSOLUTE
        differs = np.isfinite(allowed) & ~(abs(at_points(read) - expected) <= allowed)
    # One point alone may lie where JAX's own formula has lost its digits.
    return bool(differs.sum(axis=0).max() <= 1)
