"""Sum a log likelihood over time once and for all, where the model has sufficient statistics.

That is so if a step's term is a sum of coefficients times features of the data, and of squares of
such sums, as in a regression whose features hold no parameter. A square is summed through the
triangular factor of its features, since a cross product would lose a collinear model.
"""

from weakref import WeakKeyDictionary

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.data import Data
from estimable.likelihood.kernel import Lanes, is_coefficient, is_data, is_outside
from estimable.stopping import checkpoint
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ONE, ZERO, Expr, symbol, total, walk, where

# The coefficient of each part. A part is a feature, or the square of an expression with Parts.
Parts = dict[Expr, Expr]


class Sufficient:
    def __init__(self, term: Expr, parts: dict[Expr, Parts]) -> None:
        self._features = [part for part in parts[term] if _is_feature(part)]
        self._squares = [parts[part.args[0]] for part in parts[term] if not _is_feature(part)]
        weights = [weight for part, weight in parts[term].items() if not _is_feature(part)]
        branches = any(node.op == "where" for node in parts)

        def times(weight: Expr, *place: int) -> Expr:
            """A branch that is never taken may have a coefficient that is no number."""
            statistic = _statistic(*place)
            return where(statistic, weight * statistic, 0) if branches else weight * statistic

        result = total(times(parts[term][part], k) for k, part in enumerate(self._features))
        for k, (weight, square) in enumerate(zip(weights, self._squares, strict=True)):
            slopes = list(enumerate(square.values()))
            rows = [total(times(b, k, i, j) for j, b in slopes[i:]) for i, _ in slopes]
            result += weight * total(row * row for row in rows)
        self._program = Program([result])
        self._known: WeakKeyDictionary[Data, dict[Expr, Floats]] = WeakKeyDictionary()

    @classmethod
    def of(cls, term: Expr) -> Sufficient | None:
        parts: dict[Expr, Parts] = {}
        expanded: set[Expr] = set()
        for node in walk([term], into=lambda node: not is_outside(node)):
            if not (found := _parts(node, parts)):
                return None
            parts[node] = found
            # b (u - k) must not become b u - b k: k may be there to cancel a huge offset in u.
            # Only a residual's last scaling is expanded, just before it is squared.
            if not expanded.isdisjoint(node.args) and node not in found:
                return None
            if node.op in ("multiply", "divide") and len(found) > 1 and _is_linear(found):
                expanded.add(node)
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


def _is_linear(parts: Parts) -> bool:
    return all(map(_is_feature, parts))


def _parts(node: Expr, known: dict[Expr, Parts]) -> Parts | None:
    if all(map(is_coefficient, node.symbols)):
        return {ONE: node}
    if _is_feature(node):
        return {node: ONE}
    match node.op, [known[arg] for arg in node.args]:
        case "negative", [inner]:
            return _times(inner, {ONE: -ONE})
        case "add" | "subtract", [left, right]:
            later = [(part, w if node.op == "add" else -w) for part, w in right.items()]
            # This puts a residual's observation last, so that all lanes share the rest of a factor.
            return _merged([*later, *left.items()])
        case "where", [_, yes, no] if _is_feature(test := node.args[0]) and _is_linear(yes | no):
            taken = [(where(test, part, 0), weight) for part, weight in yes.items()]
            return _merged(taken + [(where(test, 0, part), weight) for part, weight in no.items()])
        case "divide", [left, right] if _is_linear(right):
            inverse = {1 / feature: 1 / weight for feature, weight in right.items()}
            return _times(left, inverse)
        case "multiply", [left, right]:
            square = {node: ONE} if left is right and _is_linear(left) else None
            return _times(left, right) or _times(right, left) or square
    return None


def _times(parts: Parts, factor: Parts) -> Parts | None:
    """None unless the factor is one coefficient times one feature, which for a square must be 1."""
    (feature, coefficient), *others = factor.items()
    if others or not (feature is ONE or _is_linear(parts | factor)):
        return None
    return _merged([(part * feature, weight * coefficient) for part, weight in parts.items()])


def _merged(pairs: list[tuple[Expr, Expr]]) -> Parts:
    parts: Parts = {}
    for part, weight in pairs:
        if weight is not ZERO:
            parts[part] = parts.get(part, ZERO) + weight
    return parts or {ONE: ZERO}
