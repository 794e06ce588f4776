"""The work on which we are compared, with the floor and the goal for each ratio."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks import agreement
from benchmarks.agreement import Agreement
from benchmarks.dense_volatility import dense_modes
from benchmarks.known import SLIDES, SLIDES_EXACT, model_file
from benchmarks.markdown import figure
from benchmarks.timings import Rival, Sample, Timings, succeeded
from estimable.estimation.mcmc.convergence import rhat_and_ess


@dataclass(frozen=True)
class Contest:
    work: str
    floor: int
    goal: int
    seconds: float
    peak: int
    parts: list[list[Rival]]  # each part of the work goes to its own fastest peer
    agreement: Agreement | None = None  # with exact figures; where there are none, the peer's


def slides(timings: Timings) -> Iterator[Contest]:
    """The peers only sample: they are spared the joint and likelihood estimators."""
    K, cache = timings.options.K, timings.runner.empty_folder()
    command = ["check", model_file(SLIDES), "-T", ",".join(SLIDES_EXACT), "-K", K, "--json"]
    cold, warm = (succeeded(timings.runner.command(*command, cache=cache)) for _ in range(2))
    parts = [_slides_samplers(timings, int(T), [K])[1] for T in SLIDES_EXACT]
    for label, run, floor, goal in [("empty", cold, 160, 300), ("warm", warm, 320, 600)]:
        work, exact = f"Slides' study, {label} cache", agreement.with_exact(json.loads(run.value))
        yield Contest(work, floor, goal, run.seconds, run.peak, parts, exact)


def mcmc(timings: Timings) -> Iterator[Contest]:
    """A peer's time is stretched to the smallest bulk ESS that we reach, a data set on average."""
    sample, rivals = _slides_samplers(timings, 50, _once_warm(timings), marginal="mcmc")
    ours = np.nan_to_num(sample.estimates.diagnostics["ess"])

    def for_our_ess(rival: Rival) -> Rival:
        ess = np.mean(
            [rhat_and_ess(each.transpose(2, 0, 1).copy())[1].min() for each in rival.values]
        )
        basis = f"{rival.basis}; {figure(ess * len(ours) / rival.seconds)} ESS/s on all cores"
        return replace(rival, seconds=rival.seconds * ours.mean() / ess, basis=basis)

    work = f"MCMC to the same ESS, T = 50 (ours {figure(ours.sum() / sample.seconds)} ESS/s)"
    yield _in_process(work, 10, 30, sample, [for_our_ess(rival) for rival in rivals])


def volatility(timings: Timings) -> Iterator[Contest]:
    sample = timings.ours("stoch_vol", 200, 6, _once_warm(timings), estimators="marginal")
    judge = partial(sample.judge_draws, dense=dense_modes(sample.data))
    rivals = timings.rivals(("numpyro", "cmdstan"), "volatility_draws", sample, judge)
    yield _in_process("Stochastic volatility, marginal modes, T = 200", 90, 200, sample, rivals)


def joint(timings: Timings) -> Iterator[Contest]:
    sample = timings.ours(SLIDES, 50, 200, _thrice_warm(timings), estimators="joint")
    rivals = timings.rivals(("cmdstan",), "joint_maxima", sample, sample.judge_maxima)
    yield _in_process("Slides' model, joint maximum, T = 50", 70, 200, sample, rivals)


def level(timings: Timings) -> Iterator[Contest]:
    sample = timings.ours("local_level", 50, 200, _thrice_warm(timings), estimators="likelihood")
    rivals = timings.rivals(("statsmodels",), "level_maxima", sample, sample.judge_maxima)
    yield _in_process("Local level, maximum likelihood, T = 50", 70, 200, sample, rivals)


def markov(timings: Timings) -> Iterator[Contest]:
    model = "benchmarks/hidden_markov.toml"
    sample = timings.ours(model, 200, 100, _thrice_warm(timings), estimators="likelihood")
    rivals = timings.rivals(("hmmlearn",), "markov_maxima", sample, sample.judge_maxima)
    yield _in_process("Two-state hidden Markov model, T = 200", 10, 50, sample, rivals)


def static(timings: Timings) -> Iterator[Contest]:
    counts = _thrice_warm(timings)
    sample = timings.ours("paper_mean_variance", 20, 2000, counts, estimators="likelihood")
    rivals = timings.rivals(("scipy",), "static_maxima", sample, sample.judge_maxima)
    yield _in_process("Static mean and variance, T = 20", 25, 100, sample, rivals)


def lcd(timings: Timings) -> Iterator[Contest]:
    size = {"dimension": 4, "count": 2000}
    ours, rivals = succeeded(timings.runner.call("ours.lcd_points", **size)), []
    if run := timings.peer("lcd", "lcd_points", timings.runner.cores, **size):
        seconds, points = run.value
        reached = agreement.with_reference_distance("its", points)
        basis = "to its own stopping rule" + ("" if reached.holds else ", so a lower bound")
        rivals.append(Rival("lcd", seconds, run.peak, reached, basis, points))
    seconds, points = ours.value
    close = agreement.with_reference_distance("our", points)
    yield Contest("LCD points, d = 4, K = 2000", 50, 100, seconds, ours.peak, [rivals], close)


def _slides_samplers(
    timings: Timings, T: int, counts: list[int], **settings: str
) -> tuple[Sample, list[Rival]]:
    sample = timings.ours(SLIDES, T, 8, counts, estimators="marginal", **settings)
    names = "numpyro", "nutpie", "cmdstan"
    return sample, timings.rivals(names, "slides_draws", sample, sample.judge_draws)


def _once_warm(timings: Timings) -> list[int]:
    """For slow fits, a small study does the compiling."""
    return [min(timings.options.K, 100), timings.options.K]


def _thrice_warm(timings: Timings) -> list[int]:
    return [timings.options.K] * 4


def _in_process(work: str, floor: int, goal: int, sample: Sample, rivals: list[Rival]) -> Contest:
    return Contest(work, floor, goal, sample.seconds, sample.run.peak, [rivals])


CONTESTS: dict[str, Callable[[Timings], Iterator[Contest]]] = {
    each.__name__: each for each in (slides, mcmc, volatility, joint, level, markov, static, lcd)
}
