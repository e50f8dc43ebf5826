import dataclasses
import types
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import autojit

X = np.arange(4.0)
GAIN = 2.0
TABLE = np.array([1.0, 2.0])
SIZES = np.array([2, 3])
OPTIONS = {"offset": 1.0}
CALLS = 0
LOG = []
config = types.ModuleType("user_config")
config.rate = 3.0


def test_new_numbers_do_not_recompile(traces):
    @autojit
    def power(x, n):
        total = 1.0
        for _ in range(n):
            total *= x
        return total

    assert [power(2.0, 3), power(3.0, 2), power(0.5, 0)] == [8.0, 9.0, 1.0]
    assert len(traces) == 1


def test_only_the_number_that_decides_a_shape_recompiles(traces):
    fast = autojit(lambda n, fill: np.full(n, fill))
    assert [fast(*args).tolist() for args in [(1, 1.0), (1, 2.0), (2, 3.0)]] == [[1.0], [2.0], [3.0, 3.0]]
    assert len(traces) == 2


def test_slice_length_stops_being_static_once_it_keeps_changing(traces):
    @autojit
    def largest_window(x, width):
        best = 0.0
        for i in range(len(x)):
            best = max(best, x[i : i + width].sum())
        return best

    assert [largest_window(np.ones(9), width) for width in range(1, 8)] == list(range(1, 8))
    assert len(traces) == 2


def test_new_closures_of_one_lambda_share_a_program(traces):
    fast = autojit(lambda f, x: f(x))
    assert [fast((lambda k: lambda x: k * x)(k), 2.0) for k in (1.0, 2.0, 3.0)] == [2.0, 4.0, 6.0]
    assert len(traces) == 1


def helper(x):
    return GAIN * x


class Model:
    bias = 1.0

    @property
    def shifted(self):
        return self.bias + GAIN

    def __add__(self, other):
        return other + GAIN + self.bias


wrapped_by_jax = jax.vmap(helper)
READERS = {
    "global": lambda x: GAIN * x,
    "helper": lambda x: helper(x),
    "property": lambda x: Model().shifted * x,
    "operator": lambda x: Model() + x,
    "jax wrapper": lambda x: wrapped_by_jax(x),
}


@pytest.mark.parametrize("name", READERS)
def test_changed_global_is_seen_through(name, monkeypatch):
    plain, x = READERS[name], X.astype(np.float32)
    fast = autojit(plain)
    fast(x)
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    np.testing.assert_allclose(fast(x), plain(x))


def test_changes_inside_global_objects_are_seen(monkeypatch):
    def read(x):
        return TABLE[0] * x + OPTIONS["offset"] + config.rate + Model.bias + helper(x) + np.ones(SIZES[0]).sum()

    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    monkeypatch.setitem(globals(), "SIZES", SIZES.copy())
    fast = autojit(read)
    for change in (
        lambda: TABLE.fill(7.0),
        lambda: SIZES.fill(5),
        lambda: monkeypatch.setitem(OPTIONS, "offset", 9.0),
        lambda: monkeypatch.setattr(config, "rate", 0.5),
        lambda: monkeypatch.setattr(Model, "bias", 4.0),
        lambda: monkeypatch.setitem(globals(), "helper", lambda x: -x),
    ):
        before = fast(1.0)
        change()
        assert fast(1.0) == read(1.0) != before


def test_changed_closure_value_and_attribute_are_seen():
    @dataclasses.dataclass
    class Settings:
        scale: float

    shift, settings = 1.0, Settings(2.0)
    fast = autojit(lambda x: settings.scale * x + shift)
    assert fast(1.0) == 3.0
    shift = 10.0
    assert fast(1.0) == 12.0
    settings.scale = 3.0
    assert fast(1.0) == 13.0


def test_writes_to_globals_and_closures_arrive_without_recompiling(monkeypatch, traces):
    monkeypatch.setitem(globals(), "CALLS", 0)
    monkeypatch.setitem(globals(), "TABLE", np.zeros(2))
    seen = 0

    @autojit
    def count(xs):
        global CALLS
        nonlocal seen
        CALLS += 1
        for x in xs:
            if x > 0:
                seen += 1
                TABLE[0] += x

    for _ in range(4):
        count(X)
    assert (CALLS, seen, TABLE[0], len(traces)) == (4, 12, 24.0, 1)


def test_global_list_grows_at_each_call(monkeypatch):
    monkeypatch.setitem(globals(), "LOG", [])

    @autojit
    def record(x):
        if x > 0:
            LOG.append(x)

    for x in (1.0, -1.0, 2.0):
        record(x)
    assert LOG == [1.0, 2.0]


def test_write_to_a_global_stays_inside_an_outer_jit(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)

    @autojit
    def count(x):
        global CALLS
        CALLS += 1
        return x + CALLS

    assert (jax.jit(count)(jnp.zeros(())), CALLS) == (1, 0)


def test_recompiling_warns_once_with_the_cause():
    fast = autojit(lambda size: np.ones((1,) * size))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in range(12):
            fast(size)
    assert len(caught) == 1 and "`size` keeps changing" in str(caught[0].message)
