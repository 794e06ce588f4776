"""The Kalman filter as a graph of scalar operations, which suits small states on many lanes.

A Kalman filter in covariance form, one observation at a time, so singular process noise, shared
noise and observations without noise need no special care. Nothing is added to any diagonal.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from estimable.likelihood.density import LOG_2PI
from estimable.likelihood.kalman.form import Linear
from estimable.likelihood.kernel import JOINT, Context, Kernel, Lanes, Recursion, work
from estimable.likelihood.step import Carry
from estimable.likelihood.terms import Terms
from estimable.model.system import symbols_of
from estimable.symbolic import matrix
from estimable.symbolic.backend import Array
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.expression import ZERO, Expr, log, substitute, symbol, total, where

# XLA fuses a larger filter's operations slowly, and into code that repeats much of the work.
MOST_FUSED = 600
# What is left of a variance is all rounding error below this share, and the data have no density.
SINGULAR = 1e-14


class Scalar:
    def __init__(self, form: Linear) -> None:
        self.form = form
        size, count = len(form.latent), len(form.readings)
        mean = [carry.symbol for carry in form.latent]
        covariance = matrix.symmetric_of("covariance", size)
        # Predict the observations, the next states and the reported variables jointly.
        values = [reading.line for reading in form.readings]
        values += [carry.next for carry in form.latent] + [state.working for state in form.states]
        means, spread = _moments(values, mean, covariance, form.noises)
        predicted = [spread[i][i] for i in range(count)]
        self._innovations, self._precisions, log_scales = [], [], []
        for i, reading in enumerate(form.readings):
            variance = spread[i][i]
            variance = (
                where(variance > SINGULAR * predicted[i], variance, np.nan) if i else variance
            )
            innovation = where(reading.mask, reading.level - means[i], 0)
            precision = where(reading.mask, 1 / variance, 0)
            log_scales.append(
                where(reading.mask, reading.log_slope - 0.5 * (log(variance) + LOG_2PI), 0)
            )
            means, spread = _condition(means, spread, i, innovation, precision, reading.mask)
            self._innovations.append(innovation)
            self._precisions.append(precision)
        self._means, self._spread = means[count:], [row[count:] for row in spread[count:]]

        first = _moments([carry.start for carry in form.latent], [], [], form.start_noises)
        self._carries = list(form.known) + [
            Carry(*entries)
            for entries in zip(
                mean + matrix.triangle(covariance),
                first[0] + matrix.triangle(first[1]),
                self._means[:size] + matrix.triangle(self._spread[:size]),
                strict=True,
            )
        ]
        scale = total(log_scales)
        if form.joint:
            start = Carry(symbol("start", ("entry",)), form.joint[1], ZERO)
            scale = where(JOINT, form.joint[0] + start.symbol, scale)
            self._carries.append(start)
        squares = [v * v * p for v, p in zip(self._innovations, self._precisions, strict=True)]
        fused = work(carry.next for carry in self._carries) < MOST_FUSED
        self._terms = Terms(self._carries, form.apart + scale - 0.5 * total(squares), fused)
        self.width = 2048 if self.cost < 60 else 1024  # a small filter's calls are mostly overhead

    @property
    def cost(self) -> int:
        return self._terms.size

    def terms(self, lanes: Lanes) -> Array:
        return self._terms(lanes)

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        moments = self._smoother(lanes)
        return [*moments, *moments[: len(self.form.states)]]

    @cached_property
    def _smoother(self) -> Kernel:
        """Carries back the slope and curvature of the later data's log density in the filtered
        mean (Bryson and Frazier's form), which inverts no covariance."""
        size = len(self.form.latent)
        mean = [carry.symbol for carry in self.form.latent]
        slope, curvature = matrix.vector_of("slope", size), matrix.symmetric_of("curvature", size)
        cross = [row[:size] for row in self._spread[size:]]
        means = [m + matrix.dot(c, slope) for m, c in zip(self._means[size:], cross, strict=True)]
        variances = [
            self._spread[size + i][size + i] - matrix.sandwich([c], curvature)[0][0]
            for i, c in enumerate(cross)
        ]
        # Row i holds the derivatives, in mean i, of the innovations and then of the next means.
        count = len(self._innovations)
        rows = list(zip(*jacobian(self._innovations + self._means[:size], mean), strict=True))
        pull = [-v * p for v, p in zip(self._innovations, self._precisions, strict=True)]
        weights = matrix.symmetric(count, lambda i, j: self._precisions[i] if i == j else ZERO)
        earlier = matrix.plus(
            matrix.sandwich([row[:count] for row in rows], weights),
            matrix.sandwich([row[count:] for row in rows], curvature),
        )
        symbols = slope + matrix.triangle(curvature)
        nexts = matrix.times(rows, pull + slope) + matrix.triangle(earlier)
        carries = [Carry(s, ZERO, n) for s, n in zip(symbols, nexts, strict=True)]
        backward = Recursion(carries, means + variances, backward=True)
        needed = symbols_of(backward.roots)
        forward = Recursion(self._carries, [c.symbol for c in self._carries if c.symbol in needed])

        def body(context: Context) -> list[Array]:
            history = dict(zip(forward.outputs, context.run(forward)[0], strict=True))
            return context.given(columns=history).run(backward)[0]

        roots = forward.roots + backward.roots
        return Kernel(body, roots, fused=work(roots) < MOST_FUSED)


def _moments(
    values: list[Expr], mean: list[Expr], covariance: matrix.Matrix, noises: Sequence[Expr]
) -> tuple[list[Expr], list[list[Expr]]]:
    """Means and covariance of values that are affine in the states and the noise."""
    quiet = dict.fromkeys(noises, ZERO)
    rows = jacobian(values, [*mean, *noises])
    from_states = matrix.sandwich([row[: len(mean)] for row in rows], covariance)
    from_noise = matrix.sandwich([row[len(mean) :] for row in rows], matrix.identity(len(noises)))
    return substitute(values, quiet), matrix.plus(from_states, from_noise)


def _condition(
    means: list[Expr],
    spread: list[list[Expr]],
    i: int,
    innovation: Expr,
    precision: Expr,
    mask: Expr,
) -> tuple[list[Expr], list[list[Expr]]]:
    # Masked here too, since an equation may give NaN at a step where it is not measured.
    column = [where(mask, entry, 0) for entry in spread[i]]
    gains = [entry * precision for entry in column]
    return (
        [mean + gain * innovation for mean, gain in zip(means, gains, strict=True)],
        matrix.symmetric(len(means), lambda a, b: spread[a][b] - gains[a] * column[b]),
    )
