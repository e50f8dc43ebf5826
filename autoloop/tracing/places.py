"""Where in the user's code the trace is."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType, TracebackType
from typing import NamedTuple

from autoloop.operators import is_block
from autoloop.source import is_user_code

BORDER = "_trace_border"
"""The name of the function under which tracing starts: frames above it belong to the caller."""

_ON_THE_FIRST_LINE = b"\xe8\x00"  # In CPython's table of locations: one instruction, no columns, no step in lines.


class Place(NamedTuple):
    file: str
    line: int
    function: str


def frames() -> Iterator[FrameType]:
    """The frames of this trace, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != BORDER:
        yield frame
        frame = frame.f_back


def here() -> Place | None:
    for frame in frames():
        if is_user_code(frame.f_code):
            return Place(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
    return None


def name_of(value: object) -> str | None:
    """The user's variable that holds this very object, quoted for a message."""
    scopes = (frame.f_locals for frame in frames() if is_user_code(frame.f_code))
    return next((f"`{name}`" for scope in scopes for name, held in scope.items() if held is value), None)


def stack(below: TracebackType | None = None) -> tuple[Place, ...]:
    """The user's calls, outermost first, continued by the traceback of an exception that was caught."""
    lines = [(frame, frame.f_lineno) for frame in frames()][::-1]
    while below is not None:
        lines.append((below.tb_frame, below.tb_lineno))
        below = below.tb_next
    return _without_blocks(line for line in lines if is_user_code(line[0].f_code))


def _without_blocks(lines: Iterable[tuple[FrameType, int]]) -> tuple[Place, ...]:
    places: list[Place] = []
    for frame, line in lines:
        code = frame.f_code
        name = places.pop().function if places and is_block(code) else code.co_name
        places.append(Place(code.co_filename, line, name))
    return tuple(places)


def with_traceback(error: BaseException, places: tuple[Place, ...]) -> BaseException:
    """Give `error` a traceback through `places`, which holds no frame of the trace alive."""
    traceback = None
    for file, line, function in reversed(places):
        code = _frame_maker.__code__
        table = _ON_THE_FIRST_LINE * (len(code.co_code) // 2)
        code = code.replace(co_filename=file, co_name=function, co_firstlineno=line, co_linetable=table)
        frame = FunctionType(code, {"sys": sys})()
        traceback = TracebackType(traceback, frame, frame.f_lasti, line)
    return error.with_traceback(traceback)


def _frame_maker() -> FrameType:
    return sys._getframe()
