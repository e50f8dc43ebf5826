"""Programs with arrays, views, lists, dicts and objects.

Each float that can reach a test is a small multiple of a quarter, so no sum of them rounds.
"""

import numpy as np

from tests.generated.programs import Grammar

PRELUDE = """\
import bisect, collections, heapq, math
import numpy as np

class Box:
    def __init__(self, count, data):
        self.count, self.data, self.log = count, data, []
    def add(self, k):
        self.count = (self.count + k) % 11
        return self.count

def bump(array, at, by):
    array[at % len(array)] += by % 4

def push(items, item):
    if item % 3:
        items.append(item)
    return len(items)

def first_over(array, limit):
    for at, value in enumerate(array):
        if value > limit:
            return at
    return -1

def larger(one, other):
    return one if one[0] > other[0] else other

def evens(count):
    for at in range(count):
        yield 2 * at
"""

PARAMETERS = ("a", "b", "c", "m", "h", "u", "n", "t", "xs", "d", "o")
LOCALS = {
    "p": "1", "q": "n", "r": "0.5", "s": "a[0]", "w": "np.float64(2)", "g": "c[1]", "ok": "False", "total": "0",
    "v": "a", "z": "np.zeros(6)", "ys": "[]", "zs": "[1, 2]", "pairs": "[]", "rows": "[]", "best": "None",
    "word": "'start'", "seen": "{}", "grid": "[[0] * 3 for _ in range(4)]", "dq": "collections.deque()",
    "last": "collections.deque(maxlen=3)", "marks": "set()", "tally": "collections.Counter()", "firsts": "{}",
    "spans": "[]", "found": "[]",
}  # fmt: skip

EXPRESSIONS = {
    "int": (
        "p | q | n | <digit> | <digit> | <counter> | <counter> | <counter> | len(<List>) | <Int>",
        "(<int> + <int>) | (<int> - <int>) | (<int> * <digit>) | (<int> // 2) | (<int> % 5) | (-<int>) | abs(<int>)"
        " | min(<int>, <int>) | max(<int>, <int>) | (<int> if <test> else <int>) | int(<i64>) | int(<f64>)"
        " | (<int> % (<int> % 7 + 1)) | int(<test>) | first_over(<array>, <float>) | len(<part>) | o.add(<int>)"
        " | (<List>[<int> % len($1)] if $1 else 0) | (<List>[-1] if len($1) > 0 else <int>) | sum(<List>)"
        " | sum(@ for @ in range(<int> % 5) if @ != <int>) | max(<List>, default=<int>) | (<int> or <int>)"
        " | (<int> and <int>) | int(np.argmax(<array>)) | int((<array> > <float>).sum()) | int(u[<index>])"
        " | (<int> if best is None else best) | seen.get('k', <int>) | push(<List>, <int> % 9) | round(<float>)",
    ),
    "index": (
        "<digit> | -1 | -2 | <counter> % 6 | <counter> % 6 - 1 | p % 6",
        "<int> % 6 | <int> % 6 | <int> % 12 - 6 | <i64> % 6",
    ),
    "float": (
        "r | t | 0.25 | 1.5 | -2.0",
        "(<float> + <float>) | (<float> - <int>) | float(<f64>) | (<float> * <digit>) | (<int> / 4)"
        " | max(<float>, <float>) | (<float> if <test> else <float>) | float(h[<index>]) | math.fabs(<float>)",
    ),
    "f64": (
        "s | w | a[<index>] | <Array>[<index>] | m[<index>, <index>]",
        "(<f64> + <f64>) | (<f64> - <float>) | (<f64> * <digit>) | (<f64> + <i64>) | <part>.sum() | <array>.max()"
        " | (<f64> if <test> else <f64>) | min(<f64>, <f64>) | abs(<f64>) | np.floor(np.dot(<array>, <array>))"
        " | (<f64> + h[<index>]) | <array>[<index>] | np.sum(<Array>[<array> > <float>])",
    ),
    "i64": (
        "g | c[<index>]",
        "(<i64> + <int>) | (<i64> * <digit>) | (<i64> // 3) | (<i64> ^ <i64>) | c[<slice>].sum() | (u[<index>] + g)",
    ),
    "test": (
        "ok | p < q | <counter> % 2 == 0 | <counter> > <digit> | n > <digit> | a[<index>] > t",
        "<int> < <int> | <int> == <int> | <f64> > <float> | <i64> != <int> | (<test> and <test>) | (<test> or <test>)"
        " | (not <test>) | 0 <= <int> < <int> | (<int> in <List>) | (best is None) | ('k' in seen) | (word == 'up')"
        " | (0 <= q < 6 and a[q] > <float>) | (<array> > <float>).any() | all(@ > <float> for @ in <part>)"
        " | bool(<List>) | <f64> <= <f64> | (<int> not in (1, 2, 5))",
    ),
    "array": (
        "<Array> | <Array> | <Array> | m[<index>] | m[:, <index>] | <Array>[::-1]",
        "(<array> + <array>) | (<array> * <digit>) | (<array> - <f64>) | <array>.copy() | larger(<array>, <array>)"
        " | (<array> if <test> else <array>) | np.where(<array> > <float>, <array>, <float>) | (<array> + c)"
        " | np.full(6, <float>) | np.array([@ + <float> for @ in <array>]) | (h + <array>) | <array>[c % 6]",
    ),
    "slice": ("1:4 | :3 | ::2 | <counter>: | :<counter>", "<int>:<int> | :<int> | <int>: | <index>:$1 + 2 | <int>::-1"),
    "part": ("<Array>[<slice>] | <Array>[<slice>] | m[<index>, <slice>]", "<array>[<slice>] | <Array>[$1 > <float>]"),
    "Int": ("p | q | p | q | d['x'] | d['y'] | o.count | xs[(<index>) % 3] | grid[(<index>) % 4][(<index>) % 3]", ""),
    "Array": ("a | b | v | z | v | o.data", ""),
    "List": ("ys | ys | zs | o.log", ""),
    "digit": ("0 | 1 | 2 | 3 | 4 | 5", ""),
}

