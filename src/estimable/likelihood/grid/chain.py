"""A grid filter for one random state, with nodes that follow it.

At each step a coarse scan of all that the state can reach finds where its density is not
negligible, and the trapezoid rule integrates over that range. For smooth densities the error falls
exponentially with the number of nodes.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from estimable.likelihood.density import Density, is_monotone, log_normal, solve
from estimable.likelihood.grid.base import Grid, moments, peak
from estimable.likelihood.grid.forward import Belief, backward, constant, forward, possible
from estimable.likelihood.kernel import Context, Kernel, Recursion, work
from estimable.likelihood.step import Carry, Step, reached, unknown
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import ZERO, Expr, substitute, total

NODE, BEFORE, DRAW = (unknown("grid", role) for role in ("node", "before", "draw"))
COPULA_REACH = 8.0  # normal scores beyond this have no weight in double precision


@dataclass(frozen=True)
class Chain:
    """One step, in terms of the state's new value NODE and its last value BEFORE."""

    known: tuple[Carry, ...]
    start: Expr  # the first BEFORE, from a standard normal DRAW
    reach: Expr  # the NODE that a standard normal DRAW leads to
    moving: Expr  # the log density's terms that depend on BEFORE
    resting: Expr  # the others
    states: tuple[Expr, ...] | None  # the reported variables, if all depend on NODE alone


def chain_form(step: Step, density: Density) -> Chain | None:
    """The model as a chain of one random state, if it is one."""
    drawn = dict(density.drawn)
    priors = {log_normal(control) for control in density.controls if control not in drawn}
    terms = [term for term in density.terms if term not in priors]
    used = reached(terms, density.latent)
    controls = [control for control in density.controls if control in used]
    latent = [carry for carry in density.latent if carry.symbol in used]
    starts = [control for control in density.start_controls if control in used]
    if len(controls) != 1 or len(latent) > 1 or len(starts) > 1:
        return None
    control = controls[0]
    state = latent[0].next if latent else control
    before = {carry.symbol: BEFORE for carry in latent}
    if control in drawn:
        if drawn[control] != "Phi" or state is not control:
            return None
        reach, noise = DRAW, NODE
    elif is_monotone(step, state, control):
        reach = substitute([state], before | {control: DRAW})[0]
        noise, log_slope = solve(substitute([state], before)[0], control, NODE)
        terms.append(log_normal(noise) + log_slope)
    else:
        return None
    renamed = before | {control: noise, state: NODE}
    terms = substitute(terms, renamed)
    states = substitute([hidden.working for hidden in density.states], renamed)
    others = {BEFORE, *density.controls, *(carry.symbol for carry in density.latent)}
    return Chain(
        density.known,
        substitute([latent[0].start], dict.fromkeys(starts, DRAW))[0] if latent else ZERO,
        reach,
        total(term for term in terms if BEFORE in term.symbols),
        total(term for term in terms if BEFORE not in term.symbols),
        tuple(states) if all(others.isdisjoint(value.symbols) for value in states) else None,
    )


