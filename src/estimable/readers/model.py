"""A model, with the values at which it is to be judged."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from estimable.arrays import Floats
from estimable.errors import ModelError, SettingsError
from estimable.limits import require_size
from estimable.model.experiment import Experiment
from estimable.model.lowering import lower
from estimable.model.source import NO_FILE, Source
from estimable.model.structure import Structure
from estimable.model.system import System
from estimable.readers.checks import check_form, check_steps, check_values
from estimable.readers.equations import read_system
from estimable.readers.experiments import experiment_keys, read_experiments, with_inputs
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
    _keys: Keys  # as written, for the texts of the formulas

    def __init__(self, /, **keys: Any) -> None:
        self._read(keys, NO_FILE)

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], source: Source) -> Self:
        """Like `Model(**keys)`, with errors that point into a file."""
        model = cls.__new__(cls)
        model._read(keys, source)
        return model

    @classmethod
    def from_system(
        cls,
        system: System,
        experiments: Sequence[Experiment] = (Experiment(),),
        title: str | None = None,
    ) -> Self:
        """A model that has no written equations."""
        model = cls.__new__(cls)
        model._keys = read_keys({"title": title})
        check_form(system)
        model._adopt(system, experiments)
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
        written, system = from_functions(functions, {"parameters": parameters, **keys})
        model = cls.from_system(system, read_experiments(written, system, NO_FILE))
        model._keys = written
        return model

    @property
    def title(self) -> str | None:
        return self._keys.title

    @property
    def system(self) -> System:
        """What the equations say."""
        return self.structure.system

    @property
    def experiments(self) -> tuple[Experiment, ...]:
        """What is done to the system, and measured."""
        return self.structure.experiments

    @property
    def inputs(self) -> dict[str, Floats]:
        """The inputs that the user gave, without internal ones."""
        inputs = {}
        for name in self.system.inputs:
            own = [(e.inputs[name], e.series) for e in self.experiments]
            if all(u.ndim == 1 and np.array_equal(u, own[0][0]) for u, _ in own):
                inputs[name] = own[0][0]
            else:
                length = max(u.shape[-1] for u, _ in own)
                rows = [np.atleast_2d(u).take(range(length), 1, mode="clip") for u, _ in own]
                shapes = [(series, length) for _, series in own]
                inputs[name] = np.concatenate(list(map(np.broadcast_to, rows, shapes, strict=True)))
        return inputs

    @property
    def horizons(self) -> tuple[int, ...]:
        """The horizons to study when none is asked for."""
        structure = self.structure
        if structure.timeline:
            return (structure.timeline.horizon,)
        if own := self.experiments[0].horizons:
            return tuple(sorted(set(own)))
        if structure.inputs:
            return (min(values.shape[-1] for values in structure.inputs.values()),)
        listed = [step for schedule in structure.times.values() for step in schedule.steps]
        return (max(listed),) if listed else DEFAULT_HORIZONS

    def require_horizon(self, T: int) -> None:
        """Refuse a horizon that is beyond a limit, or that the model does not reach."""
        if line := self.structure.timeline:
            if line.horizon != T:
                cause = (
                    f"T = {T} does not fit the experiments, whose times make T = {line.horizon}."
                )
                raise SettingsError(cause, "Leave T out, or change the lists 'at'.")
            return
        require_size(horizon=T, series=self.structure.series)
        for name, values in self.inputs.items():
            if (length := values.shape[-1]) < T:
                raise ModelError(
                    f"The input '{name}' is too short for T = {T}: its length is {length}.",
                    f"Extend it, or use a T of at most {length}.",
                    self.system.source.place("inputs", name),
                )
        length, place = self.system.longest or (T, None)
        if length < T:
            cause = f"The list in pick(t, ...) is too short for T = {T}: its length is {length}."
            raise ModelError(cause, f"Extend it, or use a T of at most {length}.", place)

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
        system = replace(self.system, parameters=parameters, constants=constants)
        return self._with(system, self.experiments)

    def with_experiments(self, experiments: Sequence[Experiment]) -> Self:
        """The same system under other experiments."""
        return self._with(self.system, experiments)

    def with_series(self, series: int) -> Self:
        """The model for this many series in all, with the first rows of inputs that differ by
        series. Several experiments keep their shares."""
        require_size(series=series)
        series, total = read_keys({"series": series}).series or 1, self.structure.series
        if any(series * each.series % total for each in self.experiments):
            shares = " : ".join(str(each.series) for each in self.experiments)
            raise SettingsError(
                f"{series} series cannot be shared as the experiments are, {shares}."
            )
        return self.with_experiments(
            [replace(each, series=series * each.series // total) for each in self.experiments]
        )

    def with_inputs(self, inputs: Mapping[str, ArrayLike]) -> Self:
        """The model with inputs replaced. A shape of (series, steps) sets the number of series."""
        for name in inputs.keys() - self.inputs.keys():
            raise SettingsError(f"The model has no input '{name}'.", suggestion(name, self.inputs))
        new = {name: input_array(name, values) for name, values in inputs.items()}
        rows = [len(values) for values in new.values() if values.ndim == 2]
        experiments = self.experiments
        if rows and len(experiments) == 1:
            experiments = (replace(experiments[0], series=max(rows)),)
        return self.with_experiments(with_inputs(experiments, new))

    def to_dict(self) -> dict[str, Any]:
        """The keys of the model file, fit for JSON, with the inputs written out."""
        written, system, first = self._keys, self.system, self.experiments[0]
        timed = self.experiments if self.structure.timeline else ()
        keys = {
            "title": written.title,
            "observed": list(system.observed),
            "noise": list(written.noise),
            "equations": written.equations,
            "read_from": None if written.equations else system.source.file,
            "T": list(first.horizons),
            "series": first.series if first.series > 1 and not timed else None,
            "constraints": list(dict.fromkeys(each.text for each in system.constraints)),
            "parameters": {name: _given(asdict(each)) for name, each in system.parameters.items()},
            "constants": dict(system.constants),
            "initial": {
                name: texts[0] if len(texts) == 1 else list(texts)
                for name, texts in written.initial.items()
            },
            "inputs": {name: values.tolist() for name, values in self.inputs.items()},
            "derived": dict(written.derived),
            "times": {
                name: {"every": schedule.every} if schedule.every else list(schedule.steps)
                for name, schedule in first.times.items()
            },
            "dosing": {name: _given(dict(entry)) for name, entry in written.dosing.items()},
            "censoring": {name: _given(asdict(each)) for name, each in system.censoring.items()},
            "experiment": [experiment_keys(experiment) for experiment in timed],
        }
        return {key: value for key, value in keys.items() if value}

    def __repr__(self) -> str:
        structure = self.structure
        return f"<Model: {', '.join(structure.observed)} from {', '.join(structure.parameters)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Written equations travel as text, which is smaller and shallower than their graph."""
        system = self.system
        own = {"parameters": system.parameters, "constants": system.constants}
        return {
            "keys": self._keys,
            "system": (system.source, own) if self._keys.equations else system,
            "experiments": self.experiments,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._keys, system = state["keys"], state["system"]
        if not isinstance(system, System):
            system = replace(read_system(self._keys, system[0]), **system[1])
        self._adopt(system, state["experiments"])

    def _read(self, keys: Mapping[str, Any], source: Source) -> None:
        self._keys = read_keys(keys, source)
        system = read_system(self._keys, source)
        check_form(system)
        self._adopt(system, read_experiments(self._keys, system, source))

    def _adopt(self, system: System, experiments: Sequence[Experiment]) -> None:
        check_values(system)
        check_steps(system, experiments)
        self.structure = lower(system, experiments)

    def _with(self, system: System, experiments: Sequence[Experiment]) -> Self:
        model = type(self).__new__(type(self))
        model._keys = self._keys
        model._adopt(system, experiments)
        return model


def _given(table: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in table.items() if value not in (None, math.inf, -math.inf)}
