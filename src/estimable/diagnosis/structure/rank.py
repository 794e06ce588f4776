"""The generic rank of the map from parameters to outputs, with a proof that no later term adds.

From a random start, the rank in parameters and starts together grows until it first stalls. A
special start can lower it, or only delay it. So the model's own start is followed until it reaches
that rank, and failing that, the random start still gives a bound.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.elementary import IMAGINARY
from estimable.diagnosis.structure.field import Field, Singular
from estimable.diagnosis.structure.modular import Residues, Span, identity
from estimable.diagnosis.structure.series import Formulas, derivatives
from estimable.symbolic.expression import Expr, substitute

_FIRST_PATIENCE = 3  # orders without gain that end the first look, which proves only full rank
# A special start is given this many times the orders that a random one needs, and this many more.
_DELAY_FACTOR, _DELAY = 3, 24


@dataclass(frozen=True)
class Point:
    """Values of the parameters, each of shape (lanes, 2)."""

    field: Field
    values: Mapping[Expr, Residues]

    @classmethod
    def random(cls, field: Field, parameters: Iterable[Expr]) -> Point:
        return cls(field, {name: field.draw(field.lanes, 2) for name in parameters})

    @classmethod
    def at(cls, field: Field, values: Mapping[Expr, float]) -> Point:
        rows = {name: [[field.literal(value), 0]] * field.lanes for name, value in values.items()}
        return cls(field, {name: np.array(own, dtype=object) for name, own in rows.items()})

    def moving(self, directions: Residues | None = None) -> dict[Expr, Residues]:
        """The parameters, with their derivatives along each row, or else each axis."""
        columns = identity(len(self.values)) if directions is None else directions.T
        return {
            name: np.hstack([value, np.tile(column, (self.field.lanes, 1))])
            for (name, value), column in zip(self.values.items(), columns, strict=True)
        }


@dataclass(frozen=True)
class Rank:
    span: Span  # of the outputs' gradients
    reached: bool  # False where the span belongs to random starts, and so is only a bound
    orders: int  # the most steps or coefficients that any experiment needed


def generic_rank(experiments: Sequence[Dynamics], point: Point) -> Rank:
    field, parameters, size = point.field, point.moving(), len(point.values)
    used = sum(any(name in each.symbols for each in experiments) for name in parameters)
    seen, orders, unfinished = Span(size, field.prime), 1, list(experiments)
    for dynamics in experiments:
        with suppress(Singular):
            rows = derivatives(dynamics, field, parameters)
            patience = _FIRST_PATIENCE if dynamics.rates else 1
            orders = max(orders, _grow(seen, rows, field, patience, used))
            if not dynamics.rates:  # a random sample that adds nothing speaks for all others
                unfinished.remove(dynamics)
        if seen.rank == used:
            return Rank(seen, True, orders)

    bound = Span(size, field.prime, seen.basis)
    for dynamics in unfinished:
        dynamics = _without_resting_states(dynamics, point)
        while True:
            own, most, needed = _exhausted(dynamics, point, used)
            seen.add(own)
            orders = max(orders, needed)
            if seen.rank == used:
                return Rank(seen, True, orders)
            if not (bound.add(most) and _depends_on_first_inputs(dynamics, point)):
                break
    bound.add(seen.basis)
    return Rank(seen, True, orders) if bound.rank == seen.rank else Rank(bound, False, orders)


def _grow(span: Span, rows: Iterator[Residues], field: Field, patience: int, enough: int) -> int:
    """Adds orders until so many in a row gain nothing, and returns how many it took."""
    orders = idle = 0
    while idle < patience and span.rank < enough and (new := next(rows, None)) is not None:
        field.spend(new.size * span.rank)
        orders, idle = orders + 1, 0 if span.add(new) else idle + 1
    return orders


def _exhausted(dynamics: Dynamics, point: Point, used: int) -> tuple[Residues, Residues, int]:
    """Gradients that the outputs have, others that bound their rank, and the orders it took."""
    field, parameters, size = point.field, point.moving(), len(point.values)
    states = len(dynamics.rates)
    generic, own = Span(size + states, field.prime), Span(size + states, field.prime)
    # A map that is not invertible may take a step for each state to settle on its range.
    patience = 1 if dynamics.continuous else 1 + states
    rows = derivatives(dynamics, field, parameters, in_starts=True, anywhere=True)
    orders = _grow(generic, rows, field, patience, used + states)
    if not states:
        return generic.basis, generic.basis, orders
    most = _DELAY_FACTOR * orders + _DELAY
    with suppress(Singular):
        rows = islice(derivatives(dynamics, field, parameters, in_starts=True), most)
        orders = max(orders, _grow(own, rows, field, most, generic.rank))
    return (
        own.basis[:, :size],
        (own if own.rank >= generic.rank else generic).basis[:, :size],
        orders,
    )


def _depends_on_first_inputs(dynamics: Dynamics, point: Point) -> bool:
    """Whether a repeat with other inputs can show what a longer run cannot."""
    known = {*point.values, *dynamics.rates, IMAGINARY}
    if dynamics.continuous:
        return any(not start.symbols <= known for start in dynamics.starts.values())
    return bool(dynamics.rates) and not dynamics.symbols <= known


def _without_resting_states(dynamics: Dynamics, point: Point) -> Dynamics:
    """States that never leave their starts, such as an empty pool, are no more than formulas."""
    field = point.field
    resting = {x: start for x, start in dynamics.starts.items() if start.symbols <= {*point.values}}
    while resting:
        changes = [dynamics.rates[x] - (0 if dynamics.continuous else x) for x in resting]
        changes, values = substitute(changes, resting), dict(point.values)
        try:
            Formulas(changes).evaluate(field, values, 2)
        except Singular:
            return dynamics
        still = [not (values[change] % field.prime).any() for change in changes]
        if all(still):
            break
        resting = {x: resting[x] for x, rests in zip(resting, still, strict=True) if rests}
    return replace(
        dynamics,
        rates={x: rate for x, rate in dynamics.rates.items() if x not in resting},
        starts={x: start for x, start in dynamics.starts.items() if x not in resting},
    ).holding(resting)
