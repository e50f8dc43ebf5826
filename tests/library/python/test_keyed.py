"""Sets and dicts that get their keys from the data."""

from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest

from autoloop.jit.function import autojit
from tests.oracle import assert_refused, assert_same, assert_staged, difference, disagreement, for_any_size, observe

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


def test_a_set_is_walked_in_the_order_of_its_additions():
    assert autojit(lambda keys: list(set(keys)))(KEYS) == [3, 1, 0, 5]


def grouped(keys):
    groups = defaultdict(list)
    for at, key in enumerate(keys):
        groups[key].append(at)
    return groups, max(sum(each) for each in groups.values())


def grouped_by_setdefault(keys):
    found = {}
    for at, key in enumerate(keys):
        found.setdefault(key % 7, []).append((at, key / 2))
    return found


def grouped_by_a_test(keys):
    found = {}
    for at in range(len(keys)):
        if keys[at] not in found:
            found[keys[at]] = [at]
        else:
            found[keys[at]] += [at, -at]
            found[keys[at]].sort()
    return [(key, each.pop(), each[0] if each else None) for key, each in found.items()]


def transitions(keys):
    table = defaultdict(lambda: defaultdict(int))
    for a, b in zip(keys, keys[1:]):
        table[a % 5][b % 3] += 1
    return {key: dict(row) for key, row in [(0, table[0])]}, sum(len(row) for row in table.values())


def neighbours(keys):
    graph = defaultdict(set)
    for a, b in zip(keys, keys[1:]):
        graph[a % 11].add(b % 11)
        graph[b % 11].discard(3)
    return graph


def toggled(keys):
    present = {}
    for at, key in enumerate(keys):
        if key in present:
            del present[key]
        else:
            present[key] = at
    return present, list(present.values()), list(reversed(present))


def drained(keys):
    left, order = {key: at for at, key in enumerate(keys)}, []
    while left:
        key, at = left.popitem()
        left.pop(key + 1, None)
        order.append(at)
    return order


def recently_used(keys):
    cache, misses = OrderedDict(), 0
    for key in keys:
        if key in cache:
            cache.move_to_end(key)
        else:
            cache[key], misses = misses, misses + 1
            if len(cache) > 3:
                cache.popitem(last=False)
    return cache, misses


def algebra(keys):
    a, b = set(keys[::2]), {key + 1 for key in keys}
    c = a.copy()
    c -= b
    c ^= {1, 2}
    return a | b, a & b, a - b, a ^ b, c, a <= b, a < a | b, a == b, a.isdisjoint(b)


def numbers_that_are_equal(keys):
    seen = {0.0: 0}
    for key in keys:
        seen[int(key)] = seen.get(float(key), 0) + 1
        seen[-0.0] += 1
        seen[bool(key > 2)] = 7
    return len(seen), list(seen.values())


def frontier(keys):
    edge, done = {(0, 0)}, set()
    while edge:
        fresh = set()
        for row, column in edge:
            done.add((row, column))
            for step in keys[:3]:
                fresh.add(((row + step) % 9, (column + 1) % 4))
        edge = fresh - done
    return done


def equal_dicts(keys):
    return Counter(keys) == Counter(keys[::-1]), dict.fromkeys(keys, 1) == {key: 1 for key in keys[1:]}


def deletes_and_leaves(keys):
    found = dict.fromkeys(keys)
    for key in found:
        if key % 2:
            del found[key]
            break
    return found


def grows_while_walked(keys):
    found = set(keys)
    for key in found:
        found.add(key + 10**6)


def adjacency(keys):
    links = [[] for _ in range(20)]
    for a, b in zip(keys, keys[1:]):
        links[a % 20].append(b)
    return links


MANY = np.random.default_rng(0).integers(0, 400, 1500)
PROGRAMS = [
    *(grouped, grouped_by_setdefault, grouped_by_a_test, transitions, neighbours, toggled, drained, recently_used),
    *(algebra, numbers_that_are_equal, frontier, equal_dicts, deletes_and_leaves, grows_while_walked, adjacency),
]


def assert_hashed(compiled):
    assert all(each.decisions.hashes and not each.decisions.padded for each in compiled._cache.families.values())


