"""Writes the text of one LLVM function from Python expressions, for a scalar or for a vector of any width."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from autoloop.backends.native import machine

Operand: TypeAlias = "Value | float"

# What lets LLVM hoist a call, drop it, and make it for the lanes that a condition has switched off.
PURE = "nounwind willreturn speculatable memory(none)"

_SAME_SIZE = {"float": "i32", "double": "i64", "i32": "float", "i64": "double"}


class Function(NamedTuple):
    symbol: str  # with the "@"
    definitions: tuple[str, ...]  # the top-level entities that it needs; a module takes the union of these
    vectorises: bool


def host_has(feature: str) -> bool:
    return f"+{feature}" in machine.features().split(",")


class Body:
    """The instructions of a function so far. Every value in it has `lanes` lanes."""

    def __init__(self, lanes: int = 1) -> None:
        self.lanes = lanes
        self.needs: set[str] = set()
        self.vectorises = True
        self._lines = ["entry:"]
        self._block = "entry"

    def type(self, kind: str) -> str:
        return kind if self.lanes == 1 else f"<{self.lanes} x {kind}>"

    def write(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"  {name} = {instruction}")
        return name

    def emit(self, kind: str, instruction: str) -> Value:
        return Value(self, kind, self.write(instruction))

    def text(self, header: str, returned: str) -> str:
        return "\n".join([f"define {header} {{", *self._lines, f"  ret {returned}", "}"])

    def _enter(self, block: str, branch: str) -> None:
        self._lines += [f"  br {branch}", f"{block}:"]
        self._block = block

    def _lane_bits(self, mask: Value) -> str:
        return self.write(f"bitcast {mask} to i{self.lanes}")

    def rarely(self, mask: Value, unusual: Callable[[], Value], usual: Value) -> Value:
        """`unusual()` where `mask` holds, and `usual` elsewhere. It is computed only if some lane needs it."""
        needed = self.write(f"icmp ne i{self.lanes} {self._lane_bits(mask)}, 0")
        needed = self.write(f"call i1 @llvm.expect.i1(i1 {needed}, i1 false)")
        before, rare, after = self._block, f"rare{len(self._lines)}", f"after{len(self._lines)}"
        self._enter(rare, f"i1 {needed}, label %{rare}, label %{after}")
        mended, last = where(mask, unusual(), usual), self._block
        self._enter(after, f"label %{after}")
        return self.emit(usual.kind, f"phi {usual.type} [{usual.name}, %{before}], [{mended.name}, %{last}]")

    def shortcut(self, mask: Value, quick: Callable[[], Value], general: Callable[[], Value]) -> Value:
        """`general()`, to which `quick()` must be identical where `mask` holds. Only scalar code gains by branching."""
        if self.lanes > 1:
            return general()
        short, long, after = (f"{name}{len(self._lines)}" for name in ("short", "long", "after"))
        self._enter(short, f"{mask}, label %{short}, label %{long}")
        first, first_block = quick(), self._block
        self._enter(long, f"label %{after}")
        second, second_block = general(), self._block
        self._enter(after, f"label %{after}")
        return self.emit(
            first.kind, f"phi {first.type} [{first.name}, %{first_block}], [{second.name}, %{second_block}]"
        )

    def call(self, symbol: str, *arguments: Value) -> Value:
        return self.emit(arguments[0].kind, f"call {arguments[0].type} {symbol}({', '.join(map(str, arguments))})")

    def call_by_lane(self, mask: Value, symbol: str, *arguments: Value) -> Value:
        """Call a scalar function for each lane of `mask`, of which there must be one."""
        if self.lanes == 1:
            return self.call(symbol, *arguments)
        kind, vector, bits = arguments[0].kind, arguments[0].type, f"i{self.lanes}"
        wanted, before, loop = self._lane_bits(mask), self._block, f"lane{len(self._lines)}"
        self._enter(loop, f"label %{loop}")
        left = self.write(f"phi {bits} [{wanted}, %{before}], [%{loop}.left, %{loop}]")
        so_far = self.write(f"phi {vector} [zeroinitializer, %{before}], [%{loop}.result, %{loop}]")
        lane = f"{bits} " + self.write(f"call {bits} @llvm.cttz({bits} {left}, i1 true)")
        scalars = ", ".join(f"{kind} " + self.write(f"extractelement {x}, {lane}") for x in arguments)
        result = self.write(f"call {kind} {symbol}({scalars})")
        self._lines.append(f"  %{loop}.result = insertelement {vector} {so_far}, {kind} {result}, {lane}")
        less = self.write(f"sub {bits} {left}, 1")
        self._lines.append(f"  %{loop}.left = and {bits} {left}, {less}")
        more = self.write(f"icmp ne {bits} %{loop}.left, 0")
        self._enter(f"{loop}.end", f"i1 {more}, label %{loop}, label %{loop}.end")
        return Value(self, kind, f"%{loop}.result")


def _literal(kind: str, number: float) -> str:
    if kind.startswith("i"):
        return f"{kind} {number}"
    if kind == "float":
        (number,) = struct.unpack("f", struct.pack("f", number))
    return f"{kind} 0x{struct.pack('>d', number).hex()}"


def _arithmetic(on_floats: str, on_integers: str, *, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def operator(x: Value, y: Operand) -> Value:
        a, b = (x.like(y), x) if swap else (x, x.like(y))
        opcode = on_integers if x.kind.startswith("i") else on_floats
        return x.body.emit("i1" if "cmp" in opcode else x.kind, f"{opcode} {a}, {b.name}")

    return operator


@dataclass(frozen=True)
class Value:
    """An SSA value. Comparisons with NaN are false; integers compare unsigned, but shift right with their sign."""

    body: Body
    kind: str
    name: str

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __gt__ = _arithmetic("fcmp olt", "icmp ult"), _arithmetic("fcmp ogt", "icmp ugt")
    __ge__, equals = _arithmetic("fcmp oge", "icmp uge"), _arithmetic("fcmp oeq", "icmp eq")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __neg__(self) -> Value:
        return self.body.emit(self.kind, f"fneg {self}")

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    @property
    def type(self) -> str:
        return self.body.type(self.kind)

    def like(self, x: Operand) -> Value:
        if isinstance(x, Value):
            return x
        literal = _literal(self.kind, x)
        return Value(self.body, self.kind, literal.split()[1] if self.body.lanes == 1 else f"splat ({literal})")

    def convert(self, opcode: str, kind: str) -> Value:
        return self.body.emit(kind, f"{opcode} {self} to {self.body.type(kind)}")

    def view(self) -> Value:
        """A float's bits as an integer, or the other way."""
        return self.convert("bitcast", _SAME_SIZE[self.kind])


