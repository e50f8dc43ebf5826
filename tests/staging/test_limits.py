"""Past a limit there is a refusal, soon; below it the work grows about linearly. Times are CPU seconds."""

import contextlib
import sys
import time

import numpy as np
import pytest

from autoloop.errors import AutoloopError
from autoloop.jit.function import autojit
from autoloop.jit.inspection import inspect_call
from autoloop.tracing import limits
from tests.oracle import assert_refused, assert_same, define

X = np.arange(8.0)
FUNCTIONS = [lambda x: x for _ in range(limits.ALTERNATIVES + 1)]


@contextlib.contextmanager
def within(seconds):
    start = time.process_time()
    yield
    assert time.process_time() - start < seconds


def unrolled(x):
    for i in range(limits.UNROLLED_STEPS + 1):
        x = x + len((0,) * (i % 3))
    return x


def unrolled_while(x):
    i = 0
    while i >= 0:
        x[0] += len((0,) * (i % 3))
        i += 1


def unrolled_nest(x):
    for i in range(200):
        for j in range(200):
            len((0,) * ((i + j) % 3))


def regrouped(x):
    groups, current = [], []
    for i in range(2000):
        current.append(x[i % 8])
        if x[i % 8] > 12:
            groups.append(current)
            current = []
    return groups


def countdown(x):
    return 0 if x[0] < 1 else 1 + countdown(x - 1)


def fibonacci(x):
    return 1 if x[0] < 2 else fibonacci(x - 1) + fibonacci(x - 2)


def branching(x):
    def tree(depth):
        return 1 if depth == 0 else tree(depth - 1) + tree(depth - 1)

    return tree(40) + x


def search(x):
    def visit(node):
        x[node] = 0
        for other in range(len(x)):
            if x[other] > node:
                visit(other)

    visit(0)


def many_objects(x):
    return FUNCTIONS[int(x[0])](x)


def long_list(x):
    rows, column = [], x[0] * np.ones(2**15)
    while x[1] > 0:
        rows.append(np.outer(column, column))
    return rows


def growing_text(x):
    text = ""
    while len(text) < x[-1]:
        text += "#" if x[len(text)] > 4 else "."
    return text


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (unrolled, "4096 steps"),
        (unrolled_while, "4096 steps"),
        (unrolled_nest, "steps in all"),
        (regrouped, "traced values"),
        (many_objects, "256 objects"),
        (long_list, "GiB"),
        (growing_text, "`text`"),
    ],
)
def test_past_a_limit_the_refusal_comes_soon(fn, message):
    with within(10):
        assert_refused(fn, X + 8, match=message)


def nest(depth):
    """Every level has a carry of its own whose type widens, which is what makes a loop trace again."""
    lines = ["def f(x):"]
    for k in range(depth):
        lines += [f"{' ' * (k + 1)}t{k} = 0", f"{' ' * (k + 1)}for i{k} in range(2):"]
    lines.append(f"{' ' * (depth + 1)}t{depth} = x[{' + '.join(f'i{k}' for k in range(depth))} - 1]")
    for k in reversed(range(depth)):
        lines += [f"{' ' * (k + 2)}if t{k + 1} > 0: t{k} += t{k + 1}"]
    return define("\n".join([*lines, " return t0\n"]))


def test_an_eight_deep_nest_traces_in_seconds():
    with within(10):
        inspect_call(nest(8), (X,), {})
    assert_same(nest(4), X)


def calls_to_trace(lines):
    block = """\
    v{k} = x[{at}] * 2
    w{k} = total - 1
    u{k} = v{k} + w{k}
    total = total / 2 + u{k}
    x[{at}] += 1
"""
    control = "    for i in range(4):\n        total += x[i]\n    if total > 1:\n        total -= 1\n    total += 1\n"
    body = "".join(block.format(k=k, at=k % 8) if k % 8 else control for k in range(lines // 5))
    fn, count = define(f"def f(x):\n    total = x[0]\n{body}    return total\n"), 0

    def count_call(frame, event, arg):
        nonlocal count
        count += 1

    sys.settrace(count_call)
    try:
        inspect_call(fn, (X,), {})
    finally:
        sys.settrace(None)
    return count


def test_ten_times_the_lines_cost_about_ten_times_the_work():
    calls_to_trace(10)
    assert calls_to_trace(2000) < 13 * calls_to_trace(200)


@pytest.mark.parametrize("fn", [countdown, fibonacci, branching, search])
def test_on_xla_a_recursion_is_refused_soon(fn):
    with within(10), pytest.raises(AutoloopError, match="recursion"):
        autojit(fn, backend="xla")(X + 8)
