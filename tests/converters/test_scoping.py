import pytest

from autoloop.converters import to_code
from autoloop.operators import converted

# Every construct, writing `state` and `box`, which the tests make locals, closure variables and globals in turn.
CONSTRUCTS = [
    "if n: state = 5",
    "for state in range(n): box[0] += state",
    "while (state := state + 1) < n: pass",
    "for i in range(n):\n    if i == 1: break\n    state += 1",
    "n and (state := 4)",
    "(state := 1) if n else (state := 2)",
    "0 < n < (state := 9)",
    "[state := i for i in range(n)]",
    "[(state := a + b) for a, b in [(1, n)] if b]",
    "box[0], state = state, box[0]",
    "box[state:] = [n]",
    "del box[0]",
    "if n: from math import pi as state",
    "if n:\n    def state(): pass\n    state = state.__name__",
    "match [n]:\n    case [state] if state: box.append(state)",
    "try: 1 // n\nexcept ZeroDivisionError: state = 1\nfinally: box.append(state)",
    "if n:\n    with nullcontext((1, 2)) as (state, box[0]): pass",
    "assert (state := n), f'{state} {box}'",
    "if n:\n    def bump():\n        box.append(state)\n    bump()",
]
FRAMES = {
    "local": "def f(n):\n  state, box = 0, [1]\n  if True:\n{}\n  return state, box",
    "global": "def f(n):\n global state, box\n state, box = 0, [1]\n g(n)\n return state, box\n"
    "def g(n):\n  global state\n  if True:\n{}",
    "closure": "def f(n):\n state, box = 0, [1]\n def g():\n  nonlocal state\n  if True:\n{}\n g()\n return state, box",
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_each_construct_meets_each_kind_of_variable(agrees, define, construct, frame):
    body = "\n".join("    " + line for line in construct.splitlines())
    fn = define("from contextlib import nullcontext\n" + FRAMES[frame].format(body))
    agrees(fn, 0)
    agrees(fn, 3)


def one_branch(c):
    if c:
        y: int = 1
    for _ in range(2):
        y += 1
    return y


def zero_trips(c):
    for i in range(c):
        pass
    return i


def deleted(c):
    y = 1
    for _ in range(c + 1):
        del y


def caught_by_the_user(c):
    try:
        if not c:
            print(y)  # noqa: F821
        y = 1
    except UnboundLocalError:
        return "unbound"


def handler_name_is_deleted(c):
    error = None
    if c:
        try:
            raise KeyError
        except KeyError as error:
            print(repr(error))
    return error


def bound_only_in_dead_code(c):
    if c:
        return 0
        print = 1
    return print


@pytest.mark.parametrize("c", [0, 1])
@pytest.mark.parametrize(
    "fn", [one_branch, zero_trips, deleted, caught_by_the_user, handler_name_is_deleted, bound_only_in_dead_code]
)
def test_unbound_locals(agrees, fn, c):
    agrees(fn, c)


def test_closures_bind_late(agrees):
    def fn(xs):
        made = [lambda: x for x in xs]
        for y in xs:
            made += [lambda: y, lambda y=y: y, (y * k for k in [1]).__next__]
        return [each() for each in made]

    agrees(fn, [1, 2, 3])


def test_a_write_passes_through_a_function_that_does_not_name_it(agrees):
    def fn():
        count = 0

        def middle():
            if True:

                def inner():
                    nonlocal count
                    count += 1

                inner()

        middle()
        return count

    agrees(fn)


def test_generated_names_avoid_the_users(agrees):
    def fn(ops, result, item):
        for broke, loop_body in item:
            if broke:
                return ops, result, loop_body

    agrees(fn, 1, 2, [(0, 3), (1, 4)])


def test_scratch_variables_are_not_shared():
    def fn(xs):
        total = 0
        for i, x in enumerate(xs):
            if x:
                if i:
                    continue
                scratch = 1
            else:
                scratch = 2
            if (gap := x - scratch) > 0:
                total += gap + sum(x * k for k in range(i))
        return total

    code = converted(fn).__code__
    assert set(code.co_cellvars) == {"total"}, to_code(fn)


class Base:
    def value(self, n):
        return n


class Derived(Base):
    __step = 2

    def value(self, n):
        self.__seen = __total = 0
        for i in range(n):
            if i:
                __total += super().value(i) * self.__step
                self.__seen += 1
        return __total, vars(self), __class__, Derived


def test_super_and_private_names():
    assert converted(Derived.value)(Derived(), 3) == Derived().value(3)


def test_nested_definitions_keep_their_names_and_docstrings(agrees):
    def fn(c):
        """Outer."""
        if c:

            def inner(x=c and 2):
                """Inner."""
                if x:
                    return 1

            class Local:
                def get(self):
                    return c if c else 0

            return inner.__qualname__, inner.__doc__, inner(), Local.__qualname__, Local.get.__qualname__, Local().get()

    agrees(fn, 1)
    assert converted(fn).__doc__ == "Outer."
