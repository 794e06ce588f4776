"""A model with discrete hidden draws, as a product of factors over a Markov chain."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from estimable.errors import ModelError
from estimable.likelihood.data import censored, measured
from estimable.likelihood.density import Density, derive
from estimable.likelihood.discrete.chain import Chain, Endless, Factor, atoms
from estimable.likelihood.step import Carry, Step, Term, reached, unknown
from estimable.model.masses import equal, plain_chance, span, vanishing
from estimable.model.system import Distribution, symbols_of
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    number,
    substitute,
    symbol,
    where,
)
from estimable.symbolic.invert import expand_logs
from estimable.symbolic.special import require


@dataclass(frozen=True)
class Form:
    known: tuple[Carry, ...]
    opening: tuple[Factor, ...]  # the draws of the start
    factors: tuple[Factor, ...]  # of each step, every draw before what uses it
    counted: tuple[Carry, ...]
    # Their starts use the counted carries, and their next values the `following` ones.
    valued: tuple[Carry, ...]
    keys: tuple[frozenset[Expr], ...]  # of each valued carry
    states: tuple[tuple[str, Expr], ...]  # the reported variables, by name
    discrete: tuple[str, ...]  # those that depend on discrete draws alone
    nodes: int  # for each normal disturbance that is summed like a draw; 0 if there is none


def is_discrete(term: Term) -> bool:
    return bool(term.equation.draw and term.equation.draw.distribution.discrete)


def discrete_names(step: Step) -> list[str]:
    """The variables whose discrete draws are hidden: always, at gaps, or before the first step."""
    starts = step.data.structure.start_draws
    names = [term.equation.name for term in step.draws if is_discrete(term)]
    names += [lag.value[0] for lag, draw in starts.items() if draw.distribution.discrete]
    return list(dict.fromkeys(names))


def too_many(step: Step, reason: str, fix: str) -> ModelError:
    names = discrete_names(step)
    place = next(eq.place for eq in step.data.structure.equations if eq.name in names)
    cause = f"The hidden values of {', '.join(names)} are too many to sum: {reason}."
    return ModelError(cause, fix, place)


def discrete_form(step: Step, nodes: int, wanted: Mapping[str, Expr] | None = None) -> Form:
    """Normal disturbances that the observations leave free are summed over so many `nodes`.

    The `wanted` expressions, if any, take the place of the hidden variables.
    """
    opening, opened = _opening(step)
    density, seen = _given_the_counts(opened)
    written = {symbol(name): number(x) for name, x in step.data.structure.constants.items()}
    draws = [_drawn(step, term) for term in step.draws if is_discrete(term)]
    carries = [*density.known, *density.latent]
    normal = density.start_controls
    for noises, factors in ((normal, opening), (density.controls, draws)):
        for position, noise in enumerate(noises):
            written[noise], factor = _quadrature(noise, nodes)
            factors.insert(position, factor)
    opening, draws, seen = ([f.rewritten(written) for f in fs] for fs in (opening, draws, seen))
    carries = [Carry(c.symbol, *substitute([c.start, c.next], written)) for c in carries]
    wanted = wanted or {state.name: state.working for state in density.states}
    states = dict(zip(wanted, substitute(wanted.values(), written), strict=True))
    try:
        chain = Chain(carries, [factor.draw for factor in opening if factor.draw], draws)
    except Endless as endless:
        raise _endless(step, endless.carry) from None
    continuous = {unknown("node", noise) for noise in (*normal, *density.controls)}
    discrete = [
        state.name
        for state in density.states
        if atoms([value := states.get(state.name, ZERO)], chain.listed) == [value]
        and not (state.link or reached([value], carries) & continuous)
    ]
    return Form(
        tuple(chain.known),
        tuple(opening),
        tuple(_in_order(chain.draws, seen)),
        tuple(chain.counted.values()),
        tuple(chain.valued),
        tuple(chain.keys[carry.symbol] for carry in chain.valued),
        tuple(states.items()),
        tuple(discrete),
        nodes * bool(continuous),
    )


def _given_the_counts(step: Step) -> tuple[Density, list[Factor]]:
    """The density with the discrete draws taken as known, and the observations' factors."""
    structure = step.data.structure
    exact = [term for term in step.observations if _is_exact(step, term)]
    solvable = [term for term in step.observations if term not in exact]
    others = [term for term in step.draws if not is_discrete(term)]
    data = replace(step.data, structure=replace(structure, start_draws={}))
    density = derive(replace(step, observations=solvable, draws=others, data=data))
    lasting = [lag for lag, d in structure.start_draws.items() if not d.distribution.discrete]
    for hidden in [*lasting, *dict(density.drawn)]:
        reason = f"they come with those of {hidden.value[0]}, which are continuous"
        raise too_many(step, reason, "Beside discrete draws, hidden ones can be (log-)normal.")
    for carry in density.latent:
        past = reached([carry.next], density.latent)
        if carry.symbol in past and not past.isdisjoint(density.controls):
            raise _endless(step, carry.symbol)
    logs = iter(density.terms)
    seen = [_seen(step, term, next(logs)) for term in solvable]
    seen += [_seen(step, term, require(_agrees(step, term))) for term in exact]
    return density, seen + [Factor(next(logs)) for _ in others]


