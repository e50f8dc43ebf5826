import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import autojit, cond, for_loop, ref_addupdate, ref_get, ref_set, run_state

X = jnp.linspace(0.1, 1.0, 6)


def recurrence(x):
    def body(i, refs):
        y, total = refs
        y[i + 1] += jnp.sin(y[i]) * y[i // 2]
        total[()] += y[i] ** 2

    y, total = for_loop(len(x) - 1, body, (x, 0.0))
    return y.sum() + total


def recurrence_in_python(x):
    total = 0.0
    for i in range(len(x) - 1):
        x = x.at[i + 1].add(jnp.sin(x[i]) * x[i // 2])
        total += x[i] ** 2
    return x.sum() + total


TRANSFORMATIONS = {
    "eager": lambda f: f(X),
    "jit": lambda f: jax.jit(f)(X),
    "jvp": lambda f: jax.jvp(f, (X,), (X,))[1],
    "linearize": lambda f: jax.linearize(f, X)[1](X),
    "grad": lambda f: jax.grad(f)(X),
    "hessian": lambda f: jax.hessian(f)(X),
    "grad of grad": lambda f: jax.grad(lambda x: jax.grad(f)(x).sum())(X),
    "vmap": lambda f: jax.vmap(f)(jnp.stack([X, -X])),
    "vmap of grad": lambda f: jax.vmap(jax.grad(f))(jnp.stack([X, -X])),
    "grad of vmap": lambda f: jax.grad(lambda x: jax.vmap(f)(x).sum())(jnp.stack([X, -X])),
    "grad of checkpoint": lambda f: jax.jit(jax.grad(jax.checkpoint(f)))(X),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_agrees_with_a_python_loop_under(name):
    transform = TRANSFORMATIONS[name]
    np.testing.assert_allclose(transform(recurrence), transform(recurrence_in_python), rtol=2e-4, atol=1e-5)


def test_works_under_strict_settings():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"), jax.enable_checks(True):
        got = jax.grad(recurrence)(X)
    np.testing.assert_allclose(got, jax.grad(recurrence_in_python)(X), rtol=1e-5)


def test_is_one_loop_whatever_its_length():
    assert str(jax.make_jaxpr(recurrence)(jnp.ones(500))).count("sin") == 1


@pytest.mark.parametrize("unroll", [1, 3])
@pytest.mark.parametrize(("reverse", "digits"), [(False, 123), (True, 3210)])
def test_order_of_steps(reverse, digits, unroll):
    def body(i, ref):
        ref[...] = 10 * ref[...] + i

    assert for_loop(4, body, 0, reverse=reverse, unroll=unroll) == digits


def test_a_sequence_of_counts_makes_a_nest():
    def body(i, j, refs):
        refs["out"][j, i] = refs["in"][i, j]

    m = jnp.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(for_loop((2, 3), body, {"in": m, "out": jnp.zeros((3, 2), int)})["out"], m.T)


@pytest.mark.parametrize("state", [None, (), {}])
def test_state_may_be_empty(state):
    assert for_loop(3, lambda i, refs: None, state) == state


def test_no_steps_and_a_traced_count():
    def body(i, ref):
        ref_addupdate(ref, (), i)

    assert for_loop(0, body, 7) == 7
    assert jax.jit(lambda n: for_loop(n, body, 0))(5) == 10


def test_reads_are_jax_arrays_and_copies():
    def swap(ref):
        first = ref_get(ref, 0)
        assert isinstance(first, jax.Array) and (ref.shape, ref.dtype) == ((2, 2), jnp.float32)
        ref_set(ref, 0, ref[1])
        ref[1] = first

    np.testing.assert_array_equal(run_state(swap, jnp.eye(2)), jnp.eye(2)[::-1])


def test_repeated_indices_all_add():
    assert run_state(lambda ref: ref_addupdate(ref, jnp.array([1, 1]), 1), jnp.zeros(2, int)).tolist() == [0, 2]


def test_inner_loop_and_branch_write_the_outer_refs():
    def outer(i, total):
        def inner(j, _):
            cond(j <= i, lambda: ref_addupdate(total, i, j), lambda: None)

        for_loop(4, inner, None)

    assert for_loop(4, outer, jnp.zeros(4, int)).tolist() == [0, 1, 3, 6]


def test_ref_is_read_but_not_written_inside_lax():
    def reading(i, ref):
        ref[i] = jax.lax.cond(i > 0, lambda: 2 * ref[i - 1], lambda: ref[0])

    assert for_loop(3, reading, jnp.ones(3)).tolist() == [1, 2, 4]
    with pytest.raises(ValueError, match="ref is written inside"):
        for_loop(3, lambda i, ref: jax.lax.cond(i > 0, lambda: ref_set(ref, i, 0.0), lambda: None), jnp.ones(3))


def test_body_is_converted_under_autojit():
    @autojit
    def clipped_sums(x):
        def body(i, ref):
            if ref[i] + ref[i + 1] < 2:
                ref[i + 1] += ref[i]

        return for_loop(len(x) - 1, body, x)

    assert clipped_sums(jnp.full(5, 0.5)).tolist() == [0.5, 1.0, 1.5, 0.5, 1.0]


def test_bad_calls():
    with pytest.raises(ValueError, match="unroll"):
        for_loop(3, lambda i, ref: None, 0, unroll=0)
    with pytest.raises(ValueError, match="returns a value"):
        for_loop(3, lambda i, ref: ref[()], 0)
    with pytest.raises(ValueError, match="dtype"):
        for_loop(3, lambda i, ref: ref_set(ref, (), 0.5), 0)
    with pytest.raises(IndexError, match="index 3"):
        for_loop(3, lambda i, ref: ref_set(ref, i + 1, 0), jnp.ones(3))
    kept = []
    for_loop(3, lambda i, ref: kept.append(ref), 0)
    with pytest.raises(ValueError, match="after the loop"):
        kept[-1][()]
