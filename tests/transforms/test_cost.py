"""What a gradient costs, judged by the structure of its program."""

import gc
import math
import re
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxprs_in_params

from autoloop.transforms import call_program
from autoloop.transforms.reverse import checkpoints
from tests.transforms import programs
from tests.transforms.programs import as_program, compiled

SIZE = 50_000
IN_PLACE = {"dynamic_update_slice", "scatter", "scatter-add", "reshape", "cond", "scan", "while"}


def loops(jaxpr):
    for eqn in jaxpr.eqns:
        for inner in jaxprs_in_params(eqn.params):
            found = list(loops(inner))
            yield from found or ([inner] if eqn.primitive.name in ("scan", "while") else [])


def equations(jaxpr):
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jaxprs_in_params(eqn.params):
            yield from equations(inner)


def whole_array_work(jaxpr):
    """The operations in innermost loops that make a large array, other than in place."""
    return [
        eqn
        for body in loops(jaxpr)
        for eqn in equations(body)
        if eqn.primitive.name not in IN_PLACE and any(var.aval.size >= SIZE for var in eqn.outvars)
    ]


@pytest.mark.parametrize("program", programs.IN_PLACE)
@pytest.mark.parametrize("batched", [False, True])
def test_a_step_touches_only_its_own_elements(program, batched):
    function, x, n = compiled(program, "xla"), np.ones(SIZE), np.array(SIZE)
    if batched:
        function, x, n = jax.vmap(function), np.stack([x, x]), np.stack([n, n])
    jaxpr = jax.make_jaxpr(jax.grad(lambda x: function(x, n).sum()))(x).jaxpr
    assert not whole_array_work(jaxpr)
    assert max(var.aval.size for eqn in equations(jaxpr) for var in eqn.outvars) <= 16 * x.size


def copies_in_steps(text):
    """The copies of large arrays in the bodies of the compiled program's innermost loops."""
    computations = dict(re.findall(r"^%(\S+) .*?\{\n(.*?)^\}", text, re.S | re.M))
    bodies = [computations[name] for name in re.findall(r"body=%([\w.\-]+)", text)]
    assert bodies
    return [copy for body in bodies if " while(" not in body for copy in re.findall(rf".*{SIZE}\]\S* copy\(", body)]


@pytest.mark.parametrize("program", [programs.recurrence, programs.banded_nest])
def test_xla_copies_no_array_in_a_step(program):
    gradient = jax.jit(jax.grad(lambda x, n: compiled(program, "xla")(x, n).sum()))
    assert not copies_in_steps(gradient.lower(np.ones(SIZE), SIZE).compile().as_text())


def test_an_invariant_is_saved_once():
    def function(w, x):
        matrix = jnp.tanh(w)
        return lax.fori_loop(0, 500, lambda i, x: jnp.sin(matrix @ x), x)

    _, pullback = jax.vjp(as_program(function), np.ones((30, 30)), np.ones(30))
    assert sum(leaf.size for leaf in jax.tree.leaves(pullback)) <= 3 * 900 + 2 * 501 * 30


def test_memory_of_a_while_is_a_few_hundred_states():
    x = np.ones(1000)
    function = as_program(lambda x, n: lax.fori_loop(0, n, lambda i, x: jnp.sin(x), x).sum())
    memory = jax.jit(jax.grad(function)).lower(x, 200_000).compile().memory_analysis()
    assert memory.temp_size_in_bytes < math.isqrt(200_000) * x.nbytes


@pytest.mark.parametrize("length", [8, 100, 5000])
def test_checkpoints_replay_in_n_log_n(length):
    def advance(position, kept, steps):
        return position + 1, kept.store(position + 1, position + 1), steps + 1

    def revisit(i, carry):
        kept, steps, right = carry
        target = np.int32(length - 1) - i.astype(np.int32)
        kept, position, state = kept.rewind(target)
        _, kept, steps = lax.while_loop(lambda s: s[0] < target, lambda s: advance(*s), (position, kept, steps))
        return kept, steps, right & (state == position)

    kept = checkpoints.empty(8, jnp.zeros(8, np.int32)).store(np.int32(0), np.int32(0))
    _, steps, right = lax.fori_loop(0, length, revisit, (kept, 0, True))
    assert right
    assert steps <= length * (1 if length <= 8 else math.log2(length) * 0.75)


def test_eager_gradient_compiles_once(caplog):
    gradient = jax.grad(lambda x, f=compiled(programs.traced_recurrence): f(x, 5)[4])
    gradient(np.ones(8))
    with jax.log_compiles():
        gradient(np.zeros(8))
    assert "Compiling" not in caplog.text


def test_loops_show_in_the_jaxpr():
    text = str(jax.make_jaxpr(compiled(programs.banded_nest))(np.ones(8), 5))
    assert all(f"{name}[" in text for name in ("autoloop", "scan", "while", "cond"))


def test_caches_let_a_program_go():
    program = jax.make_jaxpr(lambda x: lax.while_loop(lambda s: s < 5, lambda s: 2 * s, x))(1.0)
    call_program(program, 1.0)
    reference = weakref.ref(program)
    del program
    gc.collect()
    assert reference() is None
