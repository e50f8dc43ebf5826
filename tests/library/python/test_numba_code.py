import numba
import numpy as np
import pytest
from numba.typed import Dict, List

from autoloop import AutoloopError, autojit, verify
from tests.oracle import assert_same, assert_staged, difference

X = np.array([0.5, 2.7, -1.5, 2.2, 0.1, 9.0, 2.7])


def plain(value):
    """With the types that Numba keeps, so that those are compared too."""
    if isinstance(value, (List, Dict)):
        contents = (
            {key: plain(each) for key, each in value.items()} if isinstance(value, Dict) else list(map(plain, value))
        )
        return str(numba.typeof(value)).partition("<")[0], contents
    return list(map(plain, value)) if isinstance(value, (list, tuple)) else value


def assert_agrees(function, make):
    ours, theirs = make(), make()
    assert not difference(plain([function(*theirs), theirs]), plain([autojit(function)(*ours), ours]))


def test_helpers_are_taken_from_their_source():
    @numba.njit
    def halves(x):
        out = np.zeros(len(x), numba.float32)
        for i in numba.prange(len(x)):
            out[i] = x[i] / 2
        return out

    @numba.vectorize
    def soften(v):
        return v / (1 + abs(v))

    def f(x):
        return soften(x) + halves(x)

    assert_same(f, X)
    assert not difference(autojit(halves)(X), halves(X))
    helper = autojit(halves.py_func)
    assert numba.njit(lambda x: helper(x)[0])(X) == 0.25


def test_hints_mean_what_they_do_in_plain_python():
    def f(m):
        partial = np.zeros(numba.get_num_threads())
        for i, j in numba.pndindex(m.shape):
            with numba.objmode(root="float64"):
                root = abs(m[i, j]) ** 0.5
            for weight in numba.literal_unroll((1.0, 0.5)):
                partial[numba.get_thread_id()] += weight * root
        return partial

    assert_same(f, np.outer(X, X))
    assert_staged(f, np.outer(X, X))


def tally(x):
    counts = Dict.empty(key_type=numba.int64, value_type=numba.float32)
    for v in x:
        counts[int(v)] = counts.get(int(v), 0) + v
    return counts, sorted(counts.values()), 2 in counts, counts.pop(9), len(counts)


def inferred(x):
    kept, places = List(), Dict()
    for k, v in enumerate(x):
        if v > 0:
            kept.append(np.float32(v) if k == 0 else v)
            places[k, k + 1] = v
    kept.sort()
    return kept, kept[1:], kept.pop(), sum(kept), places


def declared(x):
    pairs = List.empty_list(numba.types.Tuple((numba.int8, numba.float64)))
    for k in range(len(x)):
        pairs.append((100 * k, k))
    return pairs, pairs[-1], List([1.5, 2.0]).copy(), isinstance(pairs, List)


@pytest.mark.filterwarnings("ignore::numba.NumbaTypeSafetyWarning")
@pytest.mark.parametrize("function", [tally, inferred, declared])
def test_typed_containers_convert_their_items(function):
    assert_agrees(function, lambda: [X])
    assert_staged(function, X)


@pytest.mark.parametrize("size", [3, 200])
def test_typed_arguments_are_read_and_changed(size):
    def f(values, table, rows):
        for k in range(len(values)):
            values[k] = k + table.get(k, 0)
            table[k % 5 + 1000] = values[k]
            rows[k % 2][0] += 1
        values.append(1)
        return values

    def make():
        table = Dict.empty(numba.int64, numba.float64)
        table.update({k: k / 2 for k in range(0, size, 2)})
        return List(np.arange(float(size))), table, List([np.zeros(2), np.ones(3)])

    assert_agrees(f, make)
    given = make()
    assert autojit(f)(*given) is given[0]


def test_a_typed_list_inside_a_given_one_is_read_and_never_changed():
    def total(rows):
        return sum(v for row in rows for v in row)

    def grow(rows):
        rows[0].append(1)

    row = List([1, 2])
    assert autojit(total)(List([row, row])) == 6
    with pytest.raises(AutoloopError, match="inside another"):
        autojit(grow)(List([row, row]))


def test_one_without_types_gets_them_from_the_call():
    def f(kept, x):
        for v in x:
            if v > 1:
                kept.append(v)

    assert_agrees(f, lambda: [List(), X])


def test_verify_leaves_them_as_they_were():
    def drain(values):
        while values:
            totals.append(values.pop())

    values, totals = List([1.0, 2.0]), List([0.0])
    assert verify(drain, values) and (list(values), list(totals)) == ([1, 2], [0])
