"""From a syntax tree to an expression: what each function and each name means."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from estimable.errors import ModelError
from estimable.model.distributions import DISTRIBUTIONS, find
from estimable.model.system import Distribution
from estimable.readers.formulas.syntax import (
    Binary,
    Call,
    Comparison,
    Name,
    Negation,
    Node,
    Number,
    parse_expression,
)
from estimable.spelling import declared, plain, suggestion
from estimable.symbolic.expression import ONE, Expr, apply, number, symbol
from estimable.symbolic.special import pick

# Each function's arguments. `min` and `max` also take more, as do those that end in "...".
FUNCTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["exp", "expm1", "log", "log1p", "sqrt", "abs", "logistic", "logit"], ("x",)),
    **dict.fromkeys(["sin", "cos", "tan", "atan", "sinh", "cosh", "tanh"], ("x",)),
    **dict.fromkeys(["asinh", "atanh", "Phi", "Phi_inv"], ("x",)),
    "atan2": ("y", "x"),
    "min": ("a", "b"),
    "max": ("a", "b"),
    "where": ("condition", "a", "b"),
    "pick": ("index", "first", "..."),
}
_ELSEWHERE = {
    "ln": "log",
    "expit": "logistic",
    "sigmoid": "logistic",
    "plogis": "logistic",
    "inv_logit": "logistic",
    "pnorm": "Phi",
    "qnorm": "Phi_inv",
    "ifelse": "where",
    "if": "where",
}
_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power"}
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "<": lambda a, b: a < b,
    "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b,
    ">=": lambda a, b: a >= b,
    "==": lambda a, b: apply("equal", a, b),
    "!=": lambda a, b: 1 - apply("equal", a, b),
}
_PI = {"pi": number(math.pi), "π": number(math.pi)}


@dataclass(frozen=True)
class Scope:
    """The names that a formula may use."""

    bare: Mapping[str, Expr]  # what each name means without an index
    indexed: Collection[str] = ()  # the names that take [t] and [t-k]
    # Names that exist but have no place here, each with the reason.
    barred: Mapping[str, str] = field(default_factory=dict)
    advice: str | None = None  # for an unknown name that resembles none
    unindexed: str | None = None  # the fix for an index on a name that takes none here
    differentials: Mapping[str, Expr] | None = None  # what d(name) means

    def parse(self, text: str) -> Expr:
        return self.translate(parse_expression(text))

    def translate(self, node: Node) -> Expr:
        match node:
            case Number(value):
                return number(value)
            case Name():
                return self._name(node)
            case Negation(operand):
                return -self.translate(operand)
            case Binary(operator, left, right):
                return apply(_ARITHMETIC[operator], self.translate(left), self.translate(right))
            case Comparison(operators, operands):
                sides = [self.translate(operand) for operand in operands]
                tests = map(
                    lambda op, a, b: _COMPARISONS[op](a, b),
                    operators,
                    sides,
                    sides[1:],
                    strict=False,
                )
                return math.prod(tests, start=ONE)
        return self._call(node)

    def distribution(self, node: Node) -> tuple[Distribution, tuple[Expr, ...]]:
        """The distribution that a formula such as Normal(0, sd=2) names, and its arguments."""
        if not isinstance(node, Call):
            raise ModelError(
                "A single distribution is expected here.",
                "Write, for example, Normal(mean, sd), with all arithmetic inside the brackets.",
            )
        switches = {key: _switch(value) for key, value in node.keywords}
        options = {key: value for key, value in switches.items() if value is not None}
        found = find(node.name, options)
        keywords = [(key, value) for key, value in node.keywords if key not in options]
        nodes = _bind(node.name, found.arguments, node.arguments, keywords)
        return found, tuple(map(self.translate, nodes))

    def _known(self) -> list[str]:
        return list(dict.fromkeys([*self.bare, *self.indexed, *self.barred]))

    def _name(self, node: Name) -> Expr:
        is_exact = node.name in self.bare or node.name in self.indexed
        name = node.name if is_exact else declared(node.name, self._known())
        if name is None:
            if node.lag is None and plain(node.name) in _PI:
                return _PI["pi"]
            if node.name in FUNCTIONS:
                raise ModelError(f"'{node.name}' is a function.", f"Write {node.name}(...).")
            fix = suggestion(node.name, self._known(), self.advice)
            raise ModelError(f"Unknown name '{node.name}'.", fix)
        if node.lag is None and name in self.bare:
            return self.bare[name]
        if node.lag is not None and name in self.indexed:
            return symbol(name, node.lag)
        if name in self.bare:
            fix = self.unindexed if name in self.barred else None
            fix = fix or f"Write {name} without [...]."
            raise ModelError(f"'{name}' takes no index here.", fix)
        if name in self.indexed:
            raise ModelError(f"'{name}' needs an index.", f"Write {name}[t] or {name}[t-1].")
        raise ModelError(f"'{name}' cannot be used here.", self.barred[name])

    def _call(self, call: Call) -> Expr:
        name = {"Φ": "Phi"}.get(plain(call.name), plain(call.name))
        if name == "d" and self.differentials is not None:
            return self._differential(call, self.differentials)
        if name not in FUNCTIONS:
            raise self._not_a_function(call.name)
        if name in ("min", "max") and len(call.arguments) > 2 and not call.keywords:
            return reduce(lambda a, b: apply(name, a, b), map(self.translate, call.arguments))
        nodes = _bind(name, FUNCTIONS[name], call.arguments, call.keywords)
        arguments = list(map(self.translate, nodes))
        return pick(*arguments) if name == "pick" else apply(name, *arguments)

    def _differential(self, call: Call, known: Mapping[str, Expr]) -> Expr:
        match call:
            case Call(_, (Name(written, None),), ()) if name := declared(written, known):
                return known[name]
        fix = 'List the Brownian motion as noise = ["W"], and write d(W).'
        raise ModelError("On the right side, d(...) takes one of the names in noise.", fix)

    def _not_a_function(self, name: str) -> ModelError:
        if name in self.indexed:
            fix = f"An index takes square brackets: {name}[t]."
            return ModelError(f"'{name}' is not a function.", fix)
        if name in self._known():
            return ModelError(f"'{name}' is not a function.", f"To multiply, write {name} * (...).")
        if name in DISTRIBUTIONS:
            fix = f"Draw from it on a line of its own, with ~: x[t] ~ {name}(...)."
            return ModelError(f"'{name}' is a distribution, not a function.", fix)
        listing = f"The functions are: {', '.join(FUNCTIONS)}."
        meant = suggestion(_ELSEWHERE.get(name, name), FUNCTIONS, listing)
        return ModelError(f"Unknown function '{name}'.", meant)


def expression(text: str, names: Iterable[str]) -> Expr:
    """A formula over these parameters and constants, each as `symbol(name)`."""
    return Scope({name: symbol(name) for name in names}).parse(text)


def _switch(node: Node) -> bool | None:
    if isinstance(node, Name) and node.lag is None:
        return {"true": True, "false": False}.get(node.name.lower())
    return None


def _bind(
    name: str, expected: Sequence[str], given: Sequence[Node], keywords: Sequence[tuple[str, Node]]
) -> list[Node]:
    """The arguments of a call, in the order of `expected`."""
    usage = f"Write {name}({', '.join(expected)})."
    if expected[-1] == "...":
        if keywords or len(given) < len(expected) - 1:
            raise ModelError(f"{name} takes a plain list of values.", usage)
        return list(given)
    bound = dict(zip(expected, given, strict=False))
    for key, value in keywords:
        if key not in expected:
            raise ModelError(f"{name} has no argument '{key}'.", usage)
        if key in bound:
            raise ModelError(f"The argument '{key}' of {name} is given twice.", usage)
        bound[key] = value
    count = len(given) + len(keywords)
    if count != len(expected):
        plural = "s" * (len(expected) > 1)
        raise ModelError(f"{name} takes {len(expected)} argument{plural}, not {count}.", usage)
    return [bound[key] for key in expected]
