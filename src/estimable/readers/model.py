"""A model, with the values at which it is to be judged."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from numbers import Real
from typing import Any, Self

from numpy.typing import ArrayLike

from estimable.arrays import Floats
from estimable.errors import ModelError, SettingsError
from estimable.limits import require_size
from estimable.model.inputs import CLOCK, with_clock
from estimable.model.source import NO_FILE, Source
from estimable.model.structure import Structure
from estimable.readers.checks import check_form, check_series, check_values
from estimable.readers.equations import build
from estimable.readers.inputs import input_array
from estimable.readers.schema import Keys, read_keys
from estimable.spelling import declared, suggestion

DEFAULT_HORIZONS = (4, 12, 20, 50)


class Model:
    """A model from the keys of a model file.

    >>> Model(equations="z[t] = a + eps[t]", parameters={"a": 0.6}, observed=["z"], noise=["eps"])
    <Model: z from a>

    A parameter is a number, a dict or a `Parameter`, and an input a list or an array. A model never
    changes: the `with_` methods return new ones.
    """

    structure: Structure
    _keys: Keys
    _source: Source

    def __init__(self, /, **keys: Any) -> None:
        self._read(keys, NO_FILE)

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], source: Source) -> Self:
        """Like `Model(**keys)`, with errors that point into a file."""
        model = cls.__new__(cls)
        model._read(keys, source)
        return model

    @classmethod
    def from_structure(cls, structure: Structure, title: str | None = None, T: Any = None) -> Self:
        """A model that has no written equations."""
        model = cls.__new__(cls)
        model._keys, model._source = read_keys({"title": title, "T": T}), NO_FILE
        check_form(structure, NO_FILE)
        model._adopt(structure)
        return model

    @classmethod
    def from_functions(
        cls,
        observation: Callable[..., Any] | None = None,
        transition: Callable[..., Any] | None = None,
        initial: Any = None,
        *,
        parameters: Mapping[str, Any],
        rates: Callable[..., Any] | None = None,
        states: str | Sequence[str] | None = None,
        noise: Mapping[str, int] | None = None,
        **keys: Any,
    ) -> Self:
        """A model from functions written with jax.numpy, on scalars, vectors or dicts.

        `observation(p, x, eps)` measures the states `x`; a static model has `observation(p, eps)`.
        `transition(p, x, eta)` gives the next states, or `rates(p, x, time)` their derivatives.
        `initial` is `initial(p)`, `initial(p, noise)`, the values themselves or "stationary".
        `p` holds the parameters, constants, derived quantities, inputs and the step "t".

        `states` and `observed` name the variables. `noise={"eta": 1}` sets a number of disturbances
        that would otherwise be inferred. All other keys are those of the model file.
        """
        from estimable.readers.functions.build import Functions, from_functions  # loads JAX

        functions = Functions(observation, transition, rates, initial, states, noise or {})
        written, structure = from_functions(functions, {"parameters": parameters, **keys})
        model = cls.from_structure(structure)
        model._keys = written
        return model

    @property
    def title(self) -> str | None:
        return self._keys.title

    @property
    def inputs(self) -> dict[str, Floats]:
        """The inputs that the user gave, without internal ones."""
        return {name: values for name, values in self.structure.inputs.items() if name != CLOCK}

    @property
    def horizons(self) -> tuple[int, ...]:
        """The horizons to study when none is asked for."""
        if self._keys.T:
            return tuple(sorted(set(self._keys.T)))
        if self.inputs:
            return (min(values.shape[-1] for values in self.inputs.values()),)
        listed = [step for schedule in self.structure.times.values() for step in schedule.steps]
        return (max(listed),) if listed else DEFAULT_HORIZONS

    def require_horizon(self, T: int) -> None:
        """Refuse a horizon that is beyond a limit, or longer than an input."""
        require_size(horizon=T, series=self.structure.series)
        for name, values in self.inputs.items():
            if (length := values.shape[-1]) < T:
                raise ModelError(
                    f"The input '{name}' is too short for T = {T}: its length is {length}.",
                    f"Extend it, or use a T of at most {length}.",
                    self._source.place("inputs", name),
                )

    def with_values(self, values: Mapping[str, float]) -> Self:
        """The model with other values of parameters or constants."""
        parameters, constants = dict(self.structure.parameters), dict(self.structure.constants)
        known = [*parameters, *constants]
        for written, value in values.items():
            name = declared(written, known)
            if name is None:
                fix = suggestion(written, known, f"The names are: {', '.join(known)}.")
                raise SettingsError(f"The model has no parameter or constant '{written}'.", fix)
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise SettingsError(f"The value of '{name}' should be a finite number: {value!r}.")
            if name in parameters:
                parameters[name] = replace(parameters[name], value=float(value))
            else:
                constants[name] = float(value)
        return self._with(parameters=parameters, constants=constants)

    def with_series(self, series: int) -> Self:
        """The model for this many series, with the first rows of inputs that differ by series."""
        require_size(series=series)
        return self._with(series=read_keys({"series": series}).series)

    def with_inputs(self, inputs: Mapping[str, ArrayLike]) -> Self:
        """The model with inputs replaced. A shape of (series, steps) sets the number of series."""
        for name in inputs.keys() - self.inputs.keys():
            raise SettingsError(f"The model has no input '{name}'.", suggestion(name, self.inputs))
        new = {name: input_array(name, values) for name, values in inputs.items()}
        rows = [len(values) for values in new.values() if values.ndim == 2]
        merged = self.inputs | new
        return self._with(
            inputs=with_clock(merged) if CLOCK in self.structure.inputs else merged,
            series=max(rows, default=self.structure.series),
        )

    def to_dict(self) -> dict[str, Any]:
        """The keys of the model file, fit for JSON, with the inputs written out."""
        return self._to_keys({name: values.tolist() for name, values in self.inputs.items()})

    def __repr__(self) -> str:
        structure = self.structure
        return f"<Model: {', '.join(structure.observed)} from {', '.join(structure.parameters)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Written equations travel as text, which is smaller and shallower than their graph."""
        if not self._keys.equations:
            return vars(self)
        return {"keys": self._to_keys(self.inputs), "source": self._source}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "keys" in state:
            self._read(state["keys"], state["source"])
        else:
            vars(self).update(state)

    def _read(self, keys: Mapping[str, Any], source: Source) -> None:
        self._keys, self._source = read_keys(keys, source), source
        structure = build(self._keys, source)
        check_form(structure, source)
        self._adopt(structure)

    def _adopt(self, structure: Structure) -> None:
        check_values(structure, self._source)
        check_series(structure, self._source)
        inputs = {
            name: values[: structure.series] if values.ndim == 2 else values
            for name, values in structure.inputs.items()
        }
        self.structure = replace(structure, inputs=inputs)

    def _with(self, **changes: Any) -> Self:
        model = type(self).__new__(type(self))
        vars(model).update(vars(self))
        model._adopt(replace(self.structure, **changes))
        return model

    def _to_keys(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        written, structure = self._keys, self.structure
        keys = {
            "title": written.title,
            "observed": list(structure.observed),
            "noise": list(written.noise),
            "equations": written.equations,
            "T": list(written.T or ()),
            "series": structure.series if structure.series > 1 else None,
            "constraints": list(dict.fromkeys(each.text for each in structure.constraints)),
            "parameters": {
                name: {
                    key: value
                    for key, value in asdict(parameter).items()
                    if value not in (None, math.inf, -math.inf)
                }
                for name, parameter in structure.parameters.items()
            },
            "constants": dict(structure.constants),
            "initial": {
                name: texts[0] if len(texts) == 1 else list(texts)
                for name, texts in written.initial.items()
            },
            "inputs": inputs,
            "derived": dict(written.derived),
            "times": {
                name: {"every": schedule.every} if schedule.every else list(schedule.steps)
                for name, schedule in structure.times.items()
            },
        }
        return {key: value for key, value in keys.items() if value}
