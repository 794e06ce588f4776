from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import gammainc

from estimable.numerics.exponential import exponential
from estimable.numerics.ode.flow import flow
from estimable.symbolic.backend import NUMPY, jax_backend
from estimable.symbolic.derivative import derivative, is_affine
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import ONE, ZERO, apply, exp, number, sqrt, symbol, walk, where
from estimable.symbolic.tangents import Dual

x, y, z, time, a, b, c, dt = map(symbol, ["x", "y", "z", "time", "a", "b", "c", "dt"])
SIR = {x: -a * x * y, y: a * x * y - b * y}
ROBERTSON = {x: -a * x + 1e4 * y * z, y: a * x - 1e4 * y * z - b * y * y, z: b * y * y}
BINDING = {x: -a * x * y + b * z - 0.1 * x, y: -a * x * y + b * z + 1 - y, z: a * x * y - b * z}
# Equal to 1, but hides from `flow` that the coefficients are constant.
DISGUISE = exp(1e-300 * time)
TOLERANCES = [1e-6, pytest.param(1e-10, marks=pytest.mark.slow)]


def solved(rates, initial, duration=1.0, start=0.0):
    return flow(rates, [number(value) for value in initial], time, number(start), number(duration))


def run(roots, values=None, tolerance=1e-10):
    backend = replace(NUMPY, tolerance=tolerance)
    return np.array(np.broadcast_arrays(*evaluate(roots, values or {}, backend)))


def tangents(roots, values, tolerance=1e-10):
    """The derivative of each root in each of the values."""
    seeded = Dual.seeded(np.array(list(values.values()), dtype=float))
    backend = replace(NUMPY, tolerance=tolerance)
    found = evaluate(roots, dict(zip(values, seeded, strict=True)), backend)
    return np.array([dual.tangent for dual in found])


def oracle(rates, initial, duration, values):
    def right_side(now, state):
        return evaluate(
            rates.values(), {**values, **dict(zip(rates, state, strict=True)), time: now}
        )

    options = {"method": "LSODA", "rtol": 1e-12, "atol": 1e-22}
    return solve_ivp(right_side, (0, duration), initial, **options).y[:, -1]


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize(
    ("rates", "initial", "duration", "values"),
    [
        (SIR, [0.7, 5e-5], 30, {a: 0.6, b: 0.2}),
        (ROBERTSON, [1, 0, 0], 40, {a: 0.04, b: 3e7}),
        (ROBERTSON, [1, 0, 0], 4e5, {a: 0.04, b: 3e7}),
        (BINDING, [2, 1, 0], 5, {a: 1e6, b: 1e4}),
        ({x: y, y: a * (1 - x * x) * y - x}, [2, 0], 7, {a: 1.0}),
        ({x: -a * (x - apply("cos", time))}, [0], 2, {a: 1e5}),
        ({x: 1 - a * x * x}, [0], 1, {a: 1e8}),
    ],
)
def test_agrees_with_scipy(rates, initial, duration, values, tolerance):
    found = run(solved(rates, initial, duration), values, tolerance)
    assert found == pytest.approx(oracle(rates, initial, duration, values), 10 * tolerance, 0)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    plain = run(solved(SIR, [0.7, 0.01], 9), {a: 0.6, b: 0.2}, 1e-6)
    scaled = run(solved(SIR, [0.7 * unit, 0.01 * unit], 9), {a: 0.6 / unit, b: 0.2}, 1e-6)
    assert scaled / unit == pytest.approx(plain, rel=1e-12)


@pytest.mark.parametrize("factor", [ONE, DISGUISE])
def test_deep_decay_keeps_its_digits(factor):
    assert run(solved({x: -40 * factor * x}, [1])) == pytest.approx(np.exp(-40), 1e-8, 0)


@pytest.mark.parametrize("factor", [ONE, DISGUISE])
@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_a_long_chain_that_starts_empty(factor, tolerance):
    chain = [symbol("stage", k) for k in range(10)]
    rates = {now: 3 * factor * (fed - now) for fed, now in zip([ONE, *chain], chain, strict=False)}
    found = run(solved(rates, [0] * 10), tolerance=tolerance)
    assert found == pytest.approx(gammainc(np.arange(1, 11), 3), 10 * tolerance, 0)


def test_a_rate_that_is_only_rounding_error():
    rates = {x: -x * x, y: (x / 3) * 3 + x * 0.1 - 1.1 * x}
    assert run(solved(rates, [1, 0])) == pytest.approx([0.5, 0], abs=1e-9)


def test_an_infinite_slope_at_the_start():
    rates = {x: ONE, y: sqrt(x) - sqrt(y) * 1e-30}
    assert run(solved(rates, [0, 0]), tolerance=1e-8) == pytest.approx([1, 2 / 3], rel=1e-6)


