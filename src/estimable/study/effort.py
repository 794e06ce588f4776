"""How many data sets to fit, and with which estimators, where the user has not said.

Work is counted and never timed, so that every machine gives the same figures.
"""

from collections.abc import Sequence
from typing import NamedTuple

from estimable.diagnosis.scenario import Scenario
from estimable.estimation.marginals.nodes import MANY
from estimable.estimation.posterior import cost_of_value
from estimable.study.estimators import Simulation

COUNTS = (2000, 1000, 500, 200, 100)  # from the papers' K down to an RMSE that is good to 7%
BUDGET = 4e10  # operations: about half a minute on one core
ODE_FACTOR = 5  # a solver's operations take so much longer than they are counted


class Effort(NamedTuple):
    K: int
    too_dear: tuple[str, ...] = ()  # estimators that are left out


def affordable(
    simulations: Sequence[Simulation], estimators: Sequence[str], chosen: bool
) -> Effort:
    """The most data sets within the budget. If even the fewest exceed it, and the estimators were
    not `chosen` by the user, only `likelihood` runs."""
    work = {name: sum(work_of_fit(each, name) for each in simulations) for name in estimators}
    dear = not chosen and sum(work.values()) * COUNTS[-1] > BUDGET
    too_dear = tuple(name for name in estimators if dear and name != "likelihood")
    each = sum(work[name] for name in estimators if name not in too_dear)
    return Effort(next((K for K in COUNTS if K * each <= BUDGET), COUNTS[-1]), too_dear)


def work_of_fit(simulation: Simulation, estimator: str) -> float:
    """Operations for one data set, from the values that such fits were measured to take."""
    structure, size = simulation.model.structure, len(simulation.setup.root)
    methods = Scenario(structure, simulation.steps).methods
    method = methods.joint if estimator == "joint" else methods.by_name()[simulation.setup.method]
    if not method:
        return 0.0
    if estimator == "marginal":
        values = size * (100.0 if size < MANY else 300.0)
    else:
        values = min(3 * (size + 2) ** 2, size**2 / 2 + 40 * size)  # by differences, or by scores
    each = cost_of_value(method, simulation.steps * structure.series)
    return values * each * (ODE_FACTOR if structure.continuous else 1)
