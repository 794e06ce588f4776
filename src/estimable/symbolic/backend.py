"""The array libraries on which expressions run. NumPy starts at once; JAX compiles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy.special

# A value of whichever back end is running: a NumPy array, a `Dual` or a JAX tracer.
type Array = Any


@dataclass(frozen=True)
class Backend:
    xp: Any  # numpy or jax.numpy
    special: Any  # scipy.special or jax.scipy.special
    while_loop: Callable[[Callable[[Any], Any], Callable[[Any], Any], Any], Any]
    tolerance: Any = 1e-10  # relative error asked of iterative blocks, such as ODE solves


def _python_while(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    while condition(state):
        state = body(state)
    return state


NUMPY = Backend(np, scipy.special, _python_while)


@cache
def jax_backend() -> Backend:
    """Use inside `jax.enable_x64(True)`: the package never changes JAX's global precision."""
    import jax
    import jax.scipy.special

    return Backend(jax.numpy, jax.scipy.special, jax.lax.while_loop)
