"""Items and attributes."""

from __future__ import annotations

from typing import Any

from autoloop.operators.overloading import overloadable


class _Index:
    """`s_[1:n, j]` is the index itself: slices can be written only between brackets."""

    def __getitem__(self, index: Any) -> Any:
        return index


s_ = _Index()


@overloadable
def get_item(obj: Any, index: Any) -> Any:
    return obj[index]


@overloadable
def set_item(obj: Any, index: Any, value: Any) -> None:
    obj[index] = value


@overloadable
def del_item(obj: Any, index: Any) -> None:
    del obj[index]


@overloadable
def get_attr(obj: Any, name: str) -> Any:
    return getattr(obj, name)


@overloadable
def set_attr(obj: Any, name: str, value: Any) -> None:
    setattr(obj, name, value)


@overloadable
def del_attr(obj: Any, name: str) -> None:
    delattr(obj, name)


def _borrow(owner: Any, index: Any, variable: str) -> Any:
    """An item that is about to be changed, and that nothing but `owner` refers to."""
    return get_item(owner, index)


def _give_back(owner: Any, index: Any, variable: str, item: Any) -> None:
    """The change is made. In plain Python it was made in place."""
