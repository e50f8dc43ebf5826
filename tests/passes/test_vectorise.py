import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autoloop import passes
from autoloop.passes.arrays import vectorise
from tests.passes.programs import Checked, check, equations, floats, get, integers, loop, loops, put, take

N = 96
A, B, M = floats(N), floats(N, seed=1), floats(N, N)


def nest(n, body, *state):
    return loop(n, lambda i, *state: loop(n, lambda j, *state: body(i, j, *state), *state), *state)


def stencil(a, b, m):
    return nest(N - 2, lambda i, j, t: put(t, get(m, i, j + 1) + get(m, i + 2, j) * get(a, i), i + 1, j + 1), m * 2)


def matrix_product(a, b, m):
    def cell(i, j, c):
        return loop(N, lambda k, c: put(c, get(c, i, j) + get(m, i, k) * get(m, k, j), i, j), c)

    return nest(N, cell, m + 1)


def conditional_write(a, b, m):
    return loop(N, lambda i, b: lax.cond(get(a, i) > 0, lambda: put(b, jnp.log(get(a, i)), i), lambda: b), b)


def conditional_sum(a, b, m):
    return nest(N, lambda i, j, s: lax.cond(get(m, i, j) > 0, lambda: s - get(m, i, j), lambda: s), 1.0)


