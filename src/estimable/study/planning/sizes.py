"""One model at any amount of data: more steps, or more series."""

from concurrent.futures import Executor
from functools import cached_property, partial

from estimable.diagnosis.bounds import Bounds, bounds
from estimable.diagnosis.scenario import EXTRA_STEPS, Scenario
from estimable.diagnosis.verdict import Diagnosis
from estimable.errors import ModelError
from estimable.limits import MAX_DIMENSION, MAX_HORIZON, MAX_PLANNED, MAX_SERIES
from estimable.model.simulate import noise_dimension
from estimable.readers.model import Model
from estimable.report.reading import quantities
from estimable.report.words import amount
from estimable.results.check import Horizon
from estimable.results.plan import Over
from estimable.study.check import diagnose_model
from estimable.study.planning.events import last_event
from estimable.study.work import Progress, run_all

# A state may take long to reach a threshold, or to grow out of nothing, and no formula says when.
# So many steps are tried before a floor or such a ridge is claimed, where they are cheap.
_FAR, _FAR_IN_CONTINUOUS_TIME = 4096, 1024


class Sizes:
    """Diagnoses each size at most once. Over several experiments, it counts sets of them."""

    def __init__(
        self,
        model: Model,
        over: Over,
        steps: int,
        maximum: int,
        executor: Executor | None,
        progress: Progress | None,
    ) -> None:
        self.model, self.over, self._steps = model, over, steps
        self.run = partial(run_all, executor=executor, progress=progress)
        self.diagnoses: dict[int, Diagnosis] = {}
        self.found: dict[int, Bounds] = {}  # at every size that was tried
        self.judged_below = 0  # with less data than this, a bound may belong to no maximum
        self.failures: dict[int, ModelError] = {}

        structure, inputs = model.structure, model.structure.inputs.values()
        self.unit = structure.series if over == "series" and model.experiments[1:] else 1
        if over == "T":
            given = [values.shape[-1] for values in inputs]
            listed = [
                step
                for schedule in structure.times.values()
                for step in (*schedule.steps, 30 * (schedule.every or 0))
            ]
            own, limit, enough = steps, MAX_HORIZON, 100
            each = max(noise_dimension(structure, 1), structure.series)
        else:
            given = [len(values) for values in model.inputs.values() if values.ndim == 2]
            own, limit, enough, listed = structure.series, MAX_SERIES, 8, []
            each = max(noise_dimension(structure, steps) // structure.series, steps)
        own, given = own // self.unit, [length // self.unit for length in given]
        self.largest = min(
            [max(min(maximum, limit, MAX_DIMENSION // each) // self.unit, 1), *given]
        )
        self.inputs_end = self.largest in given
        self.first = min(own, self.largest)
        # An event beyond the maximum cannot be reached, but it still disproves a ridge or a floor.
        self._event = last_event(structure, max(self.largest, MAX_PLANNED)) if over == "T" else 0
        # Up to here an input, a listed measurement or a formula in t may still bring news.
        self.settled = min(max([enough, own, *given, *listed, 2 * self._event]), self.largest)

    @cached_property
    def far(self) -> int:
        """The size up to which an error that has levelled off is followed."""
        structure = self.model.structure
        if self.over != "T" or not Scenario(structure, self.first).methods.is_exact:
            return self.settled
        steps = _FAR_IN_CONTINUOUS_TIME if structure.continuous else _FAR
        return min(max(self.settled, steps), self.largest)

    @property
    def last_hope(self) -> int:
        """The size up to which a ridge of the first size may still vanish."""
        horizon = self.diagnoses[self.first].horizon
        lost = {name: each for name, each in horizon.parameters.items() if not each.observable}
        if not (ridge := horizon.ridge):
            return self.settled
        if ridge.never == list(lost):
            return self.first
        hopeful = ridge.never is not None and ridge.holds_nearby
        return self.far if hopeful or any(each.range for each in lost.values()) else self.settled

    def ends_early(self, size: int) -> bool:
        """Whether something is known to happen after this size, which may remove its obstacle."""
        ridge = self.diagnoses[self.first].horizon.ridge
        if self.over != "T" or (ridge and self.last_hope == self.first < self.largest):
            return False
        return size < max(self._event, (ridge and ridge.cured_at) or 0)

    def label(self, size: int) -> str:
        return amount(self.over, size * self.unit)

    def cure(self) -> int | None:
        """The T at which a ridge of the first size is known to vanish."""
        ridge = self.diagnoses[self.first].horizon.ridge
        cured = ridge.cured_at if ridge and self.over == "T" else None
        return cured if cured and cured <= self.largest else None

    def study(self, size: int) -> tuple[Model, int, int]:
        """The model, its T, and the longest T that shares its compiled code."""
        if self.over == "series":
            return self.model.with_series(size * self.unit), self._steps, self._steps
        room = 64
        while room < size + EXTRA_STEPS:
            room *= 4 if room < 4096 else 2
        return self.model, size, room - EXTRA_STEPS

    def horizon(self, size: int) -> Horizon | None:
        """None where the model breaks down, as an explosive one does on a long series."""
        if size not in self.diagnoses and size not in self.failures:
            try:
                task = partial(diagnose_model, *self.study(size))
                self.diagnoses[size] = self.run([task], f"Verdict at {self.label(size)}")[0]
                horizon = self.diagnoses[size].horizon
                doubt = horizon.reason if horizon.verdict == "inconclusive" else None
                self.found[size] = Bounds(quantities(horizon), bool(horizon.ridge), doubt)
            except ModelError as error:
                self.failures[size] = error
        return self.diagnoses[size].horizon if size in self.diagnoses else None

    def bounds(self, size: int) -> Bounds:
        """Far cheaper than a verdict, which also seeks twins and describes a ridge."""
        if size < self.judged_below:
            self.horizon(size)
        if size not in self.found and size not in self.failures:
            task = partial(_bounds, *self.study(size), self.found[self.first].is_plain)
            try:
                self.found[size] = self.run([task], f"Bounds at {self.label(size)}")[0]
            except ModelError as error:
                self.failures[size] = error
        return self.found.get(size) or Bounds({}, False, self.failures[size].cause)


def _bounds(model: Model, steps: int, longest: int, plain: bool) -> Bounds:
    return bounds(model.structure, steps, longest, plain)
