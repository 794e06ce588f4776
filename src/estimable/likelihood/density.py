"""The density of one step, derived from its equations.

Each observed equation is solved for one disturbance. The disturbances that remain, and the values
of hidden draws, are the *controls*: the unknowns over which a likelihood integrates. This one
form covers singular process noise, shared and lagged noise, and missing observations.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.likelihood.censoring import of_draw, of_hidden_draw, of_noise
from estimable.likelihood.data import measured
from estimable.likelihood.step import (
    Carry,
    Hidden,
    Step,
    Term,
    draw_density,
    linked,
    split_carries,
    unknown,
)
from estimable.model.system import symbols_of
from estimable.numerics.root import root
from estimable.symbolic.derivative import derivative, is_affine, jacobian
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    substitute,
    symbol,
    total,
    where,
)
from estimable.symbolic.invert import log_abs, peel
from estimable.symbolic.special import Phi, require

LOG_2PI = math.log(2 * math.pi)


@dataclass(frozen=True)
class Density:
    """The log density of the data and the controls is the sum of `terms` over the steps,
    plus standard normal densities for `start_controls`."""

    known: tuple[Carry, ...]  # determined by the parameters and the data
    latent: tuple[Carry, ...]
    controls: tuple[Expr, ...]
    start_controls: tuple[Expr, ...]
    drawn: tuple[tuple[Expr, str | None], ...]  # controls that are not N(0, 1), with their links
    terms: tuple[Expr, ...]
    # Subtract these for the density of the hidden variables as written, not of the controls.
    volume: Expr
    start_volume: Expr
    scale: Expr  # the part of `terms` that comes from solving the observed equations
    states: tuple[Hidden, ...]
    guess: tuple[tuple[Expr, Expr], ...]

    @property
    def is_static(self) -> bool:
        return not self.controls and not self.start_controls


def log_normal(noise: Expr) -> Expr:
    return -0.5 * (noise * noise) - 0.5 * LOG_2PI


def solve(value: Expr, noise: Expr, target: Expr) -> tuple[Expr, Expr]:
    """The noise at which `value` equals the symbol `target`, and log |d noise / d target|."""
    if peeled := peel(value, target, [noise]):
        line, level = peeled
        slope = derivative(line, noise)
        solution = (level - substitute([line], {noise: ZERO})[0]) / slope
        return solution, log_abs(derivative(level, target)) - log_abs(slope)
    solution = root(value - target, noise)
    return solution, -log_abs(substitute([derivative(value, noise)], {noise: solution})[0])


def is_monotone(step: Step, value: Expr, noise: Expr, mask: Expr | None = None) -> bool:
    """Whether `value` strictly rises or falls with the noise, all along the simulated paths."""
    slopes = _slopes(step, value, noise)
    if mask is not None:
        slopes = slopes[:, step.at_truth(mask) != 0]
    return bool(np.all((slopes <= 0).any(axis=0) != (slopes >= 0).any(axis=0)))


def _slopes(step: Step, value: Expr, noise: Expr) -> Floats:
    """d value / d noise over the noise's range (first axis), at each step and lane."""
    probes = np.linspace(-4.1, 4.2, 9)[:, None, None]
    return step.at_truth(derivative(value, noise), {noise: probes}) + 0 * probes


