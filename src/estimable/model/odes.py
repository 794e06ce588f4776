"""States in continuous time, turned into equations from one step to the next."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from estimable.errors import ModelError
from estimable.limits import MAX_JOINT
from estimable.model.inputs import CLOCK
from estimable.model.structure import STEP, Equation
from estimable.numerics.ode.flow import flow
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol

TIME = symbol("time", "continuous")


def uses(values: Iterable[Expr]) -> set[str]:
    """The names that these expressions use at [t]."""
    return {leaf.value[0] for value in values for leaf in value.symbols if leaf.value[1] == 0}


def integrated(
    rates: Sequence[Equation],
    others: Sequence[Equation],
    noise: Collection[str],
    duration: Expr,
    inputs: Collection[str],
) -> list[Equation]:
    """The equation of each state at the end of a step.

    `rates` hold the right sides, with the states at [t]; `others` are the remaining equations, in
    order. Those that follow from the states vary with them, and all else is held over the step.
    """
    if len(rates) > MAX_JOINT:
        cause = f"There are more states in continuous time than the limit of {MAX_JOINT}."
        raise ModelError(cause, place=rates[MAX_JOINT].place)
    states = {symbol(rate.name, 0): symbol(rate.name, "continuous") for rate in rates}
    varying = dict(states)
    for equation in others:
        if equation.value.symbols & varying.keys():
            varying[symbol(equation.name, 0)] = substitute([equation.value], varying)[0]
    sides = substitute([rate.value for rate in rates], varying)
    _require_smooth(rates, others, varying, noise)

    timed = [rate for rate, side in zip(rates, sides, strict=True) if TIME in side.symbols]
    if not timed:
        start = ZERO
    elif "dt" in inputs:
        start = symbol(CLOCK, 0)
    elif duration is symbol("dt", 0):
        fix = "Make dt a constant or an input."
        raise ModelError("'time' needs a known length of each step.", fix, timed[0].place)
    else:
        start = (STEP - 1) * duration
    before = [symbol(rate.name, 1) for rate in rates]
    ends = flow(dict(zip(states.values(), sides, strict=True)), before, TIME, start, duration)
    return [replace(rate, value=end) for rate, end in zip(rates, ends, strict=True)]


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
