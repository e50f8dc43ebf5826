from collections import OrderedDict

import jax
import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same

SIGNS = np.array([-1.0, 2.0, 3.0, -4.0])


def made_in_a_loop(x):
    records = []
    for v in x:
        record = {}
        if v > 0:
            record["a"], record["b"] = v, 1
        else:
            record["b"], record["a"] = 2, v
        records.append(record)
    return records, record


def taken_out_and_put_back(x):
    d = {"a": 1, "b": 2, "c": 3}
    if x[0] > 0:
        d["a"] = d.pop("a")
    if x[0] < 0:
        d["b"] = d.pop("b")
    return d


def updated_and_copied(x):
    d = {}
    for v in x:
        if v > 0:
            d.update(above=v)
        else:
            d |= {"below": v}
    return d.copy()


def recently_used(x):
    d = OrderedDict(a=1, b=2, c=3)
    for v in x:
        d.move_to_end("a" if v > 0 else "b")
    return d


@pytest.mark.parametrize("fn", [made_in_a_loop, taken_out_and_put_back, updated_and_copied, recently_used])
def test_keys_come_in_the_order_of_the_run(fn):
    assert_same(fn, SIGNS)
    assert_same(fn, -SIGNS)


@pytest.mark.filterwarnings("ignore:.*32 bits")
def test_under_jit_only_a_run_in_another_order_fails():
    def first_value(x):
        d = {}
        if x > 0:
            d["a"], d["b"] = 1, 2
        else:
            d["b"], d["a"] = 2, 1
        return next(iter(d.values()))

    compiled = jax.jit(autojit(first_value))
    assert compiled(1.0) == 1
    with pytest.raises(Exception, match="in which order"):
        jax.block_until_ready(compiled(-1.0))
        jax.effects_barrier()
    compiled(1.0)


def test_a_dict_that_was_passed_in():
    def note_signs(x, found):
        for v in x:
            if v > 0:
                found["above"] = v
            else:
                found["below"] = v
        found["first"] = found.pop("first")

    assert_same(note_signs, SIGNS, {"first": 0, "second": 1})
    assert_same(note_signs, -SIGNS, {"first": 0, "second": 1})
