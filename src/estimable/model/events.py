"""Steps in which states are reset, events act, or the system runs to its steady state."""

from dataclasses import replace

import numpy as np

from estimable.model.inputs import Inputs
from estimable.model.odes import Passage, Stepped
from estimable.model.system import TIME, Equation, System
from estimable.model.timeline import Timeline
from estimable.numerics.ode.events import Event
from estimable.numerics.ode.flow import flow, steady_state
from estimable.symbolic.expression import ZERO, Expr, apply, number, substitute, symbol, where


def is_eventful(system: System, line: Timeline) -> bool:
    steps = (step for row in line.stretches for step in row)
    return bool(system.events) or any(step.resets or step.settles for step in steps)


def eventful(passage: Passage, system: System, line: Timeline, inputs: Inputs) -> Stepped:
    """Each event's trigger is an internal variable, since the next step must know its value."""
    rates, states = passage.rates, passage.states
    running = {symbol(rate.name, 0): state for rate, state in zip(rates, states, strict=True)}
    events = [
        Event(each.trigger, {symbol(n, 0): v for n, v in each.states.items()}, each.in_turn)
        for each in system.events
    ]
    events = [event.substituted(running) for event in events]
    triggers = {f"(trigger {k})": each for k, each in enumerate(system.events, 1)}
    values = [*_reset(passage, line, inputs), *(symbol(name, 1) for name in triggers)]

    # A change that the experiment makes comes before an event at the same time.
    measures = [[bool(step.measured) for step in row] for row in line.stretches]
    closed = inputs.known("step ends in a measurement", np.array(measures, float))
    sides = dict(zip(states, passage.drifts, strict=True))
    values = flow(sides, values, TIME, passage.start, passage.duration, events, closed)
    if (settles := inputs.known("step ends at rest", line.table("settles"))) is not ZERO:
        values = steady_state(sides, values, TIME, passage.start, settles, events)
    ends = zip(rates, values, strict=False)
    equations = [replace(rate, value=end, rate=rate.value) for rate, end in ends]
    for name, value in zip(triggers, values[len(rates) :], strict=True):
        equations.append(Equation(name, value, internal=True))
    return Stepped(equations, starts={n: [number(e.was_true)] for n, e in triggers.items()})


def _reset(passage: Passage, line: Timeline, inputs: Inputs) -> list[Expr]:
    """The states when a step begins. An input says which formula, if any, each step takes."""
    before = {rate.name: x for rate, x in zip(passage.rates, passage.before, strict=True)}
    chosen: dict[str, dict[Expr, int]] = {name: {} for name in before}
    tables = {name: np.zeros((len(line.stretches), line.steps)) for name in before}
    for at in np.ndindex(len(line.stretches), line.steps):
        now = dict(before)
        for reset in line.stretches[at[0]][at[1]].resets:
            known = {symbol(name, 0): value for name, value in now.items()}
            now |= zip(
                reset, substitute(reset.values(), known | {TIME: passage.start}), strict=True
            )
        for name, value in now.items():
            if value is not before[name]:
                tables[name][at] = chosen[name].setdefault(value, len(chosen[name]) + 1)
    for name, formulas in chosen.items():
        choice = inputs.known(f"reset of {name}", tables[name])
        for formula, place in formulas.items():
            before[name] = where(apply("equal", choice, place), formula, before[name])
    return list(before.values())
