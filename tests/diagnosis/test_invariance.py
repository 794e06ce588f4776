"""Findings must not depend on origins, units, names, order, or unrelated observations."""

import pytest
from known import quick
from planted import PARTS, STEPS, planted


@pytest.mark.parametrize("seed", range(len(PARTS)), ids=[part.__name__ for part in PARTS])
def test_each_kind_of_model_in_a_random_disguise(seed):
    case = planted(seed, [PARTS[seed]])
    assert case.faults(quick(case.model, STEPS)) == []


@pytest.mark.parametrize("seed", [184, 1946], ids=["a far twin", "a bend hidden by whole turns"])
def test_a_hard_disguise(seed):
    case = planted(seed)
    assert case.faults(quick(case.model, STEPS)) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 160))
def test_a_random_model_in_a_random_disguise(seed):
    case = planted(seed)
    assert case.faults(quick(case.model, STEPS)) == []
