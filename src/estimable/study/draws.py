"""MCMC draws for one design data set of a check, in the layout that ArviZ reads."""

from typing import TYPE_CHECKING

import numpy as np

from estimable.diagnosis.verdict import diagnose
from estimable.errors import SettingsError
from estimable.estimation.space import Space
from estimable.readers.model import Model
from estimable.report.report import Report
from estimable.results.check import Settings
from estimable.study.estimators import Simulation
from estimable.study.settings import read_horizons, whole_number
from estimable.study.simulation import design_points

if TYPE_CHECKING:
    import xarray


def draws(
    source: Report | Model,
    T: int | None = None,
    dataset: int = 0,
    *,
    model: Model | None = None,
    count: int = 500,
) -> xarray.DataTree:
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

    from estimable.estimation.mcmc import sample_draws

    simulation = _job(source, T, model)
    if (dataset := whole_number("dataset", dataset, least=0)) >= simulation.settings.K:
        raise SettingsError(f"dataset must be below K = {simulation.settings.K}, not {dataset}.")
    methods, posterior = simulation.prepare(design_points(simulation)[[dataset]])
    sampled = sample_draws(
        methods,
        posterior,
        0,
        sampler="nuts" if simulation.settings.paper else "hmc",
        seed=simulation.settings.seed,
        draws=whole_number("count", count),
    )
    structure = simulation.model.structure
    path = ("series", "step") if structure.series > 1 else ("step",)
    sizes = {"series": structure.series, "step": simulation.steps}

    def group(arrays: dict[str, np.ndarray], dimensions: tuple[str, ...]) -> xarray.Dataset:
        # ArviZ needs the dimensions' names, so a variable that has one of them must give way.
        taken = {"chain", "draw", *sizes}
        named = {n + "_" * (n in taken): (dimensions[: a.ndim], a) for n, a in arrays.items()}
        table = xarray.Dataset(named, attrs={"held": ", ".join(simulation.setup.fixed)})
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


def _job(source: Report | Model, T: int | None, model: Model | None) -> Simulation:
    if isinstance(source, Report):
        settings, T = source.result.settings, (source.horizons[-1] if T is None else source[T]).T
        if model is None and "equations" not in source.result.model:
            cause = "A report cannot hold a model that was written as functions, or in PEtab."
            raise SettingsError(cause, "Pass it too: draws(report, model=model).")
        model = model or Model(**source.result.model)
    else:
        settings, model = Settings(), source
    steps = model.structure.steps(read_horizons(model, T, settings.K)[-1])
    diagnosis = diagnose(model.structure, steps)
    if not (setup := diagnosis.setup):
        raise SettingsError(f"There are no draws at T = {steps}. {diagnosis.horizon.reason}")
    if settings.paper:
        setup = setup.released(Space(model.structure), diagnosis.ridge)
    return Simulation(model, steps, steps, settings, setup)
