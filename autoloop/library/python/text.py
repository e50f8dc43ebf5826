"""Formatting and printing of traced values, which the host does when the program runs."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from autoloop import operators
from autoloop.ir.cropping import OPEN
from autoloop.library.table import implements
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.control import branches, effects
from autoloop.staging.state import objects, surroundings
from autoloop.staging.state.stores import Store
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.export import Exporter, Run
from autoloop.staging.templates.text import Text
from autoloop.tracing.context import current
from autoloop.tracing.signals import refuse
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Traced
from autoloop.values.wide import Wide


def deferred(function: Callable[..., str], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, which makes a string, of the arguments as they are now."""
    for k, value in enumerate(args):
        if isinstance(value, Choice):
            return branches.for_each_at(args, k, functools.partial(deferred, function, **kwargs))
    exporter = Exporter()
    plan = exporter.plan((args, kwargs))

    def render(values: Sequence[Any]) -> str:
        plain_args, plain_kwargs = plan(Run(values))
        return function(*plain_args, **plain_kwargs)

    if not exporter.values:
        if exporter.has_numpy:
            surroundings.outside().watch_setting(np.get_printoptions)
        return render(exporter.values)
    if all(map(_is_simple, (*args, *kwargs.values()))):
        # A bad format raises here, as in Python.
        shapes = ([min(size, 2) if size >= OPEN else size for size in value.shape] for value in exporter.values)
        render(
            [
                np.zeros(shape, value.dtype)
                for shape, value in zip(shapes, exporter.values)
                if raws.letter(value.dtype) != "k"
            ]
        )
    if (key := _outline((*args, *kwargs.values()), exporter)) is not None:
        # Text that is made alike has one type, so that a loop can carry it or keep it in a list.
        render = current().blocks[0].memo.setdefault((function, *kwargs, key), (render, None))[0]
    return Text(render, list(map(raws.lift, exporter.values)), exporter.origins)


def _outline(value: object, exporter: Exporter) -> Hashable:
    """All that the text depends on besides the exported values, or `None` if that is hard to say."""
    if isinstance(value, Mixed):
        return _outline((value.tag, *value.cases), exporter)
    if isinstance(value, Wide):
        return "wide", _outline(value.parts(), exporter)
    if isinstance(value, Scalar):
        return value.kind, str(value.dtype), exporter.output(value.raw)
    if isinstance(value, Text):
        return value.render, tuple(map(exporter.output, value.values))
    if type(value) is tuple or isinstance(value, Spelled):
        parts = tuple(_outline(each, exporter) for each in (value.parts() if isinstance(value, Spelled) else value))
        return None if None in parts else (type(value).__name__, parts)
    return objects.Pin(value) if objects.is_value(value) or isinstance(value, Store) else None


def _is_simple(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_simple, value))
    return objects.is_value(value) or (
        type(value) is not Mixed and isinstance(value, (Scalar, Array)) and value.letter != "k"
    )


def fstring(*parts: Any) -> Any:
    fields = [part if isinstance(part, str) else deferred(_field, *part) for part in parts]
    return deferred(_joined, *fields)


def _joined(*texts: str) -> str:
    return "".join(texts)


def _field(value: Any, conversion: str | None, spec: Any) -> Any:
    return operators.fstring.plain((value, conversion, spec))


def operate(name: str, *values: Any) -> Any:
    if name in ("mod", "mul") or (name == "add" and all(isinstance(value, (str, Text, Spelled)) for value in values)):
        return deferred(getattr(operator, name), *values)
    return next(value for value in values if isinstance(value, (Text, Spelled))).constant(
        "as text that the function looks at"
    )


TEXT_METHODS = frozenset({
    "capitalize", "center", "format", "join", "ljust", "lower", "lstrip", "replace", "rjust", "rstrip", "strip",
    "title", "upper", "zfill",
})  # fmt: skip


def method(name: str, owner: Any, *args: Any, **kwargs: Any) -> Any:
    if name == "join":
        args = (Traced.rules.call(list, *args),)
    return deferred(getattr(str, name), owner, *args, **kwargs)


for _function in (str, repr, ascii, format, bin, hex, oct, np.array2string, np.array_str, np.array_repr):
    implements(_function, always=True, takes_choices=True)(functools.partial(deferred, _function))


@implements(print, always=True, takes_choices=True)
def _print(*args: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: bool = False) -> None:
    if not any(file is each for each in (None, sys.stdout, sys.stderr)):
        refuse("`print` writes to a file, which compiled code cannot hold.", "Print to `sys.stdout` or `sys.stderr`.")
    stream = "stderr" if file is sys.stderr and file is not sys.stdout else "stdout"
    if getattr(sys, stream) is not surroundings.outside().streams[stream]:
        refuse("This prints where the function has redirected the output.", "Redirect it around the call.")
    exporter = Exporter()
    plan = exporter.plan((tuple(map(branches.bound, args)), sep, end))

    def write(*values: Any) -> None:
        items, separator, ending = plan(Run(values))
        print(*items, sep=separator, end=ending, file=getattr(sys, stream), flush=flush)

    effects.perform(write, exporter.values)
