"""Numbers modulo a random prime that carry their derivatives, with exponentials and logarithms.

A number is an array of shape (lanes, 2 + directions). Each lane is a random point. Column 0 is the
value, column 1 its slope as everything random moves at once, and the rest are its derivatives.

An exponential or logarithm gets a random value and its true derivative. That ignores identities,
which can only overstate a rank. By Ax's theorem (1971) there are none to ignore unless the slopes
of the exponents are linearly dependent over the rationals. With more lanes than exponents, column
1 shows every such dependence, and the identity is then imposed.
"""

import math
from fractions import Fraction
from random import Random

import numpy as np

from estimable.diagnosis.structure.modular import Residues, Span, identity, random_prime, zeros

# A new exponential is this power of a random number, so that it has its simple roots.
_ROOTS = 720
_LARGEST_POWER = 10**6  # in an identity; a larger one is a chance remainder
# Literals are read as the decimal or the simple fraction from which they differ only by rounding.
_DIGITS, _DENOMINATOR, _ROUNDING = 12, 10**5, 1e-15
_CALL, _INVERSE = 20, 60  # the cost of an array operation itself and of an inverse, in products


class Uncovered(Exception):
    """The method does not cover this model, or would take too long."""


class Singular(Exception):
    """A division by zero or a logarithm of zero: the model is not smooth at this point."""


class Field:
    def __init__(self, bits: int, lanes: int, budget: int) -> None:
        """`budget` is the number of multiplications after which to give up."""
        self.random = Random(bits)
        self.prime = random_prime(bits, self.random)
        self.lanes, self.budget = lanes, budget
        self.plain_numbers = True  # no literal such as pi, whose identities rounding has lost
        self._independent = True  # no value of a function was drawn that may be tied to others
        self.degree = 1  # of any function's value, in the values that it was made of
        self._values: dict[tuple[object, ...], Residues] = {}
        self._pairs: list[tuple[Residues, Residues]] = []  # (u, exp(u)), the u independent
        self._slopes = Span(2 * lanes, self.prime)  # of each u, beside a record of which it is

    @property
    def faithful(self) -> bool:
        """Whether no identity can have been ignored."""
        return self.plain_numbers and self._independent

    @property
    def functions(self) -> int:
        """How many different values of functions were asked for."""
        return len(self._values)

    @property
    def i(self) -> int:
        """A square root of -1."""
        return pow(2, self.prime // 4, self.prime)

    def spend(self, multiplications: int) -> None:
        self.budget -= multiplications + _CALL
        if self.budget < 0:
            raise Uncovered("the model is too large")

    def draw(self, *shape: int) -> Residues:
        draws = [self.random.randrange(1, self.prime) for _ in range(math.prod(shape))]
        return np.array(draws, dtype=object).reshape(shape)

    def literal(self, number: float) -> int:
        if not math.isfinite(number):
            raise Singular
        simple = Fraction(f"{number:.{_DIGITS}g}"), Fraction(number).limit_denominator(_DENOMINATOR)
        close = [each for each in simple if math.isclose(each, number, rel_tol=_ROUNDING)]
        self.plain_numbers &= bool(close)
        fraction = close[0] if close else Fraction(number)
        return fraction.numerator * pow(fraction.denominator, -1, self.prime) % self.prime

    def multiply(self, a: Residues, b: Residues) -> Residues:
        self.spend(2 * a.size)
        product = a[:, :1] * b + b[:, :1] * a
        product[:, 0] //= 2
        return product % self.prime

    def invert(self, a: Residues) -> Residues:
        inverse = self._power(a[:, 0], -1)
        return self._chain(inverse, -inverse * inverse % self.prime, a)

    def function(self, op: str, a: Residues, slope: Residues | None) -> Residues:
        """`slope` is the function's derivative at `a`, or None for the exponential."""
        a = a % self.prime
        key = op, *a[:, 0]
        if key not in self._values:
            if slope is None:
                self._values[key] = self._exponential(a[:, 0], a[:, 1])
            elif op == "log":
                self._values[key] = self._logarithm(a[:, 0], a[:, 1] * slope[:, 0] % self.prime)
            else:
                self._values[key] = self._unfaithful()
        value = self._values[key]
        return self._chain(value, value if slope is None else slope[:, 0], a)

    def _chain(self, value: Residues, slope: Residues, a: Residues) -> Residues:
        self.spend(a.size)
        result = slope[:, None] * a % self.prime
        result[:, 0] = value
        return result

    def _exponential(self, u: Residues, slope: Residues) -> Residues:
        if known := self._known_pair(slope):
            return known[1] if np.array_equal(known[0], u) else self._unfaithful()
        share, root = pow(_ROOTS, -1, self.prime), self.draw(self.lanes)
        self._add_pair(u * share, root, slope * share)
        self.degree = max(self.degree, _ROOTS)
        return self._power(root, _ROOTS)

    def _logarithm(self, x: Residues, slope: Residues) -> Residues:
        if known := self._known_pair(slope):
            return known[0] if np.array_equal(known[1], x) else self._unfaithful()
        u = self.draw(self.lanes)
        self._add_pair(u, x, slope)
        return u

    def _known_pair(self, slope: Residues) -> tuple[Residues, Residues] | None:
        """The u with this slope and its exp(u), if earlier ones add up to it in whole multiples."""
        self.spend(self.lanes * len(self._pairs))
        rest, record = np.split(self._slopes.remainder(np.append(slope, zeros(self.lanes))), 2)
        half = self.prime // 2
        powers = [(half - weight) % self.prime - half for weight in record]
        if rest.any() or max(map(abs, powers)) > _LARGEST_POWER:
            return None
        u, value = zeros(self.lanes), zeros(self.lanes) + 1
        for power, (exponent, exponential) in zip(powers, self._pairs, strict=False):
            if power:
                u, value = u + power * exponent, value * self._power(exponential, power)
        self.degree = max(self.degree, sum(map(abs, powers)))
        return u % self.prime, value % self.prime

    def _add_pair(self, u: Residues, value: Residues, slope: Residues) -> None:
        count = len(self._pairs)
        if self._slopes.remainder(np.append(slope, zeros(self.lanes)))[: self.lanes].any():
            self._slopes.add([np.append(slope, identity(self.lanes)[count])])
            self._pairs.append((u, value))
        else:
            self._independent = False

    def _unfaithful(self) -> Residues:
        self._independent = False
        return self.draw(self.lanes)

    def _power(self, values: Residues, exponent: int) -> Residues:
        self.spend(self.lanes * (exponent.bit_length() + _INVERSE * (exponent < 0)))
        try:
            return np.array([pow(value, exponent, self.prime) for value in values], dtype=object)
        except ValueError:
            raise Singular from None
