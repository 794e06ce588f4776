"""The states of an ODE at the end of a step, as expressions that can be differentiated."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from estimable.numerics.exponential import exponential
from estimable.numerics.ode.block import Ode
from estimable.numerics.ode.events import Event, fired
from estimable.numerics.ode.system import CLOCK, argument, comparisons, unknown, was_true
from estimable.symbolic.derivative import derivative, is_affine, jacobian
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    components,
    maximum,
    minimum,
    substitute,
    total,
    walk,
    where,
)

_JUST_AFTER = 1e-12  # share of the time by which an event may come early, against rounding


def flow(
    rates: Mapping[Expr, Expr],
    initial: Sequence[Expr],
    time: Expr,
    start: Expr,
    duration: Expr,
    events: Sequence[Event] = (),
    closed: Expr = ONE,
) -> list[Expr]:
    """The solution of d(state)/d(time) = rate at `start + duration`, from `initial` at `start`.

    The keys of `rates`, and `time`, are placeholder symbols. All else holds still over the step.
    After the states, `initial` and the result hold the value of each event's trigger. An event at
    the very end waits for the next step unless `closed`.
    """
    states, values = list(rates), list(initial)
    # The step is cut where a comparison of time flips. Then no short pulse is stepped over, and
    # the moment of the switch has a derivative.
    switches = {
        test: moment
        for test in comparisons([*rates.values(), *(event.trigger for event in events)])
        if test.symbols.isdisjoint(states) and (moment := _moment(test, time)) is not None
    }
    cuts = [minimum(maximum(moment - start, 0), duration) for moment in switches.values()]
    for begin, end in pairwise([ZERO, *_sorted(list(dict.fromkeys(cuts))), duration]):
        middle = start + (begin + end) / 2
        middle += _JUST_AFTER * absolute(middle) if events else 0
        held = dict(zip(switches, substitute(switches, {time: middle}), strict=True))
        sides = substitute(rates.values(), held)
        due, allowed = [event.substituted(held) for event in events], maximum(closed, begin < end)
        moving = [event for event in due if event.trigger.symbols & {time, *states}]
        values, were_true = values[: len(states)], values[len(states) :]
        values = _fired(due, states, values, were_true, {time: start + begin}, allowed)
        if moving or any(time in side.symbols for side in sides) or not is_affine(sides, states):
            values = _solved(sides, states, values, time, start + begin, end - begin, moving)
        else:
            values = _exponentiated(sides, states, values, end - begin)
        values += _triggers(due, states, values, were_true, {time: start + end}, allowed)
    return values


def steady_state(
    rates: Mapping[Expr, Expr],
    initial: Sequence[Expr],
    time: Expr,
    start: Expr,
    wanted: Expr,
    events: Sequence[Event] = (),
) -> list[Expr]:
    """Where `flow` comes to rest, or NaN if it never does. If `wanted` is 0, it stays at the start.

    The path is followed all the way, which keeps what is conserved and finds the right attractor.
    """
    states, now = list(rates), {time: start}
    values, were_true = initial[: len(states)], initial[len(states) :]
    values = _fired(events, states, values, were_true, now, wanted)
    values = _solved(list(rates.values()), states, values, time, start, wanted, events, math.inf)
    return values + _triggers(events, states, values, were_true, now, wanted)


def _fired(
    events: Sequence[Event],
    states: list[Expr],
    values: Sequence[Expr],
    were_true: Sequence[Expr],
    now: Mapping[Expr, Expr],
    allowed: Expr,
) -> list[Expr]:
    events = [event.substituted(now) for event in events]
    return fired(events, dict(zip(states, values, strict=True)), were_true, allowed)


def _triggers(
    events: Sequence[Event],
    states: list[Expr],
    values: Sequence[Expr],
    were_true: Sequence[Expr],
    now: Mapping[Expr, Expr],
    allowed: Expr,
) -> list[Expr]:
    known = {**now, **dict(zip(states, values, strict=True))}
    are_true = substitute([event.trigger for event in events], known)
    return [where(allowed, *pair) for pair in zip(are_true, were_true, strict=True)]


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
    events: Sequence[Event],
    end: float = 1.0,
) -> list[Expr]:
    # On a clock that runs from 0 to 1, start and duration are arguments like any other.
    size, were_true = len(states), [was_true(k) for k in range(len(events))]
    resets = fired(events, {state: state for state in states}, were_true) if events else []
    renamed = {state: unknown(i) for i, state in enumerate(states)}
    roots = [*sides, *resets, *(event.trigger for event in events)]
    roots = substitute(roots, {**renamed, time: start + duration * CLOCK})
    moving = {CLOCK, *renamed.values(), *were_true}
    held = [
        node
        for node in walk(roots, into=lambda node: bool(node.symbols & moving))
        if node.symbols.isdisjoint(moving) and node.op != "number"
    ]
    roots = substitute(roots, {node: argument(i) for i, node in enumerate(held, size + 1)})
    rates = tuple(argument(size) * side for side in roots[:size])
    ode = Ode(rates, end, tuple(roots[2 * size :]), tuple(roots[size : 2 * size]))
    output = components(ode, [*initial, duration, *held])
    return [output((i, ())) for i in range(size)]
