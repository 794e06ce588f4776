"""The grid filter of a copula network, whose normal scores always lie in the same range.

With fixed nodes, a density that does not involve the data is tabulated once, not at every step.
Scores are summed out one at a time, so several latent variables cost little more than one.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from estimable.likelihood.grid.base import Grid, summary
from estimable.likelihood.grid.forward import Belief, backward, constant, forward, possible
from estimable.likelihood.grid.network import Factor, Link, Network
from estimable.likelihood.kernel import Context, Kernel, is_coefficient, work
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import Expr

Scope = tuple[Expr, ...]


class _Table(NamedTuple):
    scope: Scope
    values: Array  # one axis for each score of the scope, then the lanes


class _Part(NamedTuple):
    """Factors that share no score with the rest, and so have a filter of their own."""

    factors: list[Factor]
    links: list[Link]

    @property
    def before(self) -> Scope:
        return tuple(link.before for link in self.links)

    @property
    def now(self) -> Scope:
        return tuple(link.now for link in self.links)


class NetworkGrid(Grid):
    has_states = True

    def __init__(self, network: Network, size: int) -> None:
        self.network, self._parts = network, _parts(network)
        self.cells = size ** table_rank(network)
        starts = [link.start for link in network.links if link.start]
        self._roots = [*starts, *(factor.log_density for factor in network.factors)]
        reach = min(3.5 + size / 40, 7.5)  # grows, so that refinement tests the range too
        self._nodes = np.linspace(-reach, reach, size)[:, None]
        super().__init__(size, int(np.clip(2 ** int(np.log2(2**15 / self.cells)), 8, 64)))
        self._terms = Kernel(self._log_densities, self._roots)

    @property
    def cost(self) -> int:
        tabulating = sum(
            self.size ** len(f.scope) * (work([f.log_density]) + 15) / (100 if _is_still(f) else 1)
            for f in self.network.factors
        )
        return int(tabulating + self.cells * len(self._parts))

    def _log_densities(self, context: Context) -> Array:
        return sum(_Filter(context, part, self._nodes).terms() for part in self._parts)

    @cached_property
    def _smoother(self) -> Kernel:
        def body(context: Context) -> Sequence[Array]:
            found: dict[Expr, list[Array]] = {}
            for part in self._parts:
                found |= _Filter(context, part, self._nodes).smooth()
            return [found[score][moment] for moment in range(3) for score in self.network.scores]

        return Kernel(body, self._roots)


class _Filter:
    """A start that is not random is one more node, which has weight at the first step only."""

    def __init__(self, context: Context, part: _Part, nodes: Array) -> None:
        self.context, self.part, self.xp = context, part, context.backend.xp
        self.nodes, self.lanes = nodes, self.xp.zeros(context.width)
        self.extended = {
            link.before: self.xp.vstack(
                [nodes + self.lanes, context.evaluate([link.start], context.at(0))[0] + self.lanes]
            )
            for link in part.links
            if link.start
        }
        self.still = [self._table(f, {})[0] for f in part.factors if _is_still(f)]

    def terms(self) -> Array:
        return forward(self.context, self._start(), self._advance, len(self.part.links))[0]

    def smooth(self) -> dict[Expr, list[Array]]:
        """The mean, variance and mode of each score, over time."""
        part, axes = self.part, len(self.part.links)
        scores = [factor.child for factor in part.factors if factor.child]

        def retreat(step: Array, before: Belief, _: Belief, later: Array) -> Array:
            tables = [*self._tables(step)[0], _Table(part.now, later)]
            outputs = []
            for score in scores:
                weights = _summed([_Table(part.before, before.mass), *tables], (score,))
                outputs += summary(self.xp, self.nodes, weights / weights.sum(axis=0))
            earlier = _summed(tables, part.before)[(slice(len(self.nodes)),) * axes]
            return earlier / earlier.reshape(-1, len(self.lanes)).max(axis=0), outputs

        ones = self.xp.ones((len(self.nodes),) * axes + self.lanes.shape)
        shapes = [self.lanes.shape] * (3 * len(scores))
        outputs = backward(
            self.context, self._start(), self._advance, axes, lambda _: ones, retreat, shapes
        )
        return {score: outputs[3 * i : 3 * i + 3] for i, score in enumerate(scores)}

    def _start(self) -> Belief:
        normal = np.exp(-0.5 * self.nodes**2)
        certain = np.append(0 * normal, 1)[:, None]
        starts = [
            _Table((link.before,), certain if link.start else normal / normal.sum())
            for link in self.part.links
        ]
        return Belief(_product([_Table((), self.lanes + 1), *starts], self.part.before), self.lanes)

    def _advance(self, step: Array, belief: Belief) -> Belief:
        tables, level = self._tables(step)
        joint = _summed([_Table(self.part.before, belief.mass), *tables], self.part.now)
        padding = [*((0, link.start is not None) for link in self.part.links), (0, 0)]
        return Belief(self.xp.pad(joint, np.array(padding, int)), level + self.lanes)

    def _tables(self, step: Array) -> tuple[list[_Table], Array]:
        data = self.context.at(step)
        made = [self._table(f, data) for f in self.part.factors if not _is_still(f)]
        return self.still + [table for table, _ in made], sum(scale for _, scale in made)

    def _table(self, factor: Factor, data: dict[Expr, Array]) -> tuple[_Table, Array]:
        """The density, and the log of the number by which it was divided."""
        xp, scope = self.xp, factor.scope
        nodes = {
            score: _aligned(_Table((score,), self.extended.get(score, self.nodes)), scope)
            for score in scope
        }
        logs = self.context.evaluate([factor.log_density], data | nodes)[0] + self.lanes
        logs = possible(self.context.backend, logs)
        axes = (scope.index(factor.child),) if factor.child else tuple(range(len(scope)))
        peak = constant(self.context.backend, logs).max(axis=axes, keepdims=True)
        values = xp.exp(logs - peak)
        if factor.child:
            # So that a sharp tail, which the nodes cannot resolve, neither gains nor loses mass.
            return _Table(scope, values / values.sum(axis=axes, keepdims=True)), 0
        return _Table(scope, values), peak.reshape(-1)


def table_rank(network: Network) -> int:
    """How many scores the largest table of the filter spans."""
    return max(
        len(span)
        for part in _parts(network)
        for _, span in _plan([part.before, *(factor.scope for factor in part.factors)], part.now)
    )


def _is_still(factor: Factor) -> bool:
    others = factor.log_density.symbols - {*factor.scope}
    return factor.child is not None and all(map(is_coefficient, others))


def _parts(network: Network) -> list[_Part]:
    groups: list[set[Expr]] = []
    for scope in [
        *(f.scope for f in network.factors),
        *((link.before, link.now) for link in network.links),
    ]:
        touching = [group for group in groups if group & {*scope}]
        groups = [g for g in groups if g not in touching] + [{*scope}.union(*touching)]
    return [
        _Part(
            [f for f in network.factors if group & {*f.scope} or not (group or f.scope)],
            [link for link in network.links if link.now in group],
        )
        for group in groups
    ]


def _plan(scopes: list[Scope], keep: Scope) -> Iterator[tuple[Expr, Scope]]:
    """Each score to sum out, the cheapest first, with all that its tables span."""
    while spans := {
        score: tuple(dict.fromkeys(s for scope in scopes if score in scope for s in scope))
        for scope in scopes
        for score in scope
        if score not in keep
    }:
        score = min(spans, key=lambda s: len(spans[s]))
        yield score, spans[score]
        scopes = [s for s in scopes if score not in s] + [
            tuple(s for s in spans[score] if s is not score)
        ]


def _summed(tables: list[_Table], keep: Scope) -> Array:
    """The product of the tables, summed over every score but these."""
    for score, span in _plan([table.scope for table in tables], keep):
        rest = tuple(other for other in span if other is not score)
        values = _product([t for t in tables if score in t.scope], (score, *rest)).sum(axis=0)
        tables = [*(t for t in tables if score not in t.scope), _Table(rest, values)]
    return _product(tables, keep)


def _product(tables: list[_Table], scope: Scope) -> Array:
    ordered = sorted(tables, key=lambda table: len(table.scope))
    return reduce(lambda a, b: a * b, (_aligned(table, scope) for table in ordered))


def _aligned(table: _Table, scope: Scope) -> Array:
    order = [table.scope.index(score) for score in scope if score in table.scope]
    index = tuple(slice(None) if score in table.scope else None for score in scope)
    return table.values.transpose(*order, len(order))[index]
