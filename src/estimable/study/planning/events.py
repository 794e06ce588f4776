"""The last step at which the equations announce something new, read from how they use t."""

import numpy as np

from estimable.arrays import Floats
from estimable.model.structure import Structure
from estimable.model.system import STEP, TIME
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import Expr, substitute, symbol, walk
from estimable.symbolic.operations import OPERATIONS

_RECURRING = 50  # a formula that turns more often than this repeats itself
_CYCLE = 4  # turns, which show all that such a formula does
_ROUNDING = 1e-12  # of a formula's value
_NEGLIGIBLE = 1e-9  # of its sharpest turn


def last_event(structure: Structure, largest: int) -> int:
    """Up to `largest`, the last jump, kink or bump of any part of a formula that is known in t."""
    values = {symbol(name): np.float64(value) for name, value in structure.constants.items()}
    values |= {symbol(name): np.float64(p.value) for name, p in structure.parameters.items()}
    known = {STEP, *values}
    clock = {TIME: STEP * (symbol("dt") if symbol("dt") in known else 1)}
    helpers: dict[Expr, Expr] = {}
    roots = []
    for equation in structure.equations:
        written = equation.draw.arguments if equation.draw else [equation.rate or equation.value]
        roots += (parts := substitute(written, clock | helpers))
        if not (equation.draw or equation.rate) and parts[0].symbols <= known:
            helpers[symbol(equation.name, 0)] = parts[0]
    roots = substitute(roots, helpers)  # a rate may use a helper that comes after it
    timed = (n for n in walk(roots) if n.op in OPERATIONS and {STEP} <= n.symbols <= known)
    steps = np.arange(1.0, largest + 4)
    turns = (_last_turn(evaluate([node], {**values, STEP: steps})[0]) for node in timed)
    return min(max(turns, default=0), largest)


def _last_turn(values: Floats) -> int:
    """Jumps, kinks and bumps are all peaks in the size of the second difference."""
    with np.errstate(all="ignore"):
        bends = np.abs(np.diff(values, 2))
    bends[bends <= _ROUNDING * np.abs(values[1:-1])] = 0
    bends = np.where(np.isfinite(bends), bends, np.nan)  # so that an overflow is no peak
    middle, least = bends[1:-1], _NEGLIGIBLE * np.fmax.reduce(bends, initial=0)
    peaks = np.flatnonzero((middle > np.maximum(bends[:-2], least)) & (middle >= bends[2:])) + 3
    return int(peaks[_CYCLE] if len(peaks) > _RECURRING else peaks.max(initial=0))
