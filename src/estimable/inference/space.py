"""The parameters' domain, and two ways to map free coordinates onto it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from estimable.algebra.derivative import jacobian
from estimable.algebra.evaluate import evaluate
from estimable.algebra.expression import Expr, symbol
from estimable.inference.data import Flags, Floats
from estimable.model.simulate import bind, true_values
from estimable.model.structure import Structure


@dataclass(frozen=True, eq=False)
class Space:
    """The parameters that may move. Arrays have those on their last axis; the rest stay true."""

    structure: Structure
    fixed: tuple[str, ...] = ()

    @cached_property
    def free(self) -> Flags:
        return np.array([name not in self.fixed for name in self.structure.parameters], dtype=bool)

    @cached_property
    def truth(self) -> Floats:
        return true_values(self.structure)[self.free]

    @cached_property
    def lower(self) -> Floats:
        return np.array([p.lower for p in self.structure.parameters.values()], float)[self.free]

    @cached_property
    def upper(self) -> Floats:
        return np.array([p.upper for p in self.structure.parameters.values()], float)[self.free]

    @cached_property
    def bounded(self) -> Flags:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def complete(self, values: Floats) -> Floats:
        """With the fixed parameters put back."""
        if not self.fixed:
            return values
        theta = np.tile(true_values(self.structure), (*values.shape[:-1], 1))
        theta[..., self.free] = values
        return theta

    def evaluate(self, roots: Iterable[Expr], theta: Floats) -> Floats:
        """Functions of complete parameter vectors, on the last axis."""
        results = evaluate(roots, bind(self.structure, theta))
        table = np.empty((*theta.shape[:-1], len(results)))
        for i, result in enumerate(results):
            table[..., i] = result
        return table

    def gradients(self, roots: Iterable[Expr], theta: Floats | None = None) -> Floats:
        """Of such functions: (..., functions, all parameters). At the truth by default."""
        theta = true_values(self.structure) if theta is None else theta
        rows = jacobian(list(roots), [symbol(name) for name in self.structure.parameters])
        entries = self.evaluate([entry for row in rows for entry in row], theta)
        return entries.reshape(*theta.shape[:-1], len(rows), theta.shape[-1])

    def slack(self, values: Floats) -> Floats:
        """Positive for each constraint that holds."""
        return self.evaluate([c.slack for c in self.structure.constraints], self.complete(values))

    def allows(self, values: Floats) -> Flags:
        inside = (values > self.lower) & (values < self.upper)
        return inside.all(axis=-1) & (self.slack(values) > 0).all(axis=-1)

    def log_prior(self, values: Floats) -> Floats | float:
        prior = self.structure.log_prior
        return 0.0 if prior is None else self.evaluate([prior], self.complete(values))[..., 0]

    def nearest_bound(self, values: Floats) -> Floats:
        return np.where(values - self.lower < self.upper - values, self.lower, self.upper)


class Chart:
    """Coordinates in which a bounded parameter is `bound + span * shape(u)`."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.two_sided = np.isfinite(space.lower) & np.isfinite(space.upper)
        self._bound = np.where(np.isfinite(space.lower), space.lower, space.upper)
        with np.errstate(invalid="ignore"):
            self._span = np.where(self.two_sided, space.upper, space.truth) - self._bound
        self.origin = self.inward(space.truth)

    def outward(self, u: Floats) -> Floats:
        values = np.array(u)
        with np.errstate(all="ignore"):
            for j in np.flatnonzero(self.space.bounded):
                shape = self._shape(u[..., j], self.two_sided[j])
                values[..., j] = self._bound[j] + self._span[j] * shape
        return values

    def inward(self, values: Floats) -> Floats:
        """NaN outside the bounds."""
        u = np.array(values)
        with np.errstate(all="ignore"):
            for j in np.flatnonzero(self.space.bounded):
                share = (values[..., j] - self._bound[j]) / self._span[j]
                u[..., j] = self._unshape(share, self.two_sided[j])
        return u

    def slopes(self, u: Floats) -> Floats:
        """d value / d u"""
        slopes = np.ones_like(u)
        with np.errstate(all="ignore"):
            for j in np.flatnonzero(self.space.bounded):
                slopes[..., j] = self._span[j] * self._slope(u[..., j], self.two_sided[j])
        return slopes

    def basis(self, root: Floats, widest: float) -> Floats:
        """A covariance root at the truth in these coordinates, no wider than `widest` along a
        bounded one. By QR, since a cross product would lose a collinear model."""
        root = root / self.slopes(self.origin)[:, None]
        stacked = np.vstack([np.eye(root.shape[1]), root[self.space.bounded] / widest])
        return root @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))

    def _shape(self, u: Floats, two_sided: bool) -> Floats:
        raise NotImplementedError

    def _unshape(self, share: Floats, two_sided: bool) -> Floats:
        raise NotImplementedError

    def _slope(self, u: Floats, two_sided: bool) -> Floats:
        raise NotImplementedError


class Stretched(Chart):
    """Logs and logits: the bounds lie at infinity. For integrating and for walking."""

    def _shape(self, u: Floats, two_sided: bool) -> Floats:
        return expit(u) if two_sided else np.exp(u)

    def _unshape(self, share: Floats, two_sided: bool) -> Floats:
        return logit(share) if two_sided else np.log(share)

    def _slope(self, u: Floats, two_sided: bool) -> Floats:
        return 0.5 / (1 + np.cosh(u)) if two_sided else np.exp(u)


class Folded(Chart):
    """Squares: a bound is a mirror, so a maximum on it is an ordinary maximum. For fitting."""

    def _shape(self, u: Floats, two_sided: bool) -> Floats:
        return np.sin(u) ** 2 if two_sided else u * u

    def _unshape(self, share: Floats, two_sided: bool) -> Floats:
        return np.arcsin(np.sqrt(share)) if two_sided else np.sqrt(share)

    def _slope(self, u: Floats, two_sided: bool) -> Floats:
        return np.sin(2 * u) if two_sided else 2 * u
