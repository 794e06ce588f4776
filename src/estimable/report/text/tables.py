"""The tables of a check. Each function gives none where it has nothing to show."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from estimable.report.blocks import Paragraph, Table
from estimable.report.reading import ascending, fitted, leading, quantities, statistic
from estimable.report.words import MISSING, listing, number, percent, sentence
from estimable.results.check import Check, Estimator, Horizon, Quantity, State

_TRUTH_DIGITS = 6
_MOST_TWINS = 6
CRAMER_RAO = "CR sd (Cramér-Rao) is the least standard error of an unbiased estimator"
_HEADERS = {"rmse": "RMSE", "mse": "MSE", "local_variance": "local var.", "rmse_error": "± RMSE"}
_DIAGNOSTICS = {
    "mode_error": "error of the mode (in posterior sd)",
    "max_rhat": "largest R-hat",
    "min_ess": "smallest effective sample size",
}


def status(subject: Quantity | State) -> str:
    """The entry in an "observable" column."""
    if isinstance(subject, Quantity) and subject.range:
        return "to a range"
    if not subject.observable:
        return "unknown" if subject.observable is None else "no"
    if not subject.unique:
        return "locally, weakly" if subject.weak else "locally"
    return "weakly" if subject.weak else "yes"


def label(horizon: Horizon, name: str) -> str:
    if name in horizon.parameters:
        return name
    return f"{name} ({'derived' if name in horizon.derived else 'state'})"


def _cell(horizon: Horizon, estimator: str | None, name: str, field: str) -> str:
    value = statistic(horizon, estimator, name, field)
    if field == "coverage":
        return percent(value)
    if field == "bias" and value is not None:
        # A symmetric design cancels a bias exactly, and leaves only rounding.
        value *= abs(value) > 1e-4 * (statistic(horizon, estimator, name, "rmse") or 0)
    return number(value, 2 if field in ("bias", "rmse_error") else 3)


def estimates_table(horizon: Horizon, estimators: Sequence[str], fields: Sequence[str]) -> Table:
    """Each quantity's verdict and Cramér-Rao sd, beside these fields of these estimators."""
    rows = []
    for name, quantity in quantities(horizon).items():
        truth = number(quantity.truth, _TRUTH_DIGITS)
        start = [label(horizon, name), truth, status(quantity), number(quantity.crlb_sd)]
        shown = [e for e in estimators if statistic(horizon, e, name, "mean") is not None]
        for estimator in shown:
            cells = [_cell(horizon, estimator, name, field) for field in fields]
            rows.append([*start, estimator if len(estimators) > 1 else "", *cells])
            start = [""] * len(start)
        if not shown:
            rows.append([*start, "", *(MISSING for _ in fields)])
    header = ["parameter", "truth", "observable", "CR sd", "estimator"]
    header += [_HEADERS.get(field, field) for field in fields]
    by = f", {estimators[0]} estimator" if len(estimators) == 1 else ""
    bounded = any(quantity.crlb_sd is not None for quantity in quantities(horizon).values())
    table = Table(f"At T = {horizon.T}{by}", header, rows, note=f"{CRAMER_RAO}." * bounded)
    return table.without_empty_columns()


