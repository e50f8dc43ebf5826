"""What a caller can see of native code: its memory, its failures, its threads and its processes."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref

import cloudpickle
import numpy as np
import pytest

from autoloop import autojit
from autoloop.backends.native import machine
from tests.oracle import assert_same, define

rng = np.random.default_rng(0)
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def tally(counts, keys):
    for key in keys:
        counts[key] += 1


@autojit
def root_sum(x):
    total = 0.0
    for value in x:
        total += np.sqrt(value)
    return total


def test_a_product_is_rounded_before_it_is_subtracted():
    def coulomb(fractions, box):
        places, energy = fractions * box, 0.0
        for i in range(len(places)):
            r = np.abs(places[i] - fractions * box)
            energy += (1 / r[r != 0]).sum()
        return energy

    assert assert_same(coulomb, rng.random(20), 7.3) < 1e6


def test_nothing_is_cancelled_or_flushed():
    def function(x):
        return np.log(np.exp(x[0])), x[1] * (x[1] > 0), x[2] / 2, x[3] + 0.0

    x = np.array([800.0, np.nan, 1e-310, -0.0])
    assert repr(autojit(function)(x)) == repr((np.float64("inf"), x[1], np.float64(5e-311), np.float64(0)))


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[::3], lambda a: a[::-1]])
def test_a_small_update_copies_nothing(view):
    @autojit
    def smooth(a, places):
        for i in places:
            a[i] = a[i - 1] + a[i + 1]

    a, places = view(np.ones(3_000_000)), np.array([5, 6, 70])
    smooth(a, places)
    tracemalloc.start()
    smooth(a, places)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert a[5:7].tolist() == [4, 5] and peak < a.nbytes / 100


def test_arrays_of_any_strides_and_alignment():
    def spread(target, source):
        for i in range(len(target)):
            target[i] += source[i] * source[:, 0].sum()

    unaligned = np.zeros(8 * 12 + 1, np.uint8)[1:].view(np.float64).reshape(4, 3)
    compiled = autojit(spread)
    for target in unaligned, np.zeros((8, 9))[::-2, ::3], np.zeros((12, 6))[::3, ::2], np.zeros((3, 4)).T:
        for source in np.broadcast_to(np.arange(3.0) + 1, (4, 3)), np.arange(24.0).reshape(3, 8).T[::2]:
            spread(expected := target.copy(), source)
            compiled(target, source)
            np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("writes", [5, 50_000])
def test_a_call_that_starts_over_or_raises_writes_nothing_twice(size, writes):
    keys = rng.integers(0, size, writes)
    keys[-2] = -1
    assert_same(tally, np.zeros(size), keys)
    keys[-1] = size
    assert isinstance(assert_same(tally, np.zeros(size), keys), IndexError)


def test_without_checks_a_bad_index_stays_in_the_array():
    whole = np.zeros(30)
    autojit(tally, checks=False)(whole[10:20], np.array([10, -11, 2**62, -(2**63), 3]))
    assert whole[13] == 1 and not whole[:10].any() and not whole[20:].any()


def test_threads_fill_their_own_parts_of_one_array():
    @autojit
    def fill(out, start, stop):
        for i in range(start, stop):
            value = 0.0
            for _ in range(100):
                value = np.sin(value + i)
            out[i] = value + 2
        out[start:stop] += 1

    fill(expected := np.zeros(20_000), 0, 20_000)
    out = np.zeros(20_000)
    threads = [threading.Thread(target=fill, args=(out, start, start + 5000)) for start in range(0, 20_000, 5000)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(out, expected)


def test_no_result_depends_on_the_number_of_threads(monkeypatch):
    def sums(x):
        total = 0.0
        for row in x:
            for value in row:
                total += np.exp(value)
        return total, x.sum(), x.sum(0).tolist(), (x[:, :300] @ x[0, :300]).tolist()

    x, results = rng.normal(size=(700, 900)), []
    for count in "1", "2", "5":
        monkeypatch.setenv("AUTOLOOP_NUM_THREADS", count)
        results.append(autojit(sums)(x))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("name, value", [("AUTOLOOP_NUM_THREADS", "0"), ("AUTOLOOP_BACKEND", "llvm")])
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=name):
        autojit(tally)(np.zeros(3), np.arange(3))


def endless_while(x):
    while x != 2:
        x = np.sin(x)
    return x


def endless_for(x):
    total = 0.0
    for i in range(int(x == 0.5) << 60):
        total += np.sin(i * x)
    return total


@posix
@pytest.mark.parametrize("function", [endless_while, endless_for])
def test_ctrl_c_stops_a_loop_and_the_function_works_afterwards(function):
    compiled, before = autojit(function), signal.signal(signal.SIGINT, signal.default_int_handler)
    compiled(2.0)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            compiled(0.5)
    finally:
        signal.signal(signal.SIGINT, before)
    assert compiled(2.0) == function(2.0)


def test_other_threads_run_meanwhile():
    @autojit
    def wait(signals):
        turns = 0.0
        while turns < 3e9 and not signals[int(turns) % 2]:
            turns += 1
        return turns

    wait(np.ones(2, bool))
    signals, turns = np.zeros(2, bool), []
    thread = threading.Thread(target=lambda: turns.append(wait(signals)))
    thread.start()
    time.sleep(0.05)
    signals[:] = True
    thread.join()
    assert turns[0] < 3e9


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_runs_old_and_new_programs():
    x = np.ones(1_000_000)
    root_sum(x)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(root_sum, [x, x[1:]]).get(60) == [1_000_000, 999_999]


def test_pickling_by_name_and_by_value():
    factor = 2.0
    scaled = autojit(lambda x: factor * x, checks=False)
    assert pickle.loads(pickle.dumps(root_sum)) is root_sum
    assert cloudpickle.loads(cloudpickle.dumps(scaled))(1.5) == 3


SCRIPT = """
import numpy as np
from joblib import Parallel, delayed
from autoloop import autojit

