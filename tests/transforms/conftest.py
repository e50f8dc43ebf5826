import jax
import pytest


@pytest.fixture(autouse=True)
def wide():
    """Finite differences need 64 bits."""
    with jax.enable_x64(True):
        yield
