"""What one step of a model with discrete draws must remember for the next.

The past matters through two kinds of carry. A *counted* one depends on the draws alone, so its
values can be listed once: they are the states of a Markov chain. A *valued* one, such as a regime's
mean at the last step, depends on parameters or data too. It has one value for each state of the
chain, which gets further counted carries, its *keys*, until that is so.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from estimable.likelihood.kernel import is_data
from estimable.likelihood.step import Carry, reached, split_carries, unknown
from estimable.model.masses import equal
from estimable.symbolic.expression import ONE, ZERO, Expr, substitute, walk
from estimable.symbolic.special import require

CONDITIONS = ("less", "less_equal", "equal")


@dataclass(frozen=True)
class Factor:
    """The density of an observation, or the chance of each value of a `draw`."""

    log: Expr
    vanishing: Expr = ZERO  # stands for the density where that is zero
    draw: Expr | None = None
    least: int = 0
    most: Expr | None = None
    chance: Expr | None = None  # the density itself, where that takes no logarithm

    @property
    def roots(self) -> list[Expr]:
        return [self.log, self.vanishing, self.most or ZERO, self.chance or ZERO]

    def rewritten(self, replacements: dict[Expr, Expr]) -> Factor:
        log, small, most, chance = substitute(self.roots, replacements)
        return Factor(log, small, self.draw, self.least, self.most and most, self.chance and chance)


@dataclass
class Endless(Exception):
    """No finite memory determines this carry."""

    carry: Expr


def following(carry: Expr) -> Expr:
    """A counted carry's value after the step."""
    return unknown("following", carry)


def atoms(roots: Iterable[Expr], listed: Iterable[Expr]) -> list[Expr]:
    """The largest parts of these expressions that depend on the `listed` symbols alone."""
    listed = frozenset(listed)

    def is_atom(node: Expr) -> bool:
        return node.symbols <= listed and node.op != "block"

    return [n for n in walk(roots, into=lambda n: not is_atom(n)) if is_atom(n) and n.symbols]


class Chain:
    """Sorts the carries, and adds to the `draws` of a step and to the counted carries as needed."""

    def __init__(self, carries: list[Carry], opening: list[Expr], draws: list[Factor]) -> None:
        self.draws, self._opening = list(draws), opening
        self.known, self._latent = split_carries(carries, [*opening, *self._drawn])
        self._latent = [self._with_data_drawn(carry) for carry in self._latent]
        self.counted = {carry.symbol: carry for carry in self._latent}
        while impure := [
            carry
            for carry in self.counted.values()
            if not (carry.start.symbols | carry.next.symbols) <= {*self.listed, *opening}
        ]:
            del self.counted[impure[0].symbol]
        self._valued = {c.symbol: c for c in self._latent if c.symbol not in self.counted}
        self.keys: dict[Expr, frozenset[Expr]] = {}
        self.valued = [self._with_keys(carry) for carry in self._valued.values()]

    @property
    def listed(self) -> set[Expr]:
        """The symbols whose values are listed within a step."""
        return {*self.counted, *self._drawn}

    @property
    def _drawn(self) -> list[Expr]:
        return [factor.draw for factor in self.draws if factor.draw]

    def _moves(self, carry: Expr) -> bool:
        return not reached([carry], self._latent).isdisjoint(self._drawn)

    def _with_data_drawn(self, carry: Carry) -> Carry:
        """In a count such as N[t-1] + births[t] - catch[t], the catch is a draw that is certain."""
        if carry.symbol not in reached([carry.next], self._latent) or not self._moves(carry.symbol):
            return carry
        known = {leaf for leaf in carry.next.symbols if is_data(leaf)}
        known |= {c.symbol for c in self.known if all(map(is_data, c.next.symbols))}
        certain = {part: unknown("certain", part) for part in atoms([carry.next], known)}
        for part, draw in certain.items():
            if draw not in self._drawn:
                most = ONE if part.op in CONDITIONS else None
                self.draws.insert(0, Factor(require(equal(draw, part)), ZERO, draw, 0, most))
        return replace(carry, next=substitute([carry.next], certain)[0])

    def _with_keys(self, carry: Carry) -> Carry:
        self._find_keys(carry.symbol, ())
        kept = {draw: self._kept(draw) for draw in self._opening if draw in carry.start.symbols}
        later = {part: following(self._key(part)) for part in self._parts(carry.next)}
        return Carry(
            carry.symbol, substitute([carry.start], kept)[0], substitute([carry.next], later)[0]
        )

    def _find_keys(self, carry: Expr, within: tuple[Expr, ...]) -> frozenset[Expr]:
        if carry in within:
            raise Endless(carry)
        if carry not in self.keys:
            sources, next_ = reached([carry], self._latent), self._valued[carry].next
            if self._moves(carry):
                keys = [self._key(part) for part in self._parts(next_)]
                for other in (other for other in self._valued if other in next_.symbols):
                    earlier = self._find_keys(other, (*within, carry))
                    keys += map(self._key, sorted(earlier, key=repr))
                sources = self._valued[carry].start.symbols
            else:
                keys = []
            keys += [self._kept(draw) for draw in self._opening if draw in sources]
            self.keys[carry] = frozenset(keys)
        return self.keys[carry]

    def _parts(self, value: Expr) -> list[Expr]:
        """What must be remembered of the listed symbols, to compute this value after the step."""
        frozen = {symbol for symbol, carry in self.counted.items() if carry.next is symbol}
        return [
            each
            for part in atoms([value], self.listed)
            for each in (sorted(part.symbols, key=repr) if part.symbols <= frozen else [part])
        ]

    def _key(self, value: Expr) -> Expr:
        """A counted carry that holds this value at the next step."""
        if value in self.counted and self.counted[value].next is value:
            return value
        key = unknown("key", value)
        self.counted.setdefault(key, Carry(key, ZERO, value))
        return key

    def _kept(self, draw: Expr) -> Expr:
        """A counted carry that holds a draw of the start for good."""
        kept = unknown("kept", draw)
        self.counted.setdefault(kept, Carry(kept, draw, kept))
        return kept
