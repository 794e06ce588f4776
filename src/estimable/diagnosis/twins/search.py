"""Search for other parameter values that give the same data as the truth.

The equations alone propose most twins, cheaply. Descents on the divergence from the truth find
those that only the dynamics make. No step knows an origin, a unit, or the time that it takes.
"""

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.dependence import in_calm_path, related
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.least_squares import match
from estimable.diagnosis.twins.branches import exchanges, flipped_roots, other_branches
from estimable.diagnosis.twins.labels import relabellings
from estimable.diagnosis.twins.one_step import OneStep
from estimable.diagnosis.twins.orbit import MOST_TWINS, RETURNED, Orbit
from estimable.diagnosis.twins.starts import FARTHEST, spread
from estimable.model.simulate import drawn_noise
from estimable.symbolic.derivative import is_affine

# Operations for one iteration of all lanes, on the equations alone and on the likelihood.
EQUATION_BUDGET, LIKELIHOOD_BUDGET = 2e7, 2e7
MOST_LANES = 48
ITERATIONS = 20
COSTLY = 10_000  # operations in one pass over time, above which there are half as many iterations
ROUNDS = 3  # of composing twins; each can double the number of swaps in a row
STIFF = 3.0  # in a log: an ODE with a rate further from the truth is slow to solve
ASTRAY = 30.0  # lengths
MOST_RIVALS = 16


def search(rough: Divergence, model: OneStep, orbit: Orbit) -> tuple[Floats, Floats, int]:
    """The points that match the truth as closely as this divergence can tell, its other minima,
    and the number of starts."""
    proposed, tried = _from_equations(rough, model, orbit)
    proposed = proposed[rough.allows(proposed)]
    proposed = proposed[orbit.distinct(proposed, proposed[:0])]
    starts, lanes = proposed[:0], _lanes(rough)
    if not _equations_decide(model):
        farthest = STIFF if model.structure.continuous else FARTHEST
        starts = spread(rough, orbit, lanes, farthest)
    twins, rivals = _descend(rough, model, orbit, proposed, starts, proposed[:0])
    fresh = generators = orbit.nearest(twins)[: MOST_TWINS // 3]
    for _ in range(ROUNDS):
        if not len(fresh) or len(twins) >= MOST_TWINS:
            break
        both = orbit.composed(rough, fresh, generators)
        both = both[:, np.minimum(*(orbit.nearness(each, twins) for each in both)) > RETURNED]
        images = both.reshape(-1, both.shape[-1])
        images = images[rough.allows(images)]
        images = images[orbit.distinct(images, twins)]
        fresh = _descend(rough, model, orbit, images, images[:0], twins)[0]
        twins, tried = np.vstack([twins, fresh]), tried + len(images)
    return twins, rivals, tried + len(starts)


def _from_equations(rough: Divergence, model: OneStep, orbit: Orbit) -> tuple[Floats, int]:
    """Candidates, and how many starts it took to find them."""
    lanes = int(np.clip(EQUATION_BUDGET / model.cost, 4, 4 * MOST_LANES))
    branched = model.solve(other_branches(model)[:lanes])
    exchanged = model.solve(exchanges(model)[:lanes])
    relabelled = model.solve(relabellings(model)[:lanes])
    flipped = model.solve(flipped_roots(model)[:lanes])
    moved = np.vstack([branched.points[branched.converged], exchanged.points])
    moved = moved[orbit.distinct(moved, moved[:0])]
    candidates = [each.points[each.converged] for each in (relabelled, flipped)]
    tried = len(moved) + len(relabelled.points) + len(flipped.points)
    if not is_affine(model.outputs, model.parameters):
        count = min(lanes, 16 + 8 * len(model.parameters))
        starts = np.vstack([moved, spread(rough, orbit, count)])
        found = model.solve([model.unchanged], starts, orbit.returning(starts, starts[:0]))
        candidates.append(found.points[found.converged])
        tried += len(starts) - len(moved)
    candidates.append(branched.points[branched.converged])
    if not _equations_decide(model):
        # One that could not meet its goal is still a hint, unless it ran off.
        hints = np.vstack([each.points[~each.converged] for each in (exchanged, relabelled)])
        near = (np.abs(hints - orbit.origin) < ASTRAY * model.lengths).all(axis=1)
        candidates += [exchanged.points[exchanged.converged], hints[near]]
    return np.vstack(candidates), tried


def _equations_decide(model: OneStep) -> bool:
    """Whether equal data need equal right sides: nothing random or unknown is hidden, and each
    observation has one noise of its own."""
    structure, noises = model.structure, set(drawn_noise(model.structure))
    seen = [side for (name, _), side in model.sides.items() if name in structure.observed]
    known = {*structure.observed, *structure.inputs}
    leaves = {leaf for side in seen for leaf in side.symbols if leaf in model.paths} - model.shared
    used = [side.symbols & noises for side in seen]
    return (
        all(leaf.value[0] in known for leaf in leaves - noises)
        and max(map(len, used), default=0) <= 1
        and sum(map(len, used)) == len(leaves & noises)
        and model.used_by(seen).all()
    )


def _resolution(rough: Divergence) -> float:
    """The gap below which a point may be a twin."""
    return 1e-5 + 100 * rough.noise + 30 * rough.solver_error


def _lanes(rough: Divergence) -> int:
    data, size = rough.data, len(rough.origin)
    each = data.steps * data.count * data.structure.series * (size + 1)
    affordable = LIKELIHOOD_BUDGET / (each * rough.likelihood.method.cost)
    return int(min(affordable, 8 + 6 * size, MOST_LANES))


def _descend(
    rough: Divergence, model: OneStep, orbit: Orbit, proposed: Floats, starts: Floats, known: Floats
) -> tuple[Floats, Floats]:
    """New twins and other minima, from the most promising of the proposed points and from all
    the starts."""
    gaps = rough.gaps(proposed)
    exact = gaps < _resolution(rough)
    known, order = np.vstack([known, proposed[exact]]), np.argsort(gaps, kind="stable")
    promising = proposed[order[~exact[order] & np.isfinite(gaps[order])]][: max(_lanes(rough), 2)]
    starts = np.vstack([promising, starts[: max(len(starts) - len(promising), len(starts) // 2)]])
    # What a start has moved is held while the others follow; left free, it tends to undo itself.
    # Any misfit is most quickly explained by more noise, so the noise scales are freed last.
    follow = np.abs(starts - rough.origin) < 1e-6 * model.lengths
    calm = in_calm_path(model.structure)
    stages = np.array([follow & calm, ~follow | calm, follow | True])
    stages &= ~follow @ related(model.structure)
    iterations = ITERATIONS // (
        2 if rough.likelihood.method.cost * rough.data.steps > COSTLY else 1
    )
    found = match(rough, starts, stages, iterations, model.lengths, orbit.returning(starts, known))
    order = np.argsort(found.gaps)
    order = order[rough.allows(found.points[order]) & np.isfinite(found.gaps[order])]
    order = order[orbit.distinct(found.points[order], known, RETURNED)]
    ends, matched = found.points[order], found.gaps[order] < _resolution(rough)
    return np.vstack([proposed[exact], ends[matched]]), ends[~matched][:MOST_RIVALS]
