"""How good a point of the choices is: one number, the lower the better.

The information of a point is a sum of pieces: one for each experiment or, where measurements are
independent, for each measurement. A piece is computed once, however many points hold it.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.model.experiment import Experiment
from estimable.study.optimizing.batch import Batch
from estimable.study.optimizing.choices import Choices, Time

# Added to every information, in units of a typical one. An experiment that cannot estimate
# something then still has a finite loss, which falls as it comes nearer to one that can.
_FLOOR = 1e-12
# A direction in which all experiments together say less than this is not in the criterion.
_EXACT_RANK, _SAMPLED_RANK = 1e-8, 1e-4
# With --for, this much weight on the determinant picks, among equally good experiments, one that
# still estimates the other parameters.
_TIE_BREAK = 1e-4
_MOST_ENTRIES = 2**23  # of the matrices that are held at once


@dataclass(frozen=True)
class Aim:
    """What is asked of the information, at each value of the parameters that is averaged over."""

    weights: Floats  # (nodes,)
    gradients: Floats | None  # (nodes, parameters, subjects), of their logarithms


@dataclass(frozen=True)
class _Piece:
    kind: Hashable  # pieces of one kind are equal where their columns are
    columns: Indices
    build: Callable[[Floats], Experiment]

    def keys(self, points: Floats) -> list[Hashable]:
        return [(self.kind, values.tobytes()) for values in points[:, self.columns]]


@dataclass(frozen=True)
class _Series:
    """Series that are alike."""

    pieces: list[_Piece]
    column: int | None  # which counts them
    count: int  # or else their fixed number


class Criterion:
    def __init__(self, choices: Choices, batch: Batch, aim: Aim, additive: bool = False) -> None:
        self.choices, self.batch, self.aim, self.additive = choices, batch, aim, additive
        self._series = [each for i in range(len(choices.layouts)) for each in self._kinds(i)]
        self._size = len(batch.system.parameters)
        self._known: dict[Hashable, Floats] = {}
        self._whitener: Floats = np.empty(0)
        self.evaluated = self.rank = 0

    def __call__(self, points: Floats, near: Floats | None = None, pure: bool = False) -> Floats:
        """The log of the amount of data that each point needs, up to a constant.

        `points` may have one more axis than `near`: variants that share most of its pieces.
        """
        near = points if near is None else near
        variants = points.reshape(len(near), -1, points.shape[-1])
        self.prepare(np.concatenate([near[:, None], variants], axis=1))
        self.evaluated += variants.shape[0] * variants.shape[1]
        each = max(1, _MOST_ENTRIES // (len(near) * next(iter(self._known.values())).size))
        parts = np.array_split(variants, -(-variants.shape[1] // each), axis=1)
        losses = [self._loss(self._information(part, near), pure) for part in parts]
        return np.concatenate(losses, axis=1).reshape(points.shape[:-1])

    def prepare(self, points: Floats) -> None:
        """Compute all new pieces in one batch. Each row holds variants of its first point."""
        new = {}
        for piece in (piece for series in self._series for piece in series.pieces):
            differs = (points[:, :, piece.columns] != points[:, :1, piece.columns]).any(axis=-1)
            differs[:, 0] = True
            rows = points[differs]
            for key, row in zip(piece.keys(rows), rows, strict=True):
                if key not in self._known and key not in new:
                    new[key] = piece.build(row)
        if not new:
            return
        roots = self.batch(list(new.values()))
        roots = roots.reshape(len(roots), self.batch.nodes, -1, *roots.shape[2:])
        if not self._whitener.size:
            self._whiten(roots[..., : self._size])
        roots[..., : self._size] = roots[..., : self._size] @ self._whitener[:, None]
        self._known |= zip(new, roots.mT @ roots, strict=True)

    def _whiten(self, roots: Floats) -> None:
        """Coordinates in which the first pieces together say equally much in all directions.
        There, sums of squares lose no digits that matter, whatever the parameters' units."""
        roots = roots[np.isfinite(roots).all(axis=(1, 2, 3, 4))]
        rows = np.moveaxis(roots, 1, 0).reshape(self.batch.nodes, -1, self._size)
        rows = np.concatenate([rows, np.zeros((len(rows), self._size, self._size))], axis=1)
        sizes = np.linalg.norm(rows, axis=1, keepdims=True)
        sizes = np.where(sizes > 0, sizes, 1.0)
        _, strengths, axes = np.linalg.svd(rows / sizes, full_matrices=False)
        kept = strengths > (_SAMPLED_RANK if self.batch.count else _EXACT_RANK)
        scales = np.sqrt(len(roots)) / np.where(kept, strengths, np.inf)
        self._whitener, self.rank = (axes / sizes).mT * scales[:, None], int(kept.sum(1).max())

    def _information(self, variants: Floats, near: Floats) -> Floats:
        """Of an average series, shaped (near, variants, nodes, parameters, parameters)."""
        total = np.zeros((*variants.shape[:2], self.batch.nodes, self._size, self._size))
        for series in self._series:
            own = [self._of(piece, near) for piece in series.pieces]
            # A piece without information spoils only the variants that keep it.
            each = np.repeat(np.nansum(own, axis=0)[:, None], variants.shape[1], axis=1)
            for piece, old in zip(series.pieces, own, strict=True):
                moved = (variants[..., piece.columns] != near[:, None, piece.columns]).any(axis=-1)
                each[~moved & np.isnan(old).any(axis=(1, 2, 3, 4))[:, None]] = np.nan
                if moved.any():
                    old = np.nan_to_num(old)[np.nonzero(moved)[0]]
                    each[moved] += self._of(piece, variants[moved]) - old
            count = series.count if series.column is None else variants[..., series.column]
            total += np.reshape(count, (*np.shape(count), 1, 1, 1)) * self._without_effects(each)
        return total / self.choices.model.structure.series

    def _of(self, piece: _Piece, points: Floats) -> Floats:
        return np.array([self._known[key] for key in piece.keys(points)])

    def _without_effects(self, joint: Floats) -> Floats:
        """What is left for the parameters, once standard normal effects have had their share."""
        (own, mixed), (_, effects) = (
            np.split(half, [self._size], -1) for half in np.split(joint, [self._size], -2)
        )
        if effects.size:
            prior = np.eye(effects.shape[-1])
            own = own - mixed @ np.linalg.solve(np.nan_to_num(effects) + prior, mixed.mT)
        return own.mean(axis=-3)

    def _loss(self, information: Floats, pure: bool) -> Floats:
        usable = np.asarray(np.isfinite(information).all(axis=(-3, -2, -1)))
        information = np.where(usable[..., None, None, None], information, 0.0)
        sizes = np.trace(information, axis1=-2, axis2=-1)[..., None, None]
        information += _FLOOR * np.maximum(sizes / 100, 1) * np.eye(self._size)
        absent = ~self._whitener.any(axis=1)
        information[..., absent[..., None] * np.eye(self._size, dtype=bool)] = 1
        loss = -np.linalg.slogdet(information)[1] @ self.aim.weights / max(self.rank, 1)
        if self.aim.gradients is not None:
            slopes = self._whitener.mT @ self.aim.gradients
            variances = np.abs((slopes * np.linalg.solve(information, slopes)).sum(axis=(-2, -1)))
            loss = np.log(variances @ self.aim.weights + _FLOOR**2) + (not pure) * _TIE_BREAK * loss
        return np.where(usable, loss, np.inf)

    def _kinds(self, index: int) -> Iterator[_Series]:
        given, layout = self.choices.model.experiments[index], self.choices.layouts[index]
        differ = any(values.ndim == 2 for values in given.inputs.values())
        for row in range(given.series if differ else 1):
            inputs = [u[row] if u.ndim == 2 else u for u in layout.inputs.values()]
            common = np.concatenate([[*layout.constants.values()], *inputs]).astype(np.intp)
            build = partial(self._one_series, index, row)
            pieces = []
            for time in layout.times if self.additive else ():
                made = [given.measurements[place] for place in time.places]
                is_plain = time.column >= 0 and not any(each.values for each in made)
                kind = index, row, tuple(each.name for each in made) if is_plain else time
                columns = np.append(common, [time.column] * (time.column >= 0)).astype(np.intp)
                pieces.append(_Piece(kind, columns, partial(build, [time])))
            if not pieces:
                times = [time.column for time in layout.times if time.column >= 0]
                columns = np.append(common, times).astype(np.intp)
                pieces.append(_Piece((index, row), columns, partial(build, None)))
            yield _Series(pieces, layout.series, 1 if differ else given.series)

    def _one_series(
        self, index: int, row: int, only: list[Time] | None, point: Floats
    ) -> Experiment:
        whole = self.choices.experiment(index, point, only)
        inputs = {name: u[row] if u.ndim == 2 else u for name, u in whole.inputs.items()}
        return replace(whole, series=1, inputs=inputs)
