"""The main study: a verdict at each horizon, then the estimators on K design data sets."""

import time
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from estimable.diagnosis.assumptions import with_assumptions
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.verdict import Diagnosis, diagnose
from estimable.diagnosis.weakness import with_fits
from estimable.estimation.space import Space
from estimable.readers.model import Model
from estimable.report.reading import leading
from estimable.report.report import Report
from estimable.results.check import Arrays, Check, Horizon, Settings
from estimable.study.effort import COUNTS, affordable
from estimable.study.estimators import Simulation
from estimable.study.paper import paper_verdict, without_verdict
from estimable.study.settings import ESTIMATORS, read_horizons, read_settings, versions
from estimable.study.simulation import HorizonFits, fit_horizons
from estimable.study.work import Progress, run_all


def check(
    model: Model,
    T: int | Iterable[int] | None = None,
    K: int | None = None,
    *,
    quick: bool = False,
    paper: bool = False,
    estimators: str | Iterable[str] | None = None,
    marginal: str = "auto",
    design: str = "auto",
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Report:
    """Can the model be estimated from T observations, and how well?

    Args:
        T: One horizon or several. By default the model's own.
        K: The number of design data sets to fit. The verdict does not depend on it. By default
            2,000, or as few as 100 where fits are slow.
        quick: Give the verdict and the Cramér-Rao bounds, without the K fits.
        paper: Follow the papers' design, thresholds, sampler and decision rule.
        estimators: Any of "joint", "likelihood" and "marginal". By default "likelihood" for a
            static model, and all three for a state space model, unless even 100 fits are too slow.
        marginal: How to find marginal modes: "auto", "quadrature" or "mcmc".
        design: The disturbances of the K data sets: "auto", "lcd", "sobol" or "random".
        seed: Varies the design and the chains, never the verdict.
        executor: Where the work runs. By default on this machine's cores.
    """
    started = time.perf_counter()
    count = COUNTS[0] if K is None else K
    settings = read_settings(count, quick, paper, estimators, marginal, design, seed)
    adapts, chosen = K is None and not (quick or paper), bool(settings.estimators)
    least = 1 if quick else COUNTS[-1] if adapts else settings.K
    steps = list(map(model.structure.steps, read_horizons(model, T, least)))
    static = not Scenario(model.structure, steps[-1]).methods.has_hidden_states
    usual = ["likelihood"] if static else list(ESTIMATORS)
    settings = settings.model_copy(
        update={"estimators": [] if quick else settings.estimators or usual}
    )

    tasks = [partial(_diagnose, model, each, steps[-1], not quick) for each in reversed(steps)]
    diagnoses = run_all(tasks, "Verdict", executor, progress)[::-1]
    too_dear: tuple[str, ...] = ()
    if adapts:
        simulations = [
            Simulation(model, each, steps[-1], settings, d.setup)
            for each, d in zip(steps, diagnoses, strict=True)
            if d.setup
        ]
        count, too_dear = affordable(simulations, settings.estimators, chosen)
        settings = settings.model_copy(update={"K": count})
    horizons = {
        d.horizon.T: d.horizon.model_copy(update={"K": 0 if quick else settings.K})
        for d in diagnoses
    }
    if adapts and count < COUNTS[0]:
        last = horizons[max(horizons)]
        note = f"Fits are slow here, so the errors rest on {count:,} data sets. -K asks for more."
        horizons[last.T] = last.model_copy(update={"notes": [*last.notes, note]})
    seconds = {"verdict": time.perf_counter() - started}

    def result() -> Check:
        return Check(
            model=model.to_dict(),
            settings=settings,
            versions=versions(),
            seconds=seconds,
            horizons=list(horizons.values()),
            structure=next((d.structure for d in diagnoses if d.structure), None),
        )

    if progress and not paper:
        progress.verdict(result())
    arrays: dict[int, Arrays] = {}
    if not quick:
        plans = [
            _plan(model, settings, d, horizons[d.horizon.T], steps[-1], too_dear) for d in diagnoses
        ]
        for horizon, bulk in fit_horizons([plan for plan in plans if plan], executor, progress):
            horizons[horizon.T] = (
                paper_verdict(horizon, static) if paper else with_fits(horizon, leading(horizon))
            )
            arrays[horizon.T] = bulk
        seconds["fits"] = time.perf_counter() - started - seconds["verdict"]
    if progress and paper:
        progress.verdict(result())
    return Report(result(), arrays)


def _diagnose(model: Model, steps: int, longest: int, to_fit: bool) -> Diagnosis:
    found = diagnose_model(model, steps, longest, to_fit)
    if steps < longest:
        return found
    with np.errstate(all="ignore"):
        return replace(found, horizon=with_assumptions(model.structure, found.horizon))


def diagnose_model(model: Model, steps: int, longest: int, to_fit: bool = True) -> Diagnosis:
    """A task for an executor: a model can travel to another process, and its structure cannot."""
    found = diagnose(model.structure, steps, longest, to_fit)
    horizon = found.horizon.model_copy(update={"T": model.structure.horizon(steps)})
    return replace(found, horizon=horizon)


def _plan(
    model: Model,
    settings: Settings,
    diagnosis: Diagnosis,
    horizon: Horizon,
    longest: int,
    too_dear: tuple[str, ...],
) -> HorizonFits | None:
    if not (setup := diagnosis.setup):
        return None
    if settings.paper:
        setup = setup.released(Space(model.structure), diagnosis.ridge)
        horizon = without_verdict(horizon)
    return HorizonFits(
        Simulation(model, model.structure.steps(horizon.T), longest, settings, setup),
        horizon,
        diagnosis.ridge,
        skipped={
            name: f"it is slow for this model. Ask for it with --estimators {name}"
            for name in too_dear
        },
    )
