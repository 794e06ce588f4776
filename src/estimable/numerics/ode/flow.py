"""The states of an ODE at the end of a step, as expressions that can be differentiated."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from estimable.numerics.exponential import exponential
from estimable.numerics.ode.block import Ode
from estimable.numerics.ode.system import CLOCK, argument, comparisons, unknown
from estimable.symbolic.derivative import derivative, is_affine, jacobian
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    components,
    maximum,
    minimum,
    substitute,
    total,
    walk,
    where,
)


def flow(
    rates: Mapping[Expr, Expr], initial: Sequence[Expr], time: Expr, start: Expr, duration: Expr
) -> list[Expr]:
    """The solution of d(state)/d(time) = rate at `start + duration`, from `initial` at `start`.

    The keys of `rates`, and `time`, are placeholder symbols. All else holds still over the step.
    """
    states, sides, values = list(rates), list(rates.values()), list(initial)
    # The step is cut where a comparison of time flips. Then no short pulse is stepped over, and
    # the moment of the switch has a derivative.
    switches = {
        test: moment
        for test in comparisons(sides)
        if test.symbols.isdisjoint(states) and (moment := _moment(test, time)) is not None
    }
    cuts = [minimum(maximum(moment - start, 0), duration) for moment in switches.values()]
    for begin, end in pairwise([ZERO, *_sorted(list(dict.fromkeys(cuts))), duration]):
        held = substitute(switches, {time: start + (begin + end) / 2})
        smooth = substitute(sides, dict(zip(switches, held, strict=True)))
        if any(time in side.symbols for side in smooth) or not is_affine(smooth, states):
            values = _solved(smooth, states, values, time, start + begin, end - begin)
        else:
            values = _exponentiated(smooth, states, values, end - begin)
    return values


def _moment(test: Expr, time: Expr) -> Expr | None:
    """When the two sides of a comparison cross, if they are straight lines in time."""
    gap = test.args[0] - test.args[1]
    if time not in gap.symbols or not is_affine([gap], [time]):
        return None
    slope = derivative(gap, time)
    return where(slope, -substitute([gap], {time: ZERO})[0] / slope, 0)


def _sorted(values: list[Expr]) -> list[Expr]:
    for end in range(len(values), 1, -1):
        for i in range(end - 1):
            a, b = values[i : i + 2]
            values[i : i + 2] = minimum(a, b), maximum(b, a)  # a tie gives one derivative to each
    return values


def _exponentiated(
    sides: list[Expr], states: list[Expr], initial: list[Expr], duration: Expr
) -> list[Expr]:
    """Exact for constant coefficients. The exponential involves neither start nor forcing."""
    forcing = substitute(sides, dict.fromkeys(states, ZERO))
    forced = [i for i, term in enumerate(forcing) if term is not ZERO]
    matrix = [
        [entry * duration for entry in row] + [duration if i == k else ZERO for k in forced]
        for i, row in enumerate(jacobian(sides, states))
    ]
    matrix += [[ZERO] * (len(states) + len(forced))] * len(forced)
    vector = initial + [forcing[i] for i in forced]
    return [
        total(entry * value for entry, value in zip(row, vector, strict=True))
        for row in exponential(matrix)[: len(states)]
    ]


def _solved(
    sides: list[Expr],
    states: list[Expr],
    initial: list[Expr],
    time: Expr,
    start: Expr,
    duration: Expr,
) -> list[Expr]:
    # On a clock that runs from 0 to 1, start and duration are arguments like any other.
    renamed = {state: unknown(i) for i, state in enumerate(states)}
    sides = substitute(sides, {**renamed, time: start + duration * CLOCK})
    moving = {CLOCK, *renamed.values()}
    held = [
        node
        for node in walk(sides, into=lambda node: bool(node.symbols & moving))
        if node.symbols.isdisjoint(moving) and node.op != "number"
    ]
    arguments = {node: argument(i) for i, node in enumerate(held, len(states) + 1)}
    ode = Ode(tuple(argument(len(states)) * side for side in substitute(sides, arguments)))
    end = components(ode, [*initial, duration, *held])
    return [end((i, ())) for i in range(len(states))]
