"""Run us and the peers on the same data sets, and put their times on the same cores."""

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

import estimable
from benchmarks import agreement
from benchmarks.agreement import Agreement
from benchmarks.known import model_file
from benchmarks.markdown import figure
from benchmarks.runner import Run, Runner

PEERS = {  # and what each must be able to import
    "numpyro": ["numpyro"],
    "nutpie": ["nutpie", "pymc"],
    "cmdstan": ["cmdstanpy"],
    "statsmodels": ["statsmodels"],
    "hmmlearn": ["hmmlearn"],
    "scipy": ["scipy"],
    "lcd": ["deterministic_gaussian_sampling"],
}


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Rival:
    name: str
    seconds: float  # for the same work as ours, on the same cores
    peak: int
    agreement: Agreement
    basis: str  # what was measured
    values: np.ndarray  # its estimates or draws


@dataclass(frozen=True)
class Sample:
    """Our run on all data sets, and the part of it that a peer repeats."""

    run: Run
    truth: dict[str, float]
    estimates: Any
    rows: np.ndarray
    data: np.ndarray

    @property
    def seconds(self) -> float:
        return self.run.value.stages["fits"]

    def judge_maxima(self, theirs: np.ndarray) -> Agreement:
        ours = self.estimates.parameters
        return agreement.with_maxima(ours[self.rows], theirs, np.nanstd(ours, axis=0))

    def judge_draws(self, draws: np.ndarray, dense: np.ndarray | None = None) -> Agreement:
        parameters, states = self.estimates.parameters, self.estimates.states[:, 0, :, 0]
        ours = np.hstack([parameters[self.rows], states[self.rows]])
        return agreement.with_draws(ours, draws, len(self.truth), dense)


@dataclass
class Timings:
    runner: Runner
    options: Namespace
    notes: dict[str, str] = field(default_factory=dict)  # on peers that gave no time
    sound: bool = True
    _runs: dict[tuple[str, bytes], Run] = field(default_factory=dict)

    def ours(self, model: str, T: int, size: int, counts: list[int], **settings: str) -> Sample:
        """One check for each K in `counts`. The peers get `size` of the data sets."""
        loaded = estimable.load(model_file(model))
        run = succeeded(
            self.runner.call("ours.study", model=loaded, counts=counts, T=T, **settings)
        )
        arrays, K = run.value.arrays[T], self.options.K
        rows = np.random.default_rng(0).permutation(K)[: self.options.sample or size]
        truth = {name: each.truth for name, each in run.value.horizons[T].parameters.items()}
        estimates = arrays.estimates[settings["estimators"]]
        return Sample(run, truth, estimates, rows, arrays.data[rows, 0, :, 0])

    def peer(self, name: str, function: str, cores: int, **arguments: Any) -> Run | None:
        if name not in self.options.peers:
            return None
        if not all(map(find_spec, PEERS[name])):
            self.notes[name] = "skipped, since it is not installed"
            return None
        if name == "cmdstan" and not os.environ.get("CMDSTAN"):
            self.notes[name] = "skipped, since CMDSTAN is not set"
            return None
        target = f"peers.by_{name}.{function}"
        key = target, np.asarray(arguments.get("data", 0)).tobytes()
        if key not in self._runs:  # two rows need the same draws
            self._runs[key] = replace(self.runner, cores=cores).call(target, **arguments)
        if failure := self._runs[key].failure:
            self.notes[f"{name}, {function}"], self.sound = f"FAILED: {failure}", False
            return None
        return self._runs[key]

    def rivals(
        self,
        names: tuple[str, ...],
        function: str,
        sample: Sample,
        judge: Callable[[np.ndarray], Agreement],
    ) -> list[Rival]:
        found = []
        for name in names:
            if run := self.peer(name, function, 1, data=sample.data, truth=sample.truth):
                each, values = run.value
                count, T = sample.data.shape
                basis = f"T = {T}: {figure(1000 * each)} ms a data set, over {count}"
                scaled = each * self.options.K / self.runner.cores
                found.append(Rival(name, scaled, run.peak, judge(values), basis, values))
        return found


def succeeded(run: Run) -> Run:
    if run.failure:
        raise RunFailed(run.failure)
    return run
