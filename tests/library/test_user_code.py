import collections
import contextlib
import dataclasses
import enum
import functools
import math
import typing

import numpy as np

from tests.oracle import assert_refused, assert_same, assert_staged

X = np.sin(np.arange(40.0))


class Mode(enum.Enum):
    UP = 1.0
    DOWN = -2.0


@dataclasses.dataclass
class Tracker:
    limit: float
    bins: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))
    mode: Mode = Mode.UP

    def __post_init__(self):
        if self.limit < 0:
            self.limit = -self.limit

    @property
    def size(self):
        return math.hypot(*self.bins) if self.bins[0] > self.limit else 0.0

    @size.setter
    def size(self, value):
        self.bins[1] = value if value > 0 else 0.0

    @classmethod
    def of(cls, limit):
        return cls(limit)

    def __getitem__(self, i):
        return self.bins[i] if i < 2 else -1.0


def test_dataclass_with_properties_and_an_enum():
    def track(xs):
        tracker, total = Tracker.of(-xs[1]), 0.0
        for i, x in enumerate(xs):
            tracker.mode = Mode.UP if x > 0 else Mode.DOWN
            tracker.bins[0] += tracker.mode.value * x
            tracker.size = x
            total += tracker.size + tracker[i]
        return total, tracker.bins, tracker.mode

    assert_same(track, X)
    assert_staged(track, X)


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    def __abs__(self):
        return math.sqrt(self.x**2 + self.y**2)

    def __neg__(self):
        return Vector(-self.x if self.x > 0 else self.x, math.sin(self.y))


def test_objects_made_anew_at_each_step():
    def walk(xs):
        at = Vector(0, 0)
        for x in xs:
            at = -(at + x * Vector(1.0, 2.0))
        return abs(at)

    assert_same(walk, X)
    assert_staged(walk, X)


class Point(typing.NamedTuple):
    x: float
    y: float = 1.0

    def folded(self):
        return self._replace(x=abs(self.x)) if self.y > 0 else self


@dataclasses.dataclass(frozen=True)
class Frozen:
    level: float


def test_named_tuples_and_frozen_dataclasses():
    Pair = collections.namedtuple("Pair", "a b")

    def fold(xs):
        point, state = Point(0.0), Frozen(0.0)
        for x in xs:
            point = Point(point.x - x, x).folded()
            state = dataclasses.replace(state, level=state.level + point.x)
        return Pair(point, state.level)

    assert_same(fold, X)
    assert_staged(fold, X)


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@functools.singledispatch
def weight(x):
    return 0.0


@weight.register(float)
def _(x):
    return x if x > 0 else -x


@contextlib.contextmanager
def flipped(values):
    if values[0] > 0:
        values[0] = -values[0]
    yield values


def test_decorators_of_the_standard_library():
    def use(xs):
        with flipped(xs[1:]) as rest:
            return fibonacci(60) * weight(rest[0]) + functools.partial(max, 0.0)(xs[2])

    assert_same(use, X)


def test_class_defined_inside_the_function():
    def count(xs):
        class Tally:
            def __init__(self):
                self.n = 0

            def add(self, x):
                if x > 0:
                    self.n += 1

        tally = Tally()
        for x in xs:
            tally.add(x)
        return tally.n

    assert_same(count, X)


class Registry:
    made = 0


def test_assigning_to_a_class_is_refused():
    def register(x):
        Registry.made += 1
        return x

    assert_refused(register, 1.0, match="attribute")
    assert Registry.made == 0
