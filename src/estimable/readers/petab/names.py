"""What each identifier of a problem becomes: a parameter, a constant, a state or a formula."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from estimable.errors import ModelError
from estimable.model.parameter import Parameter
from estimable.model.source import located
from estimable.model.system import TIME
from estimable.readers.petab.formulas import named
from estimable.readers.petab.protocols import Protocol, Setting
from estimable.readers.petab.sbml import Network
from estimable.spelling import suggestion
from estimable.symbolic.expression import ZERO, Expr, number, substitute, symbol

_RESERVED = ("t", "dt")  # the number and the length of a step


def own(name: str) -> str:
    return f"{name}_" if name in _RESERVED else name


def at_start(name: str) -> str:
    """The constant that holds the start of a state, or of time, where the experiments set it."""
    return f"{name}(0)"


class Names:
    """`targets` are the constants that conditions or measurements set."""

    def __init__(
        self,
        network: Network,
        table: Mapping[str, Parameter | float],
        aliases: Mapping[str, str],
        placeholders: Collection[str],
    ) -> None:
        self.network, self.aliases = network, aliases
        self.parameters = {n: p for n, p in table.items() if isinstance(p, Parameter)}
        known = {n: number(p) for n, p in table.items() if not isinstance(p, Parameter)}
        self.initial: dict[str, Expr | None] = {**network.initial, **known, at_start("time"): ZERO}
        self.rates, self.placeholders = dict(network.rates), frozenset(placeholders)
        self.targets = set(placeholders)
        self.used: set[str] = set()  # the constants that some formula has needed
        self._meanings: dict[tuple[str, bool], Expr | None] = {}

    def adopt(self, protocols: Sequence[Protocol], restarts: bool) -> list[Protocol]:
        """Sort out what the conditions set. In the result, first periods set only constants.

        If a period `restarts`, initial assignments of parameters are worked out anew.
        """
        periods = [period for each in protocols for period in each.periods]
        for name, setting in (item for period in periods for item in period.settings.items()):
            if name in self.parameters or name in self.network.rules:
                reason = "is estimated" if name in self.parameters else "follows a rule"
                raise setting.row.fault(f"'{name}' {reason}, so a condition cannot set it.")
            self.targets.add(name)
        self.targets.add(at_start("time"))
        later = [
            item for each in protocols for p in each.periods[1:] for item in p.settings.items()
        ]
        while not restarts and (moving := self._moving(later)):
            self.rates |= dict.fromkeys(moving, ZERO)
            self._meanings.clear()
        firsts = [dict(each.periods[0].settings) for each in protocols]
        for name in [name for name in self.rates if name in self.targets]:
            self.targets.remove(name)
            if any(name in first for first in firsts):
                self.initial[start := at_start(name)] = self.initial.get(name)
                self.initial[name] = named(start)
                self.targets.add(start)
                for first in (first for first in firsts if name in first):
                    first[start] = first.pop(name)
        for name in self.targets - {name for name, _ in later}:
            values = {first[name].value if name in first else None for first in firsts}
            if len(values) == 1 and (value := values.pop()) and not (restarts and later):
                self._share(name, value, firsts)
        self._meanings.clear()
        return [
            replace(each, periods=[each.periods[0]._replace(settings=first), *each.periods[1:]])
            for each, first in zip(protocols, firsts, strict=True)
        ]

    def _share(self, name: str, value: Expr, firsts: list[dict[str, Setting]]) -> None:
        """A number that all experiments agree on is the model's own, which users may change."""
        if value.op == "number" and name in self.initial:
            self.initial[name] = value
            self.targets.remove(name)
            for first in firsts:
                del first[name]

    def _moving(self, later: Sequence[tuple[str, Setting]]) -> list[str]:
        """Constants that must be states, since their values depend on the past."""
        found, changed = [], {symbol(own(name)) for name, _ in later}
        for name, setting in later:
            with located(setting.row.place):
                leaves = self.resolved(setting.value).symbols
            found += [name] * any(leaf.value[1] is not None for leaf in leaves)
        for name, value in self.initial.items():
            if value and value.symbols and name not in {*self.targets, *self.network.rules}:
                found += [name] * bool(self.meaning(name).symbols & changed)
        return [name for name in found if name not in self.rates]

    def resolved(self, formula: Expr, starting: bool = False) -> Expr:
        """In the system's symbols. When `starting`, states and time have their first values."""
        names = sorted(leaf.value[0] for leaf in formula.symbols if leaf is not TIME)
        meanings = {named(name): self.meaning(name, starting) for name in names}
        if starting and TIME in formula.symbols:
            meanings[TIME] = self.meaning(at_start("time"))
        return substitute([formula], meanings)[0]

    def meaning(self, name: str, starting: bool = False) -> Expr:
        if (name, starting) not in self._meanings:
            self._meanings[name, starting] = None
            self._meanings[name, starting] = self._meaning(name, starting)
        if (meaning := self._meanings[name, starting]) is None:
            raise ModelError(f"'{name}' is defined in terms of itself.")
        return meaning

    def default(self, name: str) -> Expr:
        """The value that the model or the parameter table gives."""
        if (value := self.initial.get(name)) is None:
            written = name.removesuffix(at_start(""))
            fix = "Give it one in the model, in the parameter table or in each condition."
            raise ModelError(f"'{written}' has no value.", fix)
        return self.resolved(value, starting=True)

    def _meaning(self, name: str, starting: bool) -> Expr:
        rules, value = self.network.rules, self.initial.get(name)
        if name in self.aliases:
            return self.meaning(self.aliases[name], starting)
        if name in self.parameters:
            return symbol(own(name))
        if name in rules:
            with located(self.network.places[name]):
                return self.resolved(rules[name], starting)
        if name in self.rates and not starting:
            return symbol(own(name), 0)
        if name not in self.rates and (name in self.targets or (value and value.op == "number")):
            self.used.add(name)
            return symbol(own(name))
        if name in self.initial:
            return self.default(name)
        if (state := name.removeprefix("rateOf(").removesuffix(")")) != name:
            if state in rules:
                raise ModelError(f"rateOf({state}) is not supported, since a rule assigns it.")
            return self.resolved(self.rates.get(state, ZERO), starting)
        if name in ("time", "t"):
            return self.resolved(TIME, starting)
        known, fix = [*self.initial, *self.parameters], "Add it to the parameter table."
        raise ModelError(f"Unknown name '{name}'.", suggestion(name, known, fix))
