import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache."""
    os.environ["ESTIMABLE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
