"""Equations as MathML, which browsers typeset with no script and no download."""

import unicodedata
from collections.abc import Iterable

from markupsafe import Markup

from estimable.errors import ModelError
from estimable.readers.formulas import syntax
from estimable.readers.formulas.syntax import Binary, Call, Comparison, Name, Negation, Node, Number
from estimable.report.words import plain

_LETTERS = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
# Only the capitals that do not look like Latin ones.
_CAPITALS = {name.title(): s.upper() for name, s in _LETTERS.items() if s in "γδθλξπσφψω"}
_GREEK = _LETTERS | _CAPITALS | {"eps": "ε"}
_SIGNS = {"-": "−", "*": "⋅", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "~": "∼"}
# How tightly a typeset piece holds together. A looser piece inside a tighter one needs brackets.
_COMPARISON, _SUM, _SIGNED, _PRODUCT, _FRACTION, _ATOM = range(6)


def typeset(source: str) -> list[Markup]:
    """One element for each equation."""
    lines = []
    for line in source.split("\n"):
        try:
            if not syntax.is_blank(line):
                lines.append(_statement(syntax.parse_statement(line)))
        except ModelError, RecursionError:  # a report can outlive the syntax it was written in
            lines.append(Markup("<code>{}</code>").format(plain(line)))
    return lines


def _tag(name: str, *children: str) -> Markup:
    """Children that are not yet markup are escaped."""
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(children))


def _sign(text: str) -> Markup:
    return _tag("mo", _SIGNS.get(text, text))


def _fenced(inner: Markup, left: str = "(", right: str = ")") -> Markup:
    return _tag("mrow", _sign(left), inner, _sign(right))


def _commas(items: Iterable[Markup]) -> Markup:
    return _tag("mrow", _sign(",").join(items))


def _word(text: str) -> Markup:
    return _tag("mn" if text.isdecimal() else "mi", _GREEK.get(text, text))


def _name(name: str, lag: int | None = None) -> Markup:
    parts = name.split("_")
    base, *below = map(_word, parts if all(parts) else [name])
    if lag is not None:
        below.append(_word("t") + (_sign("-") + _word(str(lag)) if lag else ""))
    return _tag("msub", base, _commas(below)) if below else base


def _statement(statement: syntax.Statement) -> Markup:
    d = Markup('<mi mathvariant="normal">d</mi>')
    if statement.kind == "d":
        left = d + _name(statement.name) + _sign("=")
    elif statement.kind == "d/dt":
        rate = _tag("mfrac", _tag("mrow", d, _name(statement.name)), _tag("mrow", d, _word("t")))
        left = rate + _sign("=")
    else:
        left = _name(statement.name, None if statement.lasting else 0) + _sign(statement.kind)
    return Markup('<math displaystyle="true">{}{}</math>').format(left, _at(statement.right))


def _at(node: Node, least: int = _COMPARISON) -> Markup:
    markup, tightness = _piece(node)
    return markup if tightness >= least else _fenced(markup)


def _piece(node: Node) -> tuple[Markup, int]:
    match node:
        case Number(_, text):
            return _tag("mn", text), _ATOM
        case Name(name, lag):
            return _name(name, lag), _ATOM
        case Negation(operand):
            return _tag("mrow", _sign("-"), _at(operand, _PRODUCT)), _SIGNED
        case Binary("/", left, right):
            return _tag("mfrac", _tag("mrow", _at(left)), _tag("mrow", _at(right))), _FRACTION
        case Binary("^", left, right):
            return _tag("msup", _at(left, _ATOM), _tag("mrow", _at(right))), _FRACTION
        case Binary("*", left, right):
            start, tightness = _piece(left)
            if tightness < _SIGNED:
                start, tightness = _fenced(start), _ATOM
            return start + _sign("*") + _at(right, _PRODUCT), min(tightness, _PRODUCT)
        case Binary(operator, left, right):
            return _at(left, _SUM) + _sign(operator) + _at(right, _PRODUCT), _SUM
        case Comparison(operators, (first, *rest)):
            tail = (_sign(sign) + _at(n, _SUM) for sign, n in zip(operators, rest, strict=True))
            return _tag("mrow", _at(first, _SUM), *tail), _COMPARISON
        case Call("sqrt", (inner,), ()):
            return _tag("msqrt", _at(inner)), _FRACTION
        case Call("d", (Name(name, None),), ()):
            return _tag("mrow", Markup('<mi mathvariant="normal">d</mi>'), _name(name)), _ATOM
        case Call("abs", (inner,), ()):
            return _fenced(_at(inner), "|", "|"), _ATOM
    assert isinstance(node, Call)
    arguments = [_at(argument) for argument in node.arguments]
    arguments += [_tag("mi", key) + _sign("=") + _at(value) for key, value in node.keywords]
    # The Gamma distribution keeps its name: Γ would read as the gamma function.
    function = _tag("mi", "Φ" if node.name == "Phi" else node.name)
    return _tag("mrow", function, _fenced(_commas(arguments))), _ATOM
