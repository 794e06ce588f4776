"""The mathematics of PEtab's tables and of SBML, as expressions. No text is run as code."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise

import libsbml

from estimable.errors import ModelError
from estimable.model.system import TIME
from estimable.readers.formulas.syntax import Call, Name, Node, parse_expression
from estimable.readers.formulas.translate import Scope
from estimable.spelling import suggestion
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    apply,
    exp,
    function,
    log,
    maximum,
    minimum,
    number,
    sqrt,
    substitute,
    symbol,
    total,
    where,
)


def named(name: str) -> Expr:
    """An identifier as written, before it is known to be a state, a constant or a parameter."""
    return symbol(name, "written")


def rate_of(name: str) -> Expr:
    return named(f"rateOf({name})")


def _truth(x: Expr) -> Expr:
    return x if x.op in ("less", "less_equal", "equal") else where(x, 1, 0)


def _chained(test: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    return lambda *sides: math.prod((test(*pair) for pair in pairwise(sides)), start=ONE)


def _piecewise(*parts: Expr) -> Expr:
    result = parts[-1] if len(parts) % 2 else number(math.nan)
    for value, test in reversed(list(zip(parts[::2], parts[1::2], strict=False))):
        result = where(test, value, result)
    return result


def _whole(x: Expr) -> Expr:
    return apply("sign", x) * apply("floor", absolute(x))


_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{
        name: (lambda op: lambda x: apply(op, x))(name)
        for name in ("exp", "sqrt", "abs", "sign", "floor", "sin", "cos", "tan", "sinh", "cosh")
    },
    "tanh": lambda x: apply("tanh", x),
    "arcsin": lambda x: apply("atan2", x, sqrt(1 - x * x)),
    "arccos": lambda x: apply("atan2", sqrt(1 - x * x), x),
    "arctan": lambda x: apply("atan", x),
    "arcsinh": lambda x: apply("asinh", x),
    "arccosh": lambda x: log(x + sqrt(x * x - 1)),
    "arctanh": lambda x: apply("atanh", x),
    "ln": lambda x: log(x),
    "log": lambda x, base=None: log(x) if base is None else log(x) / log(base),
    "log10": lambda x: log(x) / math.log(10),
    "log2": lambda x: log(x) / math.log(2),
    "pow": lambda x, power: x**power,
    "root": lambda degree, x: x ** (1 / degree),
    "ceiling": lambda x: -apply("floor", -x),
    "factorial": lambda x: exp(apply("log_gamma", x + 1)),
    "quotient": lambda a, b: _whole(a / b),
    "rem": lambda a, b: a - b * _whole(a / b),
    "min": lambda first, *others: reduce(minimum, others, first),
    "max": lambda first, *others: reduce(maximum, others, first),
    "piecewise": lambda first, *others: _piecewise(first, *others),
    "and": lambda *tests: math.prod(map(_truth, tests), start=ONE),
    "or": lambda *tests: 1 - math.prod((1 - _truth(test) for test in tests), start=ONE),
    "xor": lambda *tests: reduce(lambda a, b: where(b, 1 - a, a), tests, ZERO),
    "not": lambda test: 1 - _truth(test),
    "implies": lambda a, b: where(a, _truth(b), 1),
    "lt": _chained(lambda a, b: a < b),
    "leq": _chained(lambda a, b: a <= b),
    "gt": _chained(lambda a, b: a > b),
    "geq": _chained(lambda a, b: a >= b),
    "eq": _chained(function("equal")),
    "neq": lambda a, b: 1 - apply("equal", a, b),
    "plus": lambda *terms: total(terms),
    "minus": lambda a, b=None: -a if b is None else a - b,
    "times": lambda *factors: math.prod(factors, start=ONE),
    "divide": lambda a, b: a / b,
}


def _add_reciprocal(name: str, plain: str) -> None:
    _FUNCTIONS[name] = lambda x: 1 / _FUNCTIONS[plain](x)
    _FUNCTIONS[f"arc{name}"] = lambda x: _FUNCTIONS[f"arc{plain}"](1 / x)


for _name, _plain in {"sec": "cos", "csc": "sin", "cot": "tan"}.items():
    _add_reciprocal(_name, _plain)
    _add_reciprocal(f"{_name}h", f"{_plain}h")


def _called(name: str, arguments: Sequence[Expr]) -> Expr:
    if name not in _FUNCTIONS:
        raise ModelError(f"The function '{name}' is not supported.", suggestion(name, _FUNCTIONS))
    try:
        inspect.signature(_FUNCTIONS[name]).bind(*arguments)
    except TypeError:
        raise ModelError(f"'{name}' cannot take {len(arguments)} arguments.") from None
    return _FUNCTIONS[name](*arguments)


class _Written(Scope):
    """The product's own parser, with PEtab's names."""

    def translate(self, node: Node) -> Expr:
        match node:
            case Name(name, None):
                return _WORDS.get(name.lower()) or named(name)
            case Call(name, arguments, ()):
                return _called(name, [self.translate(argument) for argument in arguments])
        return super().translate(node)


_WORDS = {"true": ONE, "false": ZERO, "inf": number(math.inf)}


def from_text(text: str) -> Expr:
    return _Written({}).translate(parse_expression(text, logic=True))


_LEAVES = {
    libsbml.AST_NAME_TIME: TIME,
    libsbml.AST_NAME_AVOGADRO: number(6.02214179e23),  # the value that SBML fixes
    libsbml.AST_CONSTANT_E: number(math.e),
    libsbml.AST_CONSTANT_PI: number(math.pi),
    libsbml.AST_CONSTANT_TRUE: ONE,
    libsbml.AST_CONSTANT_FALSE: ZERO,
}
_OPERATORS = {
    libsbml.AST_PLUS: "plus",
    libsbml.AST_MINUS: "minus",
    libsbml.AST_TIMES: "times",
    libsbml.AST_DIVIDE: "divide",
    libsbml.AST_POWER: "pow",
    libsbml.AST_FUNCTION_POWER: "pow",
    libsbml.AST_FUNCTION_DELAY: "delay",
}


class MathML:
    """Translates the formulas of one SBML model, which may call its function definitions."""

    def __init__(self, definitions: Mapping[str, libsbml.FunctionDefinition]) -> None:
        self._definitions = definitions
        self._bodies: dict[str, Expr | None] = {}

    def __call__(self, node: libsbml.ASTNode | None) -> Expr:
        if node is None:
            raise ModelError("A formula is missing here.")
        if (kind := node.getType()) in _LEAVES:
            return _LEAVES[kind]
        if node.isNumber():
            return number(node.getValue())
        if kind == libsbml.AST_NAME:
            return named(node.getName())
        if kind == libsbml.AST_FUNCTION_RATE_OF:
            return rate_of(node.getChild(0).getName())
        arguments = [self(node.getChild(i)) for i in range(node.getNumChildren())]
        if kind == libsbml.AST_FUNCTION:
            return self._defined(node.getName(), arguments)
        if kind == libsbml.AST_FUNCTION_LOG:  # MathML puts the base first
            arguments.reverse()
        return _called(_OPERATORS.get(kind) or node.getName(), arguments)

    def _defined(self, name: str, arguments: Sequence[Expr]) -> Expr:
        definition = self._definitions.get(name)
        if definition is None or definition.getNumArguments() != len(arguments):
            raise ModelError(f"No function '{name}' of {len(arguments)} arguments is defined.")
        if name not in self._bodies:
            self._bodies[name] = None
            self._bodies[name] = self(definition.getBody())
        if (body := self._bodies[name]) is None:
            raise ModelError(f"The function '{name}' is defined in terms of itself.")
        slots = {named(definition.getArgument(i).getName()): x for i, x in enumerate(arguments)}
        return substitute([body], slots)[0]
