"""Programs as people write them. Each must convert and stay a loop."""

import bisect
import collections
import contextlib
import dataclasses
import heapq
import itertools
import math

import numpy as np

CASES = {}
rng = np.random.default_rng(0)
X, Y = rng.integers(-20, 20, (2, 24)) / 4
K = rng.integers(0, 9, 24)
GRAPH = (rng.random((12, 12)) < 0.25) * rng.integers(1, 9, (12, 12))
MAZE = (rng.random((6, 7)) < 0.2).astype(int)


def case(*args, jit=True, unrolls=0):
    """`jit` is false where the result has a length or a type that only a direct call can return.

    `unrolls` counts the loops that make or visit Python objects which are changed later, and so cannot stay loops.
    """

    def register(fn):
        CASES[fn.__name__] = fn, args, jit, unrolls
        return fn

    return register


# Queues, stacks and heaps


@case(GRAPH, 0, jit=False)
def breadth_first_with_pop(graph, start):
    distance = [-1] * len(graph)
    distance[start] = 0
    queue = [start]
    while queue:
        u = queue.pop(0)
        for v in range(len(graph)):
            if graph[u, v] and distance[v] < 0:
                distance[v] = distance[u] + 1
                queue.append(v)
    return distance


@case(MAZE, jit=False)
def flood_fill_with_deque(maze):
    rows, columns = maze.shape
    distance = np.full(maze.shape, -1)
    distance[0, 0] = 0
    queue = collections.deque([(0, 0)])
    while queue:
        r, c = queue.popleft()
        for dr, dc in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
            y, x = r + dr, c + dc
            if 0 <= y < rows and 0 <= x < columns and not maze[y, x] and distance[y, x] < 0:
                distance[y, x] = distance[r, c] + 1
                queue.append((y, x))
    return distance


@case(GRAPH, jit=False)
def depth_first_order(graph):
    seen, order, stack = np.zeros(len(graph), bool), [], [0]
    while stack:
        u = stack.pop()
        if seen[u]:
            continue
        seen[u] = True
        order.append(u)
        stack.extend(v for v in range(len(graph)) if graph[u, v])
    return order


@case([[1, 2], [3], [3, 4], [], [0, 5], []], jit=False)
def search_adjacency_lists(neighbours):
    level, queue, head = [0] + [None] * 5, [0], 0
    while head < len(queue):
        u = queue[head]
        head += 1
        for v in neighbours[u]:
            if level[v] is None:
                level[v] = level[u] + 1
                queue.append(v)
    return level


@case(GRAPH, jit=False)
def queue_that_grows_under_for(graph):
    order, seen = [0], [True] + [False] * 11
    for u in order:
        for v in np.nonzero(graph[u])[0]:
            if not seen[v]:
                seen[v] = True
                order.append(v)
    return order


@case(GRAPH, jit=False)
def dijkstra(graph):
    best = np.full(len(graph), np.inf)
    best[0] = 0
    heap = [(0.0, 0)]
    while heap:
        d, u = heapq.heappop(heap)
        if d > best[u]:
            continue
        for v in range(len(graph)):
            if graph[u, v] and d + graph[u, v] < best[v]:
                best[v] = d + graph[u, v]
                heapq.heappush(heap, (best[v], v))
    return best


@case(X, 5, jit=False)
def largest_by_heap(x, k):
    heap = []
    for value in x:
        if len(heap) < k:
            heapq.heappush(heap, value)
        elif value > heap[0]:
            heapq.heapreplace(heap, value)
    return heap, sorted(heap)


@case(X, jit=False)
def heap_sort(x):
    heap = list(x)
    heapq.heapify(heap)
    first = heapq.heappushpop(heap, 0.0)
    return first, [heapq.heappop(heap) for _ in range(len(x))], heapq.nlargest(3, x), heapq.nsmallest(2, x)


@case(X)
def longest_increasing(x):
    tails = []
    for value in x:
        at = bisect.bisect_left(tails, value)
        if at == len(tails):
            tails.append(value)
        else:
            tails[at] = value
    return len(tails)


