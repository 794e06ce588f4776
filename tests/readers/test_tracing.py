import inspect
import itertools
import re
from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxprs_in_params
from jax.scipy import linalg, special, stats

from estimable.errors import ModelError
from estimable.readers.functions import primitives
from estimable.readers.functions.agreement import agrees
from estimable.readers.functions.elementwise import ELEMENTWISE
from estimable.readers.functions.interpret import _CALLS, interpret
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import apply, symbol

X = np.array([symbol("x", i) for i in range(4)])
MATRIX = np.arange(12.0).reshape(3, 4) - 5


def traced(function):
    return interpret(lambda x: [function(x)], [X])[0]


def covariance(x):
    return jnp.outer(x, x) + jnp.eye(4)


@jax.custom_vjp
def own_slope(x):
    return jnp.sin(x)


own_slope.defvjp(lambda x: (jnp.sin(x), x), lambda x, change: (change * jnp.cos(x),))

FUNCTIONS = {
    "arithmetic": lambda x: -(x**2) / (1 + abs(x) ** 1.5) - x**-3 + jnp.square(x) * jnp.cbrt(x),
    "logs": lambda x: jnp.log10(x * x) + jnp.exp2(x) + jnp.expm1(x) + lax.rsqrt(x * x),
    "angles": lambda x: jnp.arcsin(jnp.tanh(x)) * jnp.arccos(jnp.sin(x)) + jnp.arccosh(2 + x * x),
    "errors": lambda x: special.erfinv(special.erf(x) / 2) + special.erfc(x) + special.gammaln(x),
    "normal": lambda x: stats.norm.ppf(stats.norm.cdf(x, 1, 2) / 2) + stats.norm.logcdf(x),
    "networks": lambda x: jax.nn.softplus(x) + jax.nn.relu(x) + jax.nn.softmax(x),
    "logsumexp": special.logsumexp,
    "logic": lambda x: jnp.where((x > 0) & ~(x > 1) | (x < -1) ^ (x != 2), x, jnp.clip(x, -0.5, 2)),
    "whole": lambda x: (5 * x) % 2 + (5 * x) // 2 + jnp.ceil(x) + (5 * x).astype(int) // 2,
    "round": lambda x: jnp.round(jnp.floor(9 * x) / 2),
    "products": lambda x: MATRIX @ x + (x @ x) * (x @ MATRIX.T),
    "batched": lambda x: jnp.einsum(
        "ibk,kjb->bij", (MATRIX * x).reshape(3, 2, 2), covariance(x).reshape(2, 4, 2)
    ),
    "reductions": lambda x: (MATRIX * x).max(0) + x.prod() + x.std() + jnp.any(x > 1),
    "cumulative": lambda x: jnp.cumsum(x) + jnp.cumprod(x) + lax.cummax(x, reverse=True),
    "shuffles": lambda x: jnp.roll(x, 1)[::-1] + x[np.array([3, 0, 0, 1])] + jnp.pad(x[::2], 1),
    "stacks": lambda x: jnp.stack(jnp.split(jnp.tile(x, 2), 2)).T + jnp.diag(jnp.diag(x))[:, None],
    "updates": lambda x: x.at[0].set(x[3]).at[np.array([1, 1])].add(x[2:]).at[2:].multiply(x[0]),
    "lookup": lambda x: jnp.array([3.0, 5.0, 9.0])[(7 * x[0]).astype(int) % 3],
    "interp": lambda x: jnp.interp(x[0], np.array([-1.0, 0, 0.5, 1]), x),
    "interp of a vector": lambda x: jnp.interp(x, np.linspace(-1, 1, 40), np.arange(40.0) ** 2),
    "interp between unknowns": lambda x: jnp.interp(x, jnp.cumsum(x * x) - 1, x[::-1]),
    "rows": lambda x: (MATRIX * x)[(2 * x).astype(int)],
    "cells": lambda x: (
        jnp.asarray(MATRIX).at[(x > 0) * 1, (3 * x).astype(int)].get(mode="fill", fill_value=9)
    ),
    "apply": lambda x: x.at[0].apply(jnp.exp).at[np.array([1, 1, 3])].apply(jnp.sin),
    "more updates": lambda x: x.at[0].min(x[1]).at[1].max(x[2]).at[2].subtract(x[3]),
    "windows": lambda x: lax.dynamic_update_slice(
        x, lax.dynamic_slice(x, [x[0].astype(int)], [2]), [1]
    ),
    "bells": jax.grad(lambda x: jnp.sum(special.erf(x) * special.ndtr(2 * x) + special.erfc(x))),
    "curvature": jax.hessian(lambda x: jnp.sum(special.ndtr(x) * special.erf(x[0]))),
    "extremes": lambda x: x.min() + jnp.all(x > -1) + lax.cummin(x) + jnp.unstack(x)[2],
    "searches": lambda x: (
        jnp.searchsorted(np.array([-1.0, 0, 1]), x, side="right")
        + jnp.searchsorted(np.array([-1.0, 0, 1]), x)
    ),
    "own slope": own_slope,
    "polynomial": lambda x: jnp.polyval(x, x[0]) + jnp.log2(x * x),
    "slopes": jax.grad(lambda x: jnp.sum(jnp.arcsin(jnp.tanh(x)) + jnp.arctanh(jnp.sin(x)))),
    "checkpoint": jax.checkpoint(jnp.sin),
    "cond": lambda x: lax.cond(x[0] > 0, jnp.sin, jnp.cos, x),
    "loop": lambda x: lax.fori_loop(0, 3, lambda i, y: y + i * jnp.sin(y), x),
    "scan": lambda x: lax.scan(lambda c, v: (c * v + 1, c), 1.0, x, reverse=True)[1],
    "gradient": jax.grad(lambda x: jnp.hypot(x[0], x[1]) * jnp.sum(x**3)),
    "cholesky": lambda x: jnp.linalg.cholesky(covariance(x)),
    "triangular": lambda x: linalg.solve_triangular(covariance(x), x, trans=1),
    "solve": lambda x: jnp.linalg.solve(jnp.diag(x)[::-1] + jnp.diag(x[1:] ** 2, -1) / 9, x),
    "inverse": lambda x: jnp.linalg.inv(x.reshape(2, 2)),
    "known": lambda x: x * jnp.sort(jnp.array([3.0, 1, 2, 0])) + jnp.linspace(0, 1, 4),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_jax(name):
    expressions = traced(FUNCTIONS[name])
    compiled = jax.jit(FUNCTIONS[name])
    for point in np.random.default_rng(1).normal(size=(6, 4)):
        with jax.enable_x64(True):
            expected = np.asarray(compiled(point))
        found = evaluate(expressions.flat, dict(zip(X, point, strict=True)))
        assert expressions.shape == expected.shape
        np.testing.assert_allclose(found, expected.ravel(), rtol=1e-9, atol=1e-12)
    assert agrees(lambda x: [compiled(x)], [X], [expressions])
    assert not agrees(lambda x: [compiled(x) * 1.01], [X], [expressions])


def primitives_in(jaxpr):
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jaxprs_in_params(equation.params):
            yield from primitives_in(inner)


def test_every_primitive_on_arrays_is_among_those_compared():
    with jax.enable_x64(True):
        traces = [jax.jit(each).trace(np.zeros(4)).lojax.jaxpr for each in FUNCTIONS.values()]
    compared = {name for trace in traces for name in primitives_in(trace)}
    tables = [primitives._REDUCTIONS, primitives._CUMULATIVE, primitives._SHUFFLES, _CALLS]
    source = inspect.getsource(primitives) + inspect.getsource(inspect.getmodule(interpret))
    named = re.findall(r'case "(\w+)"', source)
    assert {*named, *itertools.chain(*tables)} - compared == set()


ELEMENTS = {
    "add_any": lambda a: jax.grad(lambda x: jnp.sum(x * x + jnp.sin(x)))(a),
    "and": lambda a, b: (a > 0) & (b > 0),
    "or": lambda a, b: (a > 0) | (b > 0),
    "xor": lambda a, b: (a > 0) ^ (b > 0),
    "not": lambda a: ~(a > 0),
    "copy": jnp.copy,
    "polynomial": lambda x, a: lax.polynomial(x, [a, 2.0, -3.0]),
}


def takes(function, count):
    with suppress(TypeError, ValueError, AssertionError, IndexError):
        return jax.eval_shape(function, *np.ones(count)) is not None
    return False


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_every_elementwise_primitive_agrees_with_jax(name):
    function = ELEMENTS.get(name) or getattr(lax, name, None) or getattr(lax, f"{name}_p").bind
    count = next(n for n in (1, 2, 3) if takes(function, n))
    with jax.enable_x64(True):
        assert name in primitives_in(jax.make_jaxpr(function)(*np.ones(count)))
    grid = np.array([*itertools.product([-2.5, -0.7, 0.0, 0.3, 1.0, 1.6], repeat=count)]).T
    with jax.enable_x64(True):
        expected = np.asarray(function(*grid), float)
    expression = traced(lambda x: function(*x[:count])).item()
    (found,) = evaluate([expression], dict(zip(X, grid, strict=False)))
    regular = np.abs(expected) < 1e12  # away from poles, and within the domain
    assert regular.sum() >= 2
    np.testing.assert_allclose(found[regular], expected[regular], rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    ("function", "operation"),
    [
        (special.ndtr, "Phi"),
        (special.ndtri, "Phi_inv"),
        (special.log_ndtr, "log_Phi"),
        (special.expit, "logistic"),
        (special.logit, "logit"),
    ],
)
def test_functions_with_tails_stay_one_operation(function, operation):
    assert traced(lambda x: function(2 * x))[1] is apply(operation, 2 * X[1])


def test_a_score_comes_back_from_its_probability():
    assert traced(lambda x: stats.norm.ppf(stats.norm.cdf(x)))[0] is X[0]


def test_softplus_has_its_slope_at_zero():
    slope = derivative(traced(jax.nn.softplus)[0], X[0])
    assert evaluate([slope], {X[0]: 0.0}) == [0.5]


def test_single_precision_decimals_are_read_as_typed():
    vector, scalar = jnp.array([0.1, 0.7, 1e-9, 2.0]), jnp.array(0.3)
    assert traced(lambda x: x * vector)[0] is X[0] * 0.1
    assert traced(lambda x: x * scalar)[0] is X[0] * 0.3


def test_other_single_precision_numbers_are_pointed_out():
    thirds = jnp.ones(4) / 3
    with pytest.warns(UserWarning, match="single precision"):
        traced(lambda x: x * thirds)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: jnp.sort(x)[1] - jnp.sort(x)[0], "'sort'"),
        (lambda x: lax.while_loop(lambda y: y < 1, lambda y: y * 2, x[0]), "'while'"),
        (lambda x: x[4], "index 4"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(ModelError, match=message):
        traced(function)
