"""What may be part of one kernel. XLA fails to compile a kernel that has anything else."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autoloop.backends.xla import kernels
from autoloop.ir import TRANSCENDENTAL
from tests.passes.programs import Checked, floats, get, integers, loop, put


def repeated(step):
    return lambda x, *rest: loop(7, lambda i, x: step(x, i, *rest).astype(x.dtype), x)


def assert_one_kernel(checked):
    assert checked.count("kernels") == 1 and checked.dispatched_loops() == 0


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int32"])
def test_products_and_reductions(dtype):
    def step(x, i, m, wide):
        y = m @ x[:300] + x[:300] @ m + x[:4096] @ x[4:4100] if dtype[0] == "f" else x[:300] * (x[:4096] @ x[4:4100])
        small = x[:64].reshape(8, 8)
        y += (small @ small.T).sum() + (wide * x[:20]).sum(0).sum() + (wide * x[:20]).sum(1) + jnp.abs(x).max()
        return put(x, y / 1e4, i)

    args = [(floats(*shape) * 2).astype(dtype) for shape in [(5000,), (300, 300), (300, 20)]]
    assert_one_kernel(Checked(repeated(step), *args))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_matrix_vector_products(dtype):
    def step(x, i, m):
        return jnp.tanh(m.T @ (m @ x) + (x @ m.T) @ m) / 99

    for columns in (kernels.MIN_MATRIX_SIDE, 512, kernels.MAX_TRANSCENDENTAL_ELEMENTS):
        m = floats(kernels.MAX_ELEMENTS // columns, columns).astype(dtype) / 999
        assert_one_kernel(Checked(repeated(step), m[0], m))


def test_mathematical_functions():
    def step(x, i):
        functions = [getattr(lax, name) for name in sorted(TRANSCENDENTAL - {"pow", "atan2"}) if hasattr(lax, name)]
        total = sum(jnp.nan_to_num(function(x)) for function in functions) + lax.atan2(x, x + 1) + x**x
        return jnp.abs(jnp.sin(total + jnp.cumsum(x) + x.argmax() + jnp.round(x) + x % 0.3)) * 1e-3 + 0.4

    assert_one_kernel(Checked(repeated(step), np.linspace(0.1, 0.9, 40)))


@pytest.mark.parametrize("mode", ["clip", "drop"])
def test_gathers_and_scatters(mode):
    def step(m, i, picks):
        at = get(picks, i)
        m = m.at[at].add(m[at % 30] / 3, mode=mode).at[:, at].max(1.0, mode=mode)
        return m.at[at, at + 1].multiply(0.5, mode=mode).at[jnp.arange(3) + i, 2:5].set(m[:3, :3], mode=mode)

    checked = Checked(repeated(step), floats(30, 20), integers(34, 7, 6))
    assert_one_kernel(checked)


def test_an_operand_that_xla_finds_unused():
    def program(a, n, unused):
        return loop(n, lambda i, a: put(a, get(a, i) + (unused * 0 + i * (unused & 0)), i + 1), a)

    assert_one_kernel(Checked(program, floats(50), np.int64(9), np.int64(3)))


def test_results_that_xla_finds_constant():
    def program(x):
        def step(state):
            power, base, bits = state
            return jax.lax.rem(power * base, 1), jax.lax.rem(base * base, 1), bits >> 1

        return jax.lax.while_loop(lambda state: state[2] > 0, step, (np.int64(0), x, np.int64(1)))

    Checked(program, np.int64(3))


@pytest.mark.parametrize("others", [0, 1])
def test_operands_that_xla_finds_constant(others):
    def program(x):
        table, scale = jnp.asarray(floats(50)) * 2, jnp.sqrt(2.0)
        first = jnp.full(50, x) if others else jnp.sin(np.ones(50))
        return loop(49, lambda i, a: put(a, get(a, i) * get(table, i) / scale + get(floats(60), i), i + 1), first)

    assert_one_kernel(Checked(program, np.float64(2)))


@pytest.mark.parametrize(
    "step",
    [
        lambda m, i: m @ m / 99,
        lambda m, i: jnp.sort(m, axis=0).T,
        lambda m, i: jnp.sin(m),
        lambda m, i: jax.pure_callback(np.flipud, m, m.astype("f")),
    ],
)
def test_library_calls_and_heavy_steps_keep_the_runtime(step):
    assert Checked(repeated(step), floats(100, 100).astype("f")).count("kernels") == 0


def test_the_inner_loop_of_such_a_loop_is_a_kernel():
    def step(m, i):
        return loop(99, lambda j, m: put(m, get(m, i, j) / 2, i, j + 1), m @ m / 99)

    checked = Checked(repeated(step), floats(100, 100))
    assert checked.count("kernels") == 1 and checked.dispatched_loops() <= 1


def test_a_scaled_matrix_is_not_stored_for_its_product_with_a_vector():
    checked = Checked(lambda m, x: 1.5 * m @ x + (m * m).sum(1), floats(300, 300), floats(300))
    assert checked.compiled.memory_analysis().temp_size_in_bytes < 300 * 300


def test_long_single_precision_sums_keep_their_accuracy():
    total = Checked(lambda x: (x * x).sum(), np.full(4_000_000, 0.1, "f")).results[0]
    assert total == pytest.approx(40_000, rel=1e-4)
