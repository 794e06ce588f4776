"""Try other values, horizons, inputs and times, to see which of them remove a ridge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.scenario import EXTRA_STEPS, Scenario
from estimable.diagnosis.spectrum import Spectrum, find_spectrum
from estimable.diagnosis.structure.exact import written_system
from estimable.errors import ModelError
from estimable.model.experiment import Measurement
from estimable.model.lowering import lower
from estimable.model.structure import Structure

_MOST_SINGLES = 6  # inputs or variables that are each tried alone
_VARIATION = 0.3  # of an input's size
_SHORTER = (3 - 5**0.5) / 2  # of a step: the golden section is far from every simple fraction


@dataclass(frozen=True)
class Trials:
    scenario: Scenario
    used: Divergence  # whose likelihood found the ridge
    rank: int  # the most that there is to reach

    @cached_property
    def nearby(self) -> tuple[Divergence, Spectrum] | None:
        """The slopes at generic values near the truth."""
        return self.around(self.used.origin, (0.3, -0.3, 0.01))

    def around(
        self, centre: Floats, lengths: Sequence[float]
    ) -> tuple[Divergence, Spectrum] | None:
        """The slopes at the first of these distances at which they can be computed."""
        used, size = self.used, self.scenario.size
        generic = np.random.default_rng(0).uniform(0.4, 1, size) * (-1) ** np.arange(size)
        for length in lengths:
            if used.allows(point := centre + length * generic * used.scale):
                moved = self.scenario.moved(used.chart.outward(point))
                if found := self._slopes(moved, self.scenario.short_steps):
                    return found
        return None

    @property
    def holds_nearby(self) -> bool | None:
        return self.nearby[1].solid < self.rank if self.nearby else None

    def longer(self) -> tuple[int | None, int | None]:
        """The shortest horizon without the ridge, and the longest one tried."""
        scenario, structure = self.scenario, self.scenario.structure
        limit = min((column.shape[-1] for column in structure.inputs.values()), default=10**9)
        listed = [step for schedule in structure.times.values() for step in schedule.steps]
        cheap = scenario.methods.is_exact and not structure.continuous
        usual = max(2 * scenario.steps, 100) if cheap else scenario.steps + EXTRA_STEPS
        longest = min(max([usual, *listed]), limit)
        if longest <= scenario.steps:
            return None, None
        longer = Scenario(structure, longest, scenario.longest)
        longer.longest = max(scenario.longest, longest - EXTRA_STEPS)
        if not (cured := self._cures(longer, longest)):
            return None, None if cured is None else longest
        short, long = scenario.steps, longest
        while long - short > 1:
            middle = min(2 * short + 1, (short + long) // 2)
            short, long = (short, middle) if self._cures(longer, middle) else (middle, long)
        return long, longest

    def inputs(self) -> list[list[str]]:
        """Sets of inputs whose varying more freely removes the ridge."""
        structure = self.scenario.structure

        def varied(names: Sequence[str]) -> Structure:
            draw, inputs = np.random.default_rng(0).uniform, dict(structure.inputs)
            for name in names:
                size = np.abs(inputs[name]).max() or 1
                inputs[name] = inputs[name] + _VARIATION * size * draw(size=inputs[name].shape)
            return replace(structure, inputs=inputs)

        return self._sets([name for name in structure.system.inputs if name != "dt"], varied)

    def times(self) -> list[list[str]]:
        """Sets of variables whose measuring at further times removes the ridge."""
        structure = self.scenario.structure
        if structure.timeline:
            return self._sets(structure.observed, self._at_more_times)
        if structure.continuous and "dt" in structure.constants:
            constants = {**structure.constants, "dt": _SHORTER * structure.constants["dt"]}
            if found := self._sets(["dt"], lambda _: replace(structure, constants=constants)):
                return [list(structure.observed)] * len(found)

        def at_every_step(names: Sequence[str]) -> Structure:
            times = {name: own for name, own in structure.times.items() if name not in names}
            return replace(structure, times=times)

        return self._sets(list(structure.times), at_every_step)

    def _at_more_times(self, names: Sequence[str]) -> Structure:
        structure, experiments = self.scenario.structure, []
        for each in structure.experiments:
            end = max((m.time for m in each.measurements if m.time < np.inf), default=0) or 1
            times = end * (np.arange(1, self.rank + 1) * _SHORTER % 1) ** 2
            like = {measurement.name: measurement for measurement in each.measurements}
            more = [
                replace(like.get(name, Measurement(name, 0)), time=time, rank=0)
                for name in names
                for time in times.tolist()
            ]
            experiments.append(replace(each, measurements=(*each.measurements, *more)))
        return lower(written_system(structure), experiments)

    def _sets(
        self, names: Sequence[str], changed: Callable[[Sequence[str]], Structure]
    ) -> list[list[str]]:
        """Each name that is enough alone, or else all together, if they are."""

        def cures(names: Sequence[str]) -> bool | None:
            try:
                structure = changed(names)
            except ModelError:
                return None
            steps = structure.steps(self.scenario.steps)
            return self._cures(Scenario(structure, steps), steps)

        if not names or not cures(names):
            return []
        singles = [[name] for name in names[:_MOST_SINGLES] if names[1:] and cures([name])]
        return singles or [list(names)]

    def _cures(self, scenario: Scenario, steps: int) -> bool | None:
        found = self._slopes(scenario, steps)
        return found[1].solid >= self.rank if found else None

    def _slopes(self, scenario: Scenario, steps: int) -> tuple[Divergence, Spectrum] | None:
        if self.scenario.is_dear:
            return None
        parts = self.used.likelihood, self.used.finer
        try:
            methods = scenario.methods.by_name()
            method, finer = (methods[part.method.name] for part in parts)
            divergence = scenario.divergence(method, finer, steps=steps)
            return divergence, find_spectrum(divergence)
        except Unsure, ModelError, KeyError:  # there the model may overflow, or be of another kind
            return None
