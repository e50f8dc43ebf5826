"""Programs that use Equinox, Flax, Optax, NumPyro and JAX's own tools, beside their plain runs."""

import functools
import os
import subprocess
import sys
import traceback

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pytest
from flax import linen, nnx
from flax.core import FrozenDict
from flax.training.train_state import TrainState
from jax import lax
from jax.experimental import checkify, sparse
from numpyro.infer import MCMC, NUTS, init_to_median

from autoloop import AutoloopError, autojit

LINE, KEY = jnp.linspace(1.0, 2.0, 4), jax.random.key(0)


def assert_alike(got, want):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want)):
        assert isinstance(a, jax.Array) == isinstance(b, jax.Array)
        if isinstance(b, jax.Array):
            assert a.dtype == b.dtype
            a, b = (jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x for x in (a, b))
        assert a is b or np.allclose(a, b, rtol=1e-4, atol=1e-5)


def assert_agrees(fn, *args):
    assert_alike(autojit(fn)(*args), fn(*args))


def halve(x):
    while x.sum() > 1:
        x = x / 2
    return x


def test_equinox_does_not_train_a_python_number():
    model = eqx.nn.Sequential([eqx.nn.Linear(4, 4, key=KEY), eqx.nn.Dropout(0.3), eqx.nn.Lambda(jnp.tanh)])
    optimiser = optax.adam(0.01)

    def train(model, x):
        state = optimiser.init(eqx.filter(model, eqx.is_array))
        for step in range(20):
            gradient = eqx.filter_grad(lambda m: m(x, key=jax.random.fold_in(KEY, step)).sum())(model)
            change, state = optimiser.update(gradient, state)
            model = eqx.apply_updates(model, change)
        return model

    assert_agrees(train, model, LINE)
    assert autojit(lambda rate, x: (eqx.is_array(rate), eqx.is_array(x)))(0.5, LINE) == (False, True)


