"""One experiment as a system without noise, whose outputs fix the distribution of its data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from estimable.diagnosis.structure.elementary import (
    ARITHMETIC,
    elementary,
    peeled,
    unguarded,
    without_squared_roots,
)
from estimable.model.system import symbols_of
from estimable.symbolic.derivative import is_affine
from estimable.symbolic.expression import Expr, Operand, number, substitute, walk


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Any symbol that is neither a state nor a parameter is an input, which may take any values."""

    rates: Mapping[Expr, Expr]  # each state's derivative or, in discrete time, its next value
    starts: Mapping[Expr, Expr]
    outputs: tuple[Expr, ...]
    continuous: bool
    # What measuring each hidden variable would add to the outputs.
    hidden: Mapping[str, tuple[Expr, ...]] = field(default_factory=dict)
    faithful: bool = True  # False where the outputs may say more than the data can
    opening: Dynamics | None = None  # a part of the experiment that says no more than the data

    def mapped(self, change: Callable[[list[Expr]], list[Expr]]) -> Dynamics:
        """With all formulas changed at once."""
        groups = [self.rates.values(), self.starts.values(), self.outputs, *self.hidden.values()]
        changed = iter(change([formula for group in groups for formula in group]))
        rates, starts, outputs, *hidden = [tuple(next(changed) for _ in group) for group in groups]
        return replace(
            self,
            rates=dict(zip(self.rates, rates, strict=True)),
            starts=dict(zip(self.starts, starts, strict=True)),
            outputs=outputs,
            hidden=dict(zip(self.hidden, hidden, strict=True)),
        )

    def holding(self, values: Mapping[Expr, Operand]) -> Dynamics:
        """With values in place of these symbols."""
        meanings = {name: number(value) for name, value in values.items()}
        return self.mapped(lambda formulas: substitute(formulas, meanings))

    def seen_through(self, outputs: Iterable[Expr], parameters: Iterable[Expr]) -> Dynamics:
        """Only these outputs and the states that bear on them, in elementary operations."""
        outputs = tuple(dict.fromkeys(map(peeled, without_squared_roots(unguarded(outputs)))))
        used = symbols_of(outputs)
        while more := symbols_of(self.rates[x] for x in used & self.rates.keys()) - used:
            used |= more
        rates = {state: rate for state, rate in self.rates.items() if state in used}
        starts = {state: self.starts[state] for state in rates}
        # A clock is known, so a switch in it is no kink.
        clocks = {x for x in rates if rates[x].symbols <= {x} and not starts[x].symbols}
        unknown = frozenset([*parameters, *rates.keys() - clocks])
        same = [self.faithful]

        def rewritten(formulas: list[Expr]) -> list[Expr]:
            formulas, unchanged = elementary(without_squared_roots(unguarded(formulas)), unknown)
            same.append(unchanged)
            return formulas

        seen = Dynamics(rates, starts, outputs, self.continuous).mapped(rewritten)
        return replace(seen, faithful=all(same))

    @property
    def symbols(self) -> frozenset[Expr]:
        return symbols_of([*self.rates.values(), *self.starts.values(), *self.outputs])

    def degree(self, orders: int, function_degree: int) -> int:
        """A bound on the degree of the outputs' first coefficients, and of their derivatives."""
        degrees: dict[Expr, int] = {}
        for node in walk([*self.rates.values(), *self.starts.values(), *self.outputs]):
            inner = sum(degrees[arg] for arg in node.args)
            if node.op in ARITHMETIC or not node.args:
                degrees[node] = inner + (node.op == "symbol")
            else:
                degrees[node] = function_degree * (2 * inner + 1)
        step, start, output = (
            1 + sum(degrees[formula] for formula in formulas)
            for formulas in (self.rates.values(), self.starts.values(), self.outputs)
        )
        # Differentiating or applying a linear map adds to a degree; composing multiplies it.
        adds = self.continuous or is_affine(self.rates.values(), self.rates)
        return 2 * start * output * (2 * (orders + 1) * step if adds else step**orders)
