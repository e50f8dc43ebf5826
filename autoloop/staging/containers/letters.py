"""Text that a call is given as data: a stretch of an array of codes, or one character."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from autoloop.staging.containers import lists
from autoloop.staging.state.stores import Store, need_items
from autoloop.staging.templates.rows import length_of
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA, Origins
from autoloop.tracing.signals import need_constant
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Subscriptable
from autoloop.values.windows import Padded

LAST_CODE = 0x10FFFF
LAST_ASCII = 127


class Letters(Store):
    can_change = False

    def __init__(self, position: int, python_type: type, codes: Raw, length: Int) -> None:
        super().__init__(position)
        self.python_type, self.codes, self.length = python_type, codes, length
        self.last_code = LAST_CODE if codes.dtype != np.uint8 else LAST_ASCII if python_type is str else 255


class _Known(Letters):
    def __init__(self, position: int, text: str | bytes, codes: np.ndarray) -> None:
        super().__init__(position, str if isinstance(text, str) else bytes, codes, len(text))
        self.text, self.last_code = text, max(int(codes.max()), LAST_ASCII)

    def contents(self) -> tuple[Callable[..., Any], list[Any]]:
        return operator.itemgetter(0), [[self.text]]


class Spelled(Subscriptable):
    length: Int

    @property
    def origins(self) -> Origins:
        return DATA

    def code(self, at: Int) -> Int:
        raise NotImplementedError

    def item(self, at: Int) -> Any:
        return Char.from_parts([self.code(at)]) if self.python_type is str else self.code(at)

    def constant(self, use: str, fix: str = "") -> Any:
        need_items(use)

    def __hash__(self) -> NoReturn:
        need_constant(DATA, "as a dict key or set member", "Make the dict or set inside the function.")

    def load_as_array(self, dtype: Any) -> Padded:
        need_items("as an array")


class Char(Spelled):
    python_type, length = str, 1

    def __init__(self, number: Scalar) -> None:
        self.number = number

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        return Char(parts[0]) if isinstance(parts[0], Scalar) else chr(parts[0])

    def parts(self) -> tuple[Any, ...]:
        return (self.number,)

    def code(self, at: Int) -> Int:
        return self.number


class Chars(Spelled):
    """`case` is `"lower"` or `"upper"` if that method has been applied, which needs ASCII."""

    def __init__(self, store: Letters, start: Int, step: Int, length: Int, case: str = "") -> None:
        self.store, self.start, self.step, self.length, self.case = store, start, step, length, case
        self.python_type = store.python_type

    @staticmethod
    def of(text: str | bytes) -> Chars:
        """Equal texts have one store, so that a loop can carry stretches of them."""
        memo = current().blocks[0].memo
        if (key := ("letters", type(text), text)) not in memo:
            codes = np.array([*(text if isinstance(text, bytes) else map(ord, text)), 0], np.uint32)
            memo[key] = _Known(-1 - current().tick(), text, codes), None
        return Chars(memo[key][0], 0, 1, len(text))

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        store, start, step, length, case = parts
        if isinstance(store, Store):
            return Chars(*parts)
        text = store[start : end if (end := start + step * length) >= 0 else None : step] if length else store[:0]
        return getattr(text, case)() if case else text

    def parts(self) -> tuple[Any, ...]:
        return self.store, self.start, self.step, self.length, self.case

    def family(self) -> Hashable:
        return self.store.position, self.case

    def code(self, at: Int) -> Int:
        at, codes = integers.add(self.start, integers.mul(at, self.step)), self.store.codes
        if isinstance(at, int) and raws.is_known(codes):
            return int(codes[at])
        code = raws.cast(raws.take_row(raws.lift(codes), integers.raw(at)), raws.index_dtype())
        return in_case(integers.bounded(code, 0, self.store.last_code, DATA), self.case)

    def sliced(self, first: Int, step: Int, length: Int) -> Chars:
        start = integers.add(self.start, integers.mul(first, self.step))
        return Chars(self.store, start, integers.mul(step, self.step), length, self.case)


class Built(Spelled):
    """Text that the function has put together. Its list of codes is never changed."""

    python_type: type = str

    def __init__(self, codes: list[Any]) -> None:
        self.codes, self.length = codes, length_of(codes)

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        return "".join(map(chr, parts[0])) if {int}.issuperset(map(type, parts[0])) else Built(parts[0])

    def parts(self) -> tuple[Any, ...]:
        return (self.codes,)

    def code(self, at: Int) -> Int:
        return integers.within(lists.item_at(self.codes, at), 0, LAST_CODE)


class BuiltBytes(Built):
    python_type = bytes

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        return bytes(parts[0]) if {int}.issuperset(map(type, parts[0])) else BuiltBytes(parts[0])

    def code(self, at: Int) -> Int:
        return integers.within(lists.item_at(self.codes, at), 0, 255)


def in_case(code: Int, case: str) -> Int:
    if not case:
        return code
    first, shift = (ord("A"), 32) if case == "lower" else (ord("a"), -32)
    changes = integers.both(integers.less(first - 1, code), integers.less(code, first + 26))
    return integers.within(integers.select(changes, integers.add(code, shift), code), 0, 255)
