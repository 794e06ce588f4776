"""A verdict and a precision for each parameter, derived quantity and hidden state."""

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.information import Information
from estimable.diagnosis.plateaus import plateaus
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.weakness import is_faint, largest_errors
from estimable.estimation.space import Space
from estimable.estimation.states import as_written
from estimable.likelihood.data import Data
from estimable.likelihood.method import MOST_VALUES, Likelihood, Method
from estimable.model.simulate import true_values
from estimable.numerics.averages import finite_mean
from estimable.results.check import Quantity, State
from estimable.symbolic.expression import symbol

_SHARED = 3  # factor by which other parameters must widen an error, to be blamed for it


class Named:
    """The parameters and then the derived quantities, as functions of stretched coordinates."""

    def __init__(self, evidence: Evidence) -> None:
        self._chart = chart = evidence.divergence.chart
        space, walks = chart.space, evidence.walks
        self._derived = space.structure.derived.values()
        self.truth = np.concatenate([space.truth, space.evaluate(self._derived, space.truth)])
        self.gradients = np.vstack([np.eye(len(space.truth)), space.gradients(self._derived)])
        self.gradients *= chart.slopes(chart.origin)
        self.lost = self.changes(
            walks.points, 1e-3 * evidence.divergence.scale, 10 * walks.accuracy
        )
        self.lost[: len(space.truth)] = walks.moving

    def values(self, points: Floats) -> Floats:
        theta = self._chart.outward(points)
        return np.concatenate([theta, self._chart.space.evaluate(self._derived, theta)], axis=-1)

    def changes(self, points: Floats, lengths: Floats, accuracy: float) -> Flags:
        """Against how much each would move if its parts did not cancel."""
        moves = np.maximum(np.abs(points - self._chart.origin), lengths)
        allowed = max(accuracy, 1e-6) * moves @ np.abs(self.gradients).T
        allowed += 1e-14 * np.abs(self.truth)
        return np.any(~(np.abs(self.values(points) - self.truth) <= allowed), axis=0)


CLASSIFYING = 10**8  # operations for the chances of misclassification: about a tenth of a second


def quantities(
    written: Space,
    evidence: Evidence,
    ambiguous: Flags,
    absent: Flags,
    information: Information | None,
) -> tuple[dict[str, Quantity], dict[str, Quantity]]:
    """The parameters, and the derived quantities. Those that are `absent` have no maximum."""
    divergence, walks, named = evidence.divergence, evidence.walks, Named(evidence)
    chart, space = divergence.chart, divergence.chart.space
    structure, size = space.structure, len(chart.origin)
    truth = np.append(written.truth, written.evaluate(structure.derived.values(), written.truth))
    gradients, lost = named.gradients, named.lost | named.gradients[:, absent].any(axis=1)
    flat = plateaus(divergence, walks)
    # Along a singular direction an estimate converges, but too slowly to have a bound.
    flat_parts = (
        np.abs(gradients) @ np.abs(walks.singular.T)
        + 1e-3 * np.abs(gradients) @ divergence.scale[:, None]
    )
    slow = np.any(np.abs(gradients @ walks.singular.T) > 1e-4 * flat_parts, axis=1)
    slow &= evidence.rank < size - walks.held.sum()
    sd, error = information.sd(gradients) if information else np.full((2, len(truth)), np.nan)
    # Nor has a function without slope, such as a^2 at 0.
    own = {symbol(name) for name in structure.parameters}
    varies = [True] * size + [not own.isdisjoint(f.symbols) for f in structure.derived.values()]
    level = ~gradients.any(axis=1) & np.array(varies) | gradients[:, walks.thresholds].any(axis=1)
    sd, error = (np.where(lost | slow | level, np.nan, figure) for figure in (sd, error))
    largest = largest_errors(written)
    # With all other parameters known, the design data's scores give the error, roughly.
    scores = np.linalg.norm(np.nan_to_num(divergence.slopes), axis=0) / chart.slopes(chart.origin)
    alone = np.append(np.sqrt(divergence.data.count) / np.abs(scores), sd[size:])
    records = [
        Quantity(
            truth=truth[i],
            observable=not lost[i],
            unique=not ambiguous[i],
            weak=bool(not lost[i] and (slow[i] or sd[i] > largest[i])),
            entangled=bool(sd[i] > largest[i] > alone[i] and sd[i] > _SHARED * alone[i]),
            weak_above=largest[i],
            crlb_sd=sd[i],
            crlb_sd_error=error[i],
            **(flat[i]._asdict() if i in flat else {}),
        )
        for i in range(len(truth))
    ]
    return (
        dict(zip(structure.parameters, records[:size], strict=True)),
        dict(zip(structure.derived, records[size:], strict=True)),
    )


