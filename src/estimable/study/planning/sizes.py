"""One model at any amount of data: more steps, or more series."""

from concurrent.futures import Executor
from functools import partial

from estimable.diagnosis.scenario import EXTRA_STEPS
from estimable.diagnosis.verdict import Diagnosis
from estimable.errors import ModelError
from estimable.limits import MAX_DIMENSION, MAX_HORIZON, MAX_SERIES
from estimable.model.simulate import noise_dimension
from estimable.readers.model import Model
from estimable.report.words import amount
from estimable.results.check import Horizon
from estimable.results.plan import Over
from estimable.study.check import diagnose_model
from estimable.study.work import Progress, run_all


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
        # Up to here an input or a listed measurement may still bring news of another kind.
        self.settled = min(max([enough, own, *given, *listed]), self.largest)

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
            except ModelError as error:
                self.failures[size] = error
        return self.diagnoses[size].horizon if size in self.diagnoses else None
