"""Every model with a known answer, at the horizon of that answer."""

import numpy as np
import pytest
from known import ANSWERS, known, lost, quick

from estimable.estimation.space import Space
from estimable.readers.formulas.translate import expression

SLOW = {"ricker_chaotic", "sir_reporting", "stoch_vol", "stoch_vol_scale", "ricker_poisson"}
CASES = [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in ANSWERS]


def span(model, formulas):
    """The projector onto the formulas' gradients, with the parameters scaled by their values."""
    structure = model.structure
    space, names = Space(structure), [*structure.parameters, *structure.constants]
    gradients = space.gradients(expression(text, names) for text in formulas) * space.truth
    gradients /= np.linalg.norm(gradients, axis=1, keepdims=True)
    return np.linalg.pinv(gradients) @ gradients


@pytest.mark.parametrize("name", CASES)
def test_known_answer(name):
    model, answer = known(name), ANSWERS[name]
    horizon = quick(model, answer["T"])
    assert (horizon.verdict, horizon.rank) == (answer["verdict"], answer["rank"])
    assert lost(horizon) == set(answer["unobservable"])
    assert horizon.equivalent == [pytest.approx(twin, rel=1e-4) for twin in answer["equivalent"]]
    for parameter, sd in answer["crlb_sd"].items():
        assert horizon.parameters[parameter].crlb_sd == pytest.approx(sd, rel=0.05)
    for table in ("states", "derived"):
        for each, observable in answer.get(table, {}).items():
            assert getattr(horizon, table)[each].observable == observable
    if answer["combinations"]:
        found, wanted = span(model, horizon.combinations), span(model, answer["combinations"])
        np.testing.assert_allclose(found, wanted, atol=1e-6)
