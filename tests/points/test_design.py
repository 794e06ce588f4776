"""What every design promises, and the accuracy of the default against closed forms."""

import os
import subprocess
import sys

import numpy as np
import pytest

from estimable.errors import SettingsError
from estimable.points.design import design
from estimable.points.thinning import balanced_subset

SIZES = [(1, 2), (1, 7), (2, 3), (2, 8), (5, 2), (5, 64), (6, 129), (40, 33), (300, 70), (9, 2101)]


@pytest.mark.parametrize("kind", ["auto", "lcd"])
@pytest.mark.parametrize(("dimension", "count"), SIZES)
def test_rows_are_distinct_and_moments_exact(kind, dimension, count):
    points = design(dimension, count, kind)
    assert points.shape == (count, dimension)
    assert len(np.unique(points, axis=0)) == count
    assert points.mean(axis=0) == pytest.approx(0, abs=1e-12)
    assert points.var(axis=0) == pytest.approx(1)
    if count >= 4 * dimension:
        assert points.T @ points / count == pytest.approx(np.eye(dimension), abs=1e-10)


@pytest.mark.parametrize("count", [6, 7, 40, 41])
@pytest.mark.parametrize("paper", [False, True])
def test_lcd_points_are_symmetric(count, paper):
    points = design(3, count, "lcd", paper=paper)
    assert np.abs(points[:, None] + points).sum(axis=2).min(axis=1) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("kind", ["auto", "lcd"])
def test_one_point_is_the_origin(kind):
    assert design(3, 1, kind).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("kind", ["auto", "lcd", "sobol", "random"])
def test_designs_go_past_sobols_last_dimension(kind):
    points = design(21_300, 8, kind)
    assert np.mean(points[:, 21_201:] ** 2) == pytest.approx(1, abs=0.2)
    assert len(np.unique(points, axis=1).T) == 21_300


@pytest.mark.parametrize("kind", ["auto", "lcd"])
@pytest.mark.parametrize("horizon", [4, 12, 20])
def test_static_estimators_have_their_exact_variances(kind, horizon):
    noise = np.array([design(horizon, 2000, kind, seed=seed) for seed in range(4)])
    for estimates, freedom in [
        (np.mean(noise**2, axis=2), horizon),
        (noise.var(axis=2), horizon - 1),
    ]:
        errors = estimates.var(axis=1) / (2 * freedom / horizon**2) - 1
        of_random_points = np.sqrt((2 + 12 / freedom) / 2000)  # from the chi-square's kurtosis
        assert np.sqrt(np.mean(errors**2)) < of_random_points / 2


@pytest.mark.parametrize("kind", ["auto", "random"])
def test_disturbances_are_not_the_inputs_that_a_user_draws_with_the_same_seed(kind):
    inputs = np.random.default_rng(0).normal(size=(5, 200))
    assert np.abs(design(200, 10, kind) @ inputs.T / 200).max() < 0.3


def test_rounding_does_not_change_the_default(tmp_path):
    """OpenBLAS's code for an older processor adds in another order."""
    sizes = [(4, 100), (6, 500), (9, 512), (41, 2000), (300, 100)]
    code = f"import estimable, numpy; numpy.savez('x', *(estimable.design(*s) for s in {sizes}))"
    older = {"OPENBLAS_CORETYPE": "Nehalem", "ESTIMABLE_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | older, check=True)
    with np.load(tmp_path / "x.npz") as theirs:
        for size, points in zip(sizes, theirs.values(), strict=True):
            np.testing.assert_allclose(design(*size), points, rtol=0, atol=1e-8)


def test_default_beats_sobol_on_lagged_and_cubic_sums():
    def error(kind):
        ratios = []
        for seed in range(4):
            x = design(40, 1000, kind, seed=seed)
            ratios += [
                np.sum(x[:, lag:] * x[:, :-lag], axis=1).var() / (40 - lag) for lag in (1, 2)
            ]
            ratios += [np.sum(x * x, axis=1).var() / 80, np.sum(x**3, axis=1).var() / 600]
        return np.linalg.norm(np.subtract(ratios, 1))

    assert error("auto") < error("sobol")


def test_a_balanced_subset_adds_up_to_far_less_than_a_random_one():
    terms = np.random.default_rng(0).standard_normal((4096, 10))
    terms -= terms.mean(axis=0)
    chosen = balanced_subset(terms, 500, halvings=3)
    assert len(set(chosen)) == 500
    assert np.linalg.norm(terms[chosen].sum(axis=0)) < 0.1 * np.sqrt(500 * 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dimension": 0}, "dimension"),
        ({"count": 2.5}, "whole number"),
        ({"count": 10**9}, "limit"),
        ({"seed": -1}, "seed"),
        ({"kind": "grid"}, "Choose from"),
        ({"count": 7, "paper": True}, "K = 8 or more"),
        ({"kind": "sobol", "paper": True}, "LCD"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(SettingsError, match=message):
        design(**{"dimension": 4, "count": 20, **arguments})
