"""A system and its experiments as one step that is repeated: the form that filters run.

Symbols are as in a `System`, but only parameters, constants, `STEP` and names at [t-k] are left.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.model.experiment import Experiment, Schedule
from estimable.model.parameter import Parameter
from estimable.model.system import STEP, Constraint, Distribution, Draw, Equation, Limits, System
from estimable.model.timeline import Timeline
from estimable.symbolic.expression import Expr, substitute

__all__ = ["STEP", "Constraint", "Distribution", "Draw", "Equation", "Schedule", "Structure"]


@dataclass(frozen=True, eq=False)
class Structure:
    # What it was lowered from. For the values of parameters and constants, read the fields below.
    system: System
    experiments: tuple[Experiment, ...]
    parameters: Mapping[str, Parameter]
    # Each uses only those before it at [t]. Noise and inputs appear at lag 0 only: a lagged one
    # is an internal variable.
    equations: tuple[Equation, ...]
    observed: tuple[str, ...]
    noise: tuple[str, ...]  # drawn at every step; includes the noise of each draw
    # The value at t = 1 of each `symbol(name, k)`, for every k up to the name's largest lag, in
    # terms of parameters, constants, `initial_noise` and the inputs at t = 1.
    initial: Mapping[Expr, Expr] = field(default_factory=dict)
    initial_noise: tuple[Expr, ...] = ()
    # The starts that are samples of a distribution with a stated density, each after those it uses.
    start_draws: Mapping[Expr, Draw] = field(default_factory=dict)
    diffuse: tuple[Expr, ...] = ()  # the lags of which nothing is known; `initial` has them at 0
    constants: Mapping[str, float] = field(default_factory=dict)
    # Each of shape (steps,), or (series, steps) where it differs between series. Internal ones
    # hold the doses, the lengths of the steps, and constants that differ between experiments.
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    # Where a variable is measured: by a rule for any horizon, or by flags shaped like an input.
    times: Mapping[str, Schedule] = field(default_factory=dict)
    masks: Mapping[str, Flags] = field(default_factory=dict)
    censoring: Mapping[str, Limits] = field(default_factory=dict)
    derived: Mapping[str, Expr] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    log_prior: Expr | None = None
    series: int = 1  # those of each experiment in turn
    counts: Floats | None = None  # how many series each stands for, in a table of histories
    continuous: bool = False  # some equations are ODEs, integrated over a step
    timeline: Timeline | None = None  # where the experiments lie on the axis of time

    def substituted(self, replacements: Mapping[Expr, Expr]) -> Structure:
        """With symbols replaced in the equations and the starts."""
        starts = substitute(self.initial.values(), replacements)
        return replace(
            self,
            equations=tuple(equation.substituted(replacements) for equation in self.equations),
            initial=dict(zip(self.initial, starts, strict=True)),
            start_draws={lag: d.substituted(replacements) for lag, d in self.start_draws.items()},
        )

    def mask(self, name: str, steps: int) -> Flags | None:
        """Where a variable is measured, shaped (steps, series) or (steps, 1). None: everywhere."""
        masks = [self.times[name].mask(steps)[:, None]] if name in self.times else []
        masks += [np.atleast_2d(self.masks[name])[:, :steps].T] if name in self.masks else []
        return np.logical_and.reduce(np.broadcast_arrays(*masks)) if masks else None

    def steps(self, horizon: int) -> int:
        """The steps that T comes to. Doses and repeated measurements add some of their own."""
        return self.timeline.steps if self.timeline else horizon

    def horizon(self, steps: int) -> int:
        """The T that is reported for a study of so many steps."""
        return self.timeline.horizon if self.timeline else steps
