import contextlib
import itertools

import pytest

from autoloop.converters import to_code


def sum_until(xs, limit):
    total = 0
    for x in xs:
        if x > limit:
            break
        total += x
    return total


def inner_else_continues_outer(xs, limit):
    for x in xs:
        for y in range(x):
            if y > limit:
                break
            print(x, y)
        else:
            continue
        break
    else:
        print("ran out")


def returns_from_two_deep(xs, limit):
    for x in xs:
        y = 0
        while y < x:
            y += 1
            if y == 2:
                continue
            if y > limit:
                return x, y
            print(y)
        print("row")


def endless(xs, limit):
    while True:
        if not xs:
            raise LookupError
        if xs.pop() <= limit:
            return len(xs)


def break_draws_no_further_item(xs, limit):
    items = iter(xs)
    for x in items:
        if x > limit:
            break
    return list(items)


def else_of_try_is_skipped_by_a_jump(xs, limit):
    for x in xs:
        try:
            if x > limit:
                continue
            print(1 // x)
        except ZeroDivisionError:
            print("zero")
        else:
            print("else")
        finally:
            print("finally")


@pytest.mark.parametrize("limit", [-1, 2, 99])
@pytest.mark.parametrize(
    "fn",
    [
        sum_until,
        inner_else_continues_outer,
        returns_from_two_deep,
        endless,
        break_draws_no_further_item,
        else_of_try_is_skipped_by_a_jump,
    ],
)
def test_jumps(agrees, fn, limit):
    agrees(fn, [0, 1, 5, 3], limit)


EXITS = ["pass", "break", "continue", "return x", "raise KeyError"]


@pytest.mark.parametrize("first, second", list(itertools.product(EXITS, EXITS)))
def test_finally_overrides_or_cancels_what_was_under_way(agrees, define, first, second):
    fn = define(f"""
        def f(a, b):
            for x in range(3):
                try:
                    try:
                        if x == a:
                            {first}
                        print("body")
                    finally:
                        if x == b:
                            {second}
                        print("cleaned")
                except KeyError:
                    print("caught")
                print("next")
            return "end"
    """)
    for a, b in [(1, 1), (0, 1), (1, 0), (1, 5)]:
        agrees(fn, a, b)


@contextlib.contextmanager
def failing_exit():
    yield
    raise KeyError


def test_exception_from_a_manager_cancels_a_return(agrees):
    def fn(c):
        with contextlib.suppress(KeyError), failing_exit():
            if c:
                return "cancelled"
        print("went on")

    agrees(fn, True)


def test_generated_code_is_short_and_keeps_the_names():
    text = to_code(sum_until)
    compile(text, "generated", "exec")
    assert len(text.splitlines()) < 28 and "total += x" in text


def test_plain_continue_and_final_returns_need_no_flag():
    def fn(xs):
        for x in xs:
            if x:
                continue
            print(x)
        if xs:
            return 1
        return 2

    assert "False" not in to_code(fn)


def test_no_none_is_returned_where_the_end_cannot_be_reached():
    assert "None" not in to_code(endless)
