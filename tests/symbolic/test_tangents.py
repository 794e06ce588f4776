import numpy as np
import pytest

from estimable.symbolic.operations import OPERATIONS
from estimable.symbolic.tangents import Dual, apply

RNG = np.random.default_rng(3)
POINT, MOVES = RNG.uniform(0.2, 0.8, (2, 3, 3)), RNG.normal(size=(4, 2, 3, 3))
ROWS = np.array([2, 0])


def definite(x):
    return x @ x.mT + np.eye(3)


def filled(x):
    out = (0.0 * x).copy()
    out[0, ROWS, ROWS] = x[1, 0, :2]
    out[..., 1] = 2.0
    return out


ARRAY_CODE = [
    lambda x: x[0, 0] * x + x.sum(axis=-1, keepdims=True) / x.mean(),
    lambda x: x[:, ROWS, :][..., ROWS] + x[ROWS - 1, :, ROWS].T[:2],
    lambda x: x.max(axis=1) - np.min(x, axis=(0, 2)),
    lambda x: np.stack([x, np.ones_like(x)], -1).transpose(3, 0, 2, 1).reshape(4, -1),
    lambda x: np.concatenate([np.moveaxis(x, 0, -1), np.ones((3, 3, 1))], axis=-1).swapaxes(0, 2),
    lambda x: np.where(x > 0.5, np.log(x - 0.5), 1.0) + np.clip(x, 0.3, 0.6),
    lambda x: np.fmax(np.log(x - 0.5), -9.0) + np.logaddexp(x, x[0] ** 2),
    lambda x: x[0, 0] @ x + x @ x[1, 1] + (POINT @ x[0])[:, 0],
    lambda x: np.einsum("nij,nj->ni", x, x[:, 0]) + np.diagonal(x, 0, 1, 2),
    lambda x: np.linalg.solve(definite(x), x[0]) + np.linalg.inv(definite(x[1])),
    lambda x: np.linalg.solve(definite(POINT), x[0, 0]),
    lambda x: np.linalg.cholesky(definite(x)),
    lambda x: np.pad(np.cumsum(x, axis=1), [(0, 0), (1, 0), (0, 2)]),
    lambda x: np.take_along_axis(x, POINT.argsort(axis=1), axis=1),
    filled,
]


def assert_matches_differences(function):
    with np.errstate(invalid="ignore"):
        found = function(Dual(POINT, MOVES))
        slopes = [(function(POINT + 1e-6 * m) - function(POINT - 1e-6 * m)) / 2e-6 for m in MOVES]
        assert found.value == pytest.approx(function(POINT), rel=1e-14)
    assert found.tangent == pytest.approx(np.array(slopes), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("function", ARRAY_CODE)
def test_numpy_code_runs_on_duals(function):
    assert_matches_differences(function)


@pytest.mark.parametrize("op", [op for op, each in OPERATIONS.items() if each.partials])
def test_every_operation_has_the_slope_of_its_values(op):
    count = OPERATIONS[op].partials.__code__.co_argcount - 2

    def function(x):
        args = {"zeta": [2.0, x], "Phi_inv_exp": [-x]}.get(op, [x, x[::-1]][:count])
        return apply(op, *args) + 0.0 * x

    assert_matches_differences(function)


def test_a_root_of_zero_that_stands_still_has_no_slope():
    with np.errstate(all="ignore"):
        root = np.sqrt(Dual(np.array([0.0, 4.0]), np.array([[0.0, 1.0]])))
    assert root.tangent.tolist() == [[0.0, 0.25]]


def test_a_derivative_is_never_dropped_in_silence():
    with pytest.raises(TypeError, match="drop a derivative"):
        np.asarray(Dual(POINT, MOVES))
