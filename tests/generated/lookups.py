"""Programs on sets and dicts with keys from the data, with recursion, `except`, records, dates and wide integers."""

import numpy as np

from tests.generated.programs import Grammar


class Odd(Exception):
    """Here, so that the plain run and the compiled one raise the same class."""


PRELUDE = """\
import collections, contextlib, functools, math
import numpy as np
from tests.generated.lookups import Odd

def even(value):
    if value % 2:
        raise Odd(value)
    return value // 2

def root(parent, at):
    if parent[at] != at:
        parent[at] = root(parent, parent[at])
    return int(parent[at])

def halves(a, low, high):
    if high - low < 2:
        return int(a[low]) if low < high else 0
    middle = (low + high) // 2
    first = halves(a, low, middle)
    a[middle] = (a[middle] + first) % 9
    return first - halves(a, middle, high)

def spread(seen, at, trail):
    seen.add(at)
    for step in (at * 2 % 11, (at + 3) % 11):
        if step not in seen and step % 4:
            spread(seen, step, trail)
    trail.append(at)

def ping(a):
    return 0 if len(a) < 2 else pong(a[1:]) + int(a[0])

def pong(a):
    a[0] = (a[0] + 1) % 9
    return ping(a[: len(a) - int(a[0]) % 2])

@functools.cache
def ways(n):
    return 1 if n < 2 else (ways(n - 1) + ways(n // 2)) % 97
"""

PARAMETERS = ("xs", "reals", "given", "members", "hits", "days", "names", "raw", "n")
LOCALS = {
    "p": "1", "q": "n", "r": "0.5", "h": "2**63 + 5", "out": "[]", "d": "{}", "e": "{0: 1, 2.0: 3}", "s": "set()",
    "t": "{1, n}", "counts": "collections.Counter()", "groups": "collections.defaultdict(list)",
    "links": "collections.defaultdict(set)", "nest": "collections.defaultdict(lambda: collections.defaultdict(int))",
    "recent": "collections.OrderedDict()", "parent": "np.arange(9)", "rows": "[[] for _ in range(9)]",
    "hit": "hits[0]", "day": "days[1]", "span": "np.timedelta64(5, 'h')", "buffer": "bytearray(9)",
}  # fmt: skip

EXPRESSIONS = {
    "int": (
        "p | q | n | <digit> | <counter> | <counter> | int(xs[<index>]) | int(xs[<index>])",
        "(<int> + <int>) | (<int> - <int>) | (<int> * <int> % 17) | (<int> if <test> else <int>)",
    ),
    "looked": (
        "len(<Dict>) | len(<Set>) | <Dict>.get(<key>, 3) | sum(<Dict>.values()) | len(groups[<key>]) | counts[<key>]"
        " | sum(groups.get(<key>, ())) | len(links[<small>]) | nest[<small>][<key>] | len(<Set> & <Set>)"
        " | max(<Set>, default=0) | sum(rows[<index>])",
        "",
    ),
    "small": ("<digit> | <int> % 5 | <int> % 5", ""),
    "key": (
        "<digit> | <int> | <int> % 7 | xs[<index>]",
        "(<int> % 3, <int> % 2) | float(<int> % 5) | names[<index>] | <int> << 40",
    ),
    "index": ("<digit> | -1 | <counter> % 9 | p % 9", "<int> % 9 | <int> % 18 - 9"),
    "float": ("r | 0.25 | float(reals[<index>])", "(<float> + <float>) | (<float> - <digit>)"),
    "test": (
        "p < q | <counter> % 2 == 0 | n > <digit> | xs[<index>] > <digit>",
        "<int> < <int> | (<test> and <test>) | (not <test>) | (<key> in <Dict>) | (<int> in <Set>) | <Set> <= <Set>",
    ),
    "risky": (
        "12 // <int> | int(xs[<int> * 3]) | <Dict>[<key>] | even(<int>) | int(math.sqrt(<float>)) | out[<small>]"
        " | int(math.log(<float>)) | out.pop() | <Dict>.pop(<key>)",
        "(<risky> + <risky>) | sum(even(int(x) * <int>) for x in xs[:3])",
    ),
    "caught": (
        "Exception | Exception | (LookupError, ArithmeticError, ValueError, Odd) | (KeyError, IndexError) | Odd"
        " | (ValueError, ZeroDivisionError)",
        "",
    ),
    "wide": (
        "h | h | 0x9E3779B97F4A7C15 | <int>",
        "(<wide> * <wide> % (2**61 - 1)) | ((<wide> + <wide>) & (2**64 - 1)) | (<wide> ^ <wide>) | (<wide> >> <small>)"
        " | ((<wide> << 33) % 2**64) | (<wide> // (n + 1)) | -<wide>",
    ),
    "date": ("day | days[<index>] | hits[<index>]['day']", "(<date> + <gap>) | max(<date>, <date>)"),
    "gap": ("span | np.timedelta64(<int>, 'D')", "(<date> - <date>) | (<gap> * <small>) | (<gap> // 2) | abs(<gap>)"),
    "Dict": ("d | d | e | given | recent", ""),
    "Set": ("s | s | t | members", ""),
    "Hit": ("hit | hits[<index>] | hits[<index>]", ""),
    "digit": ("0 | 1 | 2 | 3 | 4 | 5", ""),
}

