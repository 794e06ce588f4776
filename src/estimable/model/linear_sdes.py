"""The exact step of a stochastic differential equation that is linear, as written or in logs.

For dx = (A x + b) dt + G dW, the end of a step is normal. Its mean solves the equation without
noise, and its covariance solves dQ/dt = A Q + Q A' + G G' from zero. Both are ordinary flows.
"""

from collections.abc import Callable, Mapping, Sequence

from estimable.numerics.lyapunov import cholesky
from estimable.symbolic import matrix
from estimable.symbolic.derivative import is_affine, jacobian
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    apply,
    exp,
    log,
    substitute,
    total,
)
from estimable.symbolic.invert import with_logs_expanded

# The values at the end of the step, from the rates of some states and their values at its start.
type Flow = Callable[[Mapping[Expr, Expr], Sequence[Expr]], list[Expr]]
type Rates = dict[Expr, Expr]
type Loadings = dict[Expr, list[Expr]]  # of each state on each Wiener process


def exact_step(
    drifts: Rates, loadings: Loadings, before: Rates, draws: Rates, flow: Flow
) -> list[Expr] | None:
    """Each state at the end of a step, in terms of its own standard normal in `draws` and those of
    earlier states. None unless the states that the noise reaches are linear."""
    noisy = _reached(drifts, [x for x, row in loadings.items() if set(row) - {ZERO}])
    curved = [x for x in noisy if not _is_linear(drifts[x], loadings[x], noisy)]
    if not (in_logs := _in_logs(drifts, loadings, curved)):
        return None
    drifts, loadings = in_logs
    if not all(_is_linear(drifts[x], loadings[x], noisy) for x in noisy):
        return None
    before = {x: log(value) if x in curved else value for x, value in before.items()}
    ends = dict(zip(drifts, flow(drifts, [before[x] for x in drifts]), strict=True))
    factor = cholesky(_covariance(drifts, loadings, noisy, before, flow))
    for state, row in zip(noisy, factor, strict=True):
        ends[state] += matrix.dot(row, [draws[x] for x in noisy])
    return [exp(end) if x in curved else end for x, end in ends.items()]


def _reached(rates: Rates, sources: Sequence[Expr]) -> list[Expr]:
    """These states, and all whose rates they enter, in the order of `rates`."""
    found = set(sources)
    while more := {x for x in rates.keys() - found if not rates[x].symbols.isdisjoint(found)}:
        found |= more
    return [x for x in rates if x in found]


def _is_linear(drift: Expr, loadings: Sequence[Expr], states: Sequence[Expr]) -> bool:
    return is_affine([drift], states) and all(g.symbols.isdisjoint(states) for g in loadings)


def _in_logs(
    drifts: Rates, loadings: Loadings, states: Sequence[Expr]
) -> tuple[Rates, Loadings] | None:
    """Itô's lemma: these states come to stand for their logs."""
    drifts, loadings, logs = dict(drifts), dict(loadings), {x: exp(x) for x in states}
    for x in states:
        relative = [r for term in [drifts[x], *loadings[x]] if (r := _divided(term, x))]
        if len(relative) <= len(loadings[x]):
            return None
        drifts[x], loadings[x] = relative[0], relative[1:]
        drifts[x] -= 0.5 * total(g * g for g in loadings[x])

    def rewritten(terms: Sequence[Expr]) -> list[Expr]:
        return with_logs_expanded(substitute(terms, logs))

    return (
        dict(zip(drifts, rewritten(list(drifts.values())), strict=True)),
        {x: rewritten(row) for x, row in loadings.items()},
    )


def _divided(term: Expr, factor: Expr) -> Expr | None:
    """The term without this factor, if it plainly has it."""
    if term is factor or term is ZERO:
        return ONE if term is factor else ZERO
    if factor not in term.symbols:
        return None
    if term.op not in ("add", "subtract", "negative", "multiply", "divide", "where"):
        return None
    match term.op, term.args, [_divided(arg, factor) for arg in term.args]:
        case "multiply" | "divide", (_, right), (Expr() as left, _):
            return apply(term.op, left, right)
        case "multiply", (left, _), (_, Expr() as right):
            return left * right
        case "where", (test, _, _), (_, Expr() as yes, Expr() as no):
            return apply("where", test, yes, no)
        case "add" | "subtract", _, (Expr() as left, Expr() as right):
            return apply(term.op, left, right)
        case "negative", _, (Expr() as inner,):
            return -inner
    return None


def _covariance(
    drifts: Rates, loadings: Loadings, noisy: list[Expr], before: Rates, flow: Flow
) -> matrix.Matrix:
    size, slopes = len(noisy), jacobian([drifts[x] for x in noisy], noisy)
    entries = matrix.symmetric_of("covariance of a step", size)

    def rate(i: int, j: int) -> Expr:
        carried = matrix.dot(slopes[i], entries[j]) + matrix.dot(slopes[j], entries[i])
        return carried + matrix.dot(loadings[noisy[i]], loadings[noisy[j]])

    rates = dict(zip(*map(matrix.triangle, (entries, matrix.symmetric(size, rate))), strict=True))
    zeros = dict.fromkeys(rates, ZERO)
    driven = [
        q for q, r in zip(rates, substitute(rates.values(), zeros), strict=True) if r is not ZERO
    ]
    moving = _reached(rates, driven)
    idle = {q: ZERO for q in rates if q not in moving}
    rates = drifts | dict(zip(moving, substitute([rates[q] for q in moving], idle), strict=True))
    starts, ends = before | zeros, dict(idle)
    # Each entry is solved with only what it needs, which keeps the flows small.
    for needed in sorted((_needed(rates, q) for q in moving), key=len, reverse=True):
        if needed[0] not in ends:
            solved = flow({x: rates[x] for x in needed}, [starts[x] for x in needed])
            ends = dict(zip(needed, solved, strict=True)) | ends
    return [[ends[q] for q in row] for row in entries]


def _needed(rates: Rates, state: Expr) -> list[Expr]:
    needed = [state]
    for known in needed:
        needed += [x for x in rates if x in rates[known].symbols and x not in needed]
    return needed