def test_lanes_are_independent_and_wild_ones_give_nan():
    roots = solved({x: a * x * x}, [1])
    rates = np.array([0.5, 5.0, -1e9, np.nan, -1.0])
    together = run(roots, {a: rates}, 1e-6)[0]
    alone = [run(roots, {a: rate}, 1e-6)[0] for rate in rates]
    np.testing.assert_allclose(together, alone, rtol=1e-15)  # BLAS rounds by the size of the batch
    np.testing.assert_allclose(together, np.where(rates < 1, 1 / (1 - rates), np.nan), rtol=1e-5)


@pytest.mark.parametrize("rate", [-x, -x * x])
def test_zero_duration(rate):
    assert run(solved({x: rate}, [3], dt), {dt: np.array([0.0])}) == 3


@pytest.mark.parametrize("factor", [ONE, DISGUISE])
def test_a_short_pulse_and_the_derivative_in_its_moment(factor):
    pulse = where(time > a, where(time < a + 1e-3, 1e3, 0), 0)
    (end,) = solved({x: pulse - factor * x}, [0], duration=2, start=1)
    moments = np.array([0.5, 1.7, 3.5])
    exact = np.array([0, 1e3 * np.expm1(1e-3) * np.exp(1.7 - 3), 0])
    np.testing.assert_allclose(run([end, derivative(end, a)], {a: moments}), [exact] * 2, 1e-7)


@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_switches_that_cannot_be_placed_beforehand(tolerance):
    rates = {x: where(x < 1, 2, 0.5), y: where(apply("sin", 5 * time) > 0, 1, 0)}
    found = run(solved(rates, [0, 0]), tolerance=tolerance)
    assert found == pytest.approx([1.25, np.pi / 5], rel=10 * tolerance)


@pytest.mark.parametrize(
    ("rates", "values"),
    [
        ({x: -a * x * y * time, y: a * x * y - b * y}, {a: 0.6, b: 0.2}),
        ({x: -a * x + b * y + a, y: a * x - b * y}, {a: 0.6, b: 0.2}),
        pytest.param(BINDING, {a: 1e5, b: 1e4}, marks=pytest.mark.slow),
    ],
)
def test_derivatives_agree_with_differences(rates, values):
    values = {**values, c: 0.8, dt: 1.5}
    end = solved(rates, [c, 0.3, 0][: len(rates)], dt, start=c)[0]
    roots = [end, derivative(end, a), derivative(end, c)]
    for variable, value in values.items():
        up, down = run(roots, {**values, variable: value * np.array([1.0001, 0.9999])}).T
        exact = run([derivative(root, variable) for root in roots], values, 1e-8)
        assert exact == pytest.approx((up - down) / (2e-4 * value), rel=1e-4, abs=1e-15)


@pytest.mark.parametrize(
    ("rates", "values"),
    [
        ({x: -a * x * y * time, y: a * x * y - b * y}, {a: 0.6, b: 0.2}),
        ({x: -a * x + b * y + a, y: a * x - b * y}, {a: 0.6, b: 0.2}),
        ({x: -a * x, y: a * x - b * y, z: b * y + 1 - 3 * z}, {a: 0.6, b: 2.0}),
        ({x: -a * x, y: a * x - b * y, z: b * y + 1 - 3 * z}, {a: 0.6, b: 0.6}),
        (BINDING, {a: 1e5, b: 1e4}),
    ],
)
def test_tangents_agree_with_the_sensitivity_equations(rates, values):
    values = {**values, c: 0.8, dt: 1.5}
    ends = solved(rates, [c, 0.3, 0][: len(rates)], dt, start=c)
    roots = [*ends, derivative(ends[1], b)]
    exact = [run([derivative(root, variable) for root in roots], values) for variable in values]
    sizes = np.array(list(values.values()))[:, None]
    np.testing.assert_allclose(tangents(roots, values).T * sizes, exact * sizes, 1e-7, 1e-10)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_tangents_do_not_depend_on_units(unit):
    def slopes(unit):
        rates = {x: -a * x * y + b * z / unit, y: 1 - y - x * y, z: unit * a * x * y - b * z}
        return tangents(solved(rates, [2, 1, 0], 5), {a: 1e4, b: 1e3}, 1e-6) / [[1], [1], [unit]]

    np.testing.assert_allclose(slopes(unit), slopes(1), rtol=1e-9)


def test_tangents_follow_a_switch_that_the_states_set_off():
    (end,) = solved({x: where(x < a, b, 0.5)}, [c])  # a + (1 - (a - c) / b) / 2
    assert tangents([end], {a: 1, b: 2, c: 0})[0] == pytest.approx([0.75, 0.125, 0.25], rel=1e-8)


def test_a_step_of_no_length_has_a_tangent_in_its_length():
    found = tangents(solved({x: -x * x}, [c], dt), {c: 3, dt: 0})
    assert found[0] == pytest.approx([1, -9])


