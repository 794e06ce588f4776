"""Find the flat directions with a likelihood that can be trusted.

An approximate likelihood can invent information. So the Laplace approximation is never the last
word: a grid filter replaces it where the model has one random state, and importance sampling must
agree with it elsewhere.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

from estimable.arrays import Flags, Floats
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.ridges.walk import Walks, walk
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.spectrum import Spectrum, find_spectrum, measure
from estimable.likelihood.method import Method

# Errors of a grid filter's step: from enough to see a slope, to enough to trust a ridge or twin.
GRID_ERRORS = (0.01, 1e-3, 1e-5, 1e-9)
VISIBLE = 3.5  # times its error: a slope that counts, once no ridge explains it


@dataclass(frozen=True)
class Evidence:
    divergence: Divergence
    spectrum: Spectrum
    walks: Walks
    check: Divergence | None = None  # the sampled likelihood that agreed with Laplace

    @property
    def rank(self) -> int:
        return min(_visible(self.spectrum), len(self.spectrum.errors) - len(self.walks.pivots))

    @property
    def method(self) -> str:
        name = self.divergence.likelihood.method.name
        return f"{name}, checked by {self.check.likelihood.method.name}" if self.check else name


def gather(scenario: Scenario) -> Evidence:
    methods = scenario.methods
    if scenario.grid_within(GRID_ERRORS[0]):
        return _by_grids(scenario)
    if methods.is_exact:
        return _investigate(scenario.divergence(methods.main))
    evidence = _investigate(scenario.divergence(methods.main))
    # Weights degenerate on long series, but what a short one determines a long one does too.
    horizons = sorted({scenario.short_steps, min(scenario.steps, 12)}, reverse=True)
    for pair in pairwise(methods.samplers()):
        for steps in horizons:
            check = scenario.divergence(*pair, steps=steps)
            if _agrees(evidence, check):
                return replace(evidence, check=check)
    return _investigate(scenario.divergence(*pair))


def _by_grids(scenario: Scenario) -> Evidence:
    """Refine only while some slope is lost in the grid's error."""
    tried = None
    for error in GRID_ERRORS:
        grids = scenario.grid_within(error) or finest_grids(scenario)
        if grids != tried:
            tried, divergence = grids, scenario.divergence(*grids)
            spectrum = find_spectrum(divergence)
        if spectrum.solid == scenario.size:
            break
    return Evidence(divergence, spectrum, walk(divergence, spectrum))


def finest_grids(scenario: Scenario) -> tuple[Method, Method]:
    grids = scenario.methods.grids()
    return scenario.grid_within(3e-7) or (grids[-2], grids[-1])


def equal_under(check: Divergence, points: Floats) -> Flags:
    return check.gaps(points) <= check.tolerances(points)


def _investigate(divergence: Divergence) -> Evidence:
    spectrum = find_spectrum(divergence)
    return Evidence(divergence, spectrum, walk(divergence, spectrum))


def _visible(spectrum: Spectrum) -> int:
    return int((spectrum.ratios > VISIBLE).sum())


def _agrees(evidence: Evidence, check: Divergence) -> bool:
    try:
        spectrum = measure(check, evidence.spectrum.steps)
    except Unsure:
        return False
    return _visible(spectrum) == evidence.rank and bool(
        equal_under(check, evidence.walks.points).all()
    )
