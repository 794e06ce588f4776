"""Maximum likelihood with statsmodels' Kalman filter."""

from typing import Any

import numpy as np
from statsmodels.tsa.statespace.mlemodel import MLEModel

from benchmarks.peers import Timed, one_by_one


class LocalLevel(MLEModel):
    """The scale is concentrated out, which leaves the ratio of the two sds and the first level."""

    def __init__(self, series: np.ndarray) -> None:
        super().__init__(series, k_states=1)
        for matrix in ("design", "transition", "selection", "obs_cov"):
            self[matrix, 0, 0] = 1.0
        self.ssm.filter_concentrated = True

    def update(self, params: np.ndarray, **options: Any) -> None:
        ratio, level = super().update(params, **options)
        self["state_cov", 0, 0] = ratio**2
        self.ssm.initialize_known(np.array([level]), np.array([[ratio**2]]))


def level_maxima(data: np.ndarray, truth: dict[str, float]) -> Timed:
    unit = np.sqrt(truth["var_obs"])
    start = [np.sqrt(truth["var_level"]) / unit, truth["level0"] / unit]

    def solve(series: np.ndarray) -> tuple[LocalLevel, np.ndarray]:
        model = LocalLevel(series / unit)
        return model, model.fit(start, disp=False, return_params=True)

    def read(fit: tuple[LocalLevel, np.ndarray]) -> list[float]:
        model, (ratio, level) = fit
        variance = unit**2 * model.filter([ratio, level], return_ssm=True).scale
        return [ratio**2 * variance, variance, unit * level]

    return one_by_one(solve, data, read)
