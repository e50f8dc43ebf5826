import ctypes
import functools
import itertools
import re

import numpy as np
import pytest
from scipy import special

from autoloop.backends.native import elementary, machine
from autoloop.backends.native.elementary import builder, linking, real

TYPES = {"f": "float", "d": "double", "F": "{float, float}", "D": "{double, double}"}
BINARY = {"pow", "atan2", "nextafter", "div"}
# The worst error allowed, in ulp.
OURS = dict(exp=1, exp2=1, expm1=2, log=1, log2=1, log1p=1, pow=2, sin=1, cos=1, tanh=2, atan=2, atan2=2, logistic=3)
BORROWED = "tan asin acos sinh cosh asinh acosh atanh cbrt erf erfc erf_inv lgamma digamma nextafter".split()
COMPLEX = "exp2 expm1 log log2 log1p pow sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sqrt sign".split()
REFERENCES = {
    "div": np.divide,
    "logistic": lambda x: np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x))),
    "erf": special.erf,
    "erfc": special.erfc,
    "erf_inv": special.erfinv,
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)),
    "digamma": special.digamma,
}

reals = pytest.mark.parametrize("dtype", [np.float32, np.float64])
complexes = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
needs_fma = pytest.mark.skipif(not elementary._has_fma(), reason="without FMA these are the C library's")


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


class Loop:
    """`out[i] = f(x[i], y[i])`, with as many lanes as asked for, or as LLVM likes."""

    def __init__(self, function, dtype, arity=1, result=None, lanes=0):
        self.dtype, self.result = dtype, result or dtype
        kind, out = TYPES[np.dtype(dtype).char], TYPES[np.dtype(self.result).char]
        loads = "".join(
            f"%p{k} = getelementptr {kind}, ptr %in{k}, i64 %i\n%x{k} = load {kind}, ptr %p{k}\n" for k in range(arity)
        )
        text = f"""
            define void @loop(i64 %n, ptr noalias %out, ptr %in0, ptr %in1) {{
            entry:
              br label %body
            body:
              %i = phi i64 [0, %entry], [%next, %body]
              {loads}
              %r = call {out} {function.symbol}({", ".join(f"{kind} %x{k}" for k in range(arity))})
              %q = getelementptr {out}, ptr %out, i64 %i
              store {out} %r, ptr %q
              %next = add i64 %i, 1
              %more = icmp ult i64 %next, %n
              br i1 %more, label %body, label %exit, !llvm.loop !0
            exit:
              ret void
            }}
            !0 = distinct !{{!0{", !1" if lanes else ""}}}
            !1 = !{{!"llvm.loop.vectorize.width", i32 {lanes}}}
        """
        self.code = machine.Code("\n".join([*function.definitions, text]), keep_text=True)

    def __call__(self, *arrays):
        arrays = [np.array(x, self.dtype, ndmin=1) for x in np.broadcast_arrays(*arrays)]
        out = np.empty(len(arrays[0]), self.result)
        run = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)(self.code.address("loop"))
        run(len(out), out.ctypes.data, arrays[0].ctypes.data, arrays[-1].ctypes.data)
        return out


@functools.cache
def loop(name, dtype, lanes=0):
    result = np.finfo(dtype).dtype if name == "abs" else dtype
    return Loop(elementary.function(name, np.dtype(dtype)), dtype, 1 + (name in BINARY), result, lanes)


def reference(name, *arguments):
    return (REFERENCES.get(name) or getattr(np, name))(*arguments)


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 2.5, 1e-20, 1e20, info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
    return np.array([sign * float(x) for x in sizes for sign in (1, -1)], dtype)


def numbers(dtype, rng, n):
    """Every exponent, the ranges where reductions change, and the places where results cancel or underflow."""
    info, uniform = np.finfo(dtype), rng.uniform
    anything = np.frombuffer(rng.bytes(n * info.dtype.itemsize), dtype)
    near = uniform(-1, 1, n) * 2.0 ** uniform(-info.nmant - 3, 0, n)
    spans = [uniform(-size, size, n) for size in (0.1, 1, 4, 25, 0.75 * info.maxexp, 1.25 * info.maxexp)]
    turns = np.round(2.0 ** uniform(0, 40, n)) * (np.pi / 2)
    small = uniform(0, 4, n) * float(info.tiny)
    return np.concatenate([anything * 1, near, 1 + near, near - 1, *spans, turns, small]).astype(dtype)


def samples(name, dtype, n=4000):
    rng = np.random.default_rng(0)
    x = numbers(dtype, rng, n)
    if name not in BINARY:
        return [np.concatenate([edges(dtype), x])]
    y = rng.permutation(numbers(dtype, rng, n))
    pairs = [np.array(list(itertools.product(edges(dtype), repeat=2))).T, (x, y), (x, np.round(y))]
    if name == "pow":
        pairs.append((x, rng.uniform(-1.1, 1.1, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))))
    return list(np.concatenate(pairs, axis=1).astype(dtype))


