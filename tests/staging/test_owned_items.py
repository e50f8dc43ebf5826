"""Changing part of an item of a list that a compiled loop builds."""

import numpy as np
import pytest

from tests.oracle import assert_refused, assert_same, assert_staged, define

SPANS = np.array([[0, 3], [2, 5], [7, 8], [8, 9], [12, 13]])

MERGE = """
def f(spans):
    merged, last = [], [0, 0]
    for start, end in spans:
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            {}
    return merged, last
"""


def test_intervals_merge():
    merge = define(MERGE.format("merged.append([start, end])"))
    assert assert_same(merge, SPANS)[0] == [[0, 5], [7, 9], [12, 13]]
    assert_staged(merge, SPANS)


def test_an_item_that_is_a_dict():
    def run_lengths(values):
        runs = [{"value": values[0], "count": 0}]
        for value in values:
            if runs[-1]["value"] != value:
                runs.append({"value": value, "count": 0})
            runs[-1]["count"] += 1
        return runs

    assert_same(run_lengths, np.array([1, 1, 2, 3, 3, 3]))


@pytest.mark.parametrize(
    "sharing", ["last = [start, end]; merged.append(last)", "merged.append([start, end]); last = merged[-1]"]
)
def test_an_item_that_another_name_holds_is_refused(sharing):
    assert_refused(define(MERGE.format(sharing)), SPANS, match="changed in place")
