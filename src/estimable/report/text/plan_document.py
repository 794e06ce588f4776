"""A plan in words and tables."""

from collections.abc import Iterator, Mapping

from estimable.report.blocks import Answer, Block, Paragraph, Table
from estimable.report.reading import quantities
from estimable.report.text.tables import CRAMER_RAO
from estimable.report.words import MISSING, amount, listing, number, sentence
from estimable.results.plan import Plan, Variant

_MOST_COLUMNS = 8


def overview(plan: Plan) -> list[Block]:
    blocks: list[Block] = [_answer(plan), *_context(plan), *_targets(plan)]
    if plan.without:
        blocks.append(_variants(plan, "Without one observed variable", "without", plan.without))
    if plan.fixing:
        blocks += [_variants(plan, "With one parameter fixed", "fixed", plan.fixing), _fix(plan)]
    return blocks


def method(plan: Plan) -> str:
    said = (
        "The Cramér-Rao bounds were computed at the assumed true values, for each amount of data "
        "that the search tried."
    )
    if count := max(trial.K for trial in plan.trials):
        said += (
            f" From the amount that the bounds suggested, up to K = {count} data sets from "
            f"independent designs (setting “{plan.settings.design}”, seed {plan.settings.seed}) "
            "were fitted by the maximum over the parameters, with any hidden states integrated "
            "out. A target counts as met where the RMSE lies below it by two standard errors, "
            "or by 0.5% if that is less."
        )
    return said


def _answer(plan: Plan) -> Answer:
    over = plan.settings.over
    size = plan.T if over == "T" else plan.series
    if size is None:
        return Answer("out of reach" if plan.targets else plan.verdict, plan.reason, "bad")
    label = amount(over, size) + ("" if over == "T" else f" of T = {plan.T}")
    if not plan.targets:
        return Answer(f"{plan.verdict} from {label}", plan.reason, "good")
    return Answer(f"you need {label}", plan.reason, "good")


def _context(plan: Plan) -> Iterator[Paragraph]:
    over, said = plan.settings.over, []
    if plan.range and plan.range[0] < plan.range[1]:
        low, high = (amount(over, size) for size in plan.range)
        said.append(f"Within the numerical error, the need lies between {low} and {high}.")
    if plan.targets and plan.observable_from:
        said.append(f"The model is {plan.verdict} from {amount(over, plan.observable_from)}.")
    elif plan.targets:
        said.append(f"The model as a whole is {plan.verdict}. {sentence(plan.horizon.reason)}")
    if said:
        yield Paragraph(" ".join(said))
    yield from map(Paragraph, plan.notes)
    if plan.horizon.combinations:
        yield Paragraph("These combinations can be estimated:", plan.horizon.combinations)


def _targets(plan: Plan) -> Iterator[Table]:
    trial = next(trial for trial in plan.trials if trial.size == plan.size)
    rows = [
        [
            name,
            number(quantities(plan.horizon)[name].truth, 6),
            number(target.rmse) + (f" ({100 * target.relative:g}%)" if target.relative else ""),
            number(trial.crlb_sd[name]),
            number(trial.rmse.get(name)),
            number(trial.rmse_error.get(name), 2),
            amount(plan.settings.over, target.crlb_size) if target.crlb_size else MISSING,
        ]
        for name, target in plan.targets.items()
    ]
    if rows:
        header = ["parameter", "truth", "target", "CR sd", "RMSE", "± RMSE", "CR sd meets it at"]
        note = f"{CRAMER_RAO}." if any(trial.crlb_sd.values()) else ""
        caption = f"At {amount(plan.settings.over, plan.size)}"
        yield Table(caption, header, rows, note=note).without_empty_columns()


def _variants(plan: Plan, caption: str, key: str, variants: Mapping[str, Variant]) -> Table:
    whole = quantities(plan.horizon)
    names = list(plan.targets or plan.horizon.parameters)[:_MOST_COLUMNS]

    def cell(observable: bool | None, sd: float | None) -> str:
        return "lost" if observable is False else "known" if sd == 0 else number(sd)

    first = [cell(whole[name].observable, whole[name].crlb_sd) for name in names]
    rows = [["(none)", plan.horizon.verdict, *first]]
    notes = ["Lost: it cannot be estimated."]
    for changed, each in variants.items():
        cells = [
            "known" if name == changed else cell(each.observable.get(name), each.crlb_sd.get(name))
            for name in names
        ]
        rows.append([changed, each.verdict or "cannot be studied", *cells])
        if not each.verdict:
            notes.append(f"{changed}: {sentence(each.reason)}")
    caption += f": CR sd at {amount(plan.settings.over, plan.size)}"
    note = " ".join(notes if any("lost" in row[2:] for row in rows) else notes[1:])
    return Table(caption, [key, "verdict", *names], rows, keys=2, note=note)


def _fix(plan: Plan) -> Paragraph:
    if plan.best_to_fix is None:
        said = "No one parameter, once fixed, would make the others much more precise."
        if plan.targets:
            said = "Fixing one other parameter would do little for the targets."
        return Paragraph(said)
    before, after = quantities(plan.horizon), plan.fixing[plan.best_to_fix]
    names = [n for n in plan.targets or plan.horizon.parameters if after.observable.get(n)]
    said = f"Fixing {plan.best_to_fix} helps most"
    if any(each.crlb_sd.get(name) == 0 for each in plan.fixing.values() for name in plan.targets):
        said = f"Short of taking a target as known, fixing {plan.best_to_fix} helps most"
    if rescued := [name for name in names if not before[name].observable]:
        return Paragraph(f"{said}: then {listing(rescued)} can be estimated.")
    _, name = min(
        (new / old, name)
        for name in names
        if (old := before[name].crlb_sd) and (new := after.crlb_sd[name])
    )
    old, new = before[name].crlb_sd, after.crlb_sd[name]
    return Paragraph(f"{said}: the CR sd of {name} falls from {number(old)} to {number(new)}.")
