"""Read the RMSE that a user wants for each quantity."""

from collections.abc import Mapping

from estimable.errors import SettingsError
from estimable.estimation.space import Space
from estimable.model.structure import Structure
from estimable.results.plan import Target
from estimable.study.names import finite_number, known_name

_FIX = "Write an RMSE like 0.02, or a share of the true value like 10%."


def read_targets(structure: Structure, wanted: Mapping[str, float | str]) -> dict[str, Target]:
    if not isinstance(wanted, Mapping):
        raise SettingsError("The targets must be given by name.", 'For example {"a": 0.02}.')
    space = Space(structure)
    values = [*space.truth, *space.evaluate(structure.derived.values(), space.truth)]
    truth = dict(zip([*structure.parameters, *structure.derived], values, strict=True))
    targets: dict[str, Target] = {}
    for written, value in wanted.items():
        name = known_name(written, truth, "parameter or derived quantity", targets)
        targets[name] = _target(name, value, truth[name])
    return targets


def _target(name: str, written: float | str, truth: float) -> Target:
    relative = isinstance(written, str) and written.rstrip().endswith("%")
    bare = str(written).rstrip()[:-1] if relative else written
    size = finite_number(bare, f"The target of '{name}'", _FIX)
    if size <= 0:
        raise SettingsError(f"The target of '{name}' must be positive, not {written}.", _FIX)
    if not relative:
        return Target(rmse=size)
    if not abs(truth) > 0:
        raise SettingsError(
            f"The true value of '{name}' is {truth:g}, so a share of it is no target.",
            "Give the RMSE in its own units.",
        )
    return Target(rmse=size / 100 * abs(truth), relative=size / 100)
