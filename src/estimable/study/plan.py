"""How much data the model needs, and what else would help."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

from estimable.errors import SettingsError
from estimable.limits import MAX_PLANNED, require_size
from estimable.readers.model import Model
from estimable.report.plan import PlanReport
from estimable.report.reading import quantities
from estimable.report.words import listing, number, percent
from estimable.results.check import Horizon, Verdict
from estimable.results.plan import Over, Plan, PlanSettings, Target, Trial
from estimable.study.planning.bounds import out_of_data, size_range, with_bound
from estimable.study.planning.confirm import DESIGNS, MOST_FAILED, Confirmation
from estimable.study.planning.search import first_true
from estimable.study.planning.sizes import Sizes
from estimable.study.planning.targets import read_targets
from estimable.study.planning.variants import best_to_fix, variants
from estimable.study.settings import read_horizons, read_settings, versions, whole_number
from estimable.study.work import Progress


class _Answer(NamedTuple):
    size: int | None
    reason: str
    range: tuple[int, int] | None = None


def plan(
    model: Model,
    targets: Mapping[str, float | str] | None = None,
    *,
    over: Over | None = None,
    T: int | None = None,
    K: int | None = None,
    maximum: int = MAX_PLANNED,
    quick: bool = False,
    design: str = "auto",
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> PlanReport:
    """How much data does it take to estimate the model this well?

    Args:
        targets: The RMSE wanted for parameters or derived quantities: a number, or a share of the
            true value like "10%". Without any, the plan is for the model to be observable.
        over: "T" to lengthen the series, or "series" to add more of them. By default "T", or
            "series" for a model with [[experiment]].
        T: The length of each series, in a plan over series. By default the model's longest.
        K: Design data sets to fit at each size. By default 200 to 8000, more where that is cheap.
        maximum: The largest T, or number of series, to consider.
        quick: Stop at the Cramér-Rao bound, without fits.

    The other arguments are those of `check`.
    """
    started = time.perf_counter()
    over = over or ("series" if model.structure.timeline else "T")
    if over == "T" and model.structure.timeline:
        raise SettingsError(
            "The experiments set their own times, so a plan cannot be over T.",
            "Use --over series, or find better times with: estimable optimize.",
        )
    settings = _settings(over, T, K, maximum, quick, design, seed)
    steps = model.structure.steps(read_horizons(model, None if T is None else [T])[-1])
    wanted = read_targets(model.structure, {} if targets is None else targets)
    sizes = Sizes(model, over, steps, settings.maximum, executor, progress)
    if sizes.horizon(sizes.first) is None:
        raise sizes.failures[sizes.first]
    verdict, observable_from = _observable_from(sizes)
    sizes.judged_below = min(observable_from or 0, sizes.first)
    wanted = {name: with_bound(sizes, name, target) for name, target in wanted.items()}
    seconds = {"bounds": time.perf_counter() - started}

    fits = Confirmation(sizes, wanted, settings)
    if not wanted:
        reason = f"No target was set. {sizes.diagnoses[max(sizes.diagnoses)].horizon.reason}"
        answer = _Answer(observable_from, reason)
    elif obstacles := [target.reason for target in wanted.values() if target.reason]:
        answer = _Answer(None, " ".join(dict.fromkeys(obstacles)))
    else:
        answer = _by_bounds(sizes, wanted) if quick else _by_fits(sizes, wanted, fits)
    seconds["fits"] = time.perf_counter() - started - sum(seconds.values())

    size = answer.size if wanted and answer.size else max(sizes.first, observable_from or 0)
    if (horizon := sizes.horizon(size)) is None:
        raise sizes.failures[size]
    without, fixing = variants(sizes, size, horizon.verdict)
    seconds["alternatives"] = time.perf_counter() - started - sum(seconds.values())
    unit = sizes.unit
    trials = [
        Trial(
            size=tried * unit,
            verdict=sizes.diagnoses[tried].horizon.verdict if tried in sizes.diagnoses else None,
            crlb_sd={
                name: None if found.doubt else found.quantities[name].crlb_sd for name in wanted
            },
            **fits.figures.get(tried, {}),
        )
        for tried, found in sorted(sizes.found.items())
    ]
    result = Plan(
        T=answer.size and model.structure.horizon(sizes.study(answer.size)[1]),
        series=answer.size and sizes.study(answer.size)[0].structure.series,
        reason=answer.reason,
        range=answer.range and (answer.range[0] * unit, answer.range[1] * unit),
        observable_from=observable_from and observable_from * unit,
        verdict=verdict,
        targets={
            name: each.model_copy(update={"crlb_size": each.crlb_size and each.crlb_size * unit})
            for name, each in wanted.items()
        },
        trials=trials,
        notes=list(_notes(horizon, wanted, next(t for t in trials if t.size == size * unit))),
        size=size * unit,
        horizon=horizon,
        without=without,
        fixing=fixing,
        best_to_fix=best_to_fix(horizon, fixing, wanted or horizon.parameters),
        model=model.to_dict(),
        settings=settings,
        versions=versions(),
        seconds=seconds,
    )
    return PlanReport(result)


def _settings(
    over: Over, T: int | None, K: int | None, maximum: int, quick: bool, design: str, seed: int
) -> PlanSettings:
    if over not in ("T", "series"):
        raise SettingsError(f"A plan cannot be over {over!r}.", "Choose T or series.")
    if over == "T" and T is not None:
        raise SettingsError(
            "A plan over T finds T, so it cannot be given.",
            "Limit T with --max, or plan the number of series with --over series.",
        )
    common = read_settings(1, quick, False, None, "auto", design, seed)
    if K is not None:
        require_size(count=(K := whole_number("K", K, least=5 * DESIGNS)))
    return PlanSettings(
        over=over,
        maximum=whole_number("The maximum", maximum),
        K=K,
        **common.model_dump(include={"quick", "design", "seed"}),
    )


def _observable_from(sizes: Sizes) -> tuple[Verdict, int | None]:
    """The best verdict that more data reach, and the smallest size that has it."""

    def verdict(size: int) -> Verdict:
        return horizon.verdict if (horizon := sizes.horizon(size)) else "inconclusive"

    def has(wanted: Verdict, size: int) -> bool:
        return verdict(size) == wanted

    def is_free(size: int) -> bool:
        return not ((found := sizes.bounds(size)).has_ridge or found.doubt)

    if verdict(sizes.first) != "observable":
        later = sizes.cure(), min(sizes.settled, sizes.last_hope), sizes.last_hope
        for size in filter(None, later):
            if is_free(size) and verdict(size) == "observable":
                break
    reached: tuple[Verdict, ...] = ("observable", "locally observable")
    for best in reached:
        if known := [size for size in sizes.diagnoses if verdict(size) == best]:
            low = max((size for size in sizes.diagnoses if size < min(known)), default=0)
            # Whole verdicts are dear, and the answer is mostly where the ridge ends.
            free = first_true(is_free, low, min(known))
            for size in range(free, min(free + 2, min(known))):
                if has(best, size):
                    return best, size
            return best, first_true(partial(has, best), min(free + 1, min(known) - 1), min(known))
    return verdict(sizes.first), None


def _by_bounds(sizes: Sizes, targets: Mapping[str, Target]) -> _Answer:
    if unbounded := [name for name, target in targets.items() if not target.crlb_size]:
        fix = "Plan without --quick."
        return _Answer(None, f"There is no Cramér-Rao bound for {listing(unbounded)}. {fix}")
    name = max(targets, key=lambda name: targets[name].crlb_size or 0)
    size, wanted = targets[name].crlb_size or 0, targets[name].rmse
    quantity = sizes.bounds(size).quantities[name]
    sd, error = quantity.crlb_sd or 0, quantity.crlb_sd_error or 0
    reason = (
        f"At that size the Cramér-Rao sd of {name} is {number(sd)}, for a target of "
        f"{number(wanted)}. No fits were run, and a real estimator may need more."
    )
    return _Answer(size, reason, size_range(sizes, name, size, sd / wanted, error / wanted))


def _by_fits(sizes: Sizes, targets: Mapping[str, Target], fits: Confirmation) -> _Answer:
    size = fits.search(max(target.crlb_size or sizes.first for target in targets.values()))
    shown = size or max(fits.figures, default=sizes.first)
    ratios = fits.ratios(shown)
    name = max(ratios, key=ratios.__getitem__)
    rmse = fits.figures.get(shown, {}).get("rmse", {}).get(name)
    if rmse is None:
        return _Answer(None, f"Even at {sizes.label(shown)}, most fits find no estimate of {name}.")
    said = f"give {name} an RMSE of {number(rmse)}, for a target of {number(targets[name].rmse)}."
    if size:
        least_sure = max(ratios, key=lambda each: sum(ratios[each]))
        low, high = size_range(sizes, least_sure, size, *ratios[least_sure])
        low = max(low, fits.last_clear_miss(below=size) + 1)
        return _Answer(size, f"At that size, design fits {said}", (low, high))
    said = f"At {sizes.label(shown)} design fits {said}"
    if (failed := fits.failed(shown)) > MOST_FAILED:
        return _Answer(None, f"{said} But that leaves out {percent(failed)} that find no estimate.")
    if shown == sizes.largest:
        return _Answer(None, out_of_data(sizes, said)["reason"])
    return _Answer(None, f"The error of {name} falls too slowly to reach its target. {said}")


def _notes(horizon: Horizon, targets: Mapping[str, Target], trial: Trial) -> Iterator[str]:
    if twinned := [name for name in targets if not quantities(horizon)[name].unique]:
        yield (
            f"Distant values of {listing(twinned)} fit equally well, however much data there is. "
            "The errors here assume that you can rule those out."
        )
    if missing := trial.K - trial.found:
        yield f"The RMSE leaves out {missing} of {trial.K} fits, which found no estimate."
    yield from horizon.notes
