import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from known import MODELS

import estimable
from estimable.cli import main
from estimable.cli.console import TerminalProgress

SLIDES = MODELS / "paper_state_space.toml"


def command(*arguments, cache=None, out=subprocess.PIPE, **options):
    environment = os.environ | ({"ESTIMABLE_CACHE_DIR": str(cache)} if cache else {})
    line = [sys.executable, "-m", "estimable", *map(str, arguments)]
    return subprocess.Popen(
        line, stdout=out, stderr=subprocess.PIPE, text=True, env=environment, **options
    )


def finish(process):
    out, errors = process.communicate(timeout=300)
    return process.returncode, out, errors


def figures(process):
    status, out, errors = finish(process)
    assert (status, errors) == (0, "")
    return json.loads(out, parse_constant=pytest.fail)["horizons"]


def test_the_figures_survive_a_shared_a_warm_and_a_broken_cache(tmp_path):
    study = ("check", SLIDES, "-T", "6", "-K", "64", "--json")
    together = [command(*study, cache=tmp_path / "cache") for _ in range(2)]
    first, second = map(figures, together)
    assert first == second == figures(command(*study, cache=tmp_path / "cache"))
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert entries
    for path in entries:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    damaged = {path: path.read_bytes() for path in entries}
    assert figures(command(*study, cache=tmp_path / "cache")) == first
    assert not [path for path in entries if path.exists() and path.read_bytes() == damaged[path]]
    (tmp_path / "file").touch()
    assert figures(command(*study, cache=tmp_path / "file" / "cache")) == first


def test_text_leads_with_the_answer_and_require_sets_the_status():
    ridge = ("check", MODELS / "paper_sum_ridge.toml", "-T", "5", "--quick")
    status, out, errors = finish(command(*ridge))
    assert (status, errors) == (0, "")
    assert out.splitlines()[1].startswith("NOT OBSERVABLE")
    assert "a + b" in out
    assert max(map(len, out.splitlines())) <= 80
    assert finish(command(*ridge, "--require", "observable"))[0] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.toml"], "nowhere.toml"),
        ([SLIDES, "--set", "a=2"], "bound"),
        ([SLIDES, "--set", "x00=2"], "x0"),
        ([SLIDES, "-T", "0"], "T must be"),
        ([SLIDES, "-T", "four"], "whole numbers"),
        ([SLIDES, "-T", "1000000000"], "limit"),
        ([SLIDES, "-K", "1000000000"], "limit"),
        ([SLIDES, "--estimators", "jiont"], "joint"),
        ([SLIDES, "--paper", "-T", "20", "-K", "50"], "K >= 2d"),
        ([MODELS / "emax_hill.toml", "-T", "49"], "dose"),
    ],
)
def test_bad_input_gets_status_2_and_one_message(arguments, message):
    status, out, errors = finish(command("check", *arguments))
    assert (status, out) == (2, "")
    assert message in errors
    assert "Traceback" not in errors


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_an_interrupt_stops_the_fits_and_writes_nothing(tmp_path):
    study = ("check", SLIDES, "-T", "200", "-K", "20000", "--out", tmp_path / "out")
    # A shell's background job, as this test run may be, hands down an ignored SIGINT.
    process = command(*study, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert process.stdout.readline()  # the verdict, which comes before the fits
    process.send_signal(signal.SIGINT)
    status, _, errors = finish(process)
    assert (status, errors) == (130, "estimable: interrupted\n")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "trap",
    [
        "Finalised(); time.sleep(60)",
        "Finalised()",
        "try: interrupt()\n    except KeyboardInterrupt: raise ImportError",
        "atexit.register(interrupt)",
    ],
)
def test_an_interrupt_that_python_drops_still_ends_the_command(trap):
    code = f"""
import atexit, signal, sys, time
from estimable.cli import design, main
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(*_): signal.raise_signal(signal.SIGINT)
class Finalised: __del__ = interrupt
def run(_):
    {trap}
    return 0
design.run = run
sys.exit(main())
"""
    line = [sys.executable, "-c", code, "design", "-d", "1", "-K", "1"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=50)
    assert (done.returncode, done.stderr) == (130, "estimable: interrupted\n")


@pytest.mark.parametrize("encoding", ["ascii", "cp932"])
def test_help_in_an_encoding_without_accents(encoding, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    status, out, errors = finish(command("check", "--help"))
    assert (status, errors) == (0, "")
    assert "--require" in out


def test_a_fault_of_the_program_is_not_taken_for_an_unmet_requirement(monkeypatch, capsys):
    monkeypatch.setattr("estimable.cli.design.run", lambda _: 1 / 0)
    assert main(["design", "-d", "1", "-K", "1"]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("seconds", "said"), [(1, ""), (6, "estimable: Fits: about 10 minutes to go.\n")]
)
def test_a_long_run_says_once_how_long_it_will_take(seconds, said, monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=itertools.count(500, seconds).__next__)
    monkeypatch.setattr("estimable.cli.console.time", clock)
    with TerminalProgress() as progress:
        progress.begin("Fits", 102)
        for _ in range(102):
            progress.advance()
    assert capsys.readouterr().err == said


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_output_that_cannot_be_written_is_not_taken_for_an_unmet_requirement():
    quick = ("check", MODELS / "paper_variance.toml", "-T", "3", "--quick")
    with Path("/dev/full").open("w") as full:
        status, _, errors = finish(command(*quick, out=full))
    assert (status, errors.count("\n")) == (2, 1)
    assert "No space left" in errors
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert finish(command(*quick, out=closed)) == (141, None, "")


@pytest.mark.parametrize("name", ["points.npy", "points.csv"])
def test_design_writes_the_points(tmp_path, name):
    path = tmp_path / name
    assert (
        finish(command("design", "-d", "3", "-K", "21", "--design", "lcd", "--out", path))[0] == 0
    )
    written = np.load(path) if name.endswith("npy") else np.loadtxt(path, delimiter=",")
    np.testing.assert_array_equal(written, estimable.design(3, 21, "lcd"))
