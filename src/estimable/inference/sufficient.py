"""Sum a log likelihood over time once and for all, where the model has sufficient statistics.

That is so if a step's term is a sum of coefficients times features of the data, and of squares of
such sums, as in a regression whose features hold no parameter. A square is summed through the
triangular factor of its features, which loses no digits to offsets or collinearity.
"""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from estimable.algebra.evaluate import Program
from estimable.algebra.expression import ONE, ZERO, Expr, symbol, total, walk, where
from estimable.inference.data import Data, Floats
from estimable.inference.kernel import Lanes, is_coefficient, is_data, is_outside
from estimable.stopping import checkpoint

# The coefficient of each part. A part is a feature, or the square of an expression with Parts.
Parts = dict[Expr, Expr]


class Sufficient:
    def __init__(self, term: Expr, parts: dict[Expr, Parts]) -> None:
        self._features = [part for part in parts[term] if _is_feature(part)]
        self._squares = [parts[part.args[0]] for part in parts[term] if not _is_feature(part)]
        weights = [weight for part, weight in parts[term].items() if not _is_feature(part)]
        result = total(parts[term][part] * _statistic(k) for k, part in enumerate(self._features))
        for k, (weight, square) in enumerate(zip(weights, self._squares, strict=True)):
            slopes = list(enumerate(square.values()))
            rows = [total(b * _statistic(k, i, j) for j, b in slopes[i:]) for i, _ in slopes]
            result += weight * total(row * row for row in rows)
        self._program = Program([result])
        self._known: WeakKeyDictionary[Data, dict[Expr, Floats]] = WeakKeyDictionary()

    @classmethod
    def of(cls, term: Expr) -> Sufficient | None:
        parts: dict[Expr, Parts] = {}
        for node in walk([term], into=lambda node: not is_outside(node)):
            if not (found := _parts(node, parts)):
                return None
            parts[node] = found
        return cls(term, parts)

    def __call__(self, lanes: Lanes) -> Floats:
        checkpoint()
        data = lanes.data
        if data not in self._known:
            with np.errstate(all="ignore"):
                self._known[data] = self._statistics(data)
        values = lanes.bound()
        for name, each in self._known[data].items():
            values[name] = each.take(lanes.index) if len(each) > 1 else each
        return self._program(values)[0] + np.zeros((1, len(lanes.index)))

    def _statistics(self, data: Data) -> dict[Expr, Floats]:
        """One value for each lane, or one for all."""

        def column(feature: Expr) -> Floats:
            return data.column(feature) + np.zeros((data.steps, 1))

        found = {_statistic(k): column(f).sum(axis=0) for k, f in enumerate(self._features)}
        for k, square in enumerate(self._squares):
            rest = [column(feature) for feature in square]
            for i in range(len(rest)):  # modified Gram-Schmidt, on all lanes at once
                length = found[_statistic(k, i, i)] = np.sqrt((rest[i] ** 2).sum(axis=0))
                unit = rest[i] / np.where(length > 0, length, 1)
                for j in range(i + 1, len(rest)):
                    share = found[_statistic(k, i, j)] = (unit * rest[j]).sum(axis=0)
                    rest[j] = rest[j] - share * unit
        return found


def _statistic(*place: int) -> Expr:
    return symbol("statistic", ("sufficient", *place))


def _is_feature(node: Expr) -> bool:
    return all(map(is_data, node.symbols))


def _parts(node: Expr, known: dict[Expr, Parts]) -> Parts | None:
    if all(map(is_coefficient, node.symbols)):
        return {ONE: node}
    if _is_feature(node):
        return {node: ONE}
    if not node.args:
        return None
    left, right = known[node.args[0]], known[node.args[-1]]
    match node.op:
        case "negative":
            return {part: -weight for part, weight in left.items()}
        case "add" | "subtract":
            later = [(part, w if node.op == "add" else -w) for part, w in right.items()]
            # Later terms first: a residual's observation, which differs by lane, is then last.
            return _merged([*later, *left.items()])
        case "where" if _is_feature(test := node.args[0]):
            left = known[node.args[1]]
            if all(map(_is_feature, left | right)):
                return _merged(
                    [(where(test, part, 0), weight) for part, weight in left.items()]
                    + [(where(test, 0, part), weight) for part, weight in right.items()]
                )
        case "divide" if len(right) == 1 and all(map(_is_feature, right)):
            return _times(left, *(1 / factor for factor in next(iter(right.items()))))
        case "multiply" if len(left) == 1 and all(map(_is_feature, left)):
            return _times(right, *next(iter(left.items())))
        case "multiply" if len(right) == 1 and all(map(_is_feature, right)):
            return _times(left, *next(iter(right.items())))
        case "multiply" if left is right and all(map(_is_feature, left)):
            return {node: ONE}
    return None


def _times(parts: Parts, feature: Expr, coefficient: Expr) -> Parts | None:
    if feature is not ONE and not all(map(_is_feature, parts)):
        return None
    return _merged([(part * feature, weight * coefficient) for part, weight in parts.items()])


def _merged(pairs: list[tuple[Expr, Expr]]) -> Parts:
    parts: Parts = {}
    for part, weight in pairs:
        if weight is not ZERO:
            parts[part] = parts.get(part, ZERO) + weight
    return parts or {ONE: ZERO}
