"""Describe a confirmed ridge: what to fix, what survives, and whether it is an accident."""

import numpy as np

from estimable.diagnosis.bench import EXTRA_STEPS, Bench
from estimable.diagnosis.combinations import Traced, find_combinations
from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.fingerprint import Fingerprint, Unsure
from estimable.diagnosis.spectrum import Spectrum, find_spectrum
from estimable.diagnosis.walk import Walks, smallest_fixes, walk
from estimable.errors import ModelError
from estimable.inference.space import Chart
from estimable.results.check import Ridge


def describe_ridge(bench: Bench, evidence: Evidence) -> tuple[Ridge, list[str]]:
    """The ridge, and the combinations that stay constant along it."""
    walks, chart = evidence.walks, evidence.fingerprint.chart
    names = list(bench.structure.parameters)
    traced, nearby = _traced(walks, chart), _nearby(bench, evidence)
    combinations, complete = find_combinations(
        bench.structure, *traced, elsewhere=_second_ridge(*nearby, walks) if nearby else None
    )
    cured_at, tried_up_to = _longer(bench, evidence)
    ridge = Ridge(
        directions=[
            {
                name: float(t)
                for name, t in zip(names, tangent / np.abs(tangent).max(), strict=True)
                if t
            }
            for tangent in traced.tangents
        ],
        fix=[[names[i] for i in s] for s in smallest_fixes(walks, evidence.fingerprint.scale)],
        holds_nearby=nearby[1].solid < bench.size if nearby else None,
        cured_at=cured_at,
        tried_up_to=tried_up_to,
        complete=complete,
    )
    return ridge, combinations


def flat_nearby(bench: Bench, evidence: Evidence) -> bool:
    """False if every direction has a slope at generic values near the truth."""
    nearby = _nearby(bench, evidence)
    return not nearby or nearby[1].solid < bench.size


def _traced(walks: Walks, chart: Chart) -> Traced:
    points = chart.outward(np.vstack([chart.origin, walks.points]))
    tangents = walks.tangents * walks.moving * chart.slopes(chart.origin)
    points = np.where(walks.moving, points, chart.space.truth)
    return Traced(points, tangents, walks.moving, walks.accuracy)


def _second_ridge(fingerprint: Fingerprint, spectrum: Spectrum, first: Walks) -> Traced | None:
    """The ridge through other values, if it is of the same kind."""
    try:
        walks = walk(fingerprint, spectrum)
    except Unsure:
        return None
    alike = len(walks.pivots) == len(first.pivots) and np.array_equal(walks.moving, first.moving)
    return _traced(walks, fingerprint.chart) if alike else None


def _slopes(bench: Bench, evidence: Evidence, steps: int) -> tuple[Fingerprint, Spectrum] | None:
    """On another bench, by the likelihood that gave this evidence."""
    used = evidence.fingerprint
    try:
        methods = bench.engine.methods()
        method, finer = (methods[part.method.name] for part in (used.likelihood, used.finer))
        fingerprint = bench.fingerprint(method, finer, steps=steps)
        return fingerprint, find_spectrum(fingerprint)
    except (Unsure, ModelError, KeyError):  # there the model may overflow, or be of another kind
        return None


def _solid(bench: Bench, evidence: Evidence, steps: int) -> int | None:
    found = _slopes(bench, evidence, steps)
    return found[1].solid if found else None


def _nearby(bench: Bench, evidence: Evidence) -> tuple[Fingerprint, Spectrum] | None:
    fingerprint = evidence.fingerprint
    generic = np.random.default_rng(0).uniform(0.4, 1, bench.size) * (-1) ** np.arange(bench.size)
    for length in (0.3, -0.3, 0.01):
        point = fingerprint.origin + length * generic * fingerprint.scale
        if fingerprint.allows(point):
            moved = bench.moved(fingerprint.chart.outward(point))
            if found := _slopes(moved, evidence, bench.short_steps):
                return found
    return None


def _longer(bench: Bench, evidence: Evidence) -> tuple[int | None, int | None]:
    """The shortest horizon without the ridge, and the longest one tried."""
    structure = bench.structure
    limit = min((column.shape[-1] for column in structure.inputs.values()), default=10**9)
    listed = [step for schedule in structure.times.values() for step in schedule.steps]
    cheap = bench.engine.is_exact and not structure.continuous
    usual = max(2 * bench.steps, 100) if cheap else bench.steps + EXTRA_STEPS
    longest = min(max([usual, *listed]), limit)
    if longest <= bench.steps:
        return None, None
    longer = Bench(structure, longest, bench.longest)
    longer.longest = max(bench.longest, longest - EXTRA_STEPS)
    rank = _solid(longer, evidence, longest)
    if rank != bench.size:
        return None, None if rank is None else longest
    short, long = bench.steps, longest
    while long - short > 1:
        middle = min(2 * short + 1, (short + long) // 2)
        short, long = (
            (short, middle) if _solid(longer, evidence, middle) == bench.size else (middle, long)
        )
    return long, longest