class Scale:
    def of(self, x):
        return 3 * x if x > 0 else x

def halves(x):
    def evens():
        yield from x[::2]
    return sum(Scale().of(v) for v in evens())

@autojit
def total(x):
    return halves(x) + 1

print(*Parallel(2)(delayed(total)(np.ones(size)) for size in (4, 300_000)))
"""


def test_joblib_sends_a_script_s_function_with_its_helpers():
    program = f"from tests.oracle import define; define({SCRIPT!r}, 'total', __name__='__main__')"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "7.0 450001.0\n"


def test_a_memmap_is_an_array(tmp_path):
    np.save(path := tmp_path / "counts.npy", np.zeros(3))
    autojit(tally)(np.load(path, mmap_mode="r+"), np.array([2, 2, 0]))
    assert root_sum(np.load(path, mmap_mode="r")) == 1 + np.sqrt(2)


def test_running_out_of_memory():
    @autojit
    def huge(k):
        table = np.zeros((2**25, 2**25))
        for i in range(k):
            table[i, i] += table[i - 1, k] + 1
        return table[k, 3]

    with pytest.raises(MemoryError):
        huge(5)


def test_code_is_freed_with_its_function(monkeypatch):
    root_sum(np.ones(3))
    made, make = [], machine.Code
    monkeypatch.setattr(machine, "Code", lambda *args, **kwargs: made.append(make(*args, **kwargs)) or made[-1])
    compiled = autojit(tally)
    compiled(np.zeros(3), np.arange(3))
    [code] = map(weakref.ref, made)
    del made[:], compiled
    gc.collect()
    assert code() is None


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_a_loop_of_500_lines(backend):
    body = "".join(f"        s = s * 0.5 + x[i] * {k}.1\n" for k in range(500))
    function = define(f"def f(x):\n    s = 0.0\n    for i in range(len(x)):\n{body}    return s\n")
    x = np.linspace(0, 1, 50)
    assert autojit(function, backend=backend)(x) == pytest.approx(function(x))


def test_a_full_log_undoes_the_writes_that_no_check_follows():
    def spread(a, counts, at, steps):
        a[at[0]] += 1
        a[at[1]] += 1
        counts += 1
        for k in range(steps):
            a[k % len(a)] += counts[0]

    a, counts = np.zeros(100_000), np.zeros(3)
    autojit(spread)(a, counts, np.array([5, 6]), 20_000)
    assert counts.tolist() == [1, 1, 1] and a.sum() == 20_002
