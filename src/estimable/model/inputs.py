"""The clock that uneven steps imply."""

from collections.abc import Mapping

import numpy as np

from estimable.arrays import Floats

# The internal input that holds the continuous time at the start of each step. Like every internal
# name, it is one that no user can write.
CLOCK = "(clock)"


def with_clock(inputs: Mapping[str, Floats]) -> dict[str, Floats]:
    """The inputs and `CLOCK`, summed from the input `dt`."""
    ends = np.cumsum(inputs["dt"], axis=-1)
    starts = np.concatenate([np.zeros_like(ends[..., :1]), ends[..., :-1]], axis=-1)
    return {**inputs, CLOCK: starts}
