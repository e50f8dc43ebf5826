"""`prune` and `simplify`: what is left is ordinary `lax`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.extend.core import Primitive, jaxpr_as_fun

from autoloop import passes
from tests.passes.programs import Checked, equations, floats, get, loop, loops, put

A = floats(50)


def names(closed):
    return [eqn.primitive.name for eqn in equations(closed)]


def body(closed):
    (eqn,) = loops(closed)
    return eqn.params["jaxpr" if eqn.primitive.name == "scan" else "body_jaxpr"]


@pytest.mark.parametrize("static", [True, False])
def test_prune_follows_carries_through_loops_and_branches(static):
    def program(x, y, z, n):
        def step(i, x, y, z):
            return lax.cond(i > 2, lambda: (x + y, y * 2, jnp.sin(z) + x), lambda: (x, y, z))

        return loop(5 if static else n, step, x, y, z)

    pruned, used = passes.prune(jax.make_jaxpr(program)(1.0, 2.0, 3.0, 5), [True, False, False])
    assert used == [True, True, False, not static]
    assert "sin" not in names(pruned)
    assert jaxpr_as_fun(pruned)(1.0, 2.0, *[5] * (not static)) == [7.0]


def test_prune_drops_stacked_inputs_and_outputs():
    closed = jax.make_jaxpr(lambda a, b: lax.scan(lambda s, x: (s + x[0], (s, x[1])), 0.0, (a, b), reverse=True))(A, A)
    pruned, used = passes.prune(closed, [False, True, False])
    assert used == [True, False]
    np.testing.assert_array_equal(jaxpr_as_fun(pruned)(A)[0], jaxpr_as_fun(closed)(A, A)[1])


def logging_program(log):
    def program(x, n):
        def step(i, x, count):
            io_callback(lambda v: log.append(("a", float(v))), None, x, ordered=True)
            lax.cond(i == 1, lambda: io_callback(lambda: log.append("b"), None, ordered=True), lambda: None)
            return x * 2, count + 1

        return loop(n, step, x, 0)[1]

    return jax.make_jaxpr(program)(1.0, 3)


@pytest.mark.parametrize("run", [passes.simplify, passes.optimise, lambda closed: passes.prune(closed, [False])[0]])
def test_effects_stay_in_order(run):
    log = []
    jax.jit(jaxpr_as_fun(run(logging_program(log))))(1.0, 3)
    jax.effects_barrier()
    assert log == [("a", 1.0), ("a", 2.0), "b", ("a", 4.0)]


def test_prune_can_drop_effects():
    pruned, used = passes.prune(logging_program([]), [True], effects=False)
    assert used == [False, True] and not pruned.effects


def test_calls_are_inlined_constants_folded_and_repeats_shared():
    def program(a):
        three = lax.add(np.int64(1), np.int64(2))
        return lax.cond(three > 2, lambda: jax.jit(jnp.sin)(a) + jnp.sin(a), lambda: jnp.cos(a))

    assert names(Checked(program, A, simplify=True).jaxpr) == ["sin", "add"]


def test_float_identities_that_do_not_hold_are_left():
    checked = Checked(lambda a: (a * 0.0, a - a, a == a), np.array([np.nan, np.inf, -1.0]), simplify=True)
    assert names(checked.jaxpr) == ["mul", "sub", "eq"]


def test_comparisons_allow_for_wrapping_integers():
    checked = Checked(lambda n: (n + 1 > n, n.astype(np.int8).astype(int) == n), np.int64(2**63 - 1), simplify=True)
    assert checked.results == [False, False]


def test_what_only_passes_through_is_forwarded():
    def program(a):
        return loop(9, lambda i, a, s: lax.cond(s > 1, lambda: (a, s / 2), lambda: (a, s + get(a, i))), a, 0.0)

    jaxpr = Checked(program, A, simplify=True).jaxpr
    assert all(var.aval.shape == () for eqn in loops(jaxpr) + equations(jaxpr, "cond") for var in eqn.outvars)


def test_invariants_are_hoisted_but_broadcasts_stay_with_their_users():
    def program(a):
        return loop(3, lambda i, s: s * jnp.full(50, a.sum()) + get(jnp.stack([a, -a, jnp.exp(a)]), i), a)

    inside = names(body(Checked(program, A, simplify=True).jaxpr))
    assert not {"concatenate", "exp", "reduce_sum"} & set(inside) and "broadcast_in_dim" in inside


def test_heavy_work_and_inner_loops_stay_in_a_loop_that_may_not_run():
    def program(m, n):
        return loop(n, lambda i, s: s * (m @ m).sum() + lax.while_loop(lambda k: k != 1, lambda k: k * 2, n), 1.0)

    closed = passes.optimise(jax.make_jaxpr(program)(floats(99, 99), 0))
    assert not {"dot_general"} & {eqn.primitive.name for eqn in closed.jaxpr.eqns}
    assert len(equations(loops(closed)[0].params["body_jaxpr"], "while")) == 1


@pytest.mark.parametrize("index", [lambda i: i, lambda i: i + 7, lambda i: 45 - i])
def test_a_filled_array_becomes_a_stacked_output(index):
    def program(a):
        return loop(40, lambda i, s, out: (jnp.sin(s) + get(a, i), put(out, s, index(i))), 1.0, a * 2)

    jaxpr = Checked(program, A, simplify=True).jaxpr
    assert "dynamic_update_slice" not in names(body(jaxpr))
    gradients = [jax.grad(lambda a: (f(a)[1] ** 2).sum())(A) for f in (program, jaxpr_as_fun(jaxpr))]
    np.testing.assert_allclose(*gradients)
    np.testing.assert_allclose(jax.vmap(jaxpr_as_fun(jaxpr))(np.stack([A, A]))[1][1], program(A)[1])


@pytest.mark.parametrize(
    "step", [lambda i, a: put(a, i, 2 * i), lambda i, a: put(a, i, i + 40), lambda i, a: put(a, get(a, 3), i)]
)
def test_other_writes_stay(step):
    assert "dynamic_update_slice" in names(body(Checked(lambda a: loop(20, step, a), A, simplify=True).jaxpr))


def test_custom_derivatives_survive():
    double = jax.custom_jvp(lambda x: x * 1.0)
    double.defjvps(lambda tangent, _, x: 2 * tangent)
    simple = passes.simplify(jax.make_jaxpr(lambda x: loop(3, lambda i, x: double(x), x))(1.0))
    assert jax.grad(lambda x: jaxpr_as_fun(simple)(x)[0])(1.0) == 8.0


def test_unknown_primitives_are_neither_shared_nor_moved():
    strange = Primitive("sin")
    strange.def_abstract_eval(lambda x: x)
    closed = jax.make_jaxpr(lambda x: loop(9, lambda i, s: s + strange.bind(x) * strange.bind(x), x))(1.0)
    assert names(body(passes.optimise(closed))).count("sin") == 2


@pytest.mark.parametrize("simplify", [True, False])
def test_keys_stacked_outputs_and_batched_whiles(simplify):
    def program(a):
        def step(key, x):
            key, new = lax.cond(x > 0, lambda: jax.random.split(key), lambda: jnp.stack([key, key]))
            return key, (x + jax.random.normal(new), new)

        noisy, keys = lax.scan(step, jax.random.key(0), a, reverse=True)[1]
        halve = jax.vmap(lambda x: lax.while_loop(lambda x: x > 0.1, lambda x: x / 2, x))
        return halve(noisy), jax.random.key_data(keys), lax.scan(lambda s, x: (s + x, s), 0.0, a, reverse=True)

    Checked(program, A[:5], simplify=simplify)


def test_the_program_keeps_its_precision_whatever_the_caller_has_set():
    closed = jax.make_jaxpr(lambda a: loop(50, lambda i, s: s / 3 + get(a, i), 0.0))(A)
    with jax.enable_x64(False):
        optimised = passes.optimise(closed)
        single = Checked(lambda a: lax.fori_loop(0, 50, lambda i, a: a.at[i].multiply(3), a), A.astype("f"))
    assert optimised.out_avals == closed.out_avals and single.results[0].dtype == "float32"


def test_closed_over_tracers_stay_differentiable():
    def function(w):
        return jaxpr_as_fun(passes.simplify(jax.make_jaxpr(lambda x: loop(3, lambda i, x: x * w, x))(1.0)))(1.0)[0]

    assert jax.grad(function)(2.0) == 12.0


def test_switches(monkeypatch):
    monkeypatch.setenv("AUTOLOOP_SKIP_PASSES", "fold, share")
    with passes.disabled("hoist"):
        assert passes.skipped() == {"fold", "share", "hoist"}
    assert passes.skipped() == {"fold", "share"}
    assert names(passes.simplify(jax.make_jaxpr(lambda x: jnp.sin(x) + jnp.sin(x))(1.0))).count("sin") == 2
