"""Exact predictions of a linear Gaussian model. A forecast is a prediction after a gap."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from estimable.arrays import Floats, Indices
from estimable.likelihood.data import ONLY, Data, measured
from estimable.likelihood.density import solve
from estimable.likelihood.kalman.dense import Dense
from estimable.likelihood.kalman.form import Linear, generative, linear_form
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.prediction.predictor import NODES, TAIL, TOLERANCE, Forecasts, Predictions
from estimable.likelihood.step import Step, unknown
from estimable.model.simulate import bind
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import ONE, substitute, symbol

_SHIFT, _LEVEL, _VALUE = (unknown(name, "prediction") for name in ("shift", "level", "value"))


class Gaussian:
    name = "exactly, by the Kalman filter"

    def __init__(self, form: Linear, names: list[str], data: Data, theta: Floats) -> None:
        readings = [
            replace(reading, mask=measured(name) if name in data.gaps else ONE)
            for name, reading in zip(names, form.readings, strict=True)
        ]
        index = data.lanes(ONLY)
        lanes = Lanes(data, np.tile(theta, (len(index), 1)), index, False, TOLERANCE)
        shifts, variances = Dense(replace(form, readings=tuple(readings))).predict(lanes)
        order = [names.index(name) for name in data.structure.observed]
        self._levels = [(symbol(names[i], 0), readings[i].level) for i in order]
        self._shifts = np.where(np.isfinite(variances), shifts, np.nan)[order]
        self._sds = np.sqrt(np.maximum(variances[order], 0))
        self._known = bind(data.structure, theta) | data.paths

    @classmethod
    def of(cls, step: Step, data: Data, theta: Floats) -> Self | None:
        if not (form := linear_form(generative(step), None)):
            return None
        carried = [carry.symbol for carry in form.known]
        if not all(reading.level.symbols.isdisjoint(carried) for reading in form.readings):
            return None
        return cls(form, [term.equation.name for term in step.observations], data, theta)

    def predictions(self) -> Predictions:
        slopes = evaluate([derivative(level, own) for own, level in self._levels], self._known)
        signs = np.sign([np.broadcast_to(slope, self._sds.shape[1:]) for slope in slopes])
        return Predictions(self._mean(), (-signs * self._shifts / self._sds).swapaxes(1, 2))

    def forecasts(self, after: Indices, count: int) -> Forecasts:
        limits = np.sort([self._quantile(ndtri(share)) for share in (TAIL, 1 - TAIL)], axis=0)
        ahead = (after[:, None] + np.arange(count))[None]
        return Forecasts(*(np.take_along_axis(x, ahead, axis=2) for x in (self._mean(), *limits)))

    def _mean(self) -> Floats:
        return np.sum([weight * self._quantile(score) for score, weight in NODES], axis=0)

    def _quantile(self, score: float) -> Floats:
        """The observations as written, with their levels so many sds from the prediction."""
        values = []
        for (own, level), shift, sd in zip(self._levels, self._shifts, self._sds, strict=True):
            inverse, _ = solve(substitute([level], {own: _VALUE})[0], _VALUE, _LEVEL)
            moved = substitute([inverse], {_LEVEL: level + _SHIFT})
            values += evaluate(moved, self._known | {_SHIFT: shift + score * sd})
        return np.swapaxes(np.array(values), 1, 2)