def derive(step: Step) -> Density:
    for lag, draw in step.data.structure.start_draws.items():
        if draw.distribution.discrete:
            raise ModelError(f"The count '{lag.value[0]}' cannot be summed out of this model.")
    solved: dict[Expr, Expr] = {}
    links = {
        t.control: t.equation.draw.distribution.link
        for t in step.draws
        if t.control and t.equation.draw
    }
    controls = [*step.noises, *links]
    draws = {term.control: _draw_term(step, term) for term in step.draws}
    terms, scales, idle = [], [], []

    def current(node: Expr) -> Expr:
        return substitute([node], solved)[0]

    for term in step.observations:
        name = term.equation.name
        mask = measured(name) if name in step.data.gaps else None
        if term.equation.draw:
            log_density = _log_density(term, symbol(name, 0))
            if name in step.data.censored:
                _require_unused(term, term.control in symbols_of(_uses_besides(step, term)))
                log_density = of_draw(term, log_density)
        else:
            value = current(term.value)
            needed = symbols_of(map(current, _uses_besides(step, term)))
            shared = needed | symbols_of(current(state.working) for state in step.hidden)
            noise = _pivot(
                step, term, value, [n for n in step.disturbances if n not in solved], shared
            )
            solution, scale = solve(value, noise, symbol(name, 0))
            log_density = scale if noise in links else log_normal(solution) + scale
            if noise not in links:
                log_density = _flat_density(value, noise, symbol(name, 0)) or log_density
            exact, is_used = (
                step.data.is_exact(name),
                noise in (needed if noise in links else shared),
            )
            scales.append(where(exact, scale, 0))
            if name in step.data.censored and noise in links:
                _require_unused(term, is_used)
                own = next(draw for draw in step.draws if draw.control is noise)
                log_density = of_hidden_draw(name, own, solution, log_density)
            elif name in step.data.censored:
                log_density, beyond = of_noise(name, noise, solution, log_density)
                solution = beyond if is_used else solution
            # Where the observation is missing, its noise is free.
            if exact is not ONE and is_used:
                solution = where(mask or 1, solution, noise)
                idle += [where(exact, log_normal(noise), 0)] * (noise in links)
            else:
                controls.remove(noise)
                if noise in links:
                    solution, draws[noise] = (
                        where(exact, solution, 0),
                        where(exact, draws[noise], 0),
                    )
            solved = {old: substitute([new], {noise: solution})[0] for old, new in solved.items()}
            solved[noise] = solution
        terms.append(where(mask or 1, log_density, 0))
    terms = [current(term) for term in [*terms, *draws.values()]] + idle + [*step.weights]
    terms += [log_normal(noise) for noise in controls if noise not in links]
    _require_monotone_states(step, [noise for noise in step.noises if noise not in solved])

    drawn = [(control, link) for control, link in links.items() if control in controls]
    carries = [Carry(carry.symbol, carry.start, current(carry.next)) for carry in step.carries]
    known, latent = split_carries(carries, controls + step.start_noises)
    hidden = [Hidden(state.name, current(state.working), state.link) for state in step.hidden]
    state_links = {state.name: state.link for state in hidden}
    starts = [linked(state_links.get(carry.symbol.value[0]), carry.start) for carry in latent]
    internal = {eq.name for eq in step.data.structure.equations if eq.internal}
    free = [control for control in controls if control not in solved]
    return Density(
        known=tuple(known),
        latent=tuple(latent),
        controls=tuple(controls),
        start_controls=tuple(step.start_noises),
        drawn=tuple(drawn),
        terms=tuple(terms),
        volume=_log_volume(step, [linked(h.link, h.working) for h in hidden], free),
        start_volume=_log_volume(step, starts, step.start_noises),
        scale=current(total(scales)),
        states=tuple(state for state in hidden if state.name not in internal),
        guess=tuple(step.guess.items()),
    )


def _flat_density(value: Expr, noise: Expr, target: Expr) -> Expr | None:
    """For a noise that enters only as Phi(noise), whose score is infinite at the range's ends."""
    share = unknown("share", "uniform")
    (value,) = substitute([value], {Phi(noise): share})
    if noise in value.symbols or not is_affine([value], [share]):
        return None
    level, scale = solve(value, share, target)
    return scale + require((level >= 0) * (level <= 1))


def _require_unused(term: Term, is_used: bool) -> None:
    if is_used:
        name = term.equation.name
        raise ModelError(
            f"{name} is censored and its noise is not normal, so no other equation can use it.",
            f"Let the other equations use a hidden variable, which {name} measures.",
            term.equation.place,
        )


def _uses_besides(step: Step, term: Term) -> list[Expr]:
    return [
        *(other.value for other in step.observations if other is not term),
        *(node for other in step.observations + step.draws for node in other.arguments),
        *(carry.next for carry in step.carries),
    ]


