"""What depends on what, as far as the form of the equations shows."""

from collections.abc import Collection, Iterable

import numpy as np

from estimable.arrays import Flags
from estimable.model.simulate import drawn_noise
from estimable.model.structure import Structure
from estimable.model.system import symbols_of
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol


def names_in(roots: Iterable[Expr]) -> set[str]:
    return {leaf.value[0] for leaf in symbols_of(roots)}


def sources(structure: Structure, roots: Iterable[Expr], given: Collection[str] = ()) -> set[str]:
    """The names on which these expressions depend, now or through earlier steps. Variables that
    are `given` count as sources themselves."""
    uses = {equation.name: names_in(equation.symbols) for equation in structure.equations}
    for lag, start in structure.initial.items():
        uses[lag.value[0]] |= names_in([start])
    found = fresh = names_in(roots)
    while fresh:
        fresh = {used for name in fresh if name not in given for used in uses.get(name, ())} - found
        found = found | fresh
    return found


def in_calm_path(structure: Structure) -> Flags:
    """The parameters that still matter when every disturbance is zero."""
    noises = [*drawn_noise(structure), *structure.initial_noise]
    values = [*(equation.value for equation in structure.equations), *structure.initial.values()]
    calm = symbols_of(substitute(values, dict.fromkeys(noises, ZERO)))
    return np.array([symbol(name) in calm for name in structure.parameters], bool)