@case(X)
def running_median(x):
    kept, out = [], np.zeros(len(x))
    for i, value in enumerate(x):
        bisect.insort(kept, value)
        out[i] = kept[len(kept) // 2] + bisect.bisect([-1.0, 0.0, 2.0], value)
    return out


@case(X)
def next_greater(x):
    out, stack = np.full(len(x), -1), []
    for i in range(len(x)):
        while stack and x[stack[-1]] < x[i]:
            out[stack.pop()] = i
        stack.append(i)
    return out


@case(X, 4)
def sliding_maximum(x, width):
    out, window = np.zeros(len(x)), collections.deque()
    for i, value in enumerate(x):
        while window and x[window[-1]] <= value:
            window.pop()
        window.append(i)
        if window[0] <= i - width:
            window.popleft()
        out[i] = x[window[0]]
    return out


@case(X)
def moving_average(x):
    window, out = [], []
    for value in x:
        window.append(value)
        if len(window) > 4:
            window.pop(0)
        out.append(sum(window) / len(window))
    return np.array(out)


@case(X)
def bounded_deque(x):
    window, out = collections.deque(maxlen=3), []
    for value in x:
        window.append(value)
        out.append(max(window) - window[0] + np.mean(window))
    return np.array(out)


@case(X, Y, jit=False)
def convex_hull(x, y):
    hull = []
    for p in sorted(zip(x, y)):
        while len(hull) > 1:
            (ax, ay), (bx, by) = hull[-2], hull[-1]
            if (bx - ax) * (p[1] - ay) > (by - ay) * (p[0] - ax):
                break
            del hull[-1]
        hull.append(p)
    return hull


@case(X, jit=False)
def quicksort_with_stack(x):
    spans = [(0, len(x) - 1)]
    while spans:
        low, high = spans.pop()
        if low < high:
            at = low
            for j in range(low, high):
                if x[j] < x[high]:
                    x[at], x[j] = x[j], x[at]
                    at += 1
            x[at], x[high] = x[high], x[at]
            spans += [(low, at - 1), (at + 1, high)]


# Lists of lists, tuples, dicts and objects


@case(K[:12], K[12:], unrolls=1)
def common_subsequence(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i][j] = table[i - 1][j - 1] + 1 if a[i - 1] == b[j - 1] else max(table[i - 1][j], table[i][j - 1])
    return table[-1][-1]


@case(K, 20, unrolls=1)
def knapsack_table(weights, room):
    table = [[0 for _ in range(room + 1)] for _ in range(len(weights) + 1)]
    for i, weight in enumerate(weights, 1):
        row, above = table[i], table[i - 1]
        for w in range(room + 1):
            row[w] = above[w]
            if weight <= w:
                row[w] = max(row[w], above[w - weight] + i)
    return table[len(weights)][room]


@case("kitten on a mat", "sitting on a hat")
def edit_distance_of_strings(a, b):
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        current = [i]
        for j, y in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (x != y)))
        previous = current
    return previous[-1]


@case(12, jit=False)
def pascal(n):
    rows = [[1]]
    for _ in range(n):
        last = rows[-1]
        rows.append([1] + [last[k] + last[k + 1] for k in range(len(last) - 1)] + [1])
    return rows


@case(K, jit=False, unrolls=1)
def buckets(keys):
    groups = [[] for _ in range(3)]
    for i, key in enumerate(keys):
        groups[key % 3].append(i)
    return groups


@case(X, jit=False)
def history_of_dicts(x):
    history = []
    for i, value in enumerate(x):
        if value > 0:
            history.append({"step": i, "value": value, "kind": "big" if value > 3 else "small"})
    return history, [entry["step"] for entry in history], max(history, key=lambda entry: entry["value"])


@dataclasses.dataclass
class Particle:
    position: float
    speed: float


@case(X, unrolls=2)
def particles(x):
    swarm = [Particle(x[i], x[-i]) for i in range(4)]
    for _ in range(20):
        for particle in swarm:
            particle.position += particle.speed / 4
            if abs(particle.position) > 5:
                particle.speed = -particle.speed
    return [particle.position for particle in swarm]


@case(X, unrolls=2)
def many_particles(x):
    swarm = [Particle(x[i], x[-i]) for i in range(len(x))]
    for _ in range(5):
        for particle in swarm:
            particle.position += particle.speed / 4
    return sum(particle.position for particle in swarm)


@case(K)
def union_find(keys):
    parent = list(range(9))

    def find(v):
        while parent[v] != v:
            parent[v] = parent[parent[v]]
            v = parent[v]
        return v

    for a, b in zip(keys[:5], keys[5:]):
        parent[find(a)] = find(b)
    return sum(find(v) == v for v in range(9))


@case(K, jit=False, unrolls=1)
def counts_in_a_dict(keys):
    counts = {k: 0 for k in range(9)}
    for key in keys:
        counts[key] += 1
    return counts, max(counts, key=counts.get)


@case(X, jit=False)
def keys_on_some_paths(x):
    report = {}
    for i, value in enumerate(x):
        if value > 4:
            report["high"] = i
        if value > 400:
            report["absurd"] = i
    return report


@case(X, jit=False)
def keys_in_the_order_of_the_data(x):
    report = {}
    for i, value in enumerate(x):
        if value < -4:
            report["low"] = i
        elif value > 0:
            report["high"] = i
    return report


