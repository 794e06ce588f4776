"""What must hold of any model, however it was written."""

import math

from estimable.errors import ModelError
from estimable.model.parameter import Parameter
from estimable.model.source import Source
from estimable.model.structure import Structure
from estimable.readers.declarations import log_priors
from estimable.readers.schema import example
from estimable.spelling import suggestion
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol


def check_form(structure: Structure, source: Source) -> None:
    """The roles of the variables."""
    if not structure.parameters:
        raise ModelError(
            "The model has no parameters to estimate.",
            example("parameters"),
            source.place("parameters"),
        )
    if not structure.observed:
        raise ModelError(
            "The model does not say which variables are observed.",
            example("observed"),
            source.place("observed"),
        )
    variables = [equation.name for equation in structure.equations if not equation.internal]
    for index, name in enumerate(structure.observed):
        with source.at("observed", index):
            if name not in variables:
                fix = suggestion(name, variables, f"The variables are: {', '.join(variables)}.")
                raise ModelError(f"The observed variable '{name}' has no equation.", fix)
            if name in structure.observed[:index]:
                raise ModelError(f"'{name}' is listed twice as observed.", "List it once.")
    for name in structure.times:
        if name not in structure.observed:
            raise ModelError(
                f"'{name}' has measurement times, but is not observed.",
                suggestion(name, structure.observed, "[times] is for the variables in 'observed'."),
                source.place("times", name),
            )
    constants = set(map(symbol, structure.constants))
    for equation in structure.equations:
        if not equation.draw:
            continue
        distribution = equation.draw.distribution
        if distribution.discrete and equation.name not in structure.observed:
            raise ModelError(
                f"'{equation.name}' is hidden, but {distribution.name} is discrete.",
                "Only observed variables can be discrete: observe it, or make it continuous.",
                equation.place,
            )
        if distribution.name == "StudentCopula" and equation.draw.arguments[-1].symbols - constants:
            raise ModelError(
                "The df of StudentCopula must be known.",
                "Use a number or a constant.",
                equation.place,
            )


def check_values(structure: Structure, source: Source) -> None:
    """The true values against bounds, constraints, derived quantities and priors."""
    for name, parameter in structure.parameters.items():
        with source.at("parameters", name):
            _require_inside(name, parameter)
    truth = {name: parameter.value for name, parameter in structure.parameters.items()}
    values = {symbol(name): value for name, value in {**truth, **structure.constants}.items()}
    texts = list(dict.fromkeys(constraint.text for constraint in structure.constraints))
    for constraint in structure.constraints:
        if not evaluate([constraint.slack], values)[0] > 0:
            names = sorted(leaf.value[0] for leaf in constraint.slack.symbols)
            shown = ", ".join(f"{name} = {values[symbol(name)]:.15g}" for name in names)
            raise ModelError(
                f"The constraint {constraint.text!r} does not hold at {shown or 'any value'}.",
                "Change the values or the constraint. It must hold strictly.",
                source.place("constraints", texts.index(constraint.text)),
            )
    for name, formula in structure.derived.items():
        if not math.isfinite(value := evaluate([formula], values)[0]):
            raise ModelError(
                f"The derived quantity '{name}' is {value} at the true values.",
                "Look for a division by zero, or the log or root of a negative number.",
                source.place("derived", name),
            )
    for name, term in log_priors(structure, source).items():
        if not math.isfinite(evaluate([term], values)[0]):
            raise ModelError(
                f"The prior of '{name}' has no density at its true value, {truth[name]:.15g}.",
                "Check the prior's arguments, and that it allows this value.",
                source.place("parameters", name, "prior"),
            )
    if structure.continuous:
        _require_forward(structure, source)


def check_series(structure: Structure, source: Source) -> None:
    for name, values in structure.inputs.items():
        if values.ndim == 2 and len(values) < structure.series:
            raise ModelError(
                f"The input '{name}' has values for {len(values)} series, not {structure.series}.",
                "Give one list for each series, or a single list that they all share.",
                source.place("inputs", name),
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


def _require_forward(structure: Structure, source: Source) -> None:
    """An input may hold a step of length 0: a measurement at the start, or a repeated one."""
    if structure.constants.get("dt", 1) <= 0:
        raise ModelError(
            "dt, the length of a step, must be positive.", place=source.place("constants", "dt")
        )
    if "dt" in structure.inputs and (structure.inputs["dt"] < 0).any():
        raise ModelError(
            "The input dt has a negative value.",
            "It holds the time that passes between one step and the next.",
            source.place("inputs", "dt"),
        )
