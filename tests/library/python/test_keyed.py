"""Sets and dicts that get their keys from the data."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.oracle import assert_refused, assert_same, assert_staged

KEYS = np.array([3, 1, 3, 0, 1, 3, 5, 0])


def longest_without_repeats(keys):
    window, first, best = set(), 0, 0
    for last, key in enumerate(keys):
        while key in window:
            window.remove(keys[first])
            first += 1
        window.add(key)
        best = max(best, last - first + 1)
    return best, window


def counts(keys):
    found = defaultdict(int)
    for key in keys:
        found[key] += 1
    return found, max(found, key=found.get), isinstance(found, dict)


def most_common(keys):
    return Counter(keys).most_common(2)


def sums_so_far(keys):
    seen, total = {0: 1}, 0
    for key in keys:
        total += key
        seen[total] = seen.get(total, 0) + 1
    return seen


def changed_in_place(keys):
    members = alias = {9}
    members |= set(keys)
    return alias


def missing_key(keys):
    return {key: at for at, key in enumerate(keys)}[7]


@pytest.mark.parametrize("fn", [longest_without_repeats, counts, most_common, sums_so_far, changed_in_place])
def test_same_as_python(fn):
    assert_same(fn, KEYS)


def test_a_missing_key_raises():
    assert isinstance(assert_same(missing_key, KEYS), KeyError)


def test_the_loop_is_compiled():
    assert_staged(counts, KEYS)


def test_the_order_of_a_set_is_refused():
    def members(keys):
        return list(set(keys))

    assert_refused(members, KEYS, match="order of a set")


def test_lists_as_defaults_are_refused():
    def groups(keys):
        found = {}
        for at, key in enumerate(keys):
            found.setdefault(key, []).append(at)
        return found

    assert_refused(groups, KEYS, match="is the default")
