"""The exact likelihood where the hidden states are linear and Gaussian: one filter in two forms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

from estimable.likelihood.kalman.dense import Dense
from estimable.likelihood.kalman.form import Linear
from estimable.likelihood.kalman.scalar import Scalar
from estimable.likelihood.kalman.states import States
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.method import Method
from estimable.model.simulate import true_values
from estimable.model.structure import Structure
from estimable.symbolic.backend import Array

# From this many states and observations on, a scalar graph is slow to build, compile and run.
LARGE = 8
# The scalar filter loses as many digits as the start is vague. Beyond this, a curvature suffers.
VAGUE = 1e6
# Measured times, in NumPy calls on short arrays: of the dense filter's call, and of each group of
# lanes in it. A call on so many lanes takes twice as long as one on a single lane.
DENSE_CALL, DENSE_GROUP, LANES_IN_A_CALL = 2500, 100, 1000


class Kalman(Method):
    name = "exact (Kalman filter)"
    gains_by_compiling = False
    width = 2048

    def __init__(self, form: Linear) -> None:
        self._states = States(form)
        self.form, self.has_joint = self._states.form, form.joint is not None
        self._size = len(form.latent) + len(form.readings)
        self._is_small = self._size < LARGE and not form.diffuse
        self._vague: WeakKeyDictionary[Structure, bool] = WeakKeyDictionary()

    @property
    def cost(self) -> int:
        return self.scalar.cost if self._is_small else 3 * self._size**2

    def terms(self, lanes: Lanes) -> Array:
        return self._quickest(lanes).terms(lanes)

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        return self._states(self._quickest(lanes).smooth(lanes))

    @cached_property
    def dense(self) -> Dense:
        return Dense(self.form)

    @cached_property
    def scalar(self) -> Scalar:
        return Scalar(self.form)

    def _is_vague(self, lanes: Lanes) -> bool:
        structure = lanes.data.structure
        if structure.initial_noise and structure not in self._vague:
            at_truth = replace(lanes, theta=true_values(structure)[None])
            self._vague[structure] = self.dense.vagueness(at_truth) > VAGUE
        return self._vague.get(structure, False)

    def _quickest(self, lanes: Lanes) -> Dense | Scalar:
        if not self._is_small or self._is_vague(lanes):
            return self.dense
        if lanes.compiled:
            return self.scalar
        calls = self.cost * lanes.data.steps * (1 + len(lanes.index) / LANES_IN_A_CALL)
        groups = len(self.dense.system.groups(lanes).members)
        return self.scalar if calls < DENSE_CALL + DENSE_GROUP * groups else self.dense
