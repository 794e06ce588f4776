"""What is hidden can be relabelled: a sign flipped, two classes or two states exchanged.

Each goal here asks for the parameters under which the relabelled paths obey the equations.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.twins.one_step import Goal, OneStep
from estimable.model.simulate import drawn_noise
from estimable.symbolic.expression import symbol

MOST_CLASSES = 6  # a hidden variable with more values is a count

# For each name: whose path it takes, and what is done to that path.
type Relabelling = Mapping[str, tuple[str, Callable[[Floats], Floats]]]


def relabellings(model: OneStep) -> list[Goal]:
    return [goal for each in _candidates(model) if (goal := _goal(model, each)).targets]


def _candidates(model: OneStep) -> Iterator[Relabelling]:
    structure = model.structure
    noises = {leaf.value[0] for leaf in [*drawn_noise(structure), *structure.initial_noise]}
    uses: dict[str, set[str]] = {name: set() for name, _ in model.sides}
    for (name, _), side in model.sides.items():
        uses[name] |= {leaf.value[0] for leaf in side.symbols if leaf in model.paths}
    hidden = [name for name in uses if name not in structure.observed]
    draws = [e.draw for e in structure.equations if e.draw and e.draw.distribution.discrete]
    draws += [draw for draw in structure.start_draws.values() if draw.distribution.discrete]
    counts = {draw.noise for draw in draws}
    classes = [name for name in hidden if _noises_of(model, name) & counts]
    states = {name: sorted(uses[name] & noises) for name in hidden if name not in classes}

    for name in classes:
        values = np.unique(model.paths[symbol(name, 0)])
        for a, b in combinations(values if len(values) <= MOST_CLASSES else [], 2):
            yield {name: (name, lambda x, a=a, b=b: x + (b - a) * (1.0 * (x == a) - (x == b)))}

    # A sign flips for a noise, for a state and its noises, or for all states that drive each other.
    flips = [{noise} for noise in sorted(noises & set().union(*uses.values()))]
    flips += [{name, *own} for name, own in states.items()]
    linked: list[set[str]] = []
    for name in states:
        group = {name} | uses[name] & (noises | states.keys())
        group = group.union(*(other for other in linked if other & group))
        linked = [other for other in linked if not other & group] + [group]
    for flipped in dict.fromkeys(map(frozenset, [*linked, *flips])):
        yield {name: (name, np.negative) for name in flipped}

    for (one, own), (other, others) in combinations(states.items(), 2):
        roles = [{role for name, role in model.sides if name == each} for each in (one, other)]
        if len(own) == len(others) and roles[0] == roles[1]:
            pairs = list(zip([one, *own], [other, *others], strict=True))
            yield {x: (y, np.positive) for pair in pairs for x, y in (pair, pair[::-1])}


def _noises_of(model: OneStep, name: str) -> set[str]:
    structure = model.structure
    values = [equation.value for equation in structure.equations if equation.name == name]
    values += [start for lag, start in structure.initial.items() if lag.value[0] == name]
    return {leaf.value[0] for value in values for leaf in value.symbols}


def _goal(model: OneStep, relabelling: Relabelling) -> Goal:
    paths, targets = {}, {}
    for leaf in (leaf for leaf in model.paths if leaf.value[0] in relabelling):
        source, change = relabelling[leaf.value[0]]
        if (path := model.paths.get(symbol(source, leaf.value[1]))) is not None:
            paths[leaf] = change(path)
    touched = False
    for (name, role), side in model.sides.items():
        source, change = relabelling.get(name, (name, np.positive))
        touched |= model.moves(side) and (name in relabelling or not side.symbols.isdisjoint(paths))
        # The chances of relabelled classes are left to the likelihood.
        if model.moves(side) and isinstance(change, np.ufunc) and (source, role) in model.sides:
            targets[side] = change(model.true_sides[source, role])
    return Goal(targets if touched else {}, paths)
