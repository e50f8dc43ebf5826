"""Running a block once under trace, and taking back what it did."""

from __future__ import annotations

import contextlib
import dis
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autoloop import internals
from autoloop.errors import AutoloopError
from autoloop.staging.control.budget import call_depth
from autoloop.staging.control.journal import Changes, Journal
from autoloop.staging.state import seals
from autoloop.staging.templates.detaching import detach
from autoloop.staging.templates.export import Exporter, Run
from autoloop.tracing import failures, limits, places
from autoloop.tracing.context import Slot, TracedBlock, current
from autoloop.tracing.origins import DATA, Origins, only_inputs
from autoloop.tracing.places import Place
from autoloop.tracing.signals import Halt, Refusal, need_constant, refuse, reraise_swallowed
from autoloop.values import crops
from autoloop.values import raw as raws
from autoloop.values.array import disputed
from autoloop.values.raw import Raw

RECURSION_NEEDS = "That needs a direct, native call, and arguments that are numbers, arrays or flat containers."
RECURSION_FIX = "Write the recursion as a loop, with a list as its stack."
_DEEP_RECURSION = 32
_RAISES = {dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"]}


@dataclass
class Outcome:
    """How a block ended. One that is not `live` always fails, and only its error counts."""

    journal: Journal
    block: TracedBlock
    live: bool
    value: Any
    changes: Changes
    writes: dict[Slot, tuple[Raw, Origins]]
    disputed: dict[Slot, Place | None]

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """Back at the block's end, for a while."""
        trace = current()
        self.block.undo = {}
        mark = trace.mark()
        with trace.inside(self.block):
            self.journal.redo(self.changes)
            for slot, written in self.writes.items():
                slot.assign(*written)
            try:
                yield
            finally:
                self.journal.undo(self.changes)
                _undo_writes(self.block)
                trace.unseal(mark, self.journal.outlives)


class Opened:
    """A block that the trace is in, until it is closed."""

    def __init__(self, journal: Journal, origins: Origins) -> None:
        trace = current()
        self.journal, self.block, self.disputed = journal, TracedBlock(trace.tick(), origins), dict(disputed())
        trace.blocks.append(self.block)

    def close(self, live: bool, value: Any) -> Outcome:
        trace, journal, block = current(), self.journal, self.block
        changes = journal.changes()
        try:
            if live and detach([*journal.targets(changes), value], journal.is_old, block.origins):
                changes = journal.changes()
        finally:
            journal.undo(changes)
            writes = _undo_writes(block)
            disputes = disputed()
            disputed.set(self.disputed)
            trace.blocks.pop()
        trace.block.reads |= block.reads
        if not live:
            registers = set(failures.registers().values())
            changes, writes = {}, {slot: written for slot, written in writes.items() if slot in registers}
        return Outcome(journal, block, live, value, changes, writes, disputes)


def run(journal: Journal, origins: Origins, body: Callable[[], Any]) -> Outcome:
    trace = current()
    if call_depth() > _DEEP_RECURSION and only_inputs(origins):
        need_constant(origins, "to decide when a recursion ends")
    if len(trace.blocks) > limits.BLOCK_DEPTH:
        refuse(
            f"Loops and branches nest more than {limits.BLOCK_DEPTH} deep, "
            f"as they do if the data decides the depth of a recursion. {RECURSION_NEEDS}",
            RECURSION_FIX,
        )
    opened = Opened(journal, origins)
    try:
        live, value = guarded(body)
    except BaseException:
        opened.close(False, None)
        raise
    return opened.close(live, value)


def _undo_writes(block: TracedBlock) -> dict[Slot, tuple[Raw, Origins]]:
    writes = {slot: (slot.value, slot.origins) for slot in block.undo}
    for slot, before in block.undo.items():
        slot.value, slot.origins = before
    return writes


def guarded(body: Callable[[], Any]) -> tuple[bool, Any]:
    """Whether `body` ends normally, and its value. An exception becomes a run-time error."""
    try:
        value = body()
    except Halt:
        reraise_swallowed()
        return False, None
    except AutoloopError as error:
        reraise_swallowed()
        raise Refusal(
            error.cause, error.fix, Place(error.file, error.line, "") if error.file and error.line else None
        ) from None
    except Exception as error:
        reraise_swallowed()
        _fail_with(error)
        return False, None
    reraise_swallowed()
    seals.verify()
    return True, value


def doubt(error: BaseException) -> bool:
    """Whether the user's own `raise` made it. Another error may come only of a trace's being too general."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    is_meant = last is not None and last.tb_frame.f_code.co_code[last.tb_lasti] in _RAISES
    by_user = last is not None and is_meant and places.is_user_code(last.tb_frame.f_code)
    if last is not None and last.tb_frame.f_code is rethrow.__code__:
        return True
    # Text that a loop builds is traced as empty too, and what may be `None` as `None`, also behind a test.
    is_lookup = (is_meant or internals.is_past_end_of_text(error)) and isinstance(error, (LookupError, ArithmeticError))
    is_pythons = is_lookup or internals.is_about_none(error)
    if current().is_general and not (by_user or is_pythons):
        crops.need_padding(DATA, f"It may raise {type(error).__name__}.")
    return by_user


def rethrow(error: BaseException | None) -> None:
    if error is not None:
        raise error


def _fail_with(error: Exception) -> None:
    trace, stack = current(), places.stack(error.__traceback__)
    if isinstance(error, RecursionError):
        raise Refusal("The calls nest too deeply to trace.", RECURSION_FIX, stack[-1] if stack else None)
    failures.refuse_if_caught(type(error), trace.control_since, stack[-1] if stack else None)
    by_user = doubt(error)
    if not (by_user or trace.checks or len(trace.blocks) == 1):
        return
    exporter = Exporter(pads=True)
    plan = exporter.plan(error)
    unbound = internals.is_unbound_cell(error)

    def make(*values: Any) -> BaseException:
        run = Run(values)
        return UnboundLocalError(*plan(run).args) if unbound and not by_user else plan(run)

    failures.record(True, make, list(map(raws.lift, exporter.values)), stack, raised_by_user=by_user)


def slot_values(slots: Sequence[Slot]) -> list[Raw]:
    return [raws.cast(slot.value, slot.value.dtype) for slot in slots]
