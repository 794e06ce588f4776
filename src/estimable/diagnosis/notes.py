"""Findings that qualify a verdict, each as a sentence."""

from collections.abc import Iterator

import numpy as np

from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.switches import hidden_jumps


def notes(scenario: Scenario, evidence: Evidence, on_kink: bool) -> Iterator[str]:
    structure, walks = scenario.structure, evidence.walks
    if evidence.rank < scenario.size - len(walks.pivots) - walks.thresholds.sum():
        yield (
            "The likelihood has no slope in some direction at these values, but it does change "
            "further out. Estimates there improve more slowly than usual as T grows, and have no "
            "Cramér-Rao bound."
        )
    for name in np.array(list(structure.parameters))[walks.thresholds]:
        yield (
            f"{name} is a threshold that the data cross. It has no Cramér-Rao bound: a data set "
            "places it between the nearest observed values on either side, at best. The other "
            "bounds take it as known, which holds only for long series."
        )
    if walks.pivots and scenario.is_dear:
        yield (
            "This model is too slow to solve for a walk along its flat directions. They have no "
            "slope that can be told from rounding at these values, so in practice the data say "
            "nothing of them, though in principle they might."
        )
    if on_kink:
        yield (
            "These values lie exactly on a kink, where a min, max, abs or condition switches. The "
            "findings are for its less informative side, and estimates will be lopsided."
        )
    values = scenario.steps * structure.series * len(structure.observed)
    if values < scenario.size and not walks.pivots:
        yield (
            f"There are more parameters ({scenario.size}) than observations ({values}), so expect "
            "many data sets to have no best fit."
        )
    if scenario.methods.edges:
        yield (
            "The range of the data moves with the parameters. So there is no Cramér-Rao bound, and "
            "the best estimate may lie at the edge of that range."
        )


def doubts(scenario: Scenario) -> Iterator[str]:
    """What may have left a verdict inconclusive."""
    if not scenario.methods.is_exact and hidden_jumps(scenario.structure):
        yield (
            "A condition on a hidden variable makes the density jump, which the integration "
            "cannot follow. Draw the outcome with Bernoulli(), or smooth it with logistic()."
        )
