"""From the lines of `equations` to a whole structure."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from graphlib import CycleError, TopologicalSorter

from estimable.errors import ModelError, Place
from estimable.limits import MAX_EQUATIONS
from estimable.model.inputs import CLOCK, with_clock
from estimable.model.lags import STATIONARY, Start, start_noise, with_lags
from estimable.model.odes import TIME, integrated, uses
from estimable.model.source import Source, located
from estimable.model.structure import STEP, Distribution, Draw, Equation, Structure
from estimable.readers.declarations import declare, fixed_names, kinds_of_names, require_new
from estimable.readers.formulas.syntax import Statement, is_blank, parse_statement
from estimable.readers.formulas.translate import Scope
from estimable.readers.schema import Keys, example, misplaced
from estimable.spelling import declared, plain, suggestion
from estimable.symbolic.expression import Expr, number, symbol

Line = tuple[Statement, Place]


def build(keys: Keys, source: Source) -> Structure:
    kinds = kinds_of_names(keys, source)
    lines = _lines(keys, kinds, source)
    structure = declare(keys, source, lines)
    changing = [*lines, *keys.noise, *keys.inputs]
    fixed = {name: value for name, value in fixed_names(structure).items() if name not in changing}

    continuous = any(statement.kind == "d/dt" for statement, _ in lines.values())
    if continuous:
        fixed.setdefault("dt", symbol("dt", 0) if "dt" in changing else number(1))
    now = {name: symbol(name, 0) for name in changing}
    advice = "Declare it in [parameters], [constants], [inputs] or noise, or give it an equation."
    between = Scope({"time": TIME, **fixed, **now, "t": STEP}, now, advice=advice)
    at_steps = Scope(
        {
            name: value
            for name, value in between.bare.items()
            if name not in lines and value is not TIME
        },
        now,
        {"time": "It exists only in d(name)/dt. Use t, or make time an input."},
        advice,
    )

    noise = [*keys.noise, *map(own_noise, lines)]
    equations, rates = [], []
    for name, (statement, place) in lines.items():
        with located(place):
            if statement.kind == "d/dt":
                rates.append(Equation(name, between.translate(statement.right), place=place))
            elif statement.kind == "~":
                equations.append(drawn(name, *at_steps.distribution(statement.right), place))
            else:
                equations.append(Equation(name, at_steps.translate(statement.right), place=place))
    if continuous:
        equations += integrated(rates, in_order(equations), noise, fixed["dt"], structure.inputs)
    if CLOCK in uses(equation.value for equation in equations):
        structure = replace(structure, inputs=with_clock(structure.inputs))

    starts = _starts(keys, fixed, changing, source)
    structure = replace(
        structure,
        equations=in_order(equations),
        noise=tuple(noise),
        continuous=continuous,
        observed=tuple(declared(name, lines) or name for name in keys.observed),
        times={declared(name, lines) or name: times for name, times in structure.times.items()},
    )
    structure = with_lags(structure, starts, source)
    _require_no_stray_key(keys, structure, source)
    return structure


def own_noise(name: str) -> str:
    """The name of the noise behind `name[t] ~ ...`."""
    return f"~{name}"


def drawn(
    name: str, distribution: Distribution, arguments: Sequence[Expr], place: Place
) -> Equation:
    """The equation of `name[t] ~ distribution(*arguments)`, whose noise is `own_noise(name)`."""
    noise = own_noise(name)
    draw = Draw(distribution, tuple(arguments), noise) if distribution.log_density else None
    return Equation(name, distribution.sample(symbol(noise, 0), *arguments), draw, place)


def in_order(equations: Iterable[Equation]) -> tuple[Equation, ...]:
    """Each equation after those it uses at [t], and otherwise as given."""
    by_name = {equation.name: equation for equation in equations}
    position = {name: index for index, name in enumerate(by_name)}
    needs = {
        name: sorted(uses([equation.value]) & by_name.keys(), key=position.__getitem__)
        for name, equation in by_name.items()
    }
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        chain = " needs ".join(f"{name}[t]" for name in cycle)
        raise ModelError(
            f"The equations form a cycle within one step: {chain}.",
            f"Use an earlier step on the right side, such as {cycle[1]}[t-1].",
            by_name[cycle[0]].place,
        ) from None
    ordered: list[Equation] = []
    ready: set[str] = set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        name = min(ready, key=position.__getitem__)
        ready.remove(name)
        sorter.done(name)
        ordered.append(by_name[name])
    return tuple(ordered)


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
    keys: Keys, fixed: Mapping[str, Expr], changing: Collection[str], source: Source
) -> dict[str, Start]:
    only = "A start uses only parameters, constants and noise."
    barred = dict.fromkeys([*changing, "t"], only)

    @cache
    def scope(lag: int) -> Scope:
        draws = {noise: start_noise(noise, lag) for noise in keys.noise}
        return Scope({**fixed, **draws}, (), barred, only)

    starts: dict[str, Start] = {}
    for written, texts in keys.initial.items():
        with source.at("initial", written):
            name = declared(written, changing)
            if name is None:
                fix = misplaced(written) or suggestion(written, changing, example("initial"))
                raise ModelError(f"'{written}' is not a variable, so it has no start.", fix)
            if [plain(text).strip().lower() for text in texts] == [
                STATIONARY
            ] and STATIONARY not in fixed:
                starts[name] = STATIONARY
            else:
                starts[name] = [scope(lag).parse(text) for lag, text in enumerate(texts, start=1)]
    return starts


def _require_no_stray_key(keys: Keys, structure: Structure, source: Source) -> None:
    """`T = 50` added at the end of a file lands in its last table, where it would do nothing."""
    values = [*(equation.value for equation in structure.equations), *structure.initial.values()]
    used = {leaf for value in [*values, *structure.derived.values()] for leaf in value.symbols}
    for table in ("parameters", "constants", "derived", "inputs"):
        for name in getattr(keys, table).keys() & {"T", "series"}:
            is_used = {symbol(name), symbol(name, 0)} & used
            if not is_used and (table != "derived" or not structure.derived[name].symbols):
                cause = f"'{name}' stands in [{table}], and no equation uses it."
                raise ModelError(cause, misplaced(name), source.place(table, name))
