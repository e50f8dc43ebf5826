"""Loading, computing and storing single elements."""

import functools
from collections.abc import Sequence

import numpy as np

from autoloop.backends.native.emit.cells import Buffer, Cell, Map, Picked, Ramp, Same, View
from autoloop.backends.native.emit.scalars import Scalars, part_of, type_of
from autoloop.backends.native.emit.text import Int, Text
from autoloop.backends.native.runtime import Status

INDEX = np.dtype(np.int64)


class Elements:
    """What a store to one of the `logged` buffers destroys is first noted in `log`."""

    def __init__(self, text: Text) -> None:
        self.text, self.scalars = text, Scalars(text)
        self.logged: set[Buffer] = set()
        self.log = ""
        self._origins: dict[str, tuple[str, int]] = {}

    def get(self, cell: Cell, index: Sequence[Int]) -> str:
        @functools.cache
        def visit(cell: Cell) -> str:
            match cell:
                case Same():
                    return cell.register
                case View():
                    return self._load(cell, index)
                case Ramp():
                    return self.scalars.convert(str(cell.place.at(index, self.text)), INDEX, cell.dtype)
                case Picked():
                    return cell.pick(cell.inputs, [place.at(index, self.text) for place in cell.places])
            assert isinstance(cell, Map)
            return self.scalars.perform(cell.op, list(map(visit, cell.inputs)))

        return visit(cell)

    def address(self, view: View, index: Sequence[Int] = ()) -> str:
        offset = view.place.at(index, self.text)
        return self.text.pure(
            "ptr", f"getelementptr inbounds i8, ptr {view.buffer.pointer or view.buffer.name}, i64 {offset}"
        )

    def _fields(self, view: View, address: str) -> list[tuple[str, str]]:
        """The type of each number in an element, and the end of an instruction that loads or stores it."""
        # Each buffer is a type of its own, which tells LLVM that no two overlap. NumPy's arrays may be unaligned.
        kind = self.text.node(f'!"{view.buffer.name}"', self.text.node('!"buffers"'), "i64 0")
        tail = f", align 1, !tbaa {self.text.node(kind, kind, 'i64 0')}"
        if view.dtype.kind != "c":
            return [("i8" if view.dtype.kind == "b" else type_of(view.dtype), f"ptr {address}{tail}")]
        part = type_of(part_of(view.dtype))
        second = self.text.pure("ptr", f"getelementptr inbounds {part}, ptr {address}, i64 1")
        return [(part, f"ptr {each}{tail}") for each in (address, second)]

    def _load(self, view: View, index: Sequence[Int]) -> str:
        if view.version != view.buffer.version:
            raise AssertionError("autoloop's native back end overwrote an array that it still needs. Please report it.")
        address = self.address(view, index)
        value, *rest = (self.text.value(type, f"load {type}, {where}") for type, where in self._fields(view, address))
        if view.dtype.kind == "c":
            value = self.scalars.pair(value, rest[0], view.dtype)
        elif view.dtype.kind == "b":
            value = self.text.compare("ne", value, 0, "i8")
        self._origins[value] = address, view.version
        return value

    def put(self, view: View, index: Sequence[Int], value: str) -> None:
        address = self.address(view, index)
        if view.buffer.is_argument:
            self._put_if_new(view, address, value)
        else:
            self._store(view, address, value)

    def _put_if_new(self, view: View, address: str, value: str) -> None:
        """Where a mask chose the old item, Python writes nothing, and another thread may be writing."""
        old, choices = (address, view.buffer.version), self.scalars.choices

        def may_be_old(value: str, depth: int = 0) -> bool:
            cases = choices[value][1:] if value in choices and depth < 6 else ()
            return self._origins.get(value) == old or any(may_be_old(case, depth + 1) for case in cases)

        if not may_be_old(value):
            self._store(view, address, value)
        elif value in choices:
            which, no, yes = choices[value]
            for condition, case in (self.scalars.apply("not", np.dtype(bool), which), no), (which, yes):
                with self.text.when(condition):
                    self._put_if_new(view, address, case)

    def _store(self, view: View, address: str, value: str) -> None:
        text, values = self.text, [value]
        if view.buffer in self.logged:
            call = f"call i1 @autoloop.note(ptr {self.log}, ptr {address}, i64 {view.dtype.itemsize})"
            text.leave_when(text.value("i1", call), Status.LOG_FULL)
        if view.dtype.kind == "c":
            values = list(self.scalars.parts(value, view.dtype))
        elif view.dtype.kind == "b":
            values = [text.pure("i8", f"zext i1 {value} to i8")]
        for (type, where), each in zip(self._fields(view, address), values):
            text.do(f"store {type} {each}, {where}")
