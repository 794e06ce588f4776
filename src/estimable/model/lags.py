"""What one step hands to the next, and its values before the first step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from estimable.errors import ModelError, Place
from estimable.limits import MAX_CARRIED, MAX_JOINT
from estimable.model.source import Source
from estimable.model.stationary import finite_start, stationary_start
from estimable.model.structure import Structure
from estimable.model.system import DIFFUSE, STATIONARY, Equation, Start, start_noise, symbols_of
from estimable.symbolic.expression import ZERO, Expr, symbol


def with_lags(structure: Structure, starts: Mapping[str, Start]) -> Structure:
    """The structure with its `initial` and `initial_noise`, and without noise that no step uses.

    Noise and inputs that its equations lag become internal variables.
    """
    source, depths = structure.system.source, _depths(structure.equations)
    if sum(depth for depth, _ in depths.values()) > MAX_CARRIED:
        cause = f"The lags add up to more than the limit of {MAX_CARRIED:,}."
        raise ModelError(cause, place=source.place("equations"))
    carriers = {
        name: f"({name})" for name in (*structure.noise, *structure.inputs) if name in depths
    }
    equations = _with_carriers(structure.equations, carriers, depths)
    used = {leaf for equation in equations for leaf in equation.value.symbols}
    noise = tuple(name for name in structure.noise if symbol(name, 0) in used)

    initial: dict[Expr, Expr] = {}
    stationary: list[Expr] = []
    diffuse: list[Expr] = []
    for name, (depth, place) in depths.items():
        carrier, start = carriers.get(name, name), starts.get(name)
        lags = [symbol(carrier, lag) for lag in range(1, depth + 1)]
        if name in noise and start in (None, STATIONARY):
            initial |= {leaf: start_noise(carrier, leaf.value[1]) for leaf in lags}
        elif start == DIFFUSE:
            diffuse += lags
            initial |= dict.fromkeys(lags, ZERO)
        elif isinstance(start, str):
            stationary += lags
        else:
            _require_enough(name, depth, start, place, source)
            initial |= dict(zip(lags, start or (), strict=False))
    if stationary:
        with source.at("initial", stationary[0].value[0]):
            if len(stationary) > MAX_JOINT:
                raise ModelError(f"More values are stationary than the limit of {MAX_JOINT}.")
            finite, picks = finite_start(equations, noise, stationary, initial)
            linear = [lag for lag in stationary if lag not in finite]
            joint = stationary_start(equations, noise, linear, initial)[0] | finite
        structure = replace(structure, start_draws={**structure.start_draws, **picks})
        for name in noise:
            if symbol(carriers.get(name, name), 1) in joint and isinstance(starts.get(name), list):
                raise ModelError(
                    f"'{name}' drives a stationary start, so its earlier values cannot be given.",
                    "Remove this entry.",
                    source.place("initial", name),
                )
        initial |= joint
    draws = [leaf for leaf in symbols_of(initial.values()) if isinstance(leaf.value[1], tuple)]
    return replace(
        structure,
        equations=equations,
        noise=noise,
        initial=initial,
        initial_noise=tuple(sorted(draws, key=repr)),
        diffuse=tuple(diffuse),
    )


def _depths(equations: Sequence[Equation]) -> dict[str, tuple[int, Place]]:
    """The largest lag of each name, and where it stands."""
    depths: dict[str, tuple[int, Place]] = {}
    for equation in equations:
        for name, lag in sorted(leaf.value for leaf in equation.symbols if leaf.value[1]):
            if name not in depths or lag > depths[name][0]:
                depths[name] = lag, equation.place
    return depths


def _with_carriers(
    equations: Sequence[Equation],
    carriers: Mapping[str, str],
    depths: Mapping[str, tuple[int, Place]],
) -> tuple[Equation, ...]:
    renamed = {
        symbol(name, lag): symbol(carrier, lag)
        for name, carrier in carriers.items()
        for lag in range(1, depths[name][0] + 1)
    }
    result = [equation.substituted(renamed) for equation in equations]
    for name, carrier in carriers.items():
        result.append(Equation(carrier, symbol(name, 0), place=depths[name][1], internal=True))
    return tuple(result)


def _require_enough(
    name: str, depth: int, start: Sequence[Expr] | None, place: Place, source: Source
) -> None:
    zeros = "0" if depth == 1 else f"[{', '.join(['0'] * min(depth, 4))}{', ...' * (depth > 4)}]"
    if start is None:
        raise ModelError(
            f"'{name}' has no initial value, but the first step needs its earlier value.",
            f'Add it under [initial]: {name} = {zeros} if it is known, or a formula in "quotes" of '
            "parameters (unknown) and noise (random).",
            place,
        )
    if len(start) < depth:
        raise ModelError(
            f"{name}[t-{depth}] needs {depth} initial values, but '{name}' has {len(start)}.",
            f"List the values at t = 0, -1, ...: {name} = {zeros}.",
            source.place("initial", name),
        )
