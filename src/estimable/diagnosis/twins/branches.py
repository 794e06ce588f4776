"""Twins pass through an operation that is not one-to-one: a square, a sine, a sum of like terms.

Each goal here moves such an operation's argument to its other branch, or exchanges two like ones.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, dropwhile, product

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.twins.one_step import Goal, OneStep, step_length
from estimable.model.system import symbols_of
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.expression import ZERO, Expr, log, sqrt, symbol, walk

ANGLES = ("sin", "cos", "tan")
SWITCHES = ("min", "max", "less", "less_equal")
MOST_ROOTS = 4  # sizes of roots, of which every choice is tried
FINEST_LATTICE = 12  # times are multiples of at least this fraction of the least gap between them


def other_branches(model: OneStep) -> list[Goal]:
    densities = [
        draw.distribution.log_density(symbol(equation.name, 0), *(model.sides[r] for r in roles))
        for equation in model.structure.equations
        if (draw := equation.draw) and draw.distribution.log_density
        if model.sides.keys()
        >= {*(roles := [(equation.name, i) for i in range(len(draw.arguments))])}
    ]
    even = [node.args[0] for node in walk(model.outputs) if _is_even(node)]
    angles = [node.args[0] for node in walk([*model.outputs, *densities]) if node.op in ANGLES]
    even, angles = (
        [node for node in dict.fromkeys(nodes) if model.moves(node)]
        for nodes in (even, [*angles, *_turns(model)])
    )
    values, slopes = model.at_truth([*even, *angles])
    goals = [Goal({node: -value}) for node, value in zip(even, values, strict=False)]
    for i, angle in enumerate(angles, len(even)):
        goals += [Goal({angle: other}) for other in _aliases(values[i], slopes[:, i])]
    return goals


def exchanges(model: OneStep) -> list[Goal]:
    """Two arguments of like operations trade values, or the rates at which two states decay."""
    groups: defaultdict[object, dict[Expr, None]] = defaultdict(dict)
    for row, entries in enumerate(_couplings(model)):
        groups["decay"][entries[row]] = None
    for node in walk(model.outputs):
        if argument := _argument(node):
            kind, inner = argument
            # Like terms of a sum run over the same times or inputs; random effects may differ.
            shared = inner.symbols & model.shared
            groups[kind, shared][inner] = None
    pairs = [
        (a, b)
        for group in groups.values()
        for a, b in combinations(filter(model.moves, group), 2)
        if np.any(model.used_by([a]) != model.used_by([b]))
        if a not in walk([b]) and b not in walk([a])
    ]
    nodes = list(dict.fromkeys(node for pair in pairs for node in pair))
    values = dict(zip(nodes, model.at_truth(nodes)[0], strict=True))
    return [Goal({a: values[b], b: values[a]}) for a, b in dict.fromkeys(pairs)]


def flipped_roots(model: OneStep) -> list[Goal]:
    """A moving average keeps its autocovariances when roots of its polynomial are inverted.

    Where its scale is set elsewhere, only the ratios of the coefficients can be asked for.
    """
    goals = []
    for weights in _moving_averages(model):
        true = model.at_truth(weights)[0][:, 0]
        if not true[0] or not np.isfinite(true).all():
            continue
        roots = np.roots(true)
        # Those of equal size go together: a complex pair, or all of a seasonal factor.
        sizes, groups = np.unique(np.abs(roots).round(6), return_inverse=True)
        choices = product((False, True), repeat=len(sizes))
        for chosen in (
            [*choices][1:] if len(sizes) <= MOST_ROOTS else np.eye(len(sizes), dtype=bool)
        ):
            flips = np.array(chosen)[groups] & (roots != 0)
            ratios = np.poly(np.where(flips, 1 / roots, roots)).real
            scaled = ratios * true[0] * np.abs(roots[flips]).prod()
            for nodes, values in ((weights, scaled), ([w / weights[0] for w in weights], ratios)):
                pairs = zip(nodes, np.outer(values, np.ones(model.rows)), strict=True)
                goals.append(Goal({node: value for node, value in pairs if model.moves(node)}))
    return goals


def _moving_averages(model: OneStep) -> Iterator[list[Expr]]:
    """The constant weights with which an equation sums the lags of a noise or of another state."""
    structure, wholes = model.structure, defaultdict[str, Expr](lambda: ZERO)
    for (name, role), side in model.sides.items():
        wholes[name] += side if role in ("value", "noise", 0) else ZERO
    carried = {
        e.name: e.value for e in structure.equations if e.internal and e.value.op == "symbol"
    }
    depths = Counter(lag.value[0] for lag in structure.initial)
    for (name, whole), (other, depth) in product(wholes.items(), depths.items()):
        now = carried.get(other, symbol(other, 0))
        lags = [now, *(symbol(other, k) for k in range(1, depth + 1))]
        is_hidden = other not in (name, *structure.observed) and now not in model.shared
        if is_hidden and len(whole.symbols.intersection(lags)) > 1:
            weights = list(dropwhile(lambda weight: weight is ZERO, jacobian([whole], lags)[0]))
            if symbols_of(weights).isdisjoint(model.paths) and any(map(model.moves, weights)):
                yield weights


def _is_even(node: Expr) -> bool:
    match node.op:
        case "multiply":
            return node.args[0] is node.args[1]
        case "power":
            return node.args[1].op != "number" or node.args[1].value % 2 == 0
    return node.op in ("abs", "cosh")


def _argument(node: Expr) -> tuple[str, Expr] | None:
    """What a nonlinear operation acts on, and its kind, however that is spelt."""
    first, last = (node.args[0], node.args[-1]) if node.args else (node, node)
    match node.op:
        case "power" if last.op != "number":
            return "exp", last * log(first)
        case "divide":
            return "divide", last
        case op if op in SWITCHES:
            return "switch", first - last
        case op if op in ANGLES:
            return "angle", first
        case op if op == "power" or _is_even(node) or (len(node.args) == 1 and op != "negative"):
            return op, first
    return None


def _couplings(model: OneStep) -> list[list[Expr]]:
    """How each state's rate, or its next value, depends on each state."""
    lags = {"rate": 0, "value": 1, 0: 1}
    own = {
        state: side
        for (name, role), side in model.sides.items()
        if role in lags and (state := symbol(name, lags[role])) in model.paths
    }
    return jacobian(list(own.values()), list(own))


