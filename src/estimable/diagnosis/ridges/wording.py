"""A relation as a formula with round numbers."""

import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from estimable.diagnosis.ridges.sample import Array
from estimable.diagnosis.ridges.terms import LOGARITHM, Indices, Terms
from estimable.symbolic.expression import ONE, ZERO, Expr, apply, exp, sqrt, walk
from estimable.symbolic.printing import to_text

Weight = Fraction | float

_RATIOS = {Fraction(n) for n in range(1, 13)} | {Fraction(3, 2), Fraction(4, 3), Fraction(5, 2)}
_RATIOS |= {Fraction(10**power) for power in range(19)}
_TIDY = sorted(_RATIOS | {1 / ratio for ratio in _RATIOS})
_LOG_TIDY = np.log([float(ratio) for ratio in _TIDY])

_TIDY_COST, _DECIMAL_COST, _DIGIT_COST = 2.5, 4.0, 0.6
_SHORT, _MOST_DIGITS = 3, 9
# On a rougher walk, a number that is free to fit would pass off one curve as another.
_DECIMAL_SLACK = 1e-5


def weight_costs(weights: Array, slack: float) -> Array:
    """What the numbers add to the cost of each relation; infinite where they cannot be trusted."""
    ratios = weights / weights[..., :1]
    nearest, tidy = _nearest_tidy(ratios, slack)
    digits = np.minimum(_digits(ratios, slack), _digits(1 / ratios, slack))
    decimal = _DECIMAL_COST + _DIGIT_COST * digits if slack < _DECIMAL_SLACK else np.inf
    return np.where(tidy, _TIDY_COST * (_LOG_TIDY[nearest] != 0), decimal).sum(axis=-1)


def formulas(terms: Terms, rows: Indices, weights: Array, slack: float) -> Iterator[Expr]:
    """Ways to write one relation, the most readable first."""
    ratios = weights / weights[0]
    nearest, tidy = _nearest_tidy(ratios, slack)
    # Parameters come in the user's order, and a product's powers before its exponential.
    order = np.lexsort([terms.uses[rows].argmax(axis=1), ~terms.logged[rows]])
    forms, logged = [terms.form(row) for row in rows[order]], int(terms.logged[rows].sum())
    if tidy.all():
        exact = [_TIDY[nearest[i]] * int(np.sign(ratios[i])) for i in order]
        bare = bool(np.all(terms.shape[rows] == LOGARITHM))
        for unit in _units(exact, logged, bare):
            yield _formula(forms, [weight / unit for weight in exact], logged)
    # The weight that is to be 1 is the one that leaves the others shortest.
    choices = ratios[order] / ratios[order[: logged or None], None]
    best = choices[_digits(choices, slack).sum(axis=1).argmin()]
    length = _digits(best, slack).max()
    # A long number may be the estimable value itself: a / (b + 3) = k also keeps a - k * b at 3k.
    if len(rows) == 2 and not logged:
        offsets = -(best @ terms.level[rows[order]]) / best
        most = _SHORT if tidy.all() else min(int(length) - 1, _SHORT)
        for below, offset in enumerate(offsets):
            if abs(offset) > 0 and _digits(offset, slack) <= most:
                shift = _rounded(abs(offset), _SHORT)
                base = forms[below] + shift if offset > 0 else forms[below] - shift
                above = forms[1 - below]
                is_reciprocal = above.op == "divide" and above.args[0] is ONE
                yield above.args[1] * base if is_reciprocal else above / base
    if not tidy.all() and (length <= _SHORT or logged in (0, len(rows))):
        for digits in range(1, _MOST_DIGITS + 1):
            yield _formula(forms, [_rounded(ratio, digits) for ratio in best], logged)


def plainly(formula: Expr) -> str:
    """As text, with 2 * a for a / 0.5 and for a * 2."""
    new: dict[Expr, Expr] = {}
    for node in walk([formula]):
        args = [new[arg] for arg in node.args]
        match node.op, [arg.op == "number" for arg in args]:
            case "divide", [False, True] if args[1].value and _is_short(
                1 / args[1].value, args[1].value
            ):
                new[node] = _rounded(1 / args[1].value, _MOST_DIGITS) * args[0]
            case "multiply", [False, True]:
                new[node] = args[1] * args[0]
            case _:
                new[node] = apply(node.op, *args) if args else node
    return to_text(new[formula])


def _is_short(number: float, reciprocal: float) -> bool:
    """Whether it is above 1, and takes no more digits than its reciprocal or than a short one."""
    own, other = _digits(np.array([number, reciprocal]), 1e-12)
    return abs(number) > 1 and own <= max(other, _SHORT) and own <= _MOST_DIGITS


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _digits(numbers: Array, slack: float) -> Indices:
    """How many significant digits it takes to write each number within the slack."""
    leading = np.abs(numbers) / 10 ** np.floor(np.log10(np.abs(numbers)))
    rounded = np.array([leading.round(places) for places in range(_MOST_DIGITS)])
    return 1 + np.sum(np.abs(rounded - leading) > slack * leading, axis=0)


def _nearest_tidy(ratios: Array, slack: float) -> tuple[Indices, NDArray[np.bool_]]:
    logs = np.log(np.abs(ratios))
    nearest = np.searchsorted((_LOG_TIDY[1:] + _LOG_TIDY[:-1]) / 2, logs)
    return nearest, np.abs(logs - _LOG_TIDY[nearest]) <= 4 * slack


def _units(weights: Sequence[Fraction], logged: int, bare: bool) -> list[Fraction]:
    """What to divide the weights by: to leave whole numbers, or no power above the first."""
    leading = weights[:logged] or weights
    whole = Fraction(
        math.gcd(*(weight.numerator for weight in leading)),
        math.lcm(*(weight.denominator for weight in leading)),
    )
    whole *= 1 if leading[0] > 0 else -1
    return [whole] if bare or not logged else [max(leading, key=abs), whole]


def _formula(forms: Sequence[Expr], weights: Sequence[Weight], logged: int) -> Expr:
    """The weighted sum or, where the first terms are logarithms, its exponential."""
    weighted = list(zip(forms, weights, strict=True))
    total = ZERO
    for form, weight in weighted[logged:]:
        total = total + _times(form, weight) if weight > 0 else total - _times(form, -weight)
    if not logged:
        return total
    above = [_power(form, weight) for form, weight in weighted[:logged] if weight > 0]
    below = [_power(form, -weight) for form, weight in weighted[:logged] if weight < 0]
    return reduce(operator.mul, above) * exp(total) / reduce(operator.mul, below, ONE)


def _times(form: Expr, weight: Weight) -> Expr:
    if isinstance(weight, float):
        return weight * form
    return weight.numerator * form / weight.denominator


def _power(form: Expr, exponent: Weight) -> Expr:
    return sqrt(form) if exponent == 0.5 else form ** float(exponent)
