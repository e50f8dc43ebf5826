import math

import numpy as np
import pytest

from autoloop.converters import to_code

PRELUDE = """
import types

def t(value):
    print("evaluated", value)
    return value

def f():
    xs, ys, i, obj = [0, 1, 2, 3], {"k": [5]}, 1, types.SimpleNamespace(a=1)
    def move():
        nonlocal i
        i += 1
        return i
    out = None
    %s
    return out, xs, ys, i, obj
"""

STATEMENTS = [
    # The order of evaluation.
    "t(xs)[t(0)] = t(7)",
    "xs[i] = move()",
    "xs[i] += move()",
    "t(xs)[t(1):t(3)] += t([9])",
    "t(obj).a = t(2)",
    "t(obj).a **= t(2)",
    "i, xs[i] = 3, 8",
    "xs[i], i = 8, 3",
    "out = xs[t(0)] = obj.a = t(6)",
    "xs = xs[0] = [1]",
    "del t(xs)[t(0)], (xs[1:], obj.a)",
    "out = t(1) in t(xs), t(9) not in t(xs), i in [move()]",
    "out = t(1) < t(2) < t(2) < t(3)",
    "out = t(1) in t(xs) != t(None) is not t(3)",
    "out = t(0) or t('') or t(2) and t(3), not t(1), t(1) if t(0) else t(2)",
    "out = dict(t([]), *t(()), a=t(1), **t({'fn': 2}))",
    "out = {t(k): t(-k) for k in t(xs) if t(k % 2)}",
    # Unpacking.
    "(out, (i, *xs)), obj.a = (1, 'abc'), 2",
    "*out, i = iter(xs)",
    "out, i = map(t, xs)",
    "out, i = [1]",
    "out, *_, i = [1]",
    "out, i = 5",
    "out, i = *xs[:1], 2",
    "for xs[0], (obj.a, *out) in [(1, 'ab')]: pass",
    # Comprehensions.
    "out = [(i, j) for i in xs if i for j in range(i) if j != 1]",
    "out = {a + b for a, b in (iter(pair) for pair in [(1, 2), (0, 3)]) if a}",
    "out = [[x * i for x in xs] for xs in [xs, xs[:1]]]",
    "out = (t(x) for x in t(xs)); t('later'); out = next(out)",
    "(x for x in 5)",
    "items = iter(xs); out = [next(items) for _ in range(9)]",
    "out = (lambda n, k=i: [a + (n := b) + k for a, b in [(1, 2)]] + [n])(0)",
    "out = (lambda: (i and (seen := 3), seen))()",
    # Text.
    "out = f'{i:>{t(4)}}|{ys!r:^20}|{{}}|{i=}|{chr(233)!a}' f''",
    "out = f'{xs} {xs.pop()}'",
    "out = '%d%%' % i, '%s %s' % (i, xs), 7 % 4, i % i",
    "out = globals()['t'](1)",
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_statement(agrees, define, statement):
    fn = define(PRELUDE % statement)
    agrees(fn)
    compile(to_code(fn), "generated", "exec")


def test_subscripts_in_every_form(agrees):
    def fn(a, j):
        a[:, j] = 1
        a[..., 0] += a[1:, None, j].sum()
        a[[0, 1], [1, 1]] *= 2
        return a[*(0, j)], a[::-1]

    agrees(fn, np.arange(6).reshape(3, 2), 1)


def test_library_paths_and_literal_comparisons_are_left_alone():
    def fn(x):
        return np.linalg.norm(x.T) == -1, math.pi % 2, x != "a"

    def shadowed(np):
        return np.pi

    assert "(ops.call(np.linalg.norm, ops.get_attr(x, 'T')) == -1, math.pi % 2, x != 'a')" in to_code(fn)
    assert "get_attr" in to_code(shadowed)


def test_decorators_run_in_order(agrees):
    def fn():
        def tag(label):
            print("made", label)
            return lambda inner: lambda: (label, inner())

        @tag(1)
        @tag(2)
        def inner(x=print("default")):
            return 0

        return inner()

    agrees(fn)


def test_exception_groups(agrees):
    def fn(c):
        seen = 0
        try:
            raise ExceptionGroup("both", [KeyError(), ValueError()])
        except* KeyError:
            if c:
                seen = 1
        except* ValueError:
            print(seen)

    agrees(fn, True)
