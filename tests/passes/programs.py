"""Writing programs as the tracer emits them, and checking what the passes make of them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun, jaxprs_in_params

from autoloop import passes


def loop(n, body, *state):
    """`for k in range(n): state = body(k, *state)`; a `scan` if `n` is static."""

    def step(carry):
        new = body(*carry)
        return (carry[0] + 1, *(new if isinstance(new, tuple) else (new,)))

    start = (np.int64(0), *state)
    if isinstance(n, int):
        final = lax.scan(lambda carry, _: (step(carry), None), start, length=n)[0]
    else:
        final = lax.while_loop(lambda carry: carry[0] < n, step, start)
    return final[1] if len(state) == 1 else final[1:]


def take(a, starts, shape):
    return lax.dynamic_slice(a, [jnp.int64(start) for start in starts], shape, allow_negative_indices=False)


def get(a, *index):
    rest = a.shape[len(index) :]
    return take(a, index + (0,) * len(rest), (1,) * len(index) + rest).reshape(rest)


def put(a, value, *index):
    value = jnp.asarray(value, a.dtype)
    value = value.reshape((1,) * (a.ndim - value.ndim) + value.shape)
    starts = [jnp.int64(start) for start in index + (0,) * (a.ndim - len(index))]
    return lax.dynamic_update_slice(a, value, starts, allow_negative_indices=False)


def swap(a, i, j):
    x, y = get(a, i), get(a, j)
    return put(put(a, y, i), x, j)


def check(failed, number, value, code, payload):
    first = failed & (code == 0)
    return lax.select_n(first, code, np.int32(number)), lax.select_n(first, payload, value)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def integers(high, *shape, seed=0):
    return np.random.default_rng(seed).integers(high, size=shape)


def equations(closed, name=None):
    """At any depth."""
    found = []
    for eqn in getattr(closed, "jaxpr", closed).eqns:
        found += [eqn] if name in (None, eqn.primitive.name) else []
        for inner in jaxprs_in_params(eqn.params):
            found += equations(inner, name)
    return found


def loops(closed):
    return equations(closed, "scan") + equations(closed, "while")


class Checked:
    """A function put through the passes, which gives the same answers as before."""

    def __init__(self, function, *args, simplify=False, platform="cpu"):
        self.before = jax.make_jaxpr(function)(*args)
        self.notes = []
        if simplify:
            self.jaxpr = passes.simplify(self.before)
        else:
            self.jaxpr = passes.optimise(self.before, platform=platform, notes=self.notes)
        assert self.jaxpr.in_avals == self.before.in_avals and self.jaxpr.out_avals == self.before.out_avals
        self.reference = jax.jit(jaxpr_as_fun(self.before))
        self.compiled = jax.jit(jaxpr_as_fun(self.jaxpr)).lower(*args).compile()
        self.results = self.agrees(*args)

    def agrees(self, *args):
        results = self.compiled(*args)
        for got, expected in zip(results, self.reference(*args), strict=True):
            if expected.dtype.kind in "fc":
                tolerance = 1e-9 if np.finfo(expected.dtype).bits == 64 else 1e-3
                np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(got, expected)
        return results

    def count(self, name):
        return sum(note.name == name for note in self.notes)

    @property
    def hlo(self):
        return self.compiled.as_text()

    def copies_in_loops(self, least=100):
        return copies_in_loops(self.hlo, least)

    def dispatched_loops(self):
        """The number of loops that XLA's runtime steps through, one operation at a time."""
        bodies = computations(self.hlo)
        kernels = re.findall(r'to_apply=(%[\w.-]+).*xla_cpu_small_call="true"', self.hlo)
        inside = reachable(bodies, kernels)
        return sum(text.count(" while(") for name, text in bodies.items() if name not in inside)


def computations(hlo):
    return dict(re.findall(r"^(?:ENTRY )?(%[\w.-]+) [^\n]*\{\n(.*?)^\}", hlo, re.M | re.S))


def reachable(bodies, names):
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) in bodies and name not in found:
            found.add(name)
            pending += re.findall(r"%[\w.-]+", bodies[name])
    return found


def copies_in_loops(hlo, least=100):
    """The shapes of the large arrays that some loop of a compiled program copies."""
    bodies = computations(hlo)
    text = "".join(bodies[name] for name in reachable(bodies, re.findall(r"body=(%[\w.-]+)", hlo)))
    shapes = [[int(size) for size in found.split(",")] for found in re.findall(r"\[([\d,]+)\]\S* copy\(", text)]
    return [shape for shape in shapes if np.prod(shape) >= least]