def complex_samples(name, dtype):
    x, y = samples("atan2", np.finfo(dtype).dtype, 200)
    z = np.stack([x, y], axis=1).view(dtype).ravel()
    if name not in BINARY:
        return [z]
    grid = z[: len(edges(np.float32)) ** 2]
    pairs = np.array(list(itertools.product(grid[::7], grid))).T
    return list(np.concatenate([pairs, (z, np.random.default_rng(0).permutation(z))], axis=1))


def ulps(got, exact):
    """Infinite if only one is NaN, or a zero has the wrong sign."""
    top = np.finfo(got.dtype).max
    rounded = exact.astype(got.dtype)
    error = abs(got - exact) / np.spacing(np.minimum(abs(rounded), np.nextafter(top, 0)))
    error = np.where(np.isinf(got) & (got == rounded), 0, np.nan_to_num(error, nan=np.inf))
    error = np.where(np.signbit(got) != np.signbit(exact), np.inf, error)
    return np.where(np.isnan(got) & np.isnan(exact), 0, error)


def assert_identical(got, expected):
    got, expected = (x.view(np.finfo(x.dtype).dtype) for x in (got, np.asarray(expected, got.dtype)))
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(expected) | np.isnan(expected))


def wider(dtype):
    """A type for references, and how many ulp they may be off in it."""
    if dtype == np.float32:
        return np.float64, 0
    return np.longdouble, 0 if np.finfo(np.longdouble).nmant > 52 else 2


@needs_fma
@reals
@pytest.mark.parametrize("name", OURS)
def test_accuracy_over_the_whole_range(name, dtype):
    arguments, (wide, slack) = samples(name, dtype), wider(dtype)
    error = ulps(loop(name, dtype)(*arguments), reference(name, *(x.astype(wide) for x in arguments)))
    assert error.max() <= OURS[name] + slack, [x[error.argmax()] for x in arguments]


@needs_fma
@reals
@pytest.mark.parametrize("name", OURS)
def test_a_loop_is_vectorised_and_each_lane_equals_scalar_code(name, dtype):
    vector, scalar, arguments = loop(name, dtype), loop(name, dtype, 1), samples(name, dtype)
    assert elementary.function(name, np.dtype(dtype)).vectorises
    assert re.search(r"call <\d+ x \w+> @autoloop", vector.code.optimised_text)
    assert "call <" not in scalar.code.optimised_text
    assert_identical(vector(*arguments), scalar(*arguments))


@needs_fma
@reals
@pytest.mark.parametrize("name", ["sin", "pow"])
def test_every_width_agrees(name, dtype):
    arguments = samples(name, dtype, 500)
    for lanes in linking._widths(TYPES[np.dtype(dtype).char]):
        assert f"call <{lanes} x" in loop(name, dtype, lanes).code.optimised_text
        assert_identical(loop(name, dtype, lanes)(*arguments), loop(name, dtype, 1)(*arguments))


@needs_fma
@reals
@pytest.mark.parametrize("hidden", ["sse4a", "avx512", "avx"])
def test_processors_with_fewer_features_agree(hidden, dtype, monkeypatch):
    arguments = samples("pow", dtype, 500)
    expected, host_has = loop("pow", dtype)(*arguments), builder.host_has
    for module in (builder, linking):
        monkeypatch.setattr(module, "host_has", lambda feature: hidden not in feature and host_has(feature))
    function = linking.compiled(f"pow.without.{hidden}", TYPES[np.dtype(dtype).char], 2, real.power)
    assert_identical(Loop(function, dtype, 2, lanes=2)(*arguments), expected)


@reals
@pytest.mark.parametrize("name", ["exp", "pow", "logistic"])
def test_a_processor_without_fma_uses_the_c_library(name, dtype, monkeypatch):
    monkeypatch.setattr(elementary, "_has_fma", lambda: False)
    monkeypatch.setattr(elementary, "_function", elementary._function.__wrapped__)
    function, arguments = elementary.function(name, np.dtype(dtype)), samples(name, dtype, 200)
    assert not function.vectorises
    assert ulps(Loop(function, dtype, len(arguments))(*arguments), loop(name, dtype)(*arguments)).max() <= 4


