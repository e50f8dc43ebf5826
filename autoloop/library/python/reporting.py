"""`warnings.warn` and `logging`, which happen at run time and in order, as `print` does."""

from __future__ import annotations

import functools
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from autoloop.library import known
from autoloop.library.table import implements
from autoloop.source import is_user_code
from autoloop.staging.control import effects
from autoloop.staging.templates.export import Exporter, Run
from autoloop.tracing import places
from autoloop.tracing.places import Place

_ELSEWHERE: dict[str, Any] = {"__name__": "__main__"}


def later(action: Callable[..., None], *args: Any) -> None:
    """`action(*args)` at run time, on the values as they are now."""
    exporter = Exporter()
    plan = exporter.plan(args)
    effects.perform(lambda *values: action(*plan(Run(values))), exporter.values)


@implements(warnings.warn, always=True)
def _warn(message: Any, category: Any = None, stacklevel: int = 1) -> None:
    stack = places.stack()
    later(functools.partial(_give_warning, stack, max(int(stacklevel), 1)), message, category)


def _give_warning(stack: tuple[Place, ...], level: int, message: Any, category: Any) -> None:
    place, frame = stack[max(len(stack) - level, 0)], sys._getframe()
    # Past the compiled function come its callers, if they are on this thread.
    for _ in range(level - len(stack)):
        while (frame := frame.f_back) and not is_user_code(frame.f_code):  # type: ignore[assignment]
            pass
        if frame is None:
            break
        place = Place(frame.f_code.co_filename, frame.f_lineno, "")
    scope = next((vars(each) for each in list(sys.modules.values()) if _is_from(each, place.file)), _ELSEWHERE)
    registry = scope.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category or UserWarning, place.file, place.line, scope["__name__"], registry)


def _is_from(module: Any, file: str) -> bool:
    return getattr(module, "__dict__", {}).get("__file__") == file


def _log(logger: logging.Logger | None, level: Any, message: Any, *args: Any) -> None:
    later(functools.partial(_give_record, logger, places.stack()[-1]), level, message, args)


def _give_record(logger: logging.Logger | None, place: Place, level: int, message: Any, args: Any) -> None:
    if logger is None:
        logging.basicConfig()  # It does nothing if there are handlers.
        logger = logging.root
    if logger.isEnabledFor(level):
        logger.handle(
            logger.makeRecord(logger.name, level, place.file, place.line, message, args, None, place.function)
        )


def _at_level(level: int, logger: logging.Logger | None, message: Any, *args: Any) -> None:
    _log(logger, level, message, *args)


implements(logging.getLogger)(lambda name: logging.getLogger(known.plain(name, "as the name of a logger")))
implements(logging.Logger.log, always=True)(_log)
implements(logging.log, always=True)(functools.partial(_log, None))
for _name in ("debug", "info", "warning", "error", "critical"):
    _level = getattr(logging, _name.upper())
    implements(getattr(logging.Logger, _name), always=True)(functools.partial(_at_level, _level))
    implements(getattr(logging, _name), always=True)(functools.partial(_at_level, _level, None))