class ChainGrid(Grid):
    def __init__(self, chain: Chain, size: int) -> None:
        self.chain, self.has_states = chain, chain.states is not None
        self._markov = chain.moving is not ZERO
        cells = size * size if self._markov else 2 * size
        super().__init__(size, int(np.clip(2 ** int(np.log2(2**16 / cells)), 8, 256)))
        # Mass below exp(-depth) of the peak is dropped. It too must vanish under refinement.
        self._depth = min(10 + size / 4, COPULA_REACH**2 / 2)
        self._known = Recursion(chain.known, [carry.symbol for carry in chain.known])
        self._roots = [*self._known.roots, chain.start, chain.reach, chain.moving, chain.resting]
        self._terms = Kernel(self._log_densities, self._roots)

    @property
    def cost(self) -> int:
        pairs = 1.5 * self.size**2 * (work([self.chain.moving]) / 3 + 12) * self._markov
        return int(pairs + 2 * self.size * (work([self.chain.resting]) + 25))

    def _log_densities(self, context: Context) -> Array:
        context, start = self._start(context)
        return forward(context, start, partial(self._advance, context), 1)[0]

    def _start(self, context: Context) -> tuple[Context, Belief]:
        """The context with the known carries, and the first belief."""
        if self._known.outputs:
            known = dict(zip(self._known.outputs, context.run(self._known)[0], strict=True))
            context = context.given(columns=known)
        zeros = context.backend.xp.zeros((self.size, context.width))
        draws = np.linspace(-1, 1, self.size)[:, None] * np.sqrt(2 * self._depth)
        mass = np.exp(-0.5 * draws**2)
        nodes = context.evaluate([self.chain.start], context.at(0) | {DRAW: draws})[0]
        return context, Belief(mass / mass.sum() + zeros, zeros[0], (nodes + zeros,))

    def _advance(self, context: Context, step: Array, belief: Belief) -> Belief:
        xp, fix = context.backend.xp, partial(constant, context.backend)
        here = context.given(context.at(step))
        # Where the nodes lie does not change the integral, so their search needs no derivatives.
        still = replace(here, fixed={node: fix(value) for node, value in here.fixed.items()})
        plain = Belief(fix(belief.mass), belief.level, (fix(belief.nodes[0]),))
        low, high = self._zoom(still, plain, *self._reach(still, plain))
        spacing = (high - low) / (self.size - 1)
        nodes = low + spacing * np.arange(self.size)[:, None]
        log_density = self._log_density(here, belief, nodes)
        top = fix(log_density).max(axis=0)
        return Belief(xp.exp(log_density - top), top + xp.log(spacing), (nodes,))

    def _reach(self, context: Context, belief: Belief) -> tuple[Array, Array]:
        xp = context.backend.xp
        if self.chain.reach is DRAW:
            return -COPULA_REACH, COPULA_REACH
        # Half again as deep, since the observation may pull the state into its tail.
        room = 1.5 * self._depth + context.backend.xp.log(belief.mass / belief.mass.max(axis=0))
        draws = xp.sqrt(2 * xp.maximum(room, 0)) * np.array([-1.0, 1.0])[:, None, None]
        ends = context.evaluate([self.chain.reach], {BEFORE: belief.nodes[0], DRAW: draws})[0]
        usable = (room > 0) & xp.isfinite(ends)
        return (
            xp.where(usable, ends, np.inf).min(axis=(0, 1)),
            xp.where(usable, ends, -np.inf).max(axis=(0, 1)),
        )

    def _zoom(
        self, context: Context, belief: Belief, low: Array, high: Array
    ) -> tuple[Array, Array]:
        xp = context.backend.xp
        count = self.size // 2 if self._markov else self.size
        spacing = (high - low) / (count - 1)
        nodes = low + spacing * np.arange(count)[:, None]
        log_density = self._log_density(context, belief, nodes)
        excess = log_density - log_density.max(axis=0) + self._depth
        # Each node claims up to one spacing on either side, so that the range moves continuously.
        margin = spacing * xp.clip(1 + 2 * excess / self._depth, 0, 1)
        claims = excess > -self._depth / 2
        margin = xp.where(
            excess > 0, spacing * (0.5 + 0.5 * excess / self._depth), margin - spacing / 2
        )
        return (
            xp.where(claims, nodes - margin, np.inf).min(axis=0),
            xp.where(claims, nodes + margin, -np.inf).max(axis=0),
        )

    def _log_density(self, context: Context, belief: Belief, nodes: Array) -> Array:
        backend = context.backend
        log_density = context.evaluate([self.chain.resting], {NODE: nodes})[0] + 0 * nodes
        if self._markov:
            log_density += backend.xp.log(self._flows(context, belief, nodes).sum(axis=0))
        return possible(backend, log_density) + backend.xp.zeros(context.width)

    def _flows(self, context: Context, belief: Belief, nodes: Array) -> Array:
        """The mass that moves from each old node (first axis) to each new one."""
        pair = {BEFORE: belief.nodes[0][:, None], NODE: nodes[None]}
        logs = possible(context.backend, context.evaluate([self.chain.moving], pair)[0])
        return belief.mass[:, None] * context.backend.xp.exp(logs)

    @cached_property
    def _smoother(self) -> Kernel:
        states = list(self.chain.states or ())

        def body(context: Context) -> list[Array]:
            xp = context.backend.xp
            context, start = self._start(context)

            def retreat(step: Array, before: Belief, after: Belief, weights: Array) -> Array:
                here, (nodes,) = context.given(context.at(step)), after.nodes
                weights = weights if self._markov else after.mass
                values = here.evaluate(states, {NODE: nodes})
                means, variances = zip(*(moments(xp, v, weights) for v in values), strict=True)
                modes = here.evaluate(states, {NODE: peak(xp, nodes, weights)})
                if self._markov:
                    flows = self._flows(here, before, nodes)
                    weights = (flows * (weights / (flows.sum(axis=0) + 1e-300))).sum(axis=1)
                return weights, [*means, *variances, *(mode + 0 * means[0] for mode in modes)]

            advance, shapes = partial(self._advance, context), [(context.width,)] * 3 * len(states)
            return backward(context, start, advance, 1, lambda last: last.mass, retreat, shapes)

        return Kernel(body, [*self._roots, *states])
