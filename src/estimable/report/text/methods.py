"""How the result was reached, in words that can go into a paper."""

from collections.abc import Iterator, Mapping

from estimable.report.blocks import Heading, PageBlock, Paragraph, References
from estimable.report.reading import ascending, longest
from estimable.report.words import listing, number
from estimable.results.check import Check, Horizon

REFERENCES = References(
    [
        "A. Hanebeck and C. Czado. On the Observability of Gaussian Models using Discrete "
        "Density Approximations. Technical University of Munich.",
        "A. Hanebeck. On the Observability of State Space Models with Gaussian Disturbances. "
        "Slides, Technical University of Munich.",
    ]
)
_ESTIMATORS = {
    "joint": "the joint maximum over parameters and states",
    "likelihood": "the maximum over the parameters, with any hidden states integrated out",
    "marginal": "the mode of each marginal posterior",
}


def methods(result: Check) -> Iterator[PageBlock]:
    yield Heading("Methods")
    yield Paragraph(" ".join([*_design(result), *_rule(result)]))
    yield Paragraph(" ".join(_fits(result)))
    yield software(result.versions, result.seconds)
    yield REFERENCES


def software(versions: Mapping[str, str], seconds: Mapping[str, float]) -> Paragraph:
    said = f"Software: {listing(f'{name} {version}' for name, version in versions.items())}."
    if seconds:
        said += f" Time: {listing(f'{stage} {number(s, 2)} s' for stage, s in seconds.items())}."
    return Paragraph(said)


def _design(result: Check) -> Iterator[str]:
    settings = result.settings
    yield (
        "Observability was assessed at the assumed true values, for series of length "
        f"T = {listing(horizon.T for horizon in ascending(result))}, by the design data approach "
        "of Hanebeck and Czado [1] and Hanebeck [2]: points that approximate the distribution of "
        "the disturbances were passed through the model to give data sets whose truth is known "
        f"(design setting “{settings.design}”, seed {settings.seed})."
    )
    if not settings.paper:
        yield "The verdict uses data sets of its own, so it depends on neither of these nor on K."


def _rule(result: Check) -> Iterator[str]:
    if result.settings.paper:
        yield (
            "The papers' own design, thresholds, sampler and decision rule were followed: the "
            "model counts as observable if an estimate passes their checks for at least one "
            "design data set."
        )
        return
    yield from decision(longest(result))


def decision(horizon: Horizon) -> Iterator[str]:
    yield (
        "Unlike in those sources, the verdict rests on the likelihood with any hidden states "
        f"integrated out, and no prior enters it (likelihood: {horizon.likelihood}). Scores were "
        "taken as exact derivatives of the log likelihood, computed twice with different "
        "rounding and solver accuracy so that their difference gives the numerical error. "
        "A direction counts as flat if its singular value in the matrix of scores cannot be told "
        "from that error, and as a ridge if the likelihood then stays the same over a finite "
        "distance. The Fisher information, and from it the Cramér-Rao standard deviations, come "
        "from the scores of many simulated data sets."
    )
    if horizon.twin_starts:
        yield (
            "Distant parameter values with the same likelihood were sought from "
            f"{horizon.twin_starts} starting points."
        )


def _fits(result: Check) -> Iterator[str]:
    used: dict[str, dict[str, None]] = {}
    for horizon in result.horizons:
        for name, fits in horizon.estimators.items():
            if not fits.skipped:
                used.setdefault(name, {})[fits.method] = None
    if not used:
        yield "No estimator was run on the design data sets."
        return
    described = (
        f"{_ESTIMATORS.get(name, name)} (“{name}”; {listing(ways, 'or')})"
        for name, ways in used.items()
    )
    yield (
        f"Each of K = {longest(result).K} design data sets was fitted by {listing(described)}, "
        "under the stated priors or else flat ones."
    )
    if result.settings.paper:
        yield "Means, variances and errors are taken over the fits that passed the checks."
    else:
        yield (
            "Searches started at the true values. Bias and RMSE are taken over the fits that were "
            "found, those on a bound included."
        )
