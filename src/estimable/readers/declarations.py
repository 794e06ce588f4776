"""Everything in a model but its equations: unknowns, known numbers, priors and limits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from estimable.errors import ModelError
from estimable.model.distributions import log_prior
from estimable.model.parameter import Parameter
from estimable.model.source import NO_FILE, Source
from estimable.model.system import Constraint, Dosing, Limits, System
from estimable.readers.experiments import observed_name
from estimable.readers.formulas.syntax import Comparison, parse_expression
from estimable.readers.formulas.tokens import NAME
from estimable.readers.formulas.translate import Scope
from estimable.readers.schema import Keys, example
from estimable.spelling import declared, suggestion
from estimable.symbolic.expression import Expr, symbol, total

_KINDS = {
    "parameters": "a parameter",
    "constants": "a constant",
    "inputs": "an input",
    "noise": "noise",
}


def declare(keys: Keys, source: Source = NO_FILE, variables: Iterable[str] = ()) -> System:
    """A system that lacks its equations, and all that refers to their variables."""
    kinds = kinds_of_names(keys, source)
    parameters = {name: Parameter(**dict(entry)) for name, entry in keys.parameters.items()}
    bare = {name: symbol(name) for name in (*parameters, *keys.constants)}
    only = "Only parameters and constants can be used here."
    scope = Scope(bare, barred=dict.fromkeys([*kinds, *variables], only), advice=only)

    derived = {}
    for name, text in keys.derived.items():
        with source.at("derived", name):
            require_new(name, {other: kinds[other] for other in bare.keys() & kinds.keys()})
            derived[name] = bare[name] = scope.parse(text)
    constraints = []
    for index, text in enumerate(keys.constraints):
        with source.at("constraints", index):
            constraints += _constraints(text, scope)
    system = System(
        parameters=parameters,
        observed=tuple(keys.observed),
        constants=dict(keys.constants),
        inputs=tuple(keys.inputs),
        derived=derived,
        constraints=tuple(constraints),
        source=source,
    )
    priors = log_priors(system)
    return replace(system, log_prior=total(priors.values()) if priors else None)


def with_dosing_and_censoring(system: System, keys: Keys, fixed: Mapping[str, Expr]) -> System:
    """`fixed` holds the names that do not change within a series."""
    only = "Use parameters, constants and values that last for a series."
    variables = [line.name for line in (*system.equations, *system.rates)]
    scope = Scope(fixed, barred=dict.fromkeys([*variables, *system.inputs], only), advice=only)
    dosing, censoring, states = {}, {}, [rate.name for rate in system.rates]
    for written, entry in keys.dosing.items():
        with system.source.at("dosing", written):
            if not (name := declared(written, states)):
                fix = suggestion(written, states, "Doses go into a state with a d(x)/dt line.")
                raise ModelError(f"'{written}' is no state in continuous time.", fix)
            dosing[name] = Dosing(**{k: scope.parse(text) for k, text in entry if text is not None})
    for written, limits in keys.censoring.items():
        with system.source.at("censoring", written):
            if not limits.lower < limits.upper or Limits(**dict(limits)) == Limits():
                cause = "Censoring needs a lower limit, an upper one, or a lower below an upper."
                raise ModelError(cause, example("censoring"))
            censoring[observed_name(written, system, "is censored")] = Limits(**dict(limits))
    return replace(system, dosing=dosing, censoring=censoring)


def kinds_of_names(keys: Keys, source: Source) -> dict[str, str]:
    """What each declared name is, in words. A name can be only one thing."""
    kinds: dict[str, str] = {}
    for table, kind in _KINDS.items():
        for index, name in enumerate(getattr(keys, table)):
            with source.at(table, index if table == "noise" else name):
                require_new(name, kinds)
            kinds[name] = kind
    return kinds


def require_new(name: object, kinds: Mapping[str, str]) -> None:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise ModelError(
            f"{name!r} cannot be a name.",
            "A name starts with a letter and holds only letters, digits and _.",
        )
    if name == "t":
        raise ModelError("'t' is the number of the step.", "Choose another name.")
    if name in kinds:
        raise ModelError(f"'{name}' is already {kinds[name]}.", "Remove or rename one of the two.")


def fixed_names(system: System) -> dict[str, Expr]:
    """What is the same at every step: parameters, constants and derived quantities."""
    own = {name: symbol(name) for name in (*system.parameters, *system.constants)}
    return {**system.derived, **own}


def _constraints(text: str, scope: Scope) -> list[Constraint]:
    """One constraint for each link of a chain such as 0 < a < b."""
    node = parse_expression(text)
    if not isinstance(node, Comparison) or {"==", "!="} & set(node.operators):
        raise ModelError(f"The constraint {text!r} is not an inequality.", example("constraints"))
    sides = [scope.translate(operand) for operand in node.operands]
    return [
        Constraint(text, right - left if operator[0] == "<" else left - right)
        for operator, left, right in zip(node.operators, sides, sides[1:], strict=False)
    ]


def log_priors(system: System) -> dict[str, Expr]:
    """The log prior of each parameter that has one."""
    terms = {}
    scope = Scope(fixed_names(system), advice="A prior uses parameters and constants.")
    for name, parameter in system.parameters.items():
        if parameter.prior is not None:
            with system.source.at("parameters", name, "prior"):
                distribution, arguments = scope.distribution(parse_expression(parameter.prior))
                terms[name] = log_prior(distribution, symbol(name), arguments)
    return terms
