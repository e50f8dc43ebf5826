"""Random programs on whole arrays, which keep old versions and views alive, for NumPy and for JAX alike."""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

SIDE = 7
MATRICES, VECTORS, SCALARS = ["a", "b", "c"], ["u", "v"], ["s", "t"]
SHAPES = dict.fromkeys(MATRICES, (SIDE, SIDE)) | dict.fromkeys(VECTORS, (SIDE,)) | dict.fromkeys(SCALARS, ())


class Plain:
    xp = np

    def clamped(self, array, starts, shape):
        firsts = (min(max(int(start), 0), size - taken) for start, size, taken in zip(starts, array.shape, shape))
        return tuple(slice(first, first + taken) for first, taken in zip(firsts, shape))

    def take(self, array, starts, shape):
        return array[self.clamped(array, starts, shape)]

    def put(self, array, update, starts):
        array = array.copy()
        array[self.clamped(array, starts, update.shape)] = update
        return array

    def add_at(self, array, indices, update):
        array = array.copy()
        np.add.at(array, indices, update)
        return array

    def branch(self, which, branches, state):
        return branches[int(which)](state)

    def repeat(self, count, step, state):
        for k in range(count):
            state = step(np.int64(k), state)
        return state

    repeat_while = repeat


class Traced:
    xp = jnp

    def take(self, array, starts, shape):
        return lax.dynamic_slice(array, list(map(jnp.asarray, starts)), shape, allow_negative_indices=False)

    def put(self, array, update, starts):
        return lax.dynamic_update_slice(array, update, list(map(jnp.asarray, starts)), allow_negative_indices=False)

    def add_at(self, array, indices, update):
        return array.at[indices].add(update)

    def branch(self, which, branches, state):
        return lax.switch(which, branches, state)

    def repeat(self, count, step, state):
        return lax.fori_loop(np.int64(0), count, step, state)

    def repeat_while(self, count, step, state):
        start = np.int64(0), state
        return lax.while_loop(lambda c: c[0] != count, lambda c: (c[0] + 1, step(*c)), start)[1]


