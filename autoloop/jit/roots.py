"""What a trace read besides its arguments. Each is checked again at every call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from autoloop.jit.inputs import Spec, Walk, fingerprint
from autoloop.jit.packs import Packing
from autoloop.staging.state.objects import Pin
from autoloop.tracing import settings

NOTHING = object()
_OF_GLOBALS = Packing(any_length=False, text=True, constants=True)


class Root(NamedTuple):
    name: str
    get: Callable[[Walk], Any]
    spec: Spec
    static: bool
    value: Any = NOTHING
    """Set if the root is unchanged whenever it is this very object."""
    contents: tuple[Any, ...] | None = None
    """Set if the arrays in it are constants too, and no inputs of the program."""
    maker: Callable[[], Root] | None = None
    """Set if it is a test of an object's identity, which another process must make anew."""
    packs: bool = False

    def described(self, value: Any, walk: Walk) -> Spec:
        walk.packing = _OF_GLOBALS if self.packs else None
        return walk.spec(value, self.static)


def described(name: str, get: Callable[[Walk], Any], walk: Walk, *, static: bool, packs: bool = False) -> Root:
    """Adds the root's leaves to `walk`."""
    value, size, root = get(walk), walk.size(), Root(name, get, (), static, packs=packs)
    spec = root.described(value, walk)
    is_settled = size == walk.size() and not _may_change(spec)
    return root._replace(spec=spec, value=value if is_settled else NOTHING)


def unchanged(name: str, test: Callable[[Walk], bool], maker: Callable[[], Root]) -> Root:
    """A root that holds no value, only a test which must go on being true."""
    return Root(name, test, ("same", Pin(True)), True, True, maker=maker)


def of_function(function: Any) -> Root:
    """Its parts can be replaced while it stays the same object, as they are when a notebook reloads a module."""
    code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__
    return unchanged(
        function.__name__,
        lambda walk: (
            function.__code__ is code and function.__defaults__ is defaults and function.__kwdefaults__ is keywords
        ),
        functools.partial(of_function, function),
    )


def of_class(cls: type) -> Root:
    """It has the same attributes, and the same methods and properties among them.

    The first test, when the trace ends, takes the record: Python itself adds to a class, as `copy.copy` does.
    """
    members, names, code = vars(cls), set[str](), dict[str, Any]()

    def test(walk: Walk) -> bool:
        if not names:
            code.update({name: each for name, each in members.items() if hasattr(type(each), "__get__")})
            names.update(members)
        return members.keys() == names and all(map(operator.is_, map(members.get, code), code.values()))

    return unchanged(cls.__name__, test, functools.partial(of_class, cls))


def of_original(position: int, real: Any) -> Root:
    def test(walk: Walk) -> bool:
        return position < len(walk.originals) and walk.originals[position] is real

    return unchanged("the object of a callback", test, functools.partial(of_original, position, real))


def of_setting(read: Callable[[], object], text: str) -> Root:
    return Root(read.__name__, lambda walk: repr(read()), ("same", Pin(text)), True)


def of_jax_settings() -> Root:
    now = settings.of_a_direct_call()
    return unchanged("a setting of JAX's", lambda walk: settings.of_a_direct_call() == now, of_jax_settings)


def _may_change(spec: Spec) -> bool:
    """Though it brought no mutable object: it holds one that was met before, or the keywords of a `partial`."""
    if spec[0] not in ("object", "function"):
        return bool(spec[0] == "again")
    return bool(spec[1].cls is functools.partial and spec[1].keys) or any(map(_may_change, spec[2]))


def are_all_same(roots: list[Root], walk: Walk) -> bool:
    """The usual case, and the quick one: modules, functions and numbers that nobody has replaced."""
    for _, get, _, _, value, _, _, _ in roots:  # noqa: SIM110 (a generator would double the cost)
        if value is NOTHING or get(walk) is not value:
            return False
    return True


def first_change(roots: list[Root], walk: Walk) -> str | None:
    """The name of a root that is not as it was. If all are, `walk` has gained their leaves."""
    for root in roots:
        name, get, spec, _, same, contents, _, _ = root
        value = get(walk)
        if value is same:
            continue
        if contents is None:
            if root.described(value, walk) != spec:
                return name
        elif (own := Walk()).spec(value, True) != spec or tuple(map(fingerprint, own.leaves)) != contents:
            return name
    return None
