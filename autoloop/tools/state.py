"""Letting a function run several times from the same start: copies of its arguments, and a record of its globals."""

from __future__ import annotations

import copy
import dis
import random
import types
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from autoloop.jit.function import unwrapped
from autoloop.library.python import numba_containers
from autoloop.library.random import states
from autoloop.source import is_user_code
from autoloop.source.compiling import walk_code
from autoloop.staging.state import anatomy, hidden_state, objects


def _reachable(root: Any, *, through_code: bool) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    pending = [root]
    while pending:
        value = unwrapped(pending.pop())
        if id(value) in seen or objects.is_value(value):
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, types.FunctionType):
            if through_code and is_user_code(value.__code__):
                pending += [variable.get() for variable in _variables(value)]
                pending += [value.__defaults__, value.__kwdefaults__]
        elif isinstance(value, type):
            if through_code and objects.package_of_class(value) is None:
                pending += [*vars(value).values(), *value.__bases__]
        elif numba_containers.is_typed(type(value)):
            pending.append(numba_containers.contents_of(value))
        elif (parts := anatomy.split(value)) is not None:
            pending += [*parts[1], type(value)]


def copied(value: Any) -> Any:
    """A deep copy in which arrays keep their strides and flags, and views still share their memory."""
    memo: dict[int, Any] = {}
    bases: dict[int, np.ndarray] = {}
    for each in _reachable(value, through_code=False):
        # Hidden state often cannot be copied, and need not be: a generator is put back, and the rest is refused.
        if numba_containers.is_typed(type(each)):
            memo[id(each)] = each.copy() if each._typed else type(each)()
            numba_containers.refill(memo[id(each)], copied(numba_containers.contents_of(each)))
        elif isinstance(each, (jax.Array, types.ModuleType)) or hidden_state.has_hidden_state(each):
            memo[id(each)] = each
        elif type(each) is np.ndarray and each.size and not each.dtype.hasobject:
            base = each.base if type(each.base) is np.ndarray and each.base.flags.forc else each
            if id(base) not in bases:
                bases[id(base)] = base.copy("K")
            twin = bases[id(base)].view()
            if base is not each:
                offset = each.ctypes.data - base.ctypes.data
                twin = np.ndarray(each.shape, each.dtype, twin.ravel("K"), offset, each.strides)
            twin.flags.writeable = each.flags.writeable
            memo[id(each)] = twin
    return copy.deepcopy(value, memo)


class _Variable:
    """A global, or a cell of a closure."""

    def __init__(self, name: str, home: dict[str, Any] | types.CellType) -> None:
        self.name, self.home = name, home

    def get(self) -> Any:
        if isinstance(self.home, dict):
            return self.home.get(self.name, objects.UNBOUND)
        try:
            return self.home.cell_contents
        except ValueError:
            return objects.UNBOUND

    def put(self, value: Any) -> None:
        if value is self.get():
            return
        if not isinstance(self.home, dict):
            if value is objects.UNBOUND:
                del self.home.cell_contents
            else:
                self.home.cell_contents = value
        elif value is objects.UNBOUND:
            del self.home[self.name]
        else:
            self.home[self.name] = value


def _variables(function: types.FunctionType) -> list[_Variable]:
    names = {
        step.argval for code in walk_code(function.__code__) for step in dis.get_instructions(code)
        if step.opname.endswith("_GLOBAL")
    }  # fmt: skip
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return [*(_Variable(name, function.__globals__) for name in sorted(names)), *(_Variable(*pair) for pair in cells)]


class Surroundings:
    """The globals and closure variables that a function and its helpers name, as they are now."""

    def __init__(self, function: Any, arguments: Any) -> None:
        functions = [
            each
            for each in _reachable((function, arguments), through_code=True)
            if isinstance(each, types.FunctionType) and is_user_code(each.__code__)
        ]
        self._bindings = [(variable, variable.get()) for each in functions for variable in _variables(each)]
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._typed: list[tuple[Any, Any]] = []
        self._containers: list[tuple[Any, Any, list[Any]]] = []
        for each in _reachable((function, functions), through_code=True):
            if isinstance(each, np.ndarray):
                if each.flags.writeable:
                    self._arrays.append((each, each.copy()))
            elif numba_containers.is_typed(type(each)):
                self._typed.append((each, numba_containers.contents_of(each)))
            elif not isinstance(each, types.FunctionType) and (parts := anatomy.split(each)) and parts[0].is_mutable:
                self._containers.append((each, parts[0], list(parts[1])))
        reached = _reachable((function, functions, arguments, np.random.random, random.random), through_code=True)
        owners = (getattr(each, "__self__", each) if callable(each) else each for each in reached)
        generators = (each for each in owners if type(each) in states.GENERATORS and states.sort_of(each))
        self._generators = [(each, states.parts_of(each)) for each in generators]

    def values(self) -> dict[str, Any]:
        """Copies of the data among them."""
        current = {variable.name: variable.get() for variable, _ in self._bindings}
        return {
            name: copied(value)
            for name, value in current.items()
            if value is not objects.UNBOUND
            and not callable(value)
            and not any(map(hidden_state.has_hidden_state, _reachable(value, through_code=False)))
        }

    def restore(self) -> None:
        for variable, value in self._bindings:
            variable.put(value)
        for array, contents in self._arrays:
            array[...] = contents
        for container, shape, fields in self._containers:
            shape.fill(container, fields)
        for real, held in self._typed:
            numba_containers.refill(real, held)
        for generator, parts in self._generators:
            states.restore(generator, parts)
