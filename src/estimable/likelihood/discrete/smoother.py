"""What the data say of discrete hidden states: given all of them, or the earlier ones."""

from collections.abc import Iterator, Mapping

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.discrete.filter import Filter, flows_of
from estimable.likelihood.discrete.layout import Edges
from estimable.likelihood.grid.forward import NEVER, Belief, backward, flattened
from estimable.symbolic.backend import Array


class Smoother(Filter):
    """On NumPy. Each result has the steps on its first axis."""

    def smooth(self, codes: Mapping[str, Floats] = {}) -> list[Floats]:
        """The states' means, variances and values on the most probable path; then, for each state
        in `codes`, the chances of those values."""
        names = [name for name, _ in self.form.states]

        def advance(step: Indices, before: Belief) -> Belief:
            after = self._advance(step, before)
            if step:
                return after
            # The state before the first step is no part of the path, so it stays summed out.
            reached = after.mass > 0
            level = after.level + np.log(np.where(reached, after.mass, 1))
            return Belief(1.0 * reached, level, after.nodes)

        def retreat(step: Indices, before: Belief, _: Belief, rows: Floats) -> Array:
            found: dict[str, list[Floats]] = {}
            for edges, flows, values in reversed([*self._stages(step, before, seen=True)]):
                chances, path = weights = self._shares(flows) * rows[:, None]
                for state, value in values.items():
                    on_edges = np.where((chances > 0) | (path > 0), edges.from_cells(value), 0)
                    mean = (chances * on_edges).sum(axis=(0, 1))
                    variance = (chances * (on_edges - mean) ** 2).sum(axis=(0, 1))
                    mode = (path * on_edges).sum(axis=(0, 1))
                    found[state] = [mean, variance, mode if state in self.form.discrete else mean]
                    if state in codes:
                        which = np.searchsorted(codes[state], value.ravel())[edges.cell]
                        found[state].append(_added(chances, which, len(codes[state])))
                rows = np.stack([_added(part, edges.source, edges.size) for part in weights])
            moments = [found[state][moment] for moment in range(3) for state in names]
            return rows, [*moments, *(found[state][3] for state in codes)]

        shapes = [self.lanes] * 3 * len(names)
        shapes += [(len(values), *self.lanes) for values in codes.values()]
        return backward(self.context, self._start(), advance, 1, self._shares, retreat, shapes)

    def expected(self) -> list[Floats]:
        """The mean of each state, given the steps before it."""

        def retreat(step: Indices, before: Belief, *_: Array) -> Array:
            found = {}
            for edges, flows, values in self._stages(step, before, seen=False):
                chances, _ = flattened(self.backend, flows, 2)
                for state, value in values.items():
                    parts = np.where(chances > 0, chances * edges.from_cells(value), 0)
                    found[state] = parts.sum(axis=(0, 1)) / chances.sum(axis=(0, 1))
            return None, [found[name] for name, _ in self.form.states]

        start, shapes = self._start(), [self.lanes] * len(self.form.states)
        return backward(self.context, start, self._advance, 1, lambda _: None, retreat, shapes)

    def _stages(
        self, step: Indices, belief: Belief, seen: bool
    ) -> Iterator[tuple[Edges, Belief, dict[str, Floats]]]:
        """The flows through each stage, with or without the step's observations, and the values
        in its cells of the states that it settles."""
        data = self.context.at(step)
        for edges in self.layout.step:
            if seen or edges.stage.draw:
                table = self._table(edges, data, belief.nodes)
            else:
                table = Belief(self._spread(1.0 * edges.real), self._spread(0.0 * edges.real))
            states = edges.stage.states
            values = self._in_cells(edges, [*states.values()], data, belief.nodes) if states else []
            yield edges, flows_of(edges, table, belief), dict(zip(states, values, strict=True))
            if edges is not self.layout.step[-1]:
                belief = self._through(edges, table, belief)

    def _shares(self, belief: Belief) -> Floats:
        """Along the first axis: each entry's share of the weight, and 1 at that on the best path.
        A level is always the log density of the best path that leads there."""
        if len(belief.mass) == 1:
            return np.ones((2, *belief.mass.shape))
        weights, _ = flattened(self.backend, belief, 1)
        best = np.where(belief.mass > 0, belief.level, NEVER).argmax(axis=0)
        entries = np.arange(len(weights)).reshape(-1, *[1] * best.ndim)
        total = weights.sum(axis=0)
        return np.stack([weights / np.where(total > 0, total, 1), entries == best])


def _added(weights: Floats, index: Indices, size: int) -> Floats:
    """The sums, over the first two axes, of the weights that share an index."""
    lanes = weights[0, 0].size
    places = index.reshape(-1, 1) * lanes + np.arange(lanes)
    return np.bincount(places.ravel(), weights.ravel(), size * lanes).reshape(size, lanes)
