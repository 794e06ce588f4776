"""One stage of Newton's method over the controls, as expressions.

Differential dynamic programming: a backward pass turns the cost of all later steps into a quadratic
in the state, and gives each control a feedback law. The feedback keeps paths near the data even
where the dynamics are chaotic, and the pivots multiply to the determinant of the full Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from estimable.symbolic import matrix
from estimable.symbolic.derivative import derivative, is_affine, jacobian
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    absolute,
    log,
    maximum,
    sqrt,
    substitute,
    total,
)


@dataclass(frozen=True)
class Feedback:
    """How one control moves: `shift + gains . (moves of the states and of earlier controls)`.

    `pivot` is its precision given those, in the Gaussian that fits the mode.
    """

    shift: Expr
    gains: Sequence[Expr]
    pivot: Expr

    @property
    def entries(self) -> list[Expr]:
        return [self.shift, *self.gains, self.pivot]


@dataclass(frozen=True)
class Stage:
    slope: list[Expr]  # of the cost from here on, in the states
    curvature: list[list[Expr]]
    laws: list[Feedback]
    decrement: Expr  # twice the gain that the Newton step promises
    log_determinant: Expr  # NaN where the Hessian is not positive definite


def backward_stage(
    cost: Expr,
    nexts: Sequence[Expr],
    states: Sequence[Expr],
    controls: Sequence[Expr],
    later_point: Sequence[Expr],
    later_slope: Sequence[Expr],
    later_curvature: matrix.Matrix,
    straight: Expr,
) -> Stage:
    """`later_*` expand the later cost about a point that `nexts` need not hit at first.

    Where `straight` is 1, the curvature of the dynamics is left out (Gauss-Newton). Far from the
    mode it can make the Hessian indefinite, and the step wild.
    """
    unknowns = [*states, *controls]
    moves = [[derivative(value, unknown) for value in nexts] for unknown in unknowns]
    gaps = [value - point for value, point in zip(nexts, later_point, strict=True)]
    own = jacobian([cost + matrix.dot(later_slope, nexts)], unknowns)[0]
    closing = matrix.times(moves, matrix.times(later_curvature, gaps))
    gradient = [a + b for a, b in zip(own, closing, strict=True)]
    hessian = matrix.plus(jacobian(own, unknowns), matrix.sandwich(moves, later_curvature))
    if not is_affine(nexts, unknowns):
        bends = _bends(cost, nexts, later_slope, unknowns)
        hessian = matrix.symmetric(
            len(unknowns), lambda i, j: hessian[i][j] - straight * bends[i][j]
        )
    laws: list[Feedback] = []
    decrement = log_determinant = ZERO
    for _ in controls:
        row, pull = hessian[-1], gradient[-1]
        # Away from the mode a pivot may be negative. Its size still gives a descent direction.
        pivot = maximum(absolute(row[-1]), 1e-8)
        law = Feedback(-pull / pivot, [-entry / pivot for entry in row[:-1]], pivot)
        gradient = [g + entry * law.shift for g, entry in zip(gradient, row[:-1], strict=False)]
        hessian = _eliminated(hessian, law)
        laws.insert(0, law)
        decrement -= pull * law.shift
        log_determinant += log(row[-1])
    return Stage(gradient, hessian, laws, decrement, log_determinant)


def _bends(
    cost: Expr, nexts: Sequence[Expr], later_slope: Sequence[Expr], unknowns: Sequence[Expr]
) -> list[list[Expr]]:
    """The Hessian of each next state, weighted by the whole cost's slope in that state."""
    curved = [value for value in dict.fromkeys(nexts) if not is_affine([value], unknowns)]
    stand_ins, held = (matrix.vector_of(name, len(curved)) for name in ("next", "held"))
    whole = substitute(
        [cost + matrix.dot(later_slope, nexts)], dict(zip(curved, stand_ins, strict=True))
    )
    slopes = substitute(jacobian(whole, stand_ins)[0], dict(zip(stand_ins, curved, strict=True)))
    rows = jacobian(jacobian([matrix.dot(held, curved)], unknowns)[0], unknowns)
    return [substitute(row, dict(zip(held, slopes, strict=True))) for row in rows]


def _eliminated(hessian: matrix.Matrix, law: Feedback) -> list[list[Expr]]:
    last = hessian[-1]
    return matrix.symmetric(len(last) - 1, lambda i, j: hessian[i][j] + last[i] * law.gains[j])


def stored_laws(name: str, laws: Sequence[Feedback]) -> list[Feedback]:
    """Symbols for laws that one pass stores and the next reads. Numbers need no storing."""
    result = []
    for i, law in enumerate(laws):
        fresh = matrix.vector_of(f"{name} {i}", len(law.entries))
        kept = [e if e.op == "number" else s for e, s in zip(law.entries, fresh, strict=True)]
        result.append(Feedback(kept[0], kept[1:-1], kept[-1]))
    return result


def stored_entries(laws: Sequence[Feedback]) -> list[Expr]:
    return [entry for law in laws for entry in law.entries if entry.op != "number"]


def control_moves(
    laws: Sequence[Feedback], state_moves: Sequence[Expr], length: Expr, draws: Sequence[Expr] = ()
) -> list[Expr]:
    """Follow the laws for a share `length` of the Newton step, plus standard normal `draws`."""
    moves = list(state_moves)
    for i, law in enumerate(laws):
        scatter = total(draw / sqrt(law.pivot) for draw in draws[i : i + 1])
        moves.append(length * law.shift + matrix.dot(law.gains, moves) + scatter)
    return moves[len(state_moves) :]