def compact_table(result: Check, estimators: Sequence[str], shorter: Sequence[Horizon]) -> Table:
    """All that the terminal shows: errors at the largest T, then at these shorter ones."""
    horizon = ascending(result)[-1]
    rows = []

    def errors(name: str, estimator: str | None) -> list[str]:
        everywhere = (horizon, *shorter)
        if name in horizon.states:
            return ["", *(_state_error(h, estimator, name) for h in everywhere)]
        if estimator is None:
            return ["", *(number(quantities(h)[name].crlb_sd) for h in everywhere)]
        bias = _cell(horizon, estimator, name, "bias")
        return [bias, *(_cell(h, estimator, name, "rmse") for h in everywhere)]

    subjects: dict[str, Quantity | State] = {**quantities(horizon), **horizon.states}
    for name, subject in subjects.items():
        truth = number(subject.truth, _TRUTH_DIGITS) if isinstance(subject, Quantity) else ""
        first = errors(name, next(iter(estimators), None))
        rows.append([label(horizon, name), truth, status(subject), *first])
        for estimator in estimators[1:]:
            if (cells := errors(name, estimator))[1] != MISSING:
                rows.append([f"- {estimator}", "", "", *cells])
    error = "RMSE" if estimators else "CR sd"
    header = ["parameter", "truth", "observable", "bias", error, *(f"T = {h.T}" for h in shorter)]
    by = f", {estimators[0]} estimator" if estimators else ""
    table = Table(f"At T = {horizon.T}{by}", header, rows).without_empty_columns()
    if error not in table.header:
        return table
    note = "RMSE is the typical error of an estimate" if estimators else CRAMER_RAO
    note += "; the columns after it give it for less data" * (table.header[-1] != error)
    return replace(table, note=f"{note}.")


def _state_error(horizon: Horizon, estimator: str | None, name: str) -> str:
    fits = horizon.estimators.get(estimator or "")
    errors = fits.states.get(name) if fits and horizon.states[name].observable else None
    if errors and errors.misclassified:
        return f"{_share(errors.misclassified)} wrong"
    return _typical(errors.mse if errors else [], squared=True)


def horizons_table(result: Check) -> Iterator[Table]:
    """The RMSE at each T, or the Cramér-Rao sd where nothing was fitted."""
    horizons = ascending(result)
    estimator = leading(horizons[-1])
    rows = []
    for name in quantities(horizons[-1]):
        errors = [
            statistic(h, estimator, name, "rmse") if estimator else quantities(h)[name].crlb_sd
            for h in horizons
        ]
        if any(error is not None for error in errors):
            rows.append([label(horizons[-1], name), *map(number, errors)])
    if rows and len(horizons) > 1:
        what = f"RMSE of the {estimator} estimator" if estimator else "Cramér-Rao sd"
        yield Table(f"{what} as T grows", ["parameter", *(f"T = {h.T}" for h in horizons)], rows)


def _typical(values: Sequence[float | None], squared: bool = False) -> str:
    """The root mean square over time. An explosive state's squares would overflow."""
    known = [math.sqrt(value) if squared else value for value in values if value is not None]
    return number(math.hypot(*known) / math.sqrt(len(known)) if known else None)


def _share(values: Sequence[float | None]) -> str:
    """The mean over time."""
    known = [value for value in values if value is not None]
    return percent(round(sum(known) / len(known), 9) if known else None)


def states_table(horizon: Horizon, estimators: Sequence[str]) -> Iterator[Table]:
    rows = []
    for name, state in horizon.states.items():
        limits = [_typical(state.prior_sd), _typical(state.error_sd)]
        if state.misclassified:
            limits = [
                f"{_share(x)} wrong" for x in (state.prior_misclassified, state.misclassified)
            ]
        errors = [_state_error(horizon, estimator, name) for estimator in estimators]
        rows.append([name, status(state), *limits, *errors])
    if rows:
        header = ["state", "observable", "without data", "at best", *estimators]
        table = Table("Hidden states", header, rows).without_empty_columns()
        note = "Typical error over time (RMSE). At best: with the parameters known."
        if any(state.misclassified for state in horizon.states.values()):
            note += " A discrete state's error is how often it is misclassified."
        yield replace(table, note=note) if table.header[2:] else table


def twin_value(horizon: Horizon, name: str, value: float | None) -> str:
    """With enough figures to tell it from the truth and from its twins."""
    truth = horizon.parameters[name].truth or 0
    moves = [abs(twin[name] - truth) for twin in horizon.equivalent if name in twin]
    if horizon.parameters[name].unique or not value or not any(moves):
        return number(value, 4)
    return number(value, max(4, 2 + math.ceil(math.log10(abs(value) / max(moves)))))


