"""`value.name`, read, assigned and deleted. Properties are converted, and what lives outside the call is watched."""

from __future__ import annotations

import enum
import functools
import logging
import types
from typing import Any, NamedTuple

import jax
import numpy as np

from autoloop.library import border, known
from autoloop.library.arrays import array_methods, records, sparse
from autoloop.library.python import new_tables, packed, strings, text
from autoloop.library.python.comparisons import is_not
from autoloop.library.table import call, implements
from autoloop.source import is_user_code
from autoloop.staging.containers import encoded, handles
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.handles import Handle, Member
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.control.steps import Range
from autoloop.staging.state import anatomy, hidden_state, holdings, objects, surroundings
from autoloop.staging.state.objects import UNBOUND
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.text import Text
from autoloop.tracing.signals import refuse
from autoloop.values.array import Array, adopt
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced

_MISSING: Any = object()
_ABSENT = object()


class Super(NamedTuple):
    """`super(cls, instance)`."""

    cls: type
    instance: Any


implements(super, always=True, takes_choices=True)(Super)


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """What the class or a base holds under `name`, unbound. One that the user wrote is an input of the call."""
    bases = cls.__mro__ if after is None else cls.__mro__[cls.__mro__.index(after) + 1 :]
    owner = next((base for base in bases if name in vars(base)), None)
    outside = surroundings.outside()
    outside.watch_members(cls)
    if owner is None:
        return UNBOUND
    if objects.package_of_class(owner) is not None or hasattr(type(vars(owner)[name]), "__set__"):
        return vars(owner)[name]
    return outside.class_attribute(owner if after else cls, name)


def _described(found: Any, instance: Any, cls: type) -> Any:
    """What reading a class's attribute gives."""
    if isinstance(found, (staticmethod, classmethod)):
        return found.__func__ if isinstance(found, staticmethod) else types.MethodType(found.__func__, cls)
    if instance is _MISSING or isinstance(found, Traced) or not hasattr(type(found), "__get__"):
        return found
    if isinstance(found, property):
        return call(found.fget, instance) if found.fget else found.__get__(instance)
    if isinstance(found, functools.cached_property):
        set_attr(instance, found.attrname or "", value := call(found.func, instance))
        return value
    if isinstance(found, types.MemberDescriptorType) or not callable(found):
        return (
            call(type(found).__get__, found, instance, cls)
            if objects.is_mutable(found)
            else found.__get__(instance, cls)
        )
    return types.MethodType(found, instance)


def get_attr(value: object, name: str) -> Any:
    if isinstance(value, (np.ndarray, jax.Array)):
        value = adopt(value)
    if isinstance(value, Mixed):
        return _of_mixed(value, name)
    if isinstance(value, (Array, Scalar)) and name in ("astype", "view") and value.kind is Kind.NUMPY:
        return functools.partial(_recast, name, value)
    if isinstance(value, (Array, Scalar)):
        return array_methods.get(value, name)
    if isinstance(value, Traced):
        return _of_traced(value, name)
    if isinstance(value, BaseException) and name == "__cause__":
        return holdings.contents(value)[name]
    if isinstance(value, Super):
        return _of_super(value, name)
    cls, outside = type(value), surroundings.outside()
    if isinstance(value, type):
        return _of_class(value, name)
    if isinstance(value, types.ModuleType):
        return outside.module_attribute(value, name)
    if objects.package_of_class(cls) is None and not objects.is_value(value):
        return _of_instance(value, name)
    if isinstance(value, enum.Enum) and objects.package_of_class(cls) is None:
        return _of_member(value, name)
    if _has_own_attributes(value, name) or (isinstance(value, logging.Logger) and not hasattr(cls, name)):
        return outside.attribute(value, name)
    if objects.is_librarys_pytree(cls) and isinstance(getattr(cls, name, None), property):
        return border.call(getattr, (value, name), {})
    found = getattr(value, name)
    if objects.is_mutable(value):
        return branches.bound(found, AttributeError, f"'{cls.__name__}' object has no attribute '{name}'")
    return known.adopted(found) if isinstance(found, (np.ndarray, jax.Array)) else found


def _recast(name: str, value: Array | Scalar, /, *args: Any, **kwargs: Any) -> Any:
    is_named = bool(args) and isinstance(args[0], (str, np.dtype)) and encoded.is_encodable(np.dtype(args[0]))
    method = functools.partial(getattr(records, name), value) if is_named else array_methods.get(value, name)
    return call(method, *args, **kwargs)