STATEMENTS = {
    "scalars": [
        "<Int> = <int> % 13", "<Int> += <int> % 3", "p, q = q, (p + <int>) % 7", "r = <float> % 8", "s = <f64> % 16",
        "w += <f64> % 2", "g = <i64> % 17", "ok = bool(<test>)", "total += <f64> / 3", "total += <int>",
        "if (p := <int> % 9) > 3:\n    <body>",
    ],
    "items": [
        "<Array>[<index>] = <f64> % 16", "<Array>[<index>] += <float> % 2", "m[<index>, <index>] = <f64> % 16",
        "c[<index>] = <int> % 19", "a[<index>], a[<index>] = a[$2], a[$1]", "m[<index>][<index>] -= 1",
        "bump(<array>, <int>, <float>)", "s = <f64> % 16",
    ],
    "aliases": [
        "v = <Array>", "z = <Array>", "v, z = z, v", "a, b = b, a", "v = <array> % 16",
        "z = <Array> if <test> else <Array>", "v = larger(<Array>, <Array>)", "<Array> += <float> % 2",
        "<Array>[<index>] = <float> % 16", "o.data = <Array>", "<Array>[<index>] += 1",
    ],
    "views": [
        "v = m[<index>]", "z = m[:, <index>]", "v = <Array>[::-1]", "<Array>[:] = <array> % 16",
        "m[<index>] = <array> % 16", "<Array>[<index>] += 1", "@ = <Array>[<slice>]\n@ += 1",
        "m.T[<index>, <index>] = <float> % 8", "m.reshape(-1)[<int> % 36] = <float> % 8", "m[<index>] += <array> % 2",
    ],
    "slices": [
        "<Array>[<slice>] = <float> % 8", "<Array>[<slice>] += <Array>[$2] % 2", "m[<index>, <slice>] -= 1",
        "<Array>[1:] = <Array>[:-1]", "s = <part>.sum() % 16", "<Array>[<array> > <float>] = <float> % 8",
        "<Array>[c > <int>] += 1", "c[c % 2 == <int> % 2] += 1", "<Array>[c % 6] = <float> % 8",
    ],
    "dtypes": [
        "u[<index>] += np.uint8(200)", "u[<index>] = u[<index>] * u[<index>]", "u += <digit>",
        "h[<index>] = <f64> % 16", "h += <float> % 2", "c[<index>] = <f64> % 16", "c += u",
        "h[<index>] += c[<index>] % 4", "g = <i64> % 17", "h = h * 2 % 8", "u = u // 2 + u",
    ],
    "lists": [
        "<List>.append(<int> % 9)", "<List>.append(<int> % 9)", "if <List>:\n    p = $1.pop()",
        "push(<List>, <int> % 9)", "if len(<List>) > 2:\n    q = $1.pop(0)",
        "if <List>:\n    $1[<int> % len($1)] = <int> % 9", "ys, zs = zs, ys", "<List>.extend([<int> % 9, 1])",
        "ys = [@ + <digit> for @ in range(<int> % 4)]", "zs = [@ for @ in <List> if @ % 2]", "zs = <List>[-2:]",
        "<Int> = <int> % 13", "<List>.insert(<int>, <digit>)", "<List>.reverse()", "<List>.sort()",
        "<List>.append(<int> % 9)\n$1.reverse()",
        "ys = [<int> % 9, *zs[:3], 8]\nys.reverse()\np = ys[0]",
    ],
    "queues": [
        "heapq.heappush(<List>, <int> % 9)", "if <List>:\n    p = heapq.heappop($1)",
        "bisect.insort(<List>, <int> % 9)", "dq.append(<int> % 9)", "dq.appendleft(<int> % 9)",
        "if dq:\n    q = dq.popleft()", "if dq:\n    p = dq[-1] + len(dq)", "last.append(<int> % 9)\nq = sum(last)",
        "<List>[<int>:<int>] = [<digit>, p]", "del <List>[<int>:<int>]", "if <List>:\n    p = $1.pop(<int> % len($1))",
        "if p in <List>:\n    $1.remove(p)", "<List> += [<int> % 9]",
        "for @ in zs:\n    if len(zs) < 5 and <test>:\n        zs.append(@ + 1)", "ys = zs if <test> else ys",
    ],
    "records": [
        "pairs.append((<int> % 9, <float> % 8))", "rows.append(<array> % 16)", "if pairs:\n    p, r = pairs[-1]",
        "if rows:\n    z = rows[<int> % len(rows)].copy()", "best = <int> % 9", "best = None", "seen['k'] = <int> % 9",
        "if best is None or <int> > best:\n    best = <int> % 9", "word = 'up' if <test> else 'down'", "o.add(<int>)",
        "d['x'], d['y'] = d['y'], <int> % 9", "seen.pop('k', None)", "seen['j'] = 1",
        "if pairs:\n    q, r = max(pairs)", "pairs.sort(reverse=True)", "if pairs and (p, r) <= pairs[0]:\n    <body>",
    ],
    "keys": [
        "marks.add(<int> % 9)", "marks.discard(<int> % 9)", "if <int> % 9 in marks:\n    <body>", "q = len(marks)",
        "tally[<int> % 5] += 1", "p = tally[<int> % 5] % 7", "firsts[<int> % 5] = <int> % 9",
        "q = firsts.get(<int> % 5, 7)", "p = firsts.setdefault(<int> % 5, <int> % 9)", "firsts.pop(<int> % 5, None)",
        "q = sum(firsts.values()) % 9",
    ],
    "nested": [
        "spans.append([<int> % 9, <int> % 9])", "if spans:\n    spans[-1][1] = <int> % 9",
        "if spans:\n    p = spans[0][0] + len(spans)", "@ = [<int> % 9, 1]\nif <test>:\n    found.append(@)",
        "@ = [p, <int> % 9]\nif <test>:\n    found.append(@)\n@[0] += 1", "if found:\n    q = found[-1][0] % 9",
    ],
    "offsets": [
        "s = a[<counter> + q]", "<Array>[<counter>] += 1", "<Array>[<counter> - 1] = a[<counter>]",
        "m[<counter>, n - 1] += b[5 - <counter>]", "w += <Array>[2 * <counter>]", "c[<counter> + 1] = c[$1] % 7 + 1",
    ],
    "output": [
        "print(<int>)", "print(word, <i64>, <test>)", 'print(f"{<int>:3d} {abs(<f64>):.2f}")', "print(c, <List>)",
    ],
    "errors": [
        "if <test> and <test>:\n    raise ValueError(<int>)", "assert <test> or <test>", "s = a[<int>]",
        "p = 7 // <int>", "p = zs[<index>]", "q = seen['k'] if <test> else 0", "p = (best + 1) % 9 if <test> else 2",
    ],
}  # fmt: skip