def _turns(model: OneStep) -> Iterator[Expr]:
    """The angle by which a pair of ODE states turns in one step, if they oscillate."""
    if not model.structure.continuous:
        return
    matrix = _couplings(model)
    for i, j in combinations(range(len(matrix)), 2):
        if (loop := matrix[i][j] * matrix[j][i]) is not ZERO:
            square = -loop - (matrix[i][i] - matrix[j][j]) ** 2 / 4
            if square.symbols.isdisjoint(model.paths) and model.at_truth([square])[0][0, 0] > 0:
                yield sqrt(square) * step_length(model.structure)


def _aliases(angle: Floats, slopes: Floats) -> Iterator[Floats]:
    """The nearest values with the same sine or cosine but for its sign: mirrored, shifted by half
    turns, and by whole turns for each step of a lattice on which a parameter's slopes lie."""
    lattices = [n for slope in slopes if (n := _lattice(slope)) is not None] or [0 * angle]
    for steps in np.unique(np.round(lattices, 6), axis=0, return_index=True)[1]:
        basis = np.column_stack([np.ones_like(angle), lattices[steps]])
        phase, frequency = np.linalg.lstsq(basis, np.nan_to_num(angle))[0] / np.pi
        mirror = np.pi * basis @ [np.round(2 * phase), 2 * np.round(frequency)] - angle
        for base, halves, turns in product((angle, mirror), range(-2, 3), (-1, 0, 1)):
            if (base is mirror or halves or turns) and (basis[:, 1].any() or not turns):
                yield base + np.pi * basis @ [halves, 2 * turns]


def _lattice(values: Floats) -> Floats | None:
    """The values in units of a step by whose whole multiples they differ, if they do differ."""
    gaps = np.diff(np.sort(values))
    if not len(gaps := gaps[gaps > 1e-9 * np.abs(values).max()]):
        return None
    for parts in range(1, FINEST_LATTICE + 1):
        steps = values * parts / gaps.min()
        whole = np.round(steps - steps[0])
        if np.allclose(steps - steps[0], whole, rtol=0, atol=1e-4):
            return steps
    return None
