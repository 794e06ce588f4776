"""What can be estimated, as formulas: functions of the parameters that a ridge leaves constant."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimable.diagnosis.ridges.relations import Relations, find_relations
from estimable.diagnosis.ridges.sample import CLEAR, Array, RidgeSample
from estimable.diagnosis.ridges.terms import PLAIN, Terms
from estimable.diagnosis.ridges.wording import formulas, weight_costs
from estimable.model.structure import Structure
from estimable.symbolic.expression import Expr

type Check = Callable[[Expr], bool]

# Costlier formulas are so many that one would fit by chance. This much cost is allowed for each
# factor of e in the walk's accuracy, and half as much again for each further direction.
_COST_PER_EVIDENCE = 1.3
_MOST_FAILURES = 60


class Traced(NamedTuple):
    """A ridge, in the parameters as written."""

    points: Array  # (n, p), the truth first
    tangents: Array  # (flat directions, p), at the truth
    moving: NDArray[np.bool_]
    tolerance: float  # the points' relative accuracy


def find_combinations(
    structure: Structure, ridge: Traced, holds: Check | None = None
) -> list[Expr]:
    """Independent functions that stay constant on a ridge, the simplest first.

    Each must also pass `holds`, a test at other values, so that no true value passes for a
    coefficient. There may be fewer than the ridge leaves.
    """
    wanted, sample = int(np.sum(ridge.moving)) - len(ridge.tangents), RidgeSample(structure, *ridge)
    if wanted <= 0 or not sample.moving:
        return []
    with np.errstate(all="ignore"):  # terms outside their domain are dropped
        return _select(Terms(structure, sample), sample, wanted, holds)


def holds_on(structure: Structure, ridge: Traced) -> Check:
    sample = RidgeSample(structure, *ridge)
    return lambda formula: sample.verify(formula) is not None


def _select(terms: Terms, sample: RidgeSample, wanted: int, holds: Check | None) -> list[Expr]:
    """From the cheapest relation up, each that tells something new and passes verification."""
    batches = list(find_relations(terms, sample))
    relations = [pair for batch in batches for pair in zip(batch.rows, batch.weights, strict=True)]
    rated = [_rate(batch, terms, sample) for batch in batches]
    costs, gradients = map(np.concatenate, zip(*rated, strict=True))
    queue = np.argsort(costs.round(6), kind="stable")[: np.isfinite(costs).sum()]
    untold = np.eye(len(sample.moving))  # projects away the gradients of what is found

    def is_new(gradients: Array) -> NDArray[np.bool_]:
        return np.abs(gradients @ untold).sum(axis=-1) > CLEAR * sample.slack

    found: list[Expr] = []
    queue, failures = queue[is_new(gradients[queue])], 0
    while len(queue) and len(found) < wanted and failures < _MOST_FAILURES:
        (rows, weights), queue = relations[queue[0]], queue[1:]
        for formula in formulas(terms, rows, weights, sample.slack):
            gradient = sample.verify(formula)
            if gradient is None or (holds and not holds(formula)):
                continue
            if is_new(gradient / np.abs(gradient).sum()):
                found.append(formula)
                news = untold @ gradient
                untold -= np.outer(news, news) / (news @ news)
                queue = queue[is_new(gradients[queue])]
                break
        else:
            failures += 1
    return found


def _rate(relations: Relations, terms: Terms, sample: RidgeSample) -> tuple[Array, Array]:
    """Each relation's cost, infinite if it is out, and its gradient relative to its parts."""
    rows, weights = relations.rows, relations.weights
    parts = np.sum(np.abs(weights) * terms.parts[rows], axis=1, keepdims=True)
    drift, gradient = (
        np.einsum("rt,rtc->rc", weights / parts, table[rows])
        for table in (terms.drift, terms.gradient)
    )
    logged, count = terms.logged[rows], rows.shape[1]
    numbers, mentions = weight_costs(weights, sample.slack), terms.uses[rows].sum(axis=1)
    cost = terms.cost[rows].sum(axis=1) + count - 1 + numbers
    cost += logged.any(axis=1) & ~logged.all(axis=1)
    # Terms that share a parameter read badly (a - b - b) and, if weighted, can mimic any curve.
    cost += np.where(np.any(mentions > 1, axis=1), np.where(numbers > 0, np.inf, 2), 0)
    directions = np.clip(np.count_nonzero(mentions, axis=1) - 1, 1, len(sample.tangents))
    affordable = cost <= _COST_PER_EVIDENCE * -np.log(sample.slack) * (1 + directions) / 2
    if count == 1:
        written = terms.shape[rows[:, 0]] == PLAIN
        affordable |= written
        cost += 2 * ~written  # as a pair it is worded, and its tie broken, like any other
    else:
        # Terms that cancel outright, as in a - b = 0 or a / b = 1, may owe it to these values.
        level = np.sum(weights / parts * terms.level[rows], axis=1)
        cost += 1.5 * (np.abs(level) < CLEAR * sample.slack)
    fits = np.abs(drift).max(axis=1) <= sample.slack
    return np.where(affordable & fits, cost, np.inf), gradient
