"""The values of the parameters at which an experiment is judged, and what it is judged by."""

from functools import reduce

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import ndtr

from estimable.arrays import Floats
from estimable.errors import SettingsError
from estimable.model.simulate import bind, true_values
from estimable.points.design import design
from estimable.readers.model import Model
from estimable.results.optimize import OptimizeSettings
from estimable.study.optimizing.criterion import Aim
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol

_NODES = {1: 10, 2: 5, 3: 3}  # of Gauss and Legendre's rule along each range, by their number
_MANY = 48  # design points, for more ranges


def aim_of(model: Model, settings: OptimizeSettings) -> tuple[Aim, dict[str, Floats]]:
    """Also how far each node of the average lies from the true values."""
    structure, over = model.structure, settings.over
    shares, weights = _rule(len(over))
    values = np.tile(true_values(structure), (len(weights), 1))
    for (name, (low, high)), share in zip(over.items(), shares, strict=True):
        values[:, list(structure.parameters).index(name)] = low + (high - low) * share
    known = bind(structure, values)
    for constraint in structure.constraints:
        if not np.all(evaluate([constraint.slack], known)[0] > 0):
            cause = f"The constraint {constraint.text!r} fails within the ranges of --over."
            raise SettingsError(cause, "Narrow them.")
    shifts = {name: known[symbol(name)] - structure.parameters[name].value for name in over}
    if not settings.subjects:
        return Aim(weights, None), shifts
    gradients = np.empty((*values.shape, len(settings.subjects)))
    for k, name in enumerate(settings.subjects):
        subject = structure.derived.get(name, symbol(name))
        (slopes,) = jacobian([subject], list(map(symbol, structure.parameters)))
        *slopes_there, value = np.broadcast_arrays(*evaluate([*slopes, subject], known), weights)[
            :-1
        ]
        if not np.all(value) and len(settings.subjects) + len(over) > 1:
            cause = f"'{name}' is 0 at the true values, so it has no relative error."
            raise SettingsError(cause, f"Use --for {name} alone, or give it another value.")
        # For a single quantity, the unit of its error does not matter.
        gradients[..., k] = np.transpose(slopes_there) / np.where(value, value, 1)[:, None]
    return Aim(weights, gradients), shifts


def _rule(ranges: int) -> tuple[Floats, Floats]:
    """Points in the unit cube, shaped (ranges, nodes), and their weights."""
    if not ranges:
        return np.empty((0, 1)), np.ones(1)
    if ranges not in _NODES:
        return ndtr(design(ranges, _MANY).T), np.full(_MANY, 1 / _MANY)
    nodes, weights = leggauss(_NODES[ranges])
    shares = np.reshape(np.meshgrid(*[(nodes + 1) / 2] * ranges), (ranges, -1))
    return shares, reduce(np.kron, [weights / 2] * ranges)
