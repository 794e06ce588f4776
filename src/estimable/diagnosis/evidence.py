"""Find the flat directions with a likelihood that can be trusted.

An approximate likelihood can invent information. So the Laplace approximation is never the last
word: a grid filter replaces it where the model has one random state, and importance sampling must
agree with it elsewhere.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

from estimable.diagnosis.bench import Bench
from estimable.diagnosis.fingerprint import Fingerprint, Unsure
from estimable.diagnosis.spectrum import Spectrum, find_spectrum, measure
from estimable.diagnosis.walk import Walks, walk
from estimable.inference.data import Flags, Floats
from estimable.inference.method import Method

# Errors of a grid filter's step: from enough to see a slope, to enough to trust a ridge or twin.
GRID_ERRORS = (0.01, 1e-3, 1e-5, 1e-9)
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
    if bench.grid_within(GRID_ERRORS[0]):
        return _by_grids(bench)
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


def _by_grids(bench: Bench) -> Evidence:
    """Refine only while some slope is lost in the grid's error."""
    tried = None
    for error in GRID_ERRORS:
        grids = bench.grid_within(error) or finest_grids(bench)
        if grids != tried:
            tried, fingerprint = grids, bench.fingerprint(*grids)
            spectrum = find_spectrum(fingerprint)
        if spectrum.solid == bench.size:
            break
    return Evidence(fingerprint, spectrum, walk(fingerprint, spectrum))


def finest_grids(bench: Bench) -> tuple[Method, Method]:
    grids = bench.engine.grids()
    return bench.grid_within(3e-7) or (grids[-2], grids[-1])


def equal_under(check: Fingerprint, points: Floats) -> Flags:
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
