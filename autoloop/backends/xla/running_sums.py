"""On the CPU, compute a long running sum in one pass. XLA's own form adds each element many times over."""

from collections.abc import Sequence

from autoloop.ir import Block, Op, Value, scalar
from autoloop.ir.builder import Builder, identity, rewrite

MIN_LENGTH = 256


def loop_running_sums(block: Block) -> None:
    rewrite(block, _as_loop)


def _as_loop(op: Op, out: Builder) -> Sequence[Value] | None:
    if op.name != "cumsum" or op.attrs["reverse"]:
        return None
    source = op.operand
    # In fewer bits, one running total of floats loses digits that XLA's tree of sums keeps.
    if (
        source.ndim != 1
        or not MIN_LENGTH <= source.size < 2**31
        or not (source.kind in "iu" or source.dtype == "float64")
    ):
        return None

    def step(inner: Builder, carries: list[Value], counter: Value) -> list[Value]:
        total = inner.apply("add", carries[1], inner.row(source, counter))
        return [inner.write(carries[0], inner.reshape(total, [1]), [counter]), total]

    inits = [out.full(source.shape, 0, source.dtype), identity("add", source.dtype)]
    return out.loop(scalar(source.size, "int32"), inits, step, op.source)[:1]
