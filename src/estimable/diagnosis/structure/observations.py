"""The formulas that fix the distribution of each observation, given the earlier ones."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from estimable.diagnosis.structure.elementary import peeled, unguarded
from estimable.diagnosis.structure.field import Uncovered
from estimable.model.system import Draw, Equation, symbols_of
from estimable.symbolic.derivative import is_affine, jacobian
from estimable.symbolic.expression import ZERO, Expr, apply, log, substitute, symbol, total
from estimable.symbolic.matrix import dot

# Earlier outcomes of these take so few values that they cannot stand for generic inputs.
_FINITE = {"Bernoulli", "Binomial", "Categorical"}


@dataclass(frozen=True)
class Observations:
    values: dict[Expr, Expr]  # each hidden variable at [t], in lags, noise and observations
    # By the variables whose distribution they belong to: a covariance belongs to two.
    outputs: dict[frozenset[str], list[Expr]]
    faithful: bool

    def of(self, measured: Collection[str]) -> list[Expr]:
        return [x for names, own in self.outputs.items() if names <= {*measured} for x in own]


def observations(
    equations: Sequence[Equation], observed: Collection[str], noise: Sequence[Expr]
) -> Observations:
    """Each observation is an input to the equations after it. Hidden noise must be normal."""
    values: dict[Expr, Expr] = {}
    draws: dict[str, Draw] = {}
    normal: dict[str, Expr] = {}
    for equation in equations:
        equation = equation.substituted(values)
        if equation.name not in observed:
            values[symbol(equation.name, 0)] = equation.value
        elif equation.draw:
            draws[equation.name] = equation.draw
        else:
            normal[equation.name] = normal_scale(equation.value, noise)
    outputs = {frozenset([name]): _arguments(draw) for name, draw in draws.items()}
    if not symbols_of(x for own in outputs.values() for x in own).isdisjoint(noise):
        raise Uncovered("a distribution depends on hidden noise")
    means, rows = affine_parts(list(normal.values()), noise)
    outputs |= {frozenset([name]): [mean] for name, mean in zip(normal, means, strict=True)}
    loadings, now = dict(zip(normal, rows, strict=True)), {symbol(name, 0) for name in observed}
    for a, b in combinations_with_replacement(normal, 2):
        if (covariance := dot(loadings[a], loadings[b])) is not ZERO:
            if a != b and now & (normal[a].symbols | normal[b].symbols):
                raise Uncovered("an observation shares noise with one that it depends on")
            outputs.setdefault(frozenset([a, b]), []).append(covariance)
    used = {leaf.value[0] for equation in equations for leaf in equation.symbols}
    faithful = not any(
        draw.distribution.link == "Phi" or (draw.distribution.name in _FINITE and name in used)
        for name, draw in draws.items()
    )
    return Observations(values, outputs, faithful)


def _arguments(draw: Draw) -> list[Expr]:
    if draw.distribution.name == "Categorical":
        return [weight / total(draw.arguments) for weight in draw.arguments]
    return list(draw.arguments)


def normal_scale(value: Expr, random: Collection[Expr]) -> Expr:
    """A measurement on the scale on which it may be linear in what is random."""
    value = peeled(unguarded([value])[0])
    return value if is_affine([value], random) else _logarithm(value)


def _logarithm(value: Expr) -> Expr:
    if value.op not in ("multiply", "divide"):
        return log(value)
    return apply("add" if value.op == "multiply" else "subtract", *map(_logarithm, value.args))


def affine_parts(
    formulas: Iterable[Expr], variables: Sequence[Expr]
) -> tuple[list[Expr], list[list[Expr]]]:
    """The formulas where the variables are zero, and a row of slopes for each."""
    formulas = list(formulas)
    if not is_affine(formulas, variables):
        raise Uncovered("the model is not linear in its noise")
    return substitute(formulas, dict.fromkeys(variables, ZERO)), jacobian(formulas, variables)
