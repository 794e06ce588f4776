"""Search for other parameter values that give the same data as the truth.

The equations alone propose most twins, cheaply. Descents on the divergence from the truth find
those that only the dynamics make. No step knows an origin, a unit, or the time that it takes.
"""

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.twins.branches import exchanges, flipped_roots, other_branches
from estimable.diagnosis.twins.descents import Descents
from estimable.diagnosis.twins.labels import relabellings
from estimable.diagnosis.twins.one_step import OneStep
from estimable.diagnosis.twins.orbit import MOST_TWINS, RETURNED, Orbit
from estimable.diagnosis.twins.starts import spread
from estimable.model.simulate import drawn_noise
from estimable.symbolic.derivative import is_affine

BUDGET = 2e7  # operations for one iteration of all lanes, on the equations alone
MOST_LANES = 200
STARTS = 24  # on the equations, for each parameter: enough for every distance along its axis
ROUNDS = 3  # of composing twins
MOST_GENERATORS = 8  # the nearest twins, whose maps are applied to the others
ASTRAY = 30.0  # lengths; a point that is further from the truth, and met no goal, has run off


def search(rough: Divergence, model: OneStep, orbit: Orbit) -> tuple[Floats, Floats, int]:
    """The points that match the truth as closely as this divergence can tell, its other minima,
    and the number of starts."""
    descents, none = Descents(rough, orbit), np.empty((0, len(orbit.origin)))
    proposed, hints, tried = _from_equations(rough, model, orbit)
    proposed = proposed[rough.allows(proposed)]
    proposed = proposed[orbit.whole.distinct(proposed, none)]
    starts = none
    if not _equations_decide(model):
        hints = hints[rough.allows(hints)][: max(descents.lanes // 3, 2)]
        starts = np.vstack([hints, spread(rough, orbit, descents.lanes, descents.farthest)])
    twins, rivals = descents.run(proposed, starts, none)
    fresh = generators = orbit.nearest(twins)[:MOST_GENERATORS]
    for _ in range(ROUNDS):
        if not len(fresh) or len(twins) >= MOST_TWINS:
            break
        both = orbit.composed(rough, fresh, generators)
        both = both[:, np.minimum(*(orbit.nearness(each, twins) for each in both)) > RETURNED]
        images = both.reshape(-1, both.shape[-1])
        images = images[rough.allows(images)]
        images = images[orbit.distinct(images, twins)]
        fresh = descents.run(images, none, twins)[0]
        twins, tried = np.vstack([twins, fresh]), tried + len(images)
    return twins, rivals, tried + len(starts)


def _from_equations(rough: Divergence, model: OneStep, orbit: Orbit) -> tuple[Floats, Floats, int]:
    """Points that meet a goal, those that only come near one, and the number of starts."""
    lanes = int(np.clip(BUDGET / model.cost, 4, MOST_LANES))
    sources = (other_branches, exchanges, relabellings, flipped_roots)
    solved = [model.solve(goals(model)[:lanes]) for goals in sources]
    branched, exchanged, relabelled, _ = solved
    if not is_affine(model.outputs, model.parameters):
        # The other parameters may have to make up for a branch or an exchange.
        moved = np.vstack([branched.points[branched.converged], exchanged.points])
        moved = moved[orbit.whole.distinct(moved, moved[:0])]
        starts = np.vstack([moved, spread(rough, orbit, min(lanes, STARTS * len(orbit.origin)))])
        solved = [
            model.solve([model.unchanged], starts, orbit.returning(starts, moved[:0])),
            *solved,
        ]
    if _equations_decide(model):
        solved = [each for each in solved if each is not exchanged]
    hints = np.vstack([each.points[~each.converged] for each in (exchanged, relabelled)])
    hints = hints[(np.abs(hints - orbit.origin) < ASTRAY * orbit.lengths).all(axis=1)]
    met = np.vstack([each.points[each.converged] for each in solved])
    return met, hints[orbit.whole.distinct(hints, met)], sum(len(each.gaps) for each in solved)


def _equations_decide(model: OneStep) -> bool:
    """Whether equal data need equal right sides: nothing random or unknown is hidden, no value is
    missing, and each observation has one noise of its own."""
    structure, noises = model.structure, set(drawn_noise(model.structure))
    if structure.times or structure.masks:
        return False
    seen = [side for (name, _), side in model.sides.items() if name in structure.observed]
    known = {*structure.observed, *structure.inputs} - {*structure.censoring}
    leaves = {leaf for side in seen for leaf in side.symbols if leaf in model.paths} - model.shared
    used = [side.symbols & noises for side in seen]
    return (
        all(leaf.value[0] in known for leaf in leaves - noises)
        and max(map(len, used), default=0) <= 1
        and sum(map(len, used)) == len(leaves & noises)
        and bool(model.used_by(seen).all())
    )
