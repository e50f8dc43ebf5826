"""A `tqdm` bar around what a loop runs over. The loop tells the host how far it is, a few hundred times in all."""

from __future__ import annotations

import functools
import threading
from collections.abc import Hashable
from typing import Any

from autoloop.library.python.reporting import later
from autoloop.library.table import call, lacking
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import Body, Stop, for_each
from autoloop.staging.control.steps import Lazy, Steps, source_of
from autoloop.tracing import places
from autoloop.values import integers

_UPDATES = 200
_open = threading.local()


class _Bar(Lazy):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        lacking(f"tqdm.{name}")


def around(make: Any, iterable: Any = None, *args: Any, **options: Any) -> Lazy:
    if iterable is None or not isinstance(steps := source_of(iterable), Steps) or steps.length() is None:
        lacking("tqdm", "without a range, an array or a list to run over")
    site, length = str(places.stack()), integers.maximum(steps.length(), 0)
    stride = integers.maximum(integers.quotient(length, _UPDATES), 1)

    def push(body: Body, stop: Stop) -> None:
        done, due = 0, stride

        def report() -> None:
            nonlocal due
            due = done + stride
            later(functools.partial(_move, site, False), done)

        def step(item: Any) -> None:
            nonlocal done
            body(item)
            done += 1
            branches.cond(integers.less(done, due), lambda: None, report)

        later(functools.partial(_start, site, make), args, {"total": length, **options})
        for_each(Lazy(lambda: steps), step, stop)
        later(functools.partial(_move, site, True), done)

    return _Bar(lambda: lacking("tqdm", "in any use but that of a loop"), push)


def in_place_of(function: Any) -> Any:
    if getattr(function, "__name__", "") == "trange":
        make = function.__globals__["tqdm"]
        return lambda *args, **options: around(make, call(range, *args), **options)
    return functools.partial(around, function) if isinstance(function, type) else lacking(function)


def _start(site: Hashable, make: Any, args: Any, options: dict[str, Any]) -> None:
    vars(_open)[str(site)] = make(None, *args, **options)


def _move(site: str, is_last: bool, done: int) -> None:
    bar = vars(_open).pop(site) if is_last else vars(_open)[site]
    bar.update(done - bar.n)
    if is_last:
        bar.close()
