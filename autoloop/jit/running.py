"""Running a program: directly, or as part of the outer transformation's."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from autoloop.backends.xla import transfer
from autoloop.internals import is_under_checkify
from autoloop.jit.inputs import Walk
from autoloop.jit.outside import CALL_TOKEN
from autoloop.jit.packs import PACKED
from autoloop.jit.program import Program, refusal_at
from autoloop.jit.sizes import leaf_at
from autoloop.staging.control import effects
from autoloop.staging.templates.export import Run
from autoloop.tracing import failures
from autoloop.tracing.guesses import FailedHope
from autoloop.tracing.places import Place
from autoloop.transforms import call_program, raise_if


def _apply(program: Program, *leaves: Any) -> list[Any]:
    with jax.enable_x64(program.wide):
        typed = [
            jax.lax.convert_element_type(leaf, aval.dtype) if isinstance(aval.dtype, np.dtype) else leaf
            for leaf, aval in zip(leaves, program.jaxpr.in_avals)
        ]
        if is_under_checkify():
            return jaxpr_as_fun(program.jaxpr)(*typed)
    return call_program(program.jaxpr, *typed, backend=program.backend)


def _exception(program: Program, *registers: Any) -> BaseException:
    return failures.exception_of(program.failures, dict(zip(program.registers, registers)))


class Runner:
    """`walk` is that of the call which the program was traced for. `place` is where errors about arguments point."""

    def __init__(self, program: Program, walk: Walk, name: str, place: Place | None) -> None:
        self.program, self.place = program, place
        self.first_register = len(program.jaxpr.out_avals) - len(program.registers)
        self.code_at = self.first_register + program.registers.index(failures.CODE) if program.registers else None
        self.has_token = CALL_TOKEN in program.inputs
        leaves = [None if position == CALL_TOKEN else leaf_at(walk, position) for position in program.inputs]
        avals = program.jaxpr.in_avals
        self.large = [
            k for k, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray) and transfer.is_large(avals[k])
        ]
        self.narrowed = [
            k for k, leaf in enumerate(leaves) if not program.wide and _is_narrowed_integer(leaf, avals[k].dtype)
        ]
        written = [walk.originals[position] for position in program.written]
        donated = [k for k in self.large if any(leaves[k] is array for array in written)]
        donated += [k for k in program.donated if isinstance(leaves[k], (jax.Array, jax.ShapeDtypeStruct))]
        apply = functools.partial(_apply, program)
        apply.__name__ = name  # type: ignore[attr-defined]
        self.jitted = jax.jit(apply, donate_argnums=donated, compiler_options=program.compiler_options)
        self.precision = functools.partial(jax.enable_x64, True) if program.wide else contextlib.nullcontext
        self.takes_all_leaves = program.inputs == list(range(len(walk.leaves)))
        self.takes_leaves = self.takes_all_leaves and not (self.large or self.narrowed)

    def arguments(self, walk: Walk, token: Any = None) -> list[Any]:
        given = [token if position == CALL_TOKEN else leaf_at(walk, position) for position in self.program.inputs]
        for k in self.narrowed:
            array = np.asarray(given[k])
            if (array.astype(self.program.jaxpr.in_avals[k].dtype) != array).any():
                cause = "An integer argument does not fit in the 32 bits that JAX is set to."
                raise refusal_at(self.place, cause, "Set `jax_enable_x64`.")
        return given

    def run(self, walk: Walk, call: effects.Call | None) -> Any:
        program = self.program
        if program.written:
            self._check_overlap(walk)
        given = walk.leaves if self.takes_leaves else self.arguments(walk, call and call.token)
        with self.precision():
            for k in self.large:
                given[k] = transfer.staged(given[k], program.jaxpr.in_avals[k].dtype)
            values = self.jitted(*given)
        if self.code_at is not None:
            self._raise_failure(values, call)
        run = Run(values, walk.originals)
        if program.write_back:
            program.write_back(run)
        result = program.result(run)  # type: ignore[misc]
        if self.large:
            jax.block_until_ready(values)
            transfer.release([*(given[k] for k in self.large), *values[: len(program.written)]])
        return result

    def _raise_failure(self, values: Sequence[Any], call: effects.Call | None) -> None:
        code = jax.device_get(values[self.code_at])  # type: ignore[index]
        if call and call.error:
            raise call.error
        if code and self.program.hopeful:
            raise FailedHope(None)
        if code:
            raise _exception(self.program, *values[self.first_register :])

    def _check_overlap(self, walk: Walk) -> None:
        arrays = (each for each in walk.originals if isinstance(each, np.ndarray))
        if walk.has_packs and any(walk.positions.get(id(array.base)) == PACKED for array in arrays):
            if self.program.hopeful:
                raise FailedHope(None)
            raise refusal_at(self.place, "An array is a view of one in a large container.", "Pass a copy.")
        for position in self.program.written:
            array = walk.originals[position]
            if not array.flags.forc and _may_repeat_items(array):
                cause = "The function writes to an array whose items overlap in memory."
                raise refusal_at(self.place, cause, "Pass a copy, or the array that it is a view of.")
            for other in walk.originals:
                if isinstance(other, np.ndarray) and other is not array and _overlap(array, other):
                    raise refusal_at(
                        self.place,
                        "The function writes to an array that overlaps another one that it is given.",
                        "Pass the whole array and slice it inside the function, or pass a copy.",
                    )

    def run_transformed(self, walk: Walk) -> Any:
        program = self.program
        values = _apply(program, *self.arguments(walk))
        results, registers = values[: self.first_register], values[self.first_register :]
        if self.code_at is not None:
            make = functools.partial(_exception, program)
            if program.result is None and not program.failures[-1].registers:
                raise failures.exception_of(program.failures, {failures.CODE: len(program.failures)})
            results = raise_if(values[self.code_at] != 0, make, registers, results)
        run = Run(results, walk.originals)
        if program.write_back:
            program.write_back(run)
        return program.result(run) if program.result else None


def _is_narrowed_integer(leaf: object, dtype: Any) -> bool:
    is_host_integer = type(leaf) is int or (isinstance(leaf, (np.ndarray, np.generic)) and leaf.dtype.kind in "iu")
    return is_host_integer and np.asarray(leaf).dtype != dtype


def _may_repeat_items(array: np.ndarray) -> bool:
    """Whether some axis steps by less than the finer ones span, as after `as_strided`."""
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    return False


def _overlap(a: np.ndarray, b: np.ndarray) -> bool:
    return (a.base is not None or b.base is not None) and np.may_share_memory(a, b) and np.shares_memory(a, b)
