"""Find the flat directions with a likelihood that can be trusted.

An approximate likelihood can invent information. So the Laplace approximation is never the last
word: a grid filter replaces it where the model has one random state, and importance sampling must
agree with it elsewhere.
"""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from estimable.arrays import Flags, Floats
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.principle import flat_directions
from estimable.diagnosis.ridges.walk import Walks
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.spectrum import Spectrum, find_spectrum

# Errors of a likelihood's terms: from enough to see a slope, to enough to trust a ridge or twin.
ERRORS = (0.01, 1e-3, 1e-5, 3e-7)
VISIBLE = 3.5  # times its error: a slope that counts, once no ridge explains it


@dataclass(frozen=True)
class Evidence:
    divergence: Divergence
    spectrum: Spectrum
    walks: Walks
    check: Divergence | None = None  # the sampled likelihood that agreed with Laplace

    @property
    def rank(self) -> int:
        return min(_visible(self.spectrum), len(self.spectrum.ratios) - len(self.walks.pivots))

    @property
    def method(self) -> str:
        name = self.divergence.likelihood.method.name
        return f"{name}, checked by {self.check.likelihood.method.name}" if self.check else name


def gather(scenario: Scenario) -> Evidence:
    ladder, first = scenario.methods.ladder, scenario.refined(ERRORS[0])
    if first and (first.error < ERRORS[0] or ladder[0].decisive):
        return _by_refining(scenario)
    evidence = _investigate(scenario, scenario.divergence(ladder[0]))
    # Weights degenerate on long series, but what a short one determines a long one does too.
    horizons = sorted({scenario.short_steps, min(scenario.steps, 12)}, reverse=True)
    for pair in pairwise(ladder[1:5]):
        for steps in horizons:
            check = scenario.divergence(*pair, steps=steps)
            if _agrees(evidence, check):
                return replace(evidence, check=check)
    return _investigate(scenario, scenario.divergence(*pair))


def _by_refining(scenario: Scenario) -> Evidence:
    """Refine only while some slope is lost in the likelihood's error."""
    pairs = (found[:2] for error in ERRORS if (found := scenario.refined(error)))
    for pair, _ in groupby(pairs):
        divergence = scenario.divergence(*pair)
        spectrum = find_spectrum(divergence)
        if spectrum.is_settled:
            break
    return Evidence(divergence, spectrum, flat_directions(scenario, divergence, spectrum))


def equal_under(check: Divergence, points: Floats) -> Flags:
    return check.gaps(points) <= check.tolerances(points)


def _investigate(scenario: Scenario, divergence: Divergence) -> Evidence:
    spectrum = find_spectrum(divergence)
    return Evidence(divergence, spectrum, flat_directions(scenario, divergence, spectrum))


def _visible(spectrum: Spectrum) -> int:
    return int((spectrum.ratios > VISIBLE).sum())


def _agrees(evidence: Evidence, check: Divergence) -> bool:
    try:
        spectrum = find_spectrum(check)
    except Unsure:
        return False
    return _visible(spectrum) == evidence.rank and bool(
        equal_under(check, evidence.walks.points).all()
    )
