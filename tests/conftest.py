import os

import pytest

# The tests run on every core at once, so the threads of linear algebra would only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """The user's cache of compiled code is left as it was."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
