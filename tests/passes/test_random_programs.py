"""Seeded random loop nests give the same answers through every entry point. They use integers, so exactly the same."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxpr_as_fun

from autoloop import passes
from tests.passes.programs import Checked, check, get, integers, loop, put, take

SHAPES = {"a": (300,), "b": (300,), "c": (300,), "m": (40, 40), "n": (40, 40)}
SCALARS = ["s", "t", "u"]
NAMES = [*SHAPES, *SCALARS, "code", "payload"]


class Generator:
    """Each method returns a function of the variables and the list of loop counters."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def index(self, depth):
        choice = self.random.choice
        if self.random.random() < 0.06:
            inner = self.index(depth)
            return lambda v, ks: get(v["c"], inner(v, ks)) % 40
        factors = [0] * depth
        for _ in range(choice([0, 1, 1, 1, 1, 1, 1, 2]) if depth else 0):
            factors[choice([-1, self.random.randrange(depth)])] = choice([1, 1, 1, 1, 1, 2, 3, -1, -2])
        offset = choice([0, 0, 0, 1, 2]) + (choice([37, 37, 5]) if min(factors, default=0) < 0 else 0)
        return lambda v, ks: sum((factor * k for factor, k in zip(factors, ks)), np.int64(offset))

    def place(self, depth, names):
        name = self.random.choice(names)
        indices = [self.index(depth) for _ in SHAPES[name]]
        return name, lambda v, ks: [index(v, ks) for index in indices]

    def window(self, name):
        return [self.random.choice([1, 1, 2, 3, 10]) for _ in SHAPES[name]]

    def expression(self, depth, size=2):
        kind = self.random.choice(["read"] * 5 + ["counter", "window"] + ["binary"] * 4 * size)
        if self.random.random() < 0.04:
            name = self.random.choice(SCALARS)
            return lambda v, ks: v[name]
        if kind == "counter":
            return self.index(depth)
        if kind == "binary":
            combine = self.random.choice([jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.bitwise_xor])
            left, right = self.expression(depth, size - 1), self.expression(depth, size - 1)
            return lambda v, ks: combine(left(v, ks), right(v, ks))
        name, starts = self.place(depth, self.random.choice([["c", "n"]] * 4 + [list(SHAPES)]))
        if kind == "read":
            return lambda v, ks: get(v[name], *starts(v, ks))
        shape = self.window(name)
        weights = integers(5, int(np.prod(shape)))
        return lambda v, ks: take(v[name], starts(v, ks), shape).ravel() @ weights

    def statement(self, depth, budget):
        simple = ["set", "set", "add", "add", "slice", "total", "best", "last", "check", "swap"]
        kind = self.random.choice(simple + ["loop", "loop", "loop", "if", "if"] * budget if depth else ["loop"])
        value, other = self.expression(depth), self.expression(depth, 0)
        name, starts = self.place(depth, ["a", "b", "m"])
        first, second = self.random.sample(SCALARS, 2)
        combine = self.random.choice([jnp.add, jnp.add, jnp.subtract, jnp.minimum, jnp.bitwise_or, jnp.multiply])
        compare = self.random.choice([jnp.less, jnp.greater, jnp.less_equal, jnp.greater_equal])
        shape, number = self.window(name), self.random.randint(1, 9)
        if kind == "loop":
            return self.loop(depth, budget)
        if kind == "if":
            yes, no = self.block(depth, budget - 1), self.block(depth, budget - 1, least=0)
            return lambda v, ks: lax.cond(compare(value(v, ks), number), lambda: yes(v, ks), lambda: no(v, ks))

        def run(v, ks):
            x, at = jnp.int64(value(v, ks)), starts(v, ks)
            match kind:
                case "set":
                    return {name: put(v[name], x, *at)}
                case "add":
                    return {name: put(v[name], combine(get(v[name], *at), x), *at)}
                case "slice":
                    old = take(v[name], at, shape) if number > 4 else integers(9, *shape)
                    return {name: put(v[name], combine(old, x), *at)}
                case "total":
                    return {first: combine(v[first], x)}
                case "best":
                    wins = compare(x, v[first])
                    return {first: jnp.where(wins, x, v[first]), second: jnp.where(wins, other(v, ks), v[second])}
                case "last":
                    return {first: x}
                case "check":
                    return dict(zip(["code", "payload"], check(x % 23 == number, number, x, v["code"], v["payload"])))
            return {"a": v["b"], "b": v["a"]} if number > 6 else {first: v[second], second: x}

        return lambda v, ks: v | run(v, ks)

    def block(self, depth, budget, least=1):
        statements = [self.statement(depth, budget) for _ in range(self.random.choice([least, 1, 1, 2, 3]))]

        def run(v, ks):
            for statement in statements:
                v = statement(v, ks)
            return v

        return run

    def loop(self, depth, budget):
        body = self.block(depth + 1, budget - 1)
        length = self.random.choice([0, 1, 3, 7, 12, 12, 18, 37, 37, 140, "data", "outer"])

        def run(v, ks):
            count = {"data": jnp.clip(get(v["c"], 0) * 19, 0, 140), "outer": ks[-1] if ks else 5}.get(length, length)
            return loop(count, lambda k, v: body(v, [*ks, k]), v)

        return run


def program_and_arguments(seed):
    body = Generator(seed).block(0, 3)
    args = [integers(12, *shape, seed=seed + n) for n, shape in enumerate(SHAPES.values())]
    args += [np.int64(3), np.int64(-4), np.int64(5), np.int32(seed % 7 == 0), np.int64(0)]

    def program(*args):
        final = body(dict(zip(NAMES, args)), [])
        return [final[name] for name in NAMES]

    return program, args


def check_program(seed):
    program, args = program_and_arguments(seed)
    # For an accelerator every loop that can be is vectorised.
    checked = Checked(program, *args, platform=["cpu", "gpu"][seed % 2])
    if seed % 3 == 0:
        used = [bool(bit) for bit in integers(2, len(NAMES), seed=seed)]
        pruned, inputs = passes.prune(passes.simplify(checked.before), used)
        results = jax.jit(jaxpr_as_fun(pruned))(*(arg for arg, wanted in zip(args, inputs) if wanted))
        for got, expected in zip(results, (each for each, wanted in zip(checked.results, used) if wanted), strict=True):
            np.testing.assert_array_equal(got, expected)
    return checked


@pytest.mark.parametrize("seed", range(24))
def test_random_program(seed):
    check_program(seed)
