"""Programs on disk, for `cache=True`.

An entry is found by the call's description, without its sizes. It holds what each of its program's roots was, and
serves only if all of them have the same digest now.
"""

from __future__ import annotations

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import llvmlite
import numpy as np
import scipy

from autoloop.backends.native import machine, runtime
from autoloop.backends.native.direct import Unsupported
from autoloop.jit import disk, portable
from autoloop.jit.inputs import Walk, fingerprint
from autoloop.jit.native_running import NativeRunner
from autoloop.jit.portable import Table, Unstorable
from autoloop.jit.program import Request
from autoloop.jit.roots import NOTHING, Root, first_change
from autoloop.jit.running import Runner
from autoloop.jit.sizes import Open, Pattern, Position, holds, leaf_at, with_sizes

_MOST_TRIED = 64


class _Entry(NamedTuple):
    """Each of `roots` is the digest of a root, and the pickled way to get it."""

    pattern: Pattern
    roots: list[tuple[str, bytes]]
    static: tuple[Position, ...]
    static_digest: str
    runner: bytes


@functools.cache
def _installation() -> Any:
    files = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".ll"))
    ours = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
    libraries = tuple(each.__version__ for each in (np, scipy, jax, llvmlite))
    return ours, libraries, sys.version, sys.flags.optimize, machine.processor()


def _key(request: Request, table: Table) -> tuple[str, list[int]]:
    """Also the lengths of the arguments' arrays."""
    sizes: list[int] = []
    specs = with_sizes([spec for spec, _, _ in request.arguments], iter(lambda: None, 0), sizes)
    options = request.settings, request.static, request.checks, request.dialect, runtime.thread_count()
    callee = Walk().spec(request.function)
    return table.digest((_installation(), callee, specs, options))[:32], sizes


def _examined(root: Root, walk: Walk, table: Table) -> tuple[Root, str]:
    """The root as it is now, and its digest. `walk` gains its leaves."""
    if root.maker is not None:
        return root.maker(), ""
    value, count = root.get(walk), len(walk.functions)
    own = walk if root.contents is None else Walk()
    spec = root.described(value, own)
    contents = None if root.contents is None else tuple(map(fingerprint, own.leaves))
    digest = table.digest((spec, contents))
    for function in own.functions[count if own is walk else 0 :]:
        table.note(function)
    same = root.value if root.value is NOTHING else value
    return root._replace(spec=spec, value=same, contents=contents), digest


def _recipe(root: Root) -> Root:
    """Without what it found in this process."""
    if root.maker is not None:
        return Root(root.name, Walk.size, (), True, maker=root.maker)
    return root._replace(spec=(), value=NOTHING if root.value is NOTHING else None, contents=root.contents and ())


def _started(request: Request) -> tuple[str, list[int], Table]:
    key, sizes = _key(request, table := Table())
    for function in (request.function, *request.walk.functions):
        table.note(function)
    return key, sizes, table


def _pickled(request: Request, runner: Runner) -> tuple[str, bytes]:
    """The name and the contents of the entry. Raises `Unstorable`."""
    program = runner.program
    if not isinstance(runner, NativeRunner) or runner.executable is None:
        raise Unstorable("it runs on XLA, for which JAX has a persistent cache of its own")
    if program.process_bound:
        raise Unstorable(program.process_bound)
    key, pattern, table = _started(request)
    walk, recipes = request.walk.copy(), []
    for root in program.roots:
        recipe = portable.dumps(_recipe(root), table)
        recipes.append((_examined(root, walk, table)[1], recipe))
    static = tuple(program.static_leaves)
    entry = _Entry(tuple(pattern), recipes, static, _static_digest(static, walk), portable.dumps(runner, table))
    variant = Table().digest((entry.pattern, tuple(digest for digest, _ in recipes), static, entry.static_digest))
    openness = sum(isinstance(size, Open) for size in pattern)
    return f"{key}-{openness:03}-{variant[:32]}", pickle.dumps((tuple(entry), machine.shared_objects.copy()))


def _static_digest(static: Sequence[Position], walk: Walk) -> str:
    return Table().digest(tuple(fingerprint(leaf_at(walk, position)) for position in static))


def store(request: Request, runner: Runner, *, writes: bool) -> str:
    """Why it cannot be stored, or nothing."""
    try:
        name, contents = _pickled(request, runner)
        disk.write(name, contents) if writes else disk.prepared()
    except (Unstorable, Unsupported, OSError) as why:
        return str(why)
    return ""


def load(request: Request, loaded: dict[str, Runner]) -> tuple[Runner, Walk] | None:
    """The most exact stored program that serves. `loaded` keeps them by name, for calls of other sizes."""
    try:
        key, sizes, table = _started(request)
    except Unstorable:
        return None
    for name in sorted(disk.names(key))[:_MOST_TRIED]:
        found = _quietly(functools.partial(_served, name, sizes, request.walk, table.copy(), loaded))
        if found:
            disk.touch(name)
            return found
    return None


def _quietly(attempt: Callable[[], Any]) -> Any:
    """A root of another program may be gone, in any way."""
    try:
        return attempt()
    except Exception:
        return None


def _served(
    name: str, sizes: list[int], given: Walk, table: Table, loaded: dict[str, Runner]
) -> tuple[Runner, Walk] | None:
    if (contents := disk.read(name)) is None:
        return None
    fields, shared_objects = pickle.loads(contents)
    if not holds((entry := _Entry(*fields)).pattern, sizes):
        return None
    roots, walk = [], given.copy()
    for digest, recipe in entry.roots:
        root, now = _examined(portable.loads(recipe, table), walk, table)
        if now != digest:
            return None
        roots.append(root)
    if _static_digest(entry.static, walk) != entry.static_digest:
        return None
    if name not in loaded or first_change(loaded[name].program.roots, given.copy()) is not None:
        machine.shared_objects.update(shared_objects)
        runner = loaded[name] = portable.loads(entry.runner, table)
        runner.program.roots = roots
        runner.program.static_leaves = {at: fingerprint(leaf_at(walk, at)) for at in entry.static}
    return loaded[name], walk
