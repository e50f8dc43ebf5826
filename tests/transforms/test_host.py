"""Host calls and run-time errors under each transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autoloop.transforms import host_call, raise_if
from tests.transforms.programs import as_program


def logging_loop(log):
    def function(x, n):
        def body(i, s):
            host_call(lambda i: log.append(("step", int(i))), i)
            lax.cond(i % 2 == 1, lambda: host_call(lambda: log.append("odd")), lambda: None)
            host_call(lambda: log.append("never"), when=i < 0)
            return jnp.sin(s)

        host_call(lambda: log.append("start"))
        return lax.fori_loop(0, n, body, x)

    return as_program(function)


def expected(n):
    return ["start", *(entry for i in range(n) for entry in [("step", i), "odd"][: 1 + i % 2])]


ONCE = {
    "plain": lambda f: f,
    "unused": lambda f: jax.jit(lambda x, n: (f(x, n), x)[1]),
    "grad": jax.grad,
    "jit of grad": lambda f: jax.jit(jax.grad(f)),
    "jvp": lambda f: lambda x, n: jax.jvp(lambda x: f(x, n), (x,), (x,)),
    "linearize": lambda f: lambda x, n: jax.linearize(lambda x: f(x, n), x)[1](x),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f)),
    "hessian": jax.hessian,
    "nested": lambda f: jax.grad(as_program(f)),
}


@pytest.mark.parametrize("name", ONCE)
def test_calls_happen_once_and_in_order(name):
    log = []
    jax.block_until_ready(ONCE[name](logging_loop(log))(0.5, 3))
    jax.effects_barrier()
    assert log == expected(3)


def test_two_programs_and_an_error_keep_their_order():
    log = []
    function = logging_loop(log)
    with pytest.raises(jax.errors.JaxRuntimeError, match="negative"):
        jax.block_until_ready(jax.jit(lambda x, n: (function(x, n), function(x, 1), checked(-x)))(0.5, 20))
    assert log == expected(20) + expected(1)


def test_replay_from_a_checkpoint_is_silent():
    log = []
    jax.block_until_ready(jax.grad(logging_loop(log))(0.5, 1100))
    assert log == expected(1100)


@pytest.mark.parametrize("transform", [jax.vmap, lambda f: jax.vmap(jax.grad(f))])
def test_one_call_for_each_live_row(transform):
    log = []
    jax.block_until_ready(transform(logging_loop(log))(np.ones(3), np.array([0, 3, 1])))
    assert sorted(log, key=str) == sorted(expected(0) + expected(3) + expected(1), key=str)


def test_values_keep_their_64_bits():
    values = [np.float64(1 + 2**-40), np.arange(6).reshape(2, 3) + 2**40, np.array([1e-300j + 1]), np.True_]
    seen = []
    jax.block_until_ready(as_program(lambda *xs: (host_call(lambda *got: seen.extend(got), *xs), xs))(*values))
    for got, want in zip(seen, values, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def checked(x):
    y, failed = as_program(lambda x: (x * x, x < 0))(x)
    return raise_if(failed, lambda x: ValueError(f"{x} is negative"), [x], [y])[0]


RAISING = {
    "jit": lambda x: jax.jit(checked)(x[1]),
    "grad": lambda x: jax.grad(checked)(x[1]),
    "jit of grad": lambda x: jax.jit(jax.grad(jax.checkpoint(checked)))(x[1]),
    "vmap": jax.vmap(checked),
    "jit of vmap of grad": jax.jit(jax.vmap(jax.grad(checked))),
    "vmap of vmap": lambda x: jax.jit(jax.vmap(jax.vmap(checked)))(x.reshape(2, 2)),
    "no results": jax.jit(lambda x: (jax.vmap(checked)(x), None)[1]),
    "inside a program": jax.vmap(as_program(lambda x: lax.cond(x > -9, checked, jnp.negative, x))),
}


@pytest.mark.parametrize("name", RAISING)
def test_first_failing_row_raises_and_leaves_nothing_behind(name):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"ValueError: -2\.0 is negative"):
        jax.block_until_ready(RAISING[name](np.array([1.0, -2.0, 3.0, -4.0])))
    jax.effects_barrier()
    jax.block_until_ready(RAISING[name](np.ones(4)))


def test_row_that_skips_the_check_does_not_raise():
    assert RAISING["inside a program"](np.array([-10.0, 2.0])).tolist() == [10, 4]
