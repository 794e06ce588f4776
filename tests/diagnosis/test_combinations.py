import json
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import null_space

import estimable
from estimable.diagnosis.ridges.combinations import Traced, find_combinations
from estimable.diagnosis.ridges.wording import plainly
from estimable.readers.model import Model
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import symbol

MODELS = Path(__file__).parents[1] / "models"
ANSWERS = json.loads((MODELS / "answers.json").read_text(encoding="utf-8"))
RIDGES = {name: a["combinations"] for name, a in ANSWERS.items() if a.get("combinations")}


def structure_of(values, texts=()):
    """A model whose equations give no hint, with `texts` as its derived values."""
    return Model(
        observed=[f"z_{name}" for name in values],
        equations="\n".join(f"z_{name}[t] ~ Normal({name}, 1)" for name in values),
        parameters=values,
        derived={f"d{i}": text for i, text in enumerate(texts)},
    ).structure


def compiled(values, texts):
    """The formulas' values and Jacobian, as a function of a parameter vector."""
    formulas, names = list(structure_of(values, texts).derived.values()), [*map(symbol, values)]
    rows = zip(formulas, jacobian(formulas, names), strict=True)
    program = Program(entry for formula, slopes in rows for entry in (formula, *slopes))

    def run(point):
        table = np.reshape(program(dict(zip(names, point, strict=True))), (len(formulas), -1))
        return table[:, 0], table[:, 1:]

    return run


def walk(values, invariants, tolerance=1e-9, seed=0):
    """Points, tangents and moving parameters of the ridge that keeps these formulas constant."""
    truth, run = np.array([*values.values()], dtype=float), compiled(values, invariants)
    scale = np.where(truth, np.abs(truth), 1)
    level, slopes = run(truth)
    sizes = np.abs(slopes * scale).max(axis=1)
    tangents = null_space(slopes * scale / sizes[:, None]).T
    points = [truth]
    for tangent in tangents:
        for distance in (-0.3, 0.15, 0.4):
            point = truth + distance * tangent * scale
            for _ in range(12):
                value, slopes = run(point)
                miss = (value - level) / sizes
                point = point - scale * np.linalg.lstsq(slopes * scale / sizes[:, None], miss)[0]
            points.append(point)
    points, rng = np.array(points), np.random.default_rng(seed)
    reach = np.abs(points - truth).max(axis=0)
    moving = reach > 1e-10 * scale
    points[1:] += tolerance * reach * rng.uniform(-1, 1, points[1:].shape)
    tangents *= scale * (1 + max(tolerance, 1e-5) * rng.uniform(-1, 1, tangents.shape))
    return np.where(moving, points, truth), tangents * moving, moving


def search(values, invariants, tolerance=1e-9, structure=None, seed=0):
    points, tangents, moving = walk(values, invariants, tolerance, seed)
    structure = structure or structure_of(values)
    found = find_combinations(structure, Traced(points, tangents, moving, tolerance))
    still = [name for name, moves in zip(values, moving, strict=True) if not moves]
    return [*map(plainly, found), *still], len(found) == moving.sum() - len(tangents)


def assert_right(values, invariants, found):
    """The formulas are independent, and exactly constant on the exact ridge."""
    points, _, _ = walk(values, invariants, tolerance=0)
    run, reach = compiled(values, found), np.ptp(points, axis=0)
    level, slopes = run(points[0])
    for point in points:
        assert np.all(np.abs(run(point)[0] - level) <= 1e-6 * np.abs(slopes) @ reach)
    slopes = slopes * np.where(reach, reach, 1e-9 * np.abs(points[0]))
    assert np.linalg.matrix_rank(slopes / np.abs(slopes).max(axis=1)[:, None]) == len(found)


@pytest.mark.parametrize("tolerance", [1e-9, 1e-3])
@pytest.mark.parametrize("name", RIDGES)
def test_example_ridges(name, tolerance):
    structure = estimable.load(MODELS / f"{name}.toml").structure
    values = {key: parameter.value for key, parameter in structure.parameters.items()}
    found, complete = search(values, RIDGES[name], tolerance, structure)
    assert complete
    assert len(found) == len(RIDGES[name])
    assert_right(values, RIDGES[name], found)


VALUES = {"a": 1.3, "b": 0.7, "c": 0.45, "d": -2.2, "e": 0.31}
KINDS = [
    ["a * b"],
    ["a / d"],
    ["a - 2 * b"],
    ["a + 3.7 * b"],
    ["a * b^0.37"],
    ["a * d^2 / (b * c^3)"],
    ["a + b - c + 2 * d + e"],
    ["a^2 + b^2 + c^2"],
    ["1 / a + 1 / b"],
    ["a * exp(d / 2)"],
    ["a * b * exp(-c)"],
    ["d / sqrt(1 + b^2)"],
    ["a / (1 - c)"],
    ["a^2 / (1 - c^2)"],
    ["a * d / (1 - e)"],
    ["a * b + c"],
    ["a * b + c * d"],
    ["(a + b) / c"],
    ["d / sqrt(a^2 + b^2)"],
    ["a / (1 - c - e)"],
    ["a^2 / (1 - e^2) + b^2"],
    ["a * b", "a + b + c"],
    ["a * c", "b / c", "d + e"],
]


