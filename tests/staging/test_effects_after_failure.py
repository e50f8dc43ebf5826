import jax
import numpy as np
from jax import lax

from autoloop import autojit
from tests.oracle import assert_same, observe


def test_print_stops_after_a_failure_later_in_the_step():
    def report(x):
        for i in range(len(x)):
            print(i)
            assert x[i] < 2

    assert isinstance(assert_same(report, np.arange(6)), AssertionError)


def test_inner_loop_does_not_start_after_a_failure_later_in_the_step():
    def grow(starts):
        level = 1.0
        for start in starts:
            while level < 100:
                level *= 2
            level = start
            assert level > 0

    assert isinstance(assert_same(grow, np.array([1.0, -1.0, 1.0])), AssertionError)


def _noisy_step(total, v):
    print("step")
    return total + v, None


def _scan_after_a_check(x):
    if x[0] < 0:
        raise ValueError("negative")
    return lax.scan(_noisy_step, x[0], x)[0]


def test_scan_body_does_not_print_after_an_earlier_failure():
    x = jax.numpy.arange(3.0)
    failed = observe(autojit(_scan_after_a_check), (x - 1,))
    assert isinstance(failed.error, ValueError) and not failed.printed
    assert observe(autojit(_scan_after_a_check), (x,)).printed == "step\n" * 3


def test_scan_body_does_not_print_after_an_earlier_failure_under_jit():
    x, compiled = jax.numpy.arange(3.0), jax.jit(autojit(_scan_after_a_check))

    def finished(x):
        try:
            return jax.block_until_ready(compiled(x))
        finally:
            jax.block_until_ready(compiled(abs(x)))

    seen = observe(finished, (x - 1,))
    assert "negative" in str(seen.error) and seen.printed == "step\n" * 3


def test_failure_in_a_scan_body_does_not_replace_an_earlier_one():
    def checked(x):
        def step(total, v):
            assert v >= 0
            return total + v, None

        if x[0] < 0:
            raise ValueError("negative")
        return lax.scan(step, x[0], x)[0]

    assert isinstance(observe(autojit(checked), (jax.numpy.arange(3.0) - 1,)).error, ValueError)
