"""What must hold of any model, however it was written."""

import math
from collections.abc import Sequence

from estimable.errors import ModelError
from estimable.model.experiment import Experiment
from estimable.model.parameter import Parameter
from estimable.model.system import System
from estimable.readers.declarations import log_priors
from estimable.readers.schema import example
from estimable.spelling import suggestion
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol


def check_form(system: System) -> None:
    """The roles of the variables."""
    if not system.parameters:
        raise ModelError(
            "The model has no parameters to estimate.",
            example("parameters"),
            system.source.place("parameters"),
        )
    if not system.observed:
        raise ModelError(
            "The model does not say which variables are observed.",
            example("observed"),
            system.source.place("observed"),
        )
    variables = [line.name for line in (*system.equations, *system.rates) if not line.internal]
    for index, name in enumerate(system.observed):
        with system.source.at("observed", index):
            if name not in variables:
                fix = suggestion(name, variables, f"The variables are: {', '.join(variables)}.")
                raise ModelError(f"The observed variable '{name}' has no equation.", fix)
            if name in system.observed[:index]:
                raise ModelError(f"'{name}' is listed twice as observed.", "List it once.")
    constants = set(map(symbol, system.constants))
    for equation in (*system.equations, *system.lasting):
        if not equation.draw:
            continue
        distribution = equation.draw.distribution
        if distribution.name == "StudentCopula" and equation.draw.arguments[-1].symbols - constants:
            raise ModelError(
                "The df of StudentCopula must be known.",
                "Use a number or a constant.",
                equation.place,
            )


def check_values(system: System) -> None:
    """The true values against bounds, constraints, derived quantities and priors."""
    for name, parameter in system.parameters.items():
        with system.source.at("parameters", name):
            _require_inside(name, parameter)
    truth = {name: parameter.value for name, parameter in system.parameters.items()}
    values = {symbol(name): value for name, value in {**truth, **system.constants}.items()}
    texts = list(dict.fromkeys(constraint.text for constraint in system.constraints))
    for constraint in system.constraints:
        if not evaluate([constraint.slack], values)[0] > 0:
            names = sorted(leaf.value[0] for leaf in constraint.slack.symbols)
            shown = ", ".join(f"{name} = {values[symbol(name)]:.15g}" for name in names)
            raise ModelError(
                f"The constraint {constraint.text!r} does not hold at {shown or 'any value'}.",
                "Change the values or the constraint. It must hold strictly.",
                system.source.place("constraints", texts.index(constraint.text)),
            )
    for name, formula in system.derived.items():
        if not math.isfinite(value := evaluate([formula], values)[0]):
            raise ModelError(
                f"The derived quantity '{name}' is {value} at the true values.",
                "Look for a division by zero, or the log or root of a negative number.",
                system.source.place("derived", name),
            )
    for name, term in log_priors(system).items():
        if not math.isfinite(evaluate([term], values)[0]):
            raise ModelError(
                f"The prior of '{name}' has no density at its true value, {truth[name]:.15g}.",
                "Check the prior's arguments, and that it allows this value.",
                system.source.place("parameters", name, "prior"),
            )


def _require_inside(name: str, parameter: Parameter) -> None:
    value, lower, upper = parameter.value, parameter.lower, parameter.upper
    bounds = f"({lower:.15g}, {upper:.15g})"
    if not lower < upper:
        raise ModelError(
            f"The lower bound of '{name}' is not below its upper bound: {bounds}.",
            "Correct the bounds. A known number goes in [constants].",
        )
    if not lower < value < upper:
        raise ModelError(
            f"The true value of '{name}', {value:.15g}, is outside its bounds {bounds}.",
            "Bounds are open: move the value strictly inside them, or widen them.",
        )


def check_steps(system: System, experiments: Sequence[Experiment]) -> None:
    """An input may hold a step of length 0: a measurement at the start, or a repeated one."""
    if not system.rates:
        return
    if system.constants.get("dt", 1) <= 0:
        raise ModelError(
            "dt, the length of a step, must be positive.",
            place=system.source.place("constants", "dt"),
        )
    if "dt" in system.inputs and any((each.inputs["dt"] < 0).any() for each in experiments):
        raise ModelError(
            "The input dt has a negative value.",
            "It holds the time that passes between one step and the next.",
            system.source.place("inputs", "dt"),
        )
