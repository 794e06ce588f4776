"""Sudden changes of the states, each made when its trigger turns from false to true."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from estimable.symbolic.expression import ONE, Expr, substitute, where


class Event(NamedTuple):
    trigger: Expr  # 1 or 0
    values: Mapping[Expr, Expr]  # of the states that change
    in_turn: bool = False  # whether it sees what other events at the same moment have done

    def substituted(self, replacements: Mapping[Expr, Expr]) -> Event:
        trigger, *values = substitute([self.trigger, *self.values.values()], replacements)
        states = substitute(self.values, replacements)
        return Event(trigger, dict(zip(states, values, strict=True)), self.in_turn)


def fired(
    events: Sequence[Event],
    states: Mapping[Expr, Expr],
    were_true: Sequence[Expr],
    allowed: Expr = ONE,
) -> list[Expr]:
    """The states once the events that are due have acted, if that is `allowed` now."""
    triggers = [event.trigger for event in events]
    changed = {state for event in events for state in event.values}
    cascades = any(trigger.symbols & changed for trigger in triggers)
    now = dict(states)
    for _ in events if cascades else events[:1]:
        before, are_true = now, substitute(triggers, now)
        for event, is_true, was_true in zip(events, are_true, were_true, strict=True):
            values = substitute(event.values.values(), now if event.in_turn else before)
            due = allowed * (was_true < is_true)
            new = zip(event.values, values, strict=True)
            now = now | {state: where(due, value, now[state]) for state, value in new}
        were_true = are_true
    return list(now.values())
