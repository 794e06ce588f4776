"""Linear algebra modulo a prime, on arrays of Python's integers, which cannot overflow."""

from collections.abc import Iterable
from random import Random

import numpy as np
from numpy.typing import NDArray

type Residues = NDArray[np.object_]

# A random number of 90 bits that passes Fermat's test is composite less than once in 1e9 times
# (Kim and Pomerance, 1989), and each further base makes that far rarer.
_FERMAT_BASES = (2, 3, 5, 7, 11, 13)


def random_prime(bits: int, random: Random) -> int:
    """A prime that is 5 modulo 8, so that 2^((p - 1) / 4) is a square root of -1."""
    while True:
        candidate = (1 << bits - 1) | random.getrandbits(bits - 4) << 3 | 5
        if all(pow(base, candidate - 1, candidate) == 1 for base in _FERMAT_BASES):
            return candidate


def zeros(*shape: int) -> Residues:
    return np.zeros(shape, dtype=object)


def identity(size: int) -> Residues:
    return np.eye(size, dtype=int).astype(object)


class Span:
    """The span of the rows added so far, in reduced echelon form."""

    def __init__(self, width: int, prime: int, rows: Iterable[Residues] = ()) -> None:
        self.prime = prime
        self.basis = zeros(0, width)
        self.pivots: list[int] = []
        self.add(rows)

    @property
    def rank(self) -> int:
        return len(self.pivots)

    def copy(self) -> Span:
        other = Span(0, self.prime)
        other.basis, other.pivots = self.basis.copy(), self.pivots.copy()
        return other

    def remainder(self, row: Residues) -> Residues:
        """The part of a row that lies outside the span."""
        weights = row[self.pivots]
        used = weights.nonzero()[0]
        return (row - weights[used] @ self.basis[used]) % self.prime

    def add(self, rows: Iterable[Residues]) -> int:
        """Returns by how much the rank grew."""
        before = self.rank
        for row in rows:
            row = self.remainder(row)
            if len(columns := row.nonzero()[0]):
                pivot = int(columns[0])
                row = row * pow(row[pivot], -1, self.prime) % self.prime
                block = np.ix_(self.basis[:, pivot].nonzero()[0], columns)
                change = np.outer(self.basis[block[0], pivot], row[columns])
                self.basis[block] = (self.basis[block] - change) % self.prime
                self.basis = np.vstack([self.basis, row])
                self.pivots.append(pivot)
        return self.rank - before

    def kernel(self) -> Residues:
        """Rows that span the vectors orthogonal to the span."""
        width = self.basis.shape[1]
        free = [column for column in range(width) if column not in self.pivots]
        kernel = identity(width)[free]
        kernel[:, self.pivots] = -self.basis[:, free].T % self.prime
        return kernel
