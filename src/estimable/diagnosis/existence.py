"""Whether the likelihood has a maximum, as it has not for a mean and a variance of one value.

It can lack one for all data only if the parameters can fit exactly every value that some spread
rests on. So only spreads that rest on few values are tried, by fitting a few data sets.
"""

from dataclasses import replace

import numpy as np

from estimable.arrays import Flags
from estimable.diagnosis.dependence import acting, in_calm_path
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.fit_setup import FitSetup
from estimable.diagnosis.scenario import Scenario
from estimable.estimation.maxima import find_maxima
from estimable.likelihood.method import Likelihood
from estimable.numerics.square_roots import triangular
from estimable.results import outcomes

TRIALS = (6, 48)  # data sets: a few, and more if one of those has no maximum
MOST_WORK = 3e6  # operations for one step of a fit, beyond which trial fits take minutes
USUAL = 0.8  # a smaller share of data sets with a maximum is worth a note
CLEAR = 0.75  # the share of the fits that must be seen to run off


def existence(scenario: Scenario, evidence: Evidence, setup: FitSetup) -> tuple[Flags, list[str]]:
    """The parameters that have no estimate, and a note if few data sets give one."""
    structure, methods = scenario.structure, scenario.methods
    involved, with_counts = _involved(scenario, evidence.divergence)
    names, method = np.array(list(structure.parameters)), methods.by_name()[setup.method]
    involved &= ~evidence.walks.held
    none = np.zeros(scenario.size, bool)
    work = method.cost * scenario.steps * involved.sum() ** 2
    if evidence.walks.pivots or methods.edges or not 0 < work < MOST_WORK or scenario.is_dear:
        return none, []
    root = triangular(setup.root[involved[~evidence.walks.held]].T).T
    setup = replace(setup, root=root, fixed=tuple(names[~involved].tolist()))
    for count in TRIALS:
        data = scenario.data(count)
        posterior = setup.posterior(methods, data, Likelihood.quickest(method, data).compiled)
        maxima = find_maxima(replace(posterior, with_prior=False), np.arange(count), tolerance=1e-5)
        if maxima.found.all():
            break
    if found := int(maxima.found.sum()):
        note = f"Only {found} of {count} trial data sets gave the likelihood a maximum."
        return none, [note] * (found < USUAL * count)
    unbounded = np.mean(maxima.outcome == outcomes.UNBOUNDED)
    # Counts that are all 0 send an estimate off to infinity too, but other counts would not.
    if with_counts and unbounded < CLEAR:
        return none, []
    if unbounded + np.mean(maxima.outcome == outcomes.NO_FINITE_MAXIMUM) < CLEAR:
        raise Unsure("no maximum of the likelihood was found, because the optimiser failed")
    return involved, []


def _involved(scenario: Scenario, divergence: Divergence) -> tuple[Flags, bool]:
    """The parameters of the variables whose spread rests on few values, and whether any of those
    parameters acts on a count too."""
    structure = scenario.structure
    draws = {equation.name: equation.draw for equation in structure.equations}
    counted = np.array(
        [bool((d := draws[y]) and d.distribution.discrete) for y in structure.observed]
    )
    shaped = np.array([draws[y] is not None for y in structure.observed]) & ~counted
    acts = acting(structure)
    spreads = ~in_calm_path(structure) | acts[shaped].any(axis=0)
    share = (divergence.slopes != 0).mean(axis=0)
    values = share * scenario.steps * structure.series * acts[~counted].sum(axis=0)
    few = acts[:, spreads & (values < scenario.size + 0.5)].any(axis=1) & ~counted
    involved = acts[few].any(axis=0)
    return involved, bool(acts[counted][:, involved].any())
