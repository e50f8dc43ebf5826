import jax
import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same, assert_staged, difference, observe
from tests.staging.ordinary import CASES


@pytest.mark.parametrize("name", CASES)
def test_called_directly(name):
    fn, args, _ = CASES[name]
    assert not isinstance(assert_same(fn, *args), Exception)
    assert_staged(fn, *args)


@pytest.mark.parametrize("name", [name for name, (_, _, jit) in CASES.items() if jit])
def test_under_jit(name):
    fn, args, _ = CASES[name]
    static = [k for k, value in enumerate(args) if not isinstance(value, np.ndarray)]
    with jax.enable_x64(True):
        result = jax.jit(autojit(fn), static_argnums=static)(*args)
    assert not difference(*(jax.tree.map(np.asarray, each) for each in (observe(fn, args).value, result)))
