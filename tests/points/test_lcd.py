"""The LCD distance and its optimum, against the authors' library and the static paper."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist

from estimable.points.design import design
from estimable.points.lcd import NEWTON_LIMIT, distance, optimal_line, widest_kernel
from estimable.points.representative import representative


@pytest.mark.parametrize("dimension", [1, 3, 40])
def test_distance_equals_its_defining_integral(dimension):
    points = np.random.default_rng(dimension).standard_normal((7, dimension))
    squares, gaps = np.sum(points**2, axis=1), cdist(points, points, "sqeuclidean")

    def integrand(b):
        wide = 1 + 2 * b**2
        cross = (2 * b**2 / wide) ** (dimension / 2) * np.exp(-squares / (2 * wide)).mean()
        own = np.exp(-gaps / (4 * b**2)).mean()
        return b * ((b**2 / (1 + b**2)) ** (dimension / 2) - 2 * cross + own)

    assert distance(points) == pytest.approx(quad(integrand, 0, widest_kernel(dimension))[0])


@pytest.mark.parametrize(
    ("count", "optimum", "whitened", "positive"),
    [
        (2, 0.03007618805, 0.04837580621, [1]),
        (4, 0.005730952722, 0.007961505589, [0.3462, 1.3712]),
        (5, 0.003377349082, 0.004605884742, [0.5593, 1.4789]),
        (12, 4.347768902e-4, 5.800376236e-4, [0.1073, 0.3267, 0.5624, 0.8329, 1.1774, 1.8670]),
    ],
)
def test_points_on_a_line_match_the_reference(count, optimum, whitened, positive):
    assert distance(optimal_line(count)[:, None]) == pytest.approx(optimum, rel=1e-8)
    for points in (representative(count), design(1, count, paper=True)):
        assert distance(points) == pytest.approx(whitened, rel=1e-5)
        assert np.sort(points[:, 0])[-len(positive) :] == pytest.approx(positive, abs=5e-5)


def test_five_points_in_the_plane_match_the_reference():
    assert distance(design(2, 5, paper=True)) == pytest.approx(0.02514808568, rel=1e-6)


@pytest.mark.parametrize(
    ("dimension", "reference"),
    [(4, 9.71e-6), (20, 4.53e-4), pytest.param(100, 4.48e-3, marks=pytest.mark.slow)],
)
def test_large_designs_reach_the_reference_distance(dimension, reference):
    assert distance(design(dimension, 2000, paper=True)) == pytest.approx(reference, rel=0.05)


@pytest.mark.parametrize(
    ("horizon", "table_two", "table_four"),
    [(4, 0.31, 0.0584), (12, 0.099, 0.0228), (20, 0.0576, 0.0138)],
)
def test_paper_design_gives_the_papers_tables(horizon, table_two, table_four):
    noise = design(horizon, 2000, paper=True)
    assert np.var(0.8 * np.mean(noise**2, axis=1), ddof=1) == pytest.approx(table_two, rel=0.03)
    assert np.var(0.4 * noise.var(axis=1), ddof=1) == pytest.approx(table_four, rel=0.03)


@pytest.mark.parametrize("count", [12, 51, NEWTON_LIMIT, 100_001])
def test_representative_columns_hold_the_same_values_without_pattern(count):
    columns = representative(count, 3)
    ascending = np.sort(columns, axis=0)
    assert np.all(ascending == ascending[:, :1]) and np.all(np.diff(ascending, axis=0) > 0)
    assert columns.var(axis=0) == pytest.approx(1)
    chance = 1 / np.sqrt(count) if count < 1000 else 0.01
    correlations = np.corrcoef([*columns.T, np.arange(count)]) - np.eye(4)
    assert np.abs(correlations).max() < chance
    assert np.abs(np.mean(columns[1:] * columns[:-1], axis=0)).max() < chance


def test_one_representative_value_is_zero():
    assert representative(1, 2).tolist() == [[0, 0]]