class Net(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.linear, self.norm = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.dropout, self.calls = nnx.Dropout(0.2, rngs=rngs), nnx.Variable(jnp.array(0))

    def __call__(self, x):
        self.calls[...] += 1
        return self.dropout(self.norm(self.linear(x))) @ self.linear.kernel


@pytest.mark.parametrize("outer", [lambda f: f, nnx.jit])
def test_nnx_keeps_every_change(outer):
    def train(model, optimiser, x):
        for _ in range(5):
            loss, gradient = nnx.value_and_grad(lambda m: (m(x) ** 2).mean())(model)
            optimiser.update(model, gradient)
        return loss

    def run(fn):
        optimiser = nnx.Optimizer(model := Net(), optax.sgd(0.01, 0.9), wrt=nnx.Param)
        x = jnp.stack([LINE, -LINE, LINE**2])
        return [fn(model, optimiser, x), fn(model, optimiser, x)], jax.tree.leaves(nnx.state((model, optimiser)))

    assert_alike(run(outer(autojit(train))), run(train))


class Block(linen.Module):
    @linen.compact
    def __call__(self, x):
        for _ in range(3):
            x = jnp.tanh(linen.Dense(4)(x))
        return halve(x * x * 9)


def test_a_linen_step_compiles_once():
    def step(state, x):
        gradient = jax.grad(lambda params: state.apply_fn(params, x).sum())(state.params)
        return state.apply_gradients(grads=gradient)

    plain = state = TrainState.create(apply_fn=Block().apply, params=Block().init(KEY, LINE), tx=optax.sgd(0.1))
    compiled = autojit(step)
    for _ in range(5):
        plain, state = step(plain, LINE), compiled(state, LINE)
    assert_alike(state.params, plain.params)
    assert compiled._cache.compiles <= 2 and state.tx is plain.tx
    assert_agrees(lambda x: Block().init(KEY, x), LINE)


@pytest.mark.parametrize(
    ("tree", "step"),
    [
        (FrozenDict(a=LINE, b={"c": -LINE}), lambda t: t.copy({"a": t["a"] + t["b"]["c"] / 2})),
        (jax.tree_util.Partial(jnp.add, LINE), lambda t: jax.tree_util.Partial(jnp.add, t(LINE))),
        ((sparse.BCOO.fromdense(jnp.tri(4)), LINE), lambda t: (t[0], t[0].T @ (t[1] @ t[0]) / 9)),
    ],
)
def test_a_librarys_pytree_is_carried(tree, step):
    def repeat(tree):
        for _ in range(4):
            tree = step(tree)
        return tree

    assert_agrees(repeat, tree)


@jax.custom_vjp
def with_a_rule(x):
    return halve(x)


with_a_rule.defvjp(lambda x: (halve(x), None), lambda _, cotangent: (halve(cotangent),))


@pytest.mark.parametrize(
    "wrapped",
    [jax.jit(halve), jax.checkpoint(halve), jax.named_scope("x")(halve), eqx.filter_jit(halve), with_a_rule],
)
def test_code_under_a_decorator_is_converted(wrapped):
    assert_alike(autojit(lambda x: wrapped(x) + 1)(LINE), halve(LINE) + 1)
    slope = halve(jnp.ones(4)) if wrapped is with_a_rule else jnp.full(4, 1 / 8)
    assert_alike(autojit(jax.grad(lambda x: wrapped(x).sum()))(LINE), slope)


def test_vmap_under_autojit():
    assert_alike(autojit(jax.vmap(halve))(jnp.stack([LINE, 9 * LINE])), jnp.stack([halve(LINE), halve(9 * LINE)]))


def test_a_rule_that_is_defined_inside():
    def scaled(x):
        double = jax.custom_jvp(lambda y: 2 * y)
        double.defjvp(lambda primals, tangents: (2 * primals[0], 7 * tangents[0]))
        return double(x).sum()

    assert np.allclose(jax.grad(autojit(scaled))(LINE), 7)


def steps_of_a_tenth(y):
    t, count = 0.0, 0
    while t < 1:
        y, t, count = jnp.where(y > t, 0.9 * y, y) + t / 2**count, t + 0.1, count + 1
    return y


def test_pythons_numbers_keep_64_bits():
    assert_agrees(steps_of_a_tenth, LINE)
    for transform in (jax.jit, lambda f: jax.grad(lambda y: f(y).sum())):
        assert_alike(
            transform(autojit(steps_of_a_tenth))(LINE),
            (transform if transform is not jax.jit else lambda f: f)(steps_of_a_tenth)(LINE),
        )


def test_jaxs_settings_are_followed():
    draw, compiled = lambda key: jax.random.normal(key, (4,)), autojit(lambda key: jax.random.normal(key, (4,)))
    add = autojit(lambda x: x + x[None])
    compiled(KEY), add(LINE)
    with jax.threefry_partitionable(False):
        assert_alike(compiled(KEY), draw(KEY))
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank"):
        add(LINE)
    share = jax.vmap(autojit(lambda x: x / lax.axis_size("rows")), axis_name="rows")
    assert [share(jnp.ones(n))[0] for n in (2, 4)] == [0.5, 0.25]


def test_one_array_twice_is_two_values():
    @autojit
    def fill(a, b):
        a[0], b[0] = 1, 2
        return a[0] + b[0]

    assert fill(LINE, LINE) == 3


def test_a_callback_gets_the_callers_own_list():
    def watch(x, seen):
        for i in range(3):
            jax.debug.callback(seen.append, x[i])

    compiled, first, second = autojit(watch), [], []
    compiled(LINE, first), compiled(LINE, second)
    jax.effects_barrier()
    assert len(first) == len(second) == 3


def test_checkify():
    def logarithm(x):
        checkify.check(x.min() > 0, "the least is {}", x.min())
        return jnp.log(halve(x) - 0.2)

    with pytest.raises(checkify.JaxRuntimeError, match="the least is -2"):
        autojit(logarithm)(-LINE)
    assert "the least is -2" in checkify.checkify(autojit(logarithm))(-LINE)[0].get()
    assert "nan" in checkify.checkify(autojit(logarithm), checkify.all_checks)(LINE)[0].get()


def regression(xs, seen=None):
    slope, offset = numpyro.sample("slope", dist.Normal(0, 1)), 0.0
    for k in range(2):
        offset += numpyro.sample(f"offset{k}", dist.Normal(0, 0.01))
    numpyro.factor("prior", -(offset**2))
    with numpyro.plate("rows", len(xs)):
        return numpyro.sample("seen", dist.Normal(slope * halve(xs * (1 + abs(offset))), 0.01), obs=seen)


def test_numpyro_sees_every_call():
    compiled = autojit(regression)
    for seed in (0, 1):
        assert_alike(*(numpyro.handlers.seed(each, seed)(LINE) for each in (compiled, regression)))
    chain = MCMC(NUTS(compiled, init_strategy=init_to_median), num_warmup=50, num_samples=50, progress_bar=False)
    chain.run(KEY, LINE, halve(LINE) / 2)
    assert abs(chain.get_samples()["slope"].mean() - 0.5) < 0.1


def test_references():
    def fill(ref, x):
        own = jax.new_ref(x)
        for i in range(1, 4):
            before = own[...]
            own[i] += own[i - 1]
            ref[i] = before.sum()
        return jax.freeze(own)

    refs = [jax.new_ref(jnp.zeros(4)) for _ in range(3)]
    results = [fn(ref, LINE) for fn, ref in zip((fill, autojit(fill), jax.jit(autojit(fill))), refs)]
    for result, ref in zip(results[1:], refs[1:]):
        assert_alike((result, ref[...]), (results[0], refs[0][...]))


def test_jax_functions_on_run_time_lengths():
    def f(x, n):
        return jax.scipy.stats.norm.logpdf(x[:n], 1.0).sum() + x[jnp.where(x > 1.5)].sum() + jnp.unique(x // 1).sum()

    assert_agrees(f, LINE, jnp.array(3))


def test_a_finished_row_is_not_checked():
    item = autojit(lambda a, i: a[i])

    def total(start, end):
        return lax.while_loop(lambda s: s[0] < end, lambda s: (s[0] + 1, s[1] + item(LINE, s[0])), (start, 0.0))[1]

    assert np.allclose(jax.vmap(total)(jnp.array([0, 3]), jnp.array([4, 4])), [LINE.sum(), LINE[3]])
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of bounds"):
        jax.block_until_ready(jax.vmap(total)(jnp.array([0, 3]), jnp.array([4, 5])))


def test_a_row_that_a_loop_of_the_users_still_runs_is_checked():
    rows = jax.vmap(autojit(lambda i: LINE[i]))
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of bounds"):
        final = lax.while_loop(
            lambda s: (s[0] < 4).any(), lambda s: (s[0] + 1, rows(s[0])), (jnp.array([0, 3]), LINE[:2])
        )
        jax.block_until_ready(final)


def test_a_shape_error_in_a_loop_is_raised_when_tracing():
    def products(a, b):
        for _ in range(3):
            a = a @ b

    with pytest.raises(TypeError) as caught:
        jax.eval_shape(autojit(lambda a, b: [products(a, b)]), LINE, LINE[:3])
    assert "a = a @ b" in "".join(traceback.format_exception(caught.value))


def test_the_guards():
    compiled = autojit(lambda x, i: halve(x)[i])
    index = jnp.array(1)
    with jax.checking_leaks(), jax.transfer_guard("disallow"):
        results = compiled(LINE, index), jax.jit(compiled)(LINE, index)
    assert results[0] == results[1] == halve(LINE)[1]
    with pytest.raises(AutoloopError, match="symbolic"):
        jax.export.export(jax.jit(autojit(halve)))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32))


