"""Large containers are data: one program serves all their sizes and contents, and changes are written back."""

import collections
import copy
import dataclasses
import enum
import heapq
import operator
import re
from typing import NamedTuple

import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same, define, disagreement, observe


@dataclasses.dataclass
class Ball:
    x: float
    v: float
    hits: int = 0

    def move(self, dt):
        self.x += dt * self.v

    @property
    def energy(self):
        return 0.5 * self.v**2


class Body:
    __slots__ = ("mass", "place", "speed")

    def __init__(self, k):
        self.mass, self.place, self.speed = 1.0 + k % 3, np.array([k, -k / 2, 1.0]), np.full(3, 0.25)

    def __eq__(self, other):
        return (self.mass, *self.place, *self.speed) == (other.mass, *other.place, *other.speed)


class Side(enum.Enum):
    BUY = 1
    SELL = 2


class Trade(NamedTuple):
    name: str
    side: Side
    size: int


class Node:
    def __init__(self, parent, children):
        self.parent, self.children = parent, children


def numbers(n):
    return [(k * 37 + n) % 23 - 5 for k in range(n)]


def pairs(n):
    return [(float(k % 7), x) for k, x in enumerate(numbers(n))]


def graph(n):
    return [[(3 * u + k + 1) % n for k in range(u % 4)] + [(u + 1) % n] for u in range(n)]


def grid(n):
    return [[float(u * k % 5) for k in range(6)] for u in range(n)]


def balls(n):
    return [Ball(float(k), 1.0 - k) for k in range(n)]


def bodies(n):
    return [Body(k) for k in range(n)]


def signals(n):
    return [np.sin(np.arange(1.0 + k % 9)) + k for k in range(n)]


def prices(n):
    return {3 * (k * 7 % n): 0.5 * k for k in range(n)}


def words(n):
    return ["".join("abcé"[(k * j + n) % 4] for j in range(k % 5)) for k in range(n)]


def bases(n):
    return "".join("ACGT"[x % 4] for x in numbers(n))


def prose(n):
    return " ".join(["The", "quick", "fox,", "no. 7", " Ran\n"][x % 5] for x in numbers(n))


def trades(n):
    return [Trade(f"n{k % 40}", Side(1 + k % 2), k) for k in range(n)]


PACKED, UNPACKED = [], []


def packed(*makers):
    return lambda f: PACKED.append(pytest.param(f, makers, id=f.__name__))


def unpacked(*makers):
    return lambda f: UNPACKED.append(pytest.param(f, makers, id=f.__name__))


@packed(pairs)
def dot_of_pairs(items):
    total = 0.0
    for a, b in items:
        total += a * b
    return total, items[-1], max(items), sorted(items)[:3]


@packed(numbers)
def insertion_sort(xs):
    for i in range(1, len(xs)):
        while i and xs[i - 1] > xs[i]:
            xs[i - 1], xs[i] = xs[i], xs[i - 1]
            i -= 1
    xs.append(0.5)
    return xs


@packed(lambda n: [k if k % 3 else k / 4 for k in range(n)], lambda n: [k if k % 3 else None for k in range(n)])
def mixed_numbers_keep_their_types(reals, parents):
    return [2 * x for x, parent in zip(reals, parents) if parent is None or parent > 20]


@packed(graph)
def breadth_first(neighbours):
    steps, queue = [-1] * len(neighbours), collections.deque([0])
    steps[0] = 0
    while queue:
        u = queue.popleft()
        for v in neighbours[u]:
            if steps[v] < 0:
                steps[v] = steps[u] + 1
                queue.append(v)
    return steps


@packed(lambda n: {u: [(v, 1.0 + v % 3) for v in row] for u, row in enumerate(graph(n))})
def shortest_paths(edges):
    cost, heap = np.full(len(edges), np.inf), [(0.0, 0)]
    while heap:
        so_far, u = heapq.heappop(heap)
        if so_far < cost[u]:
            cost[u] = so_far
            for v, length in edges[u]:
                heapq.heappush(heap, (so_far + length, v))
    return cost


