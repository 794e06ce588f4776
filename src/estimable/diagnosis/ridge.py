"""Describe a confirmed ridge: what to fix, what survives, and whether it is an accident."""

import numpy as np

from estimable.diagnosis.bench import EXTRA_STEPS, Bench
from estimable.diagnosis.combinations import find_combinations
from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.fingerprint import Unsure
from estimable.diagnosis.spectrum import find_spectrum
from estimable.diagnosis.walk import smallest_fixes
from estimable.errors import ModelError
from estimable.results.check import Ridge


def describe_ridge(bench: Bench, evidence: Evidence) -> tuple[Ridge, list[str]]:
    """The ridge, and the combinations that stay constant along it."""
    walks, chart = evidence.walks, evidence.fingerprint.chart
    names = list(bench.structure.parameters)
    tangents = walks.tangents * walks.moving * chart.slopes(chart.origin)
    points = chart.outward(np.vstack([chart.origin, walks.points]))
    points = np.where(walks.moving, points, chart.space.truth)
    combinations, complete = find_combinations(
        bench.structure, points, tangents, walks.moving, walks.accuracy
    )
    cured_at, tried_up_to = _longer(bench, evidence)
    ridge = Ridge(
        directions=[
            {
                name: float(t)
                for name, t in zip(names, tangent / np.abs(tangent).max(), strict=True)
                if t
            }
            for tangent in tangents
        ],
        fix=[[names[i] for i in s] for s in smallest_fixes(walks, evidence.fingerprint.scale)],
        holds_nearby=flat_nearby(bench, evidence),
        cured_at=cured_at,
        tried_up_to=tried_up_to,
        complete=complete,
    )
    return ridge, combinations


def _solid(bench: Bench, evidence: Evidence, steps: int) -> int | None:
    """The rank on another bench, by the likelihood that gave this evidence."""
    used = evidence.fingerprint
    try:
        methods = bench.engine.methods()
        method, finer = (methods[part.method.name] for part in (used.likelihood, used.finer))
        return find_spectrum(bench.fingerprint(method, finer, steps=steps)).solid
    except (
        Unsure,
        ModelError,
        KeyError,
    ):  # elsewhere the model may overflow, or be of another kind
        return None


def flat_nearby(bench: Bench, evidence: Evidence) -> bool | None:
    """Whether some direction has no slope at generic values near the truth too."""
    fingerprint = evidence.fingerprint
    generic = np.random.default_rng(0).uniform(0.4, 1, bench.size) * (-1) ** np.arange(bench.size)
    for length in (0.3, -0.3, 0.01):
        point = fingerprint.origin + length * generic * fingerprint.scale
        if fingerprint.allows(point):
            rank = _solid(
                bench.moved(fingerprint.chart.outward(point)), evidence, bench.short_steps
            )
            if rank is not None:
                return rank < bench.size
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
