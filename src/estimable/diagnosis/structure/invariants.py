"""Formulas of the parameters that no flat direction changes, tested and found exactly."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, combinations_with_replacement, islice
from math import comb

import numpy as np

from estimable.diagnosis.structure.elementary import elementary, unguarded
from estimable.diagnosis.structure.exact import Exact
from estimable.diagnosis.structure.field import Singular, Uncovered
from estimable.diagnosis.structure.modular import Residues, Span
from estimable.diagnosis.structure.series import Formulas
from estimable.symbolic.expression import ZERO, Expr, number, substitute, symbol, walk

_MOST_PRODUCTS = 500  # all pairs of them are tried
_HIGHEST_DEGREE = 4
_MOST_CANDIDATES = 2000


class Invariants:
    def __init__(self, exact: Exact, constants: Mapping[str, float]) -> None:
        self._exact, self._field = exact, exact.copy().point.field
        self._constants = {symbol(name): number(value) for name, value in constants.items()}
        self._values = exact.point.moving()

    def holds(self, formula: Expr) -> bool:
        """Whether unlimited data determine the formula, for generic values."""
        found = self._evaluated(formula)
        return found is not None and not self._exact.found.span.remainder(found[2:]).any()

    def completed(self, known: Sequence[Expr], suggested: Sequence[Expr]) -> list[Expr]:
        """Further formulas, each independent of the observable parameters and of all before it."""
        exact, lost = self._exact, {*map(symbol, self._exact.unobservable)}
        told = Span(len(exact.point.values), self._field.prime)
        own = [name for name in exact.point.values if name not in lost]
        told.add(x[2:] for x in map(self._evaluated, [*own, *known]) if x is not None)
        functions = [node for node in walk(suggested) if node.op in ("exp", "log", "sqrt")]
        factors = [x for x in (*exact.point.values, *functions) if x.symbols & lost]
        found = []
        for source in (suggested, self._relations(factors), self._relations([*factors, *own])):
            for formula in islice(source, _MOST_CANDIDATES * (told.rank < exact.rank)):
                if self.holds(formula) and told.add([self._evaluated(formula)[2:]]):  # type: ignore[index]
                    found.append(formula)
                if told.rank == exact.rank:
                    break
        return found

    def _evaluated(self, formula: Expr) -> Residues | None:
        """Its value, its slope, and its gradient, at the random point."""
        formulas = unguarded(substitute([formula], self._constants))
        try:
            (formula,), _ = elementary(formulas, formula.symbols)
            Formulas([formula]).evaluate(
                self._field, self._values, 2 + len(self._exact.point.values)
            )
        except Uncovered, Singular:
            return None
        return self._values[formula][0] % self._field.prime

    def _relations(self, factors: Sequence[Expr]) -> Iterator[Expr]:
        """Products, their ratios, and sums of up to four, whose slopes along the ridge cancel.

        One random flat direction gives each product a residue, so sums are found by looking up.
        """
        prime, kernel = self._field.prime, self._exact.kernel
        direction = self._field.draw(len(kernel)) @ kernel
        usable = {
            x: found for x in factors if (found := self._evaluated(x)) is not None and found[0]
        }
        values = {x: found[0] for x, found in usable.items()}
        growths = {
            x: found[2:] @ direction * pow(found[0], -1, prime) for x, found in usable.items()
        }
        slopes: dict[Expr, int] = {}
        by_growth: dict[int, Expr] = {}
        for degree in range(1, _HIGHEST_DEGREE + 1):
            if len(slopes) + comb(len(usable), degree) > _MOST_PRODUCTS and degree > 1:
                break
            choose = combinations_with_replacement if degree == 2 else combinations
            for parts in choose(usable, degree):
                product, growth = reduce(operator.mul, parts), sum(map(growths.get, parts)) % prime  # type: ignore[arg-type]
                if not growth:
                    yield product
                    continue
                if (other := by_growth.setdefault(growth, product)) is not product:
                    yield other / product
                slopes[product] = growth * np.prod([values[x] for x in parts], dtype=object) % prime
        yield from _cancelling(slopes, prime)


def _cancelling(slopes: Mapping[Expr, int], prime: int) -> Iterator[Expr]:
    """Sums and differences of two, three and four terms whose slopes add up to zero."""
    terms, residues = list(slopes), list(slopes.values())
    halves: dict[int, tuple[tuple[int, int], ...]] = {0: ()}  # by slope: signs and terms
    singles = (((1, i),) for i in range(len(terms)))
    pairs = (((1, i), (sign, j)) for j in range(len(terms)) for i in range(j) for sign in (1, -1))
    found = []
    for group in (singles, pairs):
        for half in group:
            slope = sum(sign * residues[i] for sign, i in half) % prime
            for sign, key in ((-1, slope), (1, -slope % prime)):
                if (other := halves.get(key)) is not None:
                    whole = sorted([*half, *((sign * s, i) for s, i in other)], key=lambda t: t[1])
                    if len({i for _, i in whole}) == len(whole):
                        found.append(whole)
            halves.setdefault(slope, half)
    for whole in sorted(found, key=lambda whole: (len(whole), sum(i for _, i in whole))):
        total = ZERO
        for sign, i in whole:
            total = total + terms[i] if sign == whole[0][0] else total - terms[i]
        yield total
