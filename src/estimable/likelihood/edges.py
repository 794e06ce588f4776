"""Where the range of the data moves with the parameters. No score sees that information."""

import numpy as np

from estimable.likelihood.data import measured
from estimable.likelihood.step import Step, reached
from estimable.symbolic.expression import ZERO, Expr, maximum, minimum, substitute, symbol, where


def support_edges(step: Step) -> list[Expr]:
    """The ends of each observation's range, where they are finite and move with the parameters,
    in units of their usual distance from the data."""
    parameters = step.data.structure.parameters
    nudged = {
        symbol(name): p.value * (1 - 1e-4 / (i + 2)) + 1e-200
        for i, (name, p) in enumerate(parameters.items())
    }
    edges = []
    for term in step.observations:
        for noise in [noise for noise in step.disturbances if noise in term.value.symbols]:
            ends = [_end(step, term.value, noise, far) for far in (-1e8, 1e8)]
            match [end for end in ends if end]:
                case [a, b]:  # sorted, since the map may fall at other parameter values
                    ends = [minimum(a, b), maximum(a, b)]
            for end in filter(None, ends):
                here = step.at_truth(end)
                if end.op == "exp" and not here.any():  # 0, whatever the parameters
                    continue
                if np.any(step.at_truth(end, nudged) != here):
                    usual = np.median(np.abs(here - step.at_truth(term.value)))
                    edges.append(_as_seen(step, term.equation.name, end) / usual)
    return edges


def _as_seen(step: Step, name: str, end: Expr) -> Expr:
    """The data show no end beyond a limit of censoring, or at a step without a measurement."""
    if limits := step.data.structure.censoring.get(name):
        end = minimum(maximum(end, limits.lower), limits.upper)
    return where(measured(name), end, 0) if name in step.data.gaps else end


def _end(step: Step, value: Expr, noise: Expr, far: float) -> Expr | None:
    """The limit of `value` as this noise goes far, if there is one that no other noise blurs."""
    end, beyond = (substitute([value], {noise: ZERO + at})[0] for at in (far, 10 * far))
    if not reached([end], step.carries).isdisjoint(step.disturbances):
        return None
    here = step.at_truth(end)
    with np.errstate(invalid="ignore"):
        settled = np.abs(step.at_truth(beyond) - here) < 1e-6 * np.abs(here - step.at_truth(value))
    return end if settled.all() else None