def test_the_options_and_methods_of_jit():
    def write(cache, at):
        cache["keys"][at] = 1.0
        return cache

    place, cache = jax.sharding.SingleDeviceSharding(jax.devices()[0]), {"keys": jnp.zeros(9)}
    options = {"xla_cpu_enable_fast_math": False}
    compiled = autojit(write, donate_argnames="cache", out_shardings=place, compiler_options=options)
    assert compiled.eval_shape(cache, 3)["keys"].shape == (9,) and compiled.trace(cache, 3).lower().as_text()
    assert compiled(cache, 3)["keys"][3] == 1 and cache["keys"].is_deleted()
    compiled.clear_cache()
    assert not compiled._cache.families


def test_large_layers_are_not_stacked():
    def forward(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return x

    weights = [jnp.eye(512) * k for k in range(12)]
    analysis = autojit(forward).lower(weights, jnp.ones((1, 512))).compile().memory_analysis()
    assert analysis.temp_size_in_bytes < weights[0].nbytes


def test_a_program_with_a_check_gets_into_jaxs_cache(tmp_path):
    script = tmp_path / "run.py"
    script.write_text(
        "import jax, jax.numpy as jnp\nfrom autoloop import autojit\n"
        "f, x, i = jax.jit(autojit(lambda x, i: x[i])), jnp.ones(4), jnp.array(1)\n"
        "jax.monitoring.register_event_listener(lambda event, **_: print(event))\n"
        "f(x, i).block_until_ready()\nprint('again')\n"
        "try:\n    f(x, 9 * i).block_until_ready()\nexcept Exception as error:\n    print(error)"
    )
    env = dict(os.environ, JAX_COMPILATION_CACHE_DIR=str(tmp_path), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    run = functools.partial(subprocess.run, [sys.executable, script], env=env, capture_output=True, text=True)
    first, second = run().stdout, run().stdout
    assert "cache_hits" not in first and "cache_hits" in second.partition("again")[0]
    assert "index 9 is out of bounds" in second
