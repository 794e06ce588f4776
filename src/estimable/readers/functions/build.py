"""From a model written as functions to a system."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from estimable.errors import ModelError
from estimable.model.parameter import Parameter
from estimable.model.source import NO_FILE
from estimable.model.system import (
    DIFFUSE,
    DURATION,
    STATIONARY,
    STEP,
    TIME,
    Equation,
    Start,
    System,
    drawn,
    own_noise,
    start_noise,
)
from estimable.readers.declarations import (
    declare,
    fixed_names,
    kinds_of_names,
    require_new,
    with_dosing_and_censoring,
)
from estimable.readers.functions.calls import Entry, Returned, Shape, UserFunction
from estimable.readers.functions.draw import Drawn
from estimable.readers.functions.linear import Array
from estimable.readers.schema import Keys, read_keys
from estimable.symbolic.expression import ZERO, Expr, symbol

_NOISE = ("eta", "eps", "start")


@dataclass(frozen=True)
class Functions:
    """What stands in for the equations, noise and start of a model file."""

    observation: Callable[..., Any] | None
    transition: Callable[..., Any] | None
    rates: Callable[..., Any] | None
    initial: Any
    states: str | Sequence[str] | None
    noise: Mapping[str, int]


def from_functions(functions: Functions, written: Mapping[str, Any]) -> tuple[Keys, System]:
    """The checked keys, and the system that they and the functions describe."""
    if "equations" in written:
        raise ModelError("A model from functions has no 'equations'.", "Use Model(...) for those.")
    _require_sizes(functions.noise)
    vectors: dict[str, Array] = {}
    tables = {key: _spread(written.get(key), vectors) for key in ("parameters", "constants")}
    keys = read_keys({**written, **tables})
    system = declare(keys)
    kinds = kinds_of_names(keys, NO_FILE) | dict.fromkeys(keys.derived, "a derived quantity")
    fixed = fixed_names(system)
    for name in vectors:
        require_new(name, kinds)
    p = {**fixed, **vectors, **{name: symbol(name, 0) for name in system.inputs}, "t": STEP}
    p = {"time": TIME, **p} if keys.experiment else p

    builder = _Builder(functions, p, kinds)
    starts = builder.start({**fixed, **vectors})
    rates = builder.move()
    observed = builder.observe(keys.observed)
    system = replace(
        system,
        observed=tuple(observed),
        equations=tuple(builder.equations),
        rates=tuple(rates),
        starts=starts,
        noise=(*builder.noise, *(own_noise(equation.name) for equation in builder.equations)),
        dt=p.get("dt", DURATION),
    )
    return keys, with_dosing_and_censoring(system, keys, fixed)


def _require_sizes(sizes: Any) -> None:
    if not isinstance(sizes, Mapping) or not all(
        name in _NOISE and isinstance(size, int) and size > 0 for name, size in sizes.items()
    ):
        raise ModelError(
            f"'noise' gives the number of disturbances in any of {', '.join(_NOISE)}.",
            'Write, for example, noise={"eta": 1}.',
        )


def _numbered(stem: str, shape: Shape) -> list[str]:
    """x for a scalar, x1, x2, ... for a vector, and x1_1, x1_2, ... for a matrix."""
    return [stem + "_".join(str(i + 1) for i in index) for index in np.ndindex(shape)]


def _spread(table: Any, vectors: dict[str, Array]) -> Any:
    """A table with one entry for each element of its arrays. Those are noted in `vectors`."""
    if not isinstance(table, Mapping):
        return table
    spread: dict[str, Any] = {}
    for name, entry in table.items():
        require_new(name, {})
        fields = asdict(entry) if isinstance(entry, Parameter) else entry
        value: Any = fields.get("value") if isinstance(fields, Mapping) else fields
        entries = {name: entry}
        try:
            if shape := np.shape(value):
                entries = dict(zip(_numbered(name, shape), _elements(fields, shape), strict=True))
                vectors[name] = np.reshape(list(map(symbol, entries)), shape)
        except ValueError as error:
            cause = f"The values and bounds of '{name}' do not make an array of one shape."
            raise ModelError(cause) from error
        for twice in entries.keys() & spread.keys():
            raise ModelError(f"'{twice}' is also an element of a vector.", "Rename one of the two.")
        spread |= entries
    return spread


def _elements(entry: Any, shape: Shape) -> list[Any]:
    if not isinstance(entry, Mapping):
        return np.broadcast_to(entry, shape).ravel().tolist()
    columns = [_elements(field, shape) for field in entry.values()]
    return [dict(zip(entry, row, strict=True)) for row in zip(*columns, strict=True)]


class _Builder:
    """Calls the functions in turn: the start settles the states' names and shape."""

    def __init__(self, functions: Functions, p: Mapping[str, Any], kinds: dict[str, str]) -> None:
        self._functions, self._p, self._kinds = functions, p, kinds
        self._states: list[str] = []
        self._shape: Shape = ()
        self._by_name = False
        self.equations: list[Equation] = []
        self.noise: dict[str, None] = {}

    def start(self, p: Mapping[str, Any]) -> dict[str, Start]:
        given, initial = self._functions, self._functions.initial
        if initial is None:
            if given.transition or given.rates or given.states:
                fix = 'Give initial=lambda p: ..., a number, or "stationary".'
                raise ModelError("The states have no initial value.", fix)
            return {}
        names = np.ravel(np.array([] if given.states is None else given.states, object)).tolist()
        for name in names:
            require_new(name, self._kinds)
        if isinstance(initial, str) and len(names) > 1:
            initial = [initial] * len(names)
        function = initial if callable(initial) else lambda _: initial
        result = UserFunction("initial", function, ("p", "noise")).with_noise(
            [p], self._disturbances("start"), given.noise.get("start")
        )
        self._shape, self._by_name = result.shape, result.names is not None
        self._states = self._name(result, names, "x", "states", "a state")
        starts: dict[str, Start] = {}
        for name, entry in self._by_state("initial", result).items():
            if isinstance(entry, Drawn):
                fix = "Write the start in terms of normal noise: initial=lambda p, noise: ..."
                raise ModelError("'initial' cannot return a draw.", fix)
            word: Start = DIFFUSE if entry == DIFFUSE else STATIONARY
            starts[name] = word if isinstance(entry, str) else [entry]
        return starts

    def move(self) -> list[Equation]:
        """Add the equations of the states, and return the rates of those in continuous time."""
        given, rates = self._functions, []
        if given.transition is not None:
            function = UserFunction("transition", given.transition, ("p", "x", "eta"))
            noise, size = self._disturbances("eta"), given.noise.get("eta")
            result = function.with_noise([self._p, self._x(1)], noise, size, self._shape)
            self._add(function, self._by_state("transition", result))
        if given.rates is not None:
            function = UserFunction("rates", given.rates, ("p", "x", "time"))
            result = function(self._p, self._x(0), TIME)
            for name, entry in self._by_state("rates", result).items():
                if not isinstance(entry, Expr) or name in self._defined():
                    fix = "Each state has either a rate, which is no draw, or a transition."
                    raise ModelError(f"'{name}' cannot have this rate.", fix, function.place)
                if entry is not ZERO:
                    rates.append(Equation(name, entry, place=function.place))
        # A state that nothing moves keeps its start, as a random effect does.
        moved = self._defined() | {rate.name for rate in rates}
        self.equations += [Equation(n, symbol(n, 1)) for n in self._states if n not in moved]
        return rates

    def observe(self, listed: Sequence[str]) -> list[str]:
        """Add the equations of the measurements, and return the names of all that is observed."""
        given = self._functions
        direct = [name for name in listed if name in self._states]
        if given.observation is None:
            return list(listed)
        function = UserFunction("observation", given.observation, ("p", "x", "eps"))
        args = [self._p, self._x(0)] if self._states or function.arity == 3 else [self._p]
        noise, size = self._disturbances("eps"), given.noise.get("eps")
        result = function.with_noise(args, noise, size, previous=self._x(1))
        own = [name for name in listed if name not in direct]
        names = self._name(result, own, "z", "observed", "observed")
        self._add(function, dict(zip(result.names or names, result.entries, strict=True)))
        return [*direct, *names]

    def _x(self, lag: int) -> Any:
        states = {name: symbol(name, lag) for name in self._states}
        if self._by_name or not states:
            return states or None
        return np.array([*states.values()]).reshape(self._shape)

    def _disturbances(self, stem: str) -> Callable[[Shape], Array]:
        while any(name.startswith(stem) for name in self._kinds):
            stem = f"_{stem}"

        def of_shape(shape: Shape) -> Array:
            names = _numbered(stem, shape)
            if stem.endswith("start"):
                return np.reshape([start_noise(name, 1) for name in names], shape)
            self.noise |= dict.fromkeys(names)
            return np.reshape([symbol(name, 0) for name in names], shape)

        return of_shape

    def _name(
        self, result: Returned, given: Sequence[str], stem: str, key: str, kind: str
    ) -> list[str]:
        names = list(given) or result.names or _numbered(stem, result.shape)
        if len(names) != len(result.entries) or set(result.names or names) != set(names):
            found = ", ".join(result.names or ()) or f"{len(result.entries)} values"
            raise ModelError(f"'{key}' names {', '.join(names)}, but the function returns {found}.")
        for name in names:
            require_new(name, self._kinds)
            self._kinds[name] = kind
        return names

    def _by_state(self, role: str, result: Returned) -> dict[str, Entry]:
        listing = f"The states, from 'initial' and 'states', are: {', '.join(self._states)}."
        names = self._states if result.names is None else result.names
        for name in sorted(set(names) - set(self._states)):
            raise ModelError(f"'{role}' returns '{name}', which is not a state.", listing)
        if len(names) != len(result.entries):
            cause = f"'{role}' returns {len(result.entries)} values for {len(names)} states."
            raise ModelError(cause, listing)
        return dict(zip(names, result.entries, strict=True))

    def _defined(self) -> set[str]:
        return {equation.name for equation in self.equations}

    def _add(self, function: UserFunction, entries: Mapping[str, Any]) -> None:
        self.equations += [
            drawn(name, entry.distribution, entry.arguments, function.place)
            if isinstance(entry, Drawn)
            else Equation(name, entry, place=function.place)
            for name, entry in entries.items()
        ]
