"""Equations of one step, where doses and repeated measurements have cut it into several.

A lag still means a whole step, and a hidden variable is still drawn once in it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from estimable.errors import ModelError
from estimable.model.order import in_order, uses
from estimable.model.structure import Structure
from estimable.model.system import Equation, Start, System
from estimable.symbolic.expression import ZERO, Expr, symbol, where


@dataclass(frozen=True)
class Parts:
    """Flags that say where a part lies in its whole step."""

    opens: Expr
    arrives: Expr  # the first that reaches the end; repeats follow it
    closes: Expr
    repeats: bool  # whether any measurement is repeated


def with_copies(system: System) -> System:
    """The lags of a state in continuous time go to a copy, apart from those of its own flow."""
    copies = {rate.name: f"({rate.name} at steps)" for rate in system.rates}
    lags = {
        leaf: symbol(copies[leaf.value[0]], leaf.value[1])
        for leaf in system.symbols
        if leaf.value[0] in copies and leaf.value[1]
    }
    lagged = sorted({leaf.value[0] for leaf in lags})
    starts: Mapping[str, Start] = {
        copies[n]: system.starts[n] for n in lagged if n in system.starts
    }
    system = system.substituted(lags)
    added = [Equation(copies[name], symbol(name, 0), internal=True) for name in lagged]
    return replace(
        system, equations=(*system.equations, *added), starts={**system.starts, **starts}
    )


def in_parts(structure: Structure, parts: Parts, flowing: Collection[str]) -> Structure:
    """`flowing` names the equations that solve the states in continuous time."""
    own = {eq.name: eq for eq in structure.equations if eq.name not in flowing}
    lags = [
        lag
        for lag in structure.initial
        if lag.value[0] in own and own[lag.value[0]].value is not symbol(lag.value[0], 1)
    ]
    remembered = {lag.value[0] for lag in lags}
    for name in sorted(remembered.intersection(structure.observed) if parts.repeats else ()):
        raise ModelError(
            f"'{name}' depends on its own past, so it cannot be measured twice at one time.",
            "Observe it through a further variable, with measurement noise.",
            own[name].place,
        )
    driving = _sources(own, uses(eq.value for eq in structure.equations if eq.name in flowing))
    drawn = _drawn_once(structure, own, driving | _sources(own, remembered), parts.repeats)

    memory = {lag: symbol(f"({lag.value[0]}, {lag.value[1]} back)", 1) for lag in lags}
    # In discrete time a variable that is drawn once serves as its own memory, which spares a state.
    direct = set() if flowing else {symbol(name, 1) for name in drawn}
    equations, initial = [], dict(structure.initial)
    for equation in structure.equations:
        name = equation.name
        if name not in drawn:
            equations.append(equation.substituted(memory))
            continue
        fresh = equation.substituted({lag: m for lag, m in memory.items() if lag not in direct})
        if fresh.draw:
            equations.append(replace(fresh, name=f"({name} anew)", internal=True))
        value = symbol(f"({name} anew)", 0) if fresh.draw else fresh.value
        gate = parts.opens if name in driving else parts.arrives
        equations.append(replace(equation, value=where(gate, value, symbol(name, 1)), draw=None))
        initial.setdefault(symbol(name, 1), ZERO)

    renamed, needed = {}, frozenset().union(*(equation.symbols for equation in equations))
    for lag in reversed(lags):
        name, steps = lag.value
        if memory[lag] in needed:
            newer = memory.get(symbol(name, steps - 1), symbol(name, 0))
            value = where(parts.closes, newer, memory[lag])
            equations.append(Equation(memory[lag].value[0], value, internal=True))
            initial[memory[lag]], needed = initial[lag], needed | {newer}
        if lag not in needed:
            renamed[lag] = memory[lag]
            del initial[lag]
        elif memory[lag] in needed and lag in structure.diffuse:
            cause = f"The diffuse '{name}' cannot be measured twice at one time in this model."
            raise ModelError(cause, "Give it a start with a large variance.", own[name].place)
    return replace(
        structure,
        equations=in_order(equations),
        initial=initial,
        start_draws={renamed.get(lag, lag): draw for lag, draw in structure.start_draws.items()},
        diffuse=tuple(renamed.get(lag, lag) for lag in structure.diffuse),
    )


def _drawn_once(
    structure: Structure, own: Mapping[str, Equation], lasting: Collection[str], repeats: bool
) -> set[str]:
    """The hidden variables with noise, but for those that are a measurement's only noise."""
    noisy = {name for name, eq in own.items() if not uses([eq.value]).isdisjoint(structure.noise)}
    errors = _sources(own, {*structure.observed} - noisy)
    hidden = noisy.difference(structure.observed)
    return {name for name in hidden if name in lasting or (repeats and name not in errors)}


def _sources(equations: Mapping[str, Equation], names: Collection[str]) -> set[str]:
    """These names, and all that they follow from within one step. The equations are in order."""
    found = set(names)
    for name in reversed(list(equations)):
        found |= uses([equations[name].value]) if name in found else set()
    return found
