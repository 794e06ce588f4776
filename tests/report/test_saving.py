import errno
import subprocess
import sys
from pathlib import Path

import pytest
from report import records

from estimable.errors import ReportError
from estimable.report.saving import check_writable, staged

EARLIER = {"a": b"old a", "b": b"old b", "stale": b"old", "notes.txt": b"mine"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    for name, content in EARLIER.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def write_new(folder):
    with staged(folder, ["stale", "absent"]) as stage:
        for name in "abc":
            (stage / name).write_bytes(b"new")


def test_only_the_earlier_set_is_replaced(folder):
    write_new(folder)
    assert contents(folder) == {"a": b"new", "b": b"new", "c": b"new", "notes.txt": b"mine"}


@pytest.mark.parametrize("step", range(6))
@pytest.mark.parametrize(
    ("fault", "after_moving", "raised"),
    [
        (KeyboardInterrupt(), False, KeyboardInterrupt),
        (KeyboardInterrupt(), True, KeyboardInterrupt),
        (OSError(errno.ENOSPC, "full"), False, ReportError),
    ],
)
def test_a_fault_at_any_move_loses_nothing(folder, monkeypatch, step, fault, after_moving, raised):
    replace, calls = Path.replace, []

    def faulty(source, destination):
        calls.append(source)
        fails = len(calls) == step + 1
        if after_moving or not fails:
            replace(source, destination)
        if fails:
            raise fault

    monkeypatch.setattr(Path, "replace", faulty)
    with pytest.raises(raised):
        write_new(folder)
    assert contents(folder) == EARLIER


def test_ctrl_c_while_writing_loses_nothing(folder):
    with pytest.raises(KeyboardInterrupt), staged(folder) as stage:
        (stage / "a").write_bytes(b"half")
        raise KeyboardInterrupt
    assert contents(folder) == EARLIER


def test_a_folder_in_the_way_is_kept(folder):
    (folder / "c").mkdir()
    (folder / "c" / "thesis").touch()
    with pytest.raises(ReportError, match="is a folder"):
        write_new(folder)
    assert (folder / "c" / "thesis").exists()
    assert (folder / "a").read_bytes() == b"old a"


def test_the_early_check_leaves_nothing(folder):
    check_writable(folder / "new" / "deeper")
    check_writable(folder)
    assert contents(folder) == EARLIER


@pytest.mark.parametrize("path", ["notes.txt", "notes.txt/below"])
def test_the_early_check_refuses_a_file(folder, path):
    with pytest.raises(ReportError, match="Cannot save the report in"):
        check_writable(folder / path)


def test_running_out_of_space_in_the_netcdf_file_keeps_the_earlier_report(tmp_path):
    pytest.importorskip("resource")
    for name in ("report.html", "report.json", "report.nc"):
        (tmp_path / name).write_text("earlier")
    before = contents(tmp_path)
    script = f"""
import resource
from report import records
from estimable.report.figures import gallery
gallery.gallery = lambda report: []
resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
records.build(K=500).save({str(tmp_path)!r})
"""
    tests = Path(__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], cwd=tests, capture_output=True, text=True)
    assert run.returncode == 1
    assert "ReportError: Cannot save the report" in run.stderr
    assert contents(tmp_path) == before


def test_figures_of_an_earlier_report_go_and_a_users_own_stay(tmp_path):
    report = records.build({"a": 1.0}, [4, 9], estimators=(), states=(), profiles={}, directions=[])
    (tmp_path / "figure-spread.png").touch()
    report.save(tmp_path)
    assert "figure-spread.png" in contents(tmp_path)  # no report was here, so it is not ours
    (tmp_path / "figure-mine.png").touch()
    report.save(tmp_path)
    expected = {"report.html", "report.json", "report.nc", "figure-rmse.png", "figure-mine.png"}
    assert set(contents(tmp_path)) == expected | {"figure-spread.png"}
    records.build({"a": 1.0}, [4], estimators=(), states=(), profiles={}, directions=[]).save(
        tmp_path
    )
    assert "figure-rmse.png" not in contents(tmp_path)
