"""Exact forward derivatives on NumPy: `Dual`, and how NumPy's array functions act on it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from estimable.symbolic.backend import Array
from estimable.symbolic.dual import (
    RULES,
    Dual,
    apply,
    as_dual,
    directions_of,
    tangent_in,
    value_of,
)

__all__ = ["Dual", "apply", "as_dual", "directions_of", "tangent_in", "value_of"]


def _of_values(function: Callable[..., Array], x: Array, *args: Any, **options: Any) -> Array:
    return function(value_of(x), *args, **options)


def _joined(function: Callable[..., Array], arrays: Sequence[Array], axis: int = 0) -> Dual:
    duals = [as_dual(x, directions_of(arrays)) for x in arrays]
    return Dual(
        function([x.value for x in duals], axis),
        function([x.tangent for x in duals], duals[0].tangent_axes(axis)),
    )


def _along(function: Callable[..., Array], x: Dual, *axes: Any, axis: Any = None) -> Dual:
    """A linear function whose further arguments are all axes."""
    axes = axes or (axis,)
    return Dual(function(x.value, *axes), function(x.tangent, *map(x.tangent_axes, axes)))


def _broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    value = np.broadcast_to(value_of(x), shape)
    return Dual(value, x.tangent) if isinstance(x, Dual) else value


def _broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(_broadcast_to(x, shape) for x in arrays)


def _take(x: Dual, indices: Array, axis: int) -> Dual:
    return Dual(x.value.take(indices, axis), x.tangent.take(indices, x.tangent_axes(axis)))


def _take_along_axis(x: Dual, indices: Array, axis: int) -> Dual:
    picked = np.take_along_axis(x.tangent, indices[None], x.tangent_axes(axis))
    return Dual(np.take_along_axis(x.value, indices, axis), picked)


def _pad(x: Dual, widths: Array) -> Dual:
    widths = np.broadcast_to(widths, (x.ndim, 2))
    return Dual(np.pad(x.value, widths), np.pad(x.tangent, [(0, 0), *widths]))


def _diagonal(x: Dual, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Dual:
    tangent = np.diagonal(x.tangent, offset, *x.tangent_axes((axis1, axis2)))
    return Dual(np.diagonal(x.value, offset, axis1, axis2), tangent)


def _logaddexp(a: Array, b: Array) -> Array:
    top = np.maximum(value_of(a), value_of(b))
    top = np.where(np.isfinite(top), top, 0.0)
    return top + np.log(np.exp(a - top) + np.exp(b - top))


def _matmul(a: Array, b: Array) -> Dual:
    if np.ndim(b) == 1:
        return _matmul(a, b[:, None])[..., 0]
    if np.ndim(a) == 1:
        return _matmul(a[None], b)[..., 0, :]
    left, right = value_of(a), value_of(b)
    product = left @ right
    parts = [tangent_in(a, product.ndim) @ right] if isinstance(a, Dual) else []
    parts += [left @ tangent_in(b, product.ndim)] if isinstance(b, Dual) else []
    return Dual(product, sum(parts[1:], parts[0]))


def _einsum(subscripts: str, *operands: Array, optimize: bool = False) -> Dual:
    """The output must be spelt out, and the letter Z is taken."""
    inputs, output = subscripts.split("->")
    values, tangent = [value_of(x) for x in operands], 0
    for i, x in enumerate(operands):
        if isinstance(x, Dual):
            marked = ",".join("Z" * (j == i) + s for j, s in enumerate(inputs.split(",")))
            arrays = [*values[:i], x.tangent, *values[i + 1 :]]
            tangent += np.einsum(f"{marked}->Z{output}", *arrays, optimize=optimize)
    return Dual(np.einsum(subscripts, *values, optimize=optimize), np.asarray(tangent))


def _inverse(a: Dual) -> Dual:
    inverse = np.linalg.inv(a.value)
    return Dual(inverse, -inverse @ a.tangent @ inverse)


def _solve(a: Array, b: Array) -> Dual:
    if np.ndim(b) == 1:
        return _solve(a, b[:, None])[..., 0]
    solution = np.linalg.solve(value_of(a), value_of(b))
    return Dual(solution, np.linalg.inv(value_of(a)) @ (b - a @ solution).tangent)


def _cholesky(a: Dual) -> Dual:
    factor = np.linalg.cholesky(a.value)
    inverse = np.linalg.inv(factor)
    half = np.tri(a.shape[-1]) - np.eye(a.shape[-1]) / 2
    return Dual(factor, factor @ (half * (inverse @ a.tangent @ inverse.mT)))


_function: Callable[..., Array]
for _function in (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.argmax, np.argmin):
    RULES[_function] = partial(_of_values, _function)
for _function in (np.swapaxes, np.moveaxis, np.expand_dims, np.cumsum, np.flip, np.squeeze):
    RULES[_function] = partial(_along, _function)
RULES.update(
    {
        np.where: partial(apply, "where"),
        np.stack: partial(_joined, np.stack),
        np.concatenate: partial(_joined, np.concatenate),
        np.vstack: lambda rows: np.concatenate([x if np.ndim(x) > 1 else x[None] for x in rows]),
        np.broadcast_to: _broadcast_to,
        np.broadcast_arrays: _broadcast_arrays,
        np.reshape: Dual.reshape,
        np.transpose: Dual.transpose,
        np.sum: Dual.sum,
        np.mean: Dual.mean,
        np.max: Dual.max,
        np.min: Dual.min,
        np.take: _take,
        np.take_along_axis: _take_along_axis,
        np.pad: _pad,
        np.diagonal: _diagonal,
        np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
        np.fmax: lambda a, b: np.where(np.isnan(a) | (b > a), b, a),
        np.square: lambda x: x * x,
        np.logaddexp: _logaddexp,
        np.matmul: _matmul,
        np.einsum: _einsum,
        np.linalg.inv: _inverse,
        np.linalg.solve: _solve,
        np.linalg.cholesky: _cholesky,
    }
)
