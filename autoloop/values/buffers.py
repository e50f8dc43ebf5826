"""Buffers: the memory that arrays view. A write reaches every array that shares it, or may share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from autoloop.ir.cropping import is_open
from autoloop.tracing import places
from autoloop.tracing.context import PerTrace, Reason, Seal, Slot, current
from autoloop.tracing.origins import NONE, Loop, Origins, loops_in
from autoloop.tracing.signals import NeedsConstant, Refusal
from autoloop.values import crops, integers, views, windows
from autoloop.values import raw as raws
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of
from autoloop.values.views import View
from autoloop.values.windows import Extent, Mask, Padded, Span

container_loops = PerTrace(set[Loop])
"""Those that run over a Python container, and could be unrolled."""

Guard = tuple[tuple[Scalar, int], ...]
"""Holds when each selector has the value beside it."""


def holds(guard: Guard) -> Bool:
    return integers.every(is_case(selector, case) for selector, case in guard)


def is_case(selector: Scalar, case: int) -> Bool:
    if selector.letter == "b":
        return selector if case else integers.negate(selector)
    return integers.equal(selector, case)


class Home(NamedTuple):
    """While `guard` holds, a buffer is the same memory as `view` of another."""

    guard: Guard
    buffer: Buffer
    view: View


class Storage(Slot):
    """A buffer that holds its contents.

    Where paths meet and a name may hold one of several arrays, it gets a storage of its own with those as `homes`.
    Reads then cost nothing extra, and writes are repeated, under the guard, on each side. Copies that nobody reads
    are dead code.

    `layout` is "C" or "F" as NumPy would have it, or `None` if unknown.
    """

    def __init__(self, value: Raw, origins: Origins, layout: str | None = "C", *, from_outside: bool = False) -> None:
        super().__init__(value, origins, from_outside=from_outside)
        self.shape: tuple[int, ...] = value.shape
        self.dtype: np.dtype = value.dtype
        self.layout = layout
        self.writeable = True
        self.own_view = View.whole(self.shape)
        self.homes: list[Home] = []
        self.stands_for: Storage | None = None
        """Set if this is a copy of another, where NumPy may have a view."""

    @property
    def root(self) -> Storage:
        return self

    def add_home(self, home: Home) -> None:
        self.homes.append(home)
        current().block.mirrors.setdefault(home.buffer.root, []).append((self, home))

    def mirrors(self) -> list[tuple[Storage, Home]]:
        return [mirror for block in current().blocks for mirror in block.mirrors.get(self, ())]

    def is_all(self, view: View) -> bool:
        """Whether the view has every item that exists."""
        if view.is_static or not crops.are_possible() or view.key != self.own_view.key:
            return view.is_whole(self.shape)
        return all(axis.bound > 1 or isinstance(axis.length, int) for axis in view.axes)

    def read(self, view: View) -> Padded:
        if raws.is_known(self.value) and view.is_static:
            return views.read(self.value, view)
        if not view.is_static and self.is_all(view):
            return Padded(self.value, tuple(Span(0, axis.length, axis.bound) for axis in view.axes))
        return current().cached(("read", id(self.value), view.key), self.value, lambda: views.read(self.value, view))

    def write(self, view: View, value: Padded, origins: Origins, when: Bool = True, skip: Any = None) -> None:
        self._update(view, value, origins, when)
        for mirror, home in self.mirrors():
            if mirror is not skip:
                mirror._follow(home, self, view, value, origins, when)
        if skip is not None:
            return
        for home in self.homes:
            for selector, _ in home.guard:
                unroll_container_loop(selector)
            if (shared := integers.both(when, holds(home.guard))) is not False:
                home.buffer.write(home.view.then(view), value, origins, shared, skip=self)

    def _follow(self, home: Home, changed: Storage, view: View, value: Padded, origins: Origins, when: Bool) -> None:
        if home.buffer is changed and home.view.is_whole(changed.shape):
            self._update(view, value, origins, integers.both(when, holds(home.guard)))
        else:
            self.refresh(home, origins)

    def refresh(self, home: Home, origins: Origins) -> None:
        """After any change to a buffer that this one may be."""
        contents = home.buffer.read(home.view)
        for axis, extent in enumerate(views.extents_of(self.own_view, self.shape)):
            contents = contents.moved(axis, extent)
        self._update(self.own_view, contents, origins, holds(home.guard))

    def _update(self, view: View, value: Padded, origins: Origins, when: Bool) -> None:
        if when is False:
            return
        _check_unsealed(self)
        if not self.writeable:
            raise_when(when, ValueError, "assignment destination is read-only")
            return
        is_known = raws.is_known(self.value) and raws.is_known(value.data) and not value.is_window
        if is_known and when is True and view.is_static:
            updated = self.value.copy("K")
            view.of(updated)[...] = value.data
        else:
            data = windows.broadcast_to(value, views.extents_of(view, self.shape))
            guard = None if when is True else integers.flag(when)
            updated = views.write(self.value, view, raws.cast(data, self.dtype), guard)
        self.assign(updated, origins | origins_of(when, view.numbers))


class Derived:
    """A buffer that is another's items in a new arrangement, such as a reshape or the real parts."""

    def __init__(
        self,
        parent: Buffer,
        parent_view: View,
        forward: Callable[[Raw], Raw],
        backward: Callable[[Raw, Raw], Raw] | None,
        layout: str | None = "C",
    ) -> None:
        """`backward(old parent, new self)` gives the new parent; without it the buffer is read-only."""
        self.parent, self.parent_view, self.forward, self.backward = parent, parent_view, forward, backward
        self.layout, self.born = layout, current().tick()
        bounds = [axis.bound for axis in parent_view.axes]
        if is_open(bounds):
            example = jax.eval_shape(forward, jax.ShapeDtypeStruct(bounds, parent.dtype))
        else:
            example = forward(np.broadcast_to(np.zeros((), parent.dtype), bounds))
        self.shape: tuple[int, ...] = example.shape
        self.dtype: np.dtype = example.dtype

    @property
    def root(self) -> Storage:
        return self.parent.root

    def _contents(self) -> Raw:
        data = self.parent.read(self.parent_view).data
        return current().cached(("derived", id(self), id(data)), (self, data), lambda: self.forward(data))

    def read(self, view: View) -> Padded:
        return views.read(self._contents(), view)

    def write(self, view: View, value: Padded, origins: Origins, when: Bool = True, skip: Any = None) -> None:
        if self.backward is None:
            raise_when(when, ValueError, "assignment destination is read-only")
            return
        scratch = Storage(self._contents(), NONE)
        scratch.write(view, value, origins, when)
        updated = self.backward(self.parent.read(self.parent_view).data, scratch.value)
        self.parent.write(self.parent_view, Padded.of(updated), scratch.origins)


