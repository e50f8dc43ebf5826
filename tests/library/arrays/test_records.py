"""Arrays of records, of times and of strings, and `bytearray`."""

import numpy as np
import pytest

from tests.oracle import assert_same, assert_staged, define, difference, for_any_size

HIT = np.dtype([("t", "i4"), ("q", "f8"), ("at", "f4", (2,)), ("day", "M8[D]"), ("tag", "U3")])
HITS = np.array([(k * k % 17, k / 2, (k, -k), 18000 + 11 * k, "abc"[: k % 4]) for k in range(12)], HIT)
DAYS = np.array(["2020-01-31", "1969-12-31", "NaT", "2024-02-29", "2020-03-01", "1600-03-01"], "M8[D]")
NAMES = np.array(["ada", "", "grace", "ada", "édith", "al"])


def bursts(hits):
    best, total = hits[0], 0.0
    for hit in hits:
        hit["at"][0] += hit["q"]
        total += hit["q"] * (hit["tag"] == "ab")
        if hit["t"] > best["t"]:
            best = hit
    best["q"] = -1
    return total, best["day"], hits


def sorts_by_swapping(hits):
    for i in range(len(hits)):
        for j in range(i):
            if hits["t"][j] > hits[i]["t"]:
                held = hits[i].copy()
                hits[i] = hits[j]
                hits[j] = held


def fills(hits):
    out, count = np.zeros(len(hits), [("when", "M8[h]"), ("size", "u2")]), 0
    for t, q, at, day, tag in hits:
        if q > 2:
            out[count] = day, t + len(tag)
            count += 1
    return out[:count], np.sort(hits, order="t")["q"], hits[hits["t"] > 3]["tag"]


def by_attribute(hits):
    for k in range(len(hits)):
        hits[k].q += hits.t[k]
    return hits.q.sum()


@pytest.mark.parametrize("fn", [bursts, sorts_by_swapping, fills])
def test_records(fn):
    assert_same(fn, HITS)
    assert_staged(fn, HITS)
    assert not difference(fn(HITS.copy()), for_any_size(fn)(HITS.copy()))


def test_fields_as_attributes():
    assert_same(by_attribute, HITS.view(np.recarray))


def gaps(days, start):
    longest, last, months = np.timedelta64(0, "h"), start, {}
    for day in days:
        if not np.isnat(day):
            longest, last = max(longest, abs(day - last)), day
            months[day.astype("M8[M]")] = months.get(day.astype("M8[M]"), 0) + 1
    return longest, longest / np.timedelta64(1, "W"), last + np.timedelta64(len(months), "m"), months


def test_a_loop_over_dates():
    assert_same(gaps, DAYS, np.datetime64("2019-12-31T12"))


def shifted(days):
    days += np.arange(len(days)).astype("m8[D]")
    return np.diff(days), days.max(), np.array([day + 1 for day in days]), days.view("i8")[0]


def test_whole_arrays_of_dates():
    assert_same(shifted, DAYS)


SPANS = np.array([7, -7, 0, "NaT", 100000, 1], "m8[h]")


@pytest.mark.parametrize(
    "expression",
    [
        "d + s, d - s, d - d[::-1], s + s[::-1], -s, abs(s), d + 3, 3 - s",
        "d < d[::-1], d != d[::-1], s == s, s >= np.timedelta64(7 * 60, 'm'), d <= np.datetime64('2020')",
        "s * 3, s * 0.3, s / 2, s // -2, s / 0.7, s / 0, s / s[::-1], 1.0 * (s // s[::-1]), s % s[::-1]",
        "d.astype('M8[Y]'), d.astype('M8[W]'), d.astype('M8[M]').astype('M8[s]'), s.astype('m8[D]'), s.astype(int)",
    ],
)
def test_arithmetic_on_times(expression):
    assert_same(define(f"def f(d, s): return {expression}"), DAYS, SPANS)
    scalars = expression.replace("[::-1]", "2")
    loop = f"def f(ds, ss): return [({scalars}) for d, s, d2, s2 in zip(ds, ss, ds[::-1], ss[::-1])]"
    assert_same(define(loop), DAYS, SPANS)


def test_every_day_has_its_month():
    assert_same(lambda days: days.astype("M8[M]").astype("M8[D]"), np.arange(-800000, 800000, 7).astype("M8[D]"))


def tallies(names):
    counts, short = {}, np.zeros(len(names), "U2")
    for k, name in enumerate(names):
        counts[name] = counts.get(name, 0) + len(name)
        short[k] = name[::-1] if name < "b" and "d" in name else "?"
    return counts, short, names == "ada", names[2]


def test_strings_of_one_width():
    assert_same(tallies, NAMES)


def sieve(n):
    marks = bytearray([1]) * (n + 1)
    marks[:2] = b"\0\0"
    for p in range(2, int(n**0.5) + 1):
        if marks[p]:
            marks[p * p :: p] = bytes(len(range(p * p, n + 1, p)))
    return marks.count(1), marks


def scrambles(data, key):
    out = bytearray()
    for k, byte in enumerate(data):
        data[k] ^= key[k % len(key)]
        out.append(byte + 1)
    return out.decode(), bytes(data)


def test_bytearray():
    assert_same(sieve, 500)
    assert_same(scrambles, bytearray(b"plain text"), b"key")
    assert isinstance(assert_same(scrambles, bytearray(b"\xff"), b"key"), ValueError)


def test_slices_of_a_constant_text():
    def pairs(starts):
        return ["abcdefghij"[k : k + 2] + chr(k + 65) for k in starts]

    assert_same(pairs, np.arange(10))
