"""Any SDE, as a model in discrete time with more steps, of which only every so many is measured."""

from dataclasses import dataclass, replace

import numpy as np

from estimable.errors import ModelError
from estimable.likelihood.data import Data, censored, measured
from estimable.likelihood.diffusion.seen import SUBSTEPS
from estimable.model.diffusions import Motion
from estimable.model.structure import Structure
from estimable.model.system import STEP, Equation, symbols_of
from estimable.numerics.sde.scheme import CLOCK, LENGTH
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol, where

# Inputs, so that one compiled filter serves every number of substeps.
PHASE, WHOLE_STEP = symbol("(substeps done)", 0), symbol("(step)", 0)
FIRST, LAST = PHASE < 1, PHASE > SUBSTEPS - 2


@dataclass(frozen=True)
class Substeps:
    motion: Motion
    counts = (2, 2, 3, 4, 6, 9, 14, 20, 30)
    compiles = True

    def stride(self, count: int) -> int:
        return count

    def cost(self, count: int, inner: int) -> int:
        return count * inner

    def rewritten(self, data: Data, count: int) -> Data:
        structure, holders = self._structure(data.structure)
        paths = {name: np.repeat(path, count, axis=0) for name, path in data.paths.items()}
        steps = np.arange(data.steps * count)[:, None]
        phase = 1.0 * (steps % count)
        added = {PHASE: phase, SUBSTEPS: 0 * phase + count, WHOLE_STEP: paths[STEP]}
        paths |= added | {STEP: steps + 1.0}
        paths |= {holder: paths[source] for holder, source in holders.items()}
        for flag in [*map(measured, structure.observed), *map(censored, data.censored)]:
            paths[flag] = paths.get(flag, 1.0) * (phase == count - 1)
        # The first guess of a solver runs straight from each step's start to its end.
        paths |= {score: paths[score] / np.sqrt(count) for score in self.motion.scores}
        for name in self.motion.names:
            ends, lag = data.paths[symbol(name, 0)], symbol(name, 1)
            starts = np.repeat(np.vstack([data.paths[lag][:1], ends[:-1]]), count, axis=0)
            stride = (paths[symbol(name, 0)] - starts) / count
            paths[lag] = starts + phase * stride
            paths[symbol(name, 0)] = paths[symbol(name, 0)] - (count - 1 - phase) * stride
        inputs = {name: np.repeat(x, count, axis=-1) for name, x in structure.inputs.items()}
        inputs |= {name.value[0]: x[:, 0] for name, x in added.items()}
        structure = replace(structure, inputs=inputs)
        return Data(structure, paths, data.steps * count, data.count, data.longest * count)

    def _structure(self, structure: Structure) -> tuple[Structure, dict[Expr, Expr]]:
        """With the symbols of its new variables, and what each of those holds for a whole step."""
        motion, sde = self.motion, self.motion.sde
        others = [eq for eq in structure.equations if eq.name not in motion.names]
        used = symbols_of(motion.held).union(*(eq.symbols for eq in others))
        kept = {eq.value for eq in others if eq.value is symbol(eq.name, 1)}
        deepest = {lag.value[0]: 0 for lag in structure.initial}
        for name, back in (lag.value for lag in structure.initial if lag in used - kept):
            deepest[name] = max(deepest[name], back)
        lags = [lag for lag in structure.initial if lag.value[1] <= deepest[lag.value[0]]]
        renamed = {STEP: WHOLE_STEP} | {lag: symbol(f"({lag!r})", 1) for lag in lags}
        initial = {renamed[lag]: structure.initial[lag] for lag in lags}
        stay = {*kept, *(symbol(name, 1) for name in motion.names)}
        initial |= {lag: start for lag, start in structure.initial.items() if lag in stay}
        first, last = [], []
        for noise in self._held_noise(structure):
            name = f"({noise!r})"
            renamed[noise], initial[symbol(name, 1)] = symbol(name, 0), ZERO
            first.append(Equation(name, where(FIRST, noise, symbol(name, 1)), internal=True))
        for lag in lags:
            newer, own = symbol(lag.value[0], lag.value[1] - 1), renamed[lag]
            value = where(LAST, renamed.get(newer, newer), own)
            last.append(Equation(own.value[0], value, internal=True))

        length = motion.duration / SUBSTEPS
        start, length, *held = substitute([motion.start, length, *motion.held], renamed)
        meanings = {CLOCK: start + PHASE * length, LENGTH: length}
        meanings |= zip([*sde.scores, *sde.held], [*motion.scores, *held], strict=True)
        for state, name, before in zip(sde.states, motion.names, motion.before, strict=True):
            meanings[state] = where(FIRST, before, symbol(name, 1))
        ends = dict(zip(motion.names, substitute(sde.ends, meanings), strict=True))
        middle = [
            replace(eq, value=ends[eq.name]) if eq.name in ends else eq.substituted(renamed)
            for eq in structure.equations
        ]
        holders = {
            symbol(new.value[0], back): old
            for old, new in renamed.items()
            for back in (0, 1)
            if old is not STEP
        }
        return replace(structure, equations=(*first, *middle, *last), initial=initial), holders

    def _held_noise(self, structure: Structure) -> list[Expr]:
        """The noise of a step on which the SDE's coefficients depend."""
        used = symbols_of(self.motion.held)
        for equation in reversed(structure.equations):
            if symbol(equation.name, 0) in used:
                used |= equation.symbols
                if equation.draw:
                    raise ModelError(
                        f"'{equation.name}' is drawn anew at each step and enters a nonlinear SDE "
                        "whose states are not all measured exactly.",
                        "Let it last for the series, or draw it from Normal or LogNormal.",
                        equation.place,
                    )
        return [noise for name in structure.noise if (noise := symbol(name, 0)) in used]
