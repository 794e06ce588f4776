"""Reported variables that are not linear in the states, such as a ratio of two of them.

The smoother follows their linear parts. Each variable is then taken at those parts' means, with
the variance of its tangent there.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from estimable.likelihood.kalman.form import Linear
from estimable.likelihood.step import Hidden, unknown
from estimable.symbolic.backend import Array
from estimable.symbolic.derivative import is_affine, jacobian
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, substitute, total, walk


class States:
    def __init__(self, form: Linear) -> None:
        unknowns = [*(carry.symbol for carry in form.latent), *form.noises]
        followed: dict[Expr, int] = {}

        def moment(kind: str, node: Expr) -> Expr:
            return unknown(kind, followed.setdefault(node, len(followed)))

        def is_curved(node: Expr) -> bool:
            return node.op == "block" or not is_affine([node], unknowns)

        means, variances = [], []
        for state in form.states:
            nodes = walk([state.working], into=is_curved)
            parts = [n for n in nodes if (n.symbols or n is state.working) and not is_curved(n)]
            (mean,) = substitute([state.working], {part: moment("mean", part) for part in parts})
            random = [part for part in parts if not part.symbols.isdisjoint(unknowns)]
            (row,) = jacobian([mean], [moment("mean", part) for part in random])
            slopes = {p: slope for p, slope in zip(random, row, strict=True) if slope is not ZERO}
            variance = total(g * g * moment("variance", part) for part, g in slopes.items())
            for a, b in combinations(slopes, 2):
                twice = moment("variance", a + b) - moment("variance", a) - moment("variance", b)
                variance += slopes[a] * slopes[b] * twice
            means.append(mean)
            variances.append(variance)
        self.form = replace(form, states=tuple(Hidden("part", node, None) for node in followed))
        self._moments = [unknown(k, i) for k in ("mean", "variance") for i in followed.values()]
        self._program = Program([*means, *variances, *means])

    def __call__(self, smoothed: Sequence[Array]) -> list[Array]:
        """Means, variances and modes, from those of the states of `form`."""
        found = self._program(dict(zip(self._moments, smoothed, strict=False)))
        return [np.broadcast_to(each, smoothed[0].shape) for each in found]
