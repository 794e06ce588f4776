"""Kernels for a log likelihood that one recursion gives step by step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from estimable.likelihood.alike import opens_a_run
from estimable.likelihood.kernel import Context, Kernel, Lanes, Recursion, is_data, is_outside
from estimable.likelihood.step import Carry, reached, unknown
from estimable.likelihood.sufficient import Sufficient
from estimable.model.series import kinds_of
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol, walk
from estimable.symbolic.tangents import value_of

SUM = unknown("terms", "sum")
CHEAP = 250  # work of a step, below which storing each term costs about as much as computing it


def stored(recursion: Recursion, fused: bool = True) -> Kernel:
    """A kernel that returns the outputs of one recursion."""
    return Kernel(lambda context: context.run(recursion)[0], recursion.roots, fused)


class Outputs:
    """Expressions at every step. A path that does not depend on the observations, such as an
    ODE's, is followed once for each parameter vector, and serves all its data sets."""

    def __init__(self, carries: Sequence[Carry], outputs: Sequence[Expr], fused: bool = True):
        self._recursion = Recursion(carries, outputs)
        self._whole = stored(self._recursion, fused)
        self.size = self._whole.size

    def __call__(self, lanes: Lanes) -> list[Array]:
        structure = lanes.data.structure
        stages = None if lanes.compiled else _stages(self._recursion, structure.observed)
        if not stages or (stages.has_memory and not structure.continuous):
            return self._whole(lanes if lanes.compiled or stages else _sharing(lanes))
        return stages(lanes)


def _sharing(lanes: Lanes) -> Lanes:
    """With one row of parameters if all are equal, so that NumPy computes only once what does not
    depend on the observations."""
    return lanes if opens_a_run(lanes.theta)[1:].any() else replace(lanes, theta=lanes.theta[:1])


class Terms:
    def __init__(self, carries: Sequence[Carry], term: Expr, fused: bool = True) -> None:
        self._carries, self._term = carries, term
        self._each = Outputs(carries, [term], fused)
        self.size, self._sufficient = self._each.size, Sufficient.of(term)

    def __call__(self, lanes: Lanes) -> Array:
        if lanes.summed and self._sufficient:
            return self._sufficient(lanes)
        if lanes.summed and lanes.compiled and self.size < CHEAP:
            return self._sum(lanes)
        return self._each(lanes)[0]

    @cached_property
    def _sum(self) -> Kernel:
        adding = Recursion([*self._carries, Carry(SUM, ZERO, SUM + self._term)], [], [SUM])
        return Kernel(lambda context: context.run(adding)[1][0][None], adding.roots)


class _Stages:
    """A recursion cut into the path that no observation touches, and the rest."""

    def __init__(self, shared: list[Carry], rest: list[Carry], outputs: list[Expr]) -> None:
        ready = {node for carry in shared for node in (carry.symbol, carry.next)}
        roots = [*outputs, *(carry.next for carry in rest)]
        used = set(walk(roots, into=lambda node: node not in ready))
        nodes = [n for carry in shared for n in (carry.symbol, carry.next) if not is_outside(n)]
        self._path = _path(tuple(shared), tuple(dict.fromkeys(n for n in nodes if n in used)))
        names = {node: unknown("path", i) for i, node in enumerate(self._path.nodes)}
        later = Recursion(
            [Carry(c.symbol, c.start, *substitute([c.next], names)) for c in rest],
            substitute(outputs, names),
        )

        def body(context: Context, *columns: Array) -> list[Array]:
            given = dict(zip(names.values(), columns, strict=True))
            return context.given(columns=given).run(later)[0]

        self._later, self.has_memory = Kernel(body, later.roots), bool(rest)

    def __call__(self, lanes: Lanes) -> list[Array]:
        return self._later(lanes, *self._path(lanes))


class _Path:
    def __init__(self, carries: tuple[Carry, ...], nodes: tuple[Expr, ...]) -> None:
        recursion = Recursion(carries, nodes)
        self.nodes, self._kernel = nodes, stored(recursion)
        self._inputs = [n for n in walk(recursion.roots) if n.op == "symbol" and is_data(n)]
        self._last: tuple[object, list[Array]] = None, []

    def __call__(self, lanes: Lanes) -> list[Array]:
        """Equal parameter vectors come in runs. The last result is kept, since a verdict asks
        about the true values again and again."""
        data, theta, series = lanes.data, value_of(lanes.theta), lanes.data.structure.series
        shape = series, data.steps
        inputs = [np.broadcast_to(data.column(u)[:, :series].T, shape) for u in self._inputs]
        kinds = kinds_of(inputs, series)[1][lanes.index % series]
        runs = np.cumsum(opens_a_run(lanes.theta))
        _, first, back = np.unique(runs * series + kinds, return_index=True, return_inverse=True)
        few = replace(lanes, theta=lanes.theta[first], index=lanes.index[first])
        arrays = [theta[first], getattr(few.theta, "tangent", theta[:0]), kinds[first], *inputs]
        names, constants = tuple(data.structure.parameters), data.structure.constants
        settings = shape, lanes.tolerance, lanes.joint, names, constants
        key, (known, columns) = (settings, [array.tobytes() for array in arrays]), self._last
        if known != key:
            columns = self._kernel(few)
            self._last = key, columns
        return [np.take(column, back, axis=1) for column in columns]


_path = lru_cache(maxsize=16)(_Path)


@lru_cache(maxsize=64)
def _stages(recursion: Recursion, observed: tuple[str, ...]) -> _Stages | None:
    carries, data = (
        recursion.carries,
        {symbol(name, kind) for name in observed for kind in (0, "recorded")},
    )
    rest = [carry for carry in carries if reached([carry.symbol], carries) & data]
    shared = [carry for carry in carries if carry not in rest]
    return _Stages(shared, rest, recursion.outputs) if shared else None
