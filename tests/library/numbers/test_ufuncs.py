"""Every ufunc, on awkward values of every kind of dtype."""

import numpy as np
import pytest
import scipy.special

from autoloop.library.numbers import special
from autoloop.library.numbers.elementwise import KERNELS
from tests.values.cases import INPUTS, assert_cases

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 49.0, 1e-5, 800.0, np.inf, -np.inf, np.nan]
SAMPLES = {
    "bool": [False, True],
    "int8": [0, 1, -1, 2, 7, 8, -7, 127, -128],
    "int64": [0, 1, -1, 3, -7, 63, 64, 2**63 - 1, -(2**63)],
    "uint64": [0, 1, 3, 64, 2**63, 2**64 - 1],
    "float32": FLOATS,
    "float64": FLOATS,
    "complex128": [0, 1, 1j, -1.5 + 2j, 0.5 - 0.25j, 0.5 + 3j, -3 - 1j],
}


def accepts(ufunc, dtype):
    try:
        return bool(ufunc.resolve_dtypes((np.dtype(dtype),) * ufunc.nin + (None,) * ufunc.nout))
    except TypeError:
        return False


@pytest.mark.parametrize("dtype", SAMPLES)
def test_every_ufunc(dtype):
    values = np.array(SAMPLES[dtype], dtype)
    ufuncs = [ufunc for ufunc in KERNELS if accepts(ufunc, dtype)]
    if dtype == "int64":
        # The sine of 2**63 is all rounding, and floats have their own turn.
        ufuncs = [ufunc for ufunc in ufuncs if "l" in "".join(ufunc.types)]
    cases = [f"np.{ufunc.__name__}({'a[:, None], a' if ufunc.nin == 2 else 'a'})" for ufunc in ufuncs]
    assert_cases(cases, {"a": values})


def test_signed_zeros():
    forms = "-a|abs(a)|np.sqrt(a)|np.ceil(a)|np.rint(a)|np.sign(a)|np.modf(a)[0]|a * 0|0 - a|a[:, None] % a"
    forms += "|a[:, None] // a|np.fmod(a[:, None], a)|a ** 0.5|a ** 3|np.round(a, 1)"
    cases = [f"v = {form}; np.signbit(v) & (v == 0)" for form in forms.split("|")]
    assert_cases(cases, {"a": np.array([*FLOATS, -0.01])})


def test_special_functions():
    arguments = {1: "a", 2: "a[:, None], a", 3: "p[:, None], p, a[:, None, None] / 4"}
    cases = [f"scipy.special.{name}({arguments[getattr(scipy.special, name).nin]})" for name in special.NAMES]
    assert_cases(cases, {"a": np.array([-2.5, -1.0, 0.0, 0.25, 1.0, 3.5]), "p": np.array([0.5, 2.0, 3.5])})


def test_promotion_and_options():
    assert_cases(
        """
        h + 1 ## h + i ## h * r ## f * r ## f + n ## u + h ## m + m ## m + 1 ## m * f ## f * 1j ## h / h ## u - 1
        h + 300 ## h + i * 100 ## u + (o - 1) ## h < 300 ## u > o - 1 ## u == 2**70 ## n < 2**63 ## m - m ## -m
        n.astype(np.uint64) + n ## n.astype(np.uint64) > -n ## f + x[0] ## f[0] + r ## h[0] + h[0] ## u[0] * i
        n ** 2 ## n ** -1 ## n ** (o - 1) ## 2 ** n ## 2.0 ** h ## m ** 2 ## m ** m ## f ** 0.5 ## x ** -2 ## z ** 2
        g ** 0.5 ## g[5] ** 0.5 ## np.power(g, 0.5) ## h ** 0.5 ## n / 2**70 ## x * 10**30
        n // 0 ## n % o ## n[0] // o ## n[0] % o ## n[0] / o ## x[0] / o ## divmod(n[0], -i) ## divmod(x, r)
        n[0] << 70 ## h[0] << j ## h[1] >> 9 ## n[0] << (o - 1) ## h[1] >> (o - 1) ## h[4] // -1 ## abs(h[4]) ## -u[0]
        x + [1, 2, 3, 4, 5, 6, r] ## x + A ## x == None ## x + "a" ## x @ 2 ## ~x ## x << 1 ## z < z[0] ## z // 2
        np.add(i, r) ## np.add(i, j) ## np.sqrt(i) ## np.add(h, h, dtype=np.int32) ## np.add(x, y, dtype=int)
        np.add(x, y, out=x) ## np.add(x, y, y) ## np.add(x, y, out=n) ## np.add(x, y, out=n, casting="unsafe")
        np.divide(x, s, out=y, where=s != 0) ## np.add(r, 1, out=x) ## np.add(x[:, None], y, out=x)
        np.divmod(x, r, out=(x, y)) ## np.divmod(x, r, out=(None, y)) ## np.modf(x, y) ## np.less(x, y, out=n)
        np.add(x, y, order="C") ## np.add(F, 1, order="C").ravel("K") ## np.sqrt(n, dtype=np.float32)
        x += n ## n += x ## h += n ## f += x ## m += m ## m += 1 ## x[1:] += x[:-1] ## n /= 2 ## Q @= P ## x += A
        np.logical_and(x, o) ## np.logical_or(h, 300) ## np.maximum(h, i) ## np.ldexp(x, n) ## np.ldexp(f, i)
        np.float32(r) ## np.int8(i * 100) ## np.int8(n[0] * 100) ## np.uint8(r) ## np.bool_(r) ## np.float64(n)
        np.complex64(r) ## np.int32(g[0]) ## x.astype(np.float16) * 3 ## e + 1 ## e[:, None] * x ## np.spacing(x)
        """,
        INPUTS,
    )