def _alike(*operands: Operand) -> list[Value]:
    model = next(x for x in operands if isinstance(x, Value))
    return [model.like(x) for x in operands]


def intrinsic(name: str, *operands: Operand) -> Value:
    values = _alike(*operands)
    return values[0].body.call(f"@llvm.{name}", *values)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    return intrinsic("fma", a, b, c)


def where(mask: Value, yes: Operand, no: Operand) -> Value:
    a, b = _alike(yes, no)
    return mask.body.emit(a.kind, f"select {mask}, {a}, {b}")


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Lowest power first. Estrin's scheme, since a serial loop waits for the longest chain of operations."""
    terms = list(coefficients)
    while len(terms) > 1:
        terms = [fma(x, terms[i + 1], terms[i]) if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)]
        x = x * x
    return x.like(terms[0])


def lookup(table: Sequence[float], index: Value) -> Value:
    """`table[index % 16]`, as floats of the index's size. Sixteen entries fit in registers, which beats a gather."""
    body, kind, lanes = index.body, _SAME_SIZE[index.kind], index.body.lanes
    entries = [_literal(kind, x) for x in table]
    low, high, whole = (f"<{len(x)} x {kind}> <{', '.join(x)}>" for x in (entries[:8], entries[8:], entries))
    if lanes == 16:
        return body.emit(kind, f"call <16 x float> @llvm.x86.avx512.permvar.sf.512({whole}, {index})")
    if lanes == 8 and kind == "double":
        return body.emit(kind, f"call <8 x double> @llvm.x86.avx512.vpermi2var.pd.512({low}, {index}, {high})")
    if lanes == 8:
        halves = [body.emit(kind, f"call <8 x float> @llvm.x86.avx2.permps({half}, {index})") for half in (low, high)]
        return where((index & 8).equals(0), *halves)
    if lanes == 4 and kind == "double" and host_has("avx512vl"):
        parts = [f"<4 x double> <{', '.join(entries[i : i + 4])}>" for i in range(0, 16, 4)]
        permute = "call <4 x double> @llvm.x86.avx512.vpermi2var.pd.256({}, {}, {})"
        halves = [body.emit(kind, permute.format(parts[i], index, parts[i + 1])) for i in (0, 2)]
        return where((index & 8).equals(0), *halves)

    name = f"@table.{kind}.{hash(tuple(table)) % 2**64:x}"
    body.needs.add(f"{name} = private constant [16 x {kind}] [{', '.join(entries)}]")

    def load(position: str) -> str:
        address = body.write(f"getelementptr inbounds {kind}, ptr {name}, {index.kind} {position}")
        return body.write(f"load {kind}, ptr {address}")

    index = index & 15
    if lanes == 1:
        return Value(body, kind, load(index.name))
    result = Value(body, kind, "poison")
    for lane in range(lanes):
        entry = load(body.write(f"extractelement {index}, i32 {lane}"))
        result = body.emit(kind, f"insertelement {result}, {kind} {entry}, i32 {lane}")
    return result
