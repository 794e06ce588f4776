"""Which information each stage of the search runs on, and how much it can afford."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats
from estimable.errors import ModelError, SettingsError
from estimable.likelihood.effects.conditional import effects_of
from estimable.likelihood.information.routes import exact_information
from estimable.model.experiment import Experiment
from estimable.study.optimizing.batch import Batch
from estimable.study.optimizing.choices import Choices
from estimable.study.optimizing.criterion import Aim, Criterion
from estimable.study.optimizing.search import ROUNDS, SAME, SWEEPS, Search
from estimable.study.work import Progress

# The operations of a likelihood that one stage may spend: a few seconds, or some more.
_EXACT_WORK, _SAMPLED_WORK = 3e9, 1e10
_HANDLING = 3e5  # what it costs to lay out one experiment, in such operations
_MOST_ADDITIVE = 200_000  # points, where each is only a sum of pieces that are known
_SEARCH_ROWS, _FINAL_ROWS = 256, 2048  # independent scores of an experiment, under design data
_FINALISTS = 8
_NOISE = 2e-3  # in the loss: design data cannot tell experiments apart that differ by less
_NARROW, _WIDE = 0.5, 4  # the first probes, in grid spacings: design data need wide ones


class Found(NamedTuple):
    point: Floats
    efficiency: float
    rank: int  # of the information of all experiments that were tried, together
    exact: bool
    candidates: int


def best_point(
    choices: Choices, aim: Aim, shifts: Mapping[str, Floats], seed: int, progress: Progress
) -> Found:
    """The given point itself, unless another is better."""
    first = _one_series(choices.model.experiments[0])
    batch = Batch(choices.model.system, choices.steps, shifts)
    exact = _is_exact(batch, first)
    final = batch if exact else batch.of_design_data(first, _FINAL_ROWS)
    stages = [batch if exact else batch.of_design_data(first, _SEARCH_ROWS)]
    effects = effects_of(choices.model.structure)
    if not exact and effects and all(effect.replaced is effect.noise for effect in effects):
        rough = replace(batch, given_effects=True)
        stages = [rough] * _is_exact(rough, first) + stages

    searches = [_search(choices, stage, aim, first, seed) for stage in stages]
    progress.begin("Search", SWEEPS)
    points = searches[0].exchange(progress.advance)
    finalists = [choices.given]
    for search in searches:
        progress.begin("Polish", ROUNDS)
        if search.criterion.batch.count:
            if search is not searches[0] and search.effort < 2 * len(choices.given):
                break  # one round would cost more than the whole search
            points = search.polish(points[:1], _WIDE, progress.advance)
            finalists.append(search.rounded(points[0], _NOISE / 4))
        else:
            points = search.polish(points[:_FINALISTS], _NARROW, progress.advance)
            finalists.append(
                search.off_edges(search.rounded(points[0], SAME if exact else _NOISE / 4))
            )
    if choices.crowding(finalists[-1]):
        fix = "List more times to choose from, or lower --apart."
        raise SettingsError(f"No choice of those times keeps them {choices.apart:g} apart.", fix)

    old, *losses = Criterion(choices, final, aim)(np.array(finalists), pure=True)
    best, new = finalists[1 + np.argmin(losses)], min(losses)
    rank = searches[0].criterion.rank
    tried = sum(search.criterion.evaluated for search in searches)
    if not new < old - (SAME if exact else _NOISE):
        # Limits that the given experiment breaks are kept, if that costs nothing.
        is_within = np.array_equal(choices.allowed(choices.given), choices.given)
        if is_within or not new <= old:
            return Found(choices.given, 1.0, rank, exact, tried)
    return Found(best, math.exp(min(old - new, 700)), rank, exact, tried)


def _one_series(experiment: Experiment) -> Experiment:
    inputs = {name: np.atleast_2d(values)[0] for name, values in experiment.inputs.items()}
    return replace(experiment, series=1, inputs=inputs)


def _is_exact(batch: Batch, experiment: Experiment) -> bool:
    try:
        return exact_information(*batch.probe(experiment)) is not None
    except ModelError:
        if batch.given_effects:  # an effect is an observation's only noise
            return False
        raise


def _search(choices: Choices, batch: Batch, aim: Aim, first: Experiment, seed: int) -> Search:
    varies_times = any(layout.times for layout in choices.layouts)
    additive = varies_times and batch.is_additive(first)
    methods, data = batch.probe(first)
    structure = data.structure
    lanes = structure.series * (batch.count or 8) * (1 + len(structure.parameters))
    each = _HANDLING + lanes * data.steps * batch.method(methods).cost
    effort = int((_SAMPLED_WORK if batch.count else _EXACT_WORK) / each)
    if additive and not any(layout.constants for layout in choices.layouts):
        effort = _MOST_ADDITIVE // structure.series
    return Search(Criterion(choices, batch, aim, additive), effort, seed)
