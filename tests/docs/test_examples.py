import re
import runpy
from pathlib import Path

import pandas
import pytest

import estimable

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
MODELS = sorted(path.relative_to(EXAMPLES).as_posix() for path in EXAMPLES.rglob("*.toml"))
GALLERY = (ROOT / "docs/examples.md").read_text(encoding="utf-8")
VERDICTS = dict(re.findall(r"^\| \[(\S+\.toml)\].*\| ([a-z ]+) \|$", GALLERY, re.MULTILINE))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_loads_and_is_listed(name):
    assert estimable.load(EXAMPLES / name).title
    assert name in VERDICTS or name.startswith("tutorial/")


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_loads_and_is_run_by_the_manual(script):
    assert runpy.run_path(str(script))["__doc__"]
    assert f"$ python examples/{script.name}" in GALLERY


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if "static/" in n else [pytest.mark.slow]) for n in VERDICTS],
)
def test_the_listed_verdict(name):
    model = estimable.load(EXAMPLES / name)
    assert estimable.check(model, T=model.horizons[-1], quick=True).verdict == VERDICTS[name]


def test_the_papers_tables_and_figures(tmp_path):
    runpy.run_path(str(EXAMPLES / "papers.py"))["main"]([str(tmp_path), "-K", "200"])
    assert {path.name for path in tmp_path.iterdir()} == {
        *(f"static-table-{number}.csv" for number in ("I", "II", "III", "IV")),
        *(f"static-figure-{number}.png" for number in range(1, 8)),
        *(f"slides-step-{number}.{kind}" for number in (1, 2) for kind in ("csv", "png")),
    }
    first = pandas.read_csv(tmp_path / "static-table-I.csv")
    assert list(first.local_variance) == pytest.approx([2 * 0.8**2 / T for T in (4, 12, 20)], 1e-4)
    # The joint maximum overshoots a = 0.9, and the marginal mode does not.
    for step, mean in [(1, 0.949), (2, 0.898)]:
        table = pandas.read_csv(tmp_path / f"slides-step-{step}.csv", index_col=["T", "parameter"])
        assert table.loc[(50, "a"), "mean"] == pytest.approx(mean, abs=0.003)
