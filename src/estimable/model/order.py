"""The order in which the equations of one step are worked out."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from estimable.errors import ModelError
from estimable.model.system import Equation
from estimable.symbolic.expression import Expr


def uses(values: Iterable[Expr]) -> set[str]:
    """The names that these expressions use at [t]."""
    return {leaf.value[0] for value in values for leaf in value.symbols if leaf.value[1] == 0}


def names_in(values: Iterable[Expr]) -> set[str]:
    """Those at any step, and parameters and constants too."""
    return {leaf.value[0] for value in values for leaf in value.symbols}


def in_order(equations: Iterable[Equation]) -> tuple[Equation, ...]:
    """Each equation after those it uses at [t], and otherwise as given."""
    by_name = {equation.name: equation for equation in equations}
    position = {name: index for index, name in enumerate(by_name)}
    needs = {
        name: sorted(uses(equation.symbols) & by_name.keys(), key=position.__getitem__)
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