BRANCHES = [
    "if <test>:\n    <body>",
    "if <test>:\n    <body>",
    "if <test>:\n    <body>\nelse:\n    <body>",
    "if <test>:\n    <body>\nelif <test>:\n    <body>\nelse:\n    <body>",
    "try:\n    <body>\nfinally:\n    p = (p + 1) % 7",
    "match <int> % 4:\n    case 0:\n        <body>\n    case 1 | 2:\n        <body>",
]
LOOPS = [
    "for @ in range(<counter> + 1):",
    "for @ in range(6):",
    "for @ in range(1, 5):",
    "for @ in range(n):",
    "for @ in range(<int> % 5):",
    "for @ in range(<counter>, 6, 2):",
    "for @ in range(<int> % 6, -1, -1):",
    "for @ in reversed(range(4)):",
    "for @, s in enumerate(<array>):",
    "for @, w in enumerate(<part>):",
    "for @, (s, g) in enumerate(zip(<Array>, c)):",
    "for @, q in np.ndindex(2, 3):",
    "for @ in (3, 0, 2):",
    "for @ in evens(3):",
    "for @ in <List>[:4]:",
    "@ = 0\nwhile @ < <int> % 5:\n    @ += 1",
    "@ = 0\nwhile @ < 4 and <test>:\n    @ += 1",
    "@ = n\nwhile True:\n    @ -= 1\n    if @ < 0:\n        break",
]


def values(rng, seed, namespace):
    def floats(*shape):
        return rng.integers(-12, 24, shape) / 4

    made = {
        "a": floats(6), "b": floats(6), "c": rng.integers(-3, 9, 6), "m": floats(6, 6),
        "h": floats(6).astype(np.float32), "u": rng.integers(0, 256, 6, np.uint8), "n": int(rng.integers(0, 7)),
        "t": float(floats()), "xs": rng.integers(0, 9, 3).tolist(), "d": {"x": int(rng.integers(9)), "y": 2},
        "o": namespace["Box"](int(rng.integers(9)), floats(6)),
    }  # fmt: skip
    return made | {"b": made["a"]} if seed % 8 == 0 else made


GRAMMAR = Grammar(PRELUDE, PARAMETERS, values, LOCALS, EXPRESSIONS, STATEMENTS, BRANCHES, LOOPS)
