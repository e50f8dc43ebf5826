import inspect

import pytest

from autoloop.operators import converted, pushing


def rises(xs, *, limit=9):
    try:
        for before, after in zip(xs, xs[1:]):
            if after > limit:
                return
            if after <= before:
                continue
            gap = 0
            for _ in range(before, after):
                gap += 1
            yield gap
        yield from "end"
    finally:
        print("closed")


@pytest.mark.parametrize("xs", [[], [1, 3, 2, 6], [1, 2, 50, 51]])
def test_generator_and_twin_give_the_same_items(xs):
    fn, pushed = converted(rises), []
    assert inspect.isgeneratorfunction(fn) and not inspect.isgeneratorfunction(pushing(fn))
    pushing(fn)(pushed.append, xs)
    assert list(fn(xs)) == pushed == list(rises(xs))


def test_twin_stops_when_told_to(capsys):
    pushed = []
    pushing(converted(rises))(lambda item: pushed.append(item) or True, [1, 3, 6])
    assert pushed == [2] and capsys.readouterr().out == "closed\n"


def test_twin_of_a_nested_generator_shares_its_cells():
    def outer(step):
        count = 0

        def inner(n=2):
            nonlocal count
            for i in range(n):
                count += 1
                yield i * step

        return inner, lambda: count

    inner, count = converted(outer)(10)
    pushed = []
    pushing(inner)(pushed.append)
    assert (pushed, count()) == ([0, 10], 2)


def test_a_used_yield_works_but_has_no_twin():
    def echo(c):
        heard = c and (yield 1)
        assert (yield heard) is None

    items = converted(echo)(True)
    assert [next(items), items.send("hello")] == [1, "hello"]
    assert pushing(converted(echo)) is None
