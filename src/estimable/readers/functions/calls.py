"""Call a user's function on symbols, and read what it returns."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from estimable.errors import EstimableError, ModelError, Place
from estimable.model.source import located
from estimable.model.system import DIFFUSE, STATIONARY
from estimable.readers.functions.agreement import agrees
from estimable.readers.functions.draw import Drawn
from estimable.readers.functions.interpret import interpret
from estimable.readers.functions.linear import Array
from estimable.spelling import suggestion
from estimable.symbolic.expression import Expr

Entry = Expr | Drawn | str
Shape = tuple[int, ...]

_LARGEST_GUESS = 12
_SPARE = 61  # more disturbances than a function is likely to pick out by index


@dataclass(frozen=True)
class Returned:
    entries: list[Entry]
    shape: Shape
    names: list[str] | None  # where a dict was returned
    is_faithful: Callable[[], bool]  # compiles the function, so only the final attempt is asked

    def symbols(self) -> set[Expr]:
        parts = [e.arguments if isinstance(e, Drawn) else [e] for e in self.entries]
        return {leaf for part in parts for e in part if isinstance(e, Expr) for leaf in e.symbols}


@dataclass(frozen=True)
class UserFunction:
    """Arguments at the end may be left out of its signature, and `previous` is passed by name."""

    role: str
    function: Callable[..., Any]
    arguments: tuple[str, ...]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ModelError(f"'{self.role}' must be a function.", f"Write {self._usage}.")

    @property
    def place(self) -> Place:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return Place(code and code.co_filename, code and code.co_firstlineno, f"in {self.role}")

    def __call__(self, *args: Any, previous: Any = None) -> Returned:
        """Each argument is an array of expressions, or a dict of them."""
        return self._confirmed(self._trace(args, previous))

    def _confirmed(self, result: Returned) -> Returned:
        if not result.is_faithful():
            raise ModelError(
                f"'{self.role}' gives other values than the formulas that were read from it.",
                "It must depend on its arguments alone, and draw no random numbers of its own. "
                "If it does so, write it with simpler operations of jax.numpy.",
                self.place,
            )
        return result

    def _trace(self, args: Sequence[Any], previous: Any) -> Returned:
        named = dict.fromkeys(self._by_name, previous)
        given, layout = jax.tree.flatten((args[: self.arity], named))
        returned: list[Any] = []

        def flat(*leaves: Any) -> list[Any]:
            traced, named = jax.tree.unflatten(layout, leaves)
            try:
                value = self.function(*traced, **named)
            except EstimableError:
                raise
            except Exception as error:
                raise self._explained(error, args[0]) from error
            returned.append(value)
            return [array for part in _parts(value) for array in self._arrays(part)]

        arrays = [np.asarray(each) for each in given]
        with located(self.place):
            outputs = interpret(flat, arrays)
            entries, shape, names = self._read(outputs, returned[0])
        return Returned(entries, shape, names, partial(agrees, flat, arrays, outputs))

    def with_noise(
        self,
        args: Sequence[Any],
        noise: Callable[[Shape], Array],
        size: int | None,
        usual: Shape | None = None,
        previous: Any = None,
    ) -> Returned:
        """Call it with disturbances last. `usual` is their shape if that of the result is not."""

        def attempt(shape: Shape) -> Returned:
            return self._trace([*args, noise(shape)], previous)

        return self._confirmed(_with_fitting_noise(attempt, noise, size, usual))

    @property
    def _usage(self) -> str:
        return f"{self.role}=lambda {', '.join(self.arguments)}: ..."

    @property
    def _by_name(self) -> list[str]:
        return [name for name in inspect.signature(self.function).parameters if name == "previous"]

    @property
    def arity(self) -> int:
        """The fewest arguments that it accepts: one with a default is the user's own."""
        signature = inspect.signature(self.function)
        if any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()):
            return len(self.arguments)
        for count in range(len(self.arguments) + 1):
            with suppress(TypeError):
                signature.bind(*self.arguments[:count], **dict.fromkeys(self._by_name))
                return count
        cause = f"'{self.role}' cannot be called with ({', '.join(self.arguments)})."
        raise ModelError(cause, f"Write {self._usage}.", self.place)

    def _arrays(self, part: Any) -> list[Any]:
        if isinstance(part, str) and part in (STATIONARY, DIFFUSE) and self.role == "initial":
            return []
        try:
            values = part.arguments if isinstance(part, Drawn) else [part]
            return list(jnp.broadcast_arrays(*map(jnp.asarray, values)))
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"'{self.role}' returned a {type(part).__name__} that cannot be read as numbers.",
                "Return a number, a vector or a draw, or a list or dict of these.",
            ) from error

    def _read(self, arrays: list[Array], value: Any) -> tuple[list[Entry], Shape, list[str] | None]:
        remaining = iter(arrays)
        groups: list[list[Entry]] = []
        for part in _parts(value):
            if isinstance(part, Drawn):
                columns = [array.flat for array in islice(remaining, len(part.arguments))]
                groups.append([replace(part, arguments=row) for row in zip(*columns, strict=True)])
            else:
                groups.append([part] if isinstance(part, str) else list(next(remaining).flat))
        entries = [entry for group in groups for entry in group]
        if isinstance(value, Mapping):
            for name, group in zip(value, groups, strict=True):
                if len(group) != 1:
                    cause = f"'{self.role}' returned {len(group)} values for '{name}'."
                    raise ModelError(cause, "In a dict, each name stands for one number.")
            return entries, (len(entries),), list(map(str, value))
        if isinstance(value, list | tuple):
            return entries, (len(entries),), None
        return entries, arrays[0].shape if arrays else (), None

    def _explained(self, error: Exception, p: Mapping[str, Any]) -> ModelError:
        place = self.place
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == place.file:
                place = Place(frame.filename, frame.lineno, frame.line)
        if isinstance(error, KeyError) and error.args:
            name = str(error.args[0])
            fix = suggestion(name, p, f"Here p holds: {', '.join(p)}.")
            return ModelError(f"'{self.role}' asks for the unknown name '{name}'.", fix, place)
        if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
            return ModelError(
                f"'{self.role}' treats one of its arguments as a plain Python or NumPy number.",
                "Use jax.numpy in place of numpy and math, and jnp.where in place of if.",
                place,
            )
        summary = str(error).strip().partition("\n")[0]
        return ModelError(f"'{self.role}' fails: {type(error).__name__}: {summary}", place=place)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def _with_fitting_noise(
    attempt: Callable[[Shape], Returned],
    noise: Callable[[Shape], Array],
    size: int | None,
    usual: Shape | None,
) -> Returned:
    if size is not None:
        return _first(attempt, [(), (1,)] if size == 1 else [(size,)])
    # A function that picks its disturbances by index gets as many as it asks for.
    with suppress(ModelError):
        result = attempt((_SPARE,))
        if noise((_SPARE,))[-1] not in result.symbols() and result.shape != (_SPARE,):
            return result
    shapes: list[Shape] = [(), *((size,) for size in range(1, _LARGEST_GUESS + 1))]
    if usual is None:
        usual = _first(attempt, shapes).shape
    with suppress(ModelError):
        if (result := attempt(usual)).shape == usual:
            return result
    return _first(attempt, shapes)


def _first(attempt: Callable[[Shape], Returned], shapes: Sequence[Shape]) -> Returned:
    """The result for the first shape that works, or else the first error."""
    errors = []
    for shape in shapes:
        try:
            return attempt(shape)
        except ModelError as error:
            errors.append(error)
    # That a scalar cannot be indexed says less than what went wrong with a vector.
    raise next((e for e in errors if not isinstance(e.__cause__, IndexError)), errors[0])
