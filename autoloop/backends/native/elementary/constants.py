"""The floating-point formats, and the polynomials and tables that the real functions use in each."""

import decimal
import functools
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

Floats = tuple[float, ...]


class Format(NamedTuple):
    mantissa: int  # stored bits
    bias: int
    periodic_limit: float  # up to here, three floats of pi are enough to reduce an angle
    exp: Floats
    log: Floats
    sin: Floats
    cos: Floats
    atan: Floats

    @property
    def tiny(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def exp_limit(self) -> float:
        """Within this of zero, the exponential and its rounding error are normal numbers."""
        return (self.bias - self.mantissa - 8) * math.log(2)


# Each polynomial, lowest power first, interpolates its function at Chebyshev nodes (mpmath.chebyfit, 60 digits):
#   exp   (exp(r) - 1 - r) / r**2             in r,     |r| < 0.0218
#   log   (log(1 + r) - r + r**2 / 2) / r**3  in r,     |r| < 0.0334
#   sin   (sin(r) - r) / r**3                 in r**2,  |r| < 0.205
#   cos   (cos(r) - 1) / r**2                 in r**2,  |r| < 0.205
#   atan  (atan(r) - r) / r**3                in r**2,  |r| < 0.0626
# fmt: off
FORMATS = {
    "float": Format(
        23, 127, 2.0**17,
        exp=(0.5, 0.16666964, 0.041667163),
        log=(0.3333333, -0.24999999, 0.20015949, -0.16680622),
        sin=(-0.16666663, 0.008324999),
        cos=(-0.5, 0.04166664, -0.0013873263),
        atan=(-0.33333305, 0.19944167),
    ),
    "double": Format(
        52, 1023, 2.0**36,
        exp=(0.5000000000000001, 0.16666666666666669, 0.04166666666351579, 0.008333333332983237,
             0.0013889065690534414, 0.00019841466287330467),
        log=(0.3333333333333333, -0.24999999999999545, 0.1999999999999958, -0.16666666672100952, 0.14285714290730664,
             -0.12499982466534694, 0.11111094926034595, -0.10020946787769543, 0.09110244895682318),
        sin=(-0.16666666666666666, 0.008333333333333285, -0.00019841269840339105, 2.7557313022482924e-06,
             -2.5035241838044316e-08),
        cos=(-0.5, 0.04166666666666603, -0.0013888888887679022, 2.4801579240165302e-05, -2.7535393809247835e-07),
        atan=(-0.3333333333333332, 0.1999999999982433, -0.14285713926962057, 0.1111085457632715, -0.09015962304059177),
    ),
}
# fmt: on

_DIGITS = decimal.Context(prec=40, rounding=decimal.ROUND_HALF_EVEN, Emin=-999, Emax=999, traps=[])
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction(_DIGITS.ln(2))

# Near the inverse of the middle of each sixteenth of [45/64, 45/32), with so few bits that z * inverse - 1 is exact.
INVERSES = tuple(n / 64 for n in (88, 86, 82, 78, 76, 74, 70, 68, 66, 64, 60, 57, 54, 51, 49, 46))


def split(x: Fraction, form: Format, parts: int = 2) -> Floats:
    """Floats of that format, from large to small, whose sum is nearest to `x`."""
    unit = Fraction(2) ** (math.frexp(x)[1] - form.mantissa - 1)
    first = round(x / unit) * unit
    return (float(first), *(split(x - first, form, parts - 1) if parts > 1 else ()))


def split_fixed(x: Fraction, bits: int) -> Floats:
    """A multiple of 2**-bits, so that sums of such are exact, and the rest."""
    first = Fraction(round(x * 2**bits), 2**bits)
    return float(first), float(x - first)


def _columns(rows: Iterable[Floats]) -> tuple[Floats, ...]:
    return tuple(zip(*rows))


@functools.cache
def powers(form: Format) -> tuple[Floats, ...]:
    """2**(j/16), and its relative error."""
    exact = (Fraction(math.isqrt(math.isqrt(math.isqrt(math.isqrt(2 ** (j + 1600))))), 2**100) for j in range(16))
    return _columns((high, low / high) for high, low in (split(x, form) for x in exact))


@functools.cache
def logarithms(bits: int) -> tuple[Floats, ...]:
    return _columns(split_fixed(-Fraction(_DIGITS.ln(decimal.Decimal.from_float(x))), bits) for x in INVERSES)


@functools.cache
def sines(form: Format) -> tuple[Floats, ...]:
    """sin(j pi/8), by the half-angle formula."""
    one = 2**100
    root = math.isqrt(2 * one**2)
    rising = [0, math.isqrt((2 * one - root) * one), root, math.isqrt((2 * one + root) * one), 2 * one]
    half = rising + rising[3:0:-1]
    return _columns(split(Fraction(sign * x, 2 * one), form) for sign in (1, -1) for x in half)


@functools.cache
def arctangents(bits: int) -> tuple[Floats, ...]:
    """atan(j/8), by Euler's series in fixed point."""

    def arctangent(j: int) -> Fraction:
        total, term, n = 0, (8 * j << 100) // (64 + j * j), 0
        while term:
            n += 2
            total, term = total + term, term * n * j * j // ((n + 1) * (64 + j * j))
        return Fraction(total, 2**100)

    return _columns(split_fixed(arctangent(j), bits) for j in range(16))
