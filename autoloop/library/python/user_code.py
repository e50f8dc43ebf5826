"""Calling the user's own functions, generators and classes: they are converted on the way in."""

from __future__ import annotations

import collections
import dataclasses
import dis
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Sequence
from typing import Any

from autoloop.errors import AutoloopError
from autoloop.library import border, hidden_code, known
from autoloop.library.python import recursive_calls
from autoloop.library.python.attributes import class_attribute
from autoloop.library.python.rewritten import started
from autoloop.library.table import call, implements
from autoloop.operators import converted, pushing
from autoloop.source import generator_origin, is_user_code
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import blocks, branches, unfinished
from autoloop.staging.control.budget import call_depth, calls_made
from autoloop.staging.control.steps import Lazy
from autoloop.staging.state import holdings, objects, pytrees, surroundings
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import limits, places
from autoloop.tracing.context import current
from autoloop.tracing.places import Place
from autoloop.tracing.signals import Refusal, refuse
from autoloop.values.scalar import is_number


def is_generated(function: Any) -> bool:
    """Written by `dataclass` or `namedtuple`, and so without source or control flow of the user's."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_filename != "<string>":
        return False
    return code.co_name.startswith("__") or "_tuple_new" in code.co_names


def prepared(function: types.FunctionType) -> types.FunctionType:
    outside = surroundings.outside()
    try:
        if current().decisions.catches:
            return converted(outside.function(function), variant="catching")
        return converted(
            outside.function(function), variant="overloaded" if outside.unconverted.has_operators else "staged"
        )
    except AutoloopError as error:
        place = (
            Place(error.file, error.line, "")
            if error.file and error.line and not error.file.startswith("<string")
            else None
        )
        raise Refusal(error.cause, error.fix, place or places.here()) from None


def call_function(function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if is_generated(function):
        return function(*args, **kwargs)
    _trace, function = current(), prepared(function)
    calls_made.set(calls_made() + 1)
    if call_depth() >= limits.CALL_DEPTH or calls_made() > limits.CALLS_IN_ALL:
        passed = (
            f"nest more than {limits.CALL_DEPTH} deep"
            if call_depth() >= limits.CALL_DEPTH
            else f"number over {limits.CALLS_IN_ALL}"
        )
        refuse(
            f"The calls {passed}, as they do if the data decides when a recursion ends. {blocks.RECURSION_NEEDS}",
            blocks.RECURSION_FIX,
        )
    if function.__code__.co_flags & inspect.CO_GENERATOR:
        return _generator(function, args, kwargs)
    with call_depth.replaced(call_depth() + 1):
        return recursive_calls.call(function, args, kwargs)


def _generator(function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Lazy:
    origin = generator_origin(function.__code__)
    # A loop's body runs inside the twin, where a handler of the generator's would catch the body's exceptions.
    twin = None if origin is None or has_handler(origin) else pushing(function)
    function(*args, **kwargs).close()  # Wrong arguments raise now, as in Python.
    return started(unfinished.watched(function), twin, args, kwargs)


def has_handler(code: types.CodeType) -> bool:
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    bare = any(pair == ("PUSH_EXC_INFO", "POP_TOP") for pair in itertools.pairwise(names))
    return bare or "CHECK_EXC_MATCH" in names


def instantiate(cls: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if hidden_code.is_linen(cls) or pytrees.is_changed_by_its_library(cls):
        surroundings.outside().unconverted.watch(inspect.unwrap(cls.__init__), cls)  # type: ignore[misc]
        return border.call(cls, args, kwargs)
    if not (objects.keeps_state_in_attributes(cls) or issubclass(cls, tuple)):
        return known.adopted(cls(*args, **kwargs))
    surroundings.outside().watch_members(cls)
    surroundings.outside().unconverted.watch_class(cls)
    if type(cls).__call__ is not type.__call__:
        # A metaclass calls these itself.
        for name in ("__init__", "__post_init__"):
            surroundings.outside().unconverted.watch(inspect.unwrap(getattr(cls, name, len)), cls)
        return _with_fields_adopted(cls(*args, **kwargs))
    new = cls.__new__
    create = functools.partial(call, new) if isinstance(new, types.FunctionType) else new
    instance = object.__new__(cls) if new is object.__new__ else create(cls, *args, **kwargs)
    init = class_attribute(cls, "__init__")
    if not isinstance(instance, cls) or (init is object.__init__ and new is not object.__new__):
        return instance
    if is_generated(init) and dataclasses.is_dataclass(cls):
        return _initialise_dataclass(instance, args, kwargs)
    call(init, instance, *args, **kwargs)
    return instance


def _initialise_dataclass(instance: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Its generated `__init__` would call the default factories and `__post_init__` unconverted."""
    cls = type(instance)

    def post_init(*values: Any) -> None:
        del vars(instance)["__post_init__"]
        call(class_attribute(cls, "__post_init__"), _with_fields_adopted(instance), *values)

    if hasattr(cls, "__post_init__") and hasattr(instance, "__dict__"):
        vars(instance)["__post_init__"] = post_init
    for field in dataclasses.fields(cls):
        position = list(inspect.signature(cls).parameters).index(field.name) if field.init else -1
        if field.default_factory is not dataclasses.MISSING and position >= len(args) and field.name not in kwargs:
            kwargs = {**kwargs, field.name: call(field.default_factory)}
    cls.__init__(instance, *args, **kwargs)  # type: ignore[misc]
    return _with_fields_adopted(instance)


