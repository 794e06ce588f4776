"""How a model written as functions draws a variable from a named distribution."""

from dataclasses import dataclass
from typing import Any, NoReturn

from estimable.errors import ModelError
from estimable.model.distributions import find
from estimable.model.structure import Distribution


@dataclass(frozen=True)
class Drawn:
    distribution: Distribution
    arguments: tuple[Any, ...]

    def _refuse(self, *_: Any) -> NoReturn:
        raise ModelError(
            f"A draw from {self.distribution.name} cannot be calculated with.",
            "Return it as it is, alone or in a list or dict, and put the arithmetic in its "
            "arguments.",
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __neg__ = _refuse


def draw(name: str, /, *arguments: Any, survival: bool = False, **named: Any) -> Drawn:
    """What `~` is in a model file: `lambda p, x: draw("Poisson", jnp.exp(x))`.

    Arguments that are vectors give one independent draw for each entry.
    """
    distribution = find(name, {"survival": True} if survival else {})
    expected = distribution.arguments
    rest = expected[len(arguments) :]
    if len(arguments) > len(expected) or set(named) != set(rest):
        raise ModelError(
            f"The arguments do not fit {name}.", f'Write draw("{name}", {", ".join(expected)}).'
        )
    return Drawn(distribution, (*arguments, *(named[key] for key in rest)))
