import jax
import numpy as np
import pytest

from estimable.numerics.root import root
from estimable.symbolic.backend import jax_backend
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import apply, exp, log, symbol

E, A, Z = map(symbol, "eaz")
VALUES = {A: np.array([[0.5], [2.0]]), Z: np.array([0.01, 0.5, 1.0, 3.0])}


def with_derivatives(formula):
    slopes = [derivative(formula, A), derivative(formula, Z)]
    return [formula, *slopes, *(derivative(slope, by) for slope in slopes for by in (A, Z))]


@pytest.mark.parametrize(
    ("residual", "solution"),
    [
        (exp(A * E) - Z, log(Z) / A),
        (Z - exp(40 * A * E), log(Z) / A / 40),
        (log(A + E) - Z, exp(Z) - A),
        (log(A - E) + Z, A - exp(-Z)),
        (A * E**3 - Z, (Z / A) ** (1 / 3)),
    ],
)
def test_value_and_two_derivatives_are_exact_on_both_backends(residual, solution):
    formulas = with_derivatives(root(residual, E))
    expected = np.array(np.broadcast_arrays(*evaluate(with_derivatives(solution), VALUES)))
    assert np.array(evaluate(formulas, VALUES)) == pytest.approx(expected, rel=1e-9, abs=1e-10)
    with jax.enable_x64(True):
        run = jax.jit(lambda a, z: evaluate(formulas[:1], {A: a, Z: z}, jax_backend())[0])
        assert np.array(run(*VALUES.values())) == pytest.approx(expected[0], abs=1e-12)


@pytest.mark.parametrize(
    "residual", [exp(E) + Z, E + 50 + Z, apply("tanh", E) - 1 - Z, E + log(-Z)]
)
def test_no_root_gives_nan(residual):
    assert np.isnan(evaluate([root(residual, E)], VALUES)[0]).all()