class Program:
    """Every choice is drawn while it runs, from a seed for each statement, so that each pass takes the same ones."""

    def __init__(self, seed, on):
        self.on, self.xp, self.random = on, on.xp, random.Random(seed)

    def index(self, v):
        choice = self.random.choice(["constant", "counter", "counter", "data"])
        number = np.int64(self.random.randint(-1, 3))
        return number if choice == "constant" else v["k"] + number if choice == "counter" else v["s"] % 11 - 2

    def mask(self, v, shape):
        if self.random.random() < 0.3 and shape[0] <= SIDE:
            return self.value(v, shape, 0) % 2 == 0
        axis = self.random.randrange(len(shape))
        position = np.indices(shape)[axis] if self.xp is np else lax.broadcasted_iota(np.int64, shape, axis)
        mask = position < self.index(v) + 3 if self.random.random() < 0.6 else position >= self.index(v)
        return mask & self.mask(v, shape) if self.random.random() < 0.4 else mask

    def value(self, v, shape, depth=2):
        xp, pick = self.xp, self.random.choice
        names = [name for name in SHAPES if SHAPES[name] == shape]
        kinds = ["name"] * 3 * bool(names) + ["slice"] + ["binary", "binary", "where", "move", "fold", "other"] * depth
        kind = pick(kinds)

        def inner(shape=shape):
            return self.value(v, shape, depth - 1)

        if kind == "name":
            return v[pick(names)]
        if kind == "slice":
            window = pick([(1, 1, *shape)[-2:], (*shape, 1, 1)[:2]])
            return self.on.take(v[pick(MATRICES)], [self.index(v), self.index(v)], window).reshape(shape)
        if kind == "binary":
            return pick([xp.add, xp.subtract, xp.multiply, xp.maximum])(inner(), inner(shape[pick([0, 0, 1]) :]))
        if kind == "fold" and len(shape) < 2:
            axis = pick(range(len(shape) + 1))
            wider = (*shape[:axis], SIDE, *shape[axis:])
            terms = xp.where(self.mask(v, wider), inner(wider), 0) if pick([0, 1]) else inner(wider)
            return pick([xp.sum, xp.sum, xp.max, xp.argmin])(terms, axis=axis)
        if not shape and pick([0, 0, 1]):
            wide = xp.tile(inner((SIDE, SIDE)), (3, 3)) % 5
            return xp.where(self.mask(v, wide.shape), wide, 0).sum() + (wide > 2).sum() + wide.max()
        if not shape:
            return inner((SIDE, SIDE)).sum() if pick([0, 1]) else inner((SIDE,)) @ inner((SIDE,))
        if kind == "where":
            return xp.where(self.mask(v, shape), inner(), inner())
        if kind == "fold":
            return inner((shape[0], 3)) @ inner((3, shape[1]))
        if kind == "move":
            how = pick(["transpose", "flip", "reshape", "repeat"])
            if how in ("transpose", "reshape"):
                return inner(shape[::-1]).T if how == "transpose" else inner(shape[::-1]).T.ravel()[::-1].reshape(shape)
            return (
                xp.flip(inner(), pick(range(len(shape)))) if how == "flip" else xp.broadcast_to(inner(shape[1:]), shape)
            )
        how, axis = pick(["cumsum", "sort", "roll", "gather", "pad"]), pick(range(len(shape)))
        if how == "gather":
            return inner((SIDE,))[inner() % SIDE]
        if how == "pad":
            return xp.pad(inner(), 1)[tuple(slice(size) for size in shape)]
        return xp.roll(inner(), 2, axis) if how == "roll" else getattr(xp, how)(inner(), axis=axis)

    def statement(self, v, budget):
        pick, on = self.random.choice, self.on
        kind = pick(["set", "copy", "swap", "put", "put", "put", "mask", "scatter"] + ["loop", "branch"] * budget)
        first, second = self.random.sample(pick([MATRICES, MATRICES, VECTORS]), 2)
        shape = SHAPES[first]
        if kind == "set":
            name = pick(list(SHAPES))
            return {name: self.value(v, SHAPES[name])}
        if kind in ("copy", "swap"):
            return {first: v[second]} | ({second: v[first]} if kind == "swap" else {})
        if kind == "put":
            part, turn = tuple(pick([1, 1, 3, SIDE]) for _ in shape), pick([lambda x: x] * 3 + [self.xp.transpose])
            array = turn(v[pick([first] * 5 + [second])])
            return {first: turn(on.put(array, self.value(v, part), [self.index(v) for _ in shape]))}
        if kind == "mask":
            return {first: self.xp.where(self.mask(v, shape), self.value(v, shape), v[first])}
        if kind == "scatter":
            return {first: on.add_at(v[first], self.value(v, (SIDE,), 1) % SIDE, self.value(v, shape, 1))}
        blocks = [self.block(self.random.random(), budget - 1) for _ in range(pick([2, 2, 3]))]
        if kind == "branch":
            return on.branch(self.value(v, (), 1) % len(blocks), blocks, v)
        count = pick([np.int64(2), np.int64(5), np.int64(SIDE), v["t"] % 4])
        return pick([on.repeat, on.repeat, on.repeat_while])(count, lambda k, v: blocks[0](v | {"k": k}), v) | {
            "k": v["k"]
        }

    def block(self, seed, budget):
        def run(v):
            own = Program(seed, self.on)
            for _ in range(own.random.choice([0, 1, 1, 2, 3]) + 2 * (budget == 2)):
                v = v | own.statement(v, budget)
            return v

        return run


def run(seed, on, *arrays):
    final = Program(seed, on).block(seed, 2)(dict(zip(SHAPES, arrays)) | {"k": np.int64(1)})
    return [final[name] for name in SHAPES]


def arguments(seed):
    """In every layout."""
    rng = np.random.default_rng(seed)

    def array(shape):
        layout = rng.integers(4)
        if layout == 0 and shape:
            return rng.integers(-9, 9, [2 * size for size in shape])[(slice(None, None, -2),) * len(shape)]
        return np.array(rng.integers(-9, 9, shape), order="F" if layout == 1 else "C")

    return list(map(array, SHAPES.values()))