def test_a_tank_that_runs_dry():
    assert run(solved({x: where(x > 0, -3, 0)}, [1]), tolerance=1e-8) == pytest.approx(0, abs=1e-7)


def test_sensitivities_are_accurate_where_the_state_rests():
    (end,) = solved({x: -5 * x + x * x}, [c])
    assert run([derivative(end, c)], {c: 0.0}) == pytest.approx(np.exp(-5), rel=1e-7)
    for duration in (1, 3):
        found = tangents(solved({x: -5 * x + x * x}, [c], duration), {c: 0.0})
        assert found == pytest.approx(np.exp(-5 * duration), rel=1e-7, abs=1e-10)


@pytest.mark.parametrize("factor", [ONE, time])
def test_a_linear_equation_is_affine_in_start_and_forcing(factor):
    ends = solved({x: -a * factor * x + b, y: x - y}, [c, dt])
    assert is_affine(ends, [b, c, dt])
    assert not is_affine(ends, [a])
    assert derivative(ends[0], dt) is ZERO
    assert not is_affine(solved(SIR, [c, 1]), [c])


def test_the_exponential_involves_neither_start_nor_forcing():
    ends = solved({x: -a * x + b}, [c], dt)
    assert [node.symbols for node in walk(ends) if node.op == "block"] == [{a, dt}]


def test_exponential_agrees_with_scipy_in_any_units():
    matrices = np.random.default_rng(0).normal(size=(4, 4, 20)) * np.geomspace(0.01, 10, 20)
    units = np.array([1e-9, 1, 1e4, 1e9])
    ratios = (units[:, None] / units)[:, :, None]
    names = [[symbol("entry", (i, j)) for j in range(4)] for i in range(4)]
    values = {names[i][j]: (matrices * ratios)[i, j] for i, j in np.ndindex(4, 4)}
    found = np.array([run(row, values) for row in exponential(names)]) / ratios
    np.testing.assert_allclose(found.T, expm(matrices.T), rtol=1e-10)


@pytest.mark.parametrize(
    "pattern",
    [
        [[1, 0], [1, 1]],
        [[1, 1], [1, 1]],
        [[1, 0, 0, 0], [1, 1, 1, 1], [0, 1, 1, 0], [0, 0, 0, 0]],
        np.ones((3, 3)),
        np.tri(7, k=1),
    ],
)
def test_exponential_and_its_tangent_whether_eigenvalues_are_near_far_or_complex(pattern):
    pattern = np.array(pattern, dtype=bool)
    matrices, moves = np.random.default_rng(1).normal(size=(2, 60, *pattern.shape)) * pattern
    matrices *= np.geomspace(1e-4, 5, 60)[:, None, None]
    matrices[::5, 1, 1] = matrices[::5, 0, 0]
    places = [tuple(place) for place in np.argwhere(pattern)]
    names = np.full(pattern.shape, ZERO)
    names[pattern] = [symbol("entry", place) for place in places]
    values = {names[at]: Dual(matrices[:, *at], moves[None, :, *at]) for at in places}
    rows = [evaluate(row, values) for row in exponential(names.tolist())]
    found = np.stack([np.stack([entry + np.zeros(60) for entry in row]) for row in rows])
    for lane, (matrix, move) in enumerate(zip(matrices, moves, strict=True)):
        both = expm(np.block([[matrix, move], [0 * matrix, matrix]]))
        value, slope = np.hsplit(both[: len(matrix)], 2)
        assert found.value[..., lane] == pytest.approx(value, abs=1e-11 * abs(value).max())
        assert found.tangent[0, ..., lane] == pytest.approx(slope, abs=1e-10 * abs(slope).max())


def test_a_slow_rate_beside_a_fast_one():
    end = run(solved({x: -1e9 * x, y: 1e9 * x - 0.1 * y}, [1, 0]))[1]
    assert end == pytest.approx(np.exp(-0.1) / (1 - 1e-10), rel=1e-13)


@pytest.mark.parametrize("rates", [SIR, {x: -a * x, y: a * x - b * y}])
def test_compiled_values_and_reverse_mode(rates):
    end = solved(rates, [0.7, 0.1], 3)[1]
    lanes = np.tile([0.6, 3e3, 1e4], 40)  # more stiff lanes than one group holds

    def summed(rate, tolerance):
        backend = replace(jax_backend(), tolerance=tolerance)
        return evaluate([end], {a: rate, b: 0.2}, backend)[0].sum()

    with jax.enable_x64(True):
        value, gradient = jax.jit(jax.value_and_grad(summed))(lanes, 1e-9)
    expected = run([end, derivative(end, a)], {a: lanes, b: 0.2})
    assert float(value) == pytest.approx(expected[0].sum(), rel=1e-8)
    np.testing.assert_allclose(gradient, expected[1], rtol=1e-5)
