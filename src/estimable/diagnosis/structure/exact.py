"""The exact structure of a model: its rank, its flat directions, and what follows from them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from estimable.diagnosis.structure.continuous import in_time
from estimable.diagnosis.structure.discrete import in_steps
from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.elementary import peeled
from estimable.diagnosis.structure.field import Field, Singular, Uncovered
from estimable.diagnosis.structure.modular import Residues
from estimable.diagnosis.structure.rank import Point, Rank, generic_rank
from estimable.model.lowering import lower
from estimable.model.structure import Structure
from estimable.model.system import System, symbols_of
from estimable.symbolic.derivative import is_affine
from estimable.symbolic.expression import Expr, symbol

BUDGET = 6_000_000  # multiplications, which take about a second
_BITS = 90  # of the first prime tried: three of Python's digits
_MOST_BITS = 1000
_SAFETY_BITS = 40  # the prime exceeds the degree by this many, so the chance is about 1e-12
_SPARE_LANES = 3  # beyond the number of exponents, so that no dependence is an accident


@dataclass(frozen=True)
class Exact:
    """Unless `proved`, the rank is only an upper bound, which a numerical rank may still meet."""

    experiments: Sequence[Dynamics]  # in the user's operations, with their hidden variables
    point: Point
    found: Rank
    proved: bool
    degree: int  # of a polynomial that is zero at any point which gives a wrong answer

    @property
    def rank(self) -> int:
        return self.found.span.rank

    @cached_property
    def kernel(self) -> Residues:
        """The flat directions at the random point, one a row."""
        return self.found.span.kernel()

    @property
    def unobservable(self) -> list[str]:
        columns = zip(self.point.values, self.kernel.T, strict=True)
        return [name.value[0] for name, column in columns if column.any()]

    @property
    def is_linear(self) -> bool:
        """Whether no output mixes several parameters other than linearly."""
        names = {*self.point.values}
        return all(
            each.symbols.isdisjoint(each.rates)
            and all(
                len(x.symbols & names) < 2 or is_affine([peeled(x)], names) for x in each.outputs
            )
            for each in self.experiments
        )

    def copy(self) -> Exact:
        """For further work, which draws numbers and spends a budget, perhaps in several threads."""
        field = deepcopy(self.point.field)
        field.budget = BUDGET
        return replace(self, point=replace(self.point, field=field))

    def is_met(self, rank: int | None, lost: Sequence[str]) -> bool:
        """Whether a numerical rank and its lost parameters are these, which proves a mere bound."""
        return rank == self.rank and list(lost) == self.unobservable

    @property
    def chance_of_error(self) -> float:
        """By the lemma of Schwartz and Zippel. Full rank at one point is full generic rank."""
        return self.degree / self.point.field.prime if len(self.kernel) else 0.0


def exact_structure(structure: Structure, numerical_rank: int | None = None) -> Exact | None:
    """None for a model that the method does not cover. A full numerical rank needs no proof."""
    return (_bound if numerical_rank == len(structure.parameters) else _proof)(structure)


@lru_cache(maxsize=32)
def _bound(structure: Structure) -> Exact | None:
    try:
        return attempt(list(experiments_of(structure)), list(map(symbol, structure.parameters)))
    except Uncovered, Singular:
        return None


@lru_cache(maxsize=32)
def _proof(structure: Structure) -> Exact | None:
    return (bound := _bound(structure)) and with_identities(bound)


def written_system(structure: Structure) -> System:
    return replace(structure.system, parameters=structure.parameters, constants=structure.constants)


def experiments_of(structure: Structure) -> Iterator[Dynamics]:
    """One for each experiment that differs from the others in more than its times."""
    system = written_system(structure)
    line, seen = structure.timeline, set()
    # An input that holds for a series says less than one that may change.
    inputs = {symbol(name, 0) for name in system.inputs}
    has_covariates = bool(symbols_of(each.value for each in system.lasting) & inputs)
    # A censored count may have too few outcomes left to show its whole distribution.
    draws = [eq.draw for eq in structure.equations if eq.name in structure.censoring]
    is_lumped = any(draw and draw.distribution.discrete for draw in draws)
    for i, experiment in enumerate(structure.experiments):
        stretches = line.stretches[i] if line else []
        doses = frozenset(
            (dose.into, bool(dose.duration)) if step else dose
            for step, stretch in enumerate(stretches)
            for dose in stretch.doses
        )
        measured = frozenset((m.name, *m.values.items()) for m in experiment.measurements)
        is_plain = not (experiment.changes or experiment.start or any(s.settles for s in stretches))
        if (key := (doses, measured, is_plain, *experiment.constants.items())) in seen:
            continue
        seen.add(key)
        if system.rates:
            dynamics = in_time(system, experiment, stretches)
        else:
            names = [name for name in system.observed if not line or name in experiment.at]
            dynamics = in_steps(lower(system, [experiment]) if line else structure, names)
        varies = not system.rates and any(m.values for m in experiment.measurements)
        varies |= bool(experiment.changes or (has_covariates and dynamics.rates))
        yield replace(dynamics, faithful=dynamics.faithful and not (varies or is_lumped))


def with_identities(exact: Exact) -> Exact:
    """If a first attempt used exponentials, a second one in more lanes seeks their identities."""
    field = exact.point.field
    if not field.faithful and field.plain_numbers:
        with suppress(Uncovered, Singular):
            lanes = field.functions + _SPARE_LANES
            return attempt(exact.experiments, list(exact.point.values), lanes)
    return exact


def attempt(
    experiments: Sequence[Dynamics], parameters: Sequence[Expr], lanes: int = 1, bits: int = _BITS
) -> Exact:
    point = Point.random(Field(bits, lanes, BUDGET), parameters)
    seen = [each.seen_through(each.outputs, parameters) for each in experiments]
    found = generic_rank(seen, point)
    entries = max(each.degree(found.orders, point.field.degree) for each in seen)
    # A wrong answer needs the largest minor to vanish, or one for some parameter, in some run.
    degree = len(seen) * (len(parameters) + max(len(each.rates) for each in seen)) ** 2 * entries
    if (needed := degree.bit_length() + _SAFETY_BITS) > bits and found.span.rank < len(parameters):
        if needed > _MOST_BITS:
            raise Uncovered("the model is too large")
        return attempt(experiments, parameters, lanes, needed)
    proved = found.reached and all(each.faithful for each in seen)
    if not proved and any(each.opening for each in experiments):
        parts = [each.opening or each for each in experiments]
        seen = [each.seen_through(each.outputs, parameters) for each in parts]
        least = generic_rank([each for each in seen if each.faithful], point)
        if proved := least.reached and least.span.rank == found.span.rank:
            found = replace(least, orders=max(least.orders, found.orders))
    return Exact(experiments, point, found, proved and point.field.faithful, degree)
