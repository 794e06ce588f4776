import os
import shutil
from unittest import mock

import pytest
from matplotlib import pyplot


@pytest.fixture
def clone(request, tmp_path, monkeypatch):
    """Work where a reader does, beside `examples`, and undo what the command sets."""
    shutil.copytree(request.config.rootpath / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield tmp_path
    pyplot.close("all")
