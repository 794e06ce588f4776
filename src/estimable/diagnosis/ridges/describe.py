"""Describe a confirmed ridge: what to fix, what survives, and whether it is an accident."""

import numpy as np

from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.ridges.combinations import Traced, find_combinations
from estimable.diagnosis.ridges.walk import Walks, smallest_fixes, walk
from estimable.diagnosis.scenario import EXTRA_STEPS, Scenario
from estimable.diagnosis.spectrum import Spectrum, find_spectrum
from estimable.errors import ModelError
from estimable.estimation.space import Chart
from estimable.results.check import Ridge


def describe_ridge(scenario: Scenario, evidence: Evidence) -> tuple[Ridge, list[str]]:
    """The ridge, and the combinations that stay constant along it."""
    walks, chart = evidence.walks, evidence.divergence.chart
    names = list(scenario.structure.parameters)
    traced, nearby = _traced(walks, chart), _nearby(scenario, evidence)
    combinations, complete = find_combinations(
        scenario.structure, *traced, elsewhere=_second_ridge(*nearby, walks) if nearby else None
    )
    cured_at, tried_up_to = _longer(scenario, evidence)
    ridge = Ridge(
        directions=[
            {
                name: float(t)
                for name, t in zip(names, tangent / np.abs(tangent).max(), strict=True)
                if t
            }
            for tangent in traced.tangents
        ],
        fix=[[names[i] for i in s] for s in smallest_fixes(walks, evidence.divergence.scale)],
        holds_nearby=nearby[1].solid < scenario.size if nearby else None,
        cured_at=cured_at,
        tried_up_to=tried_up_to,
        complete=complete,
    )
    return ridge, combinations


def flat_nearby(scenario: Scenario, evidence: Evidence) -> bool:
    """False if every direction has a slope at generic values near the truth."""
    nearby = _nearby(scenario, evidence)
    return not nearby or nearby[1].solid < scenario.size


def _traced(walks: Walks, chart: Chart) -> Traced:
    points = chart.outward(np.vstack([chart.origin, walks.points]))
    tangents = walks.tangents * walks.moving * chart.slopes(chart.origin)
    points = np.where(walks.moving, points, chart.space.truth)
    return Traced(points, tangents, walks.moving, walks.accuracy)


def _second_ridge(divergence: Divergence, spectrum: Spectrum, first: Walks) -> Traced | None:
    """The ridge through other values, if it is of the same kind."""
    try:
        walks = walk(divergence, spectrum)
    except Unsure:
        return None
    alike = len(walks.pivots) == len(first.pivots) and np.array_equal(walks.moving, first.moving)
    return _traced(walks, divergence.chart) if alike else None


def _slopes(
    scenario: Scenario, evidence: Evidence, steps: int
) -> tuple[Divergence, Spectrum] | None:
    """On another scenario, by the likelihood that gave this evidence."""
    used = evidence.divergence
    try:
        methods = scenario.methods.by_name()
        method, finer = (methods[part.method.name] for part in (used.likelihood, used.finer))
        divergence = scenario.divergence(method, finer, steps=steps)
        return divergence, find_spectrum(divergence)
    except Unsure, ModelError, KeyError:  # there the model may overflow, or be of another kind
        return None


def _solid(scenario: Scenario, evidence: Evidence, steps: int) -> int | None:
    found = _slopes(scenario, evidence, steps)
    return found[1].solid if found else None


def _nearby(scenario: Scenario, evidence: Evidence) -> tuple[Divergence, Spectrum] | None:
    divergence = evidence.divergence
    generic = np.random.default_rng(0).uniform(0.4, 1, scenario.size) * (-1) ** np.arange(
        scenario.size
    )
    for length in (0.3, -0.3, 0.01):
        point = divergence.origin + length * generic * divergence.scale
        if divergence.allows(point):
            moved = scenario.moved(divergence.chart.outward(point))
            if found := _slopes(moved, evidence, scenario.short_steps):
                return found
    return None


def _longer(scenario: Scenario, evidence: Evidence) -> tuple[int | None, int | None]:
    """The shortest horizon without the ridge, and the longest one tried."""
    structure = scenario.structure
    limit = min((column.shape[-1] for column in structure.inputs.values()), default=10**9)
    listed = [step for schedule in structure.times.values() for step in schedule.steps]
    cheap = scenario.methods.is_exact and not structure.continuous
    usual = max(2 * scenario.steps, 100) if cheap else scenario.steps + EXTRA_STEPS
    longest = min(max([usual, *listed]), limit)
    if longest <= scenario.steps:
        return None, None
    longer = Scenario(structure, longest, scenario.longest)
    longer.longest = max(scenario.longest, longest - EXTRA_STEPS)
    rank = _solid(longer, evidence, longest)
    if rank != scenario.size:
        return None, None if rank is None else longest
    short, long = scenario.steps, longest
    while long - short > 1:
        middle = min(2 * short + 1, (short + long) // 2)
        short, long = (
            (short, middle) if _solid(longer, evidence, middle) == scenario.size else (middle, long)
        )
    return long, longest