@case(77031, jit=False)
def collatz_past_the_first_capacity(n):
    path = []
    print("start", n)
    while len(path) < 2500:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        path.append(n)
        if len(path) % 1000 == 0:
            print(len(path))
    return path


@case(200, jit=False)
def primes(limit):
    found = []
    for n in range(2, limit):
        if all(n % p for p in found):
            found.append(n)
    return found


@case(np.sort(X), np.sort(Y), jit=False)
def merge(a, b):
    out, i, j = [], 0, 0
    while i < len(a) and j < len(b):
        if a[i] <= b[j]:
            out.append(a[i])
            i += 1
        else:
            out.append(b[j])
            j += 1
    out.extend(a[i:])
    return out + list(b[j:])


@case(X.tolist(), jit=False)
def slices_of_a_list(items):
    for i in range(0, 20, 4):
        items[i : i + 3] = items[i : i + 3][::-1]
        del items[-1:]
        items.append(i / 2)


@case(K, jit=False)
def josephus(keys):
    people, at, out = list(range(10)), 0, []
    while len(people) > 1:
        at = (at + keys[len(people)]) % len(people)
        out.append(people.pop(at))
    people.remove(people[0])
    return out, people


# None, strings and statements


@case(X)
def none_until_the_first_step(x):
    previous, total = None, 0.0
    for value in x:
        if previous is not None:
            total += abs(value - previous)
        previous = value
    return total


@case(X, 99.0, jit=False)
def none_if_not_found(x, limit):
    for i, value in enumerate(x):
        if value > limit:
            return i, value


@case(X)
def state_machine(x):
    state, switches = "idle", 0
    for value in x:
        match state:
            case "idle" if value > 1:
                state, switches = "busy", switches + 1
            case "busy" if value < -1:
                state = "cooling"
            case "cooling":
                state = "idle"
    return switches + {"idle": 100, "busy": 200, "cooling": 300}[state] + len(state) + state.startswith("b")


@case(K, jit=False)
def labels(keys):
    words = ["fizz" if key % 3 == 0 else str(key) for key in keys]
    return ", ".join(words), "".join("ACGT"[key % 4] for key in keys)


@case(X)
def cleanup_around_jumps(x):
    steps = total = 0
    for value in x:
        try:
            if value < -2:
                continue
            with contextlib.nullcontext(2) as factor:
                scaled = factor * value
                if total > 20:
                    break
            total += scaled
            del scaled
        finally:
            steps += 1
    return steps, total


def _windows(x, width):
    for start in range(len(x) - width):
        if x[start] > 0:
            yield start, x[start : start + width]


@case(X)
def generator_with_a_filter(x):
    total = 0.0
    for start, window in _windows(x, 3):
        total += start * window.sum()
    return total


def _fibonacci():
    a, b = 0, 1
    while True:
        yield a
        a, b = b, a + b


@case(1000)
def endless_generator(limit):
    total = 0
    for value in _fibonacci():
        if value > limit:
            break
        total += value
    return total


def _power(x, n):
    return 1 if n == 0 else _power(x * x, n // 2) * (x if n % 2 else 1)


@case(X)
def recursion_of_fixed_depth(x):
    return sum(_power(value, 5) for value in x)


# Builtins over iterables


@case(X, Y)
def closest_pair(x, y):
    pairs = ((i, j) for i, j in itertools.product(range(len(x)), repeat=2) if i < j)
    return min(pairs, key=lambda p: math.hypot(x[p[0]] - x[p[1]], y[p[0]] - y[p[1]]))


@case(X)
def pairs_by_combinations(x):
    return sum(a * b for a, b in itertools.combinations(x, 2))


@case(X, K, jit=False)
def ranking(x, keys):
    order = sorted(range(len(x)), key=lambda i: (-keys[i], x[i]))
    return order, sorted(enumerate(x), key=lambda pair: pair[1], reverse=True)[:3]


@case(X, Y)
def zipped_and_reversed(x, y):
    total = 0.0
    for i, (a, b) in reversed(list(enumerate(zip(x, y)))):
        total = total / 2 + i * a - b
    for i, j in np.ndindex(4, 6):
        total += x[6 * i + j] * j
    return total


@case(X)
def accumulated(x):
    peaks = np.array(list(itertools.accumulate(x, max)))
    head = sum(itertools.islice(x, 2, 20, 3)) + sum(itertools.takewhile(lambda value: value < 4, x))
    return peaks, head, sum(sign * value for sign, value in zip(itertools.cycle([1, -1]), x))


@case(X, Y)
def unzipped(x, y):
    points = []
    for a, b in zip(x, y):
        points.append((a + b, a - b))
    sums, differences = zip(*points)
    return np.array(sums) * np.array(differences)