def _endless(step: Step, carry: Expr) -> ModelError:
    name = carry.value[0]
    return too_many(
        step,
        f"{name} builds on its own past, and so takes a new value for every history",
        f"Let {name}[t] depend only on the last few hidden draws, on observations, or on draws "
        "that last for the series.",
    )


def _chance(distribution: Distribution, value: Expr, arguments: tuple[Expr, ...]) -> Factor:
    assert distribution.log_density, "every discrete distribution states its density"
    log = distribution.log_density(value, *arguments)
    small = vanishing(distribution, value, arguments)
    return Factor(
        log,
        small,
        value,
        *span(distribution, arguments),
        plain_chance(distribution, value, arguments),
    )


def _opening(step: Step) -> tuple[list[Factor], Step]:
    """The discrete draws of the start, and the step with their symbols for their samples."""
    structure = step.data.structure
    renamed = {noise: unknown(*noise.value) for noise in structure.initial_noise}
    noises = {noise.value[0]: new for noise, new in renamed.items()}
    factors, written = [], {}
    for draw in dict.fromkeys(structure.start_draws.values()):
        if draw.distribution.discrete and draw.noise in noises:
            arguments = tuple(map(expand_logs, substitute(draw.arguments, renamed)))
            value = unknown(draw.noise, "drawn")
            written[expand_logs(draw.distribution.sample(noises[draw.noise], *arguments))] = value
            factors.append(_chance(draw.distribution, value, arguments).rewritten(written))
    carries = [replace(c, start=substitute([c.start], written)[0]) for c in step.carries]
    used = symbols_of([*(c.start for c in carries), *(x for f in factors for x in f.roots)])
    free = [noise for noise in step.start_noises if noise in used]
    return factors, replace(step, carries=carries, start_noises=free)


def _drawn(step: Step, term: Term) -> Factor:
    """Where an observed count was measured, the draw that stands in for it keeps to one value."""
    assert term.equation.draw and term.control
    name = term.equation.name
    own = _chance(term.equation.draw.distribution, term.control, term.arguments)
    if name not in step.data.gaps:
        return own
    log = where(measured(name), require(equal(term.control, own.least)), own.log)
    return replace(own, log=log, vanishing=where(measured(name), 0, own.vanishing), chance=None)


def _is_exact(step: Step, term: Term) -> bool:
    """Whether the observation is a function of hidden counts, with no noise of its own."""
    counts = {draw.control for draw in step.draws if is_discrete(draw)}
    noises = {*step.disturbances} - counts
    return not term.equation.draw and term.value.symbols.isdisjoint(noises)


def _agrees(step: Step, term: Term) -> Expr:
    """Whether such an observation is what the data say: their value, or beyond their limit."""
    name = term.equation.name
    side = censored(name) if name in step.data.censored else ZERO
    return where(
        side, side * (term.value - symbol(name, 0)) > 0, equal(term.value, symbol(name, 0))
    )


def _seen(step: Step, term: Term, log: Expr) -> Factor:
    name, draw = term.equation.name, term.equation.draw
    small = vanishing(draw.distribution, symbol(name, 0), term.arguments) if draw else ZERO
    small = where(step.data.is_exact(name), small, 0)
    return Factor(where(measured(name), log, 0) if name in step.data.gaps else log, small)


def _quadrature(noise: Expr, nodes: int) -> tuple[Expr, Factor]:
    """The trapezoid rule, whose range grows with the nodes so that refinement tests it too."""
    index = unknown("node", noise)
    spacing = 2 * min(3.5 + nodes / 16, 9) / (nodes - 1)
    value = (index - (nodes - 1) / 2) * spacing
    weights = np.exp(-0.5 * ((np.arange(nodes) - (nodes - 1) / 2) * spacing) ** 2)
    log = -0.5 * value * value - math.log(weights.sum())
    return value, Factor(log, ZERO, index, 0, number(nodes - 1))


def _in_order(draws: list[Factor], seen: list[Factor]) -> Iterator[Factor]:
    """Each draw as late as possible, so that few have to be remembered at once."""
    waiting = list(draws)

    def after_its_draws(factor: Factor) -> Iterator[Factor]:
        used = symbols_of(factor.roots)
        while earlier := [other for other in waiting if other.draw in used]:
            waiting.remove(earlier[0])
            yield from after_its_draws(earlier[0])
        yield factor

    for factor in seen:
        yield from after_its_draws(factor)
    while waiting:
        yield from after_its_draws(waiting.pop(0))
