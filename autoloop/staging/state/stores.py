"""What a packed container's items are kept in while tracing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.origins import DATA, Origins
from autoloop.tracing.signals import refuse
from autoloop.values.traced import Traced

all_stores = PerTrace(list["Store"])


class Store(Traced):
    """On the host it is the original at `position`. If it `can_change`, that is current only after the call.

    One that the function made has a negative position.
    """

    can_change = True

    def __init__(self, position: int) -> None:
        self.position = position

    @property
    def origins(self) -> Origins:
        return DATA

    def member(self, at: Any) -> Any:
        """The stand-in for one of the objects in it."""
        raise NotImplementedError

    def contents(self) -> tuple[Callable[..., Any], list[Any]]:
        """For one that the function made: what builds its members on the host, and from what."""
        raise NotImplementedError

    def stacked(self, places: Any) -> Any:
        """`np.array` of the members at these positions."""
        need_items("as a row of an array")


def add_store(store: Store) -> None:
    all_stores().append(store)
    current().uses.stores = True


def need_items(use: str) -> NoReturn:
    """The call starts over with its containers as they are, an input for each number in them."""
    refuse(f"An item of a container that is held as data is used {use}.", "Keep the data in arrays.")
