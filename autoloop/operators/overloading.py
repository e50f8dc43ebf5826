"""How an operator chooses what to run: an overload for the type, else the active backend, else plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Protocol, cast

backend: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar("backend", default=None)


class Operator(Protocol):
    __name__: str
    plain: Callable[..., Any]
    register: Callable[..., Any]
    overload_for: Callable[[type], Callable[..., Any] | None]

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


def overloadable(plain: Callable[..., Any]) -> Operator:
    """Makes an operator of its plain Python meaning. `register` works as in `functools.singledispatch`."""
    name, table, active = plain.__name__, functools.singledispatch(plain), backend.get
    overloaded = False  # Most operators never are, and skip the lookup.

    @functools.wraps(plain)
    def operator(*args: Any, **kwargs: Any) -> Any:
        if overloaded and args:
            overload = table.dispatch(type(args[0]))
            if overload is not plain:
                return overload(*args, **kwargs)
        rules = active()
        return (plain if rules is None else rules.get(name, plain))(*args, **kwargs)

    def register(cls: Any, func: Callable[..., Any] | None = None) -> Any:
        nonlocal overloaded
        overloaded = True
        return table.register(cls, func)  # type: ignore[arg-type]

    def overload_for(cls: type) -> Callable[..., Any] | None:
        overload = table.dispatch(cls) if overloaded else plain
        return None if overload is plain else overload

    vars(operator).update(plain=plain, register=register, overload_for=overload_for)
    return cast(Operator, operator)
