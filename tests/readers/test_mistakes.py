"""Each mistake in a model file gives one error with its line, its cause and a fix."""

import contextlib
import random
from pathlib import Path

import pytest

from estimable import EstimableError, Model, ModelError, SettingsError, limits, load

MODELS = sorted((Path(__file__).parents[1] / "models").glob("*.toml"))
GOOD = '''\
title = "A [title] with = and # in it"
observed = ["z"]
noise = ["eta", "eps"]
constraints = [
  "sigma > 0",
  "phi < 0.95",
]
equations = """
# The state.
x[t] = phi * x[t-1] + eta[t]

z[t] = x[t] + u[t] + sigma * eps[t]
"""
[parameters]
phi = { value = 0.9, lower = -1, upper = 1 }
sigma = 2
[constants]
c = 1
[initial]
x = "c + eta"
[inputs]
u = [1, 2, 3]
[derived]
ratio = "phi / sigma"
[times]
z = { every = 1 }
'''


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "model.toml"
        path.write_bytes(text.encode())
        return path

    return write


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("sigma * eps", "sigam * eps", 12, "Did you mean 'sigma'?"),
        ("sigma * eps", "σ * eps", 12, "Did you mean 'sigma'?"),
        ("sigma * eps", "ln(sigma) * eps", 12, "Did you mean 'log'?"),
        ("sigma * eps", "sigma eps", 12, "operator is missing"),
        ("sigma * eps", "sigma(1) * eps", 12, "sigma * (...)"),
        ("sigma * eps", "sigma[t] * eps", 12, "takes no index"),
        ("sigma * eps", "exp(1, 2) * eps", 12, "takes 1 argument"),
        ("sigma * eps", "0,5 * eps", 12, "with a point"),
        ("sigma * eps[t]", "sigma *", 12, "ends where"),
        ("sigma * eps[t]", "Normal(0, 1)", 12, "with ~"),
        ("sigma * eps", "(sigma * eps", 12, "Unbalanced"),
        ("x[t-1]", "x[t-1)", 10, "Unbalanced"),
        ("x[t-1]", "x[t-1])", 10, "Unbalanced"),
        ("x[t-1]", "x[t+1]", 10, "future"),
        ("x[t-1]", "x[0]", 10, "[initial]"),
        ("x[t-1]", "x", 10, "needs an index"),
        ("x[t-1]", "x[t]", 10, "cycle"),
        ("x[t-1]", "z[t]", 10, "x[t] needs z[t] needs x[t]"),
        ("x[t-1]", "z[t-1]", 10, "'z' has no initial value"),
        ("x[t-1]", "u[t-1]", 10, "'u' has no initial value"),
        ("x[t-1]", "x[t-2]", 20, "needs 2 initial values"),
        ("x[t-1]", "x[t-99999]", 10, "limit"),
        ("x[t] = phi", "x[t+1] = phi", 10, "future"),
        ("x[t] = phi", "x = phi", 10, "no index"),
        ("x[t] = phi", "log(x[t]) = phi", 10, "single variable"),
        ("x[t] = phi", "c[t] = phi", 10, "already a constant"),
        ("z[t] = x", "x[t] = x", 12, "on line 10"),
        ("= phi * x[t-1] + eta[t]", "~ Norml(0, 1)", 10, "Did you mean 'Normal'?"),
        ("= phi * x[t-1] + eta[t]", "~ Normal(0, sigma=1)", 10, "Normal(mean, sd)"),
        ("= phi * x[t-1] + eta[t]", "~ 1 + Normal(0, 1)", 10, "single distribution"),
        ("= phi * x[t-1] + eta[t]", "~ StudentCopula(0.5, phi, sigma)", 10, "df"),
        ("x[t] = phi * x[t-1] + eta[t]", "d(x)/dt = -z", 10, "cycle"),
        ("observed", "obseved", 2, "Did you mean 'observed'?"),
        ('["z"]', '["zz"]', 2, "Did you mean 'z'?"),
        ('["z"]', '["z", "z"]', 2, "twice"),
        ('["z"]', "[“z”]", 2, "straight quotes"),
        ('"eps"]', '"eps", "phi"]', 3, "already a parameter"),
        ("phi < 0.95", "phi < 0.5", 6, "phi = 0.9"),
        ("phi < 0.95", "phi == 0.9", 6, "not an inequality"),
        ("phi < 0.95", "x < 1", 6, "Only parameters"),
        ('\n"""\n[p', "\n[p", 8, "not valid TOML"),
        ("[parameters]", "[parameter]", 14, "Did you mean 'parameters'?"),
        ("value = 0.9", "value = 1", 15, "outside its bounds"),
        ("value = 0.9, ", "", 15, "value' is missing"),
        ("lower = -1", "lower = 3", 15, "not below"),
        ("lower", "min", 15, "Did you mean 'lower'?"),
        ("upper = 1", 'prior = "Beta(1, -1)"', 15, "no density"),
        ("upper = 1", 'prior = "Poisson(1)"', 15, "cannot be a prior"),
        ("sigma = 2", "sigma = nan", 16, "finite"),
        ("sigma = 2", 'sigma = "2"', 16, "without quotes"),
        ("sigma = 2", "sigma = true", 16, "should be a number"),
        ("sigma = 2", "sigma = 2,5", 16, "not valid TOML"),
        ("sigma = 2", "sigma = 2\nT = 5", 17, "above the first [table]"),
        ("c = 1", "c = 1\nc = 2", 19, "once"),
        ("c = 1", "t = 1", 18, "number of the step"),
        ("c = 1", '"c 2" = 1', 18, "cannot be a name"),
        ('x = "c', 'xx = "c', 20, "Did you mean 'x'?"),
        ("c + eta", "c + eta[t]", 20, "takes no index"),
        ("c + eta", "z", 20, "only parameters, constants, noise"),
        ("[1, 2, 3]", "[1, nan, 3]", 22, "step 2"),
        ("[1, 2, 3]", '[1, "a"]', 22, "list of numbers"),
        ("[1, 2, 3]", '{ file = "absent.csv" }', 22, "absent.csv"),
        ("phi / sigma", "phi / sigm", 24, "Did you mean 'sigma'?"),
        ("phi / sigma", "log(-phi)", 24, "'ratio' is nan"),
        ("phi / sigma", "phi / (c - 1)", 24, "'ratio' is inf"),
        ("ratio =", '"a b" =', 24, "cannot be a name"),
        ("ratio =", "t =", 24, "number of the step"),
        ("ratio =", "c =", 24, "already a constant"),
        ("every = 1", "every = 0", 26, "at least 1"),
        ("z = { every = 1 }", "z = [1, 1]", 26, "twice"),
        ("z = { every = 1 }", "x = [1]", 26, "not observed"),
        ("observed =", "format = 2\nnew = 1\nobserved =", 2, "Upgrade"),
        ("observed =", "T = 10_000_000\nobserved =", 2, "limit"),
        ("[1, 2, 3]", "[" * 5000, 22, "limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistake(write, line_end, old, new, line, words):
    assert old in GOOD
    text = GOOD.replace(old, new, 1)
    path = write(text.replace("\n", line_end))
    with pytest.raises(EstimableError) as caught:
        load(path)
    message = str(caught.value)
    assert message.startswith(f"{path}, line {line}: ")
    assert text.split("\n")[line - 1].strip()[:100] in message
    assert words in message


@pytest.mark.parametrize(
    ("equations", "lines"),
    [
        ('"""x[t] = a\nz[t] = x[t]"""', [3, 4]),
        ("'''\n\nx[t] = a # \\n\nz[t] = x[t]'''", [5, 6]),
        ('"x[t] = a\\nz[t] = x[t]"', [3, 3]),
        ('"""\\\n  x[t] = a \\\n\n + 1\nz[t] = x[t]\n"""', [4, 7]),
        ('[\n"x[t] = a",\n# note\n"z[t] = x[t]",\n]', [4, 6]),
    ],
)
def test_equations_know_their_lines_in_every_kind_of_string(write, equations, lines):
    model = load(write(f"observed = ['z']\nparameters.a = 1\nequations = {equations}"))
    assert [equation.place.line for equation in model.structure.equations] == lines


def test_an_input_that_is_too_short_is_named_with_its_line(write):
    model = load(write(GOOD))
    model.require_horizon(3)
    with pytest.raises(ModelError, match="line 22: The input 'u' is too short"):
        model.require_horizon(4)


def test_files_that_cannot_be_read(tmp_path, write):
    (tmp_path / "wide.toml").write_text(GOOD, encoding="utf-16")
    huge = write("#" * (limits.MAX_MODEL_CHARACTERS + 1))
    cases = {"absent.toml": "cannot be read", ".": "cannot be read", "wide.toml": "UTF-8"}
    for name, words in {**cases, huge.name: "limit"}.items():
        with pytest.raises(ModelError, match=words):
            load(tmp_path / name)


@pytest.mark.parametrize(
    "keys",
    [
        {"parameters": {f"a{i}": 1 for i in range(501)}},
        {"equations": [f"x{i}[t] = a" for i in range(1001)]},
        {"equations": [f"d(x{i})/dt = a" for i in range(101)], "observed": "x0"},
        {"equations": [f"x{i}[t] = x{i}[t-400]" for i in range(3)], "observed": "x0"},
        {"equations": "z[t] = z[t-101]", "initial": {"z": "stationary"}},
        {"derived": {f"d{i}": "a + " * 99 + "a" for i in range(600)}},
        {"series": 10**9},
    ],
)
def test_oversized_models_meet_a_limit(keys):
    with pytest.raises(ModelError, match="limit"):
        Model(**{"equations": "z[t] = a", "observed": "z", "parameters": {"a": 1}, **keys})


def test_sizes_in_real_use_pass_and_absurd_ones_do_not():
    limits.require_size(horizon=5000, count=20_000, dimension=5000 * 24)
    limits.require_size(horizon=5000, count=20_000, series=200, dimension=5000 * 200 * 2)
    for size in [
        {"horizon": 10**9},
        {"count": 10**9},
        {"count": 10**6, "dimension": 10**6},
        {"count": 0},
    ]:
        with pytest.raises(SettingsError):
            limits.require_size(**size)


PIECES = [
    *"()[]{}=~,.#\"'\\\n\0 +-*/^<>²−σ٣0t",
    *['"""', "[t]", "[t-1]", "[t-2]", "d(x)/dt", "dt", "time", "1e999", "nan", "inf", "9" * 400],
    *['"stationary"', "where(", "Normal(", "ClaytonCopula(", "survival=true", "eps", "eta", "[]"],
    *["[[inputs]]", "T = ", "series = ", "prior = ", "1979-05-27", "{}", "true", "\\u0000"],
]


def mutated(text, rng):
    """Pieces put in, stretches cut out, and words, values or lines moved about."""
    for _ in range(rng.randint(1, 3)):
        separator = rng.choice(["", "", " ", " ", "\n"])
        parts = text.split(separator) if separator else list(text)
        at = rng.randrange(len(parts))
        parts[at : at + rng.randint(0, 2)] = [rng.choice(rng.choice([PIECES, parts, [""]]))]
        text = separator.join(parts)
    return text


@pytest.mark.parametrize("rounds", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_mangled_file_loads_or_is_refused_clearly(write, rounds):
    rng = random.Random(rounds)
    texts = [GOOD] * 10 + [path.read_text(encoding="utf-8") for path in MODELS]
    loaded = 0
    for _ in range(rounds):
        path = write(mutated(rng.choice(texts), rng))
        try:
            model = load(path)
        except EstimableError as error:
            assert error.place.file == str(path)
        else:
            assert Model(**model.to_dict()).to_dict() == model.to_dict()
            loaded += 1
    assert 0 < loaded < rounds


@pytest.mark.parametrize("rounds", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_any_value_under_any_key_loads_or_is_refused_clearly(rounds):
    rng = random.Random(rounds)
    words = ["a", "x", "z", "eps", "dt", "T", "value", "prior", "file", "every", "steps", "values"]
    atoms = [None, True, 0, 1, -1, 2.5, 10**400, float("nan"), "", "stationary", "a > 0", *words]
    tables = ["parameters", "constants", "initial", "inputs", "derived", "times"]
    plain = ["observed", "noise", "equations", "T", "series", "constraints", "title", "format"]

    def anything(depth):
        items = [anything(depth - 1) for _ in range(rng.randint(0, 2) * bool(depth))]
        return rng.choice([rng.choice(atoms), items, {rng.choice([*words, 1]): v for v in items}])

    loaded = 0
    for _ in range(rounds):
        keys = {
            "equations": "d(x)/dt = -a * x\nz[t] = x[t] + eps[t-1]",
            "observed": ["z"],
            "noise": ["eps"],
            "parameters": {"a": 1},
            "initial": {"x": 1},
        }
        if rng.random() < 0.3:
            keys[rng.choice(tables + plain)] = anything(3)
        else:
            keys.setdefault(rng.choice(tables), {})[rng.choice(words)] = anything(2)
        with contextlib.suppress(EstimableError):
            loaded += bool(Model(**keys).horizons)
    assert 0 < loaded < rounds
