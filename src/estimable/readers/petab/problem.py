"""A PEtab problem as a system and its experiments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from estimable.errors import ModelError, Place
from estimable.model.experiment import Experiment, Measurement
from estimable.model.parameter import Parameter
from estimable.model.source import Source, located
from estimable.model.system import TIME, Equation, Event, System, own_noise
from estimable.readers.declarations import log_priors
from estimable.readers.model import Model
from estimable.readers.petab.experiments import experiment, plain
from estimable.readers.petab.names import Names, own
from estimable.readers.petab.observables import Observable, agreed
from estimable.readers.petab.parameters import read_parameter
from estimable.readers.petab.protocols import Protocol, read_protocols
from estimable.readers.petab.sbml import Network, read_network
from estimable.readers.petab.tables import Problem, Row, by_id, read_problem
from estimable.spelling import suggestion
from estimable.symbolic.expression import Expr, symbol, total, walk


def load_problem(path: Path) -> Model:
    problem = read_problem(path)
    network = read_network(problem.model)
    with located(Place(str(path))):
        system, experiments = _translated(problem, network)
        priors = log_priors(system := replace(system, source=Source(str(path))))
        system = replace(system, log_prior=total(priors.values()) if priors else None)
        return Model.from_system(system, experiments, problem.title or network.title)


def _translated(problem: Problem, network: Network) -> tuple[System, list[Experiment]]:
    if not problem.measurements:
        raise ModelError("The problem has no measurements.")
    aliases = {
        row["petabEntityId"]: row["modelEntityId"]
        for row in problem.mappings
        if row.get("modelEntityId") not in ("", row["petabEntityId"])
    }
    listed = by_id(problem.observables, "observableId")
    measured: dict[str, list[Row]] = {name: [] for name in listed}
    for row in problem.measurements:
        row.look_up("observableId", measured, "observable").append(row)
    observables = [
        Observable.read(listed[n], problem.version, network) for n in listed if measured[n]
    ]
    placeholders = [
        name for o in observables for group in o.placeholders.values() for name in group
    ]
    names = Names(network, _parameters(problem, network, aliases), aliases, placeholders)
    restarts = problem.version == 1
    protocols = names.adopt(read_protocols(problem, aliases), restarts)

    equations = []
    measurements: dict[Place, Measurement] = {}
    for observable in observables:
        equation, own_measurements = _observed(observable, measured[observable.name], names)
        equations.append(equation)
        measurements |= {each.place: each for each in own_measurements}
    system = _system(names, equations)
    constants = _constants(system, protocols, list(measurements.values()), names)
    experiments = [
        experiment(
            p, [measurements[row.place] for row in p.measurements], names, constants, restarts
        )
        for p in protocols
    ]
    return replace(system, constants=constants), experiments


def _parameters(
    problem: Problem, network: Network, aliases: Mapping[str, str]
) -> dict[str, Parameter | float]:
    table = {}
    for written, row in by_id(problem.parameters, "parameterId").items():
        if (name := aliases.get(written, written)) in network.rates or name in network.rules:
            fix = "Give its start by an initial assignment or a condition."
            raise row.fault(f"'{name}' changes with time, so it cannot be a parameter.", fix)
        table[name] = read_parameter(row, problem.version)
    return table


def _observed(
    observable: Observable, rows: Sequence[Row], names: Names
) -> tuple[Equation, list[Measurement]]:
    name = own(observable.name)
    if observable.name in names.rates:
        name = f"{name}_observed"
    overrides = [observable.overrides(row, names) for row in rows]
    shared, measurements = agreed(overrides), []
    varying = {symbol(own(target)) for target in names.targets}
    for row, values in zip(rows, overrides, strict=True):
        values = {key: value for key, value in values.items() if key not in shared}
        for leaf in (leaf for value in values.values() for leaf in value.symbols):
            if leaf in varying or leaf.value[1] is not None:
                cause = f"'{leaf.value[0]}' is not supported in a placeholder, since it changes."
                raise row.fault(cause, "Use it in the observable's formula.")
        numbers = {key: plain(value) for key, value in values.items()}
        found = row.number("measurement", math.nan)
        measurements.append(Measurement(name, row.number("time"), 0.0, numbers, found, row.place))
    return observable.equation(name, names, shared), measurements


def _system(names: Names, equations: Sequence[Equation]) -> System:
    rates, starts = [], {}
    for name, rate in names.rates.items():
        with located(place := names.network.places.get(name, Place())):
            rates.append(Equation(own(name), names.resolved(rate), place=place))
            starts[own(name)] = [names.meaning(name, starting=True)]
    return System(
        parameters={own(name): parameter for name, parameter in names.parameters.items()},
        observed=tuple(equation.name for equation in equations),
        equations=tuple(equations),
        rates=tuple(rates),
        starts=starts,
        noise=tuple(own_noise(equation.name) for equation in equations),
        events=tuple(_event(event, names) for event in names.network.events if event.states),
        boxed=True,
    )


def _event(event: Event, names: Names) -> Event:
    trigger = names.resolved(event.trigger)
    for node in walk([trigger]):
        if node.op == "equal" and any(x is TIME or x.value[1] == 0 for x in node.symbols):
            cause = "An event whose trigger tests time or a state for equality is not supported."
            raise ModelError(cause, "Use >= in its place.")
    states = {own(name): names.resolved(value) for name, value in event.states.items()}
    return replace(event, trigger=trigger, states=states)


def _constants(
    system: System, protocols: Sequence[Protocol], measurements: Sequence[Measurement], names: Names
) -> dict[str, float]:
    """Those that some formula uses. One that every experiment or measurement sets stands at 1."""
    settings = [item for each in protocols for p in each.periods for item in p.settings.items()]
    for _, setting in settings:
        with located(setting.row.place):
            names.resolved(setting.value), names.resolved(setting.value, starting=True)
    for name in names.targets - names.placeholders:
        if names.initial.get(name):
            names.default(name)
    for name, setting in settings:
        if name not in names.initial and name not in names.used:
            cause = f"A condition sets '{name}', which the problem does not use."
            raise setting.row.fault(cause, suggestion(name, names.initial))
    filled = {name for measurement in measurements for name in measurement.values}
    for name in names.placeholders:
        if symbol(own(name)) in system.symbols and own(name) not in filled:
            raise ModelError(f"The placeholder '{name}' is used outside its observable.")
    values: dict[str, Expr | None] = {
        own(name): names.initial.get(name)
        for name in sorted(names.used)
        if name not in names.placeholders or own(name) in filled
    }
    return {name: v.value if v and v.op == "number" else 1.0 for name, v in values.items()}
