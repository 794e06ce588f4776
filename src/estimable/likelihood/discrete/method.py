"""The exact likelihood of a model with discrete hidden states."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.alike import opens_a_run
from estimable.likelihood.discrete.filter import Filter
from estimable.likelihood.discrete.form import Form, discrete_form, discrete_names, too_many
from estimable.likelihood.discrete.layout import MOST_EDGES, MOST_STATES, Layout, TooLarge, stages
from estimable.likelihood.discrete.smoother import Smoother
from estimable.likelihood.kernel import Context, Kernel, Lanes, Recursion, work
from estimable.likelihood.method import Chances, Method
from estimable.likelihood.step import Step
from estimable.model.simulate import true_values
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import symbol
from estimable.symbolic.tangents import directions_of, value_of

NODES = (16, 24, 36, 54, 80, 128, 200)  # for each normal disturbance
MOST_REFINED = 2**14  # edges, beyond which more nodes would make a study take hours
ROUGH = 1e-3  # asked of inner solvers, in a trial
NEGLIGIBLE = 1e-15  # the chance, given the data, of reaching the value where a count is cut off
UNDERFLOW = -500.0  # a step this unlikely may hinge on weights that a matrix product loses
# Far from the true values a sum may grow so many times dearer, or to so many edges, but no more.
MOST_GROWTH, ALWAYS_AFFORDABLE = 32, 2**11
LEAST_SHARED = 8  # series with equal parameters, from which on it pays to tabulate once for all
EDGE_COST = 8  # multiplications
CELLS_IN_CACHE, CELLS_IN_MEMORY = 2**17, 2**20  # of the largest array, to filter and to smooth

type Task = Callable[[Smoother], list[Floats]]


def discrete_ladder(step: Step, build: Callable[..., Discrete]) -> list[Discrete]:
    """One exact method; or, beside normal disturbances that are hidden, ever finer ones."""
    ladder: list[Discrete] = []
    data = step.data.subset(8, 20)
    index = np.arange(data.count) * data.structure.series
    trial = Lanes(data, np.tile(true_values(data.structure), (data.count, 1)), index, False, ROUGH)
    for nodes in NODES:
        form = discrete_form(step, nodes)
        cap = first_cap(step, form)
        try:
            method = build(Discrete, form, cap, True)
        except TooLarge:
            break
        method = method if method.is_sure(trial) else build(Discrete, form, cap, False)
        if not form.nodes:
            return [method]
        ladder.append(method)
        if method.edges > MOST_REFINED and len(ladder) > 1:
            break
    if len(ladder) < 2:
        raise too_many(
            step,
            f"a step would have more than {MOST_STATES:,} states, or {MOST_EDGES:,} moves",
            "Use fewer hidden variables or lags. A large count is nearly continuous: replace its "
            "draw by a Normal or LogNormal one with the same mean and sd.",
        )
    return ladder


def first_cap(step: Step, form: Form) -> int:
    """A bound that the hidden counts at the true values hardly ever pass, rounded so that similar
    models share a method."""
    names = [*discrete_names(step), *form.discrete]
    highest = max(np.abs(step.data.paths[symbol(name, 0)]).max() for name in names)
    return round(2 ** (math.ceil(4 * math.log2(highest + 6 * math.sqrt(highest) + 8)) / 4))


class Discrete(Method):
    """Where counts must be cut off, each series gets the cap that it needs, and NumPy does the
    work: compiled code would serve only one cap."""

    def __init__(self, form: Form, cap: int, quick: bool = False) -> None:
        """A `quick` one tries the quick filter first."""
        self._quick = quick
        self.form, self._stages = form, stages(form)
        self._layouts: list[Layout | None] = [first := Layout(form, *self._stages, cap)]
        self._first, self.edges, self.discrete = first, first.edges, form.discrete
        self.gains_by_compiling = not first.is_cut and bool(form.counted or form.known)
        self.name = "forward algorithm" + f", {form.nodes} nodes" * bool(form.nodes)
        self.width = 2048 if first.is_cut else int(np.clip(2**13 // first.edges, 8, 1024))
        self._known = Recursion(form.known, [carry.symbol for carry in form.known])
        roots = [root for part in self._stages for stage in part for root in stage.roots]
        roots += [*self._known.roots, *(x for c in form.valued for x in (c.start, c.next))]
        self._terms, self._smoother = Kernel(self._forward, roots), Kernel(self._backward, roots)

    @property
    def cost(self) -> int:
        return sum(
            len(edges.real) * work([edges.stage.log]) + EDGE_COST * edges.source.size
            for edges in self._first.step
        )

    def terms(self, lanes: Lanes) -> Array:
        if not self._first.is_cut:
            return self._tried(lanes, self._first)[0]
        parts = [(chosen, terms) for chosen, terms, _ in self._settled(lanes)]
        order = np.argsort(np.concatenate([chosen for chosen, _ in parts]))
        return np.take(np.concatenate([terms for _, terms in parts], axis=1), order, axis=1)

    def is_sure(self, lanes: Lanes) -> bool:
        """Whether the quick filter serves these lanes."""
        if self._first.is_cut:
            return not self.form.valued
        lasting = any(carry.next is carry.symbol for carry in self.form.counted)
        return not (lasting or self._in_groups(lanes, self._first, True)[1].any())

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        found = np.full((3 * len(self.form.states), lanes.data.steps, len(lanes.index)), np.nan)
        for chosen, layout in self._needs(lanes):
            found[..., chosen] = self._smoothed(_subset(lanes, chosen), layout, Smoother.smooth)
        return list(found)

    def probabilities(self, lanes: Lanes) -> dict[str, Chances]:
        needs, moments = self._needs(lanes), 3 * len(self.form.states)
        codes = {
            state: np.unique(edges.cells[value])
            for edges in needs[-1][1].step
            for state, value in edges.stage.states.items()
            if state in self.form.discrete
        }
        found = [np.empty((lanes.data.steps, len(x), len(lanes.index))) for x in codes.values()]
        for chosen, layout in needs:
            parts = self._smoothed(_subset(lanes, chosen), layout, lambda own: own.smooth(codes))
            for whole, part in zip(found, parts[moments:], strict=True):
                whole[..., chosen] = part
        return {state: Chances(codes[state], own) for state, own in zip(codes, found, strict=True)}

    def expected(self, lanes: Lanes) -> Floats:
        """Each state's mean given the earlier steps: (states, steps, lanes)."""
        return np.array(self._smoothed(lanes, self._needs(lanes)[-1][1], Smoother.expected))

    def _needs(self, lanes: Lanes) -> list[tuple[Indices, Layout]]:
        """Lanes with the layout that they need, the largest last."""
        if not self._first.is_cut:
            return [(np.arange(len(lanes.index)), self._first)]
        return [(chosen, layout) for chosen, _, layout in self._settled(lanes) if len(chosen)]

    def _settled(self, lanes: Lanes) -> Iterator[tuple[Indices, Array, Layout]]:
        """Lanes with their terms, from the first layout that is large enough; NaN if none is."""
        left = np.arange(len(lanes.index))
        for layout in self._ladder(lanes):
            terms, risk = self._tried(_subset(lanes, left), layout)
            # Data that seem impossible may need larger counts.
            short = (risk > NEGLIGIBLE) | (layout.is_cut & np.isneginf(value_of(terms)).any(axis=0))
            yield left[~short], terms[:, ~short], layout
            if not len(left := left[short]):
                return
        terms = value_of(terms)[:, short]
        yield left, np.where(np.isneginf(terms).any(axis=0), terms, np.nan), layout

    def _tried(self, lanes: Lanes, layout: Layout) -> tuple[Array, Floats]:
        """The terms and the risk: from the quick filter, unless that may have lost a weight."""
        if lanes.compiled and self.gains_by_compiling:
            terms, risk = self._terms(lanes)
            terms, risk = terms[: lanes.data.steps], value_of(risk)
        else:
            terms, risk = self._in_groups(lanes, layout, self._quick)
        lost = (value_of(terms) < UNDERFLOW).any(axis=0) if layout.is_cut else risk > 0
        if self._quick and len(again := np.flatnonzero(lost)):
            terms, risk = terms.copy(), risk.copy()
            terms[:, again], risk[again] = self._in_groups(_subset(lanes, again), layout, False)
        return terms, risk

    def _ladder(self, lanes: Lanes) -> Iterator[Layout]:
        yield (layout := self._first)
        data, affordable = lanes.data, max(MOST_GROWTH * layout.edges, ALWAYS_AFFORDABLE)
        seen = max(data.paths[symbol(name, 0)].max() for name in data.structure.observed)
        for rung in range(1, MOST_EDGES.bit_length()):
            if not layout.is_cut or (2 * layout.edges > affordable and layout.cap > 4 * seen):
                return
            if rung == len(self._layouts):
                larger = None
                with suppress(TooLarge):
                    larger = Layout(self.form, *self._stages, 2 * layout.cap)
                self._layouts[rung : rung + 1] = [larger]
            if not (larger := self._layouts[rung]):
                return
            yield (layout := larger)

    def _in_groups(self, lanes: Lanes, layout: Layout, quick: bool) -> tuple[Array, Floats]:
        """On NumPy, in calls that fit the cache. Series with equal parameters share the tables."""
        size = max(
            e.source.shape[1] if quick and layout.is_cut and e.matrix else e.source.size
            for e in layout.step
        )
        room = max(CELLS_IN_CACHE // (1 + directions_of([lanes.theta])), layout.edges)
        groups, places = _groups(lanes.theta, max(1, room // size))
        count = max(1, room // max(size * groups.shape[1], layout.edges))
        parts = []
        for chosen in np.split(groups, range(count, len(groups), count)):
            fold = max(1, room // max(layout.edges * chosen.size, 1))
            own = _subset(lanes, chosen.ravel())
            parts.append(self._terms(own, layout, chosen.shape[1], fold, quick))
        terms, risk = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return np.take(terms, places, axis=1), risk[places]

    def _smoothed(self, lanes: Lanes, layout: Layout, task: Task) -> list[Floats]:
        held = max(layout.edges, layout.size * lanes.data.steps // 8)
        count, everyone = max(1, CELLS_IN_MEMORY // held), np.arange(len(lanes.index))
        parts = [
            self._smoother(_subset(lanes, chosen), layout, task)
            for chosen in np.split(everyone, range(count, len(everyone), count))
        ]
        return [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]

    def _with_known(self, context: Context) -> Context:
        if not self._known.outputs:
            return context
        known = dict(zip(self._known.outputs, context.run(self._known)[0], strict=True))
        return context.given(columns=known)

    def _forward(
        self,
        context: Context,
        layout: Layout | None = None,
        shared: int = 1,
        fold: int = 1,
        quick: bool = False,
    ) -> tuple[Array, Array]:
        """Each run of `shared` lanes has equal parameters. Where no step depends on the one before,
        `fold` steps are taken at once, as further series."""
        context, steps, width = self._with_known(context), context.steps, context.width
        if layout is None:
            return Filter(context, self.form, self._first, (width,), self._quick).terms()
        fold = 1 if self.form.counted else min(fold, int(steps))
        calls, groups = -(-int(steps) // fold), width // shared
        times = np.minimum(np.arange(calls * fold), steps - 1)

        def arranged(column: Array) -> Array:
            if fold == 1:
                return column.reshape(calls, *((groups, shared) if column.shape[1] > 1 else (1, 1)))
            whole = np.broadcast_to(column, (steps, width))[times]
            return whole.reshape(calls, fold, groups, -1).swapaxes(1, 2).reshape(calls, groups, -1)

        context = replace(
            context,
            fixed={n: x[::shared, None] if np.ndim(x) else x for n, x in context.fixed.items()},
            columns={node: arranged(column) for node, column in context.columns.items()},
            steps=calls,
            capacity=calls,
        )
        terms, risk = Filter(context, self.form, layout, (groups, fold * shared), quick).terms()
        terms = terms.reshape(calls, groups, fold, shared).swapaxes(1, 2).reshape(-1, width)
        return terms[:steps], risk.reshape(groups, fold, shared).max(axis=1).ravel()

    def _backward(self, context: Context, layout: Layout, task: Task) -> list[Floats]:
        return task(Smoother(self._with_known(context), self.form, layout, (context.width,), False))


def _subset(lanes: Lanes, chosen: Indices) -> Lanes:
    return replace(lanes, theta=lanes.theta[chosen], index=lanes.index[chosen], compiled=False)


def _groups(theta: Array, most: int) -> tuple[Indices, Indices]:
    """The lanes in rows of equal length and equal parameters, padded by repeats; and the place of
    each lane among them."""
    starts = np.flatnonzero(opens_a_run(theta))
    lengths = np.diff(starts, append=len(theta))
    even = lengths.max() * len(lengths) <= 2 * len(theta)
    size = min(int(lengths.max() if even else lengths.mean()), most)
    size = size if size >= LEAST_SHARED else 1
    within = np.arange(len(theta)) - np.repeat(starts, lengths)
    heads = within % size == 0
    places = (np.cumsum(heads) - 1) * size + within % size
    groups = np.repeat(np.flatnonzero(heads), size)
    groups[places] = np.arange(len(theta))
    return groups.reshape(-1, size), places