@packed(graph)
def rows_are_the_callers(rows):
    longest, flat = rows[0], []
    same = flat
    for row in rows:
        flat += row
        if len(row) > len(longest) and 3 not in row:
            longest = row
    longest[0] = -1
    return longest is rows[3], longest, rows[2][1:], sum(rows[5]), np.mean(rows[7]), rows[0] == rows[1], len(same)


@packed(grid)
def relaxes_a_grid(cells):
    for i in range(1, len(cells)):
        for j in range(1, len(cells[i])):
            cells[i][j] += max(cells[i - 1][j], cells[i][j - 1])
    cells[0], cells[1] = cells[1], cells[0]
    return np.array(cells).sum(axis=0)


@packed(balls)
def rolls(items):
    for _ in range(5):
        for ball in items:
            ball.move(np.float64(0.125))
            if ball.x < 0:
                ball.v, ball.hits = -ball.v, ball.hits + 1
    return max(items, key=lambda ball: ball.energy), sum(map(operator.attrgetter("hits"), items))


@packed(balls)
def collides(items):
    for a in items:
        for b in items:
            if a is not b and abs(a.x - b.x) < 1.5 and isinstance(a, Ball):
                a.hits += 1
    items.sort(key=lambda ball: ball.v)
    return [ball for ball in items if ball.hits == 1]


@packed(bodies)
def moves_arrays_in_objects(items):
    for body in items:
        body.speed -= 0.1 * body.place / body.mass
        body.place += body.speed
    return items[4].place


