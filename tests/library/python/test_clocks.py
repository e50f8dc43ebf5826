import time

import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_refused, assert_same, assert_staged


@pytest.mark.parametrize("clock", [time.perf_counter, time.monotonic_ns, time.time])
def test_every_reading_is_made_at_run_time_and_in_order(clock):
    def stamps(n):
        taken = [clock()]
        for k in range(n):
            if k % 2:
                taken.append(clock())
        return taken + [clock()]

    compiled = autojit(stamps)
    for _ in range(2):
        taken = [clock(), *compiled(10), clock()]
        assert len(taken) == 9 and taken == sorted(taken) and len(set(taken)) > 4
        assert {type(each) for each in taken} == {type(clock())}
    assert_staged(stamps, 10)


def test_a_loop_ends_when_its_time_is_up():
    def spin(seconds):
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            time.sleep(seconds / 4)
            steps += 1
        return steps

    assert 1 <= autojit(spin)(0.02) <= 4


def test_the_work_between_two_readings_stays_between_them():
    def timed(x):
        start = time.perf_counter_ns()
        for k in range(len(x)):
            print(k)
            time.sleep(0.01)
        return time.perf_counter_ns() - start

    assert autojit(timed)(np.zeros(3)) >= 3e7


def test_a_negative_sleep_raises_and_jax_cannot_read_a_clock():
    assert_same(lambda seconds: time.sleep(seconds), -1.0)
    assert_refused(lambda x: x + time.time(), jnp.ones(2), match="reads a clock")
