"""Programs whose `jvp`, `grad` and `vmap` are compared with plain runs on dual numbers."""

import functools
import math
import random

import jax
import numpy as np

from autoloop import autojit
from tests.oracle import define

SIZE = 5
NUMBERS = ("p", "q", "x[{i}]", "y[{i}]", "t[{i}, {i}]", "0.7", "y[{i}]", "p")
EXPRESSIONS = (
    "({e} + {e})", "({e} - 0.3 * {e})", "{e} * {e}", "np.sin({e})", "{e} / (2 + np.sin({e}))", "max({e}, {e})",
    "np.sqrt(1 + {e} ** 2)", "({e} if {c} else {e})", "0.2 * y.sum()", "0.1 * (y * x).sum()", "np.sin({e}) ** {i}",
    "0.2 * t[{i}].sum()",
)  # fmt: skip
CONDITIONS = ("{e} > 0.3141", "{e} < {e} + 0.0271", "{i} != {i}", "n > 2")
STATEMENTS = (
    "p = np.sin({e} + 0 * x[0])", "q += 0.1 * np.sin({e})", "y[{i}] = np.sin({e} + 0 * p)", "p, q = q, p",
    "y[{i}] *= np.sin({e})",
    "t[{i}, {i}] += 0.2 * np.sin({e})", "t[{i}] = np.sin(y * {e})", "y = np.sin(y + {e})", "y[1:] = y[:-1] * 0.9",
    "a, b = {i}, {i}; r = np.sqrt((x[a] - x[b]) ** 2); q += np.sin(r) if a != b else 0.0",
)  # fmt: skip
LOOPS = ("for {k} in range(3):", "for {k} in range(n):", "for {k} in range({i}, 5):", "for {k} in range({i}, -1, -2):")


@functools.total_ordering
class Dual:
    def __init__(self, value, slope=0.0):
        self.value, self.slope = float(value), slope

    def _binary(rule):  # noqa: N805
        def method(self, other):
            if isinstance(other, np.ndarray):
                return NotImplemented
            other = other if isinstance(other, Dual) else Dual(other)
            return rule(self.value, self.slope, other.value, other.slope)

        return method

    __add__ = __radd__ = _binary(lambda a, da, b, db: Dual(a + b, da + db))
    __sub__ = _binary(lambda a, da, b, db: Dual(a - b, da - db))
    __rsub__ = _binary(lambda a, da, b, db: Dual(b - a, db - da))
    __mul__ = __rmul__ = _binary(lambda a, da, b, db: Dual(a * b, a * db + b * da))
    __truediv__ = _binary(lambda a, da, b, db: Dual(a / b, (da - a / b * db) / b))
    __rtruediv__ = _binary(lambda a, da, b, db: Dual(b / a, (db - b / a * da) / a))
    __lt__ = _binary(lambda a, da, b, db: a < b)
    __eq__ = _binary(lambda a, da, b, db: a == b)

    def __pow__(self, power):
        return Dual(self.value**power, power and power * self.value ** (power - 1) * self.slope)

    def sin(self):
        return Dual(math.sin(self.value), math.cos(self.value) * self.slope)

    def sqrt(self):
        root = math.sqrt(self.value)
        return Dual(root, self.slope / (2 * root) if root else math.nan)


def source_of(seed):
    rng, names = random.Random(seed), (f"k{number}" for number in range(99))

    def filled(text, counters, depth=2):
        makers = {
            "{i}": lambda: rng.choice([*counters, *counters, "n % 5", str(rng.randrange(SIZE))]),
            "{e}": lambda: filled(
                rng.choice(EXPRESSIONS if rng.random() < 0.3 * depth else NUMBERS), counters, depth - 1
            ),
            "{c}": lambda: filled(rng.choice(CONDITIONS), counters, depth - 1),
        }
        for hole, make in makers.items():
            while hole in text:
                text = text.replace(hole, f"({make()})" if hole == "{i}" else make(), 1)
        return text

    def block(counters, depth):
        for _ in range(rng.randint(1, 3)):
            choice, k = rng.random() * (depth > 0), next(names) if depth else ""
            if choice < 0.3:
                yield filled(rng.choice(STATEMENTS), counters)
                continue
            if choice < 0.5:
                yield filled("if {c}:", counters)
                inner = [*block(counters, depth - 1), *rng.choice([[], ["break"], ["continue"]])[: len(counters)]]
            elif choice < 0.85:
                yield filled(rng.choice(LOOPS).replace("{k}", k), counters)
                inner = list(block([*counters, k], depth - 1))
            else:
                yield from (f"{k} = 0", filled(f"while {k} < 4 and {{c}}:", counters))
                inner = [f"{k} += 1", *block([*counters, k], depth - 1)]
            yield from (f"    {line}" for line in inner)

    start = ["p, q = x[0] * x[1], x[2]", "y = x * x[::-1]", "t = x[:, None] + 0.5 * x"]
    lines = [*start, *block([], 3), "return p + 2 * q + (y * x).sum() + np.sin(t).sum()"]
    return "def f(x, n):\n" + "".join(f"    {line}\n" for line in lines)


def check(seed, backend):
    source = source_of(seed)
    plain = define(f"import numpy as np\n{source}")
    fast, rng = autojit(plain, backend=backend), np.random.default_rng(seed)
    xs, ns, direction = rng.uniform(-1, 1, (3, SIZE)), np.array([4, 0, 3]), rng.normal(size=SIZE)
    duals = [plain(np.array(list(map(Dual, x, np.eye(SIZE)))), int(n)) for x, n in zip(xs, ns)]
    values, slopes = np.array([each.value for each in duals]), np.array([each.slope for each in duals])
    close = functools.partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9, err_msg=source)
    close(jax.jit(jax.grad(fast))(xs[0], ns[0]), slopes[0])
    close(
        jax.jit(lambda x, n: jax.jvp(lambda x: fast(x, n), (x,), (direction,))[1])(xs[2], ns[2]), slopes[2] @ direction
    )
    close(jax.jit(jax.vmap(fast))(xs, ns), values)
    batched = jax.vmap(jax.grad(fast)) if seed % 2 else jax.grad(lambda xs, ns: jax.vmap(fast)(xs, ns).sum())
    close(jax.jit(batched)(xs, ns), slopes)
