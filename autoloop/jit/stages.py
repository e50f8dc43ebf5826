"""What `lower` gives: JAX's own stages, whose compiled form takes the user's arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autoloop.jit.running import Runner


class _Stage:
    def __init__(self, stage: Any, runner: Runner, function: Callable[..., Any]) -> None:
        self._stage, self._runner, self._function = stage, runner, function

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)


class Executable(_Stage):
    """As `jax.stages.Compiled`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


class Lowered(_Stage):
    """As `jax.stages.Lowered`."""

    def compile(self, *args: Any, **kwargs: Any) -> Executable:
        with self._runner.precision():
            return Executable(self._stage.compile(*args, **kwargs), self._runner, self._function)


class TracedStage(_Stage):
    """As `jax.stages.Traced`."""

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        with self._runner.precision():
            return Lowered(self._stage.lower(*args, **kwargs), self._runner, self._function)
