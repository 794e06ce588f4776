"""nutpie's NUTS on a PyMC model, compiled once for all data sets."""

from typing import Any

import numpy as np
import nutpie
import pymc

from benchmarks.peers import CHAINS, DRAWS, WARMUP, Timed, one_by_one


def slides_draws(data: np.ndarray, truth: dict[str, float]) -> Timed:
    steps = data.shape[1]
    with pymc.Model() as model:
        z = pymc.Data("z", data[0], shape=(steps,))
        a = pymc.Uniform("a", -1, 1)
        x = pymc.Flat("x", shape=steps + 1)
        squares = ((x[1:] - a * x[:-1]) ** 2 + (z - a * x[1:]) ** 2).sum()
        pymc.Potential("density", -steps * pymc.math.log(1 - a * a) - squares / (2 * (1 - a * a)))
    start = {"a": truth["a"], "x": truth["x0"] * truth["a"] ** np.arange(steps + 1)}
    compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())

    def solve(series: np.ndarray) -> Any:
        return nutpie.sample(
            compiled.with_data(z=series),
            chains=CHAINS,
            tune=WARMUP,
            draws=DRAWS,
            cores=1,
            seed=1,
            save_warmup=False,
            progress_bar=False,
        )

    return one_by_one(solve, data, lambda trace: np.dstack([trace.posterior[v] for v in "ax"]))
