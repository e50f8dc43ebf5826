"""Programs of the kind that the tracer makes, each written once against `Traced` or `Unrolled` control flow."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.transforms import call_program


def as_program(function, backend=None):
    """`function`, traced on plain types once for each signature, and called through `call_program`."""
    traced = {}

    def call(*args):
        avals = tuple(jax.ShapeDtypeStruct(jnp.shape(arg), jax.typeof(arg).dtype) for arg in args)
        if avals not in traced:
            traced[avals] = jax.make_jaxpr(function, return_shape=True)(*avals)
        program, shape = traced[avals]
        return jax.tree.unflatten(jax.tree.structure(shape), call_program(program, *args, backend=backend))

    return call


class Traced:
    cond, loop = staticmethod(lax.cond), staticmethod(lax.while_loop)

    @staticmethod
    def range(start, stop, body, state):
        return lax.fori_loop(start, stop, body, state)

    @staticmethod
    def get(array, i):
        return lax.dynamic_index_in_dim(array, i, keepdims=False, allow_negative_indices=False)

    @staticmethod
    def set(array, i, value):
        return lax.dynamic_update_index_in_dim(array, value, i, 0, allow_negative_indices=False)


class Unrolled:
    """Python's own control flow on NumPy arrays: the oracle."""

    @staticmethod
    def cond(test, then, otherwise, *args):
        return then(*args) if test else otherwise(*args)

    @staticmethod
    def loop(test, body, state):
        while test(state):
            state = body(state)
        return state

    @staticmethod
    def range(start, stop, body, state):
        for i in range(start, stop):
            state = body(i, state)
        return state

    @staticmethod
    def get(array, i):
        return array[i]

    @staticmethod
    def set(array, i, value):
        array = np.array(array)
        array[i] = value
        return array


def _step(c, xp, i, y):
    return c.set(y, i, c.get(y, i) + xp.sin(c.get(y, i - 1)) - c.get(y, i // 2) / 2)


def recurrence(c, xp, x, n):
    return c.range(1, len(x), lambda i, y: _step(c, xp, i, y), x)


def traced_recurrence(c, xp, x, n):
    return c.range(1, n, lambda i, y: _step(c, xp, i, y), x)


def guarded_recurrence(c, xp, x, n):
    def body(i, y):
        root = lambda y: c.set(y, i, xp.sqrt(c.get(x, i)) * c.get(y, i - 1))
        return c.cond(c.get(x, i) > 0, root, lambda y: _step(c, xp, i, y), y)

    return c.range(1, n, body, x)


def banded_nest(c, xp, x, n):
    """A scan, a branch and a `while` that writes, one inside the other."""

    def sweep(i, y):
        inner = lambda y: c.range(i - i % 3, i + 1, lambda j, y: _step(c, xp, j, y), y)
        return c.cond((i > 2) & (i < n), inner, lambda y: y, y)

    return c.range(1, len(x), sweep, x)


def static_nest(c, xp, x, n):
    def row(i, y):
        total = c.range(0, 3, lambda j, s: s + c.get(y, i - j) * xp.cos(c.get(x, j) + s), 0 * c.get(y, 0))
        return c.set(y, i, xp.tanh(total))

    return c.range(3, n, row, x)


def insertion_sort(c, xp, x, n):
    def insert(i, y):
        key = c.get(y, i)
        test = lambda s: (s[0] > 0) & (c.get(s[1], xp.maximum(s[0] - 1, 0)) > key)
        j, y = c.loop(test, lambda s: (s[0] - 1, c.set(s[1], s[0], c.get(s[1], s[0] - 1))), (i, y))
        return c.set(y, j, key)

    return c.range(1, n, insert, x) ** 3


def dense_while(c, xp, x, n):
    def body(s):
        return s[0] + 0.3 + 0.1 * xp.sum(s[1] ** 2) / (n + 1), xp.sin(s[1]) + 0.2 * x

    return c.loop(lambda s: s[0] < 3, body, (0 * x[0], x))[1]


def loop_under_a_branch(c, xp, x, n):
    """The loop would never end for an `x[0]` that is not positive."""
    grow = lambda: c.loop(lambda s: s < 9, lambda s: s * 2 + xp.sqrt(s), xp.sqrt(x[0]))
    return c.cond(x[0] > 0, lambda: grow() * x, lambda: c.loop(lambda s: s[0] < 0, lambda s: s + 1, x) ** 2)


def views(c, xp, x, n):
    def sweep(i, y):
        table = y.reshape(-1, 2)
        body = lambda j, t: c.set(t, j, xp.sin(c.get(t, j - 1)) + c.get(t, j) * c.get(x, i))
        return c.range(1, xp.minimum(n // 2, 3), body, table).reshape(-1)

    return c.range(0, n // 2, sweep, x)


IN_PLACE = [recurrence, traced_recurrence, guarded_recurrence, banded_nest, static_nest, insertion_sort, views]
ALL = [*IN_PLACE, dense_while, loop_under_a_branch]


def compiled(program, backend=None):
    return as_program(lambda x, n: program(Traced, jnp, x, n), backend)


def oracle(program):
    return lambda x, n: program(Unrolled, np, np.asarray(x), int(n))


def differences(function, x, h=1e-6):
    """The Jacobian by central differences, with the input's axis last."""
    return np.stack([(function(x + h * e) - function(x - h * e)) / (2 * h) for e in np.eye(len(x))], -1)
