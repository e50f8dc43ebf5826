"""Timing shared by the benchmarks. Every figure is a ratio of times taken side by side in one run."""

import contextlib
import copy
import json
import multiprocessing
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np


class Timing(NamedTuple):
    first: float
    """Seconds for the first call, which compiles."""
    best: float
    arrays: list[np.ndarray]
    """All that the first call returned, then what it left in its array arguments."""


def timed_call(function: Callable[..., Any], args: Sequence[Any]) -> tuple[float, list[np.ndarray]]:
    """One call on fresh copies, until its results are NumPy arrays."""
    args = copy.deepcopy(args)
    start = time.perf_counter()
    results = [np.asarray(leaf) for leaf in jax.tree.leaves(function(*args))]
    seconds = time.perf_counter() - start
    return seconds, results + [arg for arg in args if isinstance(arg, np.ndarray)]


def measure(function: Callable[..., Any], args: Sequence[Any], repeats: int = 5) -> Timing:
    first, arrays = timed_call(function, args)
    return Timing(first, min(timed_call(function, args)[0] for _ in range(repeats)), arrays)


def agree(got: Sequence[np.ndarray], want: Sequence[np.ndarray]) -> bool:
    """Item by item, or in norm where a kernel amplifies rounding."""
    return len(got) == len(want) and all(
        a.shape == b.shape
        and (np.allclose(a, b, equal_nan=True) or np.linalg.norm(1.0 * a - b) < 1e-5 * np.linalg.norm(b))
        for a, b in zip(got, want)
    )


def messages_from(target: Callable[..., None], args: Sequence[Any], most: int, timeout: float) -> list[Any]:
    """What `target(*args, pipe)` sends from a process of its own, until it dies or is silent for too long."""
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("spawn").Process(target=target, args=(*args, theirs))
    worker.start()
    theirs.close()
    messages = []
    with contextlib.suppress(EOFError):
        while len(messages) < most and ours.poll(timeout):
            messages.append(ours.recv())
    worker.kill()
    return messages


def save(path: Path | None, rows: Any) -> None:
    if path:
        path.write_text(json.dumps(rows, indent=1))
