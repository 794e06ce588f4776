"""Count the work that stiff solves take, which no look at the equations can tell."""

from collections.abc import Callable
from contextvars import ContextVar

# One implicit step of one lane with its tangents, as a share of the calls that any step makes.
_LANE, _STATES_CUBED = 0.02, 4e-5

_TALLY: ContextVar[list[float] | None] = ContextVar("tally", default=None)


def count_step(lanes: int, states: int) -> None:
    if (tally := _TALLY.get()) is not None:
        tally.append(1 + lanes * (_LANE + _STATES_CUBED * states**3))


def effort_of(task: Callable[[], object]) -> float:
    """In implicit steps of a small system, each of which takes a millisecond or two."""
    with _TALLY.set(tally := list[float]()):
        task()
    return sum(tally)
