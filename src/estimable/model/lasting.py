"""Values that last for a series, as variables of every step."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.model.order import in_order
from estimable.model.system import Draw, Equation, Start, System
from estimable.symbolic.expression import Expr, substitute, symbol


@dataclass(frozen=True)
class Lasting:
    equations: list[Equation]
    starts: dict[str, Start]  # the system's own too
    draws: dict[Expr, Draw]
    values: dict[Expr, Expr]  # each in terms of parameters, constants and start noise
    covariates: dict[Expr, Expr]  # the inputs that they use, which stand as constants till the end


def lasting(system: System, inputs: Mapping[str, Floats]) -> Lasting:
    """One with noise of its own is a state that keeps its start. The others follow from those."""
    equations, draws, covariates = [], {}, {}
    values: dict[Expr, Expr] = {}
    starts: dict[str, Start] = {}
    for line in in_order(system.lasting):
        for name in sorted(name for name in system.inputs if symbol(name, 0) in line.symbols):
            if np.ptp(inputs[name], axis=-1).any():
                raise ModelError(
                    f"'{line.name}' lasts for a series, but the input '{name}' changes within one.",
                    f"Write {line.name}[t], or give '{name}' one value for each series.",
                    line.place,
                )
            covariates[symbol(name)] = symbol(name, 0)
        line = line.substituted({now: fixed for fixed, now in covariates.items()})
        start = line.substituted(values)
        values[symbol(line.name, 0)] = start.value
        if not any(isinstance(leaf.value[1], tuple) for leaf in line.value.symbols):
            equations.append(Equation(line.name, line.value, place=line.place))
            continue
        equations.append(Equation(line.name, symbol(line.name, 1), place=line.place))
        starts[line.name] = [start.value]
        if start.draw:
            draws[symbol(line.name, 1)] = start.draw
    for name, own in system.starts.items():
        starts[name] = own if isinstance(own, str) else substitute(own, values)
    return Lasting(equations, starts, draws, values, covariates)