def _has_own_attributes(value: object, name: str) -> bool:
    """Whether it is a function of the caller's. The stand-in for one that is no global has a copy of them."""
    if isinstance(value, types.FunctionType) and isinstance(value.__globals__, objects.Namespace):
        return id(value) in surroundings.outside().functions and not name.startswith("__")
    is_function = callable(value) and not anatomy.split(value) and not objects.is_value(value)
    is_own = not name.startswith("__") and not hasattr(type(value), name) and hasattr(value, "__dict__")
    return is_own and (is_function or isinstance(value, types.FunctionType))


def _of_member(member: enum.Enum, name: str) -> Any:
    """A member of an enum is a constant, but its attributes can change."""
    found = class_attribute(type(member), name)
    if isinstance(method := getattr(found, "fget", found), types.FunctionType) and is_user_code(method.__code__):
        return _described(found, member, type(member))
    if name in ("name", "value") and objects.is_value(getattr(member, name)):
        return getattr(member, name)
    return getattr(member, name) if callable(found) else surroundings.outside().attribute(member, name)


def _of_mixed(value: Mixed, name: str) -> Any:
    def method(*args: Any, **kwargs: Any) -> Any:
        return value.rules.by_type(lambda case: call(get_attr(case, name), *args, **kwargs), value)

    if any(callable(getattr(call(type, case), name, None)) for case in value.cases):
        return method
    return value.rules.by_type(lambda case: get_attr(case, name), value)


def _of_super(value: Super, name: str) -> Any:
    cls = value.instance if isinstance(value.instance, type) else call(type, value.instance)
    found = class_attribute(cls, name, value.cls)
    if found is UNBOUND:
        raise AttributeError(f"'super' object has no attribute '{name}'")
    return _described(found, _MISSING if cls is value.instance else value.instance, cls)


def _of_class(cls: type, name: str) -> Any:
    found = class_attribute(cls, name) if objects.package_of_class(cls) is None else UNBOUND
    is_pythons = issubclass(cls, enum.Enum) or (name.startswith("__") and not callable(found))
    return getattr(cls, name) if found is UNBOUND or is_pythons else _described(found, _MISSING, cls)


def _of_instance(value: object, name: str) -> Any:
    cls = type(value)
    missing = f"'{cls.__name__}' object has no attribute '{name}'"
    if isinstance(cls.__getattribute__, types.FunctionType) and is_user_code(cls.__getattribute__.__code__):
        return call(cls.__getattribute__, value, name)
    own = getattr(value, "__dict__", {}).get(name, UNBOUND)
    overrides = hasattr(type(getattr(cls, name, None)), "__set__")
    if own is not UNBOUND and not overrides:
        return branches.bound(own, AttributeError, missing)
    if (found := class_attribute(cls, name)) is not UNBOUND:
        return branches.bound(_described(found, value, cls), AttributeError, missing)
    if (fallback := class_attribute(cls, "__getattr__")) is not UNBOUND:
        return call(fallback, value, name)
    raise AttributeError(missing)


def _of_packed_object(value: Member, name: str) -> Any:
    if name in value.store.fields:
        return handles.read(value.store.fields[name], value.at)
    found = UNBOUND if name.startswith("__") else class_attribute(value.python_type, name)
    if found is UNBOUND or isinstance(found, types.MemberDescriptorType):
        value.constant(f"for its `{name}`")
    return _described(found, value, value.python_type)


def _of_traced(value: Traced, name: str) -> Any:
    if isinstance(value, Encoded):
        return records.get_attr(value, name)
    if isinstance(value, (Member, Row)):
        return _of_packed_object(value, name) if isinstance(value, Member) else packed.method_of_row(value, name)
    if isinstance(value, Spelled) and callable(getattr(value.python_type, name, None)) and name[0] != "_":
        return functools.partial(strings.method, name, value)
    if isinstance(value, Text) and name in text.TEXT_METHODS:
        return functools.partial(text.method, name, value)
    if name == "dot" and sparse.is_csr(value):
        return functools.partial(sparse.product, value)
    if isinstance(value, Range) and name in ("start", "stop", "step"):
        return getattr(value, name)
    if isinstance(value, hidden_state.Opaque) and not callable(getattr(value.python_type, name, None)):
        return surroundings.outside().attribute(value, name)
    if not isinstance(value, Choice):
        return getattr(value.constant(f"for its `{name}`"), name)
    value = branches.bound(value)
    return _of_choice(value, name) if isinstance(value, Choice) else get_attr(value, name)


