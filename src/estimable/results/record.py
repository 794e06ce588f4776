"""The base of every result type."""

import math
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

FORMAT = 1


def _finite_or_none(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


# A figure that does not exist is None, never NaN, so that the JSON is strict.
Figure = Annotated[float | None, BeforeValidator(_finite_or_none)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
