"""JAX's array primitives on arrays of expressions."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from estimable.errors import ModelError
from estimable.readers.functions import linear
from estimable.readers.functions.elementwise import ELEMENTWISE, round_half, select, truncate
from estimable.readers.functions.linear import Array
from estimable.symbolic.expression import Expr, apply, number, where

_COMBINE = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
_REDUCTIONS = {f"reduce_{name}": ELEMENTWISE[pair] for name, pair in _COMBINE.items()}
_CUMULATIVE = {f"cum{name}": ELEMENTWISE[_COMBINE[name]] for name in ("sum", "prod", "max", "min")}
# Primitives that only move entries, each with the operands that are indices.
_SHUFFLES = {
    **dict.fromkeys(["concatenate", "pad", "reshape", "rev", "split", "tile"], slice(0)),
    **dict.fromkeys(["stack", "transpose", "unstack"], slice(0)),
    **dict.fromkeys(["gather", "scatter"], slice(1, 2)),
    "dynamic_update_slice": slice(2, None),
}


def apply_primitive(equation: JaxprEqn, args: list[Array]) -> Any:
    """The result, a list where the primitive has several, or None where there is no rule."""
    for rule in (_elementwise, _along_axes, _rearranged):
        if (result := rule(equation, args)) is not None:
            return result
    return None


def each(function: Callable[..., Any], *arrays: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def is_known(*arrays: Array) -> bool:
    return all(entry.op == "number" for array in arrays for entry in array.flat)


def values_of(array: Array, variable: Any) -> Any:
    return each(lambda entry: entry.value, array).astype(variable.aval.dtype)


def numbers(values: Any) -> Array:
    values = np.asarray(values)
    if values.dtype.kind == "c":
        raise ModelError("A model cannot hold complex numbers.", "Use real and imaginary parts.")
    return each(_as_typed if values.dtype == np.float32 else number, values)


def _as_typed(value: float) -> Expr:
    """A single-precision number that is a short decimal stands for that decimal."""
    short = float(f"{value:.6g}")
    if np.float32(short) == np.float32(value):
        return number(short)
    if abs(value) < np.inf and not value.is_integer():
        warnings.warn(
            "The model uses an array of single precision, whose rounding can hide an exact "
            "relation between parameters. Make it with numpy, or inside the function.",
            stacklevel=1,
        )
    return number(value)


def _elementwise(equation: JaxprEqn, args: list[Array]) -> Array | None:
    name, options = equation.primitive.name, equation.params
    kinds = "".join(v.aval.dtype.kind for v in (*equation.invars[:1], *equation.outvars[:1]))  # type: ignore[attr-defined]
    match name, kinds:
        case _ if "c" in kinds:
            return None
        case "and" | "or" | "xor" | "not", "ii" | "uu":
            return None
        case "convert_element_type", "fi" | "fu":
            return each(truncate, *args)
        case "convert_element_type", "fb" | "ib" | "ub":
            return each(lambda x: 1 - apply("equal", x, 0), *args)
        case "convert_element_type", _:
            return args[0]
        case "div", "ii" | "uu":
            return each(lambda a, b: truncate(a / b), *args)
        case "integer_pow", _:
            return each(lambda x: x ** options["y"], *args)
        case "round", _:
            to_even = options["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN
            return each(partial(round_half, to_even=to_even), *args)
        case "select_n", _ if kinds[0] == "b":
            return each(where, args[0], args[-1], args[1])
        case "select_n", _:
            return each(select, *args)
    return each(ELEMENTWISE[name], *args) if name in ELEMENTWISE else None


def _along_axes(equation: JaxprEqn, args: list[Array]) -> Array | None:
    name, options = equation.primitive.name, equation.params
    match name:
        case _ if name in _REDUCTIONS and args[0].size:
            result = args[0]
            for axis in sorted(options["axes"], reverse=True):
                result = np.frompyfunc(_REDUCTIONS[name], 2, 1).reduce(result, axis)
            return np.asarray(result, dtype=object)
        case _ if name in _CUMULATIVE:
            flip = partial(np.flip, axis=options["axis"] if options["reverse"] else ())
            combine = np.frompyfunc(_CUMULATIVE[name], 2, 1)
            return flip(combine.accumulate(flip(args[0]), options["axis"]))
        case "dot_general":
            return linear.dot_general(args[0], args[1], options["dimension_numbers"])
        case "cholesky" if args[0].ndim == 2:
            return linear.cholesky(args[0])
        case "triangular_solve" if args[0].ndim == 2:
            return linear.triangular_solve(args[0], args[1], options)
    return None


def _rearranged(equation: JaxprEqn, args: list[Array]) -> Any:
    name, options = equation.primitive.name, equation.params
    match name:
        case "squeeze":
            return np.squeeze(args[0], options["dimensions"])
        case "broadcast_in_dim":
            new = set(range(len(options["shape"]))) - set(options["broadcast_dimensions"])
            return np.broadcast_to(np.expand_dims(args[0], tuple(new)), options["shape"])
        case "slice":
            strides = options["strides"] or [1] * args[0].ndim
            return args[0][
                *map(
                    slice, options["start_indices"], options["limit_indices"], strides, strict=False
                )
            ]
        case "dynamic_slice":
            return _dynamic_slice(args[0], args[1:], options["slice_sizes"])
        case "gather" if not is_known(args[1]):
            return _gather(equation, *args)
        case _ if name in _SHUFFLES and is_known(*args[_SHUFFLES[name]]):
            return _shuffle(equation, args)
    return None


def _dynamic_slice(array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        firsts = range(array.shape[axis] - size + 1)
        if is_known(start) and start.item().value not in firsts:
            # JAX would quietly take the nearest entry.
            raise ModelError(
                f"The index {start.item().value:g} is outside an array of length "
                f"{array.shape[axis]}.",
                "Indices start at 0.",
            )
        windows = [array.take(range(first, first + size), axis) for first in firsts]
        array = np.reshape(
            [select(start.item(), *cases) for cases in zip(*map(np.ravel, windows), strict=True)],
            windows[0].shape,
        )
    return array


def _shuffle(equation: JaxprEqn, args: list[Array]) -> Any:
    """Run the primitive on the entries' positions in a list, and see where they land."""
    indices = range(len(args))[_SHUFFLES[equation.primitive.name]]
    entries: list[Expr] = []
    operands = []
    for position, (arg, variable) in enumerate(zip(args, equation.invars, strict=True)):
        if position in indices:
            operands.append(values_of(arg, variable))
        else:
            operands.append(len(entries) + np.arange(float(arg.size)).reshape(arg.shape))
            entries += arg.flat
    options = dict(equation.params)
    if "fill_value" in options:
        filling, options["fill_value"] = options["fill_value"], len(entries)
        entries.append(number(np.nan if filling is None else filling))
    landed = equation.primitive.bind(*operands, **options)
    return jax.tree.map(lambda places: np.array(entries)[np.asarray(places, int)], landed)


