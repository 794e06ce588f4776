"""The density of parameters and states together, in coordinates where it is nearly N(0, I).

The parameters are stretched and whitened. For their current values, one Riccati pass around a
reference path gives each control a Gaussian feedback law, and the sampler moves the standard
normal draws of those laws. In a linear model these draws are exactly independent of the
parameters, so no funnel is left; elsewhere the feedback keeps even a chaotic path near the data.
The map is triangular, so its Jacobian is the product of the laws' standard deviations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from estimable.algebra import matrix
from estimable.algebra.derivative import derivative
from estimable.algebra.expression import ONE, ZERO, Expr, log, substitute, symbol, total, walk
from estimable.algebra.invert import log_abs
from estimable.inference.data import Data, Floats, Indices
from estimable.inference.density import Density, log_normal
from estimable.inference.kernel import Lanes, Sweep
from estimable.inference.laplace import Laplace
from estimable.inference.mcmc.adjoint import differentiable, scan
from estimable.inference.riccati import Law, backward_stage, control_moves, stored_laws
from estimable.inference.space import Space, Stretched
from estimable.inference.step import Carry, linked

LOG_DENSITY = symbol("log density", ("mcmc",))


@dataclass(frozen=True)
class Form:
    """All that the compiled code depends on, apart from the arrays' shapes."""

    density: Density
    links: tuple[tuple[Expr, str | None], ...]  # each free parameter, and how it is stretched
    held: tuple[Expr, ...]  # fixed parameters and constants
    data: frozenset[Expr]
    log_prior: Expr
    slacks: tuple[Expr, ...]

    @classmethod
    def of(cls, density: Density, space: Space, data: Data) -> "Form":
        structure = space.structure
        free = [symbol(name) for name in structure.parameters if name not in space.fixed]
        links = np.where(Stretched(space).two_sided, "logistic", "exp").tolist()
        return cls(
            density,
            tuple(
                (s, link if b else None)
                for s, link, b in zip(free, links, space.bounded, strict=True)
            ),
            tuple(map(symbol, [*space.fixed, *structure.constants])),
            frozenset(data.paths),
            ZERO if structure.log_prior is None else structure.log_prior,
            tuple(constraint.slack for constraint in structure.constraints),
        )


class Frame(NamedTuple):
    """What a chain's coordinates refer to. In a batch, the chains run along `FRAME_AXES`."""

    centre: Any  # stretched parameters are `centre + basis @ position[:parameters]`
    basis: Any
    numbers: Any  # the bounds, the spans, then the held values
    columns: list[Any]  # (steps, series): functions of the data, then the reference path
    starts: list[Any]  # (series,): the reference path's start controls


FRAME_AXES: Any = Frame(0, 0, None, 1, 0)  # type: ignore[arg-type]


class Target:
    """A position holds the whitened parameters, the start controls' draws, then each step's."""

    def __init__(self, form: Form, steps: int, series: int) -> None:
        density, self.shape = form.density, (steps, series)
        self.parameters = len(form.links)
        self._draws = matrix.vector_of("draw", len(density.controls))
        self._start_draws = matrix.vector_of("start draw", len(density.start_controls))
        self.dimension = self.parameters + series * (
            len(self._start_draws) + steps * len(self._draws)
        )
        self._laplace = None if density.is_static else Laplace(density)
        self._path = [*(carry.symbol for carry in density.latent), *density.controls]
        self._starts = density.start_controls
        self._laws, sweeps = _sweeps(density, self._draws, self._start_draws)

        # What depends on the parameters alone, or on the data alone, is computed outside the loops.
        constant = frozenset([*form.held, *dict(form.links)])
        roots = [root for sweep in sweeps for root in sweep.roots]
        nodes = walk(roots, into=lambda n: not (n.symbols <= constant or n.symbols <= form.data))
        outside = [node for node in nodes if node.symbols and node.op != "block"]
        coefficients = [node for node in outside if node.symbols <= constant]
        self._features = [node for node in outside if node.symbols <= form.data]
        self._coefficients = matrix.vector_of("coefficient", len(coefficients))
        features = matrix.vector_of("feature", len(self._features))
        slots = dict(zip(coefficients + self._features, self._coefficients + features, strict=True))
        self._known, self._backward, self._forward = (_replaced(sweep, slots) for sweep in sweeps)
        self._columns = features + self._path

        self._stretched, bounds, spans = (
            matrix.vector_of(name, self.parameters) for name in ("stretched", "bound", "span")
        )
        self._held, self._numbers = form.held, [*bounds, *spans, *form.held]
        written, log_prior = {}, form.log_prior
        for (name, link), u, bound, span in zip(
            form.links, self._stretched, bounds, spans, strict=True
        ):
            written[name] = bound + span * linked(link, u) if link else u
            log_prior += log_abs(derivative(linked(link, u), u))
        self._outer = substitute([*coefficients, log_prior, *form.slacks], written)
        self._still = frozenset([*self._columns, *self._starts, *self._numbers])

    def frame(
        self, space: Space, data: Data, which: Indices, centre: Floats, basis: Floats
    ) -> Frame:
        """Around the states' mode at each centre."""
        chart, (steps, series) = Stretched(space), self.shape
        lanes = data.lanes(which)
        shape = (steps, data.count * series)
        columns = [np.broadcast_to(data.column(node), shape)[:, lanes] for node in self._features]
        starts = []
        if laplace := self._laplace:
            theta = np.repeat(space.complete(chart.outward(centre)), series, axis=0)
            mode = laplace.mode(Lanes(data, theta, lanes, compiled=False, tolerance=1e-4))
            columns += [mode.over_time[laplace.over_time.index(node)] for node in self._path]
            starts = mode.once[: len(self._starts)]
        bounds = np.where(np.isfinite(space.lower), space.lower, space.upper)
        spans = np.where(chart.two_sided, space.upper, space.truth) - bounds
        structure = space.structure
        given = {name: p.value for name, p in structure.parameters.items()} | {
            **structure.constants
        }
        return Frame(
            centre,
            basis,
            np.concatenate([bounds, spans, [given[node.value[0]] for node in self._held]]),
            [column.reshape(steps, len(which), series) for column in columns],
            [start.reshape(len(which), series) for start in starts],
        )

    def log_density(self, position: Any, frame: Frame) -> Any:
        return self._evaluate(position, frame, Sweep(self._forward.carries, [], [LOG_DENSITY]))[0]

    def variables(self, position: Any, frame: Frame) -> Any:
        """The stretched parameters, then the working values by state, step and series."""
        return self._evaluate(position, frame, self._forward)[1]

    def _evaluate(self, position: Any, frame: Frame, forward: Sweep) -> tuple[Any, Any]:
        (steps, series), count = self.shape, len(self._coefficients)
        cuts = [self.parameters, self.parameters + series * len(self._start_draws)]
        whitened, start_draws, draws = jnp.split(position, cuts)
        stretched = frame.centre + (frame.basis * whitened).sum(axis=1)
        values = _named(self._stretched + self._numbers, [*stretched, *frame.numbers])
        outer = differentiable(self._outer, values, self._still, ())
        log_prior, *slacks = outer[count:]

        fixed = _named(self._coefficients, [jnp.broadcast_to(c, series) for c in outer[:count]])
        fixed |= _named(self._starts, frame.starts)
        fixed |= _named(self._start_draws, start_draws.reshape(-1, series))
        columns = _named(self._columns, frame.columns)
        columns |= _named(self._draws, draws.reshape(-1, steps, series))
        if self._laplace:
            known = scan(self._known, fixed, columns, self._still, self.shape)[0]
            around = columns | _named(self._known.outputs, known)
            laws, start_laws = scan(self._backward, fixed, around, self._still, self.shape)
            columns |= _named(self._laws[0], laws)
            fixed |= _named(self._laws[1], start_laws)
        states, (log_density,) = scan(forward, fixed, columns, self._still, self.shape)
        log_density = log_density.sum() + log_prior
        allowed = jnp.all(jnp.array([jnp.isfinite(log_density), *(slack > 0 for slack in slacks)]))
        # Added rather than selected, so that a path may cross forbidden ground and come back.
        log_density += jnp.where(allowed, 0.0, -jnp.inf)
        return log_density, jnp.concatenate([stretched, *(state.ravel() for state in states)])


