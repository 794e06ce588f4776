"""Whether directions without a measurable slope are flat, or only lost in rounding.

The generic rank can be missed in three ways: at special values, by too few or special times and
inputs, and by rounding. Rounding gets the blame only where the other two are ruled out.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.structure.discrete import in_steps
from estimable.diagnosis.structure.exact import BUDGET, Exact
from estimable.diagnosis.structure.field import Field, Singular, Uncovered
from estimable.diagnosis.structure.modular import Span
from estimable.diagnosis.structure.rank import Point, generic_rank
from estimable.diagnosis.structure.series import derivatives
from estimable.model.structure import Structure
from estimable.model.system import STEP
from estimable.symbolic.expression import Expr, symbol


def is_sloppy(structure: Structure, steps: int, exact: Exact, has_gap: bool) -> bool:
    """Whether this design, at the true values, has the generic rank.

    For rational static models that is exact. Otherwise special times cannot be seen, but they
    leave a gap between the slopes and their errors, which a sloppy model lacks.
    """
    if has_gap and structure.censoring:  # exact arithmetic knows only the uncensored model
        return False
    field = Field(exact.point.field.prime.bit_length(), 1, BUDGET)
    truth = {symbol(name): parameter.value for name, parameter in structure.parameters.items()}
    with suppress(Uncovered, Singular):
        if not (structure.initial or structure.times or structure.masks):
            reached = _static_rank(structure, steps, field, truth, exact.rank) == exact.rank
            return reached and (field.faithful or not has_gap)
        if has_gap or not _has_enough_times(structure, steps, exact):
            return False
        held = {
            symbol(name, 0): u.flat[0]
            for name, u in structure.inputs.items()
            if not np.ptp(u[..., :steps])
        }
        experiments = [each.holding(held) for each in exact.experiments]
        seen = [each.seen_through(each.outputs, truth) for each in experiments]
        found = generic_rank(seen, Point.at(field, truth))
        return found.reached and found.span.rank == exact.rank
    return False


def _static_rank(
    structure: Structure, steps: int, field: Field, truth: Mapping[Expr, float], enough: int
) -> int:
    dynamics = in_steps(structure, list(structure.observed))
    dynamics = dynamics.seen_through(dynamics.outputs, truth)
    parameters, span = Point.at(field, truth).moving(), Span(len(truth), field.prime)
    if not dynamics.faithful:
        raise Uncovered("a switch stands for the design")
    for row in _distinct_rows(structure, steps, dynamics.symbols):
        known = Point.at(field, row).moving(np.zeros((len(truth), len(row)), dtype=object))
        if span.add(next(derivatives(dynamics, field, parameters | known))) and span.rank == enough:
            break
    return span.rank


def _distinct_rows(
    structure: Structure, steps: int, used: frozenset[Expr]
) -> Iterator[dict[Expr, float]]:
    columns: dict[Expr, Floats] = {STEP: np.arange(1.0, steps + 1)}
    columns |= {symbol(name, 0): u[..., :steps] for name, u in structure.inputs.items()}
    names = [name for name in columns if name in used]
    table = np.broadcast_arrays(np.zeros(steps), *(columns[name] for name in names))
    for row in np.unique(np.reshape(table, (len(table), -1)), axis=1)[1:].T:
        yield dict(zip(names, row.tolist(), strict=True))


def _has_enough_times(structure: Structure, steps: int, exact: Exact) -> bool:
    """Whether each variable is measured at as many times as it could possibly need."""
    if structure.timeline:
        counts = [len(set(at)) for each in structure.experiments for at in each.at.values()]
    else:
        masks = [structure.mask(name, steps) for name in structure.observed]
        counts = [steps if mask is None else int(mask.any(axis=1).sum()) for mask in masks]
    return min(counts) >= exact.rank
