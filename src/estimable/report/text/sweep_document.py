"""A sweep in words and tables."""

from collections import Counter
from collections.abc import Iterator, Sequence

from estimable.report import sweep_reading as reading
from estimable.report.blocks import Answer, Block, Paragraph, Table, Tone
from estimable.report.reading import quantities
from estimable.report.sweep_reading import INVALID, OUTCOMES, outcome
from estimable.report.words import listing, number, sentence
from estimable.results.sweep import Point, Sweep

_MOST_ROWS = 25
_MOST_COLUMNS = 8
_MARKS = dict(zip(OUTCOMES, (".", "o", "?", "X", "-"), strict=True))


def overview(sweep: Sweep) -> list[Block]:
    blocks: list[Block] = [_answer(sweep), *_horizons(sweep), *_map(sweep), *_points(sweep)]
    blocks += _precision(sweep)
    if invalid := [point for point in sweep.points if point.problem]:
        said = f"The model cannot be studied at {_count(len(invalid))}. At {_where(invalid[0])}: "
        blocks.append(Paragraph(said + sentence(invalid[0].problem or "")))
    if sweep.resumed:
        blocks.append(Paragraph(f"{_count(sweep.resumed)} came from an earlier run."))
    return blocks


def method(sweep: Sweep) -> str:
    settings = sweep.settings
    kind = f"a scrambled Halton sample (seed {settings.seed})" if sweep.samples else "a grid"
    said = (
        f"The model was checked at {_count(len(sweep.points))} of {kind} over "
        f"{listing(sweep.vary)}, each taken in turn as the truth, for T = {listing(sweep.T)}. "
        "Nothing is known of the values between the points."
    )
    if not settings.quick:
        said += (
            f" At each, K = {settings.K} design data sets were fitted (design setting "
            f"“{settings.design}”, seed {settings.seed})."
        )
    return said


def _count(points: int) -> str:
    return f"{points} point{'s' * (points != 1)}"


def _where(point: Point) -> str:
    return ", ".join(f"{name} = {number(value, 4)}" for name, value in point.values.items())


def _answer(sweep: Sweep) -> Answer:
    counts = Counter(map(outcome, sweep.points))
    valid = len(sweep.points) - counts[INVALID]
    if not valid:
        return Answer(
            "no valid point", "The model cannot be studied at any of these values.", "bad"
        )
    shown = next(o for o in reversed(OUTCOMES[:-1]) if counts[o])
    share = f"{counts[shown]} of " if counts[shown] < valid else "all " * (valid > 1)
    said = [sentence(sweep.points[0].horizons[-1].reason)] if len(sweep.points) == 1 else []
    if others := [f"{o} at {counts[o]}" for o in OUTCOMES[:-1] if counts[o] and o != shown]:
        said = [f"It is {listing(others)}."]
    if lost := [
        n for n in reading.names(sweep) if any(reading.is_lost(p, n) for p in sweep.points)
    ]:
        said.append(f"At some points {listing(lost)} cannot be estimated.")
    if counts[shown] < valid:
        said += _pattern([point for point in sweep.points if outcome(point) == shown], sweep, shown)
    tones: dict[str, Tone] = {"observable": "good", "not observable": "bad"}
    label = f"{shown} at {share}{_count(valid)} (T = {sweep.T[-1]})"
    return Answer(
        label, " ".join(said) or "The points differ only in precision.", tones.get(shown, "caution")
    )


def _pattern(points: Sequence[Point], sweep: Sweep, verdict: str) -> Iterator[str]:
    """A value or a diagonal that all these points share."""
    names = reading.varying(sweep)
    rules = [
        f"{name} = {number(points[0].values[name], 6)}"
        for name in names
        if len({point.values[name] for point in points}) == 1
    ]
    rules = rules or [
        f"{second} = {'-' * (sign < 0)}{first}"
        for index, first in enumerate(names)
        for second in names[index + 1 :]
        for sign in (1, -1)
        if len(points) > 2 and all(p.values[second] == sign * p.values[first] for p in points)
    ]
    if rules:
        yield f"The points that are {verdict} all have {listing(rules)}."


def _horizons(sweep: Sweep) -> Iterator[Table]:
    if len(sweep.T) > 1:
        counts = [Counter(outcome(p, i) for p in sweep.points) for i in range(len(sweep.T))]
        seen = [each for each in OUTCOMES if any(count[each] for count in counts)]
        rows = [
            [str(T), *(str(count[each]) for each in seen)]
            for T, count in zip(sweep.T, counts, strict=True)
        ]
        yield Table("Points with each verdict", ["T", *seen], rows)


def _map(sweep: Sweep) -> Iterator[Table]:
    names = reading.varying(sweep)
    if sweep.samples or len(names) != 2:
        return
    across, down = names
    columns, lines = (sorted(sweep.vary[name].values) for name in names)
    if max(len(columns), len(lines)) > _MOST_ROWS:
        return
    found = {(p.values[across], p.values[down]): outcome(p) for p in sweep.points}
    rows = [[number(y), *(_MARKS[found[x, y]] for x in columns)] for y in reversed(lines)]
    note = ", ".join(f"{mark} {each}" for each, mark in _MARKS.items() if each in found.values())
    caption = f"Verdict by {across} (across) and {down} (down)"
    yield Table(caption, [down, *map(number, columns)], rows, note=f"Key: {note}")


def _points(sweep: Sweep) -> Iterator[Table]:
    points, note = sweep.points, ""
    if len(points) > _MOST_ROWS:
        failing = [point for point in points if outcome(point) not in ("observable", INVALID)]
        points = failing[:_MOST_ROWS]
        which = f"first {len(points)} of the " * (len(failing) > len(points))
        note = f"Listed are the {which}points that are not fully observable. The JSON holds all."
    names = reading.names(sweep)[:_MOST_COLUMNS]

    def cell(point: Point, name: str) -> str:
        return "lost" if reading.is_lost(point, name) else number(reading.error(sweep, point, name))

    rows = [
        [*(number(v, 4) for v in p.values.values()), outcome(p), *(cell(p, n) for n in names)]
        for p in points
    ]
    if rows:
        kind = "sd" if sweep.settings.quick else "RMSE"
        header = [*sweep.vary, "verdict", *(f"{kind}({name})" for name in names)]
        caption = f"Verdict and {reading.error_label(sweep)} at T = {sweep.T[-1]}"
        yield Table(caption, header, rows, keys=len(sweep.vary) + 1, note=note)


def _precision(sweep: Sweep) -> Iterator[Table]:
    rows, valid = [], [point for point in sweep.points if point.horizons]
    for name in reading.names(sweep):
        known = [(e, p) for p in valid if (e := reading.error(sweep, p, name)) is not None]
        known.sort(key=lambda pair: pair[0])
        spread = [known[i][0] if known else None for i in (0, len(known) // 2, -1)]
        lost = sum(reading.is_lost(point, name) for point in valid)
        weak = sum(quantities(point.horizons[-1])[name].weak for point in valid)
        worst = _where(known[-1][1]) if known else ""
        rows.append([name, str(lost), str(weak), *map(number, spread), worst])
    if rows and len(sweep.points) > _MOST_ROWS:
        header = ["parameter", "lost", "weak", "best", "median", "worst", "worst at"]
        note = "Lost and weak count the points where it cannot be estimated, or only poorly."
        yield Table(f"{reading.error_label(sweep)} over all points", header, rows, note=note)
