"""A censored value counts as the probability of lying beyond its limit.

The data hold the limit in its place, and `censored(name)` says on which side it lies.
"""

from estimable.errors import ModelError
from estimable.likelihood.data import censored
from estimable.likelihood.step import Term, linked
from estimable.symbolic.derivative import derivative
from estimable.symbolic.expression import Expr, apply, symbol, where
from estimable.symbolic.special import log_Phi

_CERTAIN = 40.0  # a normal score beyond this leaves no probability in double precision


def of_draw(term: Term, log_density: Expr) -> Expr:
    """The term of an observed draw, whether it is censored or not."""
    name, draw = term.equation.name, term.equation.draw
    limit, side = symbol(name, 0), censored(name)
    if draw and draw.distribution.discrete:  # "below 5" is "at most 4"
        limit = where(side < 0, -apply("floor", -limit) - 1, apply("floor", limit))
    return where(side, where(side < 0, *_tails(term, limit)), log_density)


def of_hidden_draw(name: str, own: Term, solution: Expr, log_density: Expr) -> Expr:
    """Likewise where the disturbance is a hidden draw, whose working value is `solution`."""
    link = own.equation.draw.distribution.link if own.equation.draw else None
    tails = _tails(own, linked(link, solution))
    return where(censored(name), where(_side(name, solution) < 0, *tails), log_density)


def of_noise(name: str, noise: Expr, solution: Expr, log_density: Expr) -> tuple[Expr, Expr]:
    """Likewise for normal noise, and the value of that noise for the other equations.

    Where the observation is censored, the noise is unknown but lies beyond `solution`. Mapping a
    free standard normal onto that tail keeps the integral over it smooth.
    """
    side = _side(name, solution)
    score = -side * solution
    log_mass = where(score > _CERTAIN, 0, log_Phi(score))
    beyond = -side * apply("Phi_inv_exp", log_Phi(-side * noise) + log_mass)
    return where(censored(name), log_mass, log_density), where(censored(name), beyond, solution)


def _side(name: str, solution: Expr) -> Expr:
    """-1 where the disturbance lies below its solution at the limit, and 1 where above."""
    return where(derivative(solution, symbol(name, 0)) < 0, -censored(name), censored(name))


def _tails(term: Term, limit: Expr) -> tuple[Expr, Expr]:
    draw = term.equation.draw
    assert draw, "only draws have tails of their own"
    if not draw.distribution.log_tails:
        raise ModelError(
            f"A {draw.distribution.name} draw cannot be censored.",
            "Remove its entry from [censoring].",
            term.equation.place,
        )
    return draw.distribution.log_tails(limit, *term.arguments)