@packed(lambda n: [Node(k // 2 if k else None, [c for c in (2 * k, 2 * k + 1) if 0 < c < n]) for k in range(n)])
def depths_in_a_tree(nodes):
    total = 0
    for node in nodes:
        total += len(node.children)
        while node.parent is not None:
            node, total = nodes[node.parent], total + 1
    return total


@packed(signals)
def centres_ragged_arrays(items):
    peaks = np.zeros(len(items))
    for k, signal in enumerate(items):
        signal -= signal.mean()
        items[k] *= 2
        peaks[k] = signal.max()
    return peaks, items[3] is items[3]


@packed(prices, lambda n: 3 * np.arange(n)[::2])
def bills(price, keys):
    total = price[3] + price.get(4, 0.25)
    for key in keys:
        total += price[key] + price.get(key + 1, 1.0)
    return total, len(price), max(price.values())


@packed(prices, numbers)
def changes_a_dict(price, keys):
    for key in keys:
        price[key] = price.get(key, 0) + 1
    return price


@packed(prices, numbers)
def misses_a_key(price, keys):
    return sum(price[key] for key in keys)


@packed(lambda n: collections.Counter({f"n{k}": k for k in range(n - 5)}), trades)
def books_trades(held, items):
    for name, side, size in items:
        held[name] += size if side is Side.BUY else -size
    return held["n3"], items[2]


@packed(lambda n: {f"n{k}": k for k in range(0, 2 * n, 2)}, trades)
def misses_a_name(held, items):
    return [held[trade.name] for trade in items]


@packed(bases)
def reads_bases(text):
    partner, strong, run, longest, last = {"A": "T", "C": "G", "G": "C", "T": "A"}, 0, 0, 0, ""
    for base in text:
        strong += (base in "GC") + "ACGT".index(base)
        run = run + 1 if base == last else 1
        longest, last = max(longest, run), base
    return strong, longest, last, "".join([partner[base] for base in text[::-1]]), text[3:9], f"{text[0]}!"


@packed(bases, lambda n: bases(n + 3)[::-1])
def edit_distance(s, t):
    row = np.arange(len(t) + 1)
    for i in range(len(s)):
        corner, row[0] = row[0], i + 1
        for j in range(len(t)):
            corner, row[j + 1] = row[j + 1], min(row[j] + 1, row[j + 1] + 1, corner + (s[i] != t[j]))
    return row[-1]


@packed(bases, lambda n: bases(n - 9)[::-1])
def common_subsequence(s, t):
    best = [[0] * (len(t) + 1) for _ in range(len(s) + 1)]
    for i, a in enumerate(s):
        for j, b in enumerate(t):
            best[i + 1][j + 1] = best[i][j] + 1 if a == b else max(best[i][j + 1], best[i + 1][j])
    return best[-1][-1]


@packed(numbers)
def returns_a_triangle(xs):
    rows = [[x / 2 for x in xs[: k % 5]] for k in range(len(xs))]
    rows[4][1] = 7
    return rows, rows[4], np.array([[0] * 2 for _ in xs])


@packed(bases)
def counts_triples(text):
    counts = {}
    for k in range(len(text) - 2):
        counts[text[k : k + 3]] = counts.get(text[k : k + 3], 0) + 1
    return counts, text.count("AC"), text.find("TA", -20), "GG" in text, text.startswith(("A", "C")), text < "G"


@packed(prose)
def reads_prose(text):
    capitals = digits = 0
    for letter in text:
        capitals += letter.isupper()
        if letter.isdigit():
            digits += int(letter)
    shifted = "".join([chr(ord(c) + 1) if c.isalpha() else c for c in text.lower()])
    return capitals, digits, shifted, [word.strip(",.") for word in text.split()], text.split(", ")[0], text.upper()


@packed(prose)
def builds_text(text):
    shifted, backwards = "", "!"
    for letter in text:
        shifted += chr(ord(letter) + 3) if letter.islower() else letter
        if letter != " ":
            backwards = letter + backwards
    return shifted, backwards[2:9], shifted[4] in backwards, text[:2] + "-" + text[-2:]


@packed(numbers)
def counts_change(coins):
    ways = [1] + [0] * (coins[0] + 40)
    for coin in coins:
        for i in range(abs(coin) + 9, len(ways)):
            ways[i] += ways[i - abs(coin) - 9]
    return ways[-1]


@packed(words)
def compares_words(items):
    return max(items), sorted(items), [word for word in items if word and word == word[::-1]], items.count("")


@packed(lambda n: bytes(x % 256 for x in numbers(n)))
def checksum(data):
    a, b = 1, 0
    for byte in data:
        a = (a + byte) % 65521
        b = (b + a) % 65521
    return b << 16 | a, data[2:5], data[-1]


@packed(prose)
def prints_and_raises(text):
    for k, letter in enumerate(text):
        if letter == ",":
            print(k, text[k - 3 : k])
        if k > 100:
            raise ValueError(f"too long after {text[:5]!r}")


@unpacked(lambda n: [[0] * 3] * n)
def one_row_many_times(rows):
    rows[0][1] = 5
    return rows[7][1]


@unpacked(bases)
def formats_runs(text):
    out, run = "", 1
    for k in range(1, len(text)):
        out, run = (out, run + 1) if text[k] == text[k - 1] else (f"{out}{run}{text[k - 1]}", 1)
    return out


@unpacked(graph)
def grows_a_row(rows):
    rows[2].append(9)


@unpacked(lambda n: "ab" * n)
def makes_a_large_int(text):
    return 26 ** len(text)


@unpacked(lambda n: [10**9 + k for k in range(n)], prose)
def matches_a_pattern(xs, text):
    return xs[len(re.findall("fox", text))]


@unpacked(lambda n: "aé" * n)
def asks_about_an_accent(text):
    return text[1].isalpha()


@unpacked(prose)
def catches_what_only_a_stand_in_raises(text):
    try:
        return len(re.split(",", text))
    except TypeError:
        return -1


@unpacked(balls)
def copies_and_prints_an_object(items):
    twin = copy.deepcopy(items)[1]
    items[1].x += 1
    print(items[1])
    return twin


@unpacked(bodies)
def rebinds_an_array(items):
    items[0].place = items[1].place = items[0].place + 1


@unpacked(signals)
def returns_a_view(items):
    return items[5][1:]


@unpacked(prices)
def takes_a_key_out(price):
    return price.pop(3)


def compare(f, compiled, args):
    expected, actual = observe(f, args), observe(compiled, args)
    assert not (found := disagreement(expected, actual, (args, {}))), (found, actual.error)
    assert str(expected.error) == str(actual.error)


@pytest.mark.parametrize(("f", "makers"), PACKED)
def test_a_few_programs_serve_all_sizes(f, makers):
    compiled = autojit(f)
    for n in (41, 43, 47, 53):
        compare(f, compiled, [make(n) for make in makers])
    compiles = compiled._cache.compiles
    compare(f, compiled, [make(303) for make in makers])
    assert not compiled._cache.unpackable, compiled._cache.obstacle
    assert compiled._cache.compiles == compiles


@pytest.mark.parametrize(("f", "makers"), UNPACKED)
def test_what_needs_the_items_themselves_gets_them(f, makers):
    compiled = autojit(f)
    for _ in range(2):
        compare(f, compiled, [make(34) for make in makers])
    assert compiled._cache.compiles <= 4


def test_results_are_the_callers_own_objects():
    def pick(rows, items, arrays):
        return rows[2], [ball for ball in items if ball.x > 37], arrays[6]

    rows, items, arrays = graph(40), balls(40), signals(40)
    row, (first, second), array = autojit(pick)(rows, items, arrays)
    assert row is rows[2] and first is items[38] and second is items[39] and array is arrays[6]


@pytest.mark.parametrize("is_first", [False, True])
def test_an_item_that_is_also_an_argument_is_one_object(is_first):
    def push(**given):
        given["one"].x += 1
        return given["items"][3].x

    items = balls(12)
    given = {"one": items[3], "items": items} if is_first else {"items": items, "one": items[3]}
    assert autojit(push)(**given) == items[3].x == 4


def test_a_view_of_a_packed_array_is_not_taken_for_another_array():
    def clear(items, part):
        items[8][:] = 0
        return part[0]

    items = signals(40)
    with pytest.raises(Exception, match="overlaps"):
        autojit(clear)(items, items[8][1:])


def test_a_large_global_is_data_and_is_written_back():
    f = define(
        """
        def f(keys):
            for key in keys:
                ROWS[key][0] += PRICE[3 * key] + (TEXT[key] == "A")
            return sum(row[0] for row in ROWS)
        """,
        ROWS=grid(300), PRICE=prices(300), TEXT=bases(2000),
    )  # fmt: skip
    compiled, scope, keys = autojit(f), f.__globals__, np.arange(9)
    for n in (300, 500, 2000):
        scope.update(ROWS=grid(n), PRICE=prices(n + 3))
        expected = f(keys), scope["ROWS"]
        scope["ROWS"] = grid(n)
        assert (compiled(keys), scope["ROWS"]) == expected
    assert compiled._cache.compiles == 1


def test_a_row_of_a_table_may_grow():
    def f(n):
        rows = [[0] * 2 for _ in range(n)]
        rows[3].append(1)
        return rows

    assert_same(f, 300)


def test_short_containers_are_packed_once_they_vary():
    def vowels(word, weights):
        return sum(weights[k % len(weights)] for k, letter in enumerate(word) if letter in "aeiou")

    compiled = autojit(vowels)
    for k, word in enumerate(["one", "three", "seven", "eleven", "a", "ninety", "two"]):
        weights = [0.5] * (k + 1)
        assert compiled(word, weights) == vowels(word, weights)
    assert compiled._cache.compiles == 3


def test_an_option_stays_a_constant():
    def scaled(x, mode):
        return x * (2 if mode == "double" else 3)

    compiled = autojit(scaled)
    assert [compiled(1, mode) for mode in ("double", "b", "c", "d", "double")] == [2, 3, 3, 3, 2]
    assert not compiled._find((1, "d"), {}, True)[2].is_packed


def test_a_size_that_overflows_gets_a_program_of_its_own():
    def subsets(x):
        return 2 ** len(x) > 10

    compiled = autojit(subsets)
    assert [compiled(np.ones(n)) for n in (2, 3, 5, 70, 70, 6)] == [False, False, True, True, True, True]
