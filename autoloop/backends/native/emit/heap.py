"""Buffers whose size only the run decides. Each keeps its memory until its function ends, or it needs more."""

from collections.abc import Sequence

from autoloop.backends.native.emit.cells import Buffer
from autoloop.backends.native.emit.text import Int, Text
from autoloop.backends.native.runtime import Status
from autoloop.ir import Op

_STATE = "{ptr, i64}"  # The memory, and its size.


class Heap:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.growing: list[Op] = []

    def adopt(self, buffer: Buffer) -> None:
        """The kernel defines the buffer's name as the number of the callback that allocates it, or a negative one."""
        buffer.state = self.text.variable(_STATE)
        self.text.current.prologue.append(f"store {_STATE} zeroinitializer, ptr {buffer.state}")
        self.text.current.cleanup += [
            f"{buffer.name}.last$ = load ptr, ptr {buffer.state}",
            f"call void @autoloop.release(i64 {buffer.name}, ptr {buffer.name}.last$)",
        ]

    def _field(self, buffer: Buffer, number: int) -> str:
        return self.text.pure("ptr", f"getelementptr {_STATE}, ptr {buffer.state}, i32 0, i32 {number}")

    def reload(self, buffer: Buffer) -> None:
        """Where paths meet, on some of which the memory may have moved."""
        if buffer.state and buffer.owner is self.text.current:
            buffer.pointer = self.text.get(self._field(buffer, 0), "ptr")

    def reserve(self, buffer: Buffer, lengths: Sequence[Int], itemsize: int, *, grows: Op | None = None) -> None:
        """Also an empty axis gets one item, so that a clamped index is always safe. If an operation `grows` the
        buffer, it keeps its contents.
        """
        text = self.text
        wanted = text.exact_product([itemsize, *(text.greatest(length, 1) for length in lengths)])
        size = text.get(self._field(buffer, 1), "i64")
        with text.when(text.compare("ugt", wanted, size), rarely=True):
            enough = text.intrinsic("umax", "i64", wanted, text.mul(size, 2))
            if grows:
                most = grows.attrs["most_bytes"]
                text.leave_when(text.compare("ugt", wanted, most), Status.TOO_LONG + len(self.growing))
                self.growing.append(grows)
                enough = text.intrinsic("umin", "i64", enough, most)
            old = text.get(self._field(buffer, 0), "ptr")
            arguments = f"ptr %context, i64 {buffer.name}, ptr {old}, i64 {enough}, i1 {int(bool(grows))}"
            memory = text.value("ptr", f"call ptr @autoloop.renew({arguments})")
            text.set(self._field(buffer, 0), "ptr", memory)
            text.leave_when(text.compare("eq", memory, "null", "ptr"), Status.NO_MEMORY)
            text.set(self._field(buffer, 1), "i64", enough)
        buffer.has_moved |= bool(grows)
        self.reload(buffer)

    def swap(self, one: Buffer, other: Buffer) -> None:
        text = self.text
        for number, type in enumerate(("ptr", "i64")):
            first, second = (text.get(self._field(buffer, number), type) for buffer in (one, other))
            text.set(self._field(one, number), type, second)
            text.set(self._field(other, number), type, first)
        # LLVM is told that no two buffers overlap, so it must not move a load or a store past this point.
        text.do('fence syncscope("singlethread") seq_cst')
        one.has_moved = other.has_moved = True
