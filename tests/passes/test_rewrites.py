"""Selects, unrolling, counting, products and division."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autoloop import passes
from tests.passes import test_in_place
from tests.passes.programs import Checked, equations, floats, get, loop, loops, put

A = floats(200)


def test_a_cheap_conditional_write_selects_one_element():
    jaxpr = Checked(test_in_place.bubble_sort, A).jaxpr
    assert not equations(jaxpr, "cond")
    assert all(eqn.outvars[0].aval.size == 1 for eqn in equations(jaxpr, "select_n"))


@pytest.mark.parametrize("which", [-3, 0, 1, 2, 9])
def test_a_switch_clamps_its_index(which):
    def program(a, k):
        return lax.switch(k, [lambda: (put(a, 1, 1), 1), lambda: (a, 2), lambda: (put(a, get(a, 1), 2), 3)])

    assert not equations(Checked(program, A, np.int32(which)).jaxpr, "cond")


@pytest.mark.parametrize(
    "branch",
    [
        lambda a: jnp.exp(a),
        lambda a: a[::-1] * lax.while_loop(lambda x: x > 1, lambda x: x / 2, a[0]),
        lambda a: (jax.debug.print("{}", a[0]), a)[1],
    ],
)
def test_costly_looping_and_effectful_branches_stay(branch):
    closed = jax.make_jaxpr(lambda a: lax.cond(a[0] > 9, branch, lambda a: a, a))(A)
    assert equations(passes.optimise(closed), "cond")


def test_work_under_a_condition_is_not_hoisted_by_xla():
    def program(a, x):
        def endless(i, a):
            return put(a, lax.while_loop(lambda x: x != 1, lambda x: x * 2, x), i)

        return loop(199, lambda i, a: lax.cond(get(a, i) > 9, endless, lambda i, a: a, i + 1, a), a)

    assert Checked(program, A, np.int64(0)).copies_in_loops() == []


@pytest.mark.parametrize(("steps", "left"), [(0, 0), (1, 0), (4, 0), (5, 1)])
def test_tiny_loops_unroll(steps, left):
    checked = Checked(lambda a: loop(steps, lambda i, s: s * get(a, i) + 1, 1.0), A)
    assert len(loops(checked.jaxpr)) == left and checked.count("unroll") == (0 < steps < 5)


def test_a_while_with_fixed_conditions_is_counted():
    def program(n, go):
        up = lax.while_loop(lambda s: (s[0] < n) & go, lambda s: (s[0] + 1, s[1] + 3), (0, 5))
        return up, lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, s[1] + n), (n, n))

    checked = Checked(program, np.int64(4), np.True_)
    assert loops(checked.jaxpr) == []
    checked.agrees(np.int64(4), np.False_)
    checked.agrees(np.int64(-4), np.True_)


def test_swapped_arrays_end_in_the_right_places():
    def step(i, u, v):
        return put(v, get(u, i) + 1, i + 1), u

    def program(a, n):
        until = lax.while_loop(lambda s: s[0] * s[0] < n, lambda s: (s[0] + 1, *step(*s)), (np.int64(0), a, -a))
        return loop(n, step, a, -a), until

    checked = Checked(program, A, np.int64(0))
    for n in (1, 2, 5, 10):
        checked.agrees(A, np.int64(n))


def test_jax_indexing_becomes_slices():
    def program(m):
        def step(i, m):
            m = m.at[i, 3].set(m[i - 1, 2]).at[i * 2].add(m[i, 3]).at[i, 1:4].max(0.5)
            return m.at[i + 9, i].multiply(m.at[i * 2, 0].get(mode="fill", fill_value=2), mode="clip")

        return lax.fori_loop(0, 30, step, m), lax.fori_loop(0, 30, lambda i, x: x.at[i].set(m[i, 0] * 2), m[0])

    checked = Checked(program, floats(30, 30))
    assert checked.copies_in_loops() == [] and len(loops(checked.jaxpr)) == 1
    assert not any(eqn.primitive.name.startswith(("scatter", "gather")) for eqn in equations(checked.jaxpr))


def test_a_sum_of_broadcast_products_is_a_dot():
    checked = Checked(lambda a, b: (a[:, :, :, None] * b[None]).sum((1, 2)), floats(9, 5, 6), floats(5, 6, 7))
    assert equations(checked.jaxpr, "dot_general") and not equations(checked.jaxpr, "mul")


def hidden(number):
    return lax.optimization_barrier(np.float64(number))


DIVISIONS = {
    "hoisted": lambda a, d: loop(200, lambda i, b: put(b, get(a, i) * get(b, i - 1) / hidden(49), i), a / a),
    "vectorised": lambda a, d: loop(200, lambda i, a: put(a, get(a, i) / hidden(49), i), a),
    "vectorised by an argument": lambda a, d: loop(200, lambda i, a: put(a, get(a, i) / d, i), a),
    "vectorised constant": lambda a, d: loop(200, lambda i, b: put(b, 49.0 / get(a, i), i), a),
    "unrolled": lambda a, d: loop(2, lambda i, s: s * d / (i * 0 + 49), 1.0),
    "whole array": lambda a, d: a / lax.optimization_barrier(jnp.full(200, 49.0)),
    "known dividend": lambda a, d: (jnp.asarray(np.full(200, 7.0)) * 7) / d,
    "repeated dividend": lambda a, d: jnp.full((3, 200), 49.0) / a,
}


@pytest.mark.parametrize("name", DIVISIONS)
def test_division_stays_true(name):
    args = np.full(200, 49.0), np.float64(49)
    closed = passes.optimise(passes.simplify(jax.make_jaxpr(DIVISIONS[name])(*args)))
    assert (jax.jit(jax.extend.core.jaxpr_as_fun(closed))(*args)[0] == 1).all()


@pytest.mark.parametrize("skip", [(), ("fold",)])
def test_quotients_are_those_of_numpy_to_the_bit(skip):
    def program(a, b, xp=jnp):
        return a / b / 7, a / (b / 3), a / xp.sqrt(b), 3 / xp.sqrt(b), a[:, None] / b, 5 / (xp.arange(200.0) + 1)

    b = np.abs(floats(200, seed=1))
    with passes.disabled(*skip):
        results = Checked(program, A, b).results
    for got, expected in zip(results, program(A, b, np)):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("name", passes.PASSES)
def test_every_pass_can_be_left_out(name):
    def program(a):
        return test_in_place.loop_under_if(loop(200, lambda i, b: put(b, get(a, i) * 2, i), a))

    with passes.disabled(name):
        Checked(program, A)
