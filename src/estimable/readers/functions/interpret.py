"""Run a traced JAX function on arrays of expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, NoReturn

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from estimable.errors import ModelError
from estimable.readers.functions import linear
from estimable.readers.functions.elementwise import select
from estimable.readers.functions.idioms import HELPERS, SPELLED_OUT, Idiom
from estimable.readers.functions.linear import Array
from estimable.readers.functions.primitives import (
    apply_primitive,
    each,
    is_known,
    numbers,
    scatter,
    values_of,
)
from estimable.symbolic.expression import ZERO, Expr, component, number, walk

_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
# Some idioms mask the bits of a number, so these must keep their operands to be recognised.
_ON_BITS = ("bitcast_convert_type", "and")


@dataclass(frozen=True)
class _Unsupported:
    """A block that marks the result of a primitive without a rule."""

    name: str

    def evaluate(self, *_: Any) -> NoReturn:
        raise ModelError(
            f"JAX's operation '{self.name}' cannot be used on the unknowns of a model.",
            "Write this step with arithmetic, elementary functions and jnp.where. Indices and "
            "the lengths of loops must be fixed.",
        )

    partial = evaluate


def interpret(function: Callable[..., Sequence[Any]], args: Sequence[Array]) -> list[Array]:
    """The arrays that `function` returns, as expressions in those of `args`."""
    outputs = _Interpreter(_idioms()).trace(function, args)
    for node in walk(entry for output in outputs for entry in output.flat):
        if isinstance(node.value, _Unsupported):
            node.value.evaluate()
    return outputs


@cache
def _idioms() -> tuple[Idiom, ...]:
    known: tuple[Idiom, ...] = ()
    for function, holes, meaning in SPELLED_OUT:
        (pattern,) = _Interpreter(known).trace(function, [np.array(hole) for hole in holes])
        known += (Idiom(pattern.item(), holes, meaning),)
    return known


class _Interpreter:
    def __init__(self, idioms: Sequence[Idiom]) -> None:
        self._idioms = idioms

    def trace(self, function: Callable[..., Any], args: Sequence[Array]) -> list[Array]:
        with jax.enable_x64(True):
            traced = jax.jit(function).trace(*(np.zeros(a.shape) for a in args))
            return self._run(traced.lojax.jaxpr, args)  # with composite operations spelled out

    def _run(self, jaxpr: Jaxpr, args: Sequence[Array]) -> list[Array]:
        known = dict(zip(jaxpr.constvars, map(numbers, jaxpr.consts), strict=True))
        known |= zip(jaxpr.invars, args, strict=True)

        def read(variable: Any) -> Array:
            kind = variable.aval
            if isinstance(variable, Literal):
                return numbers(np.asarray(variable.val, kind.dtype))
            return known[variable]

        for equation in jaxpr.eqns:
            operands = list(map(read, equation.invars))
            results = self._results(equation, operands)
            if results is None:
                results = _fallback(equation, operands)
            results = results if equation.primitive.multiple_results else [results]
            for variable, result in zip(equation.outvars, results, strict=True):
                known[variable] = each(self._recognised, np.asarray(result, dtype=object))
        return list(map(read, jaxpr.outvars))

    def _recognised(self, entry: Any) -> Expr:
        return reduce(lambda node, idiom: idiom.recognise(node), self._idioms, number(entry))

    def _results(self, equation: JaxprEqn, args: list[Array]) -> Any:
        """None where there is no rule."""
        name, options = equation.primitive.name, equation.params
        match name:
            case "custom_jvp_call" if helper := HELPERS.get(
                options[_CALLS[name]].debug_info.func_name
            ):
                return [each(helper, *args)]
            case _ if name in _CALLS:
                return self._run(options[_CALLS[name]], args)
            case "cond":
                branches = [self._run(branch, args[1:]) for branch in options["branches"]]
                return [each(select, args[0], *cases) for cases in zip(*branches, strict=True)]
            case "scan":
                return self._scan(equation, args)
            case "custom_linear_solve" if len(equation.outvars) == 1:
                return [self._linear_solve(options, args)]
            case _ if options.get("update_jaxpr") and is_known(args[1]):
                return scatter(equation, partial(self._update, options["update_jaxpr"]), *args)
        return apply_primitive(equation, args)

    def _update(self, rule: Jaxpr, old: Expr, new: Expr) -> Expr:
        return self._run(rule, [np.array(old), np.array(new)])[0].item()

    def _scan(self, equation: Any, args: list[Array]) -> list[Array]:
        """What is scanned over has one more axis than in the body. It stands last, in and out."""
        options, body = equation.params, equation.params["jaxpr"]
        carried = _alike(equation.outvars, body.out_avals)
        fixed = _alike(equation.invars, body.in_avals) - carried
        carry, series = args[fixed : fixed + carried], args[fixed + carried :]
        shapes = [(options["length"], *out.shape) for out in body.out_avals[carried:]]
        collected = [np.full(shape, ZERO) for shape in shapes]
        for step in range(options["length"])[:: -1 if options["reverse"] else 1]:
            now = [values[step, ...] for values in series]
            results = self._run(body, [*args[:fixed], *carry, *now])
            carry = results[:carried]
            for values, result in zip(collected, results[carried:], strict=True):
                values[step, ...] = result
        return [*carry, *collected]

    def _linear_solve(self, options: dict[str, Any], args: list[Array]) -> Array:
        """The matrix is read off its products with unit vectors."""
        fixed, right = args[: options["const_lengths"].matvec], args[-1]
        units = numbers(np.eye(right.size).reshape(-1, *right.shape))
        columns = [self._run(options["jaxprs"].matvec, [*fixed, unit])[0].ravel() for unit in units]
        return linear.solve(np.stack(columns, axis=1), right.reshape(-1, 1)).reshape(right.shape)


def _alike(variables: Sequence[Any], kinds: Sequence[Any]) -> int:
    return sum(v.aval.ndim == kind.ndim for v, kind in zip(variables, kinds, strict=True))


def _fallback(equation: Any, args: list[Array]) -> Any:
    """Any primitive works on known numbers. Else it is an error, if its result is ever used."""
    primitive = equation.primitive
    if is_known(*args):
        values = map(values_of, args, equation.invars, strict=False)
        return jax.tree.map(numbers, primitive.bind(*values, **equation.params))
    block = _Unsupported(primitive.name)
    if primitive.name in _ON_BITS and equation.outvars[0].aval.ndim == max(a.ndim for a in args):
        return each(lambda *entries: component(block, entries, None), *args)
    # One mark for each entry, so that two of them never cancel.
    results = [
        np.reshape([component(block, (), object()) for _ in range(v.aval.size)], v.aval.shape)
        for v in equation.outvars
    ]
    return results if primitive.multiple_results else results[0]
