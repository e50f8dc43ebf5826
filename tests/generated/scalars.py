"""Programs on numbers of every type, which change type with the path, and have edge values."""

import dataclasses
import functools

import numpy as np

from tests.generated.programs import Grammar

PRELUDE = "import math\nimport numpy as np\n"
DTYPES = {
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "u8": np.uint8, "u16": np.uint16,
    "u32": np.uint32, "u64": np.uint64, "f32": np.float32, "f64": np.float64, "edge": np.float64, "bools": np.bool_,
    "stamps": np.int64,
}  # fmt: skip
LOCALS = {
    "x": "0", "y": "0.0", "z": "-1", "low": "math.inf", "high": "float('-inf')", "at": "0", "flag": "False",
    "k": "n", "ys": "[]", "cost": "[0] + [math.inf] * 39", "few": "[0, 1.5, 2]", "cells": "np.zeros(6)",
    "whole": "np.zeros(6, np.int64)",
}  # fmt: skip
EXPRESSIONS = {
    "num": (
        "<Var> | <Var> | <Var> | <item> | <item> | <constant> | <counter> | t | k",
        "(<num> + <num>) | (<num> - <num>) | (<num> * <factor>) | (<num> / <num>) | (<num> // <factor>) | (-<num>)"
        " | (<num> % <factor>) | abs(<num>) | min(<num>, <num>) | max(<num>, <num>) | (<num> if <test> else <num>)"
        " | float(<num>) | (<num> or <num>) | (<test>) | np.maximum(<num>, <num>) | (<Var> + $1) | (<Var> - $1)"
        " | math.fabs(<num>) | few[<index> % 3] | (<num> / <factor>) | np.abs(<num>) | (<num> * 0.5)",
    ),
    "int": (
        "k | n | <counter> | <digit> | int(f64[<index>]) | int(i16[<index>]) | round(t) | math.floor(f32[<index>])",
        "(<int> + <int>) | (<int> - <digit>) | (<int> + 1) | (<int> * <digit>) | (<int> // <factor2>) | (-<int>)"
        " | (<int> % <factor2>) | (<int> >> <digit>) | (<int> & <int>) | abs(<int>) | int(i64[<index>])"
        " | (<int> << <digit>) | (<int> ^ <digit>) | divmod(<int>, <factor2>)[1] | min(<int>, <int>)",
    ),
    "test": (
        "flag | bools[<index>] | <counter> % 2 == 0 | f64[<index>] > t | n > <digit>",
        "<num> < <num> | <num> >= <num> | <num> == <num> | <num> != <num> | <int> < <int> | <int> + 1 <= <digit>"
        " | isinstance(<Var>, int) | isinstance(<Var>, float) | (flag is False) | (type(<Var>) is int) | bool(<num>)"
        " | (not <Var>) | (<test> and <test>) | (<test> or <test>) | <Var> == $1 | math.isnan(<num>) | <int> > <num>",
    ),
    "item": ("<array>[<index>]", ""),
    "array": (" | ".join(name for name in DTYPES if name not in ("stamps", "u64")) + " | f64 | edge | i64", ""),
    "narrow": ("i8 | i16 | u8 | u16 | i32", ""),
    "typed": (
        "int(i64[<index>]) | int(stamps[<index>]) | i32[<index>] | u32[<index>] | i64[<index>] | np.int64(<digit>)"
        " | i16[<index>] | <digit> | f32[<index>]",
        "",
    ),
    "ordered": ("stamps | stamps | i64 | u64 | f32 | edge | i16", ""),
    "index": ("<digit> | <counter> | <counter> | -1", ""),
    "Var": ("x | y | z | x | y", ""),
    "constant": ("0 | 1 | -1 | 100 | 1000 | 0.0 | -0.0 | 0.1 | 2.5 | math.inf | True | False", ""),
    "factor": ("2 | 3 | -2 | 0.5 | <counter>", ""),
    "factor2": ("2 | 3 | -3 | 4 | 7", ""),
    "digit": ("0 | 1 | 2 | 3 | 4 | 5", ""),
}
STATEMENTS = {
    "types": ["<Var> = <num>", "<Var> += <num>", "x, y = y, <num>", "<Var> = <constant>", "flag = <test>"],
    "cases": [
        "x = 1.0 + n if <test> else edge[<index>]\ny = 1 / x", "flag = n > <digit> and bools[<index>]",
        "flag = bools[<index>] or <test>", "<Var> = <num>", "cells[<index>] = edge[<index>] + <constant>",
    ],
    "clipping": [
        "@ = <narrow>[<index>]\nif @ > <constant>:\n    @ = $3\ny += @ * @", "<Var> = max(0, <num>)",
        "<Var> = min(<item>, 100)", "<Var> -= <item>",
    ],
    "sentinels": [
        "low = min(low, <ordered>[<index>])", "if <ordered>[<index>] > high:\n    high, at = $1[$2], $2",
        "if <num> < low:\n    low = $1", "if low < 6 and low >= 0:\n    y = f64[low]", "flag = low == high",
        "if math.isfinite(high) and abs(high) < 2e18 and high >= 0:\n    whole[<index>] = high",
    ],
    "joins": [
        "<Var> = [<typed>, <typed>, <typed>][u8[<index>] % 3]", "<Var> = <typed> if <test> else <typed>",
        "flag = abs(<Var>) > 2**35", "z = x + y", "at += <Var> < -(2**33) or $1 > 2**33",
    ],
    "integers": [
        "k = <int> % 1000", "if <int> + 1 < len(cells) and $1 >= 0:\n    cells[$1 + 1] += 1", "whole[<index>] = <int>",
        "if <int> <= <int>:\n    <body>", "x = <int>",
    ],
    "tables": [
        "cost[<counter> + <digit> + 1] = min(cost[$1 + $2 + 1], cost[$1] + <digit>)", "few[<index> % 3] = <num>",
        "ys.append(<num>)", "if ys:\n    <Var> = ys[-1]", "<Var> = sum(few)", "<Var> = max(few)", "z = cost[<counter>]",
    ],
    "arrays": [
        "cells[<index>] = <num>", "cells += <Var>", "cells[:] = f32 * <Var>", "f32[<index>] = <num>", "<Var> = <num>",
        "cells[:] = i16 + <Var>", "f32 *= <Var>",
    ],
    "output": ["print(<Var>, flag)", "print(f'{<num>} {<Var>!r}')", "<Var> = <num>"],
}  # fmt: skip
BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = [
    "for @ in range(6):",
    "for @ in range(n):",
    "for @, z in enumerate(<array>):",
    "@ = 0\nwhile @ < n - 1:\n    @ += 1",
]


