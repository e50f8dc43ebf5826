"""What the operators of control flow mean under trace."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from autoloop import operators
from autoloop.library.python import attributes, user_code
from autoloop.library.table import call
from autoloop.source import generator_origin
from autoloop.staging.containers import lists
from autoloop.staging.control import blocks, branches, effects
from autoloop.staging.control.catching import try_stmt
from autoloop.staging.control.steps import Lazy, Steps, pull, source_of
from autoloop.staging.control.truth import truth
from autoloop.staging.state import hidden_state, objects
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import has_rows
from autoloop.tracing import failures
from autoloop.tracing.context import current, pushed
from autoloop.tracing.failures import Handler
from autoloop.values import integers
from autoloop.values.checks import raise_when
from autoloop.values.forms import Form
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar

Thunk = Callable[[], Any]


def _nothing() -> None:
    return None


def if_exp(test: Any, then: Thunk, otherwise: Thunk | None = None) -> Any:
    condition = truth(test)
    if isinstance(condition, Scalar):
        current().note("compiled branch")
    else:
        current().note("plain Python", "Its test is known when compiling.")
    return branches.cond(condition, then, otherwise or _nothing)


def _short_circuit(goes_on: bool, left: Any, right: Thunk) -> Any:
    condition = truth(left)
    if not isinstance(condition, Scalar):
        return right() if condition == goes_on else left
    facts = _Facts(condition.implies[goes_on])

    def second() -> Any:
        value = right()
        facts.forms += value.implies[goes_on] if isinstance(value, Scalar) else ()
        return value

    result = branches.cond(condition, *((second, lambda: left) if goes_on else (lambda: left, second)))
    if isinstance(result, Scalar) and result.letter == "b" and result is not left:
        plain = Scalar(result.raw, result.kind, result.origins)
        plain.implies = ((), facts.forms) if goes_on else (facts.forms, ())
        return Mixed(plain, result.tag, result.cases) if isinstance(result, Mixed) else plain
    return result


class _Facts:
    """What both operands imply. The journal cannot see into this, so it is not carried out of the branch."""

    def __init__(self, forms: tuple[Form, ...]) -> None:
        self.forms = forms


def and_(left: Any, right: Thunk) -> Any:
    return _short_circuit(True, left, right)


def or_(left: Any, right: Thunk) -> Any:
    return _short_circuit(False, left, right)


def not_(value: Any) -> Any:
    return integers.negate(truth(value))


def assert_stmt(test: Thunk, message: Thunk | None = None) -> None:
    def fail() -> None:
        raise AssertionError(*([message()] if message else ()))

    if __debug__ and current().checks:
        branches.cond(not_(test()), fail, _nothing)


def bound(read: Thunk, name: str) -> Any:
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    return branches.bound(operators.bound.plain(read, name), UnboundLocalError, message)


def iterate(iterable: object) -> Iterator[Any]:
    if isinstance(iterable, Lazy) and iterable.native is None and iterable.filters:
        return iter(lists.items(call(list, iterable)))
    return pull(source_of(iterable))


def _is_short_list(value: object) -> bool:
    return type(value) is list and len(value) < 9 and not has_rows(value)


def unpack(value: object, count: int, star: int | None = None) -> Any:
    if isinstance(value, Choice):
        plain = all(isinstance(each, tuple) or _is_short_list(each) for each in value.alternatives)
        return branches.for_each(value, lambda each: tuple(unpack(each, count, star)), pure=plain)
    if type(value) is not tuple:
        source = source_of(value)
        if star is None and isinstance(source, Steps) and isinstance(length := source.length(), Scalar):
            raise_when(
                integers.negate(integers.equal(length, count)),
                ValueError,
                f"expected {count} values to unpack, got {{}}",
                length,
            )
            return [source.at(k) for k in range(count)]
        value = pull(source)
    return operators.unpack.plain(value, count, star)


def imported(value: Any, module: str, name: str) -> Any:
    return attributes.get_attr(sys.modules[module], name) if module in sys.modules else value


@contextlib.contextmanager
def catching(kinds: Thunk) -> Iterator[None]:
    try:
        with pushed(failures.handlers(), Handler(kinds, current().tick())):
            yield
    except Exception as error:
        blocks.doubt(error)
        raise


def cleaning_up() -> contextlib.AbstractContextManager[None]:
    return pushed(effects.cleanups(), current().tick())


class Context:
    """A `with` statement's manager, whose own methods are converted."""

    def __init__(self, manager: object) -> None:
        if isinstance(manager, (Choice, hidden_state.Opaque)):
            manager.constant("to choose a context manager")
        if not hasattr(type(manager), "__enter__"):
            raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
        if hidden_state.has_hidden_state(manager):
            hidden_state.touch(manager)
        self.manager = manager
        self.swallowed = swallowed = _swallows(manager)
        is_setting = objects.package_of_class(type(manager)) in ("numpy", "warnings", *objects.JAX_PACKAGES)
        self.handler: Any = contextlib.nullcontext() if is_setting else catching(lambda: swallowed)

    def _run(self, name: str, *args: Any) -> Any:
        cls = type(self.manager)
        if objects.package_of_class(cls) is None:
            return call(attributes.class_attribute(cls, name), self.manager, *args)
        return getattr(self.manager, name)(*args)

    def reaches(self) -> tuple[Any, ...]:
        return (self.manager,)

    def __enter__(self) -> Any:
        value = self._run("__enter__")
        self.handler.__enter__()
        return value

    def __exit__(self, kind: Any, error: object, traceback: Any) -> Any:
        self.handler.__exit__(None, None, None)
        if error is not None and not isinstance(error, Exception):
            if objects.package_of_class(type(self.manager)) not in (None, "contextlib"):
                self._run("__exit__", kind, error, traceback)
            return False
        if error is not None and self.swallowed:
            blocks.doubt(error)
        with cleaning_up():
            return self._run("__exit__", kind, error, traceback)


def with_stmt(manager: object, body: Callable[[Any], None]) -> None:
    """One that an error from the data can leave, unless the manager has a state that cannot be seen."""
    context = Context(manager)
    if not (objects.is_mutable(manager) or isinstance(manager, contextlib.suppress)):
        with context as value:
            body(value)
        return

    def leave(throw: Thunk) -> None:
        with cleaning_up():
            try:
                throw()
            except Exception as error:
                is_swallowed = truth(context._run("__exit__", type(error), error, error.__traceback__))
                branches.cond(is_swallowed, _nothing, functools.partial(blocks.rethrow, error))
            else:
                context._run("__exit__", None, None, None)

    try_stmt(functools.partial(body, context._run("__enter__")), leave, lambda: context.swallowed)


def _swallows(manager: Any) -> tuple[type[BaseException], ...]:
    """The exceptions that leaving the manager might catch."""
    if isinstance(manager, contextlib.suppress):
        return vars(manager)["_exceptions"]
    if isinstance(generator := getattr(manager, "gen", None), types.GeneratorType):
        origin = generator_origin(generator.gi_code) or generator.gi_code
        return (Exception,) if user_code.has_handler(origin) else ()
    if objects.package_of_class(type(manager)) is not None:
        return ()
    instructions = list(dis.get_instructions(type(manager).__exit__))
    returned = [
        now if now.opname == "RETURN_CONST" else before
        for before, now in itertools.pairwise(instructions)
        if now.opname.startswith("RETURN_")
    ]
    return () if all(each.opname.endswith("_CONST") and not each.argval for each in returned) else (Exception,)
