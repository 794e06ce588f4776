"""What a model predicts between and at its measurements, for the picture."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from estimable.arrays import Floats
from estimable.model.experiment import Experiment, Measurement
from estimable.model.lowering import lower, tick
from estimable.model.series import of_series
from estimable.model.simulate import noise_dimension, simulate
from estimable.model.system import DURATION, STEP
from estimable.points.design import design
from estimable.readers.model import Model
from estimable.results.optimize import Curve
from estimable.study.optimizing.choices import step_times
from estimable.symbolic.expression import symbol

MOST_EXPERIMENTS = 9
_POINTS = 160
_COUNTED = 200  # data sets whose mean stands for a count, since its median moves in jumps


def curves(
    model: Model,
    index: int,
    experiment: Experiment,
    steps: int,
    end: float,
    label: Literal["before", "after"],
) -> Iterator[Curve]:
    """Of the experiment's first series, without noise, up to the time `end`."""
    system, at, given = model.system, experiment.at, experiment.measurements
    if at and not (system.inputs or tick(system) or system.symbols & {STEP, DURATION}):
        shares = np.linspace(0, 1, _POINTS)
        between = [Measurement(system.observed[0], time) for time in end * shares**2 * (2 - shares)]
        experiment = replace(experiment, measurements=(*experiment.measurements, *between))
    structure = of_series(
        lower(system, [replace(experiment, series=experiment.series or 1)]), np.array([0])
    )
    steps, line = structure.steps(steps), structure.timeline
    dimension = noise_dimension(structure, steps)
    draws = [*(each.draw for each in structure.equations), *structure.start_draws.values()]
    counted = any(draw and draw.distribution.discrete for draw in draws)
    points = design(dimension, _COUNTED, "random") if counted else np.zeros((1, dimension))
    paths = simulate(structure, points, steps, checked=False)
    time: Floats = line.table("end")[0] if line else step_times(model, steps)
    shown = np.flatnonzero(np.isfinite(time))
    for name in at if line else system.observed:
        if line:
            own = [m.name == name for m in given]
            measured = line.positions(0)[: len(own)][own]
        else:
            mask = structure.mask(name, steps)
            measured = np.arange(steps) if mask is None else np.flatnonzero(mask)
        yield Curve(
            design=label,
            experiment=index,
            variable=name,
            time=time[shown].tolist(),
            value=paths[symbol(name, 0)].mean(axis=1)[shown].tolist(),
            measured=np.searchsorted(shown, measured[np.isin(measured, shown)]).tolist(),
        )
