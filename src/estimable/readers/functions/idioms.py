"""Functions that JAX spells out in branches and series, recognised and made one operation again.

That keeps their tails and their derivatives exact, and lets a disturbance be solved for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jax.scipy import special

from estimable.symbolic.expression import (
    Expr,
    apply,
    exp,
    function,
    sqrt,
    substitute,
    symbol,
    where,
)

FIRST, SECOND = symbol("idiom", (0,)), symbol("idiom", (1,))


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    return where(a > b, a - apply("log_logistic", a - b), b - apply("log_logistic", b - a))


# JAX's function, its arguments, and its meaning. Each may contain those before it.
SPELLED_OUT: list[tuple[Callable[..., object], tuple[Expr, ...], Callable[..., Expr]]] = [
    (special.ndtr, (FIRST,), function("Phi")),
    (special.ndtri, (FIRST,), function("Phi_inv")),
    (special.log_ndtr, (FIRST,), function("log_Phi")),
    (special.logit, (FIRST,), function("logit")),
    (jnp.logaddexp, (FIRST, SECOND), _log_add_exp),
    (jnp.hypot, (FIRST, SECOND), lambda a, b: sqrt(a * a + b * b)),
]

# The slopes of erf and ndtr. JAX does not export these helpers, so they are known by name.
HELPERS: dict[str, Callable[[Expr], Expr]] = {
    "exp_neg_sq": lambda x: exp(-x * x),
    "exp_neg_half_sq": lambda x: exp(-x * x / 2),
}


@dataclass(frozen=True)
class Idiom:
    pattern: Expr
    holes: Sequence[Expr]
    meaning: Callable[..., Expr]

    def recognise(self, node: Expr) -> Expr:
        """Its meaning if the node is the pattern with something in each hole, else the node."""
        found: dict[Expr, Expr] = {}
        pairs, seen = [(self.pattern, node)], set()
        for part, other in pairs:
            if part in self.holes:
                found.setdefault(part, other)
            elif part.op == other.op and part not in seen:
                seen.add(part)
                pairs += zip(part.args, other.args, strict=False)
        if len(found) == len(self.holes) and substitute([self.pattern], found)[0] is node:
            return self.meaning(*(found[hole] for hole in self.holes))
        return node
