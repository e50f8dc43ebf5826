"""What all traced values share: Python's operators, NumPy's protocols, and no silent way to become a constant."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np

from autoloop.tracing.context import active
from autoloop.tracing.origins import NONE, Origins
from autoloop.tracing.signals import need_constant


class Kind(enum.IntEnum):
    """Whose rules a value follows. Mixing two kinds gives the greater."""

    PYTHON = 0
    NUMPY = 1
    UNKNOWN = 2
    JAX = 3


class Rules(Protocol):
    """The meaning of operations on traced values, which the library layer supplies."""

    def operate(self, name: str, *operands: Any) -> Any: ...
    def operate_in_place(self, name: str, target: Any, operand: Any) -> Any: ...
    def ufunc(self, ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any: ...
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def get_attr(self, value: Any, name: str) -> Any: ...
    def get_item(self, value: Any, index: Any) -> Any: ...
    def set_item(self, value: Any, index: Any, item: Any) -> None: ...
    def iterate(self, value: Any) -> Any: ...
    def for_each(self, choice: Any, action: Callable[[Any], Any]) -> Any: ...
    def by_type(self, action: Callable[..., Any], *values: Any) -> Any: ...
    def rows_as_arrays(self, rows: Any, dtype: Any) -> Any: ...


class Traced:
    """A value that is known only at run time."""

    rules: ClassVar[Rules]

    @property
    def origins(self) -> Origins:
        raise NotImplementedError

    def parts(self) -> tuple[Any, ...]:
        """The values and objects that this one refers to."""
        return ()

    def constant(self, use: str, fix: str = "") -> Any:
        """The plain Python or NumPy value, for a `use` that needs it while tracing."""
        need_constant(self.origins, use, fix)

    def __bool__(self) -> bool:
        fix = "Move the test into a plain function or method, which autoloop converts."
        return bool(self.constant("as a condition in code that is not converted", fix))

    def __index__(self) -> int:
        return self.constant("as a size, or as an index that must be known when compiling").__index__()

    def __int__(self) -> int:
        return int(self.constant("as a Python int by code that is not converted"))

    def __float__(self) -> float:
        return float(self.constant("as a Python float by code that is not converted"))

    def __complex__(self) -> complex:
        return complex(self.constant("as a Python complex by code that is not converted"))

    def __hash__(self) -> int:
        return hash(self.constant("as a dict key or set member", "Use an array indexed by the value instead."))

    def __str__(self) -> str:
        return str(self.constant("as text by code that is not converted"))

    def __format__(self, spec: str) -> str:
        return format(self.constant("as text by code that is not converted"), spec)

    def __repr__(self) -> str:
        if active.get() is None:
            return f"<traced {type(self).__name__.lower()}>"
        return repr(self.constant("as text by code that is not converted"))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.constant("by `pickle` or `copy` in code that is not converted").__reduce_ex__(protocol)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.constant("as a NumPy array by code that is not converted"), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self.rules.ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.rules.call(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.rules.get_attr(self, name)

    # Filled in below; declared for the type checker.
    __add__: Callable[..., Any]
    __sub__: Callable[..., Any]
    __mul__: Callable[..., Any]
    __truediv__: Callable[..., Any]
    __floordiv__: Callable[..., Any]
    __mod__: Callable[..., Any]
    __pow__: Callable[..., Any]
    __radd__: Callable[..., Any]
    __rsub__: Callable[..., Any]
    __rmul__: Callable[..., Any]
    __lt__: Callable[..., Any]
    __le__: Callable[..., Any]
    __gt__: Callable[..., Any]
    __ge__: Callable[..., Any]
    __pos__: Callable[..., Any]
    __neg__: Callable[..., Any]
    __abs__: Callable[..., Any]
    __invert__: Callable[..., Any]


class Subscriptable(Traced):
    def __getitem__(self, index: Any) -> Any:
        return self.rules.get_item(self, index)

    def __setitem__(self, index: Any, item: Any) -> None:
        self.rules.set_item(self, index, item)

    def __iter__(self) -> Any:
        return iter(self.rules.iterate(self))

    def __len__(self) -> int:
        return self.rules.call(len, self).__index__()


def origins_of(*values: Any) -> Origins:
    """What `values` depend on, looking inside lists, tuples, dicts and slices."""
    found = NONE
    for value in values:
        if isinstance(value, Traced):
            found |= value.origins
        elif isinstance(value, (list, tuple)):
            found |= origins_of(*value)
        elif isinstance(value, dict):
            found |= origins_of(*dict.values(value))
        elif isinstance(value, slice):
            found |= origins_of(value.start, value.stop, value.step)
    return found


def _forward(name: str) -> Callable[..., Any]:
    return lambda *operands: Traced.rules.operate(name, *operands)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: Traced.rules.operate(name, other, self)


def _in_place(name: str) -> Callable[..., Any]:
    return lambda self, other: Traced.rules.operate_in_place(name, self, other)


_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow matmul lshift rshift and or xor"
_NEVER_REFLECTED = "lt le gt ge eq ne neg pos abs invert"


def _define_operators() -> None:
    for name in _ARITHMETIC.split():
        setattr(Traced, f"__{name}__", _forward(name))
        setattr(Traced, f"__r{name}__", _reflected(name))
        if name != "divmod":
            setattr(Traced, f"__i{name}__", _in_place(name))
    for name in _NEVER_REFLECTED.split():
        setattr(Traced, f"__{name}__", _forward(name))


_define_operators()