class Compacted:
    """The items of a storage that masks pick. They stay where they are until something needs their positions."""

    layout = None

    def __init__(self, root: Storage, extents: tuple[Extent, ...]) -> None:
        self.root, self.extents = root, extents
        self.shape, self.dtype, self.born = root.shape, root.dtype, root.born
        axes = (views.Axis(base, 1, extent.length, extent.bound) for base, extent in enumerate(extents))
        self.own_view = View((0,) * len(extents), tuple(axes))

    def _contents(self) -> Padded:
        return Padded(self.root.value, self.extents)

    def read(self, view: View) -> Padded:
        if view.key == self.own_view.key:
            return self._contents()
        return views.read(self._contents().leading().data, view)

    def write(self, view: View, value: Padded, origins: Origins, when: Bool = True, skip: Any = None) -> None:
        if view.key != self.own_view.key:
            leading = self._contents().leading()
            scratch = Storage(leading.data, NONE)
            scratch.write(view, value, origins)
            value, origins = leading._replace(data=scratch.value), scratch.origins
        places = tuple(Span(0, extent.reach, extent.bound) for extent in self.extents)
        self.root.write(self.root.own_view, Padded(windows.broadcast_to(value, self.extents), places), origins, when)


Buffer = Storage | Derived | Compacted


def hold(value: Padded, origins: Origins, layout: str | None) -> tuple[Buffer, View]:
    """A new buffer with `value` in it, and the view of its real items."""
    for extent in value.extents:
        if isinstance(extent, Span) and extent.is_cropped:
            crops.name(extent.length)
    storage = Storage(value.cropped().data, origins, layout)
    if any(isinstance(extent, Mask) for extent in value.extents):
        storage.own_view = view_of([Span(0, extent.reach, extent.bound) for extent in value.extents])
        buffer = Compacted(storage, value.extents)
        return buffer, buffer.own_view
    storage.own_view = view_of([extent for extent in value.extents if isinstance(extent, Span)])
    return storage, storage.own_view


def view_of(spans: Sequence[Span]) -> View:
    axes = tuple(views.Axis(base, 1, span.length, span.bound) for base, span in enumerate(spans))
    return View(tuple(span.offset for span in spans), axes)


def seal(buffer: Buffer, origins: Origins, why: Reason | None = None) -> None:
    """The buffer's contents were copied where Python keeps a reference, so it must not be written from here on."""
    for storage in (buffer.root, *(home.buffer.root for home in buffer.root.homes)):
        current().seals.setdefault(id(storage), Seal(storage, None, origins, places.here(), why))


def lost_write(found: Seal, what: str, place: places.Place | None = None) -> Refusal:
    if found.why:
        return Refusal(found.why.cause, found.why.fix, place)
    line = f" at line {found.place.line}" if found.place else ""
    return NeedsConstant(
        found.origins,
        f"{what} is changed in place while something else still refers to it, and the compiled code{line} "
        "keeps a copy instead of a reference.",
        "Store a copy (`x.copy()`), or make a new value instead of changing this one. "
        "Where objects link to each other, keep their fields in lists, and link by position.",
        place,
    )


def _check_unsealed(storage: Storage) -> None:
    if (found := current().seals.get(id(storage))) is not None:
        raise lost_write(found, "An array")


def unroll_container_loop(selector: Scalar) -> None:
    """Work that cannot be shared by the items of a list would be compiled for each anyway, and chosen at every step."""
    if loops := loops_in(selector.origins) & container_loops():
        cause = "The loop does work of its own for each of the objects that it runs over."
        raise NeedsConstant(frozenset(loops), cause, "Keep their numbers in one array.")
