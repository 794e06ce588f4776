"""The start that `"stationary"` stands for."""

from collections.abc import Iterable, Mapping, Sequence

from estimable.errors import ModelError
from estimable.model.chains import stationary_chain
from estimable.model.copulas import is_copula_given
from estimable.model.distributions import DISTRIBUTIONS
from estimable.model.structure import STEP, Draw, Equation
from estimable.numerics.lyapunov import stationary_draw
from estimable.symbolic.derivative import is_affine, jacobian
from estimable.symbolic.expression import ZERO, Expr, apply, substitute, symbol, walk
from estimable.symbolic.special import Phi, pick

_UNLINK = {"Phi": "Phi_inv", "exp": "log"}


def stationary_start(
    equations: Sequence[Equation],
    noise: Iterable[str],
    lags: Sequence[Expr],
    known: Mapping[Expr, Expr],
) -> tuple[dict[Expr, Expr], tuple[Expr, ...]]:
    """The joint stationary start of `lags`, and the new standard normal symbols that it uses.

    `known` holds the starts of the other lags. The result also replaces the start of lagged noise
    that drives these equations, since the two are correlated.
    """
    recursion = _Recursion(equations, noise, known)
    chains = [lag for lag in lags if recursion.is_copula_chain(lag, lags)]
    starts = {lag: Phi(_noise_of(lag)) for lag in chains}
    states = recursion.closure([lag for lag in lags if lag not in chains])
    past_noise = recursion.past_noise(states)
    # Noise comes first, so that its start is a plain draw.
    states = list(dict.fromkeys([*past_noise, *states]))
    for group in recursion.independent_groups(states):
        draws = recursion.draw(group)
        starts |= {lag: draws[lag] for lag in group if lag in lags or lag in past_noise}
    used = frozenset().union(*(start.symbols for start in starts.values()))
    new = dict.fromkeys(map(_noise_of, [*chains, *states]))
    return starts, tuple(draw for draw in new if draw in used)


def finite_start(
    equations: Sequence[Equation],
    noise: Iterable[str],
    lags: Sequence[Expr],
    known: Mapping[Expr, Expr],
) -> tuple[dict[Expr, Expr], dict[Expr, Draw]]:
    """The stationary start of those `lags` that only discrete draws move, and the draws behind it:
    one for each chain, which picks its state."""
    recursion, starts, draws = _Recursion(equations, noise, known), {}, {}
    finite = [lag for lag in lags if recursion.is_finite(lag)]
    for group in recursion.independent_groups(recursion.closure(finite)):
        weights = stationary_chain(recursion.needed(group), group, recursion.kept)
        score, picking = _noise_of(group[0]), DISTRIBUTIONS["Categorical"]
        draws[group[0]] = Draw(picking, tuple(weights.values()), score.value[0])
        state = picking.sample(score, *weights.values())
        for lag, values in zip(group, zip(*weights, strict=True), strict=True):
            starts[lag] = pick(state, *values) if len(weights) > 1 else values[0]
    return {lag: starts[lag] for lag in finite}, draws


def _noise_of(lag: Expr) -> Expr:
    name, steps = lag.value
    return symbol(f"stationary {name}", ("start", steps))


def _symbols(roots: Iterable[Expr]) -> list[Expr]:
    """In a fixed order, unlike `Expr.symbols`."""
    return [node for node in walk(roots) if node.op == "symbol"]


