"""Values and derivatives against Python loops and finite differences."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autoloop.transforms import call_program
from tests.transforms import programs
from tests.transforms.programs import as_program, compiled, differences, oracle

X = np.array([[0.7, -0.4, 0.9, 0.3, -1.2, 0.5, 0.1, -0.8], [-0.6, 0.2, -0.3, 1.1, 0.4, -0.9, 0.8, 0.6]])
N = np.array([8, 5])
close = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)


def loss(function):
    return lambda x, n: (function(x, n) ** 2 * np.arange(1.0, 9)).sum()


def slope(program, x, n):
    return differences(lambda x: loss(oracle(program))(x, n), x)


@pytest.mark.parametrize("program", programs.ALL)
def test_value_and_gradient(program):
    function = jax.jit(jax.value_and_grad(loss(compiled(program))))
    for x, n in [*zip(X, N), (X[0], N[0] * 0)]:
        value, gradient = function(x, n)
        close(value, loss(oracle(program))(x, n))
        close(gradient, slope(program, x, n))


@pytest.mark.parametrize("program", [programs.guarded_recurrence, programs.views, programs.loop_under_a_branch])
def test_grad_of_vmap(program):
    value, gradient = jax.jit(jax.value_and_grad(lambda x: jax.vmap(loss(compiled(program)))(x, N).sum()))(X)
    close(value, sum(map(loss(oracle(program)), X, N)))
    close(gradient, [slope(program, x, n) for x, n in zip(X, N)])


@pytest.mark.parametrize("program", [programs.banded_nest, programs.loop_under_a_branch])
def test_vmap_of_grad(program):
    close(jax.jit(jax.vmap(jax.grad(loss(compiled(program)))))(X, N), [slope(program, x, n) for x, n in zip(X, N)])


def test_shared_argument_gets_no_nan_from_other_rows():
    def function(w, x):
        return lax.cond(x[0] > 0, lambda: jnp.sum(jnp.log(w @ jnp.sqrt(x)) + jnp.log(x * w[0])), lambda: w[0, 0] * x[1])

    w, x = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([[1.0, 2.0], [-1.0, np.e], [0.0, 0.0]])
    got = jax.grad(lambda w: jax.vmap(as_program(function), (None, 0))(w, x).sum())(w)
    close(got, sum(jax.grad(function)(w, row) for row in x))


def test_branch_that_no_row_takes_gives_no_nan():
    function = as_program(lambda w, x: lax.cond(x > 0, lambda: jnp.sqrt(w) * x, lambda: w * x))
    close(jax.grad(lambda w: jax.vmap(function, (None, 0))(w, -np.ones(3)).sum())(-1.0), -3)


def test_finished_row_keeps_an_array_that_a_branch_reshapes():
    def function(x, n):
        def body(i, y):
            return lax.cond(y[0] > 0, lambda: y.reshape(4, 2).at[i].set(x[:2]), lambda: y.reshape(4, 2)).reshape(8)

        return lax.fori_loop(0, n - 5, body, x)

    close(jax.vmap(as_program(function))(X, N), list(map(function, X, N)))


def test_unused_result_gives_no_nan():
    function = as_program(lambda x: lax.fori_loop(0, 3, lambda i, s: (s[0] * 2, jnp.sqrt(s[1])), (x, x)))
    assert jax.grad(lambda x: function(x)[0])(0.0) == 8


def test_nested_vmap_with_mixed_axes():
    program = programs.guarded_recurrence
    got = jax.vmap(jax.vmap(compiled(program), (1, None)), (None, 0))(X.T, N)
    close(got, [[oracle(program)(x, n) for x in X] for n in N])


def through_jvp_rule(function):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return wrapped


GRADIENTS = {
    "jacfwd": jax.jacfwd,
    "linearize": lambda f: lambda x: jax.vmap(jax.linearize(f, x)[1])(np.eye(8)),
    "transposed jvp": lambda f: lambda x: jax.linear_transpose(lambda t: jax.jvp(f, (x,), (t,))[1], x)(1.0)[0],
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f)),
    "jit inside": lambda f: jax.grad(jax.jit(f)),
    "scan outside": lambda f: jax.grad(lambda x: lax.scan(lambda s, _: (s + f(x) / 2, None), 0.0, length=2)[0]),
    "nested": lambda f: jax.grad(as_program(f)),
    "gradient inside a program": lambda f: as_program(jax.grad(f)),
    "batched jvp rule": lambda f: jax.grad(jax.checkpoint(lambda x: jax.vmap(through_jvp_rule(f))(x[None])[0])),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_every_way_to_a_gradient(name):
    function = loss(compiled(programs.traced_recurrence))
    close(jax.jit(GRADIENTS[name](lambda x: function(x, N[1])))(X[0]), slope(programs.traced_recurrence, X[0], N[1]))


def test_second_order():
    function = loss(compiled(programs.traced_recurrence))
    gradient = jax.jit(lambda x: jax.grad(function)(x, N[0]))
    want = differences(gradient, X[0])
    close(jax.jit(jax.hessian(function))(X[0], N[0]), want)
    close(jax.jit(jax.grad(lambda x: gradient(x) @ X[1]))(X[0]), X[1] @ want)


def test_a_long_while_needs_no_bound():
    def rotate(z, n):
        return lax.fori_loop(0, n, lambda i, w: w * jnp.exp(1j * z) + 1e-9 * jnp.sin(w.real), 1 + 0j).imag

    gradient, forward = jax.jit(jax.grad(as_program(rotate))), jax.jit(jax.jacfwd(rotate))
    for n in 1023, 1024, 1025, 200_000, 1_000_000:
        close(gradient(1e-3, n), forward(1e-3, n))


def test_scan_with_a_huge_tape_is_checkpointed():
    def function(x):
        return lax.scan(lambda y, t: (jnp.sin(y) + t * x, y[0]), x, jnp.linspace(0, 1, 3000), reverse=True)[1].sum()

    x = np.linspace(0, 1, 12_000)
    gradient = jax.jit(jax.grad(as_program(function))).lower(x).compile()
    assert gradient.memory_analysis().temp_size_in_bytes < 400 * x.nbytes
    close(gradient(x)[0], jax.grad(function)(x[:1])[0])


def test_gather_and_scatter_with_repeated_indices():
    def function(x):
        def body(i, y):
            index = jnp.array([i, 2, 2, 11])
            y = y.at[index].set(jnp.sin(y[index - 1 - index // 11 * 9]) * jnp.arange(4.0), mode="drop")
            return y.at[index[:3] + 1].add(y[1:4] ** 2)

        return jnp.sum(lax.fori_loop(1, 4, body, x) ** 2)

    close(jax.grad(as_program(function))(X[0]), differences(jax.jit(function), X[0]))
    guarded = lambda x: lax.cond(x[0] > 0, function, jnp.sum, x)
    got = jax.jit(jax.grad(lambda x: jax.vmap(as_program(guarded))(x).sum()))(X)
    close(got, list(map(jax.jit(jax.grad(guarded)), X)))


def test_keys_custom_rules_and_barriers():
    clipped = jax.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (g / 2,))

    def function(x, key, n):
        def body(i, state):
            y, key = state
            key, used = jax.random.split(key)
            a, b = lax.optimization_barrier((y, x))
            return clipped(jax.nn.relu(a)) * jax.random.normal(used, y.shape) + b, key

        return lax.fori_loop(0, n, body, (x, key))[0].sum()

    keys = jax.random.split(jax.random.key(0))
    want = [jax.jit(jax.grad(function), static_argnums=2)(x, key, int(n)) for x, key, n in zip(X, keys, N)]
    close(jax.jit(jax.grad(lambda x: jax.vmap(as_program(function))(x, keys, N).sum()))(X), want)


def test_while_that_jax_batched():
    doubling = jax.vmap(lambda x: lax.while_loop(lambda s: s < 5, lambda s: 2 * s, x))
    close(jax.grad(as_program(lambda x: doubling(x).sum()))(np.array([1.0, 3.0, 7.0])), [8, 2, 1])


def test_constants_may_be_tracers():
    def function(w):
        program = jax.make_jaxpr(lambda n: lax.fori_loop(0, n, lambda i, s: s * w, 1.0))(3)
        return call_program(program, 3)[0]

    close(jax.vmap(jax.grad(function))(np.array([2.0, 3.0])), [12, 27])


def test_collective_over_the_mapped_axis():
    function = as_program(lambda x: x / lax.psum(x, "rows") + lax.axis_index("rows"))
    close(jax.vmap(function, axis_name="rows")(np.array([1.0, 3.0])), [0.25, 1.75])


def test_weak_results_stay_weak():
    program = jax.make_jaxpr(lambda x: lax.fori_loop(0, 2, lambda i, s: s * s, x))(1.0)
    function = lambda x: call_program(program, x)[0] * np.float32(1)
    assert jax.vmap(function)(jnp.full(2, 1.0)).dtype == jax.value_and_grad(function)(1.0)[0].dtype == np.float32


@pytest.mark.parametrize("x64", [False, True])
def test_strict_settings(x64):
    def function(x, n):
        return lax.fori_loop(np.int32(1), n, lambda i, y: y.at[i].set(jnp.sin(y[i - 1])), x).sum()

    x, n = X.astype(np.float32), N.astype(np.int32)
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        with jax.enable_checks(True):
            got = jax.jit(jax.vmap(jax.grad(as_program(function))))(x, n)
    assert got.dtype == np.float32
    close(got, jax.jit(jax.vmap(jax.jacfwd(function)))(x, n), rtol=1e-4)


def test_64_bits_in_a_scope_that_ends_before_the_rules_run():
    def function(x):
        with jax.enable_x64(True):
            body = lambda x: lax.fori_loop(0, 3, lambda i, s: (s * s + 1e9) - 1e9, x.astype(float)).astype(np.float32)
            return as_program(body)(x)

    with jax.enable_x64(False):
        close(jax.vmap(jax.grad(jax.jit(function)))(np.float32([1.5])), [8 * 1.5**7])


@pytest.mark.parametrize("setting", [jax.disable_jit, partial(jax.debug_nans, True)])
def test_debugging_settings(setting):
    with setting():
        close(jax.grad(as_program(lambda x: lax.while_loop(lambda s: s < 5, lambda s: 2 * s, x)))(1.0), 8)
