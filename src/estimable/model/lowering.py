"""From a system and its experiments to the one step that filters run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.errors import ModelError
from estimable.model.diffusions import motion_of
from estimable.model.doses import dosed
from estimable.model.events import eventful, is_eventful
from estimable.model.experiment import Experiment
from estimable.model.inputs import Inputs, constants_on, inputs_on, side_by_side, trimmed
from estimable.model.interrupted import Parts, in_parts, with_copies
from estimable.model.lags import with_lags
from estimable.model.lasting import Lasting, lasting
from estimable.model.odes import Passage, passage, stepped
from estimable.model.order import in_order, uses
from estimable.model.structure import Structure
from estimable.model.system import DURATION, STATIONARY, STEP, TIME, Start, System
from estimable.model.timeline import Timeline, timeline
from estimable.spelling import suggestion
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import ONE, ZERO, Expr, substitute, symbol

_RARE = 6.0  # standard deviations that no random effect of a study reaches


@dataclass(frozen=True)
class _Axis:
    """What the experiments make of a step."""

    start: Expr
    end: Expr
    duration: Expr
    gap: Expr = ONE  # the dt of the equations, which a dose does not cut short
    # What stands for t, and for constants that the experiments set.
    meanings: dict[Expr, Expr] = field(default_factory=dict)
    line: Timeline | None = None
    masks: dict[str, Flags] = field(default_factory=dict)
    parts: Parts | None = None  # where events cut a step of the equations into several


def lower(system: System, experiments: Sequence[Experiment]) -> Structure:
    experiments = [trimmed(experiment, system.source) for experiment in experiments]
    inputs, first = Inputs(experiments), experiments[0]
    is_timed = any(each.measurements or each.doses for each in experiments)
    axis = (_timed if is_timed else _regular)(system, experiments, inputs)
    written, system = system, with_copies(system) if axis.parts else system
    kept = lasting(system, inputs.values)
    system = system.substituted({DURATION: axis.gap})
    meanings = axis.meanings | kept.covariates
    equations, noise, starts = [*kept.equations, *system.equations], system.noise, kept.starts
    motion, flowing = None, set[str]()
    if system.rates:
        motion = undosed = passage(system, in_order(equations), axis.start, axis.duration)
        if axis.line:
            values_of = partial(_values, system, kept, meanings, inputs)
            motion = dosed(motion, system, axis.line, inputs, values_of)
    equations = [equation.substituted({TIME: axis.end}) for equation in equations]
    if motion:
        if axis.line and is_eventful(system, axis.line):
            moved = eventful(motion, system, axis.line, inputs)
        else:
            moved = stepped(motion, starts)
        equations, noise = equations + moved.equations, noise + moved.noise
        starts, flowing = {**starts, **moved.starts}, {each.name for each in moved.equations}
    structure = Structure(
        system=written,
        experiments=tuple(experiments),
        parameters=system.parameters,
        equations=in_order(equations),
        observed=system.observed,
        noise=noise,
        start_draws=kept.draws,
        constants=system.constants,
        inputs=inputs.values,
        times=first.times,
        masks=axis.masks,
        censoring=system.censoring,
        derived=system.derived,
        constraints=system.constraints,
        log_prior=system.log_prior,
        series=sum(experiment.series for experiment in experiments),
        continuous=bool(system.rates) and not motion_of(equations),
        timeline=axis.line,
    )
    if motion and STATIONARY in starts.values() and not has_memory(system):
        starts = _at_rest(structure, undosed, starts)
    structure = with_lags(structure, starts)
    if axis.parts:
        structure = in_parts(structure, axis.parts, flowing)
    # These come last: to a stationary start, they are constants.
    return _without_idle_inputs(structure.substituted(meanings))


def _at_rest(
    structure: Structure, motion: Passage, starts: Mapping[str, Start]
) -> dict[str, Start]:
    """Stationary states are so before any dose, and whatever the length of the steps."""
    uneven = uses([motion.duration])
    resting = stepped(replace(motion, duration=ONE if uneven else motion.duration), starts)
    own = {equation.name: equation for equation in resting.equations}
    equations = tuple(own.get(equation.name, equation) for equation in structure.equations)
    initial = with_lags(replace(structure, equations=equations), starts).initial
    return {
        name: [initial[symbol(name, 1)]]
        if start == STATIONARY and symbol(name, 1) in initial
        else start
        for name, start in starts.items()
    }


def _without_idle_inputs(structure: Structure) -> Structure:
    equations = structure.equations
    rates = [equation.rate for equation in equations if equation.rate]
    used = uses([*structure.initial.values(), *rates, *(s for eq in equations for s in eq.symbols)])
    used |= {*structure.system.inputs, "(last step)"}
    return replace(structure, inputs={n: u for n, u in structure.inputs.items() if n in used})


def _regular(system: System, experiments: Sequence[Experiment], inputs: Inputs) -> _Axis:
    """Steps without end, each as long as the model says."""
    meanings = side_by_side(system, experiments, inputs)
    if system.longest:
        _end_at(system.longest[0], inputs)
    duration = ONE if system.dt is DURATION else system.dt
    if TIME not in system.symbols:
        start = ZERO
    elif "dt" in system.inputs:
        lengths = inputs.values["dt"]
        inputs.values["(start of step)"] = np.cumsum(lengths, axis=-1) - lengths
        start = symbol("(start of step)", 0)
    elif duration is symbol("dt", 0):
        timed = next(e for e in (*system.rates, *system.equations) if TIME in e.symbols)
        fix = "Make dt a constant or an input."
        raise ModelError("'time' needs a known length of each step.", fix, timed.place)
    else:
        start = (STEP - 1) * duration
    return _Axis(start, start + duration, duration, meanings=meanings)


def _end_at(steps: int, inputs: Inputs) -> None:
    """Whoever asks how long a study can be looks at the inputs."""
    inputs.values["(last step)"] = np.arange(1, steps + 1) // steps * 1.0


def _timed(system: System, experiments: Sequence[Experiment], inputs: Inputs) -> _Axis:
    """Steps from each event of an experiment to the next."""
    _require_known_names(system, experiments)
    line = timeline(experiments, system.constants, tick(system))
    inputs.values = inputs_on(line, system, experiments)
    _end_at(line.steps, inputs)
    starts, ends, numbers = map(line.table, ("start", "end", "number"))
    masks = {name: line.measured(name) for name in system.observed}
    last = int(numbers[np.any([*masks.values()], axis=0)].max())
    if system.longest and system.longest[0] < last:
        cause = f"pick(t, ...) lists {system.longest[0]} steps, but an experiment has {last}."
        raise ModelError(cause, "Extend the list.", system.longest[1])

    meanings = constants_on(line, system.constants, inputs)
    opens = np.diff(numbers, prepend=0) > 0
    if not opens.all():
        meanings[STEP] = inputs.add("number of step", np.minimum(numbers, last))
    opened = np.maximum.accumulate(np.where(opens, starts, 0), axis=1)
    return _Axis(
        inputs.known("start of step", starts),
        inputs.add("end of step", ends),
        inputs.known("length of step", ends - starts),
        inputs.known("time since the last step", ends - opened),
        meanings,
        line,
        {name: inputs.by_series(mask) for name, mask in masks.items() if not mask.all()},
        None if opens.all() else _parts(opens, ends, np.any([*masks.values()], axis=0), inputs),
    )


def _parts(opens: Flags, ends: Floats, measured: Flags, inputs: Inputs) -> Parts:
    closes = np.roll(opens, -1, axis=1)
    final = np.minimum.accumulate(np.where(closes, ends, np.inf)[:, ::-1], axis=1)[:, ::-1]
    arrives = (ends == final) & (opens | (np.roll(ends, 1, axis=1) < final))
    again = measured & ~opens & np.roll(measured, 1, axis=1)
    flags = {"opens": opens, "reaches its end": arrives, "closes": closes}
    first, arriving, last = (inputs.add(f"step {name}", f * 1.0) for name, f in flags.items())
    return Parts(first, arriving, last, bool(again.any()))


def tick(system: System) -> float | None:
    """The length of a step, if it matters to the equations and not only time does."""
    if not system.rates:
        return system.constants.get("dt", 1.0) if has_memory(system) else None
    if system.dt is not DURATION and "dt" not in system.constants:
        fix = "Remove dt: the times of the experiments set the length of each step."
        place = system.source.place("inputs" if "dt" in system.inputs else "parameters", "dt")
        raise ModelError("The model sets dt, but it has experiments too.", fix, place)
    driven = uses(rate.value for rate in system.rates) & {*system.inputs}
    return system.constants.get("dt") if driven or has_memory(system) else None


def has_memory(system: System) -> bool:
    """Whether one step of the equations hands anything to the next, but for continuous states."""
    moving = [eq for eq in system.equations if eq.value is not symbol(eq.name, 1)]
    leaves = frozenset().union(*(line.symbols for line in (*moving, *system.rates)))
    random = set(system.noise)
    for equation in in_order(moving):
        random |= {equation.name} if uses([equation.value]) & random else set()
    lagged = any(isinstance(leaf.value[1], int) and leaf.value[1] > 0 for leaf in leaves)
    return lagged or bool(uses(rate.value for rate in system.rates) & random)


def _require_known_names(system: System, experiments: Sequence[Experiment]) -> None:
    states = [rate.name for rate in system.rates]
    for experiment in experiments:
        for dose in experiment.doses:
            if dose.into not in states:
                known = f"The states are: {', '.join(states)}." if states else "Use an input."
                cause = f"A dose goes into '{dose.into}', which is no state in continuous time."
                raise ModelError(cause, suggestion(dose.into, states, known), dose.place)
        for kind, names, known_names in [
            ("observed", {each.name for each in experiment.measurements}, system.observed),
            ("a constant", set(experiment.constants), list(system.constants)),
        ]:
            for name in sorted(names.difference(known_names)):
                cause = f"'{name}' stands in an experiment, but is not {kind}."
                raise ModelError(cause, suggestion(name, known_names), experiment.place)


def _values(
    system: System, kept: Lasting, meanings: Mapping[Expr, Expr], inputs: Inputs, formula: Expr
) -> Floats:
    """The largest value of a formula of lasting values: without noise, and with rare noise."""
    (formula,) = substitute(substitute([formula], kept.values), meanings)
    truth = {**system.constants, **{name: p.value for name, p in system.parameters.items()}}
    given: dict[Expr, Floats] = dict.fromkeys(formula.symbols, np.array([[0], [_RARE], [-_RARE]]))
    given |= {symbol(name): np.array(value) for name, value in truth.items()}
    given |= {symbol(name, 0): np.ravel(u[..., :1]) for name, u in inputs.values.items()}
    return np.max(evaluate([formula], given)[0] + np.zeros((3, 1)), axis=1)
