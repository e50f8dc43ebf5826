"""How a trace reads what lies outside the call: globals, closures, and the attributes of classes and modules."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from autoloop.jit import roots
from autoloop.jit.copies import Copier, Copy
from autoloop.jit.inputs import Spec, Walk
from autoloop.jit.unconverted import Unconverted, is_user_module
from autoloop.staging.state import ambient, hidden_state, holdings, objects, surroundings
from autoloop.staging.state.hidden_state import Opaque
from autoloop.staging.state.objects import UNBOUND, Namespace
from autoloop.tracing.context import current
from autoloop.tracing.signals import Restart
from autoloop.values.traced import Kind

CALL_TOKEN = -1
"""In place of a leaf's position: the number by which host calls find the call that they belong to."""


class Outside:
    """`assumed_numpy` says that the trace must start over if the function turns out to compute with JAX.

    `shared` is what every block can reach, and `functions` has the original of each function's stand-in.
    """

    def __init__(
        self,
        walk: Walk,
        static: frozenset[Hashable],
        tracer_kind: Kind,
        *,
        assumed_numpy: bool,
        has_operators: bool,
    ) -> None:
        self.walk, self.assumed_numpy = walk, assumed_numpy
        self.roots: list[roots.Root] = []
        self.copier = Copier(walk, tracer_kind, static, self.namespace)
        self.unconverted = Unconverted(self.roots, has_operators)
        self.shared: list[Any] = []
        self.functions: dict[int, types.FunctionType] = {}
        self.token: Any = None
        self._namespaces: dict[int, Namespace] = {}
        self._read: dict[Hashable, Any] = {}
        self._classes: set[type] = set()
        self._unwatched = {read: repr(read()) for read in ambient.READERS}
        self.streams: dict[str, object] = {"stdout": sys.stdout, "stderr": sys.stderr}
        self.first_decimal_context = ambient.decimal_context()

    def forbid_repeating(self) -> None:
        """The program has effects, so it cannot be a hopeful one."""
        if (decisions := current().decisions).hopeful:
            decisions.hopeful = False
            raise Restart

    def call_token(self) -> Any:
        self.forbid_repeating()
        if self.token is None:
            self.token = self.copier.parameter(CALL_TOKEN, (), np.dtype(np.int32))
        return self.token

    def copy_all(self, described: Sequence[tuple[Spec, Hashable, str]]) -> list[Any]:
        if any(ambient.holds_decimal(spec) for spec, _, _ in described):
            self.watch_setting(ambient.decimal_context)
        made = [self.copier.copy(*each) for each in described]
        while self.copier.classes:
            self.watch_members(cls := self.copier.classes.pop())
            self.unconverted.watch_class(cls)
        return made

    def watch_members(self, cls: type) -> None:
        """What a class lacks decides a trace too."""
        for base in cls.__mro__:
            if base not in self._classes and objects.package_of_class(base) is None:
                self._classes.add(base)
                self.roots.append(roots.of_class(base))

    def watch_setting(self, read: ambient.Reader) -> None:
        """As the caller had it, though the function may have changed it since."""
        if read in self._unwatched:
            self.roots.append(roots.of_setting(read, self._unwatched.pop(read)))

    def read(self, key: Hashable, name: str, get: Callable[[Walk], Any], *, is_input: bool = False) -> Any:
        """The stand-in for what `get` gives. Numbers in it are constants, unless the function assigns to them."""
        if key not in self._read:
            is_input = is_input or key in current().decisions.assigned_inputs
            trace = current()
            had_packs, self.walk.has_packs = self.walk.has_packs, False
            root = roots.described(
                name, get, self.walk, static=not is_input, packs=trace.crops and trace.decisions.packs
            )
            trace.uses.packs |= self.walk.has_packs
            self.walk.has_packs |= had_packs
            self.roots.append(root)
            made = self._read[key] = self.copy_all([(root.spec, key, name)])[0]
            if root.spec[0] == "function":
                self.functions[id(made)] = get(self.walk)
                if root.value is self.functions[id(made)]:
                    self.roots.append(roots.of_function(root.value))
            if root.spec[0] != "same":
                self.share(made)
        return self._read[key]

    def share(self, value: Any) -> None:
        self.shared.append(value)
        for journal in surroundings.open_journals():
            journal.add([value])

    def is_given(self, value: object) -> bool:
        return id(value) in self.copier.copies

    def at_top(self) -> contextlib.AbstractContextManager[None]:
        return self.copier.at_top()

    def original_of(self, value: object) -> Any:
        """The caller's own object, which from now on every call must be given."""
        if (copy := self.copier.copies.get(id(value))) is None or copy.position < 0:
            return None
        position, real = copy.position, self.walk.originals[copy.position]
        self.roots.append(roots.of_original(position, real))
        return real

    def namespace(self, real: dict[str, Any]) -> Namespace:
        def read(name: str) -> Any:
            return self.read((id(real), name), name, lambda walk: real.get(name, UNBOUND))

        if isinstance(real, Namespace):
            return real
        if id(real) not in self._namespaces:
            made = self._namespaces[id(real)] = Namespace(real, read)
            self.copier.copies[id(made)] = Copy(made, -1, holdings.contents(made), None)
            self.share(made)
        return self._namespaces[id(real)]

    def function(self, function: types.FunctionType) -> types.FunctionType:
        if isinstance(function.__globals__, Namespace):
            return function
        return self.read(("function", id(function)), function.__name__, lambda walk: function)

    def class_attribute(self, cls: type, name: str) -> Any:
        def get(walk: Walk) -> Any:
            for base in cls.__mro__:
                if name in base.__dict__:
                    return base.__dict__[name]
            return UNBOUND

        found = get(self.walk)
        is_descriptor = hasattr(type(found), "__get__") and not (callable(found) or objects.is_mutable(found))
        return found if is_descriptor else self.read(("class", id(cls), name), f"{cls.__name__}.{name}", get)

    def module_attribute(self, module: types.ModuleType, name: str) -> Any:
        if is_user_module(module):
            value = self.namespace(vars(module)).lookup(name)
            return getattr(module, name) if value is UNBOUND else value
        value = getattr(module, name)
        has_state = objects.is_mutable(value) or hidden_state.has_hidden_state(value)
        if not has_state or value is sys.stdout or value is sys.stderr:
            return value
        return self.read(("module", id(module), name), f"{module.__name__}.{name}", lambda walk: getattr(module, name))

    def attribute(self, value: object, name: str) -> Any:
        """Of a function, or of an object that we cannot copy."""
        if id(value) in self.copier.encoded:
            at = self.copier.encoded[id(value)]
            return self.read(("attribute", at, name), name, lambda walk: getattr(walk.originals[at][0], name))
        position = self.copier.copies[id(value)].position if isinstance(value, Opaque) else None
        real = None if isinstance(value, Opaque) else self.functions.get(id(value), value)

        def get(walk: Walk) -> Any:
            return getattr(real if position is None else walk.originals[position], name, UNBOUND)

        if (found := self.read(("attribute", position, id(real), name), name, get)) is UNBOUND:
            raise AttributeError(f"the object has no attribute '{name}'")
        return found
