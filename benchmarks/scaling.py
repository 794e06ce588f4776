"""Time and memory of the default run as T, K and the model grow."""

from argparse import Namespace

import estimable
from benchmarks import generated
from benchmarks.known import model_file
from benchmarks.markdown import against, duration, figure, heading, megabytes, row, table
from benchmarks.runner import Runner

SIZES = {
    "T": (50, 500, 5000),
    "K": (2000, 20_000),
    "states": (3, 12),
    "parameters": (10, 40),
    "series": (20, 200),
}
GENERATED = {
    "states": (generated.with_states, 50),
    "parameters": (generated.with_parameters, generated.INPUT_STEPS),
    "series": (generated.with_series, 10),
}
NAMES = tuple(SIZES)
MEMORY_FLOOR = 2e9  # bytes beyond the results
METHOD = """
Each row is a fresh Python process. A first check with few data sets compiles the code; the verdict
and the fits are timed in a second, with all K and the default estimators. Time is linear where the
time for one step of one series in one data set stays level. T and K grow on `{model}`,
the rest on the models in generated.py.
"""


def run(runner: Runner, names: list[str], options: Namespace) -> bool:
    heading("Scaling", METHOD.format(model=options.model))
    table(
        *("size", "T", "K", "first check", "verdict", "fits", "µs a step and data set"),
        *("fits found", "peak memory", "results", "floor beyond results"),
    )
    sound = True
    for name in names:
        for size in options.sizes or SIZES[name]:
            model, T, K = _case(name, size, options)
            counts = [min(K, 64), K]
            done = runner.call("ours.study", model=model, counts=counts, keep_arrays=False, T=T)
            start = (f"{name} = {size:,}", T, K)
            if done.failure:
                sound = False
                row(*start, done.failure, *[""] * 4, megabytes(done.peak), "", "")
                continue
            study, steps = done.value, T * K * model.structure.series
            estimators = study.horizons[T].estimators.items()
            found = {label: each.found for label, each in estimators if not each.skipped}
            row(
                *start,
                duration(study.first),
                f"{study.horizons[T].verdict}, {duration(study.stages['verdict'])}",
                duration(study.stages["fits"]),
                figure(1e6 * study.stages["fits"] / steps),
                ", ".join(f"{label} {count}" for label, count in found.items()),
                *map(megabytes, (done.peak, study.size)),
                against(megabytes(MEMORY_FLOOR), done.peak - study.size < MEMORY_FLOOR),
            )
    return sound


def _case(name: str, size: int, options: Namespace) -> tuple[estimable.Model, int, int]:
    """The model, T and K."""
    if name not in GENERATED:
        sizes = {"T": SIZES["T"][0], "K": options.K, name: size}
        return estimable.load(model_file(options.model)), sizes["T"], sizes["K"]
    make, T = GENERATED[name]
    return make(size), T, options.K
