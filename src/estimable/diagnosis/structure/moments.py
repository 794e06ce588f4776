"""A linear Gaussian model as the recursion of its means and covariances.

With s' = A s + c + G e and y = C s + d + H e, the states are the mean of s, its variance P, and
its covariance k with a sum of all earlier observations. The weights of that sum are inputs, so
that C k stands for the covariances at all lags.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.elementary import unguarded
from estimable.diagnosis.structure.field import Uncovered
from estimable.diagnosis.structure.observations import affine_parts, normal_scale
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.expression import ONE, ZERO, Expr, substitute, walk
from estimable.symbolic.matrix import (
    Matrix,
    dot,
    sandwich,
    symmetric,
    symmetric_of,
    times,
    triangle,
    vector_of,
)

_MOST_STATES = 20  # random ones; the work grows as the sixth power of their number
_MOST_ELIMINATIONS = 3000  # of single entries, for a stationary law


def moments(model: Dynamics, noise: Sequence[Expr], start_noise: Sequence[Expr]) -> Dynamics:
    """`model` has noise in its rates and starts, and the observations for outputs."""
    random = {x for x, start in model.starts.items() if start.symbols & {*start_noise}}
    while more := {x for x, f in model.rates.items() if f.symbols & {*noise, *random}} - random:
        random |= more
    if len(random) > _MOST_STATES:
        raise Uncovered("the model is too large")
    states = [x for x in model.rates if x in random]
    size, variables = len(states), [*states, *noise]
    following = unguarded(model.rates[x] for x in states)
    measured = [normal_scale(output, variables) for output in model.outputs]
    _, slopes = affine_parts([*following, *measured], variables)
    means = substitute([*following, *measured], dict.fromkeys(noise, ZERO))

    variance, past = symmetric_of("variance", size), vector_of("covariance", size)
    on_states, on_noise = [row[:size] for row in slopes], [row[size:] for row in slopes]
    carried = sandwich(on_states, variance)
    joint = symmetric(len(slopes), lambda i, j: carried[i][j] + dot(on_noise[i], on_noise[j]))
    with_past, weights = times(on_states, past), vector_of("weight", len(measured))
    start_means, start_variance = _start(
        unguarded(model.starts[x] for x in states), list(start_noise)
    )
    own = [*states, *triangle(variance), *past]
    rates = [*means[:size], *triangle([row[:size] for row in joint[:size]])]
    rates += [with_past[i] + dot(joint[i][size:], weights) for i in range(size)]
    starts = [*start_means, *triangle(start_variance), *[ZERO] * size]
    outputs = [*means[size:], *triangle([row[size:] for row in joint[size:]]), *with_past[size:]]
    places = {x: i for i, x in enumerate(states)}
    return Dynamics(
        {**model.rates, **dict(zip(own, rates, strict=True))},
        {**model.starts, **dict(zip(own, starts, strict=True))},
        tuple(outputs),
        continuous=False,
        hidden={
            name: (x, variance[places[x]][places[x]], past[places[x]]) if x in random else (x,)
            for name, (x,) in model.hidden.items()
        },
        faithful=model.faithful,
    )


def _start(starts: Sequence[Expr], noise: Sequence[Expr]) -> tuple[list[Expr], Matrix]:
    """The means and the covariance. A joint stationary law is solved for exactly."""
    means, loadings = affine_parts(starts, noise)
    variance = symmetric(len(starts), lambda i, j: dot(loadings[i], loadings[j]))
    # The start of state i of such a law loads on the entry ("factor", i, 0) of its block.
    members: dict[Expr, dict[int, int]] = {}
    for place, row in enumerate(loadings):
        for entry in row:
            if entry.op == "component" and entry.value[::2] == ("factor", 0):
                members.setdefault(entry.args[0], {})[place] = entry.value[1]
    for block, rows in members.items():
        transition, shocks = _matrices(block)
        law = _stationary_variance(transition, shocks)
        for a, i in rows.items():
            for b, j in rows.items():
                variance[a][b] = law[i][j]
    gains = {
        node: _gain(_matrices(node.args[0])[0], *node.value[1:])
        for node in walk(means)
        if node.op == "component" and node.value[0] == "gain"
    }
    return substitute(means, gains), variance


def _matrices(block: Expr) -> tuple[Matrix, Matrix]:
    size = block.value.size
    rows = [block.args[i * size : (i + 1) * size] for i in range(2 * size)]
    return rows[:size], rows[size:]


def _gain(transition: Matrix, row: int, column: int) -> Expr:
    """An entry of (I - A)^-1."""
    x = vector_of("gain", len(transition))
    sides = [side + (ONE if i == column else ZERO) for i, side in enumerate(times(transition, x))]
    return _fixed_point(dict(zip(x, sides, strict=True)))[x[row]]


def _stationary_variance(transition: Matrix, shocks: Matrix) -> Matrix:
    size = len(transition)
    unknown = symmetric_of("stationary", size)
    carried = sandwich(transition, unknown)
    pairs = combinations_with_replacement(range(size), 2)
    solved = _fixed_point({unknown[i][j]: carried[i][j] + shocks[i][j] for i, j in pairs})
    return symmetric(size, lambda i, j: solved[unknown[i][j]])


def _fixed_point(sides: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """Solves x = side for affine sides, by Gauss and Jordan with the sparsest row first."""
    unknowns = list(sides)
    shifts = substitute(sides.values(), dict.fromkeys(unknowns, ZERO))
    rows = {
        x: {
            y: entry
            for y, entry in zip([*unknowns, ONE], [*row, shift], strict=True)
            if entry is not ZERO
        }
        for x, row, shift in zip(
            unknowns, jacobian(list(sides.values()), unknowns), shifts, strict=True
        )
    }
    work = 0
    while unknowns:
        unknowns.remove(x := min(unknowns, key=lambda x: len(rows[x])))
        pivot = 1 - rows[x].pop(x, ZERO)
        rows[x] = {y: entry / pivot for y, entry in rows[x].items()}
        for row in rows.values():
            if weight := row.pop(x, None):
                row |= {y: row.get(y, ZERO) + weight * entry for y, entry in rows[x].items()}
                work += len(rows[x])
        if work > _MOST_ELIMINATIONS:
            raise Uncovered("the model is too large")
    return {x: row.get(ONE, ZERO) for x, row in rows.items()}