STATEMENTS = {
    "dicts": [
        "<Dict>[<key>] = <int> % 9", "d[<key>] = d.get($1, 0) + 1", "p = <Dict>.pop(<key>, 2)", "counts[<key>] += 1",
        "p = <looked> % 13", "q = <Dict>.setdefault(<key>, <digit>)", "if <Dict>:\n    p = $1.popitem()[1]",
        "if <key> in <Dict>:\n    del $2[$1]", "out += <Dict>.values()", "d.update(e)", "counts.update(xs[:<digit>])",
        "recent[<small>] = <int>\nrecent.move_to_end($1)", "if len(recent) > 2:\n    recent.popitem(last=False)",
        "if <test>:\n    <Dict>.clear()", "d = {@ % 4: int(@) for @ in xs[:<int>]}",
    ],
    "sets": [
        "<Set>.add(<int> % 11)", "<Set>.discard(<int> % 11)", "s = <Set>.union(<Set>)", "s -= t", "t = <Set> ^ <Set>",
        "s.update(xs[:<int>].tolist())", "out += sorted(<Set>)", "p = <looked> % 13", "t = {@ + 1 for @ in <Set>}",
    ],
    "inside": [
        "groups[<key>].append(<int>)", "groups[<small>] += [<int>, 1]", "links[<small>].add(<small>)",
        "links[<small>].discard(<small>)", "nest[<small>][<key>] += <int>", "p = <looked> % 13",
        "if groups[<key>]:\n    p = groups[$1].pop() % 13", "groups[<key>].sort()", "groups.pop(<key>, None)",
        "rows[<index>].append(<int>)", "if rows[<index>]:\n    del rows[$1][0]", "groups[<key>] = [<int>]",
        "out += [len(@) for @ in groups.values()]",
    ],
    "errors": [
        "try:\n    p = <risky> % 13\nexcept <caught>:\n    q += 1",
        "try:\n    xs[<index>] = <digit>\n    out.append(<risky>)\n    q = <risky> % 7\nexcept <caught>:\n    <body>",
        "try:\n    <body>\n    p = <risky> % 13\nexcept <caught>:\n    p = 0\nelse:\n    <body>\nfinally:\n    q += 1",
        "try:\n    q = <risky> % 5\nexcept Odd as @:\n    p = @.args[0] % 13\nexcept Exception:\n    r += 1",
        "with contextlib.suppress(Exception):\n    <body>\n    d[<small>] = <risky>", "out.append(<int>)",
    ],
    "recursion": [
        "parent[root(parent, <int> % 9)] = root(parent, <int> % 9)", "p = halves(xs, 0, <int> % 10) % 13",
        "spread(<Set>, <int> % 11, out)", "q = ping(xs[<small>:]) % 13", "p = ways(<int> % 40) % 13",
    ],
    "wide": ["h = <wide> % 2**64", "p = <wide> % 13", "out.append(<wide>)", "h = <wide> % (2**63 + 9)", "s.add(h)"],
    "records": [
        "hit = <Hit>", "<Hit>['t'] = <int> % 9", "<Hit>['q'] += <float>", "hits[<index>] = <Hit>", "day = <date>",
        "span = <gap>", "days[<index>] = <date>", "p = int(<date> < <date>) + int(<Hit>['t'])", "hit = <Hit>.copy()",
        "names[<index>] = names[<index>][1:] + 'b'", "q = len(names[<index>])", "hits['t'][<index>] += 1",
        "buffer[<index>] = <int> % 256", "raw.append(buffer[<index>])", "p = raw[<index>] % 13",
    ],
}  # fmt: skip

BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = [
    "for @ in range(n):",
    "for @ in range(len(xs)):",
    "for @ in xs.tolist():",
    "for @ in sorted(<Set>)[:5]:",
    "@ = 0\nwhile @ < 4 and <test>:\n    @ += 1",
]


def values(rng, seed, namespace):
    count, keys = 9 + seed % 30, rng.permutation(60)[: (0, 3, 40)[seed % 3]].tolist()
    hits = np.zeros(count, [("t", "i2"), ("q", "f8"), ("day", "M8[D]")])
    hits["t"], hits["q"], hits["day"] = rng.integers(0, 9, (3, count))
    days = rng.integers(-500, 500, count).astype("M8[h]")
    days[seed % 20 :: 20] = "NaT"
    return {
        "xs": rng.integers(0, 9, count), "reals": rng.integers(-4, 9, count) / 4, "n": int(rng.integers(0, 9)),
        "given": {key: key % 7 for key in keys}, "members": set(keys), "hits": hits, "days": days,
        "names": rng.choice(["", "a", "ab", "éa", "bab"], count).astype("U3"), "raw": bytearray(rng.bytes(count)),
    }  # fmt: skip


GRAMMAR = Grammar(
    PRELUDE, PARAMETERS, values, LOCALS, EXPRESSIONS, STATEMENTS, BRANCHES, LOOPS,
    most_loops=2, most_statements=5, varies=True,
)  # fmt: skip
