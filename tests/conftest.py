import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """JAX's caches keep millions of objects alive. Set aside, they are not walked again by each full collection."""
    gc.collect()
    gc.freeze()


def pytest_configure():
    gc.set_threshold(20_000)
