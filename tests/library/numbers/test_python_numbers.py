"""Python's own numbers, and the modules that take them."""

import pytest

from tests.values.cases import assert_cases, assert_refused

NUMBERS = {
    **{"i": 7, "k": -3, "o": 0, "big": 2**62 + 1, "t": True, "x": 2.5, "y": -0.75, "w": 0.0, "huge": 1e308},
    **{"nan": float("nan"), "inf": float("inf"), "z": 1.5 - 2j},
}


def test_operators():
    pairs = ["i k", "k i", "k 4", "t t", "x y", "y i", "i inf", "nan x", "7 k"]
    signs = "+ - * / // % < == >=".split()
    assert_cases([", ".join(f" {sign} ".join(pair.split()) for sign in signs) for pair in pairs], NUMBERS)
    assert_cases(
        """
        i & k, i | k, i ^ k, ~k, k << i, k >> 1, k >> i * 10, o << i * 10, t & t, t | i, -t, +t, abs(k), abs(z), -z
        divmod(k, i), divmod(x, y), z * z, z / x, z + i, z == x, z ** 2, z ** x, x ** z, (z * o) ** o
        i ** 2, k ** i, i ** o, i ** -1, x ** k, x ** y, y ** i, 2 ** i, w ** w, inf ** y, (-inf) ** 0.5, t ** t
        big == float(big), big > float(big), float(big) < big, big < inf, big == nan, big > 2.0 ** 62, i < 2**70
        big / 3, big % i, big // k, big * 1.0, i == 2**70, x * 2**70, pow(i, 2), pow(i, 100, 13)
        pow(big, big, 1000000007), pow(k, i, -5), pow(3, i, 2**61 - 1)
        i / o ## x // w ## i % o ## z / w ## o ** -1 ## w ** y ## huge ** 2 ## i << k ## z < z ## x & 1 ## ~x
        pow(i, 2, o) ## i @ i
        """,
        NUMBERS,
    )


def test_conversions():
    assert_cases(
        """
        int(x), int(y), int(t), float(i), complex(x, i), complex(z, z), complex(x, inf), bool(nan), bool(z), bool(w)
        round(x), round(y), round(x + 1), round(i), round(y, 1), round(x * 1.07, 2), round(i * 5, -1), round(t)
        round(x * 100, -2), round(nan, 2), round(inf, 1), round(huge, 5), round(i, 2), round(big, -1), round(x, 30)
        z.real, z.imag, z.conjugate(), x.real, i.imag, t.real, x.is_integer(), k.bit_length(), k.bit_count()
        i.numerator, i.denominator, operator.index(t), isinstance(t, int), isinstance(i, float)
        int(nan) ## int(inf) ## round(nan) ## float(z) ## int(z) ## round(z) ## operator.index(x) ## len(x) ## int(x, 2)
        """,
        NUMBERS,
    )


def test_math():
    plain = "sin cos tan atan asinh sinh cosh tanh exp exp2 expm1 fabs degrees radians cbrt erf erfc gamma lgamma"
    plain += " floor ceil trunc isnan isinf isfinite modf frexp"
    assert_cases([f"math.{name}(x), math.{name}(y), math.{name}(i)" for name in plain.split()], NUMBERS)
    assert_cases(
        """
        math.sqrt(i), math.log(x), math.log(i, 2), math.log(8, x), math.log2(i + 1), math.log10(x), math.log1p(y)
        int(math.log2(i + 1)), int(math.log10(i + 993)), int(math.log(i + 236, 3)), int(math.cbrt(i + 20))
        math.asin(y), math.acos(y), math.acosh(x), math.atanh(y), math.atan2(w, k)
        math.copysign(i, -w), math.fmod(k, x)
        math.pow(k, i), math.pow(-inf, 0.5), math.hypot(x, y, i), math.hypot(inf, nan), math.dist((x, y), (i, k))
        math.isclose(x, x + 1e-12), math.isclose(inf, inf), math.isclose(w, y, abs_tol=1), math.nextafter(x, inf) > x
        math.gcd(i * 6, k), math.lcm(i, k), math.lcm(o, o), math.lcm(k), math.isqrt(big), math.factorial(i)
        math.comb(i, 3), math.comb(i * 8, 28), math.comb(3, i), math.perm(i, 2), math.perm(i), math.ldexp(x, k)
        math.remainder(i, 2), math.remainder(x, y), math.ulp(x) * 2**52, math.fsum([x, y, i]), math.prod([x, i])
        math.exp(-inf), math.exp(inf), math.sqrt(nan), math.log(inf), math.floor(big), math.lgamma(-inf), math.modf(inf)
        math.sqrt(y) ## math.log(w) ## math.log(x, 1) ## math.exp(huge) ## math.asin(x)
        math.sin(inf) ## math.atanh(t)
        math.gamma(k) ## math.gamma(huge) ## math.pow(y, x) ## math.pow(w, k) ## math.fmod(x, w) ## math.floor(nan)
        math.sqrt(z) ## math.gcd(x, 2) ## math.isqrt(k) ## math.factorial(k) ## math.comb(k, 1) ## math.sin(x, y)
        """,
        NUMBERS,
    )


def test_cmath():
    names = "exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase polar isnan isinf"
    assert_cases([f"cmath.{name}(z), cmath.{name}(y)" for name in names.split()], NUMBERS)
    assert_cases("cmath.rect(x, y), cmath.log(z, 2), cmath.isclose(z, z) ## cmath.log(w) ## cmath.exp(huge)", NUMBERS)


@pytest.mark.parametrize(
    "case",
    ["i ** (i * 9)", "int(huge)", "math.factorial(i * 3)", "math.comb(i * 10, 35)", "(i + 3) ** (i + 12)"],
)
def test_an_integer_never_wraps(case):
    assert_refused(case, NUMBERS, "64 bits")


def test_an_integer_grows_past_64_bits():
    assert_cases("big + big ## big * i ## big << i ## i + 2**70 ## -(-big + 1 - big + 1) ## i % 2**64", NUMBERS)
