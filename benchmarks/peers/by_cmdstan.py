"""CmdStan's NUTS and L-BFGS, through CmdStanPy."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np

from benchmarks.peers import CHAINS, DRAWS, WARMUP, Timed, one_by_one


def _compiled(name: str) -> cmdstanpy.CmdStanModel:
    """Built outside the repository, once for all measurements."""
    cmdstanpy.disable_logging()
    folder = Path(os.environ["STAN_BUILD_DIR"])
    folder.mkdir(parents=True, exist_ok=True)
    copy = shutil.copy2(Path(__file__).with_name(f"{name}.stan"), folder)
    return cmdstanpy.CmdStanModel(stan_file=copy, stanc_options={"O1": True})


def _slides_start(truth: dict[str, float]) -> Callable[[np.ndarray], dict[str, Any]]:
    return lambda z: {"a": truth["a"], "x": np.append(truth["x0"], z / truth["a"])}


def _sample(
    name: str, data: np.ndarray, start: Callable[[np.ndarray], dict[str, Any]], kept: list[str]
) -> Timed:
    model = _compiled(name)

    def solve(z: np.ndarray) -> cmdstanpy.CmdStanMCMC:
        return model.sample(
            {"T": len(z), "z": z},
            inits=start(z),
            chains=CHAINS,
            parallel_chains=1,
            iter_warmup=WARMUP,
            iter_sampling=DRAWS,
            seed=1,
            sig_figs=6,
            show_progress=False,
        )

    def read(fit: cmdstanpy.CmdStanMCMC) -> np.ndarray:
        return np.dstack([fit.stan_variable(each).reshape(CHAINS, DRAWS, -1) for each in kept])

    return one_by_one(solve, data, read)


def slides_draws(data: np.ndarray, truth: dict[str, float]) -> Timed:
    return _sample("slides", data, _slides_start(truth), ["a", "x"])


def volatility_draws(data: np.ndarray, truth: dict[str, float]) -> Timed:
    return _sample("volatility", data, lambda z: {**truth, "eta": 0 * z}, [*truth, "h"])


def joint_maxima(data: np.ndarray, truth: dict[str, float]) -> Timed:
    model, start = _compiled("slides"), _slides_start(truth)
    return one_by_one(
        lambda z: model.optimize({"T": len(z), "z": z}, inits=start(z), seed=1),
        data,
        lambda fit: [fit.stan_variable("a"), fit.stan_variable("x")[0]],
    )