BECOME_SLICES = {
    "map": lambda a, b, m: loop(N, lambda i, b: put(b, jnp.exp(get(a, i)) + i, i), b),
    "in place": lambda a, b, m: loop(N, lambda i, a: put(a, get(a, i) * get(b, i), i), a),
    "shift down": lambda a, b, m: loop(N - 1, lambda i, a: put(a, get(a, i + 1), i), a),
    "backwards": lambda a, b, m: loop(N - 3, lambda i, b: put(b, get(a, i), N - 2 - i), b),
    "odd from even": lambda a, b, m: loop(N // 2, lambda i, a: put(a, jnp.exp(get(a, 2 * i)), 2 * i + 1), a),
    "halves": lambda a, b, m: loop(N // 2, lambda i, a: put(a, get(a, N - 1 - i) * 2, i), a),
    "sum": lambda a, b, m: loop(N, lambda i, s: s + get(a, i) * get(b, i), 0.5),
    "any": lambda a, b, m: loop(N, lambda i, found: found | (get(a, i) > 2), False),
    "last value": lambda a, b, m: loop(N, lambda i, s, x: (s + get(a, i), get(b, i)), 0.0, 0.0),
    "row sums": lambda a, b, m: nest(N, lambda i, j, a: put(a, get(a, i) + get(m, i, j), i), a),
    "column sums": lambda a, b, m: nest(N, lambda i, j, a: put(a, get(a, j) + get(m, i, j), j), a),
    "flat index": lambda a, b, m: nest(N, lambda i, j, f: put(f, get(a, i) * get(b, j), i * N + j), m.ravel()),
    "stencil": stencil,
    "matrix product": matrix_product,
    "conditional write": conditional_write,
    "conditional sum": conditional_sum,
}


@pytest.mark.parametrize("name", BECOME_SLICES)
def test_independent_steps_become_slices(name):
    checked = Checked(BECOME_SLICES[name], A, B, M)
    assert loops(checked.jaxpr) == []
    assert not {"gather", "scatter", "scatter-add"} & {eqn.primitive.name for eqn in equations(checked.jaxpr)}


@pytest.mark.parametrize(
    "program", [matrix_product, lambda a, b, m: loop(N, lambda i, c: put(c, m @ get(m, i), i), m * 0)]
)
def test_loops_of_products_become_one_matrix_product(program):
    (dot,) = equations(Checked(program, A, B, M).jaxpr, "dot_general")
    assert dot.outvars[0].aval.shape == (N, N)


def test_products_that_need_no_carry_are_done_ahead_of_a_sequential_loop():
    checked = Checked(lambda m: loop(N, lambda i, x: jnp.tanh(x @ m + m @ get(m, N - 1 - i)) / 99, m[0]), M)
    assert sorted(eqn.outvars[0].aval.shape for eqn in equations(checked.jaxpr, "dot_general")) == [(N,), (N, N)]


DEPENDENT = {
    "recurrence": lambda a, b: loop(N - 1, lambda i, a: put(a, get(a, i) / 2 + get(b, i), i + 1), a),
    "running sum": lambda a, b: loop(N, lambda i, s, b: (s + get(a, i), put(b, s, i)), 0.0, b),
    "decay": lambda a, b: loop(N, lambda i, s: s / 2 + get(a, i), 0.0),
    "alternating": lambda a, b: loop(N, lambda i, s: get(a, i) - s, 0.0),
    "reset": lambda a, b: loop(N, lambda i, s: jnp.where(get(a, i) > 1, 0.0, s + 1), 0.0),
    "previous": lambda a, b: loop(N, lambda i, x, b: (get(a, i), put(b, x, i)), 0.0, b),
    "mirror": lambda a, b: loop(N, lambda i, a: put(a, get(a, N - 1 - i) + 1, i), a),
    "reads a written element": lambda a, b: loop(N, lambda i, a: put(a, get(a, i) - get(a, 5), i), a),
    "overlapping writes": lambda a, b: loop(N - 1, lambda i, b: put(b, take(a, [i], [2]) + i, i), b),
    "clamped writes": lambda a, b: loop(N, lambda i, b: put(b, get(a, i), i + 3), b),
    "data as index": lambda a, b: loop(N, lambda i, b: put(b, i, (get(a, i) ** 2).astype(int)), b),
    "whole array": lambda a, b: loop(N, lambda i, a: put(a, a.mean(), i), a),
    "float product": lambda a, b: loop(N, lambda i, p: p * get(a, i), 1.0),
}


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_steps_stay_a_loop(name):
    assert Checked(DEPENDENT[name], A, B, platform="gpu").count("vectorise") == 0


@pytest.mark.parametrize("compare", [jnp.less, jnp.less_equal, jnp.greater, jnp.greater_equal])
def test_best_so_far_keeps_ties_and_nans(compare):
    def step(a, i, where, best):
        wins = compare(get(a, i), best)
        return jnp.where(wins, i, where), jnp.where(wins, get(a, i), best)

    checked = Checked(lambda a, x: loop(N, lambda *s: step(a, *s), -1, x), A.round(), np.float64(0), platform="gpu")
    assert checked.count("vectorise") == 1
    for first in (np.nan, np.inf, -np.inf, 0.0):
        for a in (np.where(B > 0, np.nan, A.round()), A * np.nan, np.where(B > 0, np.nan, -np.inf), np.sign(A) * 0):
            _, best = checked.agrees(a, np.float64(first))
            assert np.isnan(best) or np.signbit(best) == np.signbit(checked.reference(a, np.float64(first))[1])


def test_the_first_failure_wins():
    def program(m, limit, code):
        def step(i, j, code, payload):
            code, payload = check(get(m, i, j) > limit, 1, i * N + j, code, payload)
            return lax.cond(i > j, lambda: check(get(m, i, j) < -limit, 2, j, code, payload), lambda: (code, payload))

        return nest(N, step, code, np.int64(-1))

    checked = Checked(program, M, np.float64(3), np.int32(0))
    assert loops(checked.jaxpr) == []
    for m, limit, code in [(M, 9, 0), (-M, 3, 0), (M, 2, 0), (-M, 2, 0), (M, 2, 7)]:
        checked.agrees(m, np.float64(limit), np.int32(code))


def test_a_histogram_is_a_scatter_only_on_an_accelerator():
    def program(bins, counts):
        return loop(N, lambda i, counts: put(counts, get(counts, get(bins, i)) + 1, get(bins, i)), counts)

    args = integers(25, N) - 2, np.zeros(20)
    assert equations(Checked(program, *args, platform="gpu").jaxpr, "scatter-add")
    assert Checked(program, *args).count("vectorise") == 0


def test_a_traced_count_runs_in_blocks_and_then_step_by_step():
    def program(a, n):
        return loop(jnp.minimum(n, 1000), lambda i, a, s: (put(a, get(a, i) * 2, i), s + get(a, i)), a, 0.0)

    checked = Checked(program, floats(1000), np.int64(777))
    assert checked.count("vectorise") == 1
    for n in (-5, 0, 1, 32, 64, 65, 1000):
        checked.agrees(floats(1000), np.int64(n))


def test_triangular_indices_are_proven_in_range():
    def program(m):
        return loop(
            300,
            lambda i, m: loop(299 - i, lambda k, m: put(m, get(m, i, i + 1 + k) - get(m, i, i), i, i + 1 + k), m),
            m,
        )

    checked = Checked(program, floats(300, 300))
    assert checked.count("vectorise") == 1
    assert checked.copies_in_loops() == [] and checked.dispatched_loops() == 0


def test_large_temporaries_are_avoided_by_blocks(monkeypatch):
    monkeypatch.setattr(vectorise, "MAX_TEMPORARY_ELEMENTS", 1000)
    checked = Checked(lambda a: nest(N, lambda i, j, s: s + jnp.abs(get(a, i) - get(a, j)), 0.0), A)
    assert checked.count("vectorise") == 2
    assert max(var.aval.size for eqn in equations(checked.jaxpr) for var in eqn.outvars) <= 1000


def test_a_recurrence_in_each_column_serves_all_columns_at_once():
    def program(m):
        return loop(
            N, lambda j, m: loop(N - 1, lambda i, m: put(m, get(m, i, j) / 3 + get(m, i + 1, j), i + 1, j), m), m
        )

    checked = Checked(program, M)
    assert len(loops(checked.jaxpr)) == 1 and checked.copies_in_loops() == []


def test_short_inner_loops_of_a_sequential_nest_stay_scalar():
    def program(a):
        return loop(N - 6, lambda i, a: put(a, loop(5, lambda j, s: s + get(a, get(picks, j)), 0.0) / 9, i + 6), a)

    picks = integers(N, 5)
    assert Checked(program, A).dispatched_loops() == 0


def test_notes_name_the_loop_and_the_pass_can_be_switched_off():
    def program(a, b, m):
        with jax.named_scope("loop7"):
            return BECOME_SLICES["map"](a, b, m)

    assert Checked(program, A, B, M).notes == [("vectorise", "loop7")]
    with passes.disabled("vectorise"):
        assert Checked(program, A, B, M).notes == [("kernels", "loop7")]