def values(rng, seed, namespace, tiny=1e-310, huge=1e308):
    def column(name, dtype):
        if name == "stamps":
            return 1_700_000_000_123_456_789 + rng.integers(0, 20, 6)
        if name == "edge":
            return rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, huge, 1.0, 1.0, -2.5], 6)
        if np.dtype(dtype).kind not in "iu":
            return rng.random(6) < 0.5 if name == "bools" else (rng.normal(size=6) * 3).astype(dtype)
        info, small = np.iinfo(dtype), rng.integers(-3 if name[0] == "i" else 0, 7, 6).astype(dtype)
        large = rng.integers(max(info.min, -(2**40)), min(info.max, 2**40), 6, dtype, endpoint=True)
        return np.where(rng.random(6) < 0.3, large, small)

    return {name: column(name, dtype) for name, dtype in DTYPES.items()} | {
        "n": int(rng.integers(0, 6)),
        "t": float(rng.normal()),
    }


GRAMMAR = Grammar(
    PRELUDE, (*DTYPES, "n", "t"), values, LOCALS, EXPRESSIONS, STATEMENTS, BRANCHES, LOOPS,
    most_loops=2, most_statements=5, keeps_every_rounding=True,
)  # fmt: skip
WITHOUT_SUBNORMALS = dataclasses.replace(GRAMMAR, values=functools.partial(values, tiny=1e-200, huge=1e200))
