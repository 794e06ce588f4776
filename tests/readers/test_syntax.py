import math
import random

import pytest

from estimable import ModelError
from estimable.readers.formulas.syntax import (
    Call,
    Name,
    Number,
    Statement,
    parse_expression,
    parse_statement,
)
from estimable.readers.formulas.translate import expression
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol

a, b, c = 0.3, 1.7, 2.5


def value(text, **names):
    names = names or {"a": a, "b": b, "c": c}
    return evaluate([expression(text, names)], {symbol(k): v for k, v in names.items()})[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - c", a - b - c),
        ("a / b / c", a / b / c),
        ("a / b * c", a / b * c),
        ("a / -b * c", a / -b * c),
        ("-b^2", -(b**2)),
        ("c^b^a", c ** (b**a)),
        ("c**-b * a", c**-b * a),
        ("- - a + +b", a + b),
        ("1e-3 + .5 + 2. + 1E+2", 102.501),
        ("a − b × c – a·b ÷ c", a - b * c - a * b / c),
        ("b² + c⁻¹ + 1e−2", b**2 + 1 / c + 0.01),
        ("\ta\u00a0*\u2009( b\u200b+c )  # note", a * (b + c)),
        ("where(a < b ≤ c, 1, 2) + where(a < c < b, 10, 20)", 21),
        ("where(a == a, 1, 0) + (a != b) + (a >= b) + (c > b)", 3),
        ("min(c, b, a) + max(a, b)", a + b),
        ("atan2(x=a, y=b)", math.atan2(b, a)),
        ("pi + π", 2 * math.pi),
        ("Phi(a)", (1 + math.erf(a / math.sqrt(2))) / 2),
        ("logit(a) + logistic(b)", math.log(a / (1 - a)) + 1 / (1 + math.exp(-b))),
    ],
)
def test_formulas_mean_what_they_do_on_paper(text, expected):
    assert value(text) == pytest.approx(expected, rel=1e-14)


def test_printed_trees_are_read_back_with_the_usual_precedence():
    rng = random.Random(1)
    operations = {"+": (1, float.__add__), "-": (1, float.__sub__), "*": (2, float.__mul__)}

    def tree(depth):
        if depth == 0:
            leaf = rng.uniform(0.5, 2)
            return repr(leaf), leaf, 3
        sign = rng.choice(list(operations))
        rank, operation = operations[sign]
        (left, x, left_rank), (right, y, right_rank) = (tree(rng.randrange(depth)) for _ in "lr")
        left = f"({left})" if left_rank < rank else left
        right = f"({right})" if right_rank <= rank else right
        return f"{left}{sign}{right}", operation(x, y), rank

    for _ in range(200):
        text, expected, _ = tree(6)
        assert value(text) == expected


@pytest.mark.parametrize("name", ["lambda", "yield", "I", "E", "σ", "θ̂", "x₀", "pi", "exp", "if"])
def test_any_name_works_and_shadows_a_built_in_one(name):
    assert value(f"{name} * exp(0)", **{name: 7.0}) == 7


def test_letters_that_look_alike_match_unless_both_are_declared():
    micro, mu = "\u00b5", "\u03bc"
    assert value(micro, **{mu: 2.0}) == 2
    assert value(f"{micro} - {mu}", **{mu: 2.0, micro: 5.0}) == 3


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (" x [ t ]=x[ t − 12 ]", Statement("=", "x", Name("x", 12))),
        ("d ( S ) / dt = I", Statement("d/dt", "S", Name("I"))),
        ("dS/dt = I", Statement("d/dt", "S", Name("I"))),
        ("d[t] = d[t-1]", Statement("=", "d", Name("d", 1))),
        (
            "y[t] ∼ F(m, sd=2)",
            Statement("~", "y", Call("F", (Name("m"),), (("sd", Number(2, "2")),))),
        ),
    ],
)
def test_statements(line, expected):
    assert parse_statement(line) == expected


@pytest.mark.parametrize(
    "text",
    ["(" * 65 + "a" + ")" * 65, "-" * 500 + "a", "a^" * 500 + "a", "a+" * 500 + "a", "a" * 30_000],
)
def test_oversized_formulas_meet_a_limit(text):
    with pytest.raises(ModelError, match="limit"):
        parse_expression(text)


def test_formulas_at_the_limits_are_read():
    assert value("+".join(["a"] * 299)) == pytest.approx(299 * a)
    assert value("0+1*abs(" * 63 + "a" + ")" * 63) == a


@pytest.mark.parametrize(
    "text", ["__import__('os')", "a.real", "[a for a in b]", "lambda: a", "open(a)"]
)
def test_python_is_not_a_formula(text):
    with pytest.raises(ModelError):
        value(text)
