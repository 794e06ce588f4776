"""Exact predictions of a model with discrete hidden states, by its forward recursion."""

from dataclasses import replace
from typing import Self

import numpy as np

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.likelihood.data import ONLY, Data
from estimable.likelihood.discrete.form import discrete_form, discrete_names
from estimable.likelihood.discrete.layout import TooLarge
from estimable.likelihood.discrete.method import Discrete, first_cap
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.prediction.laws import Observation
from estimable.likelihood.prediction.particles import Particles
from estimable.likelihood.prediction.predictor import TOLERANCE
from estimable.likelihood.step import Step, Term, inline
from estimable.model.system import Equation, symbols_of
from estimable.symbolic.expression import Expr, symbol

NODES = 54  # for a normal disturbance beside the discrete draws


class Summed(Particles):
    """Its forecasts, which need whole paths, are still those of particles."""

    def __init__(self, method: Discrete, data: Data, theta: Floats, seed: int) -> None:
        super().__init__(data, theta, seed)
        self._method, self.name = method, "exactly, by the forward algorithm"

    @classmethod
    def of(cls, data: Data, theta: Floats, seed: int) -> Self | None:
        """None if an observation depends on another of its step, or shares its noise."""
        step, structure = inline(data), data.structure
        if not discrete_names(step):
            return None
        terms = {term.equation.name: term for term in step.observations}
        seen = {symbol(name, 0) for name in structure.observed}
        laws, own = dict[str, Expr](), set[Expr]()
        for name in structure.observed:
            observation = _observation(step, terms[name])
            if not seen.isdisjoint(observation.value.symbols):
                return None
            own |= {observation.own.noise} if observation.own else set()
            laws |= {f"{name} {k}": part for k, part in enumerate(observation.solved(data)[0])}
        if not own.isdisjoint(symbols_of(laws.values())):
            return None
        try:
            form = discrete_form(step, NODES, laws)
            return cls(Discrete(form, first_cap(step, form)), data, theta, seed)
        except ModelError, TooLarge:
            return None

    def _mean_laws(self) -> Floats:
        index = self._data.lanes(ONLY)[self._first]
        lanes = Lanes(self._data, np.tile(self._theta, (len(index), 1)), index, False, TOLERANCE)
        return self._method.expected(lanes).swapaxes(1, 2)


def _observation(step: Step, term: Term) -> Observation:
    name, draw = term.equation.name, term.equation.draw
    if not draw:
        noises = sorted(step.noises, key=lambda n: step.guess[n] not in term.equation.symbols)
        return Observation([Equation(name, term.value)], noises)
    value = draw.distribution.sample(symbol(draw.noise, 0), *term.arguments)
    return Observation([Equation(name, value, replace(draw, arguments=term.arguments))], [])
