"""What would remove a ridge that no amount of the present measurements can."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from estimable.diagnosis.structure.continuous import in_time
from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.exact import Exact, written_system
from estimable.diagnosis.structure.field import Singular, Uncovered
from estimable.diagnosis.structure.modular import Residues, Span
from estimable.diagnosis.structure.series import derivatives
from estimable.model.structure import Structure
from estimable.model.timeline import Given, Stretch

MOST_SETS = 12
_MOST_TRIALS = 3000  # of partial sets, after which the search keeps what it has
_MORE_ORDERS = 4  # beyond those that the present measurements needed


def to_fix(exact: Exact) -> list[list[str]]:
    """The smallest sets of parameters that remove the ridge once they are known."""
    columns = zip(exact.point.values, exact.kernel.T, strict=True)
    return _smallest({name.value[0]: column[None] for name, column in columns}, exact)


def to_measure(exact: Exact) -> list[list[str]]:
    """The smallest sets of hidden states that remove the ridge once they are measured too."""
    shown: dict[str, Span] = {}
    exact = exact.copy()
    with suppress(Uncovered, Singular):
        for dynamics in exact.experiments:
            names = [name for name, own in dynamics.hidden.items() for _ in own]
            outputs = [output for own in dynamics.hidden.values() for output in own]
            for rows in _along_ridge(dynamics.seen_through(outputs, exact.point.values), exact):
                for name, row in zip(names, rows, strict=True):
                    shown.setdefault(name, _empty(exact)).add([row])
    return _smallest({name: span.basis for name, span in shown.items()}, exact)


def to_dose(exact: Exact, structure: Structure) -> list[str]:
    """The states, so far without doses, into which one more arm with a dose removes the ridge."""
    line, system, names = structure.timeline, written_system(structure), []
    given = [
        (i, d) for i, row in enumerate(line.stretches if line else []) for s in row for d in s.doses
    ]
    dosed = {dose.into for _, dose in given}
    exact = exact.copy()
    for name in (rate.name for rate in system.rates if given and rate.name not in dosed):
        model, dose = given[0]
        arm = [Stretch(0, 0, 1, [Given(name, dose.amount, 0, 0)], {})]
        with suppress(Uncovered, Singular):
            dynamics, shown = in_time(system, structure.experiments[model], arm), _empty(exact)
            for rows in _along_ridge(
                dynamics.seen_through(dynamics.outputs, exact.point.values), exact
            ):
                shown.add(rows)
            names += [name] * (0 < shown.rank == len(exact.kernel))
    return names


def _empty(exact: Exact) -> Span:
    return Span(len(exact.kernel), exact.point.field.prime)


def _along_ridge(dynamics: Dynamics, exact: Exact) -> Iterator[Residues]:
    """How the outputs change along each flat direction. Nothing, if that could be overstated."""
    if dynamics.outputs and exact.found.reached and len(exact.kernel):
        rows = derivatives(dynamics, exact.point.field, exact.point.moving(exact.kernel))
        yield from islice(rows, exact.found.orders + _MORE_ORDERS)


def _smallest(shown: Mapping[str, Residues], exact: Exact) -> list[list[str]]:
    """The smallest sets of names whose rows together see every flat direction."""
    flat, prime = len(exact.kernel), exact.point.field.prime
    names = [name for name, rows in shown.items() if rows.any()]
    if not flat or Span(flat, prime, (row for name in names for row in shown[name])).rank < flat:
        return []
    widest, trials = max(len(shown[name]) for name in names), 0

    def extended(span: Span, first: int, room: int) -> Iterator[list[str]]:
        nonlocal trials
        if span.rank == flat:
            yield []
        for i in range(first, len(names) * (0 < flat - span.rank <= room * widest)):
            if (trials := trials + 1) > _MOST_TRIALS:
                return
            if (wider := span.copy()).add(shown[names[i]]):
                yield from ([names[i], *rest] for rest in extended(wider, i + 1, room - 1))

    for size in range(1, flat + 1):
        if found := list(islice(extended(_empty(exact), 0, size), MOST_SETS)):
            return found
    return []