@reals
def test_representable_results_are_exact(dtype):
    info, power = np.finfo(dtype), loop("pow", dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    twos = np.ldexp(dtype(1), k)
    assert_identical(loop("exp2", dtype)(k), twos)
    assert_identical(loop("log2", dtype)(twos), k)
    assert_identical(power(2, k), twos)
    (x,) = samples("exp", dtype)
    assert_identical(power(x, 1), x)
    assert_identical(power(np.arange(4000) ** 2, 0.5), np.arange(4000))
    cases = [(b, e, b**e) for b in range(-300, 300) for e in range(40) if abs(b**e) < 2**info.nmant]
    bases, exponents, results = np.array(cases).T
    assert_identical(power(bases, exponents), results)
    for name, at, value in [("exp", 0, 1), ("cos", 0, 1), ("log", 1, 0), ("tanh", np.inf, 1), ("expm1", -np.inf, -1)]:
        assert_identical(loop(name, dtype)(at), [value])


@reals
def test_the_special_cases_of_pow_are_those_of_c99(dtype):
    x, y = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    keep = np.isin(abs(x), [0, 1, np.inf]) | np.isin(abs(y), [0, np.inf]) | np.isnan(x) | np.isnan(y)
    assert_identical(loop("pow", dtype)(x, y)[keep], np.power(x.astype(np.longdouble), y)[keep])


@reals
@pytest.mark.parametrize("name", BORROWED)
def test_borrowed_real_functions(name, dtype):
    x = np.concatenate([[0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan], np.linspace(-3, 8, 97)]).astype(dtype)
    arguments = [x, x[::-1]][: 1 + (name in BINARY)]
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(loop(name, dtype)(*arguments), reference(name, *arguments), rtol=30 * eps, atol=eps)


@reals
@pytest.mark.parametrize("name", ["erf_inv", "digamma"])
def test_scipy_is_given_nothing_to_report(name, dtype):
    (x,) = samples(name, dtype, 200)
    expected = loop(name, dtype)(x)
    with special.errstate(all="raise"):
        assert_identical(loop(name, dtype)(x), expected)


@complexes
@pytest.mark.parametrize("name", COMPLEX)
def test_borrowed_complex_functions_are_numpys(name, dtype):
    arguments = complex_samples(name, dtype)
    assert_identical(loop(name, dtype)(*arguments), reference(name, *arguments))


@complexes
def test_complex_division_is_numpys(dtype):
    a, b = complex_samples("div", dtype)
    got, expected = loop("div", dtype)(a, b), a / b
    if builder.host_has("sse2"):
        assert_identical(got, expected)
    else:  # NumPy's compiler may have fused its products and sums.
        plain = (abs(np.log(abs(a))) < 20) & (abs(np.log(abs(b))) < 20)
        np.testing.assert_allclose(got[plain], expected[plain], rtol=4 * np.finfo(dtype).eps)


@complexes
def test_complex_abs_neither_overflows_nor_underflows(dtype):
    (z,) = complex_samples("abs", dtype)
    wide, slack = wider(np.finfo(dtype).dtype)
    assert ulps(loop("abs", dtype)(z), np.hypot(z.real.astype(wide), z.imag.astype(wide))).max() <= 1.5 + slack
    assert_identical(loop("abs", dtype)([3 + 4j, 5 - 12j]), [5, 13])


@complexes
def test_complex_exp(dtype):
    (z,) = complex_samples("exp", dtype)
    got, exact = loop("exp", dtype)(z), np.exp(z.astype(np.clongdouble))
    # C leaves the signs open where the angle is not finite.
    aimless = ~np.isfinite(z.imag)
    for part in (np.real, np.imag):
        error = ulps(np.where(aimless, abs(part(got)), part(got)), np.where(aimless, abs(part(exact)), part(exact)))
        assert error.max() <= 4, z[error.argmax()]


@complexes
def test_complex_logistic(dtype):
    z = np.array([0, 1 + 2j, -3 - 1j, 1000 + 1j, -1000 + 1j], dtype)
    np.testing.assert_allclose(loop("logistic", dtype)(z), reference("logistic", z), rtol=4 * np.finfo(dtype).eps)


def test_all_functions_fit_in_one_module():
    names = [*OURS, *BORROWED, *COMPLEX, "abs", "div"]
    functions = [elementary.function(name, np.dtype(code)) for name in names for code in TYPES]
    machine.Code("\n".join({text for function in functions if function for text in function.definitions}))


def test_llvm_does_no_algebra_but_drops_what_is_unused():
    exp, log, tan = (elementary.function(name, np.dtype(float)) for name in ("exp", "log", "tan"))
    text = f"""
        define double @f(double %x) {{
          %unused = call double {tan.symbol}(double %x)
          %e = call double {exp.symbol}(double %x)
          %r = call double {log.symbol}(double %e)
          ret double %r
        }}
    """
    code = machine.Code("\n".join([*exp.definitions, *log.definitions, *tan.definitions, text]), keep_text=True)
    assert ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address("f"))(800) == np.inf
    assert tan.symbol not in code.optimised_text


@pytest.mark.parametrize("name, dtype", [("exp", "int32"), ("exp", "float16"), ("erf", "complex64"), ("add", "f8")])
def test_there_is_none_for_other_names_and_dtypes(name, dtype):
    assert elementary.function(name, np.dtype(dtype)) is None
