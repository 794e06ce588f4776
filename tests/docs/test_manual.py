"""Every example of the README and the docs runs, and prints what they say it does."""

import re
import runpy
import shlex
import tomllib
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import estimable
from estimable.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = ROOT / "docs/api.md"
FENCE = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FIGURE = r"-?\d+(?:\.\d+)?e-?\d+|-?\d+\.\d+"


class Block(NamedTuple):
    page: Path
    comment: str
    language: str
    text: str

    @property
    def slow(self):
        return self.comment == "slow"


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(language, pages=PAGES):
    found = (Block(page, *parts) for page in pages for parts in FENCE.findall(read(page)))
    return [block for block in found if block.language == language]


def cases(chosen):
    return [
        pytest.param(block, id=block.page.stem, marks=[pytest.mark.slow] * block.slow)
        for block in chosen
    ]


def commands(block):
    """Each command's words, and the output that is quoted below it."""
    for part in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
        line, _, quoted = part.partition("\n")
        yield shlex.split(line), quoted


def run(words):
    program, *arguments = words
    if program == "estimable":
        assert main(arguments) == 0
    else:
        assert program == "python"
        with mock.patch("sys.argv", arguments):
            runpy.run_path(arguments[0], run_name="__main__")


def matches(quoted, printed):
    """Word for word. Another processor may round the last digit of a figure the other way."""
    pattern, figures = "", []
    for token in re.findall(rf"^\.\.\.$|{FIGURE}|\S", quoted, re.MULTILINE):
        if token == "...":
            pattern += ".*?"
        elif re.fullmatch(FIGURE, token):
            pattern += rf"\s*({FIGURE})"
            figures.append(Decimal(token))
        else:
            pattern += rf"\s*{re.escape(token)}"
    found = re.fullmatch(pattern + r"\s*", printed, re.DOTALL)
    return bool(found) and all(
        abs(ours - theirs) <= Decimal(10) ** min(x.as_tuple().exponent for x in (ours, theirs))
        for ours, theirs in zip(figures, map(Decimal, found.groups()), strict=True)
    )


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("a  yes 0.25\nT = 10\nend", True),
        ("a yes 0.26\nT = 10", True),
        ("a yes 0.27\nT = 10", False),
        ("a yes 0.3\nT = 10", False),
        ("a no 0.25\nT = 10", False),
        ("a yes 0.25\nT = 11", False),
        ("title\na yes 0.25\nT = 10", False),
    ],
)
def test_the_comparison_of_outputs(printed, same):
    assert matches("a yes 0.25\nT = 10\n...\n", printed) == same


@pytest.mark.parametrize("block", cases(b for b in blocks("console") if "$ dask" not in b.text))
def test_commands_print_what_is_quoted(block, clone, capsys):
    for words, quoted in commands(block):
        run(words)
        printed = capsys.readouterr().out
        assert matches(quoted, printed), printed


@pytest.mark.parametrize("block", cases(b for b in blocks("console") if "$ dask" in b.text))
def test_the_command_for_a_cluster(block, clone, capsys):
    """On a cluster of the test's own, since the manual's port may be someone else's."""
    from distributed import LocalCluster

    *_, (words, _) = commands(block)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        words[words.index("--scheduler") + 1] = cluster.scheduler_address
        run(words)
    assert "19 POINTS" in capsys.readouterr().out


def python_cases():
    """A page's blocks build on each other, so its slow ones run together with the rest."""
    for page in PAGES:
        every = blocks("python", [page])
        if fast := [block for block in every if not block.slow]:
            yield pytest.param(fast, id=page.stem)
        if fast != every:
            yield pytest.param(every, id=f"all of {page.stem}", marks=pytest.mark.slow)


@pytest.mark.parametrize("code", list(python_cases()))
def test_python_runs(code, clone):
    names = {"__name__": "__main__"}
    for block in code:
        exec(compile(block.text, block.page.name, "exec"), names)


@pytest.mark.parametrize("block", cases(blocks("toml")))
def test_a_model_loads_or_is_part_of_an_example(block):
    if block.comment.startswith("from "):
        assert block.text in read(ROOT / block.comment.removeprefix("from "))
    else:
        assert estimable.Model(**tomllib.loads(block.text)).horizons


def test_the_quoted_mistake(clone, capsys):
    page = [ROOT / "docs/model-file.md"]
    Path("model.toml").write_text(blocks("toml", page)[0].text.replace("tau * eps", "tua * eps"))
    assert main(["check", "model.toml"]) == 2
    assert capsys.readouterr().err == f"estimable: {blocks('text', page)[0].text}"


def test_the_readme_installs_for_the_run_that_it_quotes_and_the_tests_that_ci_runs():
    job, tests = (b.text.strip().split(" && .venv/bin/") for b in blocks("sh", PAGES[:1]))
    assert blocks("console", PAGES[:1])[0].text.startswith(f"$ {job[-1]}")
    assert tests[1:] == ['pip install ".[test]"', "pytest -n auto"]
    assert all(part in read(ROOT / ".ci/run") for part in ('".[test]"', '/bin/pytest" -n auto\n'))
    python = f"python{read(ROOT / '.python-version').strip()} -m venv"
    assert job[0].startswith(python) and tests[0] == job[0] and python in read(ROOT / ".ci/run")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in read(PAGES[0]) for page in PAGES[1:])


@pytest.mark.parametrize("command", ["check", "plan", "sweep", "optimize", "fit", "design"])
def test_every_option_is_described(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    option = r"(?<![\w-])--?[a-zA-Z]+"
    described = set(re.findall(option, read(REFERENCE)))
    assert set(re.findall(option, capsys.readouterr().out)) - {"-h"} <= described


@pytest.mark.parametrize("command", ["check", "plan", "sweep", "optimize", "fit"])
def test_every_key_of_the_json_is_described(command):
    records = vars(import_module(f"estimable.results.{command}")).items()
    keys = {
        key
        for name, kind in records
        if not name.endswith("Settings")  # their keys are the options
        for key in getattr(kind, "model_fields", ())
    }
    assert keys and keys <= set(re.findall(r"`(\w+)", read(REFERENCE)))


def test_every_public_name_is_described():
    assert set(estimable.__all__) <= set(re.findall(r"`(\w+)", read(REFERENCE)))
