"""Room for a verdict at a value that lies on the wall of a box that only confines fits."""

from dataclasses import replace

from estimable.diagnosis.fit_setup import FitSetup
from estimable.estimation.space import Space
from estimable.model.parameter import Parameter
from estimable.model.structure import Structure

ROOM = 0.5  # share of a value by which it must be free to move, for a ridge to show its shape
ROOM_AT_ZERO = 0.01  # share of the box, or of 1 if that is less


def with_room(structure: Structure) -> Structure:
    if not structure.system.boxed:
        return structure
    wider = {name: _widened(each) for name, each in structure.parameters.items()}
    return structure if wider == structure.parameters else replace(structure, parameters=wider)


def within_box(setup: FitSetup, structure: Structure) -> FitSetup:
    """Twins are held in coordinates that depend on the bounds, so they do not carry over."""
    rivals = setup.rivals.reshape(-1, len(structure.parameters))
    return replace(setup, twins=(), rivals=rivals[Space(structure).allows(rivals)])


def _widened(parameter: Parameter) -> Parameter:
    value, lower, upper = parameter.value, parameter.lower, parameter.upper
    room = ROOM * abs(value) or ROOM_AT_ZERO * min(upper - lower, 1.0)
    return replace(parameter, lower=min(lower, value - room), upper=max(upper, value + room))
