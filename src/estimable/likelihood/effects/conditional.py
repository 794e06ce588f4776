"""A model given its random effects: the same model, in which they are further parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from estimable.likelihood.density import log_normal
from estimable.likelihood.step import linked, unlinked
from estimable.model.parameter import Parameter
from estimable.model.structure import Structure
from estimable.model.system import symbols_of
from estimable.symbolic.derivative import derivative
from estimable.symbolic.expression import Expr, substitute, symbol, total, walk
from estimable.symbolic.invert import log_abs
from estimable.symbolic.operations import OPERATIONS


@dataclass(frozen=True)
class Effect:
    """A standard normal draw of the start or, where a quantile function makes that hard to
    differentiate, the drawn value itself in an unbounded coordinate."""

    noise: Expr
    replaced: Expr  # the part of the starts that becomes `value`
    value: Expr  # in terms of `parameter`
    parameter: Expr
    log_density: Expr  # of `parameter`
    guess: Expr  # of `parameter`, from a data set's hidden paths


def effects_of(structure: Structure) -> tuple[Effect, ...]:
    """The continuous draws that last for a series. If no hidden variable has noise of its own at
    each step, so do all draws of the start."""
    lasting = [start for lag, start in structure.initial.items() if _is_kept(structure, lag)]
    hidden = [each.value for each in structure.equations if each.name not in structure.observed]
    noisy = any(symbol(name, 0) in value.symbols for name in structure.noise for value in hidden)
    used = symbols_of(lasting if noisy else structure.initial.values())
    # A draw's own noise is the one that its arguments lack.
    drawn = {
        noise: lag
        for lag, draw in structure.start_draws.items()
        for noise in structure.initial[lag].symbols.difference(*(a.symbols for a in draw.arguments))
    }
    effects: list[Effect] = []
    for noise in (noise for noise in structure.initial_noise if noise in used):
        own, lag = symbol(f"(effect {len(effects)})"), drawn.get(noise)
        if lag and structure.start_draws[lag].distribution.discrete:
            continue
        if not lag or _has_slope(structure.initial[lag], noise):
            effects.append(Effect(noise, noise, own, own, log_normal(own), noise))
            continue
        distribution, arguments = (draw := structure.start_draws[lag]).distribution, draw.arguments
        assert distribution.log_density, "only these are kept as draws"
        value = linked(distribution.link, own)
        density = distribution.log_density(value, *arguments) + log_abs(derivative(value, own))
        guess = unlinked(distribution.link, lag)
        effects.append(Effect(noise, structure.initial[lag], value, own, density, guess))
    return tuple(effects)


def given(structure: Structure, effects: Sequence[Effect]) -> Structure:
    values = {effect.replaced: effect.value for effect in effects}
    initial = dict(
        zip(structure.initial, substitute(structure.initial.values(), values), strict=True)
    )
    noise = tuple(n for n in structure.initial_noise if all(n is not e.noise for e in effects))
    # What no longer is random is written out, so that it is computed once and not at each step.
    known = {
        lag.value[0]: start
        for lag, start in initial.items()
        if _is_kept(structure, lag) and start.symbols.isdisjoint(noise)
    }
    return replace(
        structure,
        parameters={
            **structure.parameters,
            **{e.parameter.value[0]: Parameter(0.0) for e in effects},
        },
        equations=tuple(
            replace(eq, value=known.get(eq.name, eq.value)) for eq in structure.equations
        ),
        initial=initial,
        initial_noise=noise,
        start_draws={
            lag: draw.substituted(values)
            for lag, draw in structure.start_draws.items()
            if lag.value[0] not in known
        },
    )


def log_prior(effects: Sequence[Effect]) -> Expr:
    values = {effect.replaced: effect.value for effect in effects}
    return substitute([total(effect.log_density for effect in effects)], values)[0]


def _is_kept(structure: Structure, lag: Expr) -> bool:
    return lag.value[1] == 1 and any(
        eq.name == lag.value[0] and eq.value is lag for eq in structure.equations
    )


def _has_slope(value: Expr, noise: Expr) -> bool:
    nodes = (n for n in walk([value]) if n.op in OPERATIONS and noise in n.symbols)
    return all(node.op == "where" or OPERATIONS[node.op].partials for node in nodes)
