"""A table of simple functions of the parameters, among which to look for linear relations.

A relation among logarithms is a product of powers. Costs count roughly one for each name and each
operation: they put simple formulas first, and bound how much a rough walk is asked to prove.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from estimable.diagnosis.ridges.atoms import subexpressions, written_parts
from estimable.diagnosis.ridges.sample import Array, RidgeSample
from estimable.model.structure import Structure
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import Expr, absolute, exp, log, sqrt, substitute, symbol

Indices = NDArray[np.intp]

_X, _Y = symbol("x", "term"), symbol("y", "term")
# What the user wrote is likelier than what a search stumbles on.
_WRITTEN_DISCOUNT = 0.65
# Written parts are composed with each other and with parameters while there are this few in all.
_MOST_OPERANDS = 20


@dataclass(frozen=True)
class Shape:
    form: Expr
    cost: float
    logged: bool = False  # the term is log|form|
    symmetric: bool = False


SHAPES = (
    Shape(_X, 0),
    Shape(_X, 0, logged=True),
    Shape(_X**2, 1.5),
    Shape(1 / _X, 1.5),
    Shape(sqrt(_X), 2),
    Shape(exp(_X), 2),
    Shape(1 / _X**2, 3),
    Shape(_X**3, 3),
    Shape(1 - _X, 2, logged=True),
    Shape(1 + _X, 2, logged=True),
    Shape(1 - _X**2, 2.5, logged=True),
    Shape(1 + _X**2, 2.5, logged=True),
    Shape(_X / (1 - _X), 4, logged=True),
    Shape(_X * _Y, 1.2, symmetric=True),
    Shape(_X / _Y, 1.2),
    Shape(_X + _Y, 1.2, symmetric=True),
    Shape(_X - _Y, 1.2, symmetric=True),
    Shape(_X * exp(_Y), 3),
    Shape(_X * _Y**2, 3),
    Shape(_X / (1 - _Y), 3),
    Shape((_X * _Y) ** 2, 3, symmetric=True),
    Shape(_X**2 / (1 - _Y**2), 5),
    Shape(_X + _Y, 1.2, logged=True, symmetric=True),
    Shape(_X - _Y, 1.2, logged=True, symmetric=True),
    Shape(_X**_Y, 2, logged=True),
    Shape(1 + _X * _Y, 3, logged=True, symmetric=True),
    Shape(1 - _X * _Y, 3, logged=True, symmetric=True),
    Shape(1 - _X - _Y, 3, logged=True, symmetric=True),
    Shape(_X**2 + _Y**2, 4, logged=True, symmetric=True),
)
PLAIN, LOGARITHM = 0, 1


class Terms:
    """Each shape applied to parameters and to parts of the equations: a row each, cheapest first.

    `level` is a term's value at the truth, `gradient` its slopes there, and `drift` how it changes
    along the ridge. `owner` is the only moving parameter in a term of one operand, else -1.
    """

    def __init__(self, structure: Structure, sample: RidgeSample) -> None:
        parts = written_parts(structure)
        roots = [root for part in parts for root in part]
        written = subexpressions(roots, sample.moving, sample.fixed)
        costs = dict.fromkeys(sample.moving, 1.0)
        costs |= {atom: _WRITTEN_DISCOUNT * size for atom, size in written.items()}
        self.atoms = [*costs, *sample.fixed]
        values, slopes = sample.measure(self.atoms)
        pairs = self._pairs(parts, sample, len(costs))
        rows = _apply_shapes(values, slopes[:, 0], len(costs), pairs)
        shape, operands, values, gradient = map(np.concatenate, zip(*rows, strict=True))

        atom_cost = np.array([costs.get(atom, 2.0) for atom in self.atoms])
        composite = operands[:, 0] != operands[:, 1]
        cost = np.array([s.cost for s in SHAPES])[shape] + atom_cost[operands[:, 0]]
        cost += composite * atom_cost[operands[:, 1]]
        # Where a = b, a ridge keeps both a - b and a / b. The ratio wins if either is a scale.
        scales = {symbol(name) for name, given in structure.parameters.items() if given.lower == 0}
        is_scale = np.array([atom in scales for atom in self.atoms])[operands[:, 0]]
        cost += np.where(is_scale, 0.02 * (shape == PLAIN), 0.01 * (shape == LOGARITHM))

        drift = sample.drift(values, gradient)
        usable = np.isfinite(drift).all(axis=1) & (drift.any(axis=1) | gradient.any(axis=1))
        order = np.flatnonzero(usable)[np.argsort(cost[usable], kind="stable")]
        self.shape, self.operands, self.cost = shape[order], operands[order], cost[order]
        self.level, self.gradient, self.drift = values[order, 0], gradient[order], drift[order]
        self.logged = np.array([s.logged for s in SHAPES])[self.shape]
        self.parts = np.maximum(np.abs(self.gradient).sum(axis=1), np.abs(self.drift).max(axis=1))
        uses = np.array([[p in atom.symbols for p in sample.moving] for atom in self.atoms])
        self.uses = uses[self.operands].any(axis=1)
        single = (self.uses.sum(axis=1) == 1) & ~composite[order]
        self.owner = np.where(single, self.uses.argmax(axis=1), -1)

    def form(self, row: int) -> Expr:
        """The term, or for a logged one what it is the logarithm of."""
        x, y = (self.atoms[atom] for atom in self.operands[row])
        return substitute([SHAPES[self.shape[row]].form], {_X: x, _Y: y})[0]

    def _pairs(self, parts: Sequence[Sequence[Expr]], sample: RidgeSample, movers: int) -> Indices:
        """The atoms to compose: moving ones, or a moving and a fixed one of the same equation."""
        count = max(len(sample.moving), min(movers, _MOST_OPERANDS))
        paired = np.zeros((len(self.atoms),) * 2, dtype=bool)
        paired[:count, :count] = ~np.eye(count, dtype=bool)
        for part in parts:
            present = np.array([any(atom in e.symbols for e in part) for atom in self.atoms])
            paired[:movers, movers:] |= np.outer(present[:movers], present[movers:])
        return np.argwhere(paired | paired.T)


def _apply_shapes(
    values: Array, gradients: Array, movers: int, pairs: Indices
) -> Iterator[tuple[Indices, Indices, Array, Array]]:
    """For each shape: its number, operands, values and gradients, a row for each term."""
    for number, shape in enumerate(SHAPES):
        if _Y not in shape.form.symbols:
            operands = np.repeat(np.arange(movers)[:, None], 2, axis=1)
        else:
            operands = pairs[pairs[:, 0] < pairs[:, 1]] if shape.symmetric else pairs
        term = log(absolute(shape.form)) if shape.logged else shape.form
        x, y = operands.T
        (value,) = evaluate([term], {_X: values[x], _Y: values[y]})
        truth = {_X: values[x, :1], _Y: values[y, :1]}
        by_x, by_y = evaluate([derivative(term, _X), derivative(term, _Y)], truth)
        yield np.full(len(x), number), operands, value, by_x * gradients[x] + by_y * gradients[y]
