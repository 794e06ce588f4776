"""What a fitted model expects of its own data, and of the steps that follow them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.errors import SettingsError
from estimable.likelihood.data import Data, censored, measured
from estimable.likelihood.prediction.gaussian import Gaussian
from estimable.likelihood.prediction.laws import Observation, own_first
from estimable.likelihood.prediction.particles import Particles
from estimable.likelihood.prediction.predictor import Predictions, Predictor
from estimable.likelihood.prediction.summed import Summed
from estimable.likelihood.step import Step
from estimable.limits import require_size
from estimable.model.diffusions import motion_of
from estimable.model.simulate import bind, drawn_noise
from estimable.model.system import STEP
from estimable.readers.tables.observations import Observations
from estimable.results.fit import Forecast
from estimable.study.settings import whole_number
from estimable.symbolic.derivative import is_affine
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol


class Future(NamedTuple):
    after: Indices  # the steps of each series that come before its forecast
    steps: int


def future(observations: Observations, count: int) -> Future | None:
    """Where the table holds inputs, its last rows without observations are the steps to come."""
    if not whole_number("The number of steps to forecast", count, least=0):
        return None
    structure, after = observations.structure, observations.layout.shown.sum(axis=1)
    if structure.timeline:
        raise SettingsError(
            "These data are measured at given times, so a forecast has no next step.",
            "Set the length of a step, as in [constants] dt = 1, and give a row for each step.",
        )
    require_size(horizon=observations.steps + count, series=len(after))
    known = {name: values.shape[-1] for name, values in structure.inputs.items()}
    if listed := observations.table.find(list(observations.model.inputs)):
        known |= dict.fromkeys(listed, after)
        seen = np.isfinite(observations.values).any(axis=2)
        after = (seen * np.arange(1, observations.steps + 1)).max(axis=1)
    for name, length in known.items():
        if short := np.max(after + count - length).clip(0):
            what = f"The input '{name}'" if name in observations.model.inputs else "pick(t, ...)"
            raise SettingsError(
                f"{what} ends {short} step{'s' * int(short > 1)} before the forecast does.",
                "Add a row for each step to come, with its inputs and no observations."
                if name in listed
                else "Extend its values in the model.",
            )
    return Future(after, count)


def predictions(step: Step, data: Data, theta: Floats, seed: int) -> tuple[Predictions, str | None]:
    """At every step, measured or not, and how they were found."""
    if not (chosen := _predictor(step, data, theta, seed)):
        shape = len(data.structure.observed), data.structure.series, data.steps
        return Predictions(*np.full((2, *shape), np.nan)), None
    with np.errstate(all="ignore"):
        return chosen.predictions(), chosen.name


def _predictor(step: Step, data: Data, theta: Floats, seed: int) -> Predictor | None:
    """Particles need a distribution for every start."""
    exact: Predictor | None = Summed.of(data, theta, seed)
    if not (exact or motion_of(data.structure.equations)):
        exact = Gaussian.of(step, data, theta)
    return exact or (None if data.structure.diffuse else Particles(data, theta, seed))


def forecasts(
    step: Step, data: Data, theta: Floats, seed: int, future: Future
) -> dict[str, Forecast]:
    extended = _extended(data, max(data.steps, int(future.after.max()) + future.steps))
    if not (chosen := _predictor(step, extended, theta, seed)):
        raise SettingsError(
            'This model cannot be forecast from a "diffuse" start.',
            "Make the start a parameter, or a formula with noise.",
        )
    with np.errstate(all="ignore"):
        found = np.swapaxes(chosen.forecasts(*future), 0, 1).tolist()
    return {
        name: Forecast(after=future.after.tolist(), mean=mean, lower=lower, upper=upper)
        for name, (mean, lower, upper) in zip(data.structure.observed, found, strict=True)
    }


def _extended(data: Data, steps: int) -> Data:
    """With further steps, at which nothing is measured."""
    structure, more = data.structure, [(0, steps - data.steps), (0, 0)]
    paths = {name: np.pad(path, more, mode="edge") for name, path in data.paths.items()}
    paths[STEP] = np.arange(1.0, steps + 1)[:, None]
    paths |= {
        symbol(name, 0): np.atleast_2d(u)[:, :steps].T for name, u in structure.inputs.items()
    }
    paths |= {censored(name): np.pad(data.paths[censored(name)], more) for name in data.censored}
    for name in structure.observed:
        values = data.paths[symbol(name, 0)]
        paths[measured(name)] = np.pad(data.paths.get(measured(name), np.ones_like(values)), more)
    return replace(data, paths=paths, steps=steps)


def fitted_values(
    data: Data, theta: Floats, states: dict[str, Floats], predicted: Floats
) -> dict[str, Floats]:
    """Each observation's mean over its own noise, at the smoothed states. One that has no noise of
    its own would merely repeat the data. There, and where a value is lacking, it is `predicted`."""
    structure, noises = data.structure, drawn_noise(data.structure)
    paths = dict(zip(structure.observed, data.table(structure.observed)[0].T, strict=True))
    paths |= {name: values.T for name, values in states.items()}
    paths |= {name: data.paths[symbol(name, 0)] for name in structure.inputs}
    known = bind(structure, theta) | {STEP: data.paths[STEP]}
    known |= {symbol(name, 0): path for name, path in paths.items()}
    for lag in structure.initial:
        name, back = lag.value
        if name in paths:
            known[lag] = np.pad(paths[name], [(back, 0), (0, 0)], constant_values=np.nan)[:-back]
    fitted = dict(zip(structure.observed, predicted, strict=True))
    for equation in (each for each in structure.equations if each.name in fitted):
        observation = Observation([equation], own_first(structure, equation))
        mean = observation.mean
        others = mean.symbols - known.keys()
        if observation.own and others <= set(noises) and is_affine([mean], others):
            given = np.transpose(evaluate([mean], known | dict.fromkeys(others, 0.0))[0])
            fitted[equation.name] = np.where(np.isfinite(given), given, fitted[equation.name])
    return fitted
