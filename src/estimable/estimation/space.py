"""The parameters' domain, and ways to map free coordinates onto it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from estimable.arrays import Flags, Floats
from estimable.model.simulate import bind, true_values
from estimable.model.structure import Structure
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import Expr, symbol
from estimable.symbolic.tangents import as_dual, directions_of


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

    def at(self, values: Floats) -> Space:
        """The same domain, with other values as the truth."""
        pairs = zip(self.structure.parameters.items(), self.complete(values).tolist(), strict=True)
        parameters = {name: replace(parameter, value=value) for (name, parameter), value in pairs}
        return replace(self, structure=replace(self.structure, parameters=parameters))

    def complete(self, values: Floats) -> Floats:
        """With the fixed parameters put back."""
        if not self.fixed:
            return values
        theta = _like(values, np.tile(true_values(self.structure), (*values.shape[:-1], 1)))
        theta[..., self.free] = values
        return theta

    def evaluate(self, roots: Iterable[Expr], theta: Floats) -> Floats:
        """Functions of complete parameter vectors, on the last axis."""
        results = evaluate(roots, bind(self.structure, theta))
        table = _like(theta, np.empty((*theta.shape[:-1], len(results))))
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
        return np.asarray(inside.all(axis=-1) & (self.slack(values) > 0).all(axis=-1))

    def log_prior(self, values: Floats) -> Floats | float:
        prior = self.structure.log_prior
        return 0.0 if prior is None else self.evaluate([prior], self.complete(values))[..., 0]

    def room(self, values: Floats) -> Floats:
        """How far each value lies from its nearer bound."""
        return np.minimum(values - self.lower, self.upper - values)

    def tightened(self) -> Space:
        """With the limits that a constraint or a prior sets to one parameter alone as bounds."""
        structure, parameters = self.structure, dict(self.structure.parameters)
        conditions = [c.slack for c in structure.constraints]
        if not conditions and structure.log_prior is None:
            return self
        names, truth = list(map(symbol, parameters)), true_values(structure)
        for j, (name, parameter) in enumerate(structure.parameters.items()):
            own = [each for each in conditions if each.symbols & {*names} == {names[j]}]
            prior = [] if structure.log_prior is None else [structure.log_prior]

            def holds(value: float, j: int = j, roots: list[Expr] = own + prior) -> bool:
                table = self.evaluate(roots, np.where(np.arange(len(names)) == j, value, truth))
                slacks = len(roots) - (structure.log_prior is not None)
                return bool((table[:slacks] > 0).all() and np.isfinite(table[slacks:]).all())

            if own or prior:
                lower, upper = (
                    _edge(holds, truth[j], end) for end in (parameter.lower, parameter.upper)
                )
                parameters[name] = replace(parameter, lower=lower, upper=upper)
        return replace(self, structure=replace(structure, parameters=parameters))

    def nearest_bound(self, values: Floats) -> Floats:
        return np.where(values - self.lower < self.upper - values, self.lower, self.upper)


def _edge(holds: Callable[[float], bool], inside: float, bound: float) -> float:
    """Where, on the way to the bound, a condition first fails; or else the bound."""
    steps = np.sign(bound - inside) * (abs(inside) or 1) * np.geomspace(1e-3, 1e6, 31)
    ways = inside + (steps if np.isinf(bound) else (bound - inside) * np.linspace(0.03, 0.999, 31))
    outside = next((way for way in ways if not holds(way)), None)
    if outside is None:
        return bound
    span = abs(outside - inside)
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return 0.0 if abs(inside) < 1e-15 * span else float(inside)


def _like(model: Floats, table: Floats) -> Floats:
    """The table, able to take dual numbers if `model` is one."""
    count = directions_of([model])
    return as_dual(table, count) if count else table  # type: ignore[return-value]


class Chart:
    """Coordinates in which a bounded parameter is `bound + span * shape(u)`."""

    widest = 1.0  # the longest first step along a bounded coordinate

    def __init__(self, space: Space) -> None:
        self.space = space
        self.two_sided = np.isfinite(space.lower) & np.isfinite(space.upper)
        self._bent = np.flatnonzero(space.bounded).tolist()
        self._bound = np.where(np.isfinite(space.lower), space.lower, space.upper)
        with np.errstate(invalid="ignore"):
            self._span = np.where(self.two_sided, space.upper, space.truth) - self._bound
        self.origin = self.inward(space.truth)

    def outward(self, u: Floats) -> Floats:
        values = u.copy(order="K") if isinstance(u, np.ndarray) else u.copy()
        with np.errstate(all="ignore"):
            for j in self._bent:
                shape = self._shape(u[..., j], j)
                values[..., j] = self._bound[j] + self._span[j] * shape
        return values

    def inward(self, values: Floats) -> Floats:
        """NaN outside the bounds."""
        u = values.copy()
        with np.errstate(all="ignore"):
            for j in self._bent:
                share = (values[..., j] - self._bound[j]) / self._span[j]
                u[..., j] = self._unshape(share, j)
        return u

    def slopes(self, u: Floats) -> Floats:
        """d value / d u"""
        slopes = np.ones_like(u)
        with np.errstate(all="ignore"):
            for j in self._bent:
                slopes[..., j] = self._span[j] * self._slope(u[..., j], j)
        return slopes

    def log_volume(self, u: Floats) -> Floats:
        """The log of the product of the slopes, but for a constant."""
        with np.errstate(all="ignore"):
            logs = (np.log(np.abs(self._slope(u[..., j], j))) for j in self._bent)
            return sum(logs, np.zeros(u.shape[:-1]))

    def basis(self, root: Floats) -> Floats:
        """A covariance root at the truth in these coordinates, no wider than `widest` along a
        bounded one. By QR, since a cross product would lose a collinear model."""
        root = root / self.slopes(self.origin)[:, None]
        stacked = np.vstack([np.eye(root.shape[1]), root[self.space.bounded] / self.widest])
        return root @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))

    def _shape(self, u: Floats, j: int) -> Floats:
        raise NotImplementedError

    def _unshape(self, share: Floats, j: int) -> Floats:
        raise NotImplementedError

    def _slope(self, u: Floats, j: int) -> Floats:
        raise NotImplementedError


class Stretched(Chart):
    """Logs and logits: the bounds lie at infinity. For sampling and for walking."""

    def units(self, values: Floats) -> Floats:
        """What a modeller would call a large change of each coordinate at these values."""
        return np.where(self.space.bounded | (values == 0), 1.0, np.abs(values))

    def _shape(self, u: Floats, j: int) -> Floats:
        return expit(u) if self.two_sided[j] else np.exp(u)

    def _unshape(self, share: Floats, j: int) -> Floats:
        return logit(share) if self.two_sided[j] else np.log(share)

    def _slope(self, u: Floats, j: int) -> Floats:
        return 0.5 / (1 + np.cosh(u)) if self.two_sided[j] else np.exp(u)


class Softened(Chart):
    """The values as written, but for logs next to a bound and far beyond the truth. For
    integrating: a ridge that is straight as written, as of an intercept and a slope, stays so."""

    widest = 4.0
    TAIL = 1.5  # where the far logs set in, as a share of the truth's distance from its bound

    def __init__(self, space: Space, root: Floats) -> None:
        """`root` is that of an estimate's covariance."""
        self._width = 0.4 * np.minimum(np.linalg.norm(root, axis=1), space.room(space.truth))
        self._far = (space.upper - space.lower) / self._width  # the other bound, in widths
        super().__init__(space)

    def _shape(self, u: Floats, j: int) -> Floats:
        line = self._line(u, j)
        return line if self.two_sided[j] else self.TAIL * np.sinh(line / self.TAIL)

    def _unshape(self, share: Floats, j: int) -> Floats:
        line = share if self.two_sided[j] else self.TAIL * np.arcsinh(share / self.TAIL)
        widths = line / self._unit(j)
        return widths + np.log(-np.expm1(-widths)) - np.log(-np.expm1(widths - self._far[j]))

    def _slope(self, u: Floats, j: int) -> Floats:
        slope = self._unit(j) * expit(u) * expit(self._far[j] - u) * -np.expm1(-self._far[j])
        return slope if self.two_sided[j] else slope * np.cosh(self._line(u, j) / self.TAIL)

    def _line(self, u: Floats, j: int) -> Floats:
        beyond = np.logaddexp(0, u - self._far[j]) if self.two_sided[j] else 0
        return self._unit(j) * (np.logaddexp(0, u) - beyond)

    def _unit(self, j: int) -> float:
        return self._width[j] / abs(self._span[j])


class Folded(Chart):
    """Squares: a bound is a mirror, so a maximum on it is an ordinary maximum. For fitting."""

    widest = 0.5

    def _shape(self, u: Floats, j: int) -> Floats:
        return np.sin(u) ** 2 if self.two_sided[j] else u * u

    def _unshape(self, share: Floats, j: int) -> Floats:
        return np.arcsin(np.sqrt(share)) if self.two_sided[j] else np.sqrt(share)

    def _slope(self, u: Floats, j: int) -> Floats:
        return np.sin(2 * u) if self.two_sided[j] else 2 * u
