"""The search: coordinate exchange from many starts, then a local polish of the best.

It follows Meyer and Nachtsheim (1995), but tries several coordinates and starts in one batch,
since a batch costs little more than one experiment. Its effort is fixed beforehand, by counting.
"""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.study.optimizing.criterion import Criterion

SWEEPS, ROUNDS = 8, 16  # at most, of the exchange and of the polish
SAME = 1e-5  # in the loss: experiments whose efficiencies differ by less are equally good
_CROWDED = 1e3  # added to the loss for each pair of times that are too close
_BATCH = 1500  # points in one call, from which its fixed cost no longer matters
_MOST_STARTS, _MOST_TRIED, _LEAST_TRIED = 32, 12, 4
_CLIFF = 1e-3  # a rise of the loss that no smooth optimum shows within half a percent of its time
_USUAL_SWEEPS = 4
_MOST_TRANSFERS = 2000


class Search:
    def __init__(self, criterion: Criterion, effort: int, seed: int) -> None:
        """`effort` is about how many points it may try."""
        self.criterion, self.choices, self.effort = criterion, criterion.choices, effort
        self._random = np.random.default_rng(seed)
        self._free = np.flatnonzero([len(grid) > 1 for grid in self.choices.grids])

    def loss(self, points: Floats, near: Floats | None = None) -> Floats:
        return self.criterion(points, near) + _CROWDED * self.choices.crowding(points)

    def exchange(self, advance: Callable[[], None]) -> Floats:
        """The distinct optima on the grids, best first."""
        choices, free, additive = self.choices, self._free, self.criterion.additive
        each = self.effort / (_USUAL_SWEEPS * max(len(free), 1))  # for one coordinate
        longest = max((len(choices.grids[column]) for column in free), default=1)
        tried = int(np.clip(np.sqrt(each), _LEAST_TRIED, _MOST_TRIED))
        tried = longest if additive else min(tried, longest)
        count = int(np.clip(each // tried, 2, _MOST_STARTS)) if len(free) else 0
        points = choices.allowed(np.vstack([choices.given, self._random_points(3 * count)]))
        if additive:  # all times of the grid in one batch
            everywhere = np.repeat(points[:1], longest, axis=0)
            for column in (time.column for own in choices.layouts for time in own.times):
                everywhere[:, column] = np.resize(choices.grids[column], longest)
            self.criterion.prepare(np.vstack([points, everywhere])[None])
        losses = self.loss(points)
        kept = np.append(0, 1 + np.argsort(losses[1:], kind="stable")[: count - 1])
        points, losses = points[kept], losses[kept]
        active = np.arange(len(points))
        for _ in range(SWEEPS):
            own, before = points[active], losses[active]
            own, after = self._reshared(own, before)
            width = max(1, _BATCH // (len(active) * tried))
            for block in np.array_split(
                self._random.permutation(free), -(-len(free) // width) or 1
            ):
                if len(block):
                    own, after = self._exchanged(own, after, block, tried)
            points[active], losses[active] = own, after
            advance()
            active = active[after < before - 10 * SAME]
            if not len(active) or self.criterion.evaluated > 2 * self.effort:
                break
        order = np.argsort(losses, kind="stable")
        with np.errstate(invalid="ignore"):
            return points[order[np.diff(losses[order], prepend=-np.inf) > SAME]]

    def polish(self, points: Floats, stride: float, advance: Callable[[], None]) -> Floats:
        """Each coordinate moves to the vertex of a parabola. Its first probes lie `stride` times
        the spacing of its grid away."""
        free, points = self._free, points.copy()
        losses, earlier = self.loss(points), points.copy()
        widths = stride * self._spacing(points)
        smallest = self._spacing(points, only_listed=True)
        active, idle = np.arange(len(points)), np.zeros(len(points))
        budget = self.criterion.evaluated + self.effort
        for _ in range(ROUNDS if len(free) else 0):
            own, before = points[active], losses[active]
            probes = own[:, free, None] + np.maximum(widths, smallest)[active, :, None] * [-1, 1]
            moved = self.choices.allowed(self._moved(own, free, probes))
            found = self.loss(moved, own)
            offsets = moved[:, np.arange(len(free)), :, free].swapaxes(0, 1) - own[:, free, None]
            vertex = np.zeros_like(own)
            vertex[:, free] = _vertex(offsets, found, before)
            onward = own - earlier[active]
            steps = [vertex, vertex / 2, vertex + onward / 2, vertex + 2 * onward]
            tries = own[:, None] + np.stack(steps, axis=1)
            new, after = self._combined(own, before, moved, found, tries)
            new, after = self._reshared(new, after)
            went = np.abs(new - own)[:, free]
            widths[active] = np.clip(went, widths[active] / 3, 2 * widths[active])
            earlier[active], points[active], losses[active] = own, new, after
            idle[active] = np.where(after < before - SAME / 10, 0, idle[active] + 1)
            advance()
            # One that gains too slowly to catch up with the best is dropped.
            hopeful = after - 10 * (before - after) <= losses.min() + SAME
            active = active[(idle[active] < 2) & hopeful]
            if not len(active) or self.criterion.evaluated > budget:
                break
        return points[np.argsort(losses, kind="stable")]

    def rounded(self, point: Floats, slack: float) -> Floats:
        """With as few digits as cost no more than `slack`."""
        short = np.array([[float(f"{value:.{n}g}") for value in point] for n in (2, 3, 4, 5, 6, 9)])
        short[:, self.choices.series] = point[self.choices.series]
        points = np.vstack([self.choices.allowed(short, spaced=False), point])
        losses = self.loss(points)
        return points[np.argmax(losses <= losses[-1] + slack)]

    def off_edges(self, point: Floats) -> Floats:
        """A time that lies on a cliff, such as the end of a lag, moves a little to the safe side.
        On the cliff itself, the information has no one value. That of a dose is no such risk."""
        choices = self.choices
        columns = self._free[self._is_time()[self._free] > 0]
        times = point[columns]
        spacing = self._spacing(point[None])[0, np.isin(self._free, columns)]
        margins = np.array([float(f"{m:.1g}") for m in np.minimum(spacing / 20, times / 200)])
        if not len(columns):
            return point
        probes = self._moved(point[None], columns, (times + np.outer([-1, 1], margins)).T[None])
        rises = self.criterion(choices.allowed(probes, spaced=False), point[None])[0]
        rises -= self.criterion(point[None])
        at_dose = (np.abs(np.subtract.outer(choices.dose_times, times)) <= margins).any(axis=0)
        steep = rises.max(axis=1) > np.maximum(_CLIFF, 10 * np.abs(rises.min(axis=1)))
        moves = np.where(steep & ~at_dose, 2 * margins * (2 * rises.argmin(axis=1) - 1), 0)
        moved = point.copy()
        moved[columns] = [float(f"{time:.12g}") for time in times + moves]
        return choices.allowed(moved) if moves.any() else point

    def _random_points(self, count: int) -> Floats:
        """Of each three, one takes any values of the grids, one only their ends, and one keeps a
        value for a run of neighbours, as a good input to a slow system does."""
        points = np.tile(self.choices.given, (count, 1))
        shares = self._random.random(points.shape)
        shares[1::3] = np.where(self._is_time(), shares[1::3], shares[1::3].round())
        for row in shares[2::3]:
            starts = self._random.random(len(row)) < len(row) ** -self._random.random()
            runs = (row.round() if self._random.random() < 0.5 else row)[
                np.cumsum(starts) % len(row)
            ]
            row[:] = np.where(self._is_time(), row, runs)
        for column in self._free:
            grid = self.choices.grids[column]
            points[:, column] = grid[
                np.minimum(shares[:, column] * len(grid), len(grid) - 1).astype(int)
            ]
        return points

    def _is_time(self) -> Floats:
        times = [time.column for own in self.choices.layouts for time in own.times]
        return np.isin(np.arange(len(self.choices.given)), times) * 1.0

    def _exchanged(
        self, points: Floats, losses: Floats, block: Indices, tried: int
    ) -> tuple[Floats, Floats]:
        values = np.empty((len(points), len(block), tried))
        for k, column in enumerate(block):
            grid = self.choices.grids[column]
            if len(grid) <= tried:
                values[:, k] = np.resize(grid, tried)
            else:  # both ends, and one value from each stretch between them
                shares = (np.arange(tried - 2) + self._random.random((len(points), 1))) / (
                    tried - 2
                )
                values[:, k, 2:], values[:, k, :2] = (
                    grid[(shares * len(grid)).astype(int)],
                    grid[[0, -1]],
                )
        moved = self._moved(points, block, values)
        none = np.empty((len(points), 0, points.shape[1]))
        return self._combined(points, losses, moved, self.loss(moved, points), none)

    def _moved(self, points: Floats, block: Indices, values: Floats) -> Floats:
        """Each point with one coordinate changed: (points, block, values, coordinates)."""
        moved = np.broadcast_to(points[:, None, None], (*values.shape, points.shape[1])).copy()
        moved[:, np.arange(len(block)), :, block] = values.swapaxes(0, 1)
        return moved

    def _combined(
        self, points: Floats, losses: Floats, moved: Floats, found: Floats, others: Floats
    ) -> tuple[Floats, Floats]:
        """The best of the single moves, of several of them at once, and of `others`."""
        rows = np.arange(len(points))[:, None]
        order = np.argsort(found.min(axis=2), axis=1, kind="stable")
        choice = found.argmin(axis=2)[rows, order]
        singles, lows = moved[rows, order, choice], found[rows, order, choice]
        changed = (singles != points[:, None]) & (lows < losses[:, None])[..., None]
        tries = [others]
        for count in np.unique(np.geomspace(1, len(order.T), 6).round().astype(int))[1:]:
            # Each coordinate takes its value from the best of these moves that changes it.
            first = changed[:, :count].argmax(axis=1)[:, None]
            values = np.take_along_axis(singles, first, axis=1)
            tries.append(np.where(changed[:, :count].any(axis=1)[:, None], values, points[:, None]))
        several = self.choices.allowed(np.concatenate(tries, axis=1), spaced=bool(others.size))
        more = self.loss(several, points) if several.size else lows[:, :0]
        options = np.concatenate([points[:, None], singles[:, :1], several], axis=1)
        values = np.column_stack([losses - 1e-12, lows[:, 0], more])  # a tie changes nothing
        best = values.argmin(axis=1)
        return options[rows[:, 0], best], np.where(best, values.min(axis=1), losses)

    def _reshared(self, points: Floats, losses: Floats) -> tuple[Floats, Floats]:
        """Move series from one experiment to another, as long as that helps."""
        columns = self.choices.series
        if not len(columns):
            return points, losses
        sizes = 2 ** np.arange(self.choices.model.structure.series.bit_length())
        transfers = np.array([(*pair, size) for pair in permutations(columns, 2) for size in sizes])
        rows = np.arange(len(points))
        while True:
            source, target, size = self._random.permutation(transfers)[:_MOST_TRANSFERS].T
            moved, each = np.repeat(points[:, None], len(size), axis=1), np.arange(len(size))
            amounts = np.minimum(size, points[:, source])
            moved[:, each, source] -= amounts
            moved[:, each, target] += amounts
            found = self.loss(moved, points)
            best = found.argmin(axis=1)
            if not (better := found[rows, best] < losses - 1e-12).any():
                return points, losses
            points = np.where(better[:, None], moved[rows, best], points)
            losses = np.where(better, found[rows, best], losses)

    def _spacing(self, points: Floats, only_listed: bool = False) -> Floats:
        """The larger gap beside each free coordinate in its grid, or among its listed values."""
        gaps = np.zeros((len(points), len(self._free)))
        for k, column in enumerate(self._free):
            grid = (
                self.choices.windows[column].values if only_listed else self.choices.grids[column]
            )
            if grid is not None:
                place, steps = np.searchsorted(grid, points[:, column]), np.diff(grid)
                gaps[:, k] = np.maximum(*(steps.take(place - side, mode="clip") for side in (0, 1)))
        return gaps


def _vertex(offsets: Floats, found: Floats, middle: Floats) -> Floats:
    """The lowest point of the parabola through two probes. Without one, beyond the better."""
    with np.errstate(all="ignore"):
        left, right = np.moveaxis(offsets, -1, 0)
        rises = found - middle[:, None, None]
        slope_left, slope_right = rises[..., 0] / left, rises[..., 1] / right
        curvature = (slope_right - slope_left) / (right - left)
        lowest = np.clip((left - slope_left / curvature) / 2, 4 * left, 4 * right)
        onward = np.where(rises[..., 0] < rises[..., 1], left, right) * 3 * (rises.min(axis=-1) < 0)
        return np.where((curvature > 0) & np.isfinite(lowest), lowest, onward)
