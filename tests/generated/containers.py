"""Programs on containers that are long enough to be packed: lists of rows, objects and arrays, dicts and text."""

from tests.generated.programs import Grammar

PRELUDE = """\
import collections, dataclasses
import numpy as np

@dataclasses.dataclass
class Cell:
    count: int
    weight: float
    def bump(self, by):
        self.count = (self.count + by) % 11
        return self
"""

PARAMETERS = ("xs", "reals", "pairs", "rows", "cells", "arrays", "table", "names", "text", "n")
LOCALS = {
    "p": "1", "q": "n", "r": "0.5", "row": "rows[0]", "cell": "cells[1]", "v": "arrays[2]", "c": "'a'",
    "word": "text[:3]", "out": "[]", "kept": "[]", "letters": "[]", "filled": "[0] * len(xs)",
    "made": "[[0] * (k % 3) for k in range(len(xs))]",
}  # fmt: skip

EXPRESSIONS = {
    "int": (
        "p | q | n | <digit> | <counter> | <counter> | xs[<index>] | <Cell>.count | len(<Row>) | pairs[<index>][0]",
        "(<int> + <int>) | (<int> - <int>) | (<int> % 5) | sum(<Row>) | max(<Row>, default=<int>) | len(<text>)"
        " | (<Row>[<int> % len($1)] if $1 else 0) | table.get(<int>, 3) | ord(<char>) | len(<Array>) | len(table)"
        " | <text>.count(<char>) | <text>.find(<text>) | (<int> if <test> else <int>) | len(xs[<slice>])",
    ),
    "index": ("<digit> | -1 | -3 | <counter> % 9 | p % 9", "<int> % 9 | <int> % 18 - 9"),
    "float": (
        "r | 0.25 | reals[<index>] | <Cell>.weight | pairs[<index>][1]",
        "(<float> + <float>) | (<float> * <digit>) | <Array>.sum() | <Array>[-1] | max(<float>, <float>)",
    ),
    "char": ("c | 'b' | text[<index>] | text[<index>]", "text[<int> % len(text)] | <char>.upper()"),
    "text": ("word | 'ab' | names[<index>] | text[<slice>]", "<text>[<slice>] | <text>.strip() | <text>.lower()"),
    "slice": ("1:4 | :3 | ::2 | ::-1 | <counter>:", "<int>:<int> | <int>: | <int>::-1"),
    "test": (
        "p < q | <counter> % 2 == 0 | n > <digit> | <char> in 'ab ' | <Cell> is <Cell> | <Row> is <Row>",
        "<int> < <int> | <float> > <float> | (<test> and <test>) | (not <test>) | (<int> in <Row>) | (<int> in table)"
        " | <text> == <text> | <text> < <text> | <char> == <char> | <char>.isalpha() | (<text> in <text>) | bool(<Row>)"
        " | <text>.startswith(<text>) | <Row> == <Row> | (<int> in xs) | bool(<text>) | <char> < <text>",
    ),
    "Row": ("row | rows[<index>] | rows[<index>] | made[<index>]", ""),
    "Cell": ("cell | cells[<index>] | cells[<index>]", ""),
    "Array": ("v | arrays[<index>] | arrays[<index>]", ""),
    "digit": ("0 | 1 | 2 | 3 | 4 | 5", ""),
}

STATEMENTS = {
    "numbers": [
        "xs[<index>] = <int> % 9", "xs.append(<int> % 9)", "if len(xs) > 12:\n    p = xs.pop()", "p = <int> % 13",
        "reals[<index>] = <float> % 8", "r = <float> % 8", "pairs[<index>] = (<int> % 9, 0.5)", "q, r = max(pairs)",
        "filled[<index>] += <int> % 3", "out.append(<int>)", "xs[<index>], xs[<index>] = xs[$2], xs[$1]",
    ],
    "rows": [
        "row = <Row>", "if <Row>:\n    $1[<int> % len($1)] = <int> % 9", "out += <Row>", "out = <Row>[<slice>]",
        "rows[<index>], rows[<index>] = rows[$2], rows[$1]", "kept.append(<Row>)", "p = <int> % 13", "rows.reverse()",
        "row = <Row> if <test> else <Row>", "if row:\n    row[0] += 1", "out = sorted(<Row>)",
    ],
    "objects": [
        "cell = <Cell>", "<Cell>.count = <int> % 9", "<Cell>.weight += <float> % 2", "cell = <Cell>.bump(<int>)",
        "kept.append(<Cell>)", "cells[<index>] = <Cell>", "cell = max(cells, key=lambda each: each.weight)",
        "<Cell>.weight = <int> % 4", "p = <int> % 13", "cell = <Cell> if <test> else <Cell>",
    ],
    "arrays": [
        "<Array>[0] = <float> % 8", "arrays[<index>] += 1", "r = <float> % 8", "<Array>[<slice>] *= 2",
        "@ = <Array>\n@ -= <digit>", "out.append(len(<Array>))",
    ],
    "keys": [
        "table[<int> % 50] = <int> % 9", "p = table.setdefault(<int> % 50, 2)", "q = sum(table.values()) % 7",
        "if p in table:\n    table[p] += 1", "p = <int> % 13",
    ],
    "text": [
        "c = <char>", "word += <char>", "word = <text>", "letters.append(<char>)", "letters.append(<text>)",
        "p = <int> % 13", "word = <text>[:2] + <text>[:3]",
        "letters = <text>.split()", "print(<char>, <text>)", "names[<index>] = <text>",
    ],
    "errors": ["p = xs[<int> * 9]", "p = <Row>[<digit>]", "q = table[<int>]", "c = <text>[<digit>]"],
}  # fmt: skip

BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = [
    "for @ in range(n):",
    "for @ in range(5):",
    "for @ in <Row>[:]:",
    "for @, row in enumerate(rows):",
    "for @, cell in enumerate(cells):",
    "for @, r in pairs[:6]:",
    "for @, c in enumerate(<text>):",
    "for @, word in enumerate(names):",
    "@ = 0\nwhile @ < 4 and <test>:\n    @ += 1",
]


def values(rng, seed, namespace):
    few, many = 9 + seed % 3, 33 + seed % 5

    def ints(count):
        return rng.integers(0, 9, count).tolist()

    def spelled(count):
        return "".join(rng.choice(list("abAB 1" + "é" * (seed % 7 == 0)), count))

    rows, cells = [ints(k % 4) for k in ints(few)], [namespace["Cell"](k, k / 4) for k in ints(few)]
    if seed % 16 == 0:
        rows[3], cells[4] = rows[0], cells[1]
    return {
        "xs": ints(many), "reals": [k / 4 if k % 2 else k for k in ints(many)], "n": int(rng.integers(0, 7)),
        "pairs": [(k, k / 2) for k in ints(few)], "rows": rows, "cells": cells, "text": spelled(many),
        "arrays": [rng.integers(0, 9, 1 + k % 3 * (seed % 2)) / 4 for k in ints(many)],
        "table": dict(zip(rng.permutation(50).tolist(), ints(many))), "names": [spelled(k % 4) for k in ints(many)],
    }  # fmt: skip


GRAMMAR = Grammar(
    PRELUDE, PARAMETERS, values, LOCALS, EXPRESSIONS, STATEMENTS, BRANCHES, LOOPS,
    most_loops=2, most_statements=6, varies=True,
)  # fmt: skip
