"""Advice on what can be estimated in principle but poorly in practice."""

import math
from collections.abc import Iterator

from estimable.report.blocks import Paragraph
from estimable.report.reading import ascending, fitted, leading, quantities, statistic
from estimable.report.text.distant import distant_advice
from estimable.report.words import listing, number, percent, sentence
from estimable.results.check import Check, Horizon

_STALLED_RATE = 0.1  # errors usually fall as T^-0.5; slower than T^-0.1 counts as stalled
_STALLED_SPAN = 1.5  # the least ratio of two horizons over which to judge that
_NOTABLE_SHARE = 0.05  # of fits on a bound, or not found
_POOR_COVERAGE = 0.9
_FEW = 8  # parameters, among which it is plain enough which ones share an error
_LARGE_BIAS = 0.5  # as a share of the RMSE


def precision_advice(result: Check) -> Iterator[Paragraph]:
    horizons = ascending(result)
    horizon = horizons[-1]
    yield from weak_advice(horizon)
    yield from distant_advice(horizon)
    yield from _through_starts(horizon)
    yield from _stalled(horizons)
    yield from _not_found(horizon)
    if estimator := leading(horizon):
        yield from _on_bound(horizon, estimator)
        yield from _coverage(horizon, estimator)
    yield from _bias(horizon)


def weak_advice(horizon: Horizon) -> Iterator[Paragraph]:
    if weak := [name for name, quantity in quantities(horizon).items() if quantity.weak]:
        yield Paragraph(
            f"The data say little about {listing(weak)} at T = {horizon.T}: an estimate exists, "
            "but its error is large. To see how much data it takes, and which parameter is best "
            f"fixed, run estimable plan with a --target for {weak[0]}."
        )
    tied = [name for name, quantity in horizon.parameters.items() if quantity.entangled]
    if tied and len(horizon.parameters) > _FEW:
        yield Paragraph(
            f"Of those, the data determine {listing(tied)} only in combination with other "
            "parameters: knowing the others would settle them."
        )
    if weak := [name for name, state in horizon.states.items() if state.weak and state.observable]:
        yield Paragraph(
            f"The estimated path of {listing(weak)} is hardly better than a guess without data, or "
            "worse. Measure more precisely, or add an observed variable that follows it closely."
        )


def _through_starts(horizon: Horizon) -> Iterator[Paragraph]:
    if found := horizon.through_starts:
        names, states = found["parameters"], found["states"]
        starts = "starts" if states[1:] else "start"
        yield Paragraph(
            f"The data determine {listing(names)} only through the known {starts} of "
            f"{listing(states)}, so an error there goes unnoticed. If you are unsure of a start, "
            "make it a parameter in [initial] and check again."
        )


def _stalled(horizons: list[Horizon]) -> Iterator[Paragraph]:
    late, estimator = horizons[-1], leading(horizons[-1])
    earlier = [horizon for horizon in horizons if horizon.T * _STALLED_SPAN <= late.T]
    early = earlier[-1] if earlier else None
    since = early.T if early else late.T // 2
    bounds = {n: q.crlb_sd for n, q in quantities(early).items()} if early else late.half_way

    def stalls(before: float | None, after: float | None) -> bool:
        return bool(before and after and after > before * (since / late.T) ** _STALLED_RATE)

    bounded, slow = [], []
    for name, quantity in quantities(late).items():
        if stalls(bounds.get(name), quantity.crlb_sd):
            bounded.append(name)
        elif early and stalls(*(statistic(h, estimator, name, "rmse") for h in (early, late))):
            slow.append(name)
    span = f"from T = {since} to T = {late.T}"
    if bounded:
        yield Paragraph(
            f"A longer series adds almost nothing on {listing(bounded)}: the Cramér-Rao sd "
            f"barely falls {span}. Repeat the series, or measure more precisely, instead."
        )
    if slow:
        yield Paragraph(
            f"The RMSE of {listing(slow)} does not fall much {span}. Try a longer T before you "
            "count on more data to help."
        )


def _not_found(horizon: Horizon) -> Iterator[Paragraph]:
    for estimator, fits in horizon.estimators.items():
        share = 1 - fits.found / horizon.K
        if fits.skipped:
            yield Paragraph(f"The {estimator} estimator was not run: {sentence(fits.skipped)}")
        if fits.skipped or share < _NOTABLE_SHARE:
            continue
        causes = sorted(fits.failures, key=fits.failures.__getitem__)
        why = f": {'mostly, ' * (len(causes) > 1)}{causes[-1]}" if causes else ""
        if estimator not in fitted(horizon):
            which = (
                f"{horizon.K - fits.found} of {horizon.K} data sets"
                if fits.found
                else "any data set"
            )
            yield Paragraph(
                f"There was no {estimator} estimate for {which}{why}. Do not use it here."
            )
        else:
            yield Paragraph(
                f"There was no {estimator} estimate for {percent(share)} of the data sets{why}. "
                "Its bias and RMSE leave those out, so may look too good."
            )


def _on_bound(horizon: Horizon, estimator: str) -> Iterator[Paragraph]:
    fits = horizon.estimators[estimator]
    if fits.on_bound >= _NOTABLE_SHARE * fits.found:
        names = [name for name, figures in fits.parameters.items() if figures.on_bound]
        bound = f"a bound of {listing(names, 'or')}" if names else "a bound"
        yield Paragraph(
            f"Of the {estimator} fits, {percent(fits.on_bound / fits.found)} end on {bound}, "
            "where standard errors mislead. More data or a prior makes that rarer."
        )


def _coverage(horizon: Horizon, estimator: str) -> Iterator[Paragraph]:
    chance = 3 * math.sqrt(0.95 * 0.05 / horizon.estimators[estimator].found)
    poor = [
        f"{name} ({percent(coverage)})"
        for name in quantities(horizon)
        if (coverage := statistic(horizon, estimator, name, "coverage")) is not None
        and coverage < min(_POOR_COVERAGE, 0.95 - chance)
    ]
    if poor:
        yield Paragraph(
            f"The usual 95% interval holds the truth too rarely for {listing(poor)}. "
            "Use the profile intervals of estimable fit instead."
        )


def _bias(horizon: Horizon) -> Iterator[Paragraph]:
    for estimator in fitted(horizon):
        biased = [
            f"{name} (by {number(bias, 2)})"
            for name in quantities(horizon)
            if (bias := statistic(horizon, estimator, name, "bias"))
            and abs(bias) > _LARGE_BIAS * (statistic(horizon, estimator, name, "rmse") or math.inf)
        ]
        if biased:
            remedy = (
                "Prefer an estimator that integrates the states out, such as likelihood."
                if estimator == "joint" and horizon.states
                else "Subtract that from an estimate, or check a longer T."
            )
            yield Paragraph(
                f"The {estimator} estimator is off on average for {listing(biased)}. {remedy}"
            )
