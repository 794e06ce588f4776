"""The kinks and jumps of a model: each `min`, `max`, `abs` and condition, and what it compares."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.dependence import sources
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.scenario import Scenario
from estimable.likelihood.data import Data
from estimable.model.simulate import bind, true_values
from estimable.model.structure import Structure
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import Expr, number, substitute, walk
from estimable.symbolic.operations import JUMPS, KINKS

TIED = 1e-9  # a margin this small, beside its largest, is zero but for rounding
NUDGE = 1000  # spacings of doubles: past the rounding of a tie, and far below any effect
KINKED = 1e-4  # a slope that changes by this share in a nudge has a kink


@dataclass(frozen=True)
class Switch:
    margin: Expr  # changes sign where the switch flips
    jumps: bool
    moved_by: Flags  # the parameters on which it depends, given the data
    is_hidden: bool  # it depends on a continuous variable that is random and not observed
    is_seen: bool  # or on one that is observed

    def along(self, data: Data) -> Floats:
        """The margin at the truth; empty if it changes within a step."""
        given = bind(data.structure, true_values(data.structure)) | data.paths
        if not self.margin.symbols <= given.keys():
            return np.empty(0)
        return np.ravel(evaluate([self.margin], given)[0])


def switches(structure: Structure) -> list[Switch]:
    """Those that some parameter moves."""
    return [switch for switch in _all_switches(structure) if switch.moved_by.any()]


def hidden_jumps(structure: Structure) -> list[Switch]:
    return [switch for switch in _all_switches(structure) if switch.jumps and switch.is_hidden]


@lru_cache(maxsize=32)
def _all_switches(structure: Structure) -> list[Switch]:
    draws = {lag.value[0]: draw for lag, draw in structure.start_draws.items()}
    draws |= {equation.name: equation.draw for equation in structure.equations if equation.draw}
    counts = {name for name, draw in draws.items() if draw.distribution.discrete}
    roots = [argument for draw in draws.values() for argument in draw.arguments]
    roots += [x for e in structure.equations if not e.draw for x in (e.value, e.rate or e.value)]
    roots += [start for lag, start in structure.initial.items() if lag not in structure.start_draws]
    noises = {*structure.noise, *(noise.value[0] for noise in structure.initial_noise)}
    found = []
    for node in walk(_unguarded(roots)):
        if node.op in KINKS + JUMPS:
            margin = node.args[0] - node.args[1] if node.args[1:] else node.args[0]
            names = sources(structure, [margin], counts.union(structure.observed))
            moved_by = np.array([name in names for name in structure.parameters], bool)
            seen = names.intersection(structure.observed) - counts
            found.append(
                Switch(margin, node.op in JUMPS, moved_by, bool(names & noises), bool(seen))
            )
    return found


def _unguarded(roots: list[Expr]) -> list[Expr]:
    """A condition beyond which a value is undefined ends the model, and switches nothing."""
    undefined = number(np.nan)
    while guards := {
        node: node.args[1]
        for node in walk(roots)
        if node.op == "where" and node.args[2] is undefined
    }:
        roots = substitute(roots, guards)
    return roots


def moving_any(switches: list[Switch], size: int) -> Flags:
    return np.any([np.zeros(size, bool), *(switch.moved_by for switch in switches)], axis=0)


def thresholds(divergence: Divergence) -> Flags:
    """The parameters that act only as a threshold which continuous data cross.

    On a few data sets the likelihood is a staircase in them. Yet any move changes the distribution,
    so they are observable, and even more precisely than is usual.
    """
    structure, level = divergence.data.structure, ~divergence.slopes.any(axis=0)
    names, crossed = np.array(list(structure.parameters)), []
    for switch in switches(structure):
        if not switch.jumps or not len(own := names[switch.moved_by & level]):
            continue
        if switch.is_hidden:
            raise Unsure(f"the computed likelihood has no slope in {own[0]}, but jumps as it moves")
        if switch.is_seen and len(np.unique(np.sign(switch.along(divergence.data)))) > 1:
            if len(own) > 1:
                raise Unsure(
                    f"the parameters {' and '.join(own)} act only through one threshold, where "
                    "the likelihood has no slope; write the threshold as one parameter"
                )
            crossed.append(switch)
    return moving_any(crossed, len(names)) & level


def on_steps(structure: Structure) -> Flags:
    """The parameters that may be flat between one design point and the next, however near."""
    random = [s for s in switches(structure) if s.jumps and (s.is_seen or s.is_hidden)]
    size = len(structure.parameters)
    return moving_any(switches(structure), size) & ~moving_any(random, size)


def beside_kinks(scenario: Scenario) -> Scenario:
    """If the truth lies on a kink, the same model a few roundings to its less informative side.

    There every slope is one-sided, and a ridge that only starts at the truth shows.
    """
    if not (found := switches(scenario.structure)):
        return scenario
    data = scenario.distinct.data(2)
    margins = [np.abs(switch.along(data)) for switch in found]
    tied = [s for s, m in zip(found, margins, strict=True) if np.any(m <= TIED * m.max(initial=0))]
    if not (movers := moving_any(tied, scenario.size)).any():
        return scenario
    divergence = scenario.divergence(scenario.methods.main, rough=True)
    chart, truth = divergence.chart, divergence.chart.space.truth
    size = np.maximum(np.abs(truth), np.abs(divergence.reach * chart.slopes(chart.origin)))
    # Unequal steps, so that a kink between two parameters is left too.
    steps = np.diag(NUDGE * np.spacing(size) * np.linspace(1, 1.7, len(truth)))[movers]
    steps = np.stack([steps, -steps], axis=1).reshape(-1, len(truth))
    changes, slopes = divergence.jacobian(chart.inward(truth + steps))
    slopes, own = (np.nan_to_num(s) * divergence.scale for s in (slopes, divergence.slopes))
    sizes = np.linalg.norm(slopes, axis=1) + np.linalg.norm(own, axis=0)
    kinked = (np.linalg.norm(slopes - own, axis=1) > KINKED * sizes).any(axis=1).reshape(-1, 2)
    # A step across a jump leads to other data.
    joined = (np.abs(changes).max(axis=1) < KINKED).reshape(-1, 2)
    values = np.linalg.svd(slopes, compute_uv=False)
    volumes = np.log(values + TIED * values.max() + np.finfo(float).tiny).sum(axis=1)
    sides = np.where(joined, volumes.reshape(-1, 2), np.inf).argmin(axis=1)
    chosen = steps[2 * np.arange(len(sides)) + sides][(kinked & joined).any(axis=1)]
    return scenario.moved(truth + chosen.sum(axis=0)) if len(chosen) else scenario