def _gather(equation: JaxprEqn, array: Array, indices: Array) -> Array:
    """Look up every index that exists, and one past each end; then choose among the results."""
    layout = equation.params["dimension_numbers"]
    lowest = -1 if equation.invars[1].aval.dtype.kind == "i" else 0  # type: ignore[attr-defined]

    def chosen(first: tuple[int, ...]) -> Array:
        if len(first) == indices.shape[-1]:
            return _shuffle(equation, [array, np.broadcast_to(numbers(first), indices.shape)])
        length = array.shape[layout.start_index_map[len(first)]]
        cases = [chosen((*first, index)) for index in range(lowest, length + 1)]
        which = np.expand_dims(indices[..., len(first)], layout.offset_dims)
        result = cases[0]
        for index, case in enumerate(cases[1:], lowest + 1):
            result = each(where, each(partial(apply, "less_equal", index), which), case, result)
        return result

    return chosen(())


def scatter(
    equation: JaxprEqn,
    combine: Callable[[Expr, Expr], Expr],
    array: Array,
    indices: Array,
    updates: Array,
) -> Array:
    """`.at[]` with anything but `set`. Adding one update at a time shows where each one goes."""
    options = equation.params
    result, places = array.copy(), values_of(indices, equation.invars[1])
    for update, unit in zip(updates.flat, np.eye(updates.size), strict=True):
        hit = jax.lax.scatter_add(
            np.zeros(array.shape),
            places,
            unit.reshape(updates.shape),
            options["dimension_numbers"],
            mode=options["mode"],
        )
        for at in map(tuple, np.argwhere(hit)):
            result[at] = combine(result[at], update)
    return result