def _pivot(step: Step, term: Term, value: Expr, free: list[Expr], shared: frozenset[Expr]) -> Expr:
    """The noise to solve an observed equation for: its own, if it has one."""
    equation = term.equation
    mask = measured(equation.name) if equation.name in step.data.gaps else None
    candidates = [noise for noise in free if noise in value.symbols]
    direct = {noise for noise in candidates if step.guess[noise].symbols <= equation.value.symbols}
    carried = symbols_of(carry.next for carry in step.carries)
    candidates.sort(key=lambda n: (n not in direct, n in shared, n in carried))
    for noise in candidates:
        if is_monotone(step, value, noise, mask):
            return noise
    for noise in candidates:
        if np.all(np.any(np.abs(_slopes(step, value, noise)) > 0, axis=0)):
            raise _not_monotone(term, noise)
    raise no_density(term)


def no_density(term: Term) -> ModelError:
    name = term.equation.name
    return ModelError(
        f"The data have no density: at some step {name}[t] is fixed exactly by the past and the "
        "other observations, since no disturbance is left to move it.",
        f"Add measurement noise to {name}, and check that no noise scale is 0 at the true values.",
        term.equation.place,
    )


def _not_monotone(term: Term, noise: Expr) -> ModelError:
    return ModelError(
        f"The disturbance {noise.value[0]} must enter {term.equation.name}[t] in a strictly "
        "monotone way, but different values of it give the same result.",
        "Take it out of abs, min, max, where or an even power: apply those to a hidden variable "
        "in a later equation, or use a distribution with ~.",
        term.equation.place,
    )


def _require_monotone_states(step: Step, noises: list[Expr]) -> None:
    equations = {equation.name: equation for equation in step.data.structure.equations}
    for noise in noises:
        users = [h for h in step.hidden if step.guess[noise] in equations[h.name].value.symbols]
        turning = []
        for state in users:
            slope = _slopes(step, state.working, noise)
            turning.append(np.any((slope < 0).any(axis=0) & (slope > 0).any(axis=0)))
        if users and all(turning):
            raise _not_monotone(Term(equations[users[0].name], users[0].working), noise)


def _log_density(term: Term, value: Expr) -> Expr:
    draw = term.equation.draw
    assert draw and draw.distribution.log_density, "only draws have a stated density"
    return draw.distribution.log_density(value, *term.arguments)


def _draw_term(step: Step, term: Term) -> Expr:
    """The density of a draw's working value. Where that was measured, the control is idle."""
    name, draw, control = term.equation.name, term.equation.draw, term.control
    assert draw and control, "only draws have a control"
    if draw.distribution.discrete:
        raise ModelError(
            f"{name} is a count that other equations use, so it cannot have missing values.",
            f"Measure {name} at every step, or let the equations use a hidden mean instead.",
            term.equation.place,
        )
    own = draw_density(draw, control, term.arguments)
    return where(measured(name), log_normal(control), own) if name in step.data.gaps else own


def _log_volume(step: Step, values: list[Expr], controls: list[Expr]) -> Expr:
    """log |det d values / d controls| by elimination, over the first values that each add a
    dimension. A control left over counts as a hidden variable of its own."""
    rows = jacobian(values, controls)
    found = iter(evaluate([entry for row in rows for entry in row], step.truth))
    numbers = [[next(found) for _ in row] for row in rows]  # eliminated alongside
    sizes = [[np.abs(entry) for entry in row] for row in numbers]
    left, volume = list(range(len(controls))), ZERO
    for i, (row, own, size) in enumerate(zip(rows, numbers, sizes, strict=True)):
        present = [j for j in left if row[j] is not ZERO]
        usable = (j for j in present if np.all(np.abs(own[j]) > 1e-9 * size[j]))
        if (pivot := next(usable, None)) is not None:
            left.remove(pivot)
            volume += log_abs(row[pivot])
            for table, j in product((rows, numbers), set(present) - {pivot}):
                for later in table[i + 1 :]:
                    later[j] = later[j] - later[pivot] / table[i][pivot] * table[i][j]
    return volume
