"""The papers' own decision rule."""

from estimable.results.check import Horizon

STEPS = {
    "likelihood": "maxima pass the four checks",
    "joint": "joint maxima pass the four checks",
    "marginal": "runs for the marginal modes converge",
}


def without_verdict(horizon: Horizon) -> Horizon:
    """Drop what only the default verdict knows, so that every figure of the fits is reported."""
    neutral = {"observable": None, "unique": True}
    tables = {
        table: {
            name: each.model_copy(update=neutral) for name, each in getattr(horizon, table).items()
        }
        for table in ("parameters", "derived", "states")
    }
    cleared = {
        "combinations": [],
        "equivalent": [],
        "twin_remedies": [],
        "twin_starts": 0,
        "ridge": None,
    }
    return horizon.model_copy(update=tables | cleared)


def paper_verdict(horizon: Horizon, static: bool) -> Horizon:
    """One pass in each step is enough. `horizon.verdict` is the default's until now."""
    deciding = ["likelihood"] if static else ["joint", "marginal"]
    ran = {name: each for name, each in horizon.estimators.items() if not each.skipped}
    counts = {name: ran[name].found for name in [n for n in deciding if n in ran] or ran}
    part_one = static and any(e.estimate is not None for e in horizon.representative.values())
    observable = part_one or all(counts.values())
    verdict = "observable" if observable else "not observable"
    found = " and ".join(f"{count} of {horizon.K} {STEPS[name]}" for name, count in counts.items())
    notes = list(horizon.notes)
    if verdict != horizon.verdict:
        notes.append(f"The default rule says {horizon.verdict}. {horizon.reason}")
    tables = {
        table: {
            name: each.model_copy(update={"observable": observable})
            for name, each in getattr(horizon, table).items()
        }
        for table in ("parameters", "derived", "states")
    }
    reason = f"By the papers' rule: {found}."
    return horizon.model_copy(
        update=tables | {"verdict": verdict, "reason": reason, "notes": notes}
    )
