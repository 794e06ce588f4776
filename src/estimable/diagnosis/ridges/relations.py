"""Weighted sums of terms that seem not to change along the ridge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from estimable.diagnosis.ridges.sample import CLEAR, Array, RidgeSample
from estimable.diagnosis.ridges.terms import PLAIN, Indices, Terms

# Bounds on the work, which bind only where dozens of parameters move.
_MOST_COMPARISONS = 6_000_000
_MOST_CIRCUIT_MEMBERS = 150
_PARTNERS = 6
_COLUMN_ORDERS = 12


@dataclass(frozen=True)
class Relations:
    """Relations of equally many terms, one a row: which terms, and their weights."""

    rows: Indices
    weights: Array


def find_relations(terms: Terms, sample: RidgeSample) -> Iterator[Relations]:
    """Terms that are constant, pairs that move in step, and sums over three parameters or more."""
    still = np.abs(terms.drift).max(axis=1) <= sample.slack * terms.parts
    yield Relations(np.flatnonzero(still)[:, None], np.ones((still.sum(), 1)))
    yield _pairs(terms, np.flatnonzero(~still), sample.slack)
    for weights in _circuits(sample):
        yield _separable(terms, weights, sample.slack)


def _pairs(terms: Terms, rows: Indices, slack: float) -> Relations:
    """Each term with the cheapest few whose drift is a multiple of its own."""
    lengths = np.linalg.norm(terms.drift[rows], axis=1)
    directions = terms.drift[rows] / lengths[:, None]
    angles = 2 * slack * terms.parts[rows] / np.abs(terms.drift[rows]).max(axis=1)
    leaders = directions[: _MOST_COMPARISONS // max(len(rows), 1)]
    parallel = np.abs(directions @ leaders.T) >= np.cos(np.clip(angles, 1e-6, 0.1))[:, None]
    parallel &= np.tri(len(rows), len(leaders), k=-1, dtype=bool)
    found = [np.empty((0, 2), dtype=int)]
    for _ in range(_PARTNERS):
        if len(followers := np.flatnonzero(parallel.any(axis=1))):
            partners = parallel.argmax(axis=1)[followers]
            parallel[followers, partners] = False
            found.append(np.column_stack([partners, followers]))
    pairs = np.unique(np.concatenate(found), axis=0)
    cosines = np.einsum("ij,ij->i", *directions[pairs.T])
    weights = np.column_stack([np.ones(len(pairs)), -np.sign(cosines)]) / lengths[pairs]
    return Relations(rows[pairs], weights)


def _circuits(sample: RidgeSample) -> list[Array]:
    """Gradients that no tangent changes, each on a least set of three parameters or more.

    The ridge ties the parameters of such a set by exactly one equation, which has this gradient.
    """
    size = len(sample.moving)
    shuffle = np.random.default_rng(0).permutation
    found: dict[bytes, Array] = {}
    for order in [np.arange(size), *(shuffle(size) for _ in range(_COLUMN_ORDERS))]:
        for weights in _null_vectors(sample.tangents, order, CLEAR * sample.tangent_slack):
            if np.count_nonzero(weights) > 2:
                found.setdefault((weights != 0).tobytes(), weights)
    # The first order's circuits span all gradients, so they are kept before any other.
    circuits = list(found.values())
    members = np.cumsum([np.count_nonzero(weights) for weights in circuits])
    return circuits[: max(size, int(np.searchsorted(members, _MOST_CIRCUIT_MEMBERS)))]


def _null_vectors(matrix: Array, order: Indices, negligible: float) -> Iterator[Array]:
    """By Gauss and Jordan: each column that earlier ones span, as a combination of them."""
    reduced = matrix.copy()
    pivots: list[int] = []
    for column in order:
        rank = len(pivots)
        rest = np.abs(reduced[rank:, column])
        if rest.max(initial=0) > negligible:
            best = rank + int(rest.argmax())
            reduced[[rank, best]] = reduced[[best, rank]]
            row = reduced[rank] / reduced[rank, column]
            reduced -= np.outer(reduced[:, column], row)
            reduced[rank] = row
            pivots.append(column)
        else:
            weights = np.zeros(len(order))
            weights[pivots], weights[column] = -reduced[:rank, column], 1
            yield np.where(np.abs(weights) > negligible, weights, 0)


def _separable(terms: Terms, gradient: Array, slack: float) -> Relations:
    """Sums with this gradient of one term for each of its parameters, whose drifts cancel."""
    members = np.flatnonzero(gradient)
    rows = np.flatnonzero(np.isin(terms.owner, members) & terms.gradient.any(axis=1))
    member = np.searchsorted(members, terms.owner[rows])
    weights = gradient[terms.owner[rows]] / terms.gradient[rows, terms.owner[rows]]
    drifts = weights[:, None] * terms.drift[rows]
    enough = slack * np.abs(gradient).sum()
    choices = {
        tuple(_descend(drifts, member, start, enough))
        for start in _starts(terms.shape[rows], member)
    }
    chosen = np.array(sorted(choices))
    # The tangents are rougher than the points, so the weights are fitted anew.
    fitted = np.linalg.svd(drifts[chosen], full_matrices=True)[0][..., -1]
    return Relations(rows[chosen], weights[chosen] * fitted)


def _starts(shapes: Indices, member: Indices) -> Iterator[Indices]:
    """Each term of the first parameter, with the cheapest of the same shape for the others."""
    owned = member == np.arange(member.max() + 1)[:, None]
    for first in np.flatnonzero(owned[0]):
        start = (owned * (1 + (shapes == PLAIN) + 2 * (shapes == shapes[first]))).argmax(axis=1)
        start[0] = first
        yield start


def _descend(drifts: Array, member: Indices, choice: Indices, enough: float) -> Indices:
    """Exchange the terms of two parameters at a time, while that shrinks the total drift."""
    apart = member[:, None] < member
    while (size := np.linalg.norm(total := drifts[choice].sum(axis=0))) > enough:
        moved = drifts - drifts[choice[member]] + total / 2
        squares = np.einsum("ij,ij->i", moved, moved)
        after = np.where(apart, squares[:, None] + squares + 2 * (moved @ moved.T), np.inf)
        # Rows run from the cheapest, so a tie goes to the simplest.
        tied = after <= max(after.min(), 0) + (enough / CLEAR) ** 2
        best = np.array(np.unravel_index(tied.argmax(), tied.shape))
        if not np.linalg.norm(moved[best].sum(axis=0)) < 0.9 * size:
            break
        choice[member[best]] = best
    return choice
