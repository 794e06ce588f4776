"""Find the flat directions with a likelihood that can be trusted.

An approximate likelihood can invent information. So the Laplace approximation is never the last
word: a grid filter replaces it where the model has one random state, and importance sampling must
agree with it elsewhere.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from estimable.diagnosis.bench import Bench
from estimable.diagnosis.fingerprint import Fingerprint, Unsure
from estimable.diagnosis.spectrum import Spectrum, find_spectrum, measure
from estimable.diagnosis.walk import Walks, walk
from estimable.inference.data import Floats

VISIBLE = 3.5  # times its error: a slope that counts, once no ridge explains it


@dataclass(frozen=True)
class Evidence:
    fingerprint: Fingerprint
    spectrum: Spectrum
    walks: Walks
    check: Fingerprint | None = None  # the sampled likelihood that agreed with Laplace

    @property
    def rank(self) -> int:
        return min(_visible(self.spectrum), len(self.spectrum.errors) - len(self.walks.pivots))

    @property
    def method(self) -> str:
        name = self.fingerprint.likelihood.method.name
        return f"{name}, checked by {self.check.likelihood.method.name}" if self.check else name


def gather(bench: Bench) -> Evidence:
    engine = bench.engine
    if grids := bench.grid_within(1e-6):
        return _investigate(bench.fingerprint(*grids))
    if engine.is_exact:
        return _investigate(bench.fingerprint(engine.main))
    evidence = _investigate(bench.fingerprint(engine.main))
    # Weights degenerate on long series, but what a short one determines a long one does too.
    horizons = sorted({bench.short_steps, min(bench.steps, 12)}, reverse=True)
    for pair in pairwise(engine.samplers()):
        for steps in horizons:
            check = bench.fingerprint(*pair, steps=steps)
            if _agrees(evidence, check):
                return replace(evidence, check=check)
    return _investigate(bench.fingerprint(*pair))


def equal_under(check: Fingerprint, points: Floats) -> np.ndarray:
    return check.gaps(points) <= check.tolerances(points)


def _investigate(fingerprint: Fingerprint) -> Evidence:
    spectrum = find_spectrum(fingerprint)
    return Evidence(fingerprint, spectrum, walk(fingerprint, spectrum))


def _visible(spectrum: Spectrum) -> int:
    return int((spectrum.ratios > VISIBLE).sum())


def _agrees(evidence: Evidence, check: Fingerprint) -> bool:
    try:
        spectrum = measure(check, evidence.spectrum.steps)
    except Unsure:
        return False
    return _visible(spectrum) == evidence.rank and bool(
        equal_under(check, evidence.walks.points).all()
    )
