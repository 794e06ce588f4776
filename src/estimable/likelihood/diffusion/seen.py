"""States that are measured exactly, and move each on its own: draws with a transition density."""

from dataclasses import dataclass, replace

import numpy as np

from estimable.likelihood.data import Data, measured
from estimable.model.diffusions import Motion
from estimable.model.structure import Structure
from estimable.model.system import Distribution, Draw, Equation, symbols_of
from estimable.numerics.sde.bridge import Bridge, nodes
from estimable.numerics.sde.scheme import Sde
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    component,
    sqrt,
    substitute,
    symbol,
    total,
    where,
)

SUBSTEPS = symbol("(substeps)", 0)
PAIR_COST = 40  # multiplications, for the density of one move between two nodes


@dataclass(frozen=True)
class Seen:
    motion: Motion
    counts = (1, 2, 4, 8, 16, 32)  # of substeps, for each rung
    compiles = False

    def applies(self, data: Data) -> bool:
        sde, names = self.motion.sde, self.motion.names
        movers = np.array([[spread is not ZERO for spread in row] for row in sde.spreads])
        return bool(
            {*names} <= {*data.structure.observed} - data.censored
            and movers.any(axis=1).all()
            and (movers.sum(axis=0) == 1).all()
            and all(
                symbols_of([drift, *row]) & {*sde.states} <= {state}
                for state, drift, row in zip(sde.states, sde.drifts, sde.spreads, strict=True)
            )
            and all(self._can_skip(data.structure, name) for name in data.gaps & {*names})
        )

    def stride(self, count: int) -> int:
        return 1

    def cost(self, count: int, inner: int) -> int:
        return inner + len(self.motion.names) * PAIR_COST * (count - 1) * nodes(count) ** 2

    def rewritten(self, data: Data, count: int) -> Data:
        structure, paths = data.structure, dict(data.paths)
        initial = dict(structure.initial)
        new: dict[str, list[Equation]] = {}
        inputs = {**structure.inputs, SUBSTEPS.value[0]: np.full(data.steps, float(count))}
        paths[SUBSTEPS] = np.full((data.steps, 1), float(count))
        for i, name in enumerate(self.motion.names):
            before, since, own = self.motion.before[i], ZERO, symbol(name, 1)
            new[name] = []
            if name in data.gaps:
                # One transition spans the gap, from the last value that was measured.
                last, waited = f"({name} last)", f"({name} waited)"
                seen = symbol(name, "recorded")  # the data as they stand, with no draw at a gap
                before, since = symbol(last, 1), symbol(waited, 1)
                initial |= {before: initial.pop(own), since: ZERO}
                paths |= dict.fromkeys(
                    [seen, symbol(last, 0), symbol(waited, 0)], paths[symbol(name, 0)]
                )
                paths |= {before: paths[own], since: 0 * paths[own]}
                new[name] = [
                    Equation(last, where(measured(name), seen, before), internal=True),
                    Equation(
                        waited,
                        where(measured(name), 0, since + self.motion.duration),
                        internal=True,
                    ),
                ]
            new[name].append(self._drawn(i, before, since))
        equations = [each for eq in structure.equations for each in new.get(eq.name, [eq])]
        structure = replace(structure, equations=tuple(equations), initial=initial, inputs=inputs)
        return replace(data, structure=structure, paths=paths)

    def _drawn(self, i: int, before: Expr, since: Expr) -> Equation:
        motion, sde = self.motion, self.motion.sde
        used = [j for j, spread in enumerate(sde.spreads[i]) if spread is not ZERO]
        row = [sde.spreads[i][j] for j in used]
        spread = sqrt(total(own * own for own in row)) if row[1:] else row[0]
        drift, spread = substitute([sde.drifts[i], spread], {sde.states[i]: sde.states[0]})
        bridge, score = Bridge(Sde((drift,), ((spread,),), sde.held)), motion.scores[used[0]]
        transition = Distribution(
            "transition",
            (),
            lambda noise, *_: noise,
            lambda value, *arguments: component(bridge, [SUBSTEPS, value, *arguments], 0),
        )
        arguments = before, motion.start - since, motion.duration + since, *motion.held
        return Equation(motion.names[i], score, Draw(transition, arguments, score.value[0]))

    def _can_skip(self, structure: Structure, name: str) -> bool:
        """Whether nothing happens to the state in a gap, and nothing else needs it there."""
        motion = self.motion
        others = [eq for eq in structure.equations if eq.name not in motion.names]
        lasting = {line.name for line in structure.system.lasting}
        lasting |= {key for key, x in structure.inputs.items() if not np.ptp(x, axis=-1).any()}
        lasting |= {*structure.parameters, *structure.constants}
        return (
            motion.before[motion.names.index(name)] is symbol(name, 1)
            and all(leaf.value[0] != name for eq in others for leaf in eq.symbols)
            and all(leaf.value[0] in lasting for leaf in symbols_of(motion.held))
        )
