"""The observable table: what is measured, with its noise and the values that each row gives it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from estimable.model.distributions import DISTRIBUTIONS
from estimable.model.source import located
from estimable.model.system import Equation, drawn, symbols_of
from estimable.readers.petab.formulas import from_text, named
from estimable.readers.petab.names import Names, own
from estimable.readers.petab.sbml import Network
from estimable.readers.petab.tables import Row
from estimable.symbolic.expression import Expr, log, substitute, symbol

_NOISES = {"normal": "Normal", "laplace": "Laplace"}
_LOG_NOISES = {f"log-{name}": f"Log{known}" for name, known in _NOISES.items()}
_LOG_OF_BASE = {"lin": 0.0, "log": 1.0, "log10": math.log(10)}


@dataclass(frozen=True)
class Observable:
    name: str
    row: Row
    distribution: str
    arguments: tuple[Expr, Expr]
    placeholders: dict[str, list[str]]  # by the column of the measurement table that fills them

    @classmethod
    def read(cls, row: Row, version: int, network: Network) -> Observable:
        name = row["observableId"]
        with located(row.place):
            centre, spread = from_text(row["observableFormula"]), from_text(row["noiseFormula"])
        if name not in network.initial:
            (spread,) = substitute([spread], {named(name): centre})
        distribution = row.choice("noiseDistribution", _NOISES | _LOG_NOISES, "normal")
        if factor := row.choice("observableTransformation", _LOG_OF_BASE, "lin"):
            distribution, spread = f"Log{distribution.removeprefix('Log')}", spread * factor
        leaves = symbols_of([centre, spread, *network.rules.values()])
        placeholders = {
            f"{kind}Parameters": _numbered(f"{kind}Parameter", name, leaves)
            if version == 1
            else row.listed(f"{kind}Placeholders")
            for kind in ("observable", "noise")
        }
        centre = log(centre) if distribution.startswith("Log") else centre
        return cls(name, row, distribution, (centre, spread), placeholders)

    def overrides(self, row: Row, names: Names) -> dict[str, Expr]:
        """What one measurement puts in each placeholder."""
        values: dict[str, Expr] = {}
        for column, placeholders in self.placeholders.items():
            if len(texts := row.listed(column)) != len(placeholders):
                raise row.fault(
                    f"'{self.name}' takes {len(placeholders)} {column}, but this row gives "
                    f"{len(texts)}.",
                    f"Its placeholders are: {', '.join(placeholders)}." if placeholders else None,
                )
            with located(row.place):
                formulas = [names.resolved(from_text(text)) for text in texts]
            values |= zip(map(own, placeholders), formulas, strict=True)
        return values

    def equation(self, name: str, names: Names, shared: dict[str, Expr]) -> Equation:
        """`shared` holds the placeholders in which all measurements agree."""
        with located(self.row.place):
            arguments = [names.resolved(argument) for argument in self.arguments]
        arguments = substitute(arguments, {symbol(key): value for key, value in shared.items()})
        return drawn(name, DISTRIBUTIONS[self.distribution], arguments, self.row.place)


def agreed(overrides: Sequence[dict[str, Expr]]) -> dict[str, Expr]:
    return {key: v for key, v in overrides[0].items() if all(o[key] is v for o in overrides)}


def _numbered(prefix: str, name: str, leaves: frozenset[Expr]) -> list[str]:
    """Format 1 knows a placeholder by its name."""
    pattern = re.compile(rf"{prefix}([0-9]{{1,3}})_{re.escape(name)}")
    numbers = [int(match[1]) for leaf in leaves if (match := pattern.fullmatch(leaf.value[0]))]
    return [f"{prefix}{k}_{name}" for k in range(1, max(numbers, default=0) + 1)]
