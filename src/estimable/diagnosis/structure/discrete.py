"""Static models and difference equations as systems without noise."""

from contextlib import suppress
from dataclasses import replace

from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.field import Uncovered
from estimable.diagnosis.structure.moments import moments
from estimable.diagnosis.structure.observations import observations
from estimable.model.structure import Structure
from estimable.model.system import STEP, symbols_of
from estimable.symbolic.expression import ONE, Expr, number, substitute, symbol


def in_steps(structure: Structure, measured: list[str]) -> Dynamics:
    """By each observation's distribution given the past if that is plain, or else by moments."""
    if structure.diffuse or structure.start_draws:
        raise Uncovered("a start is neither known, unknown nor normal")
    constants = {symbol(name): number(value) for name, value in structure.constants.items()}
    equations = [equation.substituted(constants) for equation in structure.equations]
    noise = [symbol(name, 0) for name in structure.noise]
    starts = substitute(structure.initial.values(), constants)
    reported = {eq.name for eq in equations if not eq.internal} - {*structure.observed}

    def dynamics(values: dict[Expr, Expr], outputs: list[Expr], faithful: bool) -> Dynamics:
        lags = list(structure.initial)
        following = substitute([symbol(x.value[0], x.value[1] - 1) for x in lags], values)
        rates, first = (dict(zip(lags, each, strict=True)) for each in (following, starts))
        # Without memory, each step stands alone and t is an input like any other.
        if lags:
            rates[STEP], first[STEP] = STEP + 1, ONE
        hidden = {name: (x,) for x in lags if (name := x.value[0]) in reported and x.value[1] == 1}
        return Dynamics(rates, first, tuple(outputs), False, hidden, faithful)

    if not structure.initial_noise:
        with suppress(Uncovered):
            given = observations(equations, structure.observed, noise)
            plain = dynamics(given.values, given.of(measured), given.faithful)
            if symbols_of(plain.rates.values()).isdisjoint(noise):
                # An observation that is never made is no input to the others.
                return replace(plain, faithful=plain.faithful and measured == [*structure.observed])
    if any(equation.draw for equation in equations):
        raise Uncovered("the model has process noise and is not normal")
    values: dict[Expr, Expr] = {}
    for equation in equations:
        (values[symbol(equation.name, 0)],) = substitute([equation.value], values)
    noisy = dynamics(values, [values[symbol(name, 0)] for name in measured], True)
    return moments(noisy, noise, structure.initial_noise)
