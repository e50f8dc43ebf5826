"""Programs that read and change state outside the call, which also changes between calls."""

from tests.generated.programs import Grammar

PRELUDE = """\
import collections, dataclasses, decimal, enum, functools
import numpy as np

class Node:
    weight = 2.0
    def __init__(self, mass):
        self.mass = mass
    @property
    def heavy(self):
        return self.mass * self.weight
    def moment(self, arm):
        return self.mass * arm
    def __neg__(self):
        return -self.mass

@dataclasses.dataclass(frozen=True)
class Spot:
    row: int
    column: int

class Settings:
    rate = 0.5

class Phase(enum.Enum):
    SOLID = 1
    FLUID = 2
    @property
    def drag(self):
        return self.density + 1

Phase.SOLID.density, Phase.FLUID.density = 4.0, 1.0
FIRST, SECOND = Node(1.0), Node(2.0)
NODES, CHARGES, MARKED, FIXED = [FIRST, SECOND], {FIRST: 1.0, SECOND: 8.0}, {SECOND}, frozenset([FIRST])
BONDS, GRID = {(FIRST, SECOND): 3.0}, {Spot(0, 1): 2.0}
PRICES = {"tea": 1.0, "jam": 2.5}
VALUES, ITEMS = PRICES.values(), PRICES.items()
TABLE, SCALE, CALLS, KEYED = np.arange(4.0), 2.0, 0, {1: 0.5}
RATE = decimal.Decimal(1)

def helper(x, shift=1.0):
    return x * SCALE + shift

def other(x):
    return x + other.bias

other.bias = 0.25
STEPS, FACTORS = [helper, other], {helper: 2.0}

@functools.cache
def workspace(n):
    return np.zeros(n)

@functools.cache
def remembered(k):
    return k * SCALE

remembered(2)  # Compiled code asks it from a branch that is not taken too, which must not be what fills it.

def count():
    global CALLS
    CALLS += 1
    return CALLS
"""
EXPRESSIONS = {
    "float": (
        "<state> | <state> | <state> | a[<counter>] | t",
        "(<float> + <float>) | (<float> - <float>) | (<float> if <test> else <float>) | helper(<float>)"
        " | other(<float>) | <node>.moment(<float>) | STEPS[1](<float>)",
    ),
    "state": (
        "SCALE | TABLE[<counter>] | <node>.mass | <node>.heavy | (-<node>) | Node.weight | Settings.rate"
        " | getattr(Settings, 'offset', 0.0) | getattr(<node>, 'spin', 0.5) | CHARGES.get(<node>, 0.0) | sum(VALUES)"
        " | sum(@.mass * q for @, q in CHARGES.items()) | sum(@.mass for @ in MARKED) | sum(@.mass for @ in FIXED)"
        " | sum(q for _, q in ITEMS) | Phase.SOLID.density | Phase.FLUID.drag | workspace(4)[<counter>] | remembered(2)"
        " | BONDS.get((FIRST, SECOND), 0.0) | GRID.get(Spot(0, 1), 0.0) | FACTORS.get(STEPS[0], 0.0) | other.bias"
        " | sum(@.mass * q for @, q in arms.items())"
        " | arms.get(<node>, 0.0) | float(isinstance(next(iter(KEYED)), int)) | float(RATE / 3)",
        "",
    ),
    "node": ("FIRST | SECOND | NODES[0] | NODES[-1]", ""),
    "test": (
        "a[<counter>] > t | <node> in MARKED | <node> in CHARGES | hasattr(Settings, 'offset')",
        "<float> < <float>",
    ),
}
STATEMENTS = {
    "reads": ["total += <float> % 64", "out[<counter>] = <float>"],
    "members": ["total += Phase.SOLID.density", "out[<counter>] = Phase.FLUID.drag + <float>"],
    "writes": [
        "<node>.mass = <float> % 8", "TABLE[<counter>] += <float> % 2", "workspace(4)[<counter>] += 1",
        "CHARGES[FIRST] = <float> % 8", "PRICES['tea'] = <float> % 8", "total += count()", "total += <float> % 64",
        "for @, q in arms.items():\n    @.mass = (@.mass + q) % 8", "owners[<node>] = <float>",
    ],
}  # fmt: skip
CHANGES = [
    "SCALE += 1", "TABLE[1] -= 2", "TABLE = TABLE + 1", "FIRST.mass += 0.5", "SECOND.mass -= 1", "Node.weight += 1",
    "Node.heavy = property(lambda self: self.mass + 7)", "Node.moment = lambda self, arm: arm - self.mass",
    "Node.__neg__ = lambda self: 1 - self.mass  # NODES FIRST SECOND", "Settings.rate *= 2", "Settings.offset = 3.0",
    "Node.spin = 1.5", "FIRST.spin = 2.5", "CHARGES[SECOND] = 4.0", "CHARGES.pop(SECOND, None)", "MARKED.add(FIRST)",
    "MARKED.discard(SECOND)", "NODES.reverse()", "PRICES['jam'] += 1  # VALUES ITEMS",
    "PRICES['ham'] = 4.0  # VALUES ITEMS",
    "Phase.SOLID.density += 1", "Phase.FLUID.density += 1", "workspace(4)[2] += 5", "workspace.cache_clear()",
    "SCALE += 1  # remembered helper", "remembered.cache_clear(); remembered(2)",
    "BONDS[FIRST, SECOND] += 1", "GRID[Spot(0, 1)] += 1",
    "other.bias += 1  # STEPS", "helper.__defaults__ = (3.0,)", "STEPS.reverse()", "KEYED = {1.0: 0.5}",
    "helper.__code__ = (lambda x, shift: x - shift).__code__", "CALLS = 10  # count",
    "decimal.getcontext().prec = 3  # RATE",
]  # fmt: skip
STATE = (
    "[vars(FIRST), vars(SECOND), TABLE, CALLS, PRICES, workspace(4), "
    "[(key is FIRST, key is SECOND, value) for key, value in CHARGES.items()]]"
)


def values(rng, seed, namespace):
    return {
        "a": rng.integers(-8, 8, 4) / 4,
        "t": float(rng.integers(-4, 4) / 4),
        "n": int(rng.integers(4)),
        "arms": {namespace["FIRST"]: float(rng.integers(4)), namespace["SECOND"]: 0.5},
    }


GRAMMAR = Grammar(
    PRELUDE, ("a", "t", "n", "arms"), values, {"total": "0.0", "out": "np.zeros(4)", "owners": "{}"},
    EXPRESSIONS, STATEMENTS, ["if <test>:\n    <body>"], ["for @ in range(4):", "for @ in range(n):"], CHANGES, STATE,
    most_loops=1, most_statements=4,
)  # fmt: skip
