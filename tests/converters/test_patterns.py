import collections
import dataclasses

import numpy as np
import pytest

from autoloop.converters import to_code


@dataclasses.dataclass
class Point:
    x: int
    y: int


def describe(subject):
    name = "untouched"
    for _ in range(2):
        match subject:
            case 0 | -1 | "zero":
                continue
            case None | True:
                break
            case [name, 0]:
                pass
            case [1, name] | [name, 1, _] if name > 5:
                return "guarded", name
            case [[first, *_], *rest, last]:
                return first, rest, last
            case {"k": [name], **others}:
                return name, others
            case Point(0, y=name) | Point(x=name, y=7):
                return "point", name
            case Point(z=name):
                return "never"
            case float(name) | str(name) as whole:
                return name, whole
            case set(1, 2):
                return "never"
        print("fell through", name)
    return name


@pytest.mark.parametrize(
    "subject",
    [
        *(0, -1, "zero", None, True, 1, 2.5, "a0", b"a\0", {3}),
        *([4, 0], (1, 9), [1, 2], [8, 1, 0], [3, 4], [[1, 2], 3, 4, 5], range(2, -1, -2)),
        *({"k": [1], "z": 2}, {"k": 1}, collections.defaultdict(list, z=1), Point(0, 2), Point(3, 7), Point(1, 1)),
        np.array([4]),
    ],
    ids=repr,
)
def test_patterns(agrees, subject):
    agrees(describe, subject)


def test_a_literal_pattern_is_a_plain_comparison():
    assert "subject_2 == 0" in to_code(describe)


def test_a_wildcard_star_does_not_iterate(agrees):
    def fn():
        match range(10**15):
            case [first, *_, last]:
                return first, last

    agrees(fn)
