"""Expressions as a user would type them in a model file."""

import math

from estimable.symbolic.expression import Expr, walk

# How tightly a piece of text holds together.
_COMPARISON, _SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(6)

# The sign, how tightly it binds, and how tightly its left and right operands must.
_INFIX = {
    "less": (" < ", _COMPARISON, _SUM, _SUM),
    "less_equal": (" <= ", _COMPARISON, _SUM, _SUM),
    "equal": (" == ", _COMPARISON, _SUM, _SUM),
    "add": (" + ", _SUM, _SUM, _SUM),
    "subtract": (" - ", _SUM, _SUM, _PRODUCT),
    "multiply": (" * ", _PRODUCT, _PRODUCT, _PRODUCT),
    "divide": (" / ", _PRODUCT, _PRODUCT, _SIGNED),
    "power": ("^", _POWER, _ATOM, _POWER),
}

_Text = tuple[str, int]


def to_text(expr: Expr) -> str:
    """The expression with as few brackets as keep its meaning."""
    texts: dict[Expr, _Text] = {}
    for node in walk([expr]):
        texts[node] = _text(node, [texts[arg] for arg in node.args])
    return texts[expr][0]


def _text(node: Expr, args: list[_Text]) -> _Text:
    match node.op:
        case "number":
            size = abs(node.value)
            digits = "pi" if size == math.pi else _digits(size)
            return (f"-{digits}", _SIGNED) if node.value < 0 else (digits, _ATOM)
        case "symbol":
            name, lag = node.value
            return name + {None: "", 0: "[t]"}.get(lag, f"[t-{lag}]"), _ATOM
        case "negative":
            return f"-{_held(args[0], _PRODUCT)}", min(max(args[0][1], _PRODUCT), _SIGNED)
        case "multiply" if node.args[0] is node.args[1]:
            return f"{_held(args[0], _ATOM)}^2", _POWER
        case op if op in _INFIX:
            sign, binding, left, right = _INFIX[op]
            return _held(args[0], left) + sign + _held(args[1], right), binding
    return f"{node.op}({', '.join(text for text, _ in args)})", _ATOM


def _held(text: _Text, binding: int) -> str:
    return text[0] if text[1] >= binding else f"({text[0]})"


def _digits(size: float) -> str:
    """The shortest text that reads back as the same float."""
    short = f"{size:g}"
    text = short if float(short) == size else repr(size).removesuffix(".0")
    return text.replace("e+", "e").replace("e0", "e").replace("e-0", "e-")
