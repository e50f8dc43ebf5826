import argparse
import collections
import os
import random
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from autoloop import AutoloopError, autojit
from autoloop.backends.xla import transfer
from tests.oracle import assert_refused, assert_same, assert_staged


def cumulate(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]
    return x


@pytest.mark.parametrize("part", [np.s_[:], np.s_[::-2], np.s_[:, 1], np.s_[1:4, ::2]])
@pytest.mark.parametrize("order", "CF")
def test_views_are_written_back_and_returned_as_themselves(part, order):
    got, want = (np.arange(24.0).reshape(6, 4).copy(order) for _ in range(2))
    view = got[part]
    assert autojit(cumulate)(view) is view
    cumulate(want[part])
    np.testing.assert_array_equal(got, want)


def test_results_are_writable_and_share_memory_as_in_numpy():
    def parts(x):
        fresh = 2 * x
        return x[1:], fresh, fresh[::2], np.zeros(2)

    x, fast = np.arange(4.0), autojit(parts)
    tail, fresh, evens, zeros = fast(x)
    tail[0] = evens[0] = zeros[0] = 9
    assert (x[1], fresh[0]) == (9, 9)
    assert fast(x)[3][0] == 0


def test_result_is_untouched_by_later_calls():
    fast, x = autojit(lambda x: x.copy()), np.ones(300_000)
    first = fast(x)
    x[:] = 2
    assert fast(x)[0] == 2 and first[0] == 1
    first[0] = 5
    assert x[0] == 2


def test_read_only_array_is_read_and_not_written():
    x = np.ones(4)
    x.flags.writeable = False
    assert autojit(lambda x: x.sum())(x) == 4
    with pytest.raises(ValueError, match="read-only"):
        autojit(cumulate)(x)


def test_overlapping_views_are_refused_only_if_written():
    def add_into(dst, src):
        for i in range(len(dst)):
            dst[i] += src[i]

    x = np.ones(8)
    with pytest.raises(AutoloopError, match="overlaps"):
        autojit(add_into)(x[1:], x[:-1])
    autojit(add_into)(x[::2], x[1::2])
    assert x.tolist() == [2, 1] * 4
    assert autojit(lambda a, b: a @ b)(x[1:], x[:-1]) == 14


def test_array_that_overlaps_itself_is_refused_only_if_written():
    square = np.lib.stride_tricks.as_strided(np.arange(8.0), (4, 4), (8, 8))
    assert autojit(lambda a: a.sum())(square) == square.sum()
    with pytest.raises(AutoloopError, match="items overlap"):
        autojit(cumulate)(square)


def test_array_too_large_for_the_pool_is_read_and_written(monkeypatch):
    monkeypatch.setattr(transfer, "_POOL_BYTES", 2**17)
    fast, x = autojit(cumulate), np.ones(2**15)
    fast(x)
    fast(y := np.full(2**15, 2.0))
    assert x[-1] == 2**15 and y[-1] == 2**16
    assert autojit(lambda a: a[::-1] + 1)(x)[0] == 2**15 + 1


def test_failed_call_leaves_the_arguments_alone():
    def overrun(x, seen):
        for i in range(len(x) + 1):
            seen["last"], x[i] = i, 1.0

    x, seen = np.zeros(300_000), {}
    with pytest.raises(IndexError):
        autojit(overrun)(x, seen)
    assert not x.any() and not seen


def total_of(x):
    total = 0.0
    for v in x:
        total += v
    return total + np.sum(x * 2)


@pytest.mark.parametrize(
    "value",
    [
        np.ma.masked_less(np.arange(3.0), 1),
        np.eye(2).view(np.matrix),
        pd.Series([1.0, 2.0]),
        pd.DataFrame({"a": [1.0]}),
        np.array([1, 2], object),
    ],
    ids=type,
)
def test_look_alikes_are_refused(value):
    for function in (total_of, lambda x: x * 2, lambda x: np.mean(x), lambda x: x[0], lambda x: x.sum()):
        with pytest.raises(AutoloopError, match="test_arguments.py"):
            autojit(function)(value)


