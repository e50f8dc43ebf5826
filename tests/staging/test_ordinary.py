import jax
import numpy as np
import pytest

from autoloop import autojit
from autoloop.jit.inspection import inspect_call
from tests.oracle import difference, disagreement, observe
from tests.staging.ordinary import CASES


@pytest.mark.parametrize("name", CASES)
def test_called_directly(name):
    fn, args, _, unrolls = CASES[name]
    compiled = autojit(fn)
    expected = observe(fn, args)
    assert expected.error is None
    assert not disagreement(expected, observe(compiled, args), (args, {}))
    notes = inspect_call(compiled, args, {}).notes
    unrolled = {note.place for note in notes if note.verdict == "unrolled" and "a few Python" not in note.why}
    assert any(note.scope for note in notes) and len(unrolled) <= unrolls, notes


@pytest.mark.parametrize("name", [name for name, (_, _, jit, _) in CASES.items() if jit])
def test_under_jit(name):
    fn, args, _, _ = CASES[name]
    static = [k for k, value in enumerate(args) if not isinstance(value, np.ndarray)]
    with jax.enable_x64(True):
        result = jax.jit(autojit(fn), static_argnums=static)(*args)
    assert not difference(*(jax.tree.map(np.asarray, each) for each in (observe(fn, args).value, result)))
