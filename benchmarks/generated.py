"""Observable models of any width."""

import numpy as np

import estimable

INPUT_STEPS = 200
STABLE = {"lower": -1, "upper": 1}


def _positive(value: float) -> dict[str, float]:
    return {"value": value, "lower": 0}


def with_states(count: int) -> estimable.Model:
    """A ring of compartments that each feed the next. Every third one is measured."""
    ring, seen = range(count), range(0, count, 3)
    lines = [
        f"x{i}[t] = keep * x{i}[t-1] + flow * x{(i - 1) % count}[t-1] + sd_x * eta{i}[t]"
        for i in ring
    ]
    lines += [f"y{i}[t] = x{i}[t] + sd_y * eps{i}[t]" for i in seen]
    return estimable.Model(
        equations="\n".join(lines),
        observed=[f"y{i}" for i in seen],
        noise=[f"eta{i}" for i in ring] + [f"eps{i}" for i in seen],
        parameters={
            "keep": {"value": 0.6, **STABLE},
            "flow": {"value": 0.3, **STABLE},
            "sd_x": _positive(0.5),
            "sd_y": _positive(0.5),
        },
        initial={f"x{i}": 5 * (i % 2) for i in ring},
    )


def with_parameters(count: int) -> estimable.Model:
    """A regression whose errors are an AR(1) state seen through noise."""
    inputs = np.random.default_rng(0).normal(size=(count - 3, INPUT_STEPS))
    terms = " + ".join(f"b{i} * u{i}[t]" for i in range(len(inputs)))
    return estimable.Model(
        equations=f"x[t] = rho * x[t-1] + sd_x * eta[t]\ny[t] = {terms} + x[t] + sd_y * eps[t]",
        observed=["y"],
        noise=["eta", "eps"],
        parameters={
            **{f"b{i}": 1 + i / 10 for i in range(len(inputs))},
            "rho": {"value": 0.8, **STABLE},
            "sd_x": _positive(1),
            "sd_y": _positive(1),
        },
        inputs={f"u{i}": series.tolist() for i, series in enumerate(inputs)},
        initial={"x": 0},
    )


def with_series(count: int) -> estimable.Model:
    """Growth curves with a random intercept for each subject."""
    return estimable.Model(
        equations="b[t] = b[t-1]\ny[t] = mu + b[t] + slope * t + sigma * eps[t]",
        observed=["y"],
        noise=["eta", "eps"],
        parameters={"mu": 10, "slope": 0.5, "omega": _positive(2), "sigma": _positive(1)},
        initial={"b": "omega * eta"},
        series=count,
    )
