"""Functions that the C library, NumPy or SciPy already has. They get names of ours, so LLVM does no algebra on them."""

import ctypes
import hashlib
import math

import numpy as np

from autoloop.backends.native import machine
from autoloop.backends.native.elementary.builder import PURE, Function, Value, intrinsic, where


def from_libm(name: str, kind: str, arity: int) -> Function:
    name += "f" if kind == "float" else ""
    machine.provide(f"autoloop.libm.{name}", ctypes.cast(machine.c_library()[name], ctypes.c_void_p).value or 0)
    symbol = f"@autoloop.libm.{name}"
    return Function(symbol, (f"declare {kind} {symbol}({', '.join([kind] * arity)}) {PURE}",), False)


class _Ufunc(ctypes.Structure):
    """The start of NumPy's public PyUFuncObject, after the object's header."""

    _fields_ = (
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


@machine.provides
def inner_loop(ufunc: np.ufunc, types: str) -> tuple[str, str, list[str]]:
    """The symbol of the ufunc's C loop for one of its `types`, the last argument that it takes, and declarations."""
    fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
    index = ufunc.types.index(types)
    if (fields.counts[2], fields.ntypes) != (ufunc.nargs, ufunc.ntypes) or not fields.functions[index]:
        raise RuntimeError(f"Cannot find the C loop of np.{ufunc.__name__} in NumPy {np.__version__}.")
    # Libraries share names, and the symbol must be the same in every process.
    identity = hashlib.sha256(ascii((ufunc.signature, ufunc.types, ufunc.__doc__)).encode()).hexdigest()[:16]
    name = f"autoloop.ufunc.{ufunc.__name__}.{identity}.{index}"
    machine.provide(f"{name}.loop", fields.functions[index])
    declarations = [f"declare void @{name}.loop(ptr, ptr, ptr, ptr) nounwind willreturn"]
    if not (fields.data and fields.data[index]):
        return f"@{name}.loop", "ptr null", declarations
    machine.provide(f"{name}.data", fields.data[index])
    return f"@{name}.loop", f"ptr @{name}.data", [*declarations, f"declare void @{name}.data()"]


def capsule_address(capsule: object) -> int:
    """Of a C function that Cython exports."""
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def from_numpy(ufunc: np.ufunc, kind: str) -> Function:
    """The ufunc's inner loop for complex numbers with parts of this kind, run on one element."""
    code, pair, count = "F" if kind == "float" else "D", f"{{{kind}, {kind}}}", ufunc.nargs
    name = f"autoloop.numpy.{ufunc.__name__}.{code}"
    loop, data, declarations = inner_loop(ufunc, f"{code * ufunc.nin}->{code}")
    lines = [
        f"define internal {pair} @{name}({', '.join(f'{pair} %x{i}' for i in range(ufunc.nin))}) noinline {PURE} {{",
        f"%pointers = alloca ptr, i32 {count}",
        f"%steps = alloca [{count} x i64]",
        "%length = alloca i64",
        f"store [{count} x i64] zeroinitializer, ptr %steps",
        "store i64 1, ptr %length",
    ]
    for i in range(count):
        lines += [f"%cell{i} = alloca {pair}", f"%pointer{i} = getelementptr ptr, ptr %pointers, i32 {i}"]
        lines += [f"store ptr %cell{i}, ptr %pointer{i}"]
    lines += [f"store {pair} %x{i}, ptr %cell{i}" for i in range(ufunc.nin)]
    lines += [f"call void {loop}(ptr %pointers, ptr %length, ptr %steps, {data})"]
    lines += [f"%result = load {pair}, ptr %cell{ufunc.nin}", f"ret {pair} %result"]
    return Function(f"@{name}", (*declarations, "\n  ".join(lines) + "\n}"), False)


def _special(name: str, x: Value, singular: Value, at_singular: Value) -> Value:
    """SciPy reports poles and domain errors through Python if `errstate` asks, so it is never shown one."""
    from scipy.special import cython_special

    signature = b"double (double, int __pyx_skip_dispatch)"
    is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
    capsule = next(
        capsule
        for key, capsule in cython_special.__pyx_capi__.items()
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789") == name
        and is_valid(("PyCapsule_IsValid", ctypes.pythonapi))(capsule, signature)
    )
    machine.provide(f"autoloop.scipy.{name}", capsule_address(capsule))
    x.body.needs.add(f"declare double @autoloop.scipy.{name}(double, i32) {PURE}")
    x.body.vectorises = False
    safe, narrow = where(singular, 0.5, x), x.kind == "float"
    result = x.body.call(
        f"@autoloop.scipy.{name}", safe.convert("fpext", "double") if narrow else safe, Value(x.body, "i32", "0")
    )
    return where(singular, at_singular, result.convert("fptrunc", "float") if narrow else result)


def erf_inv(x: Value) -> Value:
    return _special("erfinv", x, ~(abs(x) < 1.0), where(abs(x).equals(1.0), x * math.inf, math.nan))


def digamma(x: Value) -> Value:
    pole = ~(x > 0.0) & intrinsic("trunc", x).equals(x)
    return _special("psi", x, pole, where(x.equals(0.0), -1.0 / x, math.nan))
