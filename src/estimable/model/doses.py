"""Doses, as inputs that act on the states in continuous time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.limits import MAX_DOSES_UNDER_WAY
from estimable.model.inputs import Inputs
from estimable.model.odes import Jump, Passage
from estimable.model.system import TIME, Dosing, System
from estimable.model.timeline import ROUNDING, Given, Timeline
from estimable.symbolic.expression import ONE, ZERO, Expr, where
from estimable.symbolic.special import only_if

# For each experiment, its doses in order, each with the step at whose start it is given.
type _Doses = list[list[tuple[int, Given]]]

_NEVER = 1e300  # how long ago a dose was given that does not exist; inputs must be finite
_JUST_NOW = -1e-300  # the age of a dose that is given at this moment: less than any lag
_MARGIN = 3  # a lag may grow by this factor in a fit, and still be followed
_SPARE = 4  # how many doses are followed at most for the sake of that margin


def dosed(
    passage: Passage,
    system: System,
    line: Timeline,
    inputs: Inputs,
    values_of: Callable[[Expr], Floats],
) -> Passage:
    """The passage with its doses. `values_of` gives a formula's typical value, then rare ones."""
    drifts, before, jumps = list(passage.drifts), list(passage.before), []
    for i, rate in enumerate(passage.rates):
        name, dosing = rate.name, system.dosing.get(rate.name, Dosing())
        fraction = dosing.fraction or ONE
        known, unknown = (_doses(line, name, dosing, timed) for timed in (True, False))
        amounts, flows = _on_time(known, line)
        before[i] += fraction * inputs.known(f"dose into {name}", amounts)
        drifts[i] += fraction * inputs.known(f"flow into {name}", flows)
        if any(unknown):
            with system.source.at("dosing", name):
                flow, arrivals, followed = _delayed(
                    name, unknown, dosing, line, inputs, values_of, TIME - passage.start
                )
            drifts[i] += fraction * flow
            jumps += [replace(jump, amount=fraction * jump.amount) for jump in arrivals]
            before[i] = only_if(followed, before[i])
    return replace(passage, drifts=drifts, before=before, jumps=jumps)


def _doses(line: Timeline, name: str, dosing: Dosing, timed: bool) -> _Doses:
    """The doses into a state whose timing the experiment settles, or those that `dosing` does."""

    def is_timed(dose: Given) -> bool:
        return not dosing.lag and (dose.duration > 0 or not dosing.duration)

    return [
        [
            (k, d)
            for k, s in enumerate(row)
            for d in s.doses
            if (d.into, is_timed(d)) == (name, timed)
        ]
        for row in line.stretches
    ]


def _on_time(doses: _Doses, line: Timeline) -> tuple[Floats, Floats]:
    """The amount added when each step begins, and the rate of infusion during it."""
    amounts, flows = np.zeros((2, len(doses), line.steps))
    for i, own in enumerate(doses):
        ends = [step.end for step in line.stretches[i]] if own else []
        for step, dose in own:
            if dose.duration:
                over = np.searchsorted(ends, (dose.time + dose.duration) * (1 + ROUNDING), "right")
                flows[i, step:over] += dose.amount / dose.duration
            else:
                amounts[i, step] += dose.amount
    return amounts, flows


def _delayed(
    name: str,
    doses: _Doses,
    dosing: Dosing,
    line: Timeline,
    inputs: Inputs,
    values_of: Callable[[Expr], Floats],
    elapsed: Expr,
) -> tuple[Expr, list[Jump], Expr]:
    """The inflow and the jumps, and whether they cover all doses that are under way.

    Which step such a dose reaches depends on the parameters. So each step knows the last few
    doses, and the model is undefined where an older one has still not arrived.
    """
    lag, spread = dosing.lag or ZERO, dosing.duration or ZERO
    for key, formula in (("lag", lag), ("duration", dosing.duration or ONE)):
        if not 0 <= values_of(formula)[0] < math.inf or values_of(formula)[0] == 0 < (key != "lag"):
            cause = f"The {key} of doses into '{name}' is {values_of(formula)[0]:g}."
            raise ModelError(cause, "Check its formula and the true values.")
    starts, ends, waits = line.table("start"), line.table("end"), values_of(lag + spread)
    count = _under_way(doses, starts, waits[0])
    if count > MAX_DOSES_UNDER_WAY:
        raise ModelError(
            f"More doses into '{name}' are under way at once than the limit of "
            f"{MAX_DOSES_UNDER_WAY}.",
            "Write the delay as a chain of states.",
        )
    longest = max(_MARGIN * waits[0], np.nanmax(waits))
    count = max(count, min(_under_way(doses, starts, longest), _SPARE))

    amounts, durations, since, until = np.zeros((4, count, *starts.shape))
    slack = np.full(starts.shape, _NEVER)
    for i, own in enumerate(doses):
        # A dose holds its slot until a later one needs it.
        for j, (step, dose) in enumerate(own):
            last = own[j + count][0] if j + count < len(own) else line.steps
            at = j % count, i, slice(step, last)
            amounts[at], durations[at] = dose.amount, dose.duration
            since[at], until[at] = starts[i, at[2]] - dose.time, ends[i, at[2]] - dose.time
            since[at][:1] = _JUST_NOW
            slack[i, last:] = np.minimum(
                slack[i, last:], starts[i, last:] - dose.time - dose.duration
            )

    flow, jumps = ZERO, []
    due = lag * (1 - 1e3 * ROUNDING)  # so that a measurement at an arrival comes just after it
    for slot in range(count):
        amount, own_duration, age, final_age = (
            inputs.known(f"{label} of dose {slot + 1} into {name}", table[slot])
            for label, table in zip(
                ("amount", "duration", "age", "final age"),
                (amounts, durations, since, until),
                strict=True,
            )
        )
        duration = where(own_duration, own_duration, spread)
        if duration is not ZERO:
            running = (lag - age <= elapsed) * (elapsed < lag - age + duration)
            flow += where(duration > 0, amount / duration, 0) * running
        if not dosing.duration and (amounts[slot] * (durations[slot] == 0)).any():
            arrives = (age < due) * (due <= final_age) * (own_duration <= 0)
            jumps.append(Jump(name, amount * arrives, lag - age))
    valid = (lag >= 0) * (spread > 0 if dosing.duration else 1)
    return flow, jumps, valid * (lag + spread <= inputs.known(f"slack of {name}", slack))


def _under_way(doses: _Doses, starts: Sequence[Floats] | Floats, wait: float) -> int:
    """The most doses that some step must know, if each takes this much longer than it states."""
    most = 1
    for own, begun in zip(doses, starts, strict=True):
        oldest = 0
        for j, (step, _) in enumerate(own):
            while oldest < j and own[oldest][1].time + own[oldest][1].duration + wait < begun[step]:
                oldest += 1
            most = max(most, j - oldest + 1)
    return most
