"""No fault of the cache changes a design."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from estimable.cache import cache_directory, write_atomically
from estimable.points.design import design
from estimable.points.store import remembered


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ESTIMABLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_made_once():
    remembered("entry", (2, 3), lambda: np.ones((2, 3)))
    assert np.all(remembered("entry", (2, 3), lambda: np.zeros((2, 3))) == 1)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:40] + bytes([b[40] ^ 1]) + b[41:]]
)
def test_a_damaged_entry_is_made_again(root, damage):
    expected = design(6, 64)
    (entry,) = (root / "designs").iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert np.array_equal(design(6, 64), expected)
    assert entry.read_bytes() == sound


def test_the_entries_used_longest_ago_make_room(root, monkeypatch):
    monkeypatch.setattr("estimable.cache.MOST_BYTES", 2000)
    for age, name in enumerate(["recent", "old", "new"]):
        remembered(name, (10, 10), lambda: np.ones((10, 10)))
        (entry,) = (root / "designs").glob(f"{name}*")
        os.utime(entry, (1000 - age, 0))
    assert {p.name.partition("-")[0] for p in (root / "designs").iterdir()} == {"recent", "new"}


def test_runs_share_a_cache():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: design(6, 64), range(8))
    assert all(np.array_equal(first, other) for other in others)
    assert not np.array_equal(first, design(6, 64, seed=1))


def test_an_unusable_folder_is_done_without(root):
    root.write_text("a file in the way")
    assert cache_directory("designs") is None
    assert design(3, 10).shape == (10, 3)


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(root, monkeypatch):
    path = cache_directory("designs") / "old"
    write_atomically(path, b"old")

    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert design(3, 10).shape == (10, 3)
    assert [entry.read_bytes() for entry in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_cache_is_private():
    directory = cache_directory("designs")
    assert directory.stat().st_mode & 0o777 == 0o700
    directory.chmod(0o777)
    assert cache_directory("designs") is None