def test_objects_that_cannot_be_copied_still_give_their_attributes():
    def row_sums(matrix, options):
        sums = np.zeros(matrix.shape[0])
        for i in range(len(sums)):
            sums[i] = options.scale * matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]].sum()
        return sums

    fast = autojit(row_sums)
    for scale in (1.0, 2.0):
        matrix = scipy.sparse.csr_array(scale * np.tri(3))
        assert fast(matrix, argparse.Namespace(scale=scale)).tolist() == [scale**2 * k for k in (1, 2, 3)]


ITEMS = iter(range(9))
HIDDEN_STATE = [
    lambda x: x + random.SystemRandom().random(),
    lambda x: x + os.getpid(),
    lambda x: x + next(ITEMS),
    lambda x: x + sum(ITEMS),
    lambda x: x + len(open(__file__).read()),
    lambda x: x + np.fromfunction(lambda i: i + time.time(), (1,)),
    lambda x: x + pd.Timestamp.now().second,
]


@pytest.mark.parametrize("function", HIDDEN_STATE)
def test_hidden_state_is_refused(function):
    with pytest.raises(AutoloopError, match="test_arguments.py"):
        autojit(function)(1.0)


def test_containers_are_changed_in_place():
    def update(values, table, recent, seen):
        for i in range(1, len(values)):
            values[i] += values[i - 1]
        table["sum"] = values[-1]
        del table["old"]
        recent.append(values[1])
        seen.add("x")
        return values, table

    args = [1.0] * 50, {"old": 1}, collections.deque([0.0, 0.0], 2), set()
    assert_same(update, *args)
    assert_staged(update, *args)
    assert autojit(update)(*args)[0] is args[0]


def test_deep_nesting_is_refused_and_a_cycle_is_not():
    deep, cycle = [], [1.0]
    for _ in range(500):
        deep = [deep]
    cycle.append(cycle)
    with pytest.raises(AutoloopError, match="deep"):
        autojit(lambda x: len(x))(deep)
    assert autojit(lambda x: x[1][1][0])(cycle) == 1.0


def test_returning_a_closure_is_refused():
    def make(x):
        return lambda: x

    assert_refused(make, 1.0, match="function")


def test_writing_to_a_copy_and_returning_none_is_an_error():
    def clear(x):
        x[0] = 0

    for call in (lambda: autojit(clear)(jnp.ones(2)), lambda: jax.jit(autojit(clear))(np.ones(2, np.float32))):
        with pytest.raises(AutoloopError, match="returns `None`"):
            call()


def test_precision_follows_the_dialect_and_narrowing_warns_once():
    assert autojit(lambda x: x / 3)(np.ones(1)).dtype == np.float64
    fast = autojit(lambda x: jnp.sin(x))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [fast(np.ones(n)).dtype for n in (1, 2)] == [np.float32] * 2
        with pytest.raises(AutoloopError, match="32 bits"):
            autojit(lambda x: jnp.abs(x))(2**40)
    assert len(caught) == 1 and "jax_enable_x64" in str(caught[0].message)


def add_to_alias(x):
    same = x
    x += 1
    return same


def add_in_loop(x):
    for i in range(3):
        x += i
        x[1:] *= 2
    return x


@pytest.mark.filterwarnings("ignore:.*32 bits")
def test_tracers_of_unknown_dialect_are_refused_only_where_it_shows():
    x = jnp.zeros(2)
    with pytest.raises(AutoloopError, match="dialect"):
        jax.jit(autojit(add_to_alias))(x)
    assert [jax.jit(autojit(add_to_alias, dialect=name))(x)[0] for name in ("numpy", "jax")] == [1, 0]
    assert jax.jit(autojit(add_in_loop))(x).tolist() == add_in_loop(np.zeros(2)).tolist()


def test_large_arrays_keep_their_own_memory():
    def step(x, y):
        x += y
        return x.copy(), x.copy(), y + 0, y.copy()

    fast, x, y, kept = autojit(step), np.zeros((300, 300)), np.ones((300, 300)), []
    for _ in range(3):
        kept += fast(x, y)
        y *= 2
    assert [array[7, 7] for array in kept] == [1, 1, 1, 1, 3, 3, 2, 2, 7, 7, 4, 4]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(kept) for b in [x, y, *kept[:k]])