@pytest.mark.parametrize("fn", PROGRAMS)
def test_hash_tables_of_any_size(fn):
    compiled = for_any_size(fn)
    for keys in (KEYS, MANY, MANY << 32):
        assert not disagreement(observe(fn, (keys,)), observe(compiled, (keys,)), ((keys,), {}))
    assert_hashed(compiled.compiled)


@pytest.mark.parametrize("fn", [toggled, algebra, drained])
def test_xla_searches_the_keys(fn):
    assert not difference(fn(KEYS), autojit(fn, backend="xla")(KEYS))


def tallies_into(counts, keys):
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
    counts.pop(keys[1])
    return counts


def remembers(seen, keys):
    fresh = 0
    for key in keys:
        fresh += key not in seen
        seen.add(int(key))
    return fresh


def files_under(groups, keys):
    for at, key in enumerate(keys):
        groups[int(key)].append(at)


@pytest.mark.parametrize("size", [0, 3, 100])
def test_the_callers_containers_take_keys(size):
    assert_same(tallies_into, {k: 2 * k for k in range(size)}, MANY)
    assert_same(remembers, set(range(size)), MANY)


def test_the_callers_lists_grow():
    assert_same(files_under, defaultdict(list, {k: [k] for k in range(100)}), MANY)


def test_stretches_of_text_are_keys():
    def motifs(text):
        found = Counter()
        for at in range(len(text) - 2):
            found[text[at : at + 3]] += 1
        return found, found["ACG"]

    assert_same(motifs, "".join(np.random.default_rng(0).choice(list("ACGT"), 3000)))


def test_a_list_that_has_another_name_is_not_changed_in_the_dict():
    def groups(keys):
        found, shared = {}, []
        for at, key in enumerate(keys):
            found.setdefault(key, shared).append(at)
        return len(shared)

    assert_refused(groups, MANY)


def set_made_in_a_loop(keys):
    links = defaultdict(set)
    while len(links[5]) < 1 and keys[1] > 0:
        links[5].add(3)
    return links


def method_of_either_set(keys):
    links = defaultdict(set)
    for key in keys.tolist():
        links[len(keys) % 5].add(key)
    return links


def counter_updated_from_an_array(keys):
    found = Counter()
    found.update(keys[:5])
    found.subtract(keys[3:])
    return found


def unchanged_bytearray(keys):
    return bytearray(3), keys[0]


@pytest.mark.parametrize(
    "function", [set_made_in_a_loop, method_of_either_set, counter_updated_from_an_array, unchanged_bytearray]
)
def test_a_real_container_gives_way_to_a_stand_in(function):
    assert_same(function, KEYS)


START = 5


def pairs_counted(keys):
    after = defaultdict(lambda: START)
    for key, following in zip(keys, keys[1:]):
        after[key * 7 + following] += 1
    return after


def test_a_factory_that_holds_nothing_leaves_with_its_dict(monkeypatch):
    after, look_up = assert_same(pairs_counted, KEYS), autojit(lambda after: after[len(after) + 70])
    assert after[77] == look_up(autojit(pairs_counted)(KEYS)) == 5
    monkeypatch.setitem(globals(), "START", 6)
    assert after[78] == look_up(autojit(pairs_counted)(KEYS)) == 6
    assert_refused(lambda keys: lambda: keys[0], KEYS, match="outlive")


def test_a_factory_gives_the_number_that_it_closed_over():
    compiled = autojit(lambda keys, start: defaultdict(lambda more=keys[0]: start + more))
    assert [compiled(KEYS, start)["new"] for start in (4, 5)] == [7, 8]


def test_a_set_that_an_operator_made_can_take_keys_from_the_data():
    def f(keys):
        seen = set()
        for key in keys:
            seen = seen ^ {1, 3}
            seen.add(int(key))
        return sorted(seen)

    assert_same(f, np.array([2, 0, 1, 2, 1]))


def test_a_list_is_extended_by_the_values_of_such_a_dict():
    def f(keys):
        out, squares = [], {int(key): key * key for key in keys}
        out += squares.values()
        out += squares
        return out

    assert_same(f, np.array([2, 0, 1, 2, 1]))
