"""Nonlinear stochastic differential equations, as equations from one step to the next.

Their values draw design data. A likelihood finds the equation in them, and takes its own substeps.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from estimable.model.system import TIME, Equation, own_noise
from estimable.numerics.sde.paths import Paths
from estimable.numerics.sde.scheme import CLOCK, Sde, placeholders
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    absolute,
    apply,
    components,
    substitute,
    symbol,
    walk,
)


class Motion(NamedTuple):
    """An SDE over one step of a model."""

    sde: Sde
    names: list[str]  # of its states
    before: list[Expr]
    start: Expr
    duration: Expr
    scores: list[Expr]  # the noise of each Wiener process
    held: list[Expr]


def drawn_step(
    drifts: Mapping[Expr, Expr],
    diffusions: Sequence[Mapping[str, Expr]],
    before: Sequence[Expr],
    start: Expr,
    duration: Expr,
) -> tuple[list[Expr], tuple[str, ...]]:
    """The states at the end of a step, and the names of the noise that they take."""
    processes = list(dict.fromkeys(name for row in diffusions for name in row))
    states = placeholders("state", len(drifts))
    sides = [*drifts.values(), *(row.get(name, ZERO) for row in diffusions for name in processes)]
    sides = substitute(sides, dict(zip(drifts, states, strict=True)) | {TIME: CLOCK})
    moving = {CLOCK, *states}
    held = [
        node
        for node in walk(sides, into=lambda node: bool(node.symbols & moving))
        if node.symbols and node.symbols.isdisjoint(moving)
    ]
    names = placeholders("held", len(held))
    sides = _mirrored(substitute(sides, dict(zip(held, names, strict=True))), states)
    spreads = zip(*[iter(sides[len(states) :])] * len(processes), strict=True)
    sde = Sde(tuple(sides[: len(states)]), tuple(spreads), tuple(names))
    noise = tuple(own_noise(f"d({name})") for name in processes)
    scores = [symbol(name, 0) for name in noise]
    end = components(Paths(sde), [*before, start, duration, *scores, *held])
    return [end(i) for i in range(len(states))], noise


def motion_of(equations: Sequence[Equation]) -> Motion | None:
    moved = {
        equation.value.value: equation
        for equation in equations
        if equation.value.op == "component" and isinstance(equation.value.args[0].value, Paths)
    }
    if not moved:
        return None
    block = moved[0].value.args[0]
    return Motion(
        block.value.sde, [moved[i].name for i in sorted(moved)], *block.value.parts(block.args)
    )


def _mirrored(sides: list[Expr], states: Sequence[Expr]) -> list[Expr]:
    """A substep may overshoot zero where the process itself cannot. Roots and logs of the states
    then take the size of their argument."""
    mirrored: dict[Expr, Expr] = {}
    for node in walk(sides):
        whole = node.op == "power" and node.args[1].op == "number" and node.args[1].value % 1 == 0
        if node.op in ("sqrt", "log", "power") and not whole:
            first, *rest = substitute(node.args, mirrored)
            if not first.symbols.isdisjoint(states):
                mirrored[node] = apply(node.op, absolute(first), *rest)
    return substitute(sides, mirrored)
