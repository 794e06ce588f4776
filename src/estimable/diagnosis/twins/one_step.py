"""The right sides of a model's equations along its true paths, as functions of the parameters.

Values that leave them all as they are give the same data. Nothing is solved or filtered here, so
this is far cheaper than a likelihood, and its residuals are those of plain least squares.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.space import Stretched
from estimable.likelihood.data import Data, measured
from estimable.model.simulate import bind, drawn_noise, true_values
from estimable.model.structure import Structure
from estimable.model.system import DURATION, STEP, TIME
from estimable.numerics.levenberg import Descent, IsKnown, descend
from estimable.symbolic.derivative import derivative, is_affine
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ONE, ZERO, Expr, number, substitute, symbol, total, walk
from estimable.symbolic.operations import OPERATIONS
from estimable.symbolic.tangents import Dual, as_dual

POOL = 400  # steps of the design data, among which the most telling are chosen
BENT = 0.5  # a slope that has changed by this share has bent
PROBES = (1, -1, 0.61, -0.37, 0.23, -0.14)  # of a distance: a whole number of turns hides a bend
OCTAVES = (-14, 50)  # a parameter's length is sought between these powers of two times its reach
ITERATIONS = 25

type Role = tuple[str, object]  # a variable, and which of its right sides: a rate, an argument, ...


@dataclass(frozen=True)
class Goal:
    """Values wanted of some expressions, when some variables are given other `paths`."""

    targets: Mapping[Expr, Floats]
    paths: Mapping[Expr, Floats] = field(default_factory=dict)


class OneStep:
    """Points are in stretched coordinates. `reach` is a step in each that the data just feel."""

    def __init__(self, data: Data, chart: Stretched, reach: Floats) -> None:
        self.structure, self.chart, self.reach = data.structure, chart, reach
        self.parameters = [symbol(name) for name in self.structure.parameters]
        self.sides = right_sides(self.structure)
        self.outputs = [side for side in dict.fromkeys(self.sides.values()) if self.moves(side)]
        self.paths = _pooled(data)
        self.shared = {STEP, TIME, *(symbol(name, 0) for name in self.structure.inputs)}
        rows = self._telling_rows()
        self.paths = {leaf: path[rows] for leaf, path in self.paths.items()}
        self.rows = len(rows)

    def moves(self, node: Expr) -> bool:
        return not node.symbols.isdisjoint(self.parameters)

    def used_by(self, nodes: Iterable[Expr]) -> Flags:
        symbols = frozenset().union(*(node.symbols for node in nodes))
        return np.array([parameter in symbols for parameter in self.parameters], bool)

    def at_truth(self, nodes: Sequence[Expr]) -> tuple[Floats, Floats]:
        """Values (nodes, rows), and slopes (p, nodes, rows) for a step of one reach."""
        found = self._evaluate(Program(nodes), self.chart.origin[None], np.diag(self.reach))
        return found.value[0], np.nan_to_num(found.tangent[:, 0], posinf=0, neginf=0)

    @cached_property
    def true_sides(self) -> dict[Role, Floats]:
        return dict(zip(self.sides, self.at_truth([*self.sides.values()])[0], strict=True))

    @property
    def unchanged(self) -> Goal:
        return Goal({s: self.true_sides[role] for role, s in self.sides.items() if self.moves(s)})

    @cached_property
    def cost(self) -> int:
        """Operations for the residuals and slopes of one lane, and their factorisation."""
        size = len(self.parameters)
        nodes = sum(1 for _ in walk(self.outputs))
        return self.rows * (size + 1) * (nodes + len(self.outputs) * size // 4) + 4 * size**3

    @cached_property
    def lengths(self) -> Floats:
        """How far each parameter can move before some slope bends: twins lie a few lengths away.

        Where none ever bends, it is how far the parameter must move to outweigh the others.
        """
        values, slopes = self.at_truth(self.outputs)
        weights = _weights(slopes)
        felt = np.linalg.norm(slopes * weights, axis=(1, 2))
        # Along one generic direction, a change in any one slope shows.
        signs = np.random.default_rng(0).choice([-1, 1], len(felt))
        direction = (signs * self.reach / np.where(felt > 0, felt, 1))[:, None]
        program, origin = Program(self.outputs), self.chart.origin
        straight = self._evaluate(program, origin[None], direction).tangent[0]

        def bends(axes: Indices, octaves: Floats) -> Flags:
            steps = np.diag(self.reach)[axes] * 2 ** octaves[:, None]
            bent = self._evaluate(
                program, origin + np.vstack([k * steps for k in PROBES]), direction
            )
            change = np.where(np.isfinite(straight), bent.tangent[0] - straight, 0) * weights
            return ~(np.linalg.norm(change, axis=(1, 2)) < BENT).reshape(len(PROBES), -1).all(
                axis=0
            )

        low, high = np.full((len(felt), 2), OCTAVES, float).T
        curved = np.flatnonzero(bends(np.arange(len(felt)), high))
        for _ in range(8 * bool(len(curved))):
            middle = (low + high)[curved] / 2
            bent = bends(curved, middle)
            high[curved[bent]], low[curved[~bent]] = middle[bent], middle[~bent]
        spread = np.nan_to_num(values - values.mean(axis=1, keepdims=True)) * weights
        outweighs = np.linalg.norm(spread * slopes.any(axis=2)[..., None], axis=(1, 2))
        factors = np.maximum(BENT * outweighs / np.where(felt > 0, felt, np.inf), 1 / BENT**6)
        factors[curved] = 2 ** high[curved]
        return np.minimum(self.reach * factors, np.where(self.chart.space.bounded, BENT, np.inf))

    def solve(
        self,
        goals: Sequence[Goal],
        starts: Floats | None = None,
        is_known: IsKnown | None = None,
    ) -> Descent:
        """Parameters that meet each goal, or one goal from each of the starts, in which case
        what a start has moved is held at first. Here `converged` says that the goal was met."""
        origin = self.chart.origin
        starts = np.tile(origin, (len(goals), 1)) if starts is None else starts
        nodes = list(dict.fromkeys(node for goal in goals for node in goal.targets))
        if not len(starts) or not nodes:
            return Descent(starts[:0], np.empty(0), np.empty(0, bool))
        unwanted = np.full(self.rows, np.nan)
        targets = np.array([[goal.targets.get(n, unwanted) for n in nodes] for goal in goals])
        weights = np.where(np.isfinite(targets), _weights(self.at_truth(nodes)[1]), 0)
        changed = {leaf for goal in goals for leaf in goal.paths}
        paths = {n: np.array([g.paths.get(n, self.paths[n]) for g in goals]) for n in changed}
        program, free = Program(nodes), self.used_by(nodes)

        def completed(points: Floats, lanes: Indices | slice = slice(None)) -> Floats:
            whole = starts[lanes].copy()
            whole[:, free] = points
            return whole

        def linearised(points: Floats, lanes: Indices) -> tuple[Floats, Floats]:
            own = lanes % len(goals)
            given = {leaf: path[own] for leaf, path in paths.items()}
            axes = np.eye(len(free))[:, free]
            found = self._evaluate(program, completed(points, lanes), axes, given)
            misses = np.where(weights[own] > 0, (found.value - targets[own]) * weights[own], 0)
            slopes = (found.tangent * weights[own]).reshape(free.sum(), len(lanes), -1)
            return misses.reshape(len(lanes), -1), slopes.transpose(1, 2, 0)

        floor = 1e-8 + 1e-14 * np.linalg.norm(np.nan_to_num(targets) * weights, axis=(1, 2)).max()
        follow = (starts == origin)[:, free]
        found = descend(
            linearised,
            starts[:, free],
            self.lengths[free],
            np.array([follow, np.ones_like(follow)]),
            ITERATIONS,
            floor,
            self.chart.space.bounded[free],
            is_known and (lambda points, lanes: is_known(completed(points, lanes), lanes)),
        )
        return Descent(completed(found.points), found.gaps, found.gaps < 1e3 * floor)

    def _evaluate(
        self,
        program: Program,
        points: Floats,
        directions: Floats,
        paths: Mapping[Expr, Floats] | None = None,
    ) -> Dual:
        """Shaped (points, nodes, rows), with the slopes along the columns of `directions`."""
        slopes = directions.T[:, None] * self.chart.slopes(points)
        values = self.chart.outward(points)
        given = {**self.paths, **(paths or {}), **bind(self.structure, values[:, None])}
        for j in np.flatnonzero(directions.any(axis=1)):
            given[self.parameters[j]] = Dual(values[:, j, None], slopes[..., j, None])
        table = np.empty((1 + len(slopes), len(points), len(program.roots), len(self.paths[STEP])))
        for i, result in enumerate(program(given)):
            dual = as_dual(result, len(slopes))
            table[0, :, i] = dual.value
            table[1:, :, i] = dual.tangent if dual.ndim == 2 else 0
        return Dual(table[0], table[1:])

    def _telling_rows(self) -> Indices:
        """The two that each parameter moves most, and some at random."""
        slopes = self.at_truth(self.outputs)[1]
        effects = np.linalg.norm(slopes * _weights(slopes), axis=1)
        wanted = max(8, (40 + 4 * len(effects)) // max(len(self.outputs), 1))
        most = np.argsort(-effects, axis=1, kind="stable")[:, :2].T.ravel()
        rows = dict.fromkeys([*most.tolist(), *range(effects.shape[1])])
        return np.array(list(rows)[:wanted])


def right_sides(structure: Structure) -> dict[Role, Expr]:
    """All that a step computes from the variables that are drawn, observed or carried over."""
    kept = {*structure.observed, *(lag.value[0] for lag in structure.initial)}
    sides: dict[Role, Expr] = {}
    for lag, start in structure.initial.items():
        parts = structure.start_draws[lag].arguments if lag in structure.start_draws else [start]
        sides |= {(lag.value[0], ("start", lag.value[1], i)): x for i, x in enumerate(parts)}
    inlined: dict[Expr, Expr] = {}
    noises = drawn_noise(structure)
    for equation in structure.equations:
        name, (value,) = equation.name, substitute([equation.value], inlined)
        if equation.draw:
            sides |= {(name, i): each for i, each in enumerate(equation.draw.arguments)}
        elif equation.rate:
            sides[name, "rate"] = equation.rate
        elif name not in kept:
            inlined[symbol(name, 0)] = value
        else:
            # With its noise apart, a scale cannot make up for a misfit of the mean.
            value = value.args[0] if value.op == "exp" else value
            own = [noise for noise in noises if noise in value.symbols]
            own = own if is_affine([value], own) else []
            (sides[name, "value"],) = substitute([value], dict.fromkeys(own, ZERO))
            sides[name, "noise"] = total(noise * derivative(value, noise) for noise in own)
    return {
        role: side
        for role, side in zip(sides, substitute(sides.values(), inlined), strict=True)
        if all(map(_is_plain, walk([side])))
    }


def step_length(structure: Structure) -> Expr:
    """Of a step in continuous time; the usual one, if the experiments have their own times."""
    if line := structure.timeline:
        gaps = np.diff(np.unique(np.append(0, line.table("end"))))
        return number(np.median(gaps) if len(gaps) else 1)
    return ONE if structure.system.dt is DURATION else structure.system.dt


def _is_plain(node: Expr) -> bool:
    """Not a solver's result, nor the quantile of a draw."""
    if node.op in OPERATIONS:
        return node.op == "where" or OPERATIONS[node.op].partials is not None
    return not node.args


def _pooled(data: Data) -> dict[Expr, Floats]:
    """The paths at steps where something is measured, shuffled, and no step twice before all."""
    structure, random = data.structure, np.random.default_rng(0)
    shape = (data.steps, data.count * structure.series)
    seen = np.zeros(shape, bool)
    for name in structure.observed:
        seen |= data.paths.get(measured(name), np.ones(1)) > 0
    steps, lanes = np.nonzero(seen | ~seen.any())
    order = np.argsort((lanes - steps) % shape[1] + random.random(len(steps)))[:POOL]
    paths = {
        leaf: np.broadcast_to(path, shape)[steps[order], lanes[order]]
        for leaf, path in data.paths.items()
    }
    # A rate is asked for at any moment, and so has no alias.
    moments = random.random(len(order)) * data.steps
    truth = bind(structure, true_values(structure))
    return paths | {TIME: moments * np.mean(Program([step_length(structure)])(paths | truth)[0])}


def _weights(slopes: Floats) -> Floats:
    """For each node, so that neither its unit nor its origin matters."""
    sizes = np.linalg.norm(slopes, axis=(0, 2))[:, None]
    return 1 / np.where(sizes > 0, sizes, 1)
