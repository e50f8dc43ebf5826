import contextlib
import inspect
import subprocess
import sys

import pytest

from autoloop import operators
from autoloop.operators import converted


@contextlib.contextmanager
def backend(**rules):
    token = operators.backend.set(rules)
    try:
        yield
    finally:
        operators.backend.reset(token)


def write(target):
    target[1:2, 0] = 5


def test_an_overload_applies_to_subclasses_and_in_helpers():
    class Tape(list):
        pass

    class Longer(Tape):
        def record(self):
            write(self)

    overload = operators.set_item.register(Tape)(lambda tape, index, value: tape.append((index, value)))
    tape = Longer()
    converted(lambda: tape.record())()
    assert tape == [((slice(1, 2), 0), 5)]
    assert operators.set_item.overload_for(Longer) is overload
    assert operators.set_item.overload_for(list) is None


def test_an_overload_wins_over_the_backend_which_wins_over_python():
    class Table:
        pass

    @operators.get_item.register
    def _(table: Table, index):
        return "overload"

    with backend(get_item=lambda obj, index: "backend"):
        assert [operators.get_item(obj, 0) for obj in (Table(), [1])] == ["overload", "backend"]
        assert operators.get_item.plain([1], 0) == 1
        assert operators.not_(0) is True
    assert operators.get_item([1], 0) == 1


def test_call_passes_any_keyword_and_calls_what_has_no_source():
    assert operators.call(dict, fn=1, args=2) == {"fn": 1, "args": 2}
    assert operators.call(eval("lambda: 3")) == 3


def test_a_backend_is_told_about_handlers_managers_and_imports():
    def fn():
        from math import tau as turn

        try:
            with contextlib.nullcontext(turn) as value:
                return value
        except (KeyError, OSError):
            pass
        except:  # noqa: E722
            pass
        finally:
            pass

    seen = []
    with backend(
        imported=lambda value, module, name: f"{module}.{name}",
        catching=lambda types: contextlib.nullcontext(seen.append(types())),
        context=lambda manager: seen.append("with") or manager,
        cleaning_up=lambda: contextlib.nullcontext(seen.append("finally")),
    ):
        assert converted(fn)() == "math.tau"
    assert seen == [(KeyError, OSError, BaseException), "with", "finally"]


def test_a_block_and_its_operator_call_carry_the_statements_line():
    def fn(xs):
        for x in [
            *xs,
        ]:
            pass

    lines = []
    with backend(for_stmt=lambda _, body: lines.extend([body.__code__.co_firstlineno, inspect.stack(0)[2].lineno])):
        converted(fn)([])
    assert lines == [fn.__code__.co_firstlineno + 1] * 2


@pytest.mark.parametrize("flags, outcome", [([], 1), (["-O"], 0)])
def test_assert_honours_optimisation(flags, outcome):
    script = "import autoloop.operators as ops; ops.assert_stmt(lambda: False)"
    assert subprocess.run([sys.executable, *flags, "-c", script], capture_output=True).returncode == outcome
