"""Two ways to turn a formula into a function: as text for LLVM to inline, or compiled once for every vector width."""

from collections.abc import Callable

from autoloop.backends.native import machine
from autoloop.backends.native.elementary.builder import PURE, Body, Function, Value, host_has

# Later modules hold bare addresses into these.
_compiled: list[machine.Code] = []


def inline(name: str, kind: str, arity: int, formula: Callable, *, pairs: bool = False) -> Function:
    """With `pairs`, each argument is a complex number's two parts."""
    body, pair = Body(), f"{{{kind}, {kind}}}"
    names = [f"%x{i}" for i in range(arity)]
    if pairs:
        result = formula(*(tuple(body.emit(kind, f"extractvalue {pair} {x}, {i}") for i in (0, 1)) for x in names))
    else:
        result = formula(*(Value(body, kind, x) for x in names))
    if isinstance(result, tuple):
        half = body.write(f"insertvalue {pair} poison, {result[0]}, 0")
        result = body.emit(pair, f"insertvalue {pair} {half}, {result[1]}, 1")
    symbol = f"@autoloop.{name}.{'complex.' * pairs}{kind}"
    parameters = ", ".join(f"{pair if pairs else kind} {x}" for x in names)
    text = body.text(f"internal {result.type} {symbol}({parameters}) alwaysinline {PURE}", str(result))
    return Function(symbol, (*sorted(body.needs), text), body.vectorises)


def _widths(kind: str) -> list[int]:
    """The numbers of lanes that the vectoriser may choose, widest first."""
    register = 512 if host_has("avx512f") else 256 if host_has("avx2") else 128
    return [lanes for lanes in (16, 8, 4, 2) if lanes * (32 if kind == "float" else 64) <= register]


def _through(symbol: str, lanes: int, *arguments: Value) -> Value:
    """Call a wider variant, with each lane repeated."""
    body, kind = arguments[0].body, arguments[0].kind

    def resize(vector: str, size: int) -> str:
        order = ", ".join(f"i32 {i % body.lanes}" for i in range(size))
        return body.write(f"shufflevector {vector}, {vector}, <{size} x i32> <{order}>")

    wide = f"<{lanes} x {kind}>"
    result = body.write(f"call {wide} {symbol}({', '.join(f'{wide} {resize(str(x), lanes)}' for x in arguments)})")
    return Value(body, kind, resize(f"{wide} {result}", body.lanes))


def compiled(name: str, kind: str, arity: int, formula: Callable[..., Value]) -> Function:
    """A module that calls it compiles only the call, and the vectoriser swaps that for a variant of its width."""
    stem, widths = f"autoloop.{name}.{kind}", _widths(kind)
    # Narrower variants call these, to compile faster. LLVM prefers 256 bits to 512 except for AMD, which has SSE4a.
    full = widths[: 2 if host_has("avx512f") and not host_has("sse4a") else 1]
    texts, needs, declarations = [], set(), {}
    for lanes in (1, *widths):
        body = Body(lanes)
        arguments = [Value(body, kind, f"%x{i}") for i in range(arity)]
        if lanes == 1 or lanes in full:
            result = formula(*arguments)
        else:
            result = _through(f"@{stem}.{full[-1]}", full[-1], *arguments)
        header = f"{result.type} @{stem}.{lanes}({', '.join(map(str, arguments))})"
        texts.append(body.text(f"{header} noinline nounwind", str(result)))
        declarations[lanes] = f"declare {header} {PURE}"
        needs |= body.needs
    code = machine.Code("\n".join([*sorted(needs), *texts]), speed=1, is_shared=True)
    _compiled.append(code)
    for lanes in declarations:
        machine.provide(f"{stem}.{lanes}", code.address(f"{stem}.{lanes}"))

    variants = ",".join(f"_ZGV_LLVM_N{lanes}{'v' * arity}_{stem}.1({stem}.{lanes})" for lanes in widths)
    declarations[1] += f' "vector-function-abi-variant"="{variants}"'
    # Without a use, the variants' declarations would be dropped before the vectoriser looks for them.
    keep = f"@{stem}.variants = constant [{len(widths)} x ptr] [{', '.join(f'ptr @{stem}.{n}' for n in widths)}]"
    return Function(f"@{stem}.1", (*declarations.values(), keep), True)
