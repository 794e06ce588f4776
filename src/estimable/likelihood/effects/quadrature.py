"""The marginal likelihood of each series, by adaptive quadrature over its random effects.

The nodes of a Gaussian rule are moved to the mode of a series' effects, and shaped by the
curvature there. More nodes make the error as small as is wanted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.data import Data
from estimable.likelihood.effects.conditional import Effect, given, log_prior
from estimable.likelihood.kernel import Lanes, is_data
from estimable.likelihood.method import Chances, Likelihood, Method
from estimable.likelihood.step import unlinked
from estimable.model.simulate import bind, true_values
from estimable.numerics.averages import log_sum_exp
from estimable.numerics.newton import maximise
from estimable.points.quadrature import gaussian_rule
from estimable.symbolic.backend import Array
from estimable.symbolic.evaluate import Program, evaluate
from estimable.symbolic.expression import symbol
from estimable.symbolic.tangents import Dual, as_dual, value_of

STEP = 0.05  # between the values that give a curvature, in standard deviations
SETTLED = 1e-3  # a squared Newton step. The quadrature hardly feels a centre that is so far off.
USUAL_STEPS, MOST_STEPS = 3, 16  # of Newton's method
FIRST_WIDTH = 0.3  # of an effect's posterior, as a share of its prior
NODES_AT_ONCE = 2**16

type Links = tuple[tuple[str | None, str | None], ...]  # of each state: given the effects, and not


class Gaussian(NamedTuple):
    """For each lane, the fit to the posterior of its effects. NaN where there is none."""

    centre: Array  # (lanes, effects)
    factor: Floats  # (lanes, effects, effects): Cholesky's, of the covariance


class Conditional:
    """The joint density of a series' data and effects."""

    def __init__(self, effects: tuple[Effect, ...], inner: Method, links: Links) -> None:
        self.effects, self.inner, self.links = effects, inner, links
        prior = log_prior(effects)
        self._prior, self._inputs = Program([prior]), list(filter(is_data, prior.symbols))
        self._data: WeakKeyDictionary[Data, Data] = WeakKeyDictionary()
        self._starts: WeakKeyDictionary[Data, Gaussian] = WeakKeyDictionary()

    def likelihood(self, lanes: Lanes) -> Likelihood:
        if (data := self._data.get(lanes.data)) is None:
            structure = given(lanes.data.structure, self.effects)
            data = self._data[lanes.data] = replace(lanes.data, structure=structure)
        return Likelihood(self.inner, data, lanes.compiled, lanes.tolerance)

    def log_density(self, lanes: Lanes, rows: Indices, effects: Array) -> Array:
        """Of the lanes `rows`, each with its row of `effects`."""
        likelihood, index = self.likelihood(lanes), lanes.index[rows]
        theta = np.concatenate([np.take(lanes.theta.T, rows, axis=1), effects.T]).T
        values = bind(likelihood.data.structure, theta)
        values |= {name: _first_step(lanes.data, name, index) for name in self._inputs}
        return likelihood.of_series(theta, index) + self._prior(values)[0]

    def fit(self, lanes: Lanes) -> Gaussian:
        """If the parameters carry tangents, the centre moves with them. That is no approximation,
        as any centre will do, but it keeps the scores as accurate as the values."""
        size, rows = len(self.effects), np.arange(len(lanes.index))
        usual = Gaussian(*(part[lanes.index] for part in self._at_own_values(lanes)))
        centre, factor = self._climb(replace(lanes, theta=value_of(lanes.theta)), usual)
        if not isinstance(lanes.theta, Dual):
            return Gaussian(centre, factor)
        around = self.at_nodes(
            lanes, rows, Gaussian(centre, factor), np.vstack([np.eye(size), -np.eye(size)])
        )
        slopes = np.nan_to_num(
            as_dual(around, len(lanes.theta.tangent)).tangent, posinf=0, neginf=0
        )
        pulls = (slopes[..., :size] - slopes[..., size:]) / 2
        return Gaussian(Dual(centre, np.einsum("nij,dnj->dni", factor, pulls)), factor)

    def _at_own_values(self, lanes: Lanes) -> Gaussian:
        """The fit of every series at the model's values, from which all later searches start."""
        data = lanes.data
        if data not in self._starts:
            index = np.arange(data.count * data.structure.series)
            theta = np.tile(true_values(data.structure), (len(index), 1))
            guess = np.array([_first_step(data, each.guess, index) for each in self.effects]).T
            first = Gaussian(
                guess, np.tile(FIRST_WIDTH * np.eye(guess.shape[1]), (len(index), 1, 1))
            )
            found = self._climb(replace(lanes, theta=theta, index=index), first)
            self._starts[data] = Gaussian(np.nan_to_num(found.centre), found.factor)
        return self._starts[data]

    def _climb(self, lanes: Lanes, start: Gaussian) -> Gaussian:
        def density(effects: Floats, rows: Indices) -> Floats:
            return self.log_density(lanes, rows, effects)

        # Far from the model's values, no effect at all may be the better start.
        both = np.vstack([start.centre, 0 * start.centre])
        own, none = density(both, np.tile(np.arange(len(lanes.index)), 2)).reshape(2, -1)
        centre = np.where(((own > none) | np.isnan(none))[:, None], start.centre, 0)
        climb = maximise(density, centre, start.factor, STEP, SETTLED, MOST_STEPS)
        factor = np.linalg.qr(climb.basis.mT, mode="r").mT
        factor *= np.sign(np.diagonal(factor, 0, 1, 2))[:, None]
        return Gaussian(np.where(np.isfinite(climb.value)[:, None], climb.point, np.nan), factor)

    def at_nodes(self, lanes: Lanes, rows: Indices, fit: Gaussian, nodes: Floats) -> Array:
        """The log density, shaped (rows, nodes)."""
        effects = placed(fit, rows, nodes)
        return self.log_density(lanes, np.repeat(rows, len(nodes)), effects).reshape(len(rows), -1)