def twins_table(horizon: Horizon) -> Iterator[Table]:
    twins = horizon.equivalent[:_MOST_TWINS]
    rows = []
    for name, parameter in horizon.parameters.items():
        figures = (parameter.truth, *(twin.get(name) for twin in twins))
        values = [twin_value(horizon, name, figure) for figure in figures]
        if not parameter.unique or len(set(values)) > 1:
            rows.append([name, *values])
    if twins:
        header = ["parameter", "truth", *(f"twin {k}" for k in range(1, len(twins) + 1))]
        notes = []
        if len(rows) < len(horizon.parameters):
            notes.append("The other parameters stay as they are.")
        if left_out := len(horizon.equivalent) - len(twins):
            notes.append(f"The JSON lists {left_out} more.")
        if fitted(horizon):
            notes.append("Bias and RMSE count a fit near a twin as one near the truth.")
        yield Table("Values that give the same data", header, rows, note=" ".join(notes))


def fits_paragraphs(horizon: Horizon) -> Iterator[Paragraph]:
    """How the fits of each estimator went."""
    for name, fits in horizon.estimators.items():
        if fits.skipped:
            yield Paragraph(f"The {name} estimator was not run: {sentence(fits.skipped)}")
        else:
            outcomes = _outcomes(fits, horizon.K)
            yield Paragraph(f"The {name} estimator: {outcomes} Method: {fits.method}.")


def _outcomes(fits: Estimator, count: int) -> str:
    said = f"{fits.found} of {count} found"
    if fits.on_bound:
        said += f", {fits.on_bound} ({percent(fits.on_bound / fits.found)}) on a bound"
    if fits.fixed:
        said += f", with {listing(fits.fixed)} held at the truth"
    for why, number_failed in sorted(fits.failures.items(), key=lambda failure: -failure[1]):
        said += f"; in {number_failed}, {why}"
    return sentence(said)


def diagnostics_table(result: Check) -> Iterator[Table]:
    """The shares found and on a bound, and each solver's own checks, at every T."""
    runs = [
        (horizon, name, fits)
        for horizon in ascending(result)
        for name, fits in horizon.estimators.items()
        if not fits.skipped
    ]
    checks = list(dict.fromkeys(key for _, _, fits in runs for key in fits.diagnostics))
    rows = [
        [str(horizon.T), name, fits.method, f"{fits.found}/{horizon.K}", str(fits.on_bound)]
        + [number(fits.diagnostics.get(key), 4) for key in checks]
        for horizon, name, fits in runs
    ]
    if rows:
        header = ["T", "estimator", "method", "found", "on a bound"]
        header += [_DIAGNOSTICS.get(key, key.replace("_", " ")) for key in checks]
        yield Table("Fits", header, rows, keys=3)


def paper_tables(result: Check) -> Iterator[Table]:
    """The columns of the papers' own tables."""
    horizons = ascending(result)
    rows = [
        [str(horizon.T), name, number(fit.estimate), number(fit.local_variance)]
        for horizon in horizons
        if any(fit.estimate is not None for fit in horizon.representative.values())
        for name, fit in horizon.representative.items()
    ]
    if rows:
        header = ["T", "parameter", "estimate", _HEADERS["local_variance"]]
        yield Table("Part I: the representative data set", header, rows, keys=2)
    fields = ["mean", "variance", "mse", "local_variance"]
    for estimator in dict.fromkeys(name for horizon in horizons for name in fitted(horizon)):
        rows = [
            [str(horizon.T), name, f"{horizon.estimators[estimator].found}/{horizon.K}"]
            + [_cell(horizon, estimator, name, field) for field in fields]
            for horizon in horizons
            if estimator in horizon.estimators
            for name in horizon.parameters
        ]
        header = ["T", "parameter", "found", *(_HEADERS.get(field, field) for field in fields)]
        caption = f"Part II: the {estimator} estimator over the design data sets"
        yield Table(caption, header, rows, keys=2).without_empty_columns()