def _of_choice(value: Choice, name: str) -> Any:
    kinds = {type(each) for each in value.alternatives}
    shared = getattr(kinds.pop(), name, None) if len(kinds) == 1 else None
    stored = all(
        not isinstance(holdings.contents(each).get(name, value), Choice)
        for each in value.alternatives
        if objects.is_mutable(each)
    )
    cls = type(value.alternatives[0])
    if objects.keeps_state_in_attributes(cls) and (callable(shared) or isinstance(shared, property)) and not stored:
        # One class, so one trace of the method serves every alternative.
        return _described(class_attribute(cls, name), value, cls)
    if name == "keys" and cls is dict and shared and len({tuple(each) for each in value.alternatives}) == 1:
        return value.alternatives[0].keys
    if any(callable(getattr(call(type, each), name, None)) for each in value.alternatives):
        return functools.partial(_method_of_choice, value, name)
    pure = stored and not any(
        isinstance(getattr(type(each), name, None), property) and objects.is_mutable(each)
        for each in value.alternatives
    )
    return branches.for_each(value, lambda each: get_attr(each, name), pure=pure)


def _method_of_choice(value: Choice, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in ("append", "extend", "insert", "pop", "remove"):
        new_tables.note_growth(value)
    return branches.for_each(value, lambda each: call(get_attr(each, name), *args, **kwargs))


def set_attr(value: Any, name: str, new: Any) -> None:
    outside = surroundings.outside()
    if isinstance(value, Choice):
        branches.for_each(value, lambda each: set_attr(each, name, new))
    elif isinstance(value, (Array, Scalar)):
        array_methods.set_attribute(value, name, new)
    elif isinstance(value, Encoded) and records.is_attribute(value, name):
        records.set_item(value, name, new)
    elif isinstance(value, Handle):
        packed.set_attr(value, name, new)
    elif isinstance(value, types.ModuleType) and is_user_code(getattr(value, "__file__", None) or "<module>"):
        outside.namespace(vars(value))[name] = new
    elif objects.is_mutable(value):
        _set_on_instance(value, name, new)
    else:
        _check_assignable(value)
        is_number = isinstance(new, Scalar) and hidden_state.has_hidden_state(value)
        setattr(value, name, new.constant(f"as the `{name}` of a {type(value).__name__}") if is_number else new)


def _set_on_instance(value: object, name: str, new: Any) -> None:
    cls = type(value)
    found, hook = getattr(cls, name, None), cls.__setattr__
    if isinstance(hook, types.FunctionType) and not hook.__code__.co_filename.startswith("<string>"):
        call(hook, value, name, new)
    elif isinstance(found, property) and found.fset:
        call(found.fset, value, new)
    else:
        setattr(value, name, new)


def _check_assignable(value: object) -> None:
    if isinstance(value, Traced):
        value.constant("as the object of an assignment")
    if isinstance(value, (type, types.ModuleType)) or callable(value):
        refuse(
            f"This assigns to an attribute of a {type(value).__name__}.",
            "Keep the state in an object, a dict or a global.",
        )
    if hidden_state.has_hidden_state(value):
        hidden_state.touch(value)


def del_attr(value: Any, name: str) -> None:
    if not objects.is_mutable(value):
        _check_assignable(value)
    delattr(value, name)


@implements(getattr, always=True)
def _getattr(value: object, name: str, default: Any = _MISSING) -> Any:
    own = holdings.contents(value).get(name) if objects.keeps_state_in_attributes(type(value)) else None
    if default is not _MISSING and isinstance(own, Choice):
        return branches.or_default(own, lambda: default)
    try:
        return get_attr(value, name)
    except AttributeError:
        if default is _MISSING:
            raise
        return default


@implements(hasattr, always=True)
def _hasattr(value: object, name: str) -> Any:
    if isinstance(value, Traced):
        is_field = isinstance(value, Member) and name in value.store.fields
        if isinstance(value, Member) and not is_field:
            value.constant("by `hasattr`")
        return is_field or hasattr(value.python_type, name)
    return is_not(_getattr(value, name, _ABSENT), _ABSENT)


implements(setattr, always=True, takes_choices=True)(set_attr)
implements(delattr, always=True)(del_attr)
