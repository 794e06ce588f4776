import math

import numpy as np
import pytest

from estimable.readers.model import Model
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import apply, exp, number, symbol, where
from estimable.symbolic.printing import to_text

A, B, C = map(symbol, "abc")


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (A * exp(B / 2), "a * exp(b / 2)"),
        (A + (B - C), "a + b - c"),
        (A - (B + C), "a - (b + c)"),
        (A / (B * C), "a / (b * c)"),
        (A / B**2, "a / b^2"),
        (-(A**2), "-a^2"),
        ((-A) ** 2, "(-a)^2"),
        ((A**B) ** C, "(a^b)^c"),
        (A ** (B**C), "a^b^c"),
        (number(-2) ** A, "(-2)^a"),
        (A / -(B * C), "a / (-b * c)"),
        (apply("sin", math.pi * A / 2), "sin(pi * a / 2)"),
        (1e-9 * A + 1e9 * B + 1234567.0, "1e-9 * a + 1e9 * b + 1234567"),
        (where(symbol("x", 0) < symbol("x", 2), A, 0), "where(x[t] < x[t-2], a, 0)"),
    ],
)
def test_text(expr, text):
    assert to_text(expr) == text


def test_random_expressions_read_back_with_the_same_value():
    rng = np.random.default_rng(0)

    def grow(depth):
        if depth == 0:
            return [A, B, C, A, B, number(-2), number(1 / 3)][rng.integers(7)]
        op = rng.choice(["add", "subtract", "multiply", "divide", "power", "negative"])
        return apply(str(op), *(grow(rng.integers(depth)) for _ in range(1 + (op != "negative"))))

    exprs = [grow(5) for _ in range(400)]
    values = {A: 1.3, B: 0.7, C: 2.0}
    exprs = [e for e, value in zip(exprs, evaluate(exprs, values), strict=True) if abs(value) < 1e9]
    model = Model(
        observed=["z"],
        equations="z[t] ~ Normal(a + b, c)",
        parameters={name.value[0]: value for name, value in values.items()},
        derived={f"d{i}": f"a + ({to_text(expr)})" for i, expr in enumerate(exprs)},
    )
    read = evaluate(model.structure.derived.values(), values)
    assert read == pytest.approx(evaluate([A + expr for expr in exprs], values), rel=1e-12)
