"""Loops as native code inside the programs that XLA runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import autojit
from autoloop.backends.native import ffi


def decay(x, rate):
    level = 0.0
    for i in range(len(x)):
        while level > 1:
            level *= rate
        level += x[i]
        x[i] = level
    return x


def pick(x, places):
    total = 0.0
    for place in places:
        total += x[place]
    return total


def has_nest(function, *args):
    return "@autoloop_" in jax.jit(function).lower(*args).as_text()


TRANSFORMATIONS = {
    "jit": lambda f: f,
    "grad": lambda f: jax.grad(lambda x, rate: f(x, rate).sum(), (0, 1)),
    "vmap": lambda f: lambda x, rate: jax.vmap(f, (0, None))(jnp.stack([x, 2 * x]), rate),
}
X = np.linspace(0, 2, 50)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_the_nests_are_made_after_the_transformation(name):
    native, xla = (TRANSFORMATIONS[name](autojit(decay, backend=backend)) for backend in ("native", "xla"))
    assert has_nest(native, X, 0.7) and not has_nest(xla, X, 0.7)
    jax.tree.map(np.testing.assert_allclose, jax.jit(native)(X, 0.7), jax.jit(xla)(X, 0.7))


def test_the_environment_chooses_unless_the_function_does(monkeypatch):
    monkeypatch.setenv("AUTOLOOP_BACKEND", "xla")
    assert not has_nest(autojit(decay), X, 0.7) and has_nest(autojit(decay, backend="native"), X, 0.7)


def test_a_jax_argument_is_not_written():
    x = jnp.asarray(X)
    np.testing.assert_array_equal(autojit(decay)(x, 0.7), decay(X.copy(), 0.7))
    np.testing.assert_array_equal(x, X)


def test_a_failed_check_keeps_its_details():
    compiled = jax.jit(autojit(pick))
    assert compiled(X, np.array([-1, 0])) == 2
    with pytest.raises(Exception, match="index 77 is out of bounds"):
        compiled(X, np.array([1, 77])).block_until_ready()


def test_what_may_leave_the_process_holds_no_native_code():
    compiled = autojit(decay)
    assert "@autoloop_" not in compiled.lower(jnp.asarray(X), 0.7).as_text()
    assert "@autoloop_" not in jax.export.export(jax.jit(compiled))(X, 0.7).mlir_module()


def test_an_unknown_calling_convention_falls_back_to_xla(monkeypatch):
    monkeypatch.setattr(ffi, "KNOWN_VERSIONS", set())
    monkeypatch.setattr(ffi, "is_available", ffi.is_available.__wrapped__)
    with pytest.warns(UserWarning, match="run on XLA"):
        assert not has_nest(autojit(decay), X, 0.7)
