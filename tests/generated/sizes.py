"""Flat loops and whole-array operations, at lengths on both sides of those where the compiler changes its ways.

The floats are whole numbers, so that no order of a sum rounds.
"""

import numpy as np

from tests.generated.programs import Grammar

THRESHOLDS = (2, 4, 8, 16, 32, 64, 256, 1024, 4096, 8192, 16384)
PARAMETERS = ("a", "b", "holes", "c", "u", "m", "xs", "n", "t")
LOCALS = {
    "s": "0", "w": "0.0", "top": "-np.inf", "at": "-1", "count": "0", "ok": "False", "bins": "np.zeros(8, np.int64)",
    "out": "np.zeros(len(a))", "kept": "[]",
}  # fmt: skip
EXPRESSIONS = {
    "float": (
        "a[<at>] | b[<at>] | m[<at>, <digit>] | xs[<at>] | t | 2.0 | holes[<at>]",
        "(<float> + <float>) | (<float> - <int>) | (<float> * <digit>) | abs(<float>) | max(<float>, <float>)"
        " | (<float> if <test> else <float>) | m[<at>].sum() | a[c[<at>] % len(a)]",
    ),
    "int": (
        "c[<at>] | int(u[<at>]) | <counter> | n | int(a[<at>] % 9)",
        "(<int> + <digit>) | (<int> % 7) | (<int> // 2)",
    ),
    "test": (
        "a[<at>] > t | c[<at>] == <digit> | <counter> % 3 == 0",
        "<float> < <float> | <int> > <int> | (<test> and <test>) | (<test> or <test>) | (not <test>)",
    ),
    "array": (
        "a | b | holes | m[:, <digit>] | a[::-1] | c",
        "(<array> + <array>) | (<array> * <digit>) | np.where(<array> > t, <array>, 0.0) | np.abs(<array>)"
        " | np.maximum(<array>, <array>) | np.cumsum(<array> % 4) | np.sort(<array>) | (<array> * ($1 > 0))"
        " | np.roll(<array>, <digit>) | (m.dot(m[0]) % 8)",
    ),
    "at": ("<counter> | <counter> | <counter> | <counter> - 1 | 0 | -1 - <counter>", ""),
    "digit": ("0 | 1 | 2", ""),
}
STATEMENTS = {
    "stores": ["out[<at>] = <float>", "a[<at>] = <float> % 16", "b[<at>] += <int> % 4", "m[<at>, 1] = <float> % 8"],
    "totals": ["s += <int>", "w += <float>", "s += <float>", "count += 1", "ok = True", "w -= <float>", "ok = <test>"],
    "extremes": ["top = max(top, <float>)", "if <float> > top:\n    top, at = $1, <counter>", "at = <counter>"],
    "scatters": ["bins[<int> % 8] += 1", "bins[c[<at>]] += 1", "u[<at>] += np.uint8(200)", "kept.append(<float>)"],
    "failures": ["a[<counter> + 1] = <float> % 8", "b[<at>] = 1 + <int> % 8", "count += 6 // int(<int> + 1)"],
    "whole": [
        "if <counter> == 0:\n    top = <array>.max()", "if <counter> == 0:\n    out[:] = <array>",
        "if <counter> == 1:\n    at = <array>.argmin()", "if <counter> == 0:\n    w = <array>.sum()",
        "if <counter> == 0:\n    a[1:] = a[:-1] + <digit>", "if <counter> == 1:\n    w = np.dot(<array>, <array>)",
        "if <counter> == 0:\n    b[<array> > t] = <digit>", "if <counter> == 1:\n    s = <array>[n:].sum()",
    ],
}  # fmt: skip
BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = [
    "for @ in range(len(a)):",
    "for @ in range(len(a)):",
    "for @ in range(n, len(a), 2):",
    "for @ in range(len(a) - 1, -1, -1):",
    "@ = -1\nwhile @ < len(a) - 1:\n    @ += 1",
]


def values(rng, seed, namespace):
    size = THRESHOLDS[seed % len(THRESHOLDS)] + seed // len(THRESHOLDS) % 3 - 1

    def floats(*shape):
        return rng.integers(-9, 10, shape).astype(float)

    holes = floats(size)
    holes[rng.integers(size)] = rng.choice([np.nan, np.inf, 0.0])
    a = floats(size)
    return {
        "a": a, "b": floats(2 * size)[::2] if seed % 5 else a, "holes": holes, "c": rng.integers(-1, 8, size),
        "u": rng.integers(0, 256, size, np.uint8), "m": floats(size, 3), "xs": floats(size).tolist(),
        "n": int(rng.integers(0, min(size, 3))), "t": float(rng.integers(-3, 4)),
    }  # fmt: skip


GRAMMAR = Grammar(
    "import numpy as np\n", PARAMETERS, values, LOCALS, EXPRESSIONS, STATEMENTS, BRANCHES, LOOPS,
    most_loops=1, most_statements=5, varies=True,
)  # fmt: skip
