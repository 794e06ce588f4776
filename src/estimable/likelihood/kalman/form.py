"""Recognise a model whose hidden states are linear and Gaussian, given parameters and data."""

from dataclasses import dataclass, replace

from estimable.errors import ModelError
from estimable.likelihood.data import measured
from estimable.likelihood.density import Density
from estimable.likelihood.step import (
    Carry,
    Hidden,
    Step,
    Term,
    linked,
    reached,
    split_carries,
    unknown,
    unlinked,
)
from estimable.model.system import symbols_of
from estimable.symbolic.derivative import derivative, is_affine, jacobian
from estimable.symbolic.expression import ONE, ZERO, Expr, apply, log, substitute, symbol
from estimable.symbolic.invert import expand_logs, log_abs, peel, split_exp


@dataclass(frozen=True)
class Reading:
    """An observation: `level`, a function of the data, equals `line`, affine in the unknowns."""

    level: Expr
    line: Expr
    log_slope: Expr  # log |d level / d data|
    mask: Expr


@dataclass(frozen=True)
class Linear:
    known: tuple[Carry, ...]
    latent: tuple[Carry, ...]
    noises: tuple[Expr, ...]
    start_noises: tuple[Expr, ...]
    diffuse: tuple[Expr, ...]  # those of the start's unknowns that have no distribution
    readings: tuple[Reading, ...]
    apart: Expr  # the log density of the other observations, which say nothing of the states
    states: tuple[Hidden, ...]
    # What the joint density adds to the quadratic form, at each step and at the start.
    # None where that depends on the states, so that the filter cannot find their mode.
    joint: tuple[Expr, Expr] | None
    # Whether no parameter changes how the diffuse values reach the data. If one does, the density
    # of the observations that pin them down grows without limit as it nears 0, so is left out.
    has_fixed_pivots: bool


def linear_form(step: Step, density: Density | None) -> Linear | None:
    """The step as a linear-Gaussian system, if it is one."""
    if step.draws or step.weights:
        return None
    known, latent = split_carries(step.carries, step.noises + step.start_noises)
    unknowns = [*(carry.symbol for carry in latent), *step.noises, *step.start_noises]
    if not is_affine([e for carry in latent for e in (carry.start, carry.next)], unknowns):
        return None
    readings, apart = [], ZERO
    for i, term in enumerate(step.observations):
        name = term.equation.name
        if term.equation.draw or name in step.data.censored:
            if not (density and _stands_apart(step, term, density.terms[i], unknowns)):
                return None
            apart += density.terms[i]
            continue
        if not (peeled := _peeled(term.value, symbol(name, 0), unknowns)):
            return None
        line, level = peeled
        mask = measured(name) if name in step.data.gaps else ONE
        readings.append(Reading(level, line, log_abs(derivative(level, symbol(name, 0))), mask))
    if not readings:
        return None
    joint = (density.scale - density.volume, -density.start_volume) if density else None
    if joint and (step.data.censored or not symbols_of(joint).isdisjoint(unknowns)):
        joint = None
    internal = {eq.name for eq in step.data.structure.equations if eq.internal}
    states = tuple(state for state in step.hidden if state.name not in internal)
    diffuse = tuple(map(_diffuse_value, step.data.structure.diffuse))
    noises = tuple(step.noises), tuple(step.start_noises), diffuse
    rows = [*(reading.line for reading in readings), *(carry.next for carry in latent)]
    slopes = jacobian(rows, [carry.symbol for carry in split_carries(latent, diffuse)[1]])
    moving = reached([slope for row in slopes for slope in row], known)
    fixed = moving.isdisjoint(map(symbol, step.data.structure.parameters))
    return Linear(
        tuple(known), tuple(latent), *noises, tuple(readings), apart, states, joint, fixed
    )


def _stands_apart(step: Step, term: Term, log_density: Expr, unknowns: list[Expr]) -> bool:
    """Whether no hidden value reaches this observation, and its own noise reaches nothing else."""
    others = [other.value for other in step.observations if other is not term]
    others += [*(carry.next for carry in step.carries), *(state.working for state in step.hidden)]
    shared = symbols_of([term.value, *term.arguments]) & symbols_of(others)
    return (log_density.symbols | shared).isdisjoint(unknowns)


def with_diffuse_starts(step: Step) -> Step:
    """Each diffuse start becomes an unknown, which is 0 in design data."""
    values = {unknown(*lag.value): _diffuse_value(lag) for lag in step.data.structure.diffuse}
    return replace(
        step,
        carries=[replace(c, start=values.get(c.symbol, c.start)) for c in step.carries],
        start_noises=[*step.start_noises, *values.values()],
        guess=step.guess | dict.fromkeys(values.values(), ZERO),
    )


def not_linear(step: Step) -> ModelError:
    structure = step.data.structure
    name = structure.diffuse[0].value[0]
    return ModelError(
        f"'{name}' has a \"diffuse\" start, which needs hidden states and observations that are "
        "linear with normal noise.",
        "Make its start a parameter, or a formula with noise that says roughly where it lies.",
        structure.system.source.place("initial", name),
    )


def _diffuse_value(lag: Expr) -> Expr:
    return unknown(lag.value[0], ("diffuse", lag.value[1]))


def _peeled(value: Expr, target: Expr, unknowns: list[Expr]) -> tuple[Expr, Expr] | None:
    """A factor in front of an exponential joins the line, so that no parameter moves the level."""
    rest, exponent = split_exp(value)
    if rest.symbols.isdisjoint(unknowns) and not exponent.symbols.isdisjoint(unknowns):
        return peel(log_abs(value), log(target * apply("sign", rest)), unknowns)
    return peel(value, target, unknowns)


def generative(step: Step) -> Step:
    """The step with no equation using the data: each observation stands for its own equation.

    Earlier observations become hidden states, in logs or normal scores where they are drawn so.
    """
    random = {*step.noises, *step.start_noises}
    random |= {carry.symbol for carry in step.carries}
    links = {term.equation.name: _link(term.value, random) for term in step.observations}
    written = {c.symbol: linked(links.get(c.symbol.value[0]), c.symbol) for c in step.carries}
    written |= {measured(name): ZERO for name in links}

    def rewrite(node: Expr) -> Expr:
        return expand_logs(substitute([node], written)[0])

    observations = []
    for term in step.observations:
        observations.append(replace(term, value=rewrite(term.value)))
        written[symbol(term.equation.name, 0)] = observations[-1].value
    carries = [
        Carry(carry.symbol, unlinked(link, carry.start), unlinked(link, rewrite(carry.next)))
        for carry in step.carries
        for link in [links.get(carry.symbol.value[0])]
    ]
    hidden = [replace(state, working=rewrite(state.working)) for state in step.hidden]
    return replace(step, carries=carries, hidden=hidden, observations=observations)


def _link(value: Expr, random: set[Expr]) -> str | None:
    if value.op in ("Phi", "logistic"):
        return value.op
    return None if split_exp(value)[1].symbols.isdisjoint(random) else "exp"
