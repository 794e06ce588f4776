"""MCMC draws for one design data set of a check, in the layout that ArviZ reads."""

from typing import TYPE_CHECKING

import numpy as np

from estimable.diagnosis.verdict import diagnose
from estimable.errors import SettingsError
from estimable.inference.space import Space
from estimable.model.model import Model
from estimable.report.report import Report
from estimable.results.check import Settings
from estimable.study.estimators import Job
from estimable.study.fits import design_points
from estimable.study.settings import read_horizons, whole_number

if TYPE_CHECKING:
    import xarray


def draws(
    source: Report | Model,
    T: int | None = None,
    dataset: int = 0,
    *,
    model: Model | None = None,
    count: int = 500,
) -> "xarray.DataTree":
    """Sample the parameters and hidden states of one design data set, in four chains.

    The groups are "posterior", "sample_stats" and "observed_data". A parameter that must be held
    to remove a ridge stays at its true value, and is named in the attribute "held".

    Args:
        source: A report, whose design and seed are used; or a model, for those of a default check.
        T: The horizon. By default the largest.
        dataset: Which design data set, from 0, as in `Report.to_xarray`.
        model: The report's model. Needed only if it was written as functions.
        count: The draws of each chain.
    """
    import xarray

    from estimable.inference.mcmc import sample_draws

    job = _job(source, T, model)
    if (dataset := whole_number("dataset", dataset, least=0)) >= job.settings.K:
        raise SettingsError(f"dataset must be below K = {job.settings.K}, not {dataset}.")
    engine, posterior = job.prepare(design_points(job)[[dataset]])
    sampled = sample_draws(
        engine,
        posterior,
        0,
        sampler="nuts" if job.settings.paper else "hmc",
        seed=job.settings.seed,
        draws=whole_number("count", count),
    )
    structure = job.model.structure
    path = ("series", "step") if structure.series > 1 else ("step",)
    sizes = {"series": structure.series, "step": job.steps}

    def group(arrays: dict[str, np.ndarray], dimensions: tuple[str, ...]) -> xarray.Dataset:
        # ArviZ needs the dimensions' names, so a variable that has one of them must give way.
        taken = {"chain", "draw", *sizes}
        named = {n + "_" * (n in taken): (dimensions[: a.ndim], a) for n, a in arrays.items()}
        table = xarray.Dataset(named, attrs={"held": ", ".join(job.fitting.fixed)})
        return table.assign_coords(
            {n: np.arange(s) + (n == "step") for n, s in table.sizes.items()}
        )

    table = posterior.likelihood.data.table(structure.observed)[0]
    shape = [sizes[name] for name in path]
    observed = {name: table[..., i].reshape(shape) for i, name in enumerate(structure.observed)}
    return xarray.DataTree.from_dict(
        {
            "posterior": group(sampled.posterior, ("chain", "draw", *path)),
            "sample_stats": group(sampled.sample_stats, ("chain", "draw")),
            "observed_data": group(observed, path),
        }
    )


def _job(source: Report | Model, T: int | None, model: Model | None) -> Job:
    if isinstance(source, Report):
        settings, T = source.result.settings, (source.horizons[-1] if T is None else source[T]).T
        if model is None and "equations" not in source.result.model:
            cause = "A report cannot hold a model that was written as functions."
            raise SettingsError(cause, "Pass it too: draws(report, model=model).")
        model = model or Model(**source.result.model)
    else:
        settings, model = Settings(), source
    steps = read_horizons(model, T, settings.K)[-1]
    diagnosis = diagnose(model.structure, steps)
    if not (fitting := diagnosis.fitting):
        raise SettingsError(f"There are no draws at T = {steps}. {diagnosis.horizon.reason}")
    if settings.paper:
        fitting = fitting.released(Space(model.structure), diagnosis.ridge)
    return Job(model, steps, steps, settings, fitting)
