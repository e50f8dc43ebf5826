"""Elementwise operations on registers. Each rounds once, and none can trap or give poison, whatever its operands."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from autoloop.backends.native import elementary
from autoloop.backends.native.emit.text import Text
from autoloop.ir import COMPARISONS, ELEMENTWISE, TRANSCENDENTAL, Op
from autoloop.ir.ranges import limits

_BOOL = np.dtype(bool)
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "abs": "fabs", "sqrt": "sqrt"}
_BOOL_ARITHMETIC = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_COMPLEX_FUNCTIONS = TRANSCENDENTAL | {"sqrt", "abs", "sign", "div"}
_COMPLEX_ARITHMETIC = {"add", "sub", "mul", "neg", "conj", "real", "imag", "eq", "ne", "rsqrt"}
_ANY_TYPE = {"select_n", "convert", "square", "integer_pow", "stop_gradient"}


def is_supported(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.char in "?bhilqBHILQfdFD"


def type_of(dtype: np.dtype) -> str:
    if dtype.kind == "c":
        return f"{{{type_of(part_of(dtype))}, {type_of(part_of(dtype))}}}"
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def part_of(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.char.lower())


def literal(number: Any, dtype: np.dtype) -> str:
    if dtype.kind == "c":
        part = part_of(dtype)
        return f"{{{', '.join(f'{type_of(part)} {literal(each, part)}' for each in (number.real, number.imag))}}}"
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", dtype.type(number)).hex()
    return ("true" if number else "false") if dtype.kind == "b" else str(int(number))


def can_compute(op: Op) -> bool:
    name = op.name
    if name not in ELEMENTWISE or name in ("reduce_precision", "one_minus_square"):
        return False
    dtype = op.inputs[0].dtype
    if name in TRANSCENDENTAL or (dtype.kind == "c" and name in _COMPLEX_FUNCTIONS):
        return elementary.function(name, dtype) is not None
    return dtype.kind != "c" or name in _COMPLEX_ARITHMETIC or name in _ANY_TYPE


class Scalars:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.choices: dict[str, tuple[str, str, str]] = {}
        """For a register that was selected: by which, and its value for false and for true."""

    def perform(self, op: Op, registers: Sequence[str]) -> str:
        name, source, result = op.name, op.inputs[0].dtype, op.output.dtype
        match name:
            case "select_n" if "rarely" in op.attrs:
                return self.text.rarely(registers[0], type_of(result), registers[1], lambda: registers[2])
            case "select_n":
                return self.choose(registers[0], source, registers[1:], result)
            case "convert" if "fits" in op.attrs:
                type = type_of(result)
                whole = self.text.pure(type, f"fptosi {type_of(source)} {registers[0]} to {type}")
                return self.text.pure(type, f"freeze {type} {whole}")
            case "convert":
                return self.convert(registers[0], source, result)
            case "bitcast_convert_type":
                return self.text.pure(type_of(result), f"bitcast {type_of(source)} {registers[0]} to {type_of(result)}")
            case "integer_pow":
                return self.power(registers[0], op.attrs["y"], result)
            case "complex":
                return self.pair(registers[0], registers[1], result)
            case "round":
                away = op.attrs["rounding_method"] == lax.RoundingMethod.AWAY_FROM_ZERO
                return self.text.intrinsic("round" if away else "roundeven", type_of(result), *registers)
        dtype = result if name in ("mul", "pow") else source
        registers = [self.convert(register, value.dtype, dtype) for register, value in zip(registers, op.inputs)]
        return self.apply(name, dtype, *registers, reordered="reordered" in op.attrs)

    def apply(self, name: str, dtype: np.dtype, *x: str, reordered: bool = False) -> str:
        """An operation on registers that are all of one type."""
        match name:
            case "stop_gradient":
                return x[0]
            case "square":
                return self.apply("mul", dtype, x[0], x[0])
            case "clamp":
                return self.apply("min", dtype, self.apply("max", dtype, x[1], x[0]), x[2])
            case "rsqrt":
                return self.apply("div", dtype, literal(1, dtype), self.apply("sqrt", dtype, *x))
        if name in TRANSCENDENTAL or name == "nextafter" or (dtype.kind == "c" and name in _COMPLEX_FUNCTIONS):
            return self._call(name, dtype, x)
        if dtype.kind == "c":
            return self._complex(name, dtype, x, reordered)
        if dtype.kind == "f":
            return self._float(name, dtype, x, reordered)
        return self._integer(_BOOL_ARITHMETIC.get(name, name) if dtype.kind == "b" else name, dtype, x)

    def _call(self, name: str, dtype: np.dtype, x: Sequence[str]) -> str:
        function = elementary.function(name, dtype)
        assert function is not None
        self.text.definitions.update(dict.fromkeys(function.definitions))
        result = type_of(part_of(dtype) if name == "abs" else dtype)
        return self.text.pure(
            result, f"call {result} {function.symbol}({', '.join(f'{type_of(dtype)} {a}' for a in x)})"
        )

    def _float(self, name: str, dtype: np.dtype, x: Sequence[str], reordered: bool) -> str:
        text, type = self.text, type_of(dtype)
        if name in COMPARISONS:
            return text.pure("i1", f"fcmp {'u' if name == 'ne' else 'o'}{name} {type} {x[0]}, {x[1]}")
        if name in _ROUNDINGS:
            return text.intrinsic(_ROUNDINGS[name], type, *x)
        match name:
            case "max" | "min":
                wins = self.apply("gt" if name == "max" else "lt", dtype, *x)
                return text.select(self.apply("ne", dtype, x[0], x[0]), type, x[0], text.select(wins, type, *x))
            case "sign":
                is_signed = text.pure("i1", f"fcmp one {type} {x[0]}, 0.0")
                return text.select(is_signed, type, text.intrinsic("copysign", type, "1.0", x[0]), x[0])
            case "is_finite":
                return self.apply("lt", dtype, self.apply("abs", dtype, *x), literal(np.inf, dtype))
        assert name in ("add", "sub", "mul", "div", "rem", "neg"), name
        return text.pure(type, f"f{name}{' reassoc' * reordered} {type} {', '.join(x)}")

    def _integer(self, name: str, dtype: np.dtype, x: Sequence[str]) -> str:
        text, type, sign, bits = self.text, type_of(dtype), "s" if dtype.kind == "i" else "u", 8 * dtype.itemsize

        def instruction(name: str, left: str | int, right: str | int) -> str:
            return text.pure(type, f"{name} {type} {left}, {right}")

        if name in COMPARISONS:
            return text.compare(name if name in ("eq", "ne") else sign + name, x[0], x[1], type)
        match name:
            case "max" | "min":
                return text.intrinsic(sign + name, type, *x)
            case "neg":
                return instruction("sub", 0, x[0])
            case "not":
                return instruction("xor", x[0], "true" if dtype.kind == "b" else -1)
            case "abs" | "clz":
                call = f"call {type} @llvm.{'abs' if name == 'abs' else 'ctlz'}({type} {x[0]}, i1 false)"
                return x[0] if name == "abs" and sign == "u" else text.pure(type, call)
            case "sign":
                below_two = text.intrinsic(sign + "min", type, x[0], 1)
                return text.intrinsic("smax", type, below_two, -1)
            case "population_count":
                return text.intrinsic("ctpop", type, *x)
            case "shift_right_arithmetic":
                return instruction("ashr", x[0], text.intrinsic("umin", type, x[1], bits - 1))
            case "shift_left" | "shift_right_logical":
                shifted = instruction("shl" if name == "shift_left" else "lshr", *x)
                return text.select(text.compare("ult", x[1], bits, type), type, shifted, 0)
            case "div" | "rem":
                by_zero = text.compare("eq", x[1], 0, type)
                traps = by_zero
                if sign == "s":
                    ends = text.compare("eq", x[0], limits(dtype)[0], type), text.compare("eq", x[1], -1, type)
                    traps = self.apply("or", _BOOL, by_zero, text.all(ends))
                result = instruction(sign + name, x[0], text.select(traps, type, 1, x[1]))
                return text.select(by_zero, type, -1 if name == "div" else x[0], result)
            case "mulhi":
                wide = f"i{2 * bits}"
                left, right = (text.pure(wide, f"{'sext' if sign == 's' else 'zext'} {type} {a} to {wide}") for a in x)
                high = text.pure(wide, f"lshr {wide} {text.pure(wide, f'mul {wide} {left}, {right}')}, {bits}")
                return text.pure(type, f"trunc {wide} {high} to {type}")
        assert name in ("add", "sub", "mul", "and", "or", "xor"), name
        return instruction(name, *x)

    def _complex(self, name: str, dtype: np.dtype, x: Sequence[str], reordered: bool) -> str:
        def real(name: str, *operands: str) -> str:
            return self.apply(name, part_of(dtype), *operands, reordered=reordered)

        (a, b), (c, d) = self.parts(x[0], dtype), self.parts(x[-1], dtype)
        match name:
            case "real" | "imag":
                return a if name == "real" else b
            case "eq" | "ne":
                return self.apply("and" if name == "eq" else "or", _BOOL, real(name, a, c), real(name, b, d))
            case "conj" | "neg":
                return self.pair(a if name == "conj" else real("neg", a), real("neg", b), dtype)
            case "mul":
                first = real("sub", real("mul", a, c), real("mul", b, d))
                return self.pair(first, real("add", real("mul", a, d), real("mul", b, c)), dtype)
        assert name in ("add", "sub"), name
        return self.pair(real(name, a, c), real(name, b, d), dtype)

    def parts(self, x: str, dtype: np.dtype) -> tuple[str, str]:
        real, imaginary = (
            self.text.pure(type_of(part_of(dtype)), f"extractvalue {type_of(dtype)} {x}, {k}") for k in "01"
        )
        return real, imaginary

    def pair(self, real: str, imaginary: str, dtype: np.dtype) -> str:
        type, part = type_of(dtype), type_of(part_of(dtype))
        half = self.text.pure(type, f"insertvalue {type} zeroinitializer, {part} {real}, 0")
        return self.text.pure(type, f"insertvalue {type} {half}, {part} {imaginary}, 1")

    def choose(self, which: str, which_dtype: np.dtype, cases: Sequence[str], dtype: np.dtype) -> str:
        if which_dtype.kind != "b":
            result = cases[0]
            for number, case in enumerate(cases[1:], 1):
                result = self.choose(self.apply("ge", which_dtype, which, str(number)), _BOOL, (result, case), dtype)
            return result
        if which in ("false", "true") or len(cases) == 1:
            return cases[-1 if which == "true" else 0]
        if dtype.kind == "c":
            halves = zip(*(self.parts(case, dtype) for case in cases))
            real, imaginary = (self.choose(which, _BOOL, half, part_of(dtype)) for half in halves)
            result = self.pair(real, imaginary, dtype)
        else:
            result = self.text.select(which, type_of(dtype), cases[1], cases[0])
        self.choices[result] = which, cases[0], cases[1]
        return result

    def power(self, x: str, exponent: int, dtype: np.dtype) -> str:
        if dtype.kind == "f" and abs(exponent) > 4:
            return self.apply("pow", dtype, x, literal(exponent, dtype))
        if exponent < 0:
            return self.apply("div", dtype, literal(1, dtype), self.power(x, -exponent, dtype))
        if exponent < 2:
            return x if exponent else literal(1, dtype)
        square = self.apply("square", dtype, self.power(x, exponent // 2, dtype))
        return self.apply("mul", dtype, square, x) if exponent % 2 else square

    def convert(self, x: str, source: np.dtype, target: np.dtype) -> str:
        old, new = type_of(source), type_of(target)
        if old == new:
            return x
        if target.kind == "b":
            return self.apply("ne", source, x, literal(0, source))
        if target.kind == "c":
            parts = self.parts(x, source) if source.kind == "c" else (x, literal(0, source))
            part = part_of(source) if source.kind == "c" else source
            real, imaginary = (self.convert(each, part, part_of(target)) for each in parts)
            return self.pair(real, imaginary, target)
        if source.kind == "c":
            return self.convert(self.parts(x, source)[0], part_of(source), target)
        widens, is_signed = source.kind == "b" or source.itemsize < target.itemsize, source.kind == "i"
        if source.kind == "f" and target.kind != "f":
            return self.text.pure(new, f"call {new} @llvm.fpto{'s' if target.kind == 'i' else 'u'}i.sat({old} {x})")
        if source.kind == "f":
            name = "fpext" if widens else "fptrunc"
        elif target.kind == "f":
            name = "sitofp" if is_signed else "uitofp"
        else:
            name = "trunc" if not widens else "sext" if is_signed else "zext"
        return self.text.pure(new, f"{name} {old} {x} to {new}")