class AdaptiveQuadrature(Method):
    stepwise = False
    width = 1024

    def __init__(self, conditional: Conditional, size: int) -> None:
        self._conditional, self.discrete = conditional, conditional.inner.discrete
        self._nodes, log_weights = gaussian_rule(len(conditional.effects), size)
        # The weights for a flat measure, not for the Gaussian.
        self._log_weights = log_weights + 0.5 * (self._nodes**2 + np.log(2 * np.pi)).sum(axis=1)
        self.name = f"adaptive quadrature over the random effects, {len(self._nodes)} nodes"

    @cached_property
    def cost(self) -> int:
        size = len(self._conditional.effects)
        search = USUAL_STEPS * (size + 1) * (size + 2) // 2
        return self._conditional.inner.cost * (len(self._nodes) + search)

    def terms(self, lanes: Lanes) -> Array:
        fit = self._conditional.fit(lanes)
        sums = [log_sum_exp(logs, axis=1) for _, logs in self._weighted(lanes, fit)]
        volume = np.log(np.diagonal(fit.factor, 0, 1, 2)).sum(axis=1)
        total = np.concatenate(sums) + volume
        return np.where(np.isfinite(total), total, np.nan)[None]

    def smooth(self, lanes: Lanes) -> Sequence[Floats]:
        """The mixture over the nodes of what is known given the effects."""
        conditional, fit = self._conditional, self._conditional.fit(lanes)
        nodes, parts = np.vstack([0 * self._nodes[0], self._nodes]), []
        for rows, logs in self._weighted(lanes, fit, lanes.data.steps * len(conditional.links)):
            weights = np.nan_to_num(np.exp(logs - log_sum_exp(logs, axis=1)[:, None]))
            every = np.repeat(rows, len(nodes))
            theta = np.hstack([lanes.theta[every], placed(fit, rows, nodes)])
            smoothed = conditional.likelihood(lanes).smooth_series(theta, lanes.index[every])
            mean, variance, mode = (x.reshape(*x.shape[:2], len(rows), -1) for x in smoothed)
            mean, mode = (_in_links(x, conditional.links) for x in (mean, mode))
            mean, variance = (np.where(weights > 0, x[..., 1:], 0) for x in (mean, variance))
            centre = (weights * mean).sum(axis=-1)
            spread = (weights * (variance + (mean - centre[..., None]) ** 2)).sum(axis=-1)
            parts.append(np.concatenate([centre, spread, mode[..., 0]]))
        return list(np.concatenate(parts, axis=-1))

    def probabilities(self, lanes: Lanes) -> dict[str, Chances]:
        fit, rows = self._conditional.fit(lanes), np.arange(len(lanes.index))
        logs = np.concatenate([logs for _, logs in self._weighted(lanes, fit)])
        weights = np.nan_to_num(np.exp(logs - log_sum_exp(logs, axis=1)[:, None]))
        every = np.repeat(rows, len(self._nodes))
        theta = np.hstack([lanes.theta[every], placed(fit, rows, self._nodes)])
        found = self._conditional.likelihood(lanes).probabilities(theta, lanes.index[every])
        return {
            name: Chances(
                values, np.nansum(own.reshape(*own.shape[:2], *weights.shape) * weights, -1)
            )
            for name, (values, own) in found.items()
        }

    def _weighted(
        self, lanes: Lanes, fit: Gaussian, stored: int = 1
    ) -> Iterator[tuple[Indices, Array]]:
        """Some lanes at a time, with the log of each node's share of the integral."""
        count = len(lanes.index)
        batches = min(count, 1 + count * len(self._nodes) * -(-stored // 32) // NODES_AT_ONCE)
        for rows in np.array_split(np.arange(count), batches):
            yield (
                rows,
                self._conditional.at_nodes(lanes, rows, fit, self._nodes) + self._log_weights,
            )


def placed(fit: Gaussian, rows: Indices, nodes: Floats) -> Array:
    """The effects at each node of each of these lanes: (rows * nodes, effects)."""
    return (fit.centre[rows][:, None] + nodes @ fit.factor[rows].mT).reshape(-1, nodes.shape[1])


def _first_step(data: Data, node: Array, index: Indices) -> Floats:
    return np.take(data.column(node)[0], index, mode="clip")


def _in_links(working: Floats, links: Links) -> Floats:
    """A state that is known given the effects is held there as written."""
    x = symbol("x")
    return np.array(
        [
            values if inner == outer else evaluate([unlinked(outer, x)], {x: values})[0]
            for values, (inner, outer) in zip(working, links, strict=True)
        ]
    )
