"""From the lines of `equations`, and the tables that belong to them, to a system."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from estimable.errors import ModelError, Place
from estimable.limits import MAX_EQUATIONS
from estimable.model.source import Source, located
from estimable.model.system import (
    DIFFUSE,
    DURATION,
    STATIONARY,
    STEP,
    TIME,
    Equation,
    Start,
    System,
    drawn,
    own_noise,
    start_noise,
    symbols_of,
)
from estimable.readers.declarations import (
    declare,
    fixed_names,
    kinds_of_names,
    require_new,
    with_dosing_and_censoring,
)
from estimable.readers.differentials import drift_and_diffusion, require_no_noise
from estimable.readers.formulas.syntax import (
    Call,
    Name,
    Node,
    Statement,
    children,
    is_blank,
    parse_statement,
)
from estimable.readers.formulas.translate import Scope
from estimable.readers.schema import Keys, example, misplaced
from estimable.spelling import declared, plain, suggestion
from estimable.symbolic.expression import Expr, symbol

type Line = tuple[Statement, Place]

_ADVICE = "Declare it in [parameters], [constants], [inputs] or noise, or give it an equation."


def read_system(keys: Keys, source: Source) -> System:
    lines = _lines(keys, kinds_of_names(keys, source), source)
    system = declare(keys, source, lines)
    kept = {name: symbol(name, 0) for name, (line, _) in lines.items() if line.lasting}
    changing = [*(name for name in lines if name not in kept), *keys.noise, *keys.inputs]
    fixed = {name: value for name, value in fixed_names(system).items() if name not in changing}
    fixed |= kept
    now = {name: symbol(name, 0) for name in changing}
    dt = now.get("dt") or fixed.get("dt") or DURATION

    clock = {"time": TIME, "t": STEP}
    if any(statement.kind in ("d/dt", "d") for statement, _ in lines.values()):
        clock["dt"] = dt
    between = Scope({**clock, **fixed, **now}, now, advice=_ADVICE)
    bare = {
        name: value for name, value in between.bare.items() if name in kept or name not in lines
    }
    at_steps = Scope(bare, now, advice=_ADVICE)

    equations, rates, lasting, diffusions = [], [], [], {}
    for name, (statement, place) in lines.items():
        with located(place):
            if statement.lasting:
                lasting.append(_equation(statement, _once(name, keys, fixed, changing), place))
            elif statement.kind == "d/dt":
                rates.append(Equation(name, between.translate(statement.right), place=place))
                require_no_noise(rates[-1], keys.noise)
            elif statement.kind == "d":
                drift, diffusions[name] = drift_and_diffusion(statement, between, keys.noise)
                rates.append(Equation(name, drift, place=place))
            else:
                equations.append(_equation(statement, at_steps, place))
    _require_own_noise(diffusions, [*equations, *lasting])
    picks = [(n, place) for line, place in lines.values() for n in _picks(line.right)]
    system = replace(
        system,
        observed=tuple(declared(name, lines) or name for name in keys.observed),
        equations=tuple(equations),
        rates=tuple(rates),
        diffusions={name: row for name, row in diffusions.items() if row},
        lasting=tuple(lasting),
        starts=_starts(keys, fixed, changing, kept, source),
        noise=(*keys.noise, *map(own_noise, lines)),
        dt=dt,
        longest=min(picks, key=lambda pick: pick[0], default=None),
    )
    _require_no_stray_key(keys, system, source)
    return with_dosing_and_censoring(system, keys, fixed)


def _equation(statement: Statement, scope: Scope, place: Place) -> Equation:
    if statement.kind == "~":
        distribution, arguments = scope.distribution(statement.right)
        return drawn(statement.name, distribution, arguments, place, statement.lasting)
    return Equation(statement.name, scope.translate(statement.right), place=place)


def _once(name: str, keys: Keys, fixed: Mapping[str, Expr], changing: Collection[str]) -> Scope:
    """What a value that lasts for a series may use."""
    why = f"'{name}' on the left has no index, so it holds for a whole series. Write {name}[t]."
    if any(declared(written, [name]) for written in keys.observed):
        raise ModelError(
            f"'{name}' on the left has no index, but it is observed.", f"Write {name}[t]."
        )
    draws = {noise: start_noise(noise, 1) for noise in keys.noise}
    bare = {**fixed, **draws, **{each: symbol(each, 0) for each in keys.inputs}}
    return Scope(bare, (), dict.fromkeys([*changing, "t", "time"], why), _ADVICE, why)


def _picks(node: Node) -> Iterator[int]:
    """The length of each list in pick(t, ...)."""
    if isinstance(node, Call) and node.name == "pick" and node.arguments[:1] == (Name("t"),):
        yield len(node.arguments) - 1
    for child in children(node):
        yield from _picks(child)


def _lines(keys: Keys, kinds: Mapping[str, str], source: Source) -> dict[str, Line]:
    """The statement that defines each variable."""
    lines: dict[str, Line] = {}
    for index, text in enumerate(keys.equations.split("\n")):
        place = source.equation(index, text)
        with located(place):
            if is_blank(text):
                continue
            statement = parse_statement(text)
            require_new(statement.name, kinds)
            if statement.name in lines:
                first = lines[statement.name][1].line
                raise ModelError(
                    f"'{statement.name}' already has an equation, on line {first}.",
                    "Remove or rename one of the two.",
                )
            if len(lines) == MAX_EQUATIONS:
                raise ModelError(f"There are more equations than the limit of {MAX_EQUATIONS:,}.")
        lines[statement.name] = statement, place
    if not lines:
        raise ModelError(
            "The model has no equations.", example("equations"), source.place("equations")
        )
    return lines


def _starts(
    keys: Keys,
    fixed: Mapping[str, Expr],
    changing: Collection[str],
    kept: Collection[str],
    source: Source,
) -> dict[str, Start]:
    only = "A start uses only parameters, constants, noise and values that last for a series."
    barred = dict.fromkeys([*changing, "t"], only)

    @cache
    def scope(lag: int) -> Scope:
        draws = {noise: start_noise(noise, lag) for noise in keys.noise}
        return Scope({**fixed, **draws}, (), barred, only)

    starts: dict[str, Start] = {}
    for written, texts in keys.initial.items():
        with source.at("initial", written):
            if declared(written, kept):
                cause = f"'{written}' lasts for a series, so it has no start."
                raise ModelError(
                    cause, f"Remove this entry, or write its equation for {written}[t]."
                )
            name = declared(written, changing)
            if name is None:
                fix = misplaced(written) or suggestion(written, changing, example("initial"))
                raise ModelError(f"'{written}' is not a variable, so it has no start.", fix)
            words = [plain(text).strip().lower() for text in texts]
            if words == [STATIONARY] and STATIONARY not in fixed:
                starts[name] = STATIONARY
            elif words == [DIFFUSE] and DIFFUSE not in fixed:
                starts[name] = DIFFUSE
            else:
                starts[name] = [scope(lag).parse(text) for lag, text in enumerate(texts, start=1)]
    return starts


def _require_own_noise(
    diffusions: Mapping[str, Mapping[str, Expr]], others: Collection[Equation]
) -> None:
    driving = {noise for row in diffusions.values() for noise in row}
    for equation in others:
        for noise in sorted(driving & {leaf.value[0] for leaf in equation.symbols}):
            raise ModelError(
                f"'{noise}' drives a stochastic differential equation, and nothing else may.",
                "Use another noise name here.",
                equation.place,
            )


def _require_no_stray_key(keys: Keys, system: System, source: Source) -> None:
    """`T = 50` added at the end of a file lands in its last table, where it would do nothing."""
    starts = [value for own in system.starts.values() if not isinstance(own, str) for value in own]
    used = system.symbols | symbols_of([*starts, *system.derived.values()])
    for table in ("parameters", "constants", "derived", "inputs"):
        for name in getattr(keys, table).keys() & {"T", "series"}:
            is_used = any(leaf.value[0] == name for leaf in used)
            if not is_used and (table != "derived" or not system.derived[name].symbols):
                cause = f"'{name}' stands in [{table}], and no equation uses it."
                raise ModelError(cause, misplaced(name), source.place(table, name))
