"""The comparisons that a special method cannot take over, or not inside a container."""

from __future__ import annotations

from typing import Any

from autoloop.operators.overloading import overloadable


@overloadable
def eq(left: Any, right: Any) -> Any:
    return left == right


@overloadable
def ne(left: Any, right: Any) -> Any:
    return left != right


@overloadable
def is_(left: Any, right: Any) -> Any:
    return left is right


@overloadable
def is_not(left: Any, right: Any) -> Any:
    return left is not right


@overloadable
def contains(container: Any, item: Any) -> Any:
    return item in container
