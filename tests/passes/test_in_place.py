"""No step copies a whole array, and a scalar nest is one kernel."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autoloop import passes
from tests.passes.programs import Checked, check, floats, get, integers, loop, put, swap, take

N = 200


def bubble_sort(a):
    def step(j, a):
        return lax.cond(get(a, j) > get(a, j + 1), lambda: swap(a, j, j + 1), lambda: a)

    return loop(N, lambda i, a: loop(N - 1 - i, step, a), a)


def insertion_sort(a):
    def insert(i, a):
        key = get(a, i)

        def step(state):
            j, a, _ = state
            a = put(a, get(a, j), j + 1)
            return j - 1, a, lax.cond(j >= 1, lambda: get(a, j - 1) > key, lambda: False)

        j, a, _ = lax.while_loop(lambda state: state[2], step, (i - 1, a, (i > 0) & (get(a, i - 1) > key)))
        return put(a, key, j + 1)

    return loop(N, insert, a)


def heap_sort(a):
    def sift(a, root, end):
        def step(state):
            a, root, _ = state
            child = 2 * root + 1
            child += lax.cond(child + 1 < end, lambda: get(a, child) < get(a, child + 1), lambda: False)
            return lax.cond(
                get(a, root) < get(a, child),
                lambda: (swap(a, root, child), child, 2 * child + 1 < end),
                lambda: (a, root, False),
            )

        return lax.while_loop(lambda state: state[2], step, (a, root, 2 * root + 1 < end))[0]

    a = loop(N // 2, lambda k, a: sift(a, N // 2 - 1 - k, N), a)
    return loop(N - 1, lambda k, a: sift(swap(a, 0, N - 1 - k), np.int64(0), N - 1 - k), a)


def shuffle(a):
    picks = integers(N, N)
    return loop(N, lambda i, a: swap(a, i, get(picks, i)), a)


def histogram(a):
    def step(i, counts, code, payload):
        index = (get(a, i) * 20 + 100).astype(int)
        code, payload = check(index >= N, 1, index, code, payload)
        return put(counts, get(counts, index) + 1, index), code, payload

    return loop(N, step, jnp.zeros(N, int), np.int32(0), np.int64(0))


def stack(a):
    def step(i, stack, top, out):
        def pop(state):
            top, out = state
            return top - 1, put(out, i, get(stack, top - 1))

        top, out = lax.while_loop(lambda s: (s[0] > 0) & (get(a, get(stack, s[0] - 1)) < get(a, i)), pop, (top, out))
        return put(stack, i, top), top + 1, out

    return loop(N, step, jnp.zeros(N, int), np.int64(0), jnp.zeros(N, int))


def table(a):
    def cell(i, j, t):
        return lax.cond(
            get(a, i) * get(a, j) > 0.5,
            lambda: put(t, get(t, i, j) + 1, i + 1, j + 1),
            lambda: put(t, jnp.maximum(get(t, i, j + 1), get(t, i + 1, j)), i + 1, j + 1),
        )

    return loop(N - 1, lambda i, t: loop(N - 1, lambda j, t: cell(i, j, t), t), jnp.zeros((N, N), int))


def tridiagonal(a):
    def eliminate(i, c, d):
        scale = 4 - get(c, i) * get(a, i) / 9
        return put(c, get(c, i + 1) / scale, i + 1), put(d, (get(d, i + 1) - get(d, i) * get(c, i)) / scale, i + 1)

    c, d = loop(N - 1, eliminate, a, a * 2)
    return loop(N - 1, lambda k, d: put(d, get(d, N - 2 - k) - get(c, N - 2 - k) * get(d, N - 1 - k), N - 2 - k), d)


def exchange(a):
    def step(i, a, b):
        j = i * 7 % N
        return put(a, get(b, j), i), put(b, get(a, i), j)

    return loop(N, step, a, -a)


def loop_under_if(a):
    def step(i, a, total):
        old = get(a, i)
        a = lax.cond(
            old > 0, lambda: loop(i, lambda j, a: put(a, get(a, j) / 2 + get(a, j + 1) / 3, j + 1), a), lambda: a
        )
        return a, total + old

    return loop(N, step, a, 0.0)


def loops_in_both_branches(a):
    def step(i, a, b):
        def smear(x, y):
            return loop(i, lambda j, x: put(x, get(x, j) / 2 + get(y, j) / 3, j + 1), x)

        return lax.cond(get(a, i) > get(b, i), lambda: (smear(a, b), b), lambda: (a, smear(b, a)))

    return loop(N, step, a, -a)


def costly_branches(a):
    def step(i, a, b):
        def heavy():
            x, y = get(a, i), get(b, i)
            return swap(put(a, jnp.sin(x) + jnp.cos(y) + jnp.tanh(x), i), i, 0), put(b, x, i)

        return lax.switch(i % 3, [lambda: (a, b), heavy, lambda: (a, swap(b, i, 1))])

    return loop(N, step, a, -a)


def smooth(a):
    return (take(a, [0], [N - 2]) + take(a, [2], [N - 2])) / 3


def stencils(a):
    def step(_, a, b):
        b = put(b, smooth(a), 1)
        return put(a, smooth(b), 1), b

    return loop(9, step, a, -a)


def stencil_on_itself(a):
    return loop(9, lambda _, a: put(a, smooth(a), 1), a)


def double_buffer(a):
    return loop(9, lambda i, u, v: (put(v, get(u, i) + 1, i + 1), u), a, -a)


def double_buffer_until(a):
    def step(state):
        i, u, v = state
        return i + 1, put(v, get(u, i) + 1, i + 1), u

    return lax.while_loop(lambda state: get(state[1], state[0]) < 9, step, (np.int64(0), a, -a))


def row_swaps(a):
    return loop(50, lambda i, m: swap(m, i, i * 7 % 50), jnp.outer(a[:50], a[:40]))


PROGRAMS = [
    *(bubble_sort, insertion_sort, heap_sort, shuffle, histogram, stack, table, tridiagonal, exchange),
    *(loop_under_if, loops_in_both_branches, costly_branches),
    *(stencils, stencil_on_itself, double_buffer, double_buffer_until, row_swaps),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_one_kernel_that_copies_no_array(program):
    checked = Checked(program, floats(N))
    assert checked.copies_in_loops() == []
    assert checked.dispatched_loops() == 0
    if program.__name__.endswith("sort"):
        assert (checked.results[0] == np.sort(floats(N))).all()


def test_it_is_the_pass_that_removes_the_copies():
    with passes.disabled("in_place"):
        assert Checked(shuffle, floats(N)).copies_in_loops()


def test_no_copies_outside_a_kernel_either():
    with passes.disabled("kernels"):
        assert Checked(row_swaps, floats(N)).copies_in_loops() == []


def test_an_old_version_that_is_still_needed_keeps_its_contents():
    def program(a):
        return loop(N, lambda i, a, total: (put(a, total, i), total + get(put(a, 1.0, 3), i) + a.sum() / N), a, 0.0)

    Checked(program, floats(N))
