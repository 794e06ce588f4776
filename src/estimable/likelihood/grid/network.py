"""A copula state space model as a network of densities, each over a few latent normal scores."""

from dataclasses import dataclass

from estimable.likelihood.data import measured
from estimable.likelihood.density import is_monotone, log_normal, solve
from estimable.likelihood.step import Step, unknown, unlinked
from estimable.model.copulas import is_copula_given
from estimable.model.structure import Equation, Structure
from estimable.symbolic.expression import Expr, substitute, symbol, where
from estimable.symbolic.invert import expand_logs
from estimable.symbolic.special import Phi


@dataclass(frozen=True)
class Factor:
    log_density: Expr
    scope: tuple[Expr, ...]  # the scores on which it depends
    child: Expr | None  # the score whose conditional density it is; None for observations


@dataclass(frozen=True)
class Link:
    """A score that the next step needs."""

    before: Expr
    now: Expr
    start: Expr | None  # None for a uniform start


@dataclass(frozen=True)
class Network:
    factors: tuple[Factor, ...]
    links: tuple[Link, ...]
    scores: tuple[Expr, ...]  # of the hidden variables, in their order


def network_form(step: Step) -> Network | None:
    """The model as a network, if every hidden variable is uniform or drawn from a copula."""
    if step.data.censored or step.weights:  # its tables hold densities only
        return None
    structure = step.data.structure
    if any(state.link != "Phi" for state in step.hidden):
        return None
    now = {symbol(state.name, 0): unknown(state.name, "score") for state in step.hidden}
    if (links := _links(structure, now)) is None:
        return None
    scores = now | {lag: link.before for lag, link in zip(structure.initial, links, strict=True)}
    written = {variable: Phi(score) for variable, score in scores.items()}
    gaps = {symbol(name, 0) for name in step.data.gaps}
    logs: dict[tuple[tuple[Expr, ...], Expr | None], Expr] = {}
    for equation in structure.equations:
        child = now.get(symbol(equation.name, 0))
        own = _own_density(step, equation)
        if own is None or equation.value.symbols & gaps or (child and not _is_copula(equation)):
            return None
        own = expand_logs(substitute([own], written)[0])
        if child:
            own += log_normal(child)
        elif equation.name in step.data.gaps:
            own = where(measured(equation.name), own, 0)
        key = tuple(score for score in scores.values() if score in own.symbols), child
        logs[key] = logs[key] + own if key in logs else own
    factors = tuple(Factor(log_density, *key) for key, log_density in logs.items())
    return Network(factors, links, tuple(now.values()))


def _links(structure: Structure, now: dict[Expr, Expr]) -> tuple[Link, ...] | None:
    links, uniform = [], {Phi(noise) for noise in structure.initial_noise}
    for lag, start in structure.initial.items():
        name, delay = lag.value
        random = not start.symbols.isdisjoint(structure.initial_noise)
        if delay != 1 or symbol(name, 0) not in now or (random and start not in uniform):
            return None
        uniform.discard(start)
        known = None if random else unlinked("Phi", start)
        links.append(Link(unknown(name, "last score"), now[symbol(name, 0)], known))
    return tuple(links)


def _is_copula(equation: Equation) -> bool:
    """Only then does its normal score keep to the range of a standard normal."""
    return any(
        equation.value is Phi(given) or is_copula_given(equation, given)
        for given in equation.value.symbols
    )


def _own_density(step: Step, equation: Equation) -> Expr | None:
    """Of a variable given the others, if it has one disturbance that no other equation shares."""
    structure, value = step.data.structure, symbol(equation.name, 0)
    noises = equation.value.symbols & {symbol(name, 0) for name in structure.noise}
    others = [other.value.symbols for other in structure.equations if other is not equation]
    if len(noises) != 1 or any(noises & symbols for symbols in others):
        return None
    if equation.draw and equation.draw.distribution.log_density:
        return equation.draw.distribution.log_density(value, *equation.draw.arguments)
    (noise,) = noises
    if not is_monotone(step, equation.value, noise):
        return None
    solution, scale = solve(equation.value, noise, value)
    return log_normal(solution) + scale
