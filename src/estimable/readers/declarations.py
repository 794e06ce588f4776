"""Everything in a model but its equations: unknowns, known numbers, priors and schedules."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from estimable.errors import ModelError
from estimable.model.distributions import log_prior
from estimable.model.parameter import Parameter
from estimable.model.source import NO_FILE, Source
from estimable.model.structure import Constraint, Schedule, Structure
from estimable.readers.formulas.syntax import Comparison, parse_expression
from estimable.readers.formulas.tokens import NAME
from estimable.readers.formulas.translate import Scope
from estimable.readers.inputs import read_input
from estimable.readers.schema import Keys, TimesEntry, example
from estimable.symbolic.expression import Expr, symbol, total

_KINDS = {
    "parameters": "a parameter",
    "constants": "a constant",
    "inputs": "an input",
    "noise": "noise",
}


def declare(keys: Keys, source: Source = NO_FILE, variables: Iterable[str] = ()) -> Structure:
    """A structure that lacks only its equations, noise and start."""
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
    inputs = {}
    for name, entry in keys.inputs.items():
        with source.at("inputs", name):
            inputs[name] = read_input(name, entry, source.folder)
    times = {}
    for name, schedule in keys.times.items():
        with source.at("times", name):
            times[name] = _schedule(schedule)
    rows = [len(values) for values in inputs.values() if values.ndim == 2]
    structure = Structure(
        parameters=parameters,
        equations=(),
        observed=tuple(keys.observed),
        noise=(),
        constants=dict(keys.constants),
        inputs=inputs,
        times=times,
        derived=derived,
        constraints=tuple(constraints),
        series=keys.series or min(rows, default=1),
    )
    priors = log_priors(structure, source)
    return replace(structure, log_prior=total(priors.values()) if priors else None)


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


def fixed_names(structure: Structure) -> dict[str, Expr]:
    """What is the same at every step: parameters, constants and derived quantities."""
    own = {name: symbol(name) for name in (*structure.parameters, *structure.constants)}
    return {**structure.derived, **own}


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


def _schedule(entry: TimesEntry) -> Schedule:
    if (entry.steps is None) == (entry.every is None):
        raise ModelError("Give either a list of steps or 'every'.", example("times"))
    steps = entry.steps or []
    if len(set(steps)) < len(steps):
        raise ModelError(
            "A step is listed twice.",
            "List each once. A repeated measurement is a second observed variable.",
        )
    return Schedule(tuple(sorted(steps)), entry.every)


def log_priors(structure: Structure, source: Source) -> dict[str, Expr]:
    """The log prior of each parameter that has one."""
    terms = {}
    scope = Scope(fixed_names(structure), advice="A prior uses parameters and constants.")
    for name, parameter in structure.parameters.items():
        if parameter.prior is not None:
            with source.at("parameters", name, "prior"):
                distribution, arguments = scope.distribution(parse_expression(parameter.prior))
                terms[name] = log_prior(distribution, symbol(name), arguments)
    return terms
