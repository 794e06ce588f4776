import jax
import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov
from statsmodels.tsa.arima_process import arma_acovf

from estimable.errors import ModelError, Place
from estimable.model.distributions import find
from estimable.model.stationary import stationary_start
from estimable.model.structure import STEP, Draw, Equation
from estimable.symbolic.backend import jax_backend
from estimable.symbolic.derivative import is_affine, jacobian
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import ZERO, apply, log, number, symbol, total

A, B, C = map(symbol, "abc")
X1, X2, Y1, E = symbol("x", 1), symbol("x", 2), symbol("y", 1), symbol("e", 0)


def moments(starts, noise, values):
    assert is_affine(starts, noise)
    values = values | dict.fromkeys(noise, 0.0)
    factor = np.array([evaluate(row, values) for row in jacobian(starts, noise)])
    return np.array(evaluate(starts, values)), factor @ factor.T


def law(equations, lags, values, known=None, noise=("e",)):
    starts, drawn = stationary_start(equations, noise, lags, known or {})
    return moments([starts[lag] for lag in lags], drawn, values)


def drawn(name, distribution, *arguments):
    distribution = find(distribution, {})
    draw = Draw(distribution, arguments, "e") if distribution.log_density else None
    return Equation(name, distribution.sample(E, *arguments), draw)


def test_one_state_with_a_helper_term():
    equations = [Equation("mean", C + A * X1), drawn("x", "Normal", symbol("mean", 0), B)]
    mean, variance = law(equations, [X1], {A: 0.8, B: 3.0, C: 1.0})
    assert (mean[0], variance[0, 0]) == pytest.approx((5, 25))


@pytest.mark.parametrize(("size", "sources"), [(2, 1), (5, 5), (12, 3)])
def test_random_systems_in_any_units(size, sources):
    rng = np.random.default_rng(size)
    transition, loading = rng.normal(size=(size, size)), rng.normal(size=(size, sources))
    transition *= 0.97 / max(abs(np.linalg.eigvals(transition)))
    shift, units = rng.normal(size=size), 10.0 ** rng.integers(-9, 10, size)
    lags, noise = [symbol(f"x{i}", 1) for i in range(size)], [f"e{i}" for i in range(sources)]
    terms = [1, *(lag / unit for lag, unit in zip(lags, units, strict=True))]
    terms += [symbol(name, 0) for name in noise]
    rows = np.column_stack([shift, transition, loading]) * units[:, None]
    equations = [
        Equation(f"x{i}", total(c * term for c, term in zip(row, terms, strict=True)))
        for i, row in enumerate(rows)
    ]
    mean, variance = law(equations, lags, {}, noise=noise)
    assert mean / units == pytest.approx(np.linalg.solve(np.eye(size) - transition, shift))
    expected = solve_discrete_lyapunov(transition, loading @ loading.T)
    assert variance / np.outer(units, units) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("theta", [0.4, -0.6])
def test_arma_start_is_correlated_with_its_past_noise(theta):
    past = symbol("past e", 1)
    equations = [Equation("past e", E, internal=True), Equation("x", A * X1 + E + B * past)]
    starts, noise = stationary_start(equations, ["e"], [X1], {past: symbol("own draw")})
    _, variance = moments([starts[X1], starts[past]], noise, {A: 0.6, B: theta})
    expected = arma_acovf([1, -0.6], [1, theta], 1)[0]
    assert variance == pytest.approx(np.array([[expected, 1], [1, 1]]))


def test_a_copy_of_a_state_adds_no_dimension():
    equations = [Equation("x", A * X1 + E), Equation("y", 3 * symbol("x", 0))]
    _, variance = law(equations, [X1, Y1], {A: 0.6})
    assert variance == pytest.approx(np.array([[1, 3], [3, 9]]) / 0.64)


def test_a_driver_keeps_its_known_start():
    equations = [Equation("x", Y1), Equation("y", A * Y1 + E)]
    starts, noise = stationary_start(equations, ["e"], [X1], {Y1: ZERO})
    assert list(starts) == [X1]
    assert moments([starts[X1]], noise, {A: 0.6})[1] == pytest.approx(1 / 0.64)


def test_a_random_effect_shifts_the_mean():
    effect = symbol("effect")
    equations = [Equation("y", Y1), Equation("x", symbol("y", 0) + A * X1 + B * X2 + E)]
    starts, noise = stationary_start(equations, ["e"], [X1, X2], {Y1: 2 * effect})
    _, variance = moments([starts[X1], starts[X2]], [effect, *noise], {A: 0.3, B: 0.2})
    assert variance[0] == pytest.approx(16 + arma_acovf([1, -0.3, -0.2], [1], 2))


def test_lanes_that_are_not_stationary_are_nan_on_both_backends():
    starts, noise = stationary_start([Equation("x", A * X1 + B * X2 + E)], ["e"], [X1, X2], {})

    def start(a, *backend):
        return evaluate([starts[X1]], {A: a, B: 0.5} | dict.fromkeys(noise, 1.0), *backend)[0]

    slopes = np.array([0.2, 0.4999, 0.5, 0.7, -3.0])
    assert np.isnan(start(slopes)).tolist() == [False, False, True, True, True]
    assert start(slopes)[0] ** 2 == pytest.approx(arma_acovf([1, -0.2, -0.5], [1], 1)[0])
    with jax.enable_x64(True):
        compiled = np.array(jax.jit(lambda a: start(a, jax_backend()))(slopes))
    assert compiled == pytest.approx(start(slopes), nan_ok=True)
    assert np.isnan(law([Equation("x", A * X1 + E)], [X1], {A: -1.0})[1])


@pytest.mark.parametrize("copula", ["ClaytonCopula", "GaussianCopula"])
def test_a_copula_chain_starts_uniform_even_if_tau_changes(copula):
    starts, noise = stationary_start([drawn("x", copula, X1, A / STEP)], ["e"], [X1], {})
    assert starts == {X1: apply("Phi", *noise)}


@pytest.mark.parametrize(
    ("equation", "unlink", "expected"),
    [
        (drawn("x", "GaussianCopula", X1, number(1 / 3)), "Phi_inv", [1, 0.5]),
        (drawn("x", "LogNormal", 0.5 * log(X1), number(3)), "log", [12, 6]),
    ],
)
def test_chains_that_are_linear_on_another_scale(equation, unlink, expected):
    starts, noise = stationary_start([equation], ["e"], [X1, X2], {})
    _, variance = moments([apply(unlink, starts[lag]) for lag in (X1, X2)], noise, {})
    assert variance[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (A * X1 * X1 + E, "not linear"),
        (A * X1 * E, "not linear"),
        (A * X1 + STEP + E, "depends on 't'"),
        (A * X1 + symbol("dose", 0) + E, "depends on 'dose'"),
        (Y1 * X1 + A * X2 + E, "random effect"),
    ],
)
def test_refusals_name_the_equation(value, words):
    equations = [Equation("y", Y1), Equation("x", value, place=Place("m.toml", 7))]
    with pytest.raises(ModelError, match=f"line 7.*'x'.*{words}"):
        stationary_start(equations, ["e"], [X1], {Y1: symbol("effect")})
