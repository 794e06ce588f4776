import ast
import pkgutil
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from known import MODELS

import estimable

SOURCE = Path(estimable.__file__).parent
# Each may import only from those before it.
LAYERS = ["arrays", "errors", "spelling", "cache", "limits", "stopping", "results", "symbolic"]
LAYERS += ["numerics", "points", "model", "readers", "likelihood", "estimation", "diagnosis"]
LAYERS += ["report", "study", "cli", "__main__"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way_and_use_nothing_private():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        layer = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        for name in imported(path):
            parts = name.split(".")
            assert not any(p.startswith("_") for p in parts), (
                path,
                name,
            )
            assert parts[0] != "pickle", path
            if parts[0] == "estimable":
                assert LAYERS.index(parts[1]) <= layer, f"{path} imports {name}"


def test_no_modules_import_each_other_not_even_for_types_or_inside_functions():
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    needs = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported(path)}
        for module, path in paths.items()
    }
    order = list(TopologicalSorter(needs).static_order())  # a CycleError names any circle
    assert order.index("estimable.report.figures.paths") < order.index("estimable.report.fit")


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import estimable.cli", "numpy"),
        (
            "import estimable.report.report, estimable.report.figures",
            "jax",
        ),
    ],
)
def test_light_paths_stay_light(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert {absent!r} not in sys.modules"],
        check=True,
    )


def test_a_study_changes_no_global_state():
    code = f"""
import os, warnings, jax, numpy
def state():
    return dict(jax.config.values), dict(os.environ), numpy.geterr()
before = state()
import estimable
estimable.check(estimable.load({str(MODELS / "square.toml")!r}), T=4, K=2000)
assert state() == before and jax.numpy.ones(1).dtype == "float32"
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_architecture_page_names_what_exists():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
    files = re.findall(r"`(\w+/[\w/]+\.py)`", page.replace("`tests/", ""))
    functions = re.findall(r"`(\w+\.\w+\.[\w.]+)`", page)
    assert len(files) > 5 and len(functions) > 15
    assert [name for name in files if not (SOURCE / name).exists()] == []
    assert all(callable(pkgutil.resolve_name(f"estimable.{name}")) for name in functions)
