"""States in continuous time, turned into equations from one step to the next."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from estimable.errors import ModelError
from estimable.limits import MAX_JOINT
from estimable.model.diffusions import drawn_step
from estimable.model.linear_sdes import exact_step
from estimable.model.order import uses
from estimable.model.system import STATIONARY, TIME, Equation, Start, System, own_noise
from estimable.numerics.ode.flow import flow
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    apply,
    maximum,
    minimum,
    substitute,
    symbol,
    total,
)


@dataclass(frozen=True)
class Jump:
    """A sudden addition to a state, some time after a step has begun."""

    state: str
    amount: Expr
    delay: Expr


@dataclass(frozen=True)
class Passage:
    """All states in continuous time, over one step. What is not a state or `TIME` holds still."""

    rates: Sequence[Equation]  # as written, for their names and places
    states: list[Expr]  # the placeholders in `drifts` and `diffusions`
    drifts: list[Expr]
    diffusions: list[dict[str, Expr]]  # for each state, by noise
    before: list[Expr]  # the states when the step begins
    start: Expr  # the time then
    duration: Expr
    jumps: Sequence[Jump] = ()


@dataclass(frozen=True)
class Stepped:
    """The states at the end of a step, with any internal variables that they need."""

    equations: list[Equation]
    noise: tuple[str, ...] = ()  # new names, drawn at every step
    starts: Mapping[str, Start] = field(default_factory=dict)  # new, or in place of the given


def passage(system: System, others: Sequence[Equation], start: Expr, duration: Expr) -> Passage:
    """`others` are the remaining equations, in order. Those that follow from the states or from
    time vary with them, and all else is held over the step."""
    rates = system.rates
    if len(rates) > MAX_JOINT:
        cause = f"There are more states in continuous time than the limit of {MAX_JOINT}."
        raise ModelError(cause, place=rates[MAX_JOINT].place)
    states = {symbol(rate.name, 0): symbol(rate.name, "continuous") for rate in rates}
    varying = {TIME: TIME, **states}
    for equation in others:
        if equation.value.symbols & varying.keys():
            varying[symbol(equation.name, 0)] = substitute([equation.value], varying)[0]
    _require_smooth(rates, others, varying, system.noise)
    rows = [system.diffusions.get(rate.name, {}) for rate in rates]
    return Passage(
        rates,
        list(states.values()),
        substitute([rate.value for rate in rates], varying),
        [dict(zip(row, substitute(row.values(), varying), strict=True)) for row in rows],
        [symbol(rate.name, 1) for rate in rates],
        start,
        duration,
    )


def stepped(passage: Passage, starts: Mapping[str, Start]) -> Stepped:
    if any(passage.diffusions):
        return _stochastic(passage, starts)
    ends = zip(passage.rates, _solved(passage), strict=True)
    return Stepped([replace(rate, value=end, rate=rate.value) for rate, end in ends])


def _stochastic(passage: Passage, starts: Mapping[str, Start]) -> Stepped:
    rate = next(rate for rate, row in zip(passage.rates, passage.diffusions, strict=True) if row)
    if passage.jumps:
        cause = f"Doses with a lag cannot be given in a model with d({rate.name}) = ... d(W)."
        raise ModelError(cause, "Write the delay as a chain of states.", rate.place)
    if exact := _linear(passage):
        return exact
    for rate in (rate for rate in passage.rates if starts.get(rate.name) == STATIONARY):
        raise ModelError(
            f"'{rate.name}' cannot start \"stationary\", since its equations are not linear.",
            "In [initial], give the start as a number or as an expression of parameters and noise.",
            rate.place,
        )
    drifts = dict(zip(passage.states, passage.drifts, strict=True))
    ends, noise = drawn_step(
        drifts, passage.diffusions, passage.before, passage.start, passage.duration
    )
    return Stepped([replace(r, value=x) for r, x in zip(passage.rates, ends, strict=True)], noise)


def _linear(passage: Passage) -> Stepped | None:
    def by_state[T](values: Iterable[T]) -> dict[Expr, T]:
        return dict(zip(passage.states, values, strict=True))

    processes = dict.fromkeys(name for row in passage.diffusions for name in row)
    noise = tuple(own_noise(rate.name) for rate in passage.rates)
    ends = exact_step(
        by_state(passage.drifts),
        by_state([row.get(name, ZERO) for name in processes] for row in passage.diffusions),
        by_state(passage.before),
        by_state(symbol(name, 0) for name in noise),
        partial(flow, time=TIME, start=passage.start, duration=passage.duration),
    )
    if not ends:
        return None
    return Stepped(
        [replace(r, value=end) for r, end in zip(passage.rates, ends, strict=True)], noise
    )


def _solved(passage: Passage) -> list[Expr]:
    """The flow up to each jump in turn, and then to the end of the step."""
    sides, values = dict(zip(passage.states, passage.drifts, strict=True)), passage.before
    delays = [minimum(maximum(jump.delay, 0), passage.duration) for jump in passage.jumps]
    ranks = [
        total(
            [*(other <= own for other in delays[:i]), *(other < own for other in delays[i + 1 :])]
        )
        for i, own in enumerate(delays)
    ]
    done = total([])
    for turn in range(len(delays)):
        due = [apply("equal", rank, turn) for rank in ranks]
        cut = total(now * delay for now, delay in zip(due, delays, strict=True))
        values = flow(sides, values, TIME, passage.start + done, cut - done)
        jumps, done = list(zip(due, passage.jumps, strict=True)), cut
        values = [
            value + total(now * jump.amount for now, jump in jumps if jump.state == rate.name)
            for rate, value in zip(passage.rates, values, strict=True)
        ]
    return flow(sides, values, TIME, passage.start + done, passage.duration - done)


def _require_smooth(
    rates: Sequence[Equation],
    others: Sequence[Equation],
    varying: Collection[Expr],
    noise: Collection[str],
) -> None:
    """A noisy measurement of the states exists only at the end of a step, so no rate can use it."""
    noisy: set[str] = set()
    for equation in others:
        if symbol(equation.name, 0) in varying:
            used = uses([equation.value])
            if any(name in noise or name in noisy for name in used):
                noisy.add(equation.name)
    for rate in rates:
        for name in sorted(uses([rate.value]) & noisy):
            raise ModelError(
                f"The equations form a cycle within one step: '{rate.name}' needs '{name}', which "
                "is drawn from the states at the end of the step.",
                f"Use {name}[t-1], or the part of '{name}' that has no noise.",
                rate.place,
            )
