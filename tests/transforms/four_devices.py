"""Run by `test_devices.py` in a process that has four host devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from autoloop import autojit
from autoloop.transforms import host_call, raise_if
from tests.transforms.programs import as_program

X, W = np.linspace(0.5, 4, 8, dtype=np.float32), np.float32(1.5)
STEPS = np.ceil(np.log(5 / X) / np.log(W))
VALUES, SLOPE = X * W**STEPS, np.sum(X * STEPS * W ** (STEPS - 1))


@as_program
def grow(w, x):
    return lax.while_loop(lambda s: (s < 5) & (s > 0), lambda s: s * w, x), x < 0, w * 2


def checked(w, x):
    y, failed, _ = grow(w, x)
    return raise_if(failed, lambda x: ValueError(f"{x} is negative"), [x], [y])[0]


def check(mesh, sweep):
    rows = NamedSharding(mesh, P("rows"))
    x = jax.device_put(X, rows)
    result = jax.jit(sweep)(W, x)
    assert result.sharding.is_equivalent_to(rows, 1)
    np.testing.assert_allclose(result, VALUES, rtol=1e-5)
    gradient = jax.jit(jax.grad(lambda w, x: sweep(w, x).sum(), (0, 1)))
    slope, slopes = gradient(W, x)
    assert slopes.sharding.is_equivalent_to(rows, 1)
    np.testing.assert_allclose(slope, SLOPE, rtol=1e-5)
    for function in jax.jit(sweep), gradient:
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"-3\.0 is negative"):
            jax.block_until_ready(function(W, jax.device_put(np.where(X == 3, -X, X), rows)))
        jax.block_until_ready(function(W, x))
        jax.effects_barrier()


auto, explicit = (jax.make_mesh((4,), ("rows",), (kind,)) for kind in (AxisType.Auto, AxisType.Explicit))
sweep = jax.vmap(checked, (None, 0))
check(auto, sweep)
check(auto, jax.shard_map(sweep, mesh=auto, in_specs=(P(), P("rows")), out_specs=P("rows")))
with jax.set_mesh(explicit):
    check(explicit, sweep)

with pytest.raises(jax.errors.JaxRuntimeError, match=r"-0\.5 is negative"):
    jax.shard_map(sweep, mesh=auto, in_specs=(P(), P("rows")), out_specs=P("rows"))(W, -X)
jax.effects_barrier()

# A result of replicated arguments alone is still known to be replicated.
doubled = jax.shard_map(lambda w, x: grow(w, x[0])[2], mesh=auto, in_specs=(P(), P("rows")), out_specs=P())
assert jax.jit(jax.grad(doubled))(W, X) == 2


# Devices that make different numbers of checks must not wait for each other.
def uneven(x):
    return lax.while_loop(lambda s: s[0] < 9, lambda s: s + jax.jit(sweep)(W, x) * 0 + x, x)


jax.jit(jax.shard_map(uneven, mesh=auto, in_specs=P("rows"), out_specs=P("rows")))(X).block_until_ready()

sharded = jax.device_put(X, NamedSharding(auto, P("rows")))
log = []
logged = jax.vmap(as_program(lambda x: (host_call(lambda x: log.append(float(x)), x, when=x > 2), x)[1]))
for function in logged, jax.shard_map(logged, mesh=auto, in_specs=P("rows"), out_specs=P("rows")):
    log.clear()
    jax.block_until_ready(jax.jit(function)(sharded))
    jax.effects_barrier()
    assert sorted(log) == X[X > 2].tolist()


def check_collectives():
    def relax(x, w):
        for k in range(3):
            left = jax.lax.ppermute(x, "d", [(n, (n + 1) % 4) for n in range(4)])
            x = w * x * left / jax.lax.psum((x * x).sum(), "d") + jax.lax.axis_index("d") * k
        return x, jax.lax.pmean(x.sum(), "d")

    def sharded(fn):
        mesh = jax.sharding.Mesh(jax.devices(), "d")
        return jax.shard_map(fn, mesh=mesh, in_specs=(jax.P("d"), jax.P()), out_specs=(jax.P("d"), jax.P()))

    def loss(fn):
        return lambda x, w: sum((each**2).sum() for each in sharded(fn)(x, w))

    args = jnp.linspace(1.0, 2.0, 8), jnp.array(1.5)
    for transform in (sharded, lambda fn: jax.grad(loss(fn), (0, 1))):
        for got, want in zip(*(jax.jit(transform(fn))(*args) for fn in (autojit(relax), relax))):
            np.testing.assert_allclose(got, want, rtol=1e-4)


check_collectives()

# The last thing that the process does is to fail, and it must still exit quietly.
with pytest.raises(jax.errors.JaxRuntimeError, match="is negative"):
    jax.block_until_ready(jax.jit(sweep)(W, jnp.negative(sharded)))