class _Recursion:
    """The equations as a map from the lags at one step to the lags at the next."""

    def __init__(
        self, equations: Sequence[Equation], noise: Iterable[str], known: Mapping[Expr, Expr]
    ) -> None:
        self.equations = {equation.name: equation for equation in equations}
        self.noise = [symbol(name, 0) for name in noise]
        self.known = known
        self.current: dict[Expr, Expr] = {}
        for equation in equations:
            (self.current[symbol(equation.name, 0)],) = substitute([equation.value], self.current)
        # A random effect keeps its start, so to the other equations it is a constant.
        self.kept = {
            lag: start
            for lag, start in known.items()
            if self.current.get(symbol(lag.value[0], 0)) is symbol(lag.value[0], 1)
        }

    def following(self, lag: Expr) -> Expr:
        name, steps = lag.value
        return self.current[symbol(name, 0)] if steps == 1 else symbol(name, steps - 1)

    def is_copula_chain(self, lag: Expr, lags: Sequence[Expr]) -> bool:
        """Whether it is the only lag of a copula draw given itself, which is uniform."""
        name = lag.value[0]
        return is_copula_given(self.equations[name], lag) and symbol(name, 2) not in lags

    def needed(self, lags: Sequence[Expr]) -> list[Equation]:
        """The equations of these lags' variables and of all that they depend on, in order."""
        names = [lag.value[0] for lag in lags]
        for name in names:
            used = {leaf.value[0] for leaf in self.equations[name].symbols if leaf not in self.kept}
            names += [other for other in self.equations if other in used and other not in names]
        return [equation for name, equation in self.equations.items() if name in names]

    def is_finite(self, lag: Expr) -> bool:
        """Whether discrete draws are all that is random in it."""
        random = [e for e in self.needed([lag]) if not e.value.symbols.isdisjoint(self.noise)]
        return bool(random) and all(e.draw and e.draw.distribution.discrete for e in random)

    def closure(self, lags: Sequence[Expr]) -> list[Expr]:
        """These lags, and all that they depend on."""
        states = list(lags)
        for state in states:
            for used in _symbols([self.following(state)]):
                name, steps = used.value
                if used is STEP or (steps == 0 and used not in self.noise):
                    raise self._refusal(state, f"depends on '{name}', which changes over time")
                if steps and used not in self.kept and used not in states:
                    states.append(used)
        return states

    def past_noise(self, states: Sequence[Expr]) -> list[Expr]:
        """The lags of the noise that drives these states, even if other equations use them."""
        driving = set(self.noise).intersection(_symbols(map(self.following, states)))
        names = {e.name for e in self.equations.values() if e.internal and e.value in driving}
        return [lag for lag in dict.fromkeys([*self.known, *states]) if lag.value[0] in names]

    def independent_groups(self, states: Sequence[Expr]) -> list[list[Expr]]:
        """The states, split into groups that share neither a state nor a noise."""
        random = {*states, *self.noise}
        groups: list[set[Expr]] = []
        for state in states:
            linked = {state, *(self.following(state).symbols & random)}
            apart = [group for group in groups if group.isdisjoint(linked)]
            groups = [*apart, linked.union(*(group for group in groups if group not in apart))]
        return [[state for state in states if state in group] for group in groups]

    def draw(self, states: Sequence[Expr]) -> dict[Expr, Expr]:
        """Log-normal and Gaussian copula draws are linear in logs and in normal scores."""
        links = {state: link for state in states if (link := self._link(state))}
        linked = {state: apply(link, state) for state, link in links.items()}
        steps = substitute(map(self.following, states), self.kept | linked)
        steps = [
            apply(_UNLINK[links[state]], step) if state in links else step
            for state, step in zip(states, steps, strict=True)
        ]
        noise = [used for used in _symbols(steps) if used in self.noise]
        for state, step in zip(states, steps, strict=True):
            if not is_affine([step], [*states, *noise]):
                raise self._refusal(state, "is not linear in earlier values and normal noise")
        transition, loading = jacobian(steps, states), jacobian(steps, noise)
        if len(states) > 1:
            self._refuse_random_coefficients(states, noise)
        shift = substitute(steps, dict.fromkeys([*states, *noise], ZERO))
        draws = stationary_draw(shift, transition, loading, [_noise_of(lag) for lag in states])
        return {
            state: apply(links[state], draw) if state in links else draw
            for state, draw in zip(states, draws, strict=True)
        }

    def _refuse_random_coefficients(self, states: Sequence[Expr], noise: Sequence[Expr]) -> None:
        for state in states:
            (slopes,) = jacobian([self.following(state)], [*states, *noise])
            if not self.kept.keys().isdisjoint(_symbols(slopes)):
                raise self._refusal(state, "has a random effect as a coefficient")

    def _link(self, state: Expr) -> str | None:
        op = self.equations[state.value[0]].value.op
        return op if op in _UNLINK else None

    def _refusal(self, state: Expr, reason: str) -> ModelError:
        equation = self.equations[state.value[0]]
        return ModelError(
            f"A \"stationary\" start cannot be worked out: the equation of '{equation.name}' "
            f"{reason}.",
            "In [initial], give the start as a number or as an expression of parameters and noise.",
            equation.place,
        )
