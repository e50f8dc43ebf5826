"""Tracing the IR back into a jaxpr, through `lax`, which knows how this JAX spells each primitive."""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr

from autoloop.ir import REDUCTIONS, Block, Op, Value

_BITWISE = {"and": lax.bitwise_and, "or": lax.bitwise_or, "xor": lax.bitwise_xor, "not": lax.bitwise_not}


class Writer:
    """A back end with operations of its own extends `perform`."""

    def to_jaxpr(self, block: Block, in_avals: Sequence[Any], out_avals: Sequence[Any]) -> ClosedJaxpr:
        def function(*arguments: Any) -> list[Any]:
            results = self.run(block, [_typed(argument, weak=False) for argument in arguments], {})
            return [_typed(result, weak=_is_weak(aval)) for result, aval in zip(results, out_avals)]

        with jax.disable_jit(False):
            return jax.make_jaxpr(function)(*in_avals)

    def run(self, block: Block, arguments: Sequence[Any], arrays: dict[Value, Any]) -> list[Any]:
        arrays.update(zip(block.params, arguments))
        for op in block.ops:
            with located(op):
                arrays.update(zip(op.outputs, self.perform(op, lookup(op.inputs, arrays), arrays)))
        return lookup(block.results, arrays)

    def perform(self, op: Op, inputs: Sequence[Any], arrays: dict[Value, Any]) -> Sequence[Any]:
        """Apply one operation to JAX values. `arrays` holds the outer values that its blocks use."""
        if op.blocks:
            return self._control_flow(op, inputs, arrays)
        if op.name == "opaque":
            # Its own rules may promote types, so it gets back the weak types that it was traced with.
            eqn = op.attrs["equation"]
            inputs = [_typed(array, weak=_is_weak(var.aval)) for array, var in zip(inputs, eqn.invars)]
            mesh = jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh())  # Not the one it was traced under.
            with eqn.ctx.manager, mesh:
                outputs = eqn.primitive.bind(*inputs, **eqn.primitive.get_bind_params(eqn.params))
            return [_typed(array, weak=False) for array in (outputs if eqn.primitive.multiple_results else [outputs])]
        if op.primitive is not None:
            outputs = op.primitive.bind(*inputs, **op.attrs)
            return outputs if op.primitive.multiple_results else [outputs]
        return [_built(op, inputs)]

    def _control_flow(self, op: Op, inputs: Sequence[Any], arrays: dict[Value, Any]) -> Sequence[Any]:
        def runner(block: Block) -> Any:
            return lambda arguments=(): self.run(block, arguments, arrays)

        body = runner(op.body)
        match op.name:
            case "cond" if op.which.kind == "b":
                return lax.cond(inputs[0], body, runner(op.blocks[0]))
            case "cond":
                return lax.switch(inputs[0], [runner(branch) for branch in op.blocks])
            case "while":
                return lax.while_loop(lambda state: runner(op.blocks[0])(state)[0], body, list(inputs))
            case "for":
                zero, one = (np.asarray(number, op.count.dtype)[()] for number in (0, 1))
                return lax.while_loop(
                    lambda state: lax.lt(state[0], inputs[-1]),
                    lambda state: [lax.add(state[0], one), *body([*state[1:], state[0]])],
                    [zero, *inputs[:-1]],
                )[1:]

        def step(carries: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
            results = body([*carries, *slices])
            return results[: op.carries], results[op.carries :]

        options = {key: op.attrs[key] for key in ("length", "reverse", "unroll")}
        finals, stacked = lax.scan(step, list(inputs[: op.carries]), list(inputs[op.carries :]), **options)
        return [*finals, *stacked]


to_jaxpr, perform = Writer().to_jaxpr, Writer().perform


def lookup(values: Sequence[Value], arrays: dict[Value, Any]) -> list[Any]:
    return [arrays[value] if value.data is None or value in arrays else constant(value) for value in values]


def constant(value: Value) -> Any:
    return value.data if isinstance(value.data, np.generic | np.ndarray) else _typed(value.data, weak=False)


def _is_weak(aval: Any) -> bool:
    return getattr(aval, "weak_type", False)


def _typed(array: Any, *, weak: bool) -> Any:
    aval = jax.typeof(array)
    if _is_weak(aval) == weak or not isinstance(aval, jax.core.ShapedArray):
        return array
    return lax.convert_element_type_p.bind(array, new_dtype=aval.dtype, weak_type=weak, sharding=None)


def located(op: Op) -> contextlib.AbstractContextManager:
    if op.source is None:
        return contextlib.nullcontext()
    name_stack = source_info_util.current_name_stack() + op.source.name_stack
    return source_info_util.user_context(op.source.traceback, name_stack=name_stack)


def _built(op: Op, inputs: Sequence[Any]) -> Any:
    """An operation that a `Builder` made."""
    shape, dtype = op.output.shape, op.output.dtype
    match op.name:
        case "convert":
            return lax.convert_element_type_p.bind(inputs[0], new_dtype=dtype, weak_type=False, sharding=None)
        case "reshape":
            return lax.reshape(inputs[0], shape)
        case "broadcast":
            return lax.broadcast_in_dim(inputs[0], shape, op.attrs["axes"])
        case "transpose":
            return lax.transpose(inputs[0], op.attrs["order"])
        case "iota":
            return lax.broadcasted_iota(dtype, shape, op.attrs["axis"])
        case "concatenate":
            return lax.concatenate(inputs, op.attrs["dimension"])
        case "read":
            starts = _starts(inputs[1:], op.array.shape, shape)
            if all(isinstance(start, np.generic) for start in starts):
                begins = [int(start) for start in starts]
                return lax.slice(inputs[0], begins, [begin + size for begin, size in zip(begins, shape)])
            return lax.dynamic_slice_p.bind(inputs[0], *starts, slice_sizes=shape)
        case "write":
            return lax.dynamic_update_slice_p.bind(*inputs[:2], *_starts(inputs[2:], shape, op.update.shape))
        case "dot":
            return lax.dot_general(*inputs, **op.attrs)
        case name if name in REDUCTIONS:
            return getattr(lax, name)(inputs[0], op.attrs["axes"])
    return lax_function(op.name)(*inputs, **op.attrs)


def lax_function(name: str) -> Any:
    return _BITWISE.get(name) or getattr(lax, name)


def _starts(starts: Sequence[Any], whole: Sequence[int], part: Sequence[int]) -> list[Any]:
    """XLA wants the starts of a slice to have one type."""
    types = {start.dtype for start in starts if not isinstance(start, np.generic)}
    dtype = np.dtype(np.int32) if not types else types.pop() if len(types) == 1 else np.result_type(*types)
    if dtype.kind == "f" or np.iinfo(dtype).max < max(whole, default=0):
        dtype = jax.dtypes.canonicalize_dtype(np.int64)
    return [
        dtype.type(min(max(int(start), 0), size - taken))
        if isinstance(start, np.generic)
        else (start if start.dtype == dtype else lax.convert_element_type(start, dtype))
        for start, size, taken in zip(starts, whole, part)
    ]