def states(scenario: Scenario, evidence: Evidence, twins: Floats) -> dict[str, State]:
    """A state is lost if its estimate moves along the ridge, or does not depend on the data."""
    if not (methods := scenario.methods).states:
        return {}
    count = min(256, max(8, MOST_VALUES // (scenario.steps * scenario.distinct.structure.series)))
    divergence = evidence.divergence
    many = scenario.distinct.for_spreads(4 if scenario.is_dear else count)
    data = many.subset(int(np.clip(2000 // (many.steps * many.structure.series), 4, 32)))
    method = methods.smoother(divergence.likelihood.method)
    smoother = Likelihood(method, data, compiled=method.cost * data.steps > 3e6)
    ridge = evidence.walks.points[::2]
    theta = divergence.chart.outward(np.vstack([divergence.origin, ridge, twins]))
    which = np.tile(np.arange(data.count), len(theta))
    moments = smoother.smooth(np.repeat(theta, data.count, axis=0), which)
    shape = (len(methods.states), data.steps, len(theta), -1)
    mean, sd = moments.mean.reshape(shape), np.sqrt(np.maximum(moments.variance, 0)).reshape(shape)
    with np.errstate(all="ignore"):
        high, low = (as_written(methods.states, mean + side * sd) for side in (1, -1))
        error_sd = np.sqrt(finite_mean(((high - low)[:, :, 0] / 2) ** 2, -1))
        shift = np.abs(mean - mean[:, :, :1]) + np.abs(sd - sd[:, :, :1])
        noise = max(1e-5, 10 * evidence.walks.accuracy) * (
            sd[:, :, :1] + 1e-2 * _range(mean[:, :, 0].reshape(len(mean), -1))[:, None, None, None]
        )
        noise = (
            noise
            + 1e-9 * np.fmax.reduce(np.abs(mean[:, :, :1]), axis=1, keepdims=True)
            + (not methods.is_exact) * 0.01 * sd
        )
        moved = (shift > noise).any(axis=(1, 3))
        heard = _range(mean[:, :, 0]) + _range(sd[:, :, 0]) > 1e-7 * finite_mean(sd[:, :, 0], -1)
    silent = np.asarray(~heard.any(axis=1) & (sd[:, :, 0] > 0).any(axis=(1, 2)))
    paths = many.table(state.name for state in methods.states)
    spreads = (paths - paths[0]).std(axis=0)  # exactly zero where a state is not random
    prior_sd = np.sqrt((spreads**2).mean(axis=0)).T
    wrong = _misclassified(method, many)
    return {
        state.name: State(
            observable=not (silent[i] or moved[i, 1 : 1 + len(ridge)].any()),
            unique=not moved[i, 1 + len(ridge) :].any(),
            weak=not silent[i] and is_faint(error_sd[i], prior_sd[i]),
            error_sd=error_sd[i].tolist(),
            prior_sd=prior_sd[i].tolist(),
            **wrong.get(state.name, {}),
        )
        for i, state in enumerate(methods.states)
    }


def _misclassified(method: Method, many: Data) -> dict[str, dict[str, list[float | None]]]:
    """How often each discrete state's most probable value is wrong, with and without data."""
    if not method.discrete:
        return {}
    series = many.structure.series
    data = many.subset(max(4, CLASSIFYING // (method.cost * many.steps * series)))
    lanes = data.lanes(np.arange(data.count))
    found = Likelihood(method, data, False).probabilities(true_values(data.structure)[None], lanes)
    fields = {}
    for name, (_, chances) in found.items():
        prior = finite_mean(chances.reshape(*chances.shape[:2], -1, series), 2)
        given, without = (finite_mean(1 - x.max(axis=1), 1).clip(0) for x in (chances, prior))
        fields[name] = {"misclassified": given.tolist(), "prior_misclassified": without.tolist()}
    return fields


def _range(values: Floats) -> Floats:
    """Over the last axis, of the values that are numbers."""
    return np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
