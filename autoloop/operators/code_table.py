"""A table keyed by the identity of code objects, whose entries go when the code does."""

from __future__ import annotations

import weakref
from types import CodeType
from typing import Generic, TypeVar

T = TypeVar("T")


class CodeTable(Generic[T]):
    """WeakKeyDictionary will not do: code is slow to hash, and equal to its copy in another file."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[CodeType], T]] = {}

    def get(self, code: CodeType) -> T | None:
        entry = self._entries.get(id(code))
        return None if entry is None else entry[1]

    def put(self, code: CodeType, value: T) -> T:
        """Keeps the first value put, so that threads agree on one, and returns it."""
        key, entries = id(code), self._entries
        return entries.setdefault(key, (weakref.ref(code, lambda _: entries.pop(key, None)), value))[1]