def values_in(invariants):
    letters = set(" ".join(invariants).replace("exp", ""))
    return {name: value for name, value in VALUES.items() if name in letters}


@pytest.mark.parametrize("invariants", KINDS, ids=", ".join)
def test_kinds_that_the_equations_do_not_show(invariants):
    values = values_in(invariants)
    found, complete = search(values, invariants)
    assert complete
    assert_right(values, invariants, found)
    assert len("".join(found)) <= len("".join(invariants)) + 2


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("text", ["a * b", "a + b", "a^2 + b^2", "a * b + c", "a * exp(d / 2)"])
def test_units_change_nothing(text, unit):
    values = values_in([text])
    values["a"] *= unit
    rescaled = [text.replace("a", f"(a / {unit})")]
    found, complete = search(values, rescaled)
    assert complete
    assert_right(values, rescaled, found)


@pytest.mark.parametrize("tolerance", [1e-9, 1e-3])
def test_the_users_own_formula_is_found(tolerance):
    text, values = "tanh(a) * b + atan(a * c)", values_in(["a b c"])
    assert search(values, [text], tolerance, structure_of(values, [text])) == ([text], True)


@pytest.mark.parametrize("text", ["a / (b + 2.9)", "a^2 / (b^2 + 2.9)"])
def test_the_estimable_value_is_not_printed_as_a_coefficient(text):
    assert search(values_in([text]), [text]) == ([text], True)


def test_a_known_parameter_serves_as_a_coefficient():
    values = {"mu": 1.3, "drift": 0.8, "phi": 0.43}
    structure = Model(
        observed=["z"],
        equations="x[t] ~ Normal(phi * x[t-1] + drift, 1)\nz[t] = x[t] + mu",
        parameters=values,
        initial={"x": 0},
    ).structure
    found = ["mu + drift / (1 - phi)", "phi"]
    assert search(values, found, structure=structure) == (found, True)


@pytest.mark.parametrize(("lower", "text"), [(0, "a / b"), (-5, "a - b")])
def test_equal_scales_give_a_ratio_and_equal_shifts_a_difference(lower, text):
    structure = structure_of({"a": 2.0, "b": {"value": 2.0, "lower": lower}})
    assert search({"a": 2.0, "b": 2.0}, [text], structure=structure) == ([text], True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "text", ["tanh(a) + sin(b) * b", "a + b + 0.001 * sin(a * b)", "Phi(a * b) + sin(c)"]
)
def test_a_ridge_without_a_simple_formula_gets_none(text, seed):
    rng = np.random.default_rng(seed)
    values = {name: rng.uniform(0.4, 1) for name in "abce" if name in text + "e"}
    assert search(values, [text, "e"], seed=seed) == (["e"], False)


def test_free_parameters_and_missing_walks():
    values = {"a": 1.0, "b": 2.0}
    assert search(values, ["b"]) == (["b"], True)
    points, tangents, moving = walk(values, ["a * b"])
    assert not find_combinations(structure_of(values), Traced(points[:1], tangents, moving, 1e-9))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("a / 0.5 + b", "2 * a + b"),
        ("a / (1 - 0.8) - b * 3", "5 * a - 3 * b"),
        ("a / 0.3 + b / 2", "a / 0.3 + b / 2"),
    ],
)
def test_formulas_are_printed_plainly(written, plain):
    assert plainly(structure_of({"a": 1.0, "b": 2.0}, [written]).derived["d0"]) == plain


@pytest.mark.slow
@pytest.mark.parametrize(
    "invariants",
    [
        [f"p{i} / p0" for i in range(1, 40)],
        [f"p{i} {'*+'[i % 4 // 2]} p{i + 1}" for i in range(0, 40, 2)],
        [f"p0 + p{i} + p20" for i in range(1, 20)] + [f"p0 + p1 + p{j}" for j in range(21, 40)],
        [" + ".join(f"p{i}" for i in range(40))],
    ],
    ids=["one scale", "twenty pairs", "two factors", "one long sum"],
)
def test_forty_parameters(invariants):
    rng = np.random.default_rng(1)
    values = {f"p{i}": rng.uniform(1, 3) for i in range(40)}
    found, complete = search(values, invariants)
    assert complete
    assert_right(values, invariants, found)
