"""Reading a jaxpr into the IR, with nested `jit` calls inlined."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, primitives

from autoloop.ir import PURE, Block, Op, Value, cropping, scalar
from autoloop.ir.builder import Builder, replaced

CALLS = frozenset({"jit", "pjit", "closed_call", "core_call", "eval_jaxpr"})
_CUSTOM_DERIVATIVES = frozenset({"custom_jvp_call", "custom_vjp_call"})


def from_jaxpr(closed: ClosedJaxpr, *, final: bool = False) -> Block:
    """With `final`, the program is never differentiated again, so calls with custom derivatives are inlined too."""
    return Reader(final).block(closed, [])


def trace(out: Builder, function: Callable[..., Any], *arguments: Value) -> list[Value]:
    """Append the operations that a JAX function performs."""
    return Reader(final=True).trace(out, function, *arguments)


def aval(value: Value) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(value.shape, value.dtype)


def called(eqn: JaxprEqn) -> Any:
    return eqn.params["jaxpr"] if "jaxpr" in eqn.params else eqn.params["call_jaxpr"]


def _value(aval: Any) -> Value:
    is_array = isinstance(aval, jax.core.ShapedArray)
    return Value(aval.shape, aval.dtype) if is_array else Value((), None)


def _constant(data: object, aval: Any) -> Value:
    value = _value(aval)
    if value.kind != "?" and not isinstance(data, jax.Array):
        if not value.shape:
            return scalar(data, value.dtype)
        data = np.asarray(data, value.dtype)
    value.data = data
    return value


class Reader:
    def __init__(self, final: bool) -> None:
        self.final = final

    def block(self, closed: ClosedJaxpr, outer: Sequence[Value]) -> Block:
        """The first inputs of the jaxpr are the values `outer`; the others become parameters."""
        params = [_value(var.aval) for var in closed.jaxpr.invars[len(outer) :]]
        out = Builder()
        return Block(params, out.ops, self.inline(closed, [*outer, *params], out))

    def trace(self, out: Builder, function: Callable[..., Any], *arguments: Value) -> list[Value]:
        return self.inline(jax.make_jaxpr(function)(*map(aval, arguments)), arguments, out)

    def inline(self, closed: Any, arguments: Sequence[Value], out: Builder) -> list[Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values = {var: _constant(data, var.aval) for var, data in zip(jaxpr.constvars, getattr(closed, "consts", ()))}
        values.update(zip(jaxpr.invars, arguments))

        def lookup(atom: object) -> Value:
            return _constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

        for eqn in jaxpr.eqns:
            first = len(out.ops)
            values.update(zip(eqn.outvars, self.equation(eqn, [lookup(atom) for atom in eqn.invars], out)))
            for op in out.ops[first:]:
                op.source = op.source or eqn.source_info
        return [lookup(atom) for atom in jaxpr.outvars]

    def equation(self, eqn: JaxprEqn, inputs: list[Value], out: Builder) -> Sequence[Value]:
        name = eqn.primitive.name
        outputs = [_value(var.aval) for var in eqn.outvars]
        if eqn.primitive is cropping.PRIMITIVES.get(own := name.removeprefix("autoloop_")):
            return out.push(Op(own, inputs, outputs, dict(eqn.params), primitive=eqn.primitive))
        if self.looks_into(eqn):
            if (callee := self.callee(eqn)) is not None:
                return self.inline(callee, inputs, out)
            if (op := self.control_flow(eqn, inputs, outputs)) is not None:
                return out.push(op)
            if self.final and name == "stop_gradient":
                return inputs
            if _is_lax(eqn.primitive) and all(value.kind != "?" for value in (*inputs, *outputs)):
                if (results := _respell(name, eqn.params, inputs, outputs, out)) is not None:
                    return results
                name = name.removesuffix("_general")
                resizes = name == "bitcast_convert_type" and inputs[0].shape != outputs[0].shape
                if name in PURE and not resizes:
                    return out.push(Op(name, inputs, outputs, dict(eqn.params), primitive=eqn.primitive))
        return out.push(Op("opaque", inputs, outputs, {"equation": eqn}))

    def looks_into(self, eqn: JaxprEqn) -> bool:
        return not eqn.ctx.xla_metadata

    def callee(self, eqn: JaxprEqn) -> Any:
        """The jaxpr to inline in place of the equation, or None."""
        if eqn.primitive.name in CALLS:
            shardings = (*eqn.params.get("in_shardings", ()), *eqn.params.get("out_shardings", ()))
            inlines = not any(isinstance(sharding, jax.sharding.Sharding) for sharding in shardings)
        else:
            inlines = self.final and eqn.primitive.name in _CUSTOM_DERIVATIVES
        return called(eqn) if inlines else None

    def control_flow(self, eqn: JaxprEqn, inputs: list[Value], outputs: list[Value]) -> Op | None:
        name, params = eqn.primitive.name, eqn.params
        if name == "scan":
            if "ft_in" in params:
                consts, carries, _ = (len(list(part)) for part in params["ft_in"].unpack())
            else:
                consts, carries = params["num_consts"], params["num_carry"]
            attrs = {"carries": carries, **{key: params[key] for key in ("length", "reverse", "unroll")}}
            return Op("scan", inputs[consts:], outputs, attrs, [self.block(params["jaxpr"], inputs[:consts])])
        # `vmap` can give a `while` one condition for each lane. That one stays opaque.
        if name == "while" and not params["cond_jaxpr"].out_avals[0].shape:
            middle = params["cond_nconsts"]
            end = middle + params["body_nconsts"]
            test = self.block(params["cond_jaxpr"], inputs[:middle])
            body = self.block(params["body_jaxpr"], inputs[middle:end])
            return Op("while", inputs[end:], outputs, {"carries": len(outputs)}, [test, body])
        if name == "cond" and params.get("branches_platforms") is None:
            branches = [self.block(branch, inputs[1:]) for branch in params["branches"]]
            which, cast = inputs[0], inputs[0].made_by("convert")
            if cast and cast.inputs[0].kind == "b" and len(branches) == 2:
                which = cast.inputs[0]
            return Op("cond", [which], outputs, {}, branches)
        return None


def _is_lax(primitive: Any) -> bool:
    """Whether this is JAX's own primitive, and not somebody else's of the same name."""
    name = "add_jaxvals_p" if primitive.name == "add_any" else primitive.name.replace("-", "_") + "_p"
    return any(getattr(module, name, None) is primitive for module in (jax.lax, primitives))


def _respell(
    name: str, params: dict[str, Any], inputs: list[Value], outputs: list[Value], out: Builder
) -> Sequence[Value] | None:
    """The operation in the builder's terms, if it has a form there."""
    if not outputs:
        return None
    shape, dtype = outputs[0].shape, outputs[0].dtype
    match name:
        case "convert_element_type" if params.get("sharding") is None:
            return [out.convert(inputs[0], dtype)]
        case "copy":
            return inputs
        case "add_any" if outputs[0].kind != "b":
            return [out.apply("add", *inputs)]
        case "squeeze":
            return [out.reshape(inputs[0], shape)]
        case "reshape":
            return [out.reshape(out.transpose(inputs[0], params["dimensions"] or ()), shape)]
        case "broadcast_in_dim":
            return [out.broadcast(inputs[0], shape, params["broadcast_dimensions"])]
        case "transpose":
            return [out.transpose(inputs[0], params["permutation"])]
        case "iota":
            return [out.iota(shape, params["dimension"], dtype)]
        case "dynamic_slice":
            return [out.read(inputs[0], inputs[1:], shape)]
        case "dynamic_update_slice":
            return [out.write(inputs[0], inputs[1], inputs[2:])]
        case "slice" if all(stride == 1 for stride in params["strides"] or ()):
            return [out.read(inputs[0], params["start_indices"], shape)]
        case "stack":
            axis = params["axis"]
            return [out.concatenate([out.reshape(part, replaced(shape, axis, 1)) for part in inputs], axis)]
        case "split" | "unstack":
            parts, start, axis = [], 0, params["axis"]
            for output in outputs:
                size = output.shape[axis] if name == "split" else 1
                part = out.read(
                    inputs[0], replaced([0] * inputs[0].ndim, axis, start), replaced(inputs[0].shape, axis, size)
                )
                parts.append(out.reshape(part, output.shape))
                start += size
            return parts
        case "tile":
            pairs = [size for pair in zip(params["reps"], inputs[0].shape) for size in pair]
            return [out.reshape(out.broadcast(inputs[0], pairs, range(1, len(pairs), 2)), shape)]
    return None
