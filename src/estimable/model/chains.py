"""The stationary distribution of a finite Markov chain, as expressions of the parameters."""

from collections.abc import Iterator, Mapping, Sequence

from estimable.errors import ModelError
from estimable.model.masses import chances
from estimable.model.system import Equation
from estimable.symbolic.expression import ONE, ZERO, Expr, substitute, symbol, total

MOST_STATES = 64  # the formulas grow with the cube of this

type State = tuple[Expr, ...]  # the value of each lag


def stationary_chain(
    equations: Sequence[Equation], lags: Sequence[Expr], fixed: Mapping[Expr, Expr]
) -> dict[State, Expr]:
    """Each state that the chain keeps visiting, with a weight in proportion to its chance."""
    sources = [symbol(lag.value[0], lag.value[1] - 1) for lag in lags]
    moves: dict[State, dict[State, Expr]] = {}
    states = [(ONE,) * len(lags)]  # a value of every finite draw
    for state in states:
        moves[state] = {}
        for values, chance in _outcomes(
            equations, {**fixed, **dict(zip(lags, state, strict=True))}
        ):
            after = tuple(values[source] for source in sources)
            moves[state][after] = moves[state].get(after, ZERO) + chance
        states += [after for after in moves[state] if after not in states]
        if len(states) > MOST_STATES:
            raise _refusal(equations[-1], f"takes more than {MOST_STATES} values, with its lags")
    return _balanced(min((_reached(state, moves) for state in states), key=len), moves)


def _outcomes(
    equations: Sequence[Equation], values: dict[Expr, Expr]
) -> Iterator[tuple[dict[Expr, Expr], Expr]]:
    """Each way in which a step can go, and its chance."""
    if not equations:
        yield values, ONE
        return
    equation, draw = equations[0], equations[0].draw
    if not draw:
        ways = {substitute([equation.value], values)[0]: ONE}
    elif not (ways := chances(draw.distribution, substitute(draw.arguments, values))):
        raise _refusal(equation, "has no fixed largest value")
    for value, chance in ways.items():
        if chance is not ZERO:
            for later, rest in _outcomes(equations[1:], values | {symbol(equation.name, 0): value}):
                yield later, chance * rest


def _reached(state: State, moves: Mapping[State, Mapping[State, Expr]]) -> list[State]:
    found = [state]
    for each in found:
        found += [after for after in moves[each] if after not in found]
    return found


def _balanced(
    states: list[State], moves: Mapping[State, Mapping[State, Expr]]
) -> dict[State, Expr]:
    """Grassmann, Taksar and Heyman's elimination, which never subtracts and so loses no digits."""
    flow = [[moves[before].get(after, ZERO) for after in states] for before in states]
    for last in reversed(range(1, len(states))):
        leaving = total(flow[last][:last])
        for row in flow[:last]:
            row[last] /= leaving
            row[:last] = [
                own + row[last] * on for own, on in zip(row[:last], flow[last], strict=False)
            ]
    weights = [ONE]
    for j in range(1, len(states)):
        weights.append(total(weight * row[j] for weight, row in zip(weights, flow, strict=False)))
    return dict(zip(states, weights, strict=True))


def _refusal(equation: Equation, reason: str) -> ModelError:
    return ModelError(
        f"A \"stationary\" start cannot be worked out: '{equation.name}' {reason}.",
        "Give the first step a distribution of its own with where(t == 1, ..., ...), and any "
        "number in [initial].",
        equation.place,
    )