def _sweeps(
    density: Density, draws: list[Expr], start_draws: list[Expr]
) -> tuple[tuple[list[Expr], list[Expr]], tuple[Sweep, Sweep, Sweep]]:
    """The symbols of the stored laws, then the sweeps for known carries, laws and the new path."""
    states = [carry.symbol for carry in density.latent]
    nexts, starts = [c.next for c in density.latent], [c.start for c in density.latent]
    terms, start_terms = total(density.terms), total(map(log_normal, density.start_controls))
    point, slope = (matrix.vector_of(name, len(states)) for name in ("point", "slope"))
    curvature = matrix.symmetric_of("curvature", len(states))
    step = backward_stage(-terms, nexts, states, density.controls, point, slope, curvature)
    start = backward_stage(
        -start_terms, starts, [], density.start_controls, point, slope, curvature
    )
    symbols = [*point, *slope, *matrix.triangle(curvature)]
    updates = [*states, *step.slope, *matrix.triangle(step.curvature)]
    carries = [Carry(old, ZERO, new) for old, new in zip(symbols, updates, strict=True)]
    backward = Sweep(carries, _entries(step.laws), _entries(start.laws), backward=True)
    needed = frozenset().union(*(root.symbols for root in backward.roots))
    known = Sweep(density.known, [c.symbol for c in density.known if c.symbol in needed])

    laws, start_laws = stored_laws("law", step.laws), stored_laws("first", start.laws)
    new = matrix.vector_of("state", len(states))
    moves = control_moves(laws, [a - b for a, b in zip(new, states, strict=True)], ONE, draws)
    moved = _named(states, new) | {
        u: u + move for u, move in _named(density.controls, moves).items()
    }
    moves = control_moves(start_laws, [], ONE, start_draws)
    first = {u: u + move for u, move in _named(density.start_controls, moves).items()}
    starts = substitute([*starts, start_terms + _log_jacobian(start_laws)], first)
    nexts = substitute([*nexts, LOG_DENSITY + (terms + _log_jacobian(laws))], moved)
    carries = [Carry(*entries) for entries in zip([*new, LOG_DENSITY], starts, nexts, strict=True)]
    working = substitute([state.working for state in density.states], moved)
    forward = Sweep([*density.known, *carries], working, [LOG_DENSITY])
    return (_entries(laws), _entries(start_laws)), (known, backward, forward)


def _entries(laws: Sequence[Law]) -> list[Expr]:
    return [entry for law in laws for entry in law.entries if entry.op != "number"]


def _log_jacobian(laws: Sequence[Law]) -> Expr:
    return -0.5 * total(log(law.pivot) for law in laws)


def _named(symbols: Sequence[Expr], values: Any) -> dict[Expr, Any]:
    return dict(zip(symbols, values, strict=True))


def _replaced(sweep: Sweep, slots: dict[Expr, Expr]) -> Sweep:
    carries = [Carry(c.symbol, *substitute([c.start, c.next], slots)) for c in sweep.carries]
    outputs, finals = substitute(sweep.outputs, slots), substitute(sweep.finals, slots)
    return Sweep(carries, outputs, finals, sweep.backward)
