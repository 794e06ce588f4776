"""Noise in continuous time: the Itô equation d(x) = drift * dt + diffusion * d(W)."""

from collections.abc import Collection
from dataclasses import replace

from estimable.errors import ModelError
from estimable.model.system import Equation
from estimable.readers.formulas.syntax import Statement
from estimable.readers.formulas.translate import Scope
from estimable.symbolic.derivative import derivative, is_affine
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol

_DT = symbol("dt", "differential")


def drift_and_diffusion(
    statement: Statement, scope: Scope, noise: Collection[str]
) -> tuple[Expr, dict[str, Expr]]:
    """The factor of dt, and that of each d(W)."""
    steps = {name: symbol(name, "differential") for name in noise}
    scope = replace(scope, bare={**scope.bare, "dt": _DT}, differentials=steps)
    right, differentials = scope.translate(statement.right), [_DT, *steps.values()]
    form = f"Write d({statement.name}) = drift * dt + diffusion * d(W), with W listed in noise."
    rest = substitute([right], dict.fromkeys(differentials, ZERO))[0]
    if rest is not ZERO or not is_affine([right], differentials):
        raise ModelError("Each term must have one factor dt or d(W), and only one.", form)
    for name in sorted(leaf.value[0] for leaf in right.symbols - {*differentials}):
        if name in noise:
            raise ModelError(f"In this equation, the noise '{name}' is written d({name}).", form)
    spreads = {name: derivative(right, step) for name, step in steps.items()}
    return derivative(right, _DT), {name: s for name, s in spreads.items() if s is not ZERO}


def require_no_noise(rate: Equation, noise: Collection[str]) -> None:
    for name in sorted({leaf.value[0] for leaf in rate.value.symbols}.intersection(noise)):
        x = rate.name
        raise ModelError(
            f"The noise '{name}' stands in a d({x})/dt line, which has two meanings.",
            f"For a stochastic differential equation, write d({x}) = (...) * dt + s * d({name}). "
            f"For a disturbance that is held over each step, add push[t] = {name}[t] and use push "
            "in this line.",
        )
