"""Places where compiled code could easily give another answer. Each gives Python's, or is refused."""

import collections
import contextlib
import dataclasses
import heapq
import itertools

import numpy as np
import pytest

from tests.oracle import assert_refused, assert_same

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0, 2.0, -6.0, 5.0, 3.5, -8.0, 7.0])
SAME, REFUSED = [], []


def same(fn):
    SAME.append(fn)


def refused(message):
    return lambda fn: REFUSED.append(pytest.param(fn, message, id=fn.__name__))


@same
def deques_of_different_lengths_meet(x):
    queue = collections.deque([x[0]]) if x[0] < 0 else collections.deque([x[1], x[2]])
    return queue, len(queue)


@same
def sets_of_different_sizes_meet(x):
    members = {1} if x[0] < 0 else {1, 2, 3}
    return len(members), 3 in members


@same
def deque_changes_under_its_loop(x):
    queue = collections.deque([1, 2])
    for item in queue:
        if x[item] > 0:
            queue.append(0)


@same
def deque_rotates_and_is_assigned(x):
    queue = collections.deque(range(4))
    for value in x:
        queue.rotate(1)
        queue[int(value) % 4] += 1
    return queue


@same
def list_shrinks_under_its_loop(x):
    items = list(x)
    for item in items:
        if item < 0:
            items.remove(item)
    return items


@same
def loop_sees_its_own_writes(x):
    items = [0.0] * 12
    for i, item in enumerate(items):
        items[(i + 1) % 12] = item + x[i]
    return items


@same
def insertions_need_no_more_room_than_they_use(x):
    items = []
    for i in range(100):
        items.insert(int(x[i % 12]), i)
    return items


@same
def list_filters_itself(x):
    items = [1, 2] if x[0] > 0 else []
    for _ in x:
        items = [k + 2 for k in items if k % 2]
    return items


@same
def generator_expression_takes_its_iterable_at_once(x):
    items = [1.0, 2.0]
    doubled = (2 * item for item in items)
    items = [5.0]
    return sum(doubled) + x[0]


@same
def zip_is_made_before_the_list_grows(x):
    items = [1.0]
    pairs = zip(items, x)
    items.append(2.0)
    return [a * b for a, b in pairs]


@same
def zip_of_one_iterator_twice(x):
    items = iter(x)
    return [a - b for a, b in zip(items, items)]


@same
def first_item_then_the_rest(x):
    items = iter(x)
    best = next(items)
    for item in items:
        best = max(best, item)
    return best


@same
def generator_left_early_cleans_up(x):
    log = []

    def items():
        for value in x:
            yield value
            log.append(1)

    for value in items():
        if value > 5:
            break
    return log


@same
def generator_is_not_run_past_the_break(x):
    calls = []
    for value in (calls.append(v) or v for v in x):
        if value < -2:
            break
    return calls


@same
def closures_bind_late(x):
    functions = []
    for i in range(3):
        functions.append(lambda: x[i])
    return [function() for function in functions]


@same
def loop_variable_after_no_steps(x):
    for i in range(int(x[1])):
        pass
    return i


@same
def first_failure_decides(x):
    for i in range(20):
        if x[i] > 8:
            raise KeyError(i)


@same
def nothing_prints_after_a_failure(x):
    for i in range(20):
        print(x[i])


@same
def handler_around_safe_work(x):
    total = 0.0
    try:
        for value in x:
            total += value
    except ValueError:
        total = -1.0
    return total


@same
def raise_and_catch_in_one_step(x):
    count = 0
    for value in x:
        try:
            raise ValueError
        except ValueError:
            count += value > 0
    return count


