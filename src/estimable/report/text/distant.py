"""What the figures owe to maxima far from the truth, and what the search for those left out."""

from collections.abc import Iterator

from estimable.report.blocks import Paragraph
from estimable.report.words import listing, number, percent
from estimable.results.check import Estimator, Horizon

_NOTABLE = 1.2  # distant fits are worth a word where they raise an RMSE by this factor
_COMMON = 0.05  # or where they are this share of all
_MOST_NAMED = 3


def distant_advice(horizon: Horizon) -> Iterator[Paragraph]:
    searched = {name: horizon.estimators.get(name) for name in ("likelihood", "marginal")}
    name, fits = next(((n, e) for n, e in searched.items() if e and e.found), ("", None))
    if not fits:
        return
    yield from _distant(name, fits)
    if fits.spikes:
        yield Paragraph(
            f"In {percent(max(fits.spikes.values()) / fits.found)} of the data sets or more, the "
            f"likelihood grows without limit as {listing(fits.spikes, 'or')} goes to its bound. "
            "Such a spike describes nothing, and the fits ignore it. A bound a little further in, "
            "or a prior, keeps your own software away from it."
        )
    if fits.unsearched:
        yield Paragraph(
            f"The likelihood has too many peaks along {listing(fits.unsearched)} to search them "
            "all. These errors are for fits that start at the truth, and yours may be far larger. "
            "Tighter bounds help; if the dynamics are chaotic, so does allowing for process noise."
        )


def _distant(name: str, fits: Estimator) -> Iterator[Paragraph]:
    figures = {
        quantity: (each.rmse, each.nearby_rmse, each.distant_range)
        for quantity, each in fits.parameters.items()
        if each.rmse and each.nearby_rmse and each.distant_range
    }
    ratios = {quantity: rmse / nearby for quantity, (rmse, nearby, _) in figures.items()}
    worst = sorted(ratios, key=ratios.__getitem__, reverse=True)
    named = [quantity for quantity in worst if ratios[quantity] > _NOTABLE][:_MOST_NAMED]
    if not (named := named or worst[: fits.distant >= _COMMON * fits.found]):
        return
    places = (f"{n} from {' to '.join(number(end) for end in figures[n][2])}" for n in named)
    rmse, nearby, _ = figures[named[0]]
    yield Paragraph(
        f"Of the {name} fits, {percent(fits.distant / fits.found)} land on a distant maximum that "
        f"fits their data better than the one near the truth, mostly with {listing(places)}. They "
        f"raise the RMSE of {named[0]} from {number(nearby)} to {number(rmse)}. More data makes "
        "that rarer, and so do tighter bounds, if you know them to be true."
    )
