import ast
import operator
import random
from xml.etree import ElementTree

import pytest

from estimable.report.page.mathml import typeset

OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


def read(element):
    """MathML as a reader sees it, in Python's syntax: a row groups nothing by itself."""
    parts = [read(child) for child in element]
    match element.tag:
        case "mfrac":
            return "(({})/({}))".format(*parts)
        case "msup":
            return "{}**({})".format(*parts)
        case "msub":
            return "{}[{}]".format(*parts)
        case "msqrt":
            return f"sqrt({''.join(parts)})"
    return (element.text or "").replace("−", "-").replace("⋅", "*") + "".join(parts)


def shown(line):
    (markup,) = typeset(line)
    return read(ElementTree.fromstring(markup))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("x[t] = lambda * x[t-2] + sd_x * eps[t]  # why", "x[t]=λ*x[t-2]+sd[x]*ε[t]"),
        ("n_a[t] ~ Gamma(Beta, Omega)", "n[a,t]∼Gamma(Beta,Ω)"),
        ("d(S)/dt = -beta * S * I", "((dS)/(dt))=-β*S*I"),
        ("z[t] = where(a <= b, abs(a - b), sqrt(a))", "z[t]=where(a≤b,|a-b|,sqrt(a))"),
        ("z[t] = where(a < _b, (a^b)^c, (-a)^2)", "z[t]=where(a<_b,(a**(b))**(c),(-a)**(2))"),
        ("u[t] ~ C(v[t], tau, survival=true)", "u[t]∼C(v[t],τ,survival=true)"),
    ],
)
def test_notation(line, expected):
    assert shown(line) == expected


def formula(rng, depth):
    """A random formula with every bracket written, and its value."""
    if depth == 0:
        value = rng.randint(2, 9)
        return str(value), value
    (a, x), (b, y) = formula(rng, depth - 1), formula(rng, rng.randrange(depth))
    choices = [(f"({a}+{b})", x + y), (f"({a}-{b})", x - y), (f"({a}*{b})", x * y)]
    choices += [(f"(-{a})", -x), (f"({a}^2)", x**2)] + ([(f"({a}/{b})", x / y)] if y else [])
    return rng.choice(choices)


def value_of(node):
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -value_of(operand)
    return OPERATIONS[type(node.op)](value_of(node.left), value_of(node.right))


def test_dropping_brackets_never_changes_the_meaning():
    rng = random.Random(0)
    for _ in range(300):
        text, value = formula(rng, 4)
        seen = shown(f"z[t] = {text}").removeprefix("z[t]=")
        assert value_of(ast.parse(seen, mode="eval").body) == pytest.approx(value)


def test_a_line_that_does_not_parse_stays_text():
    assert typeset("\n# nothing\n<b>z</b>") == ["<code>&lt;b&gt;z&lt;/b&gt;</code>"]