@same
def tuples_in_order(x):
    best = (np.inf, 0)
    for i, value in enumerate(x):
        if (abs(value) // 3, -i) < best:
            best = (abs(value) // 3, -i)
    return best, (x[0], 1) <= (3.0, 1), (x[0],) >= (3.0, 0)


@same
def sort_with_text_as_a_tie_break(x):
    return sorted([(x[0], "b"), (x[1], "c"), (x[0], "a")]), sorted("abc", key=lambda c: x[ord(c) - 97])


@same
def reversed_sort_keeps_ties_in_order(x):
    return sorted(range(12), key=lambda i: x[i] > 0, reverse=True)


@dataclasses.dataclass(order=True, frozen=True)
class Event:
    time: float
    kind: int = dataclasses.field(compare=False)


@same
def heap_of_objects(x):
    heap = []
    for i, value in enumerate(x):
        heapq.heappush(heap, Event(value // 4, i))
    return [heapq.heappop(heap).kind for _ in x]


@same
def pop_from_an_empty_heap(x):
    heap = [value for value in x if value > 99]
    return heapq.heappop(heap)


@same
def nan_in_min_and_max(x):
    x[2] = np.nan
    return max(x), min(x[2:]), max(x[2], 1.0), max(1.0, x[2])


@same
def rows_that_are_one_list(x):
    table = [[0] * 3] * 4
    for i in range(12):
        table[i % 4][i % 3] += int(x[i])
    return table


@same
def rows_swap_places(x):
    table = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    for value in x:
        i = int(value) % 3
        table[0], table[i] = table[i], table[0]
        table[i][0] += value
    return table


@same
def two_lists_swap(x):
    old, new = [0.0] * 5, [1.0] * 5
    for value in x:
        for j in range(1, 5):
            new[j] = old[j - 1] + value
        old, new = new, old
    return old, new


@same
def key_is_set_only_if_missing(x):
    first = {}
    for i, value in enumerate(x):
        first.setdefault("negative" if value < 0 else "positive", i)
    return first["negative"], first["positive"], len(first)


@same
def keys_come_in_the_order_that_the_data_gives(x):
    last = {}
    for i, value in enumerate(x):
        if value < 0:
            last["negative"] = i
        else:
            last["positive"] = i
    return last


@same
def run_time_key_is_missing_on_this_path(x):
    found = {0: 1}
    if x[1] > 0:
        found[3] = 2
    return found.get(int(x[0]), -1), int(x[0]) in found


@same
def slices_of_iterators(x):
    return list(itertools.islice(itertools.count(3), 2, 9, 3)), list(itertools.islice(x, int(x[0]), None))


@same
def texts_in_a_list(x):
    return [f"{i}: {value:.1f}" for i, value in enumerate(x) if value > 0]


@refused("256 objects")
def text_grows(x):
    text = ""
    for value in x:
        text += "+" if value > 0 else "-"
    return text


@same
def appended_array_is_rebound(x):
    state, states = x[:2].copy(), []
    for value in x:
        state = state + value
        states.append(state)
    return states


@same
def appended_array_is_changed(x):
    state, states = x[:2].copy(), []
    for value in x:
        state += value
        states.append(state)
    return states


@same
def tuples_in_variables_compare(x):
    best = (np.inf, -1)
    for at, value in enumerate(x):
        candidate = (abs(value), at)
        if candidate < best:
            best = candidate
    return best


@same
def intervals_merge_in_place(x):
    merged = []
    for start in np.sort(x):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = start + 1
        else:
            merged.append([start, start + 1])
    return merged


@refused("in which order")
def order_of_keys_is_used(x):
    found = {}
    if x[0] > 0:
        found["a"] = 1
        found["b"] = 2
    else:
        found["b"] = 3
        found["a"] = 4
    if x[1] > 0:
        found["c"] = 1
        found["d"] = 2
    else:
        found["d"] = 3
        found["c"] = 4
    return list(found.values())


@refused("NaN")
def sort_with_nan(x):
    x[2] = np.nan
    return sorted(x)


@same
def handler_for_a_run_time_error(x):
    with contextlib.suppress(IndexError):
        return x[int(x[0]) * 9]


@same
def set_filled_by_the_data(x):
    seen = set()
    for value in x:
        if value > 0:
            seen.add(1)
    return len(seen)


@refused("changed in place")
def stored_array_is_changed_later(x):
    state, states = x.copy(), []
    while len(states) < x[0]:
        state += 1
        state = state * 2
        states.append(state)
    return states


@pytest.mark.parametrize("fn", SAME, ids=lambda fn: fn.__name__)
def test_gives_pythons_answer(fn):
    assert_same(fn, X)


@pytest.mark.parametrize(("fn", "message"), REFUSED)
def test_is_refused_in_the_users_terms(fn, message):
    assert_refused(fn, X, match=message)
