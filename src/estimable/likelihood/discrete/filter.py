"""The forward algorithm of a hidden Markov model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.discrete.chain import following
from estimable.likelihood.discrete.form import Form
from estimable.likelihood.discrete.layout import Edges, Layout, distinct
from estimable.likelihood.grid.forward import (
    HIGHEST,
    NEVER,
    Belief,
    constant,
    flattened,
    forward,
    normalised,
)
from estimable.likelihood.kernel import Context, Values, is_coefficient
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import ZERO, Expr, walk
from estimable.symbolic.tangents import directions_of

# For each value of a count, the rounding error of the sum of its chances. More is mass cut off.
ROUNDING = 1e-14
# While every row has this weight before each observation, none that underflows can matter.
DRY = 1e-100
MANY_CELLS = 12  # from which on it pays to look for repeated data


class Filter:
    """The `lanes` may have two axes: sets of parameters, and the series that share each.

    A belief's nodes are the valued carries and then, if there is any, the *risk* that the result is
    wrong. Where counts are cut off, that is the chance that the way to each row touched the border.
    """

    def __init__(
        self, context: Context, form: Form, layout: Layout, lanes: tuple[int, ...], quick: bool
    ) -> None:
        """A `quick` one loses weights below 1e-300 of the largest. It multiplies matrices where
        counts are cut off, and else keeps one level for all rows, with a risk if one runs dry."""
        self.context, self.form, self.layout = context, form, layout
        self.backend, self.xp, self.lanes = context.backend, context.backend.xp, lanes
        self._by_matrix, self._flat = quick and layout.is_cut, quick and not layout.is_cut
        self._fix = partial(constant, context.backend)
        self._still: dict[Edges, Belief] = {}
        self._still = {e: self._table(e, {}, ()) for e in filter(_is_still, layout.step)}

    def terms(self) -> tuple[Array, Array]:
        """Each step's log predictive density, and the risk."""
        terms, last = forward(self.context, self._start(), self._advance, 1)
        if not self.layout.is_cut:
            return terms, last.nodes[-1] if self._flat else self.xp.zeros(self.lanes)
        weights, _ = flattened(self.backend, last._replace(mass=self._fix(last.mass)), 1)
        return terms, (weights * last.nodes[-1]).sum(axis=0)

    def _start(self) -> Belief:
        layout, zeros = self.layout, self.xp.zeros((1, *self.lanes))
        level, has_risk = zeros[0] if self._flat else zeros, self._flat or layout.is_cut
        data, belief = self.context.at(0), Belief(zeros + 1, level, (level,) * has_risk)
        for edges in layout.opening:
            belief = self._through(edges, self._table(edges, data, ()), belief)
        rows = {carry: self._spread(values) for carry, values in layout.rows.items()}
        starts = self.context.evaluate([carry.start for carry in self.form.valued], data | rows)
        return self._whole(belief, starts, belief.nodes)

    def _advance(self, step: Array, belief: Belief) -> Belief:
        layout, data, valued = self.layout, self.context.at(step), self.form.valued
        for edges in layout.step:
            belief = self._through(edges, self._table(edges, data, belief.nodes), belief)
        nexts = []
        if valued:
            data |= {following(carry): self._spread(x) for carry, x in layout.rows.items()}
            data |= self._valued(belief.nodes, np.arange(layout.size))
            nexts = self.context.evaluate([carry.next for carry in valued], data)
        return self._whole(belief, nexts, belief.nodes[len(valued) :])

    def _whole(self, belief: Belief, valued: Sequence[Array], risk: Sequence[Array]) -> Belief:
        """With an entry for every row and lane, as a compiled loop needs."""
        rows = (self.layout.size, *self.lanes)
        mass, *nodes = (self._shaped(x, rows) for x in (belief.mass, *valued))
        level, *risk = (self._shaped(x, rows[self._flat :]) for x in (belief.level, *risk))
        return Belief(mass, level, (*nodes, *risk))

    def _shaped(self, x: Array, shape: tuple[int, ...]) -> Array:
        return x if np.shape(x) == shape else self.xp.broadcast_to(x, shape)

    def _through(self, edges: Edges, table: Belief, belief: Belief) -> Belief:
        after = self._moved(edges, table, belief)
        nodes = list(belief.nodes[: len(belief.nodes) - (self._flat or self.layout.is_cut)])
        if nodes:  # all the ways to a row that are possible agree on its valued carries
            way = (flows_of(edges, table, belief).mass > 0).argmax(axis=0)
            rows = self.xp.asarray(edges.source)[way, self._spread(np.arange(len(way)))]
            nodes = [self.xp.take_along_axis(x, rows, 0) for x in nodes]
        if self.layout.is_cut:
            plain = (Belief(self._fix(each.mass), each.level) for each in (table, belief, after))
            nodes.append(self._risk(edges, belief.nodes[-1], *plain))
        elif self._flat and edges.stage.draw:
            nodes.append(belief.nodes[-1])
        elif self._flat:
            least = self._fix(belief.mass).min(axis=0)
            nodes.append(self.xp.where(least < DRY, 1.0, belief.nodes[-1]))
        return after._replace(nodes=tuple(nodes))

    def _risk(
        self, edges: Edges, risk: Floats, table: Belief, before: Belief, after: Belief
    ) -> Floats:
        if len(edges.source) == 1:
            risk = edges.from_rows(risk)[0]
        else:
            touched = self._moved(edges, table, before._replace(mass=before.mass * risk))
            share = touched.mass / after.mass * np.exp(touched.level - after.level)
            risk = np.where(touched.mass > 0, share, 0)
        if not edges.is_cut:
            return risk
        kept = normalised(self.backend, after, 1)[1] - normalised(self.backend, before, 1)[1]
        lost = kept < -ROUNDING * self.layout.cap
        return np.where(self._spread(edges.border) | lost, 1.0, risk)

    def _moved(self, edges: Edges, table: Belief, belief: Belief) -> Belief:
        if self._by_matrix and edges.matrix and table.mass.shape[-1] == 1:
            cell, real = edges.matrix
            matrix = np.take((table.mass * np.exp(table.level))[..., 0].T, cell, axis=1) * real
            weights, top = flattened(self.backend, belief, 1)
            mass = (matrix @ weights.swapaxes(0, 1)).swapaxes(0, 1)
            return Belief(mass, np.broadcast_to(top, mass.shape))
        flows = flows_of(edges, table, belief)
        if len(flows.mass) == 1:
            return Belief(flows.mass[0], flows.level if self._flat else flows.level[0])
        weights, top = flattened(self.backend, flows, 1)
        return Belief(weights.sum(axis=0), top)

    def _table(self, edges: Edges, data: Values, nodes: Sequence[Array]) -> Belief:
        """The factor in each cell."""
        if edges in self._still:
            return self._still[edges]
        if len(self.lanes) == 1 or len(edges.real) < MANY_CELLS or edges.stage.is_valued:
            return self._tabulated(edges, data, nodes)
        # Counts repeat, so series with equal parameters need only their distinct values tabulated.
        used = [x for x in walk(edges.stage.roots) if x in data and np.shape(data[x])[-1] > 1]
        if not used or directions_of([data[x] for x in used]):
            return self._tabulated(edges, data, nodes)
        columns = [data[x].ravel() for x in used]
        codes, first = distinct(columns, len(columns[0]), rounded=False)
        if 2 * len(first) > self.lanes[1]:
            return self._tabulated(edges, data, nodes)
        few = {x: column[None, first] for x, column in zip(used, columns, strict=True)}
        places = codes.reshape(self.lanes) + len(first) * np.arange(self.lanes[0])[:, None]
        mass, level = (
            np.take(self._by_group(part, len(first)), places, axis=-1)
            for part in self._tabulated(edges, {**data, **few}, nodes)[:2]
        )
        return Belief(mass, level)

    def _by_group(self, part: Array, count: int) -> Array:
        """With the last two axes, of the groups and of so many values, as one."""
        return self._shaped(part, (*part.shape[:-2], self.lanes[0], count)).reshape(
            *part.shape[:-2], -1
        )

    def _tabulated(self, edges: Edges, data: Values, nodes: Sequence[Array]) -> Belief:
        xp, stage, real = self.xp, edges.stage, self._spread(edges.real)
        if self._flat and stage.chance:
            (chance,) = self._in_cells(edges, [stage.chance], data, nodes)
            return Belief(xp.where(real, chance, 0.0), xp.zeros(()))
        log, small = self._in_cells(edges, [stage.log, stage.vanishing], data, nodes)
        positive, small = (log > -np.inf) & real, xp.where(real, small, 0.0)
        level = xp.where(positive, self._fix(log), NEVER if self._flat else 0.0)
        if not self._flat:
            # To first order, 1 + x is exp(x); and x is zero but for its derivatives.
            return Belief(xp.where(positive, 1 + (log - level), small), level)
        top = level.max(axis=0)
        if stage.vanishing is not ZERO:
            small *= xp.exp(xp.minimum(-top, HIGHEST))
        return Belief(xp.where(positive, xp.exp(log - top), small), top)

    def _in_cells(
        self, edges: Edges, roots: list[Expr], data: Values, nodes: Sequence[Array]
    ) -> list[Array]:
        cells = {name: self._spread(values) for name, values in edges.cells.items()}
        cells |= self._valued(nodes, edges.origin) if edges.stage.is_valued else {}
        shape = self._spread(edges.real).shape
        return [
            x
            if np.ndim(x) == len(shape)
            else self.xp.broadcast_to(x, np.broadcast_shapes(shape, np.shape(x)))
            for x in self.context.evaluate(roots, {**data, **cells})
        ]

    def _valued(self, nodes: Sequence[Array], rows: Indices) -> dict[Expr, Array]:
        return {c.symbol: x[rows] for c, x in zip(self.form.valued, nodes, strict=False)}

    def _spread(self, values: Array) -> Array:
        return values.reshape(-1, *[1] * len(self.lanes))


def _is_still(edges: Edges) -> bool:
    stage = edges.stage
    return all(map(is_coefficient, (stage.log.symbols | stage.vanishing.symbols) - {*edges.cells}))


def flows_of(edges: Edges, table: Belief, belief: Belief) -> Belief:
    mass = edges.from_rows(belief.mass) * edges.from_cells(table.mass)
    if belief.level.ndim < belief.mass.ndim:
        return Belief(mass, belief.level + table.level)
    return Belief(mass, edges.from_rows(belief.level) + edges.from_cells(table.level))