def _with_fields_adopted(instance: Any) -> Any:
    if objects.is_mutable(instance):
        holdings.refill(instance, {name: known.adopted(value) for name, value in holdings.contents(instance).items()})
    return instance


@implements(dataclasses.replace, always=True)
def _replace(instance: Any, /, **changes: Any) -> Any:
    kept = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.init}
    return call(type(instance), **{**kept, **changes})


_REFLECTIONS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def arithmetic(name: str, *operands: Any) -> Any:
    """`operator.<name>(*operands)`, with the methods that the user wrote for it converted."""
    for k, value in enumerate(operands):
        if isinstance(value, Choice) and any(map(_may_have_operators, value.alternatives)):
            return branches.for_each(value, functools.partial(_with_operand, name, operands, k))
    if (
        name == "iadd"
        and isinstance(operands[0], (list, collections.deque))
        and isinstance(operands[1], (Row, objects.StandIn))
    ):
        call(operands[0].extend, operands[1])
        return operands[0]
    plain = name[1:] if name[0] == "i" and name != "invert" else name
    attempts = [(each, operands) for each in dict.fromkeys((name, plain))]
    if len(operands) == 2:
        reflected = (_REFLECTIONS.get(plain, f"r{plain}"), operands[::-1])
        goes_first = type(operands[1]) is not type(operands[0]) and isinstance(operands[1], type(operands[0]))
        attempts.insert(len(attempts) - goes_first, reflected)
    for method_name, (first, *rest) in attempts:
        method = getattr(type(first), f"__{method_name}__", None)
        if isinstance(method, types.FunctionType) and is_user_code(method.__code__):
            outcome = call(class_attribute(type(first), f"__{method_name}__"), first, *rest)
            if outcome is not NotImplemented:
                return outcome
        elif method is not None and not is_number(first):
            break
    if any(objects.is_librarys_pytree(type(each)) for each in operands):
        return border.call(getattr(operator, f"__{name}__"), operands, {})
    return getattr(operator, f"__{name}__")(*operands)


def _may_have_operators(value: object) -> bool:
    return objects.is_mutable(value) or isinstance(value, Row)


def _with_operand(name: str, operands: Sequence[Any], k: int, operand: Any) -> Any:
    return arithmetic(name, *operands[:k], operand, *operands[k + 1 :])
