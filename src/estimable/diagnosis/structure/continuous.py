"""An experiment on a system of ODEs, as a system without noise.

A dose at the very start adds to a state's start. Later ones are bounded by an input of any shape.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.elementary import peeled
from estimable.diagnosis.structure.field import Uncovered
from estimable.diagnosis.structure.observations import observations
from estimable.model.experiment import Experiment
from estimable.model.order import in_order
from estimable.model.system import DURATION, TIME, Dosing, System, symbols_of
from estimable.model.timeline import Stretch
from estimable.symbolic.derivative import is_affine
from estimable.symbolic.expression import ONE, ZERO, Expr, Operand, number, substitute, symbol


def in_time(system: System, experiment: Experiment, stretches: Sequence[Stretch]) -> Dynamics:
    """`stretches` are the experiment's steps, if it lies on the axis of time."""
    written = [system.starts[rate.name] for rate in system.rates]
    starts = [start[0] for start in written if not isinstance(start, str)]
    if system.diffusions or experiment.changes or len(starts) < len(written):
        raise Uncovered("the states are random, or the equations change")
    if system.events or experiment.start or any(step.settles for step in stretches):
        raise Uncovered("the states jump, or start or end at rest")
    noise = [symbol(name, 0) for name in system.noise]
    given = observations(in_order([*system.lasting, *system.equations]), system.observed, noise)
    parameters = frozenset(map(symbol, system.parameters))
    # Where the length of a step is unknown, time runs at an unknown speed.
    speed = system.dt if system.dt.symbols & parameters else ONE
    rates = {symbol(rate.name, 0): speed * rate.value for rate in system.rates} | {TIME: speed}
    first = dict(zip(rates, [*starts, ZERO], strict=True))
    hidden = {r.name: (symbol(r.name, 0),) for r in system.rates if r.name not in system.observed}

    overrides = {(m.name, tuple(m.values.items())) for m in experiment.measurements if m.values}
    plain = {m.name for m in experiment.measurements if not m.values}
    outputs = given.of(plain if experiment.measurements else system.observed)
    for name, values in sorted(overrides, key=repr):
        outputs += substitute(given.of([name]), _meanings(dict(values)))
    varied = {symbol(key) for m in experiment.measurements for key in m.values}
    whole = Dynamics(rates, first, tuple(outputs), True, hidden, given.faithful)
    whole = _dosed(whole, system, stretches)

    def resolved(dynamics: Dynamics) -> Dynamics:
        dynamics = dynamics.holding(given.values)
        if varied & symbols_of(dynamics.rates.values()):
            raise Uncovered("the equations change")
        dynamics = _without_increments(dynamics, system, regular=not stretches)
        for constants in (experiment.constants, system.constants):
            dynamics = dynamics.holding(_meanings(constants))
        return _checked(dynamics, system)

    return replace(resolved(whole), opening=whole.opening and resolved(whole.opening))


def _meanings(constants: Mapping[str, Operand]) -> dict[Expr, Expr]:
    return {symbol(name): number(value) for name, value in constants.items()}


def _dosed(dynamics: Dynamics, system: System, stretches: Sequence[Stretch]) -> Dynamics:
    starts, outputs = dict(dynamics.starts), list(dynamics.outputs)
    rates, first_rates, later, delayed = dict(dynamics.rates), dict(dynamics.rates), set(), False
    for step, stretch in enumerate(stretches):
        for dose in stretch.doses:
            state, dosing = symbol(dose.into, 0), system.dosing.get(dose.into, Dosing())
            fraction = dosing.fraction or ONE
            timing = [x for x in (dosing.lag, None if dose.duration else dosing.duration) if x]
            if not step and not timing and not dose.duration:
                starts[state] += fraction * dose.amount
                continue
            if not step and dose.duration:
                first_rates[state] += fraction * (dose.amount / dose.duration)
            if state not in later:
                rates[state] += fraction * symbol("doses", state)
            later.add(state)
            outputs += timing
            delayed |= bool(timing)
    dosed = replace(dynamics, starts=starts)
    if not later:
        return dosed
    opening = None if delayed else replace(dosed, rates=first_rates)
    return replace(dosed, rates=rates, outputs=tuple(outputs), faithful=False, opening=opening)


def _without_increments(dynamics: Dynamics, system: System, regular: bool) -> Dynamics:
    """The rate at which a state grows, as in C[t] - C[t-1], says all that its increments do."""
    increments = {x - symbol(x.value[0], 1): rate for x, rate in dynamics.rates.items()}
    increments |= {symbol(x.value[0], 1) - x: -rate for x, rate in dynamics.rates.items()}
    marks = {increment: symbol("increment", increment) for increment in increments}
    marked = substitute(map(peeled, dynamics.outputs), marks)
    counted = [output for output in marked if output.symbols & {*marks.values()}]
    fixed = {*marks.values(), *map(symbol, [*system.parameters, *system.constants])}
    length = ONE if system.dt is DURATION else system.dt
    if not (counted and regular and length.symbols <= {*map(symbol, system.constants)}):
        return dynamics
    if not (symbols_of(counted) <= fixed and is_affine(counted, marks.values())):
        return dynamics
    rates = {marks[increment]: length * rate for increment, rate in increments.items()}
    return replace(dynamics, outputs=tuple(substitute(marked, rates)), faithful=False)


def _checked(dynamics: Dynamics, system: System) -> Dynamics:
    """What is left must be inputs. Anything else that is known, such as t, is bounded by one."""
    others = dynamics.symbols - {*dynamics.rates, *map(symbol, system.parameters)}
    others -= {symbol(name, 0) for name in system.inputs}
    variables = {*system.noise, *(line.name for line in (*system.rates, *system.equations))}
    if any(leaf.value[0] in variables or isinstance(leaf.value[1], tuple) for leaf in others):
        raise Uncovered("the states are random, or depend on their own past")
    if system.dt.symbols & {symbol(name, 0) for name in variables}:
        raise Uncovered("the length of a step is a variable")
    return replace(dynamics, faithful=dynamics.faithful and not others)
