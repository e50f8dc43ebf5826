"""Take two steps at a time in a loop whose arrays trade places.

After `u, v = v, u`, XLA copies both arrays to where the next step expects them. After two steps they are back.
"""

from collections.abc import Sequence

from autoloop.ir import Block, Op, Value, origin, scalar, walk
from autoloop.ir.builder import Builder, rewrite

MIN_ELEMENTS = 64  # Smaller arrays are as cheap to copy.
MAX_OPERATIONS = 2000  # In a body that is to be repeated; it also bounds the growth of nested loops.


def pair_swaps(block: Block) -> None:
    rewrite(block, _pair)


def _pair(loop: Op, out: Builder) -> Sequence[Value] | None:
    if loop.name not in ("for", "while"):
        return None
    params = loop.body.params[: loop.carries]
    places = {param: position for position, param in enumerate(params)}
    sources = [places.get(origin(result, loop.body)) for result in loop.body.results]
    partners = list(range(loop.carries))
    for position, source in enumerate(sources):
        # One of the two may be computed afresh: `old, new = new, f(old, new)`.
        if source is None or sources[source] not in (position, None) or params[source].size < MIN_ELEMENTS:
            continue
        if partners[position] == position and partners[source] == source:
            partners[position], partners[source] = source, position
    if partners == sorted(partners) or sum(1 for _ in walk([loop])) > MAX_OPERATIONS:
        return None
    return out.in_rounds(loop, 2) if loop.name == "for" else _pair_tested(loop, partners, out)


def _pair_tested(loop: Op, partners: list[int], out: Builder) -> list[Value] | None:
    """The second step of a pair may not be taken. Then the loop ends with the arrays in each other's places."""
    test, body = loop.blocks
    if any(value.kind == "?" for value in loop.outputs) or any(op.name == "opaque" for op in walk(test.ops)):
        return None

    def exchanged(values: Sequence[Value]) -> list[Value]:
        return [values[partner] for partner in partners]

    def second_step(inner: Builder, carries: list[Value], _: Value) -> list[Value]:
        state = inner.inline(body, exchanged(carries[:-2]))
        return [*state, inner.inline(test, state)[0], scalar(False, bool)]

    # Two more carries: whether to go on, and whether the arrays are exchanged.
    inits = [*loop.inputs, out.inline(test, loop.inputs)[0], scalar(False, bool)]
    inner, params, tested = Builder(), [value.like() for value in inits], [value.like() for value in inits]
    state = inner.inline(body, params[:-2])
    again = inner.convert(inner.inline(test, state)[0], "int32")
    results = inner.loop(again, [*exchanged(state), scalar(False, bool), scalar(True, bool)], second_step)
    blocks = [Block(tested, [], [tested[-2]]), Block(params, inner.ops, results)]
    paired = Op("while", inits, [value.like() for value in inits], {"carries": len(inits)}, blocks, source=loop.source)
    *finals, _, is_exchanged = out.push(paired)
    return [
        one if one is other else out.select(is_exchanged, one, other) for one, other in zip(finals, exchanged(finals))
    ]
