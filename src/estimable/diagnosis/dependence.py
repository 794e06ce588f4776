"""What depends on what, as far as the form of the equations shows."""

from collections.abc import Collection, Iterable

import numpy as np

from estimable.arrays import Flags
from estimable.model.order import names_in
from estimable.model.simulate import drawn_noise
from estimable.model.structure import Structure
from estimable.model.system import symbols_of
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol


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


def acting(structure: Structure) -> Flags:
    """Whether each parameter acts on each observed variable: (observed, parameters)."""
    reaching = [sources(structure, [symbol(name, 0)]) for name in structure.observed]
    return np.array([[name in each for name in structure.parameters] for each in reaching], bool)


def related(structure: Structure) -> Flags:
    """Whether a chain of shared observed variables links two parameters. If not, neither can make
    up for the other."""
    links = (acts := acting(structure)).T @ acts | np.eye(acts.shape[1], dtype=bool)
    while ((wider := links @ links) != links).any():
        links = wider
    return links


def in_calm_path(structure: Structure) -> Flags:
    """The parameters that still matter when every disturbance is zero."""
    noises = [*drawn_noise(structure), *structure.initial_noise]
    values = [*(equation.value for equation in structure.equations), *structure.initial.values()]
    calm = symbols_of(substitute(values, dict.fromkeys(noises, ZERO)))
    return np.array([symbol(name) in calm for name in structure.parameters], bool)
