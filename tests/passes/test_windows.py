"""Sums over slices of run-time length."""

import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import passes
from tests.passes.programs import Checked, equations, floats, get, loop, put, take

N = 203


def between(start, stop, n=N):
    return (jnp.arange(n) >= start) & (jnp.arange(n) < stop)


def row_times_vector(m, x, i):
    mask = jnp.arange(N) < i
    return jnp.where(mask, get(m, i), 0) @ jnp.where(mask, x, 0)


def matrix_times_vector(m, x, i):
    mask = between(i, N)
    return (jnp.where(mask, m[:9] + i, 0) @ jnp.where(mask, x, 0)).sum()


def reversed_column(m, x, i):
    column = take(m, [i - 99, i], [N - 4, 1])[::-1, 0]
    return jnp.where(between(i - 70, 2 * i - 90, N - 4), column * jnp.cumsum(x)[4:], 0).sum()


def greatest(m, x, i):
    return jnp.maximum(jnp.where(between(i, i + 60), get(m, i) - x, -np.inf).max(), -9)


def least_with_padding(m, x, i):
    mask = between(i - 100, 3 * i - 30)
    return jnp.where(mask, 2 + jnp.abs(get(m, i) * x), 1).min() + mask.any()


def sparse_row(m, x, i):
    mask = between(i, i + (get(x, i) ** 2).astype(int))
    return jnp.where(mask, m[0], 0) @ jnp.where(mask, x[jnp.arange(N) * 7 % N], 0)


def chunked(checked):
    return any(eqn.invars[0].aval.shape[-1] == 48 for eqn in equations(checked.jaxpr, "reduce"))


@pytest.mark.parametrize(
    "window", [row_times_vector, matrix_times_vector, reversed_column, greatest, least_with_padding, sparse_row]
)
def test_only_the_chunks_in_the_window_are_computed(window):
    def program(m, x):
        return loop(N, lambda i, x: put(x, jnp.tanh(window(m, x, i) / 999), i), x)

    checked = Checked(program, floats(N, N), floats(N))
    assert chunked(checked) and checked.copies_in_loops() == [] and checked.dispatched_loops() == 0
    if window is row_times_vector:
        checked.agrees(np.where(np.tri(N, k=-1), floats(N, N), np.nan), np.full(N, np.inf))


def test_padding_that_counts_is_not_skipped():
    def program(x):
        return loop(N, lambda i, x: put(x, jnp.where(between(0, i), x, 1).sum() / N, i), x)

    assert not chunked(Checked(program, floats(N)))


def test_a_costly_update_is_computed_apart_from_its_write():
    def program(m):
        return put(m, jnp.sin(m[1:] * 2), 0, 0), put(m, m[1:] * 2, 0, 0)

    assert len(equations(Checked(program, floats(N, N)).jaxpr, "optimization_barrier")) == 1
    with passes.disabled("threads"):
        assert not equations(Checked(program, floats(N, N)).jaxpr, "optimization_barrier")
