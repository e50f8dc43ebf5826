"""Running a program: directly, or as part of the outer transformation's."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import jax
import numpy as np

from autoloop.errors import AutoloopError
from autoloop.jit.inputs import Walk
from autoloop.jit.outside import CALL_TOKEN
from autoloop.jit.program import Program
from autoloop.primitives import call_program, raise_if
from autoloop.staging import effects
from autoloop.staging.export import Run
from autoloop.tracing import failures
from autoloop.tracing.places import Place

_UNCHANGED = contextlib.nullcontext()


def _apply(program: Program, *leaves: Any) -> list[Any]:
    avals = program.jaxpr.in_avals
    typed = [
        x if not isinstance(aval.dtype, np.dtype) else jax.lax.convert_element_type(x, aval.dtype)
        for x, aval in zip(leaves, avals)
    ]
    return call_program(program.jaxpr, *typed)


class Runner:
    """`place` is where errors about the arguments point."""

    def __init__(self, program: Program, name: str, place: Place | None) -> None:
        self.program, self.place = program, place
        apply = functools.partial(_apply, program)
        apply.__name__ = name  # type: ignore[attr-defined]
        self.jitted = jax.jit(apply)
        self.first_register = len(program.jaxpr.out_avals) - len(program.registers)
        self.code_at = self.first_register + program.registers.index(failures.CODE) if program.registers else None
        self.has_token = CALL_TOKEN in program.inputs

    def precision(self) -> Any:
        return jax.enable_x64(True) if self.program.wide else _UNCHANGED

    def arguments(self, walk: Walk, token: Any = None) -> list[Any]:
        leaves = walk.leaves
        given = [token if position == CALL_TOKEN else leaves[position] for position in self.program.inputs]
        if not self.program.wide:
            self._check_narrowing(given)
        return given

    def _check_narrowing(self, given: list[Any]) -> None:
        for value in given:
            if type(value) is int or (
                isinstance(value, (np.ndarray, np.generic)) and value.dtype in (np.int64, np.uint64)
            ):
                array = np.asarray(value)
                if (array.astype(np.uint32 if array.dtype == np.uint64 else np.int32) != array).any():
                    raise self.refusal(
                        "An integer argument does not fit in the 32 bits that JAX is set to.", "Set `jax_enable_x64`."
                    )

    def refusal(self, cause: str, fix: str) -> AutoloopError:
        return AutoloopError(cause, fix, *(self.place[:2] if self.place else ()))

    def run(self, walk: Walk, call: effects.Call | None) -> Any:
        program = self.program
        if program.written:
            self._check_overlap(walk)
        with self.precision():
            values = self.jitted(*self.arguments(walk, call and call.token))
        if self.code_at is not None and (code := np.asarray(values[self.code_at])) or (call and call.error):
            if call and call.error:
                raise call.error
            raise failures.exception_of(
                program.failures, {**dict(zip(program.registers, values[self.first_register :])), failures.CODE: code}
            )
        run = Run(values, walk.originals)
        if program.write_back:
            program.write_back(run)
        return program.result(run)  # type: ignore[misc]

    def _check_overlap(self, walk: Walk) -> None:
        for position in self.program.written:
            array = walk.originals[position]
            for other in walk.originals:
                if (
                    type(other) is np.ndarray
                    and other is not array
                    and (other.base is not None or array.base is not None)
                ):
                    if np.may_share_memory(array, other) and np.shares_memory(array, other):
                        raise self.refusal(
                            "The function writes to an array that overlaps another one that it is given.",
                            "Pass the whole array and slice it inside the function, or pass a copy.",
                        )

    def run_transformed(self, walk: Walk) -> Any:
        program = self.program
        values = _apply(program, *self.arguments(walk))
        results, registers = values[: self.first_register], values[self.first_register :]
        if self.code_at is not None:
            make = functools.partial(_exception, program)
            if program.result is None and not registers[1:] and len(program.failures) == 1:
                raise make(np.int32(1))
            results = raise_if(values[self.code_at] != 0, make, registers, results)
        return program.result(Run(results, walk.originals)) if program.result else None


def _exception(program: Program, *registers: Any) -> BaseException:
    return failures.exception_of(program.failures, dict(zip(program.registers, registers)))
