"""A NumPy array that carries its exact derivatives along several directions.

Ordinary NumPy code runs on it unchanged, so a likelihood is written once, for values. The rules of
differentiation are those of `OPERATIONS`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.special
from numpy.lib.mixins import NDArrayOperatorsMixin

from estimable.arrays import Floats
from estimable.symbolic.backend import NUMPY, Array
from estimable.symbolic.operations import OPERATIONS

type Axes = int | tuple[int, ...] | None

# How each NumPy function acts on duals. `tangents` fills it.
RULES: dict[Callable[..., Any], Callable[..., Any]] = {}


class Dual(NDArrayOperatorsMixin):
    """`tangent[i]` is the derivative of `value` along direction i, and has the same shape."""

    __slots__ = ("tangent", "value")

    def __init__(self, value: Array, tangent: Array) -> None:
        self.value, self.tangent = value, tangent
        if tangent.shape[1:] != value.shape:
            self.tangent = np.broadcast_to(
                _lifted(tangent, value.ndim), (len(tangent), *value.shape)
            )

    @classmethod
    def seeded(cls, values: Floats, directions: Floats | None = None) -> Dual:
        """Vectors on the last axis that move along the columns of `directions`, or the axes."""
        return cls(values, np.eye(values.shape[-1]) if directions is None else directions.T)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def T(self) -> Dual:
        return self.transpose()

    @property
    def mT(self) -> Dual:
        return Dual(self.value.mT, self.tangent.mT)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Dual]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Dual({self.value!r}, {len(self.tangent)} directions)"

    def __getitem__(self, index: Any) -> Dual:
        index = index if isinstance(index, tuple) else (index,)
        if not any(isinstance(part, np.ndarray | list) for part in index):
            return Dual(self.value[index], self.tangent[:, *index])
        picked = np.moveaxis(self.tangent, 0, -1)[_sparing_last(index)]
        return Dual(self.value[index], np.moveaxis(picked, -1, 0))

    def __setitem__(self, index: Any, new: Array) -> None:
        index = index if isinstance(index, tuple) else (index,)
        self.value[index] = value_of(new)
        tangent = np.moveaxis(new.tangent, 0, -1) if isinstance(new, Dual) else 0.0
        np.moveaxis(self.tangent, 0, -1)[_sparing_last(index)] = tangent

    def __array__(self, *_: Any, **__: Any) -> Floats:
        raise TypeError("this would drop a derivative: use value_of, or a function with a rule")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Array, **options: Any) -> Array:
        options.pop("out", None)  # `a += b` rebinds, since tangents are shared between duals
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _UFUNCS:
            return apply(_UFUNCS[ufunc], *args)
        if ufunc in _STEPWISE:
            return ufunc(*map(value_of, args))
        return RULES[ufunc](*args) if ufunc in RULES else NotImplemented

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Array:
        return RULES[function](*args, **options) if function in RULES else NotImplemented

    def copy(self) -> Dual:
        return Dual(self.value.copy(), self.tangent.copy())

    def reshape(self, *shape: Any) -> Dual:
        value = self.value.reshape(*shape)
        return Dual(value, self.tangent.reshape(len(self.tangent), *value.shape))

    def ravel(self) -> Dual:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> Dual:
        order = np.ravel(axes).tolist() if axes else range(self.ndim)[::-1]
        moved = (axis % self.ndim + 1 for axis in order)
        return Dual(self.value.transpose(*order), self.tangent.transpose(0, *moved))

    def swapaxes(self, first: int, second: int) -> Dual:
        tangent = self.tangent.swapaxes(*self.tangent_axes((first, second)))
        return Dual(self.value.swapaxes(first, second), tangent)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Dual:
        return Dual(
            self.value.sum(axis, keepdims=keepdims),
            self.tangent.sum(self.tangent_axes(axis), keepdims=keepdims),
        )

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Dual:
        total = self.sum(axis, keepdims)
        return total * (total.size / self.size)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Dual:
        """Entries that tie share the derivative."""
        top = self.value == self.value.max(axis, keepdims=True)
        slope = Dual(self.value, np.where(top, self.tangent, 0)).sum(axis, keepdims).tangent
        return Dual(
            self.value.max(axis, keepdims=keepdims), slope / top.sum(axis, keepdims=keepdims)
        )

    def min(self, axis: Axes = None, keepdims: bool = False) -> Dual:
        return -(-self).max(axis, keepdims)

    def argmax(self, axis: int | None = None) -> Array:
        return self.value.argmax(axis)

    def tangent_axes(self, axes: Axes | Sequence[int]) -> Any:
        """The same axes of the tangent."""
        if axes is None:
            return tuple(range(1, self.ndim + 1))
        if isinstance(axes, Sequence):
            return tuple(map(self.tangent_axes, axes))
        return axes + 1 if axes >= 0 else axes


def value_of(x: Array) -> Array:
    return x.value if isinstance(x, Dual) else x


def directions_of(arrays: Sequence[Array]) -> int:
    """How many directions the duals among these arrays carry; 0 if there is none."""
    return next((len(x.tangent) for x in arrays if isinstance(x, Dual)), 0)


def as_dual(x: Array, directions: int) -> Dual:
    """A plain array becomes a constant, whose tangent can be written to."""
    if isinstance(x, Dual):
        return x
    return Dual(np.asarray(x), np.zeros((directions, *np.shape(x))))


def tangent_in(x: Array, ndim: int) -> Floats | float:
    """The tangent, ready to broadcast against those of values with so many axes."""
    return _lifted(x.tangent, ndim) if isinstance(x, Dual) else 0.0


def apply(op: str, *args: Array) -> Array:
    """An operation of `OPERATIONS`. The result is a plain array where it has no slope."""
    values = [value_of(arg) for arg in args]
    result = _plain(op, *values)
    moving = [i for i, arg in enumerate(args) if isinstance(arg, Dual)]
    if op in ("where", "min", "max"):
        if moving in ([], [0] * (op == "where")):
            return result
        # Branch by branch, so that a NaN in the branch not taken stays there.
        first = values[0] != 0 if op == "where" else result == values[0]
        return Dual(result, np.where(first, *(tangent_in(x, result.ndim) for x in args[-2:])))
    if not moving:
        return result
    if (partials := OPERATIONS[op].partials) is None:
        raise NotImplementedError(f"{op} has no derivative")
    slopes, total = partials(_plain, result, *values), None
    for i in moving:
        slope, part = slopes[i], _lifted(args[i].tangent, result.ndim)
        if type(slope) is not int or slope not in (0, 1):
            # Where the argument stands still, so does the result, even at the root of zero.
            steep = op != "multiply" and not np.isfinite(slope).all()
            part = np.where(part == 0, 0.0, slope * part) if steep else slope * part
        elif slope == 0:
            continue
        total = part if total is None else total + part
    return result if total is None else Dual(result, total)


def _plain(op: str, *values: Array) -> Array:
    return np.asarray(OPERATIONS[op].evaluate(NUMPY, *values))


def _lifted(tangent: Floats, ndim: int) -> Floats:
    missing = ndim + 1 - tangent.ndim
    return tangent[:, *(None,) * missing] if missing else tangent


def _sparing_last(index: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*index, slice(None)) if any(part is Ellipsis for part in index) else index


_SAME_NAME = "add subtract multiply divide power negative exp log expm1 log1p sqrt sin cos tan"
_UFUNCS: dict[Callable[..., Any], str] = {
    **{getattr(np, name): name for name in f"{_SAME_NAME} sinh cosh tanh".split()},
    np.absolute: "abs",
    np.minimum: "min",
    np.maximum: "max",
    np.arctan: "atan",
    np.arctan2: "atan2",
    np.arcsinh: "asinh",
    np.arctanh: "atanh",
    scipy.special.expit: "logistic",
    scipy.special.logit: "logit",
    scipy.special.ndtr: "Phi",
    scipy.special.ndtri: "Phi_inv",
    scipy.special.log_ndtr: "log_Phi",
    scipy.special.gammaln: "log_gamma",
}
_STEPWISE = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_STEPWISE |= {np.isfinite, np.isnan, np.isinf, np.sign, np.floor, np.ceil, np.rint}
