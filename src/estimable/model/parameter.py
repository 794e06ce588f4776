"""An unknown of the model."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """A parameter at its assumed true value, with open bounds and a prior like "Normal(0, 1)"."""

    value: float
    lower: float = -math.inf
    upper: float = math.inf
    prior: str | None = None
