"""Our own real functions. Each is written once, for both formats and any number of lanes, so all lanes agree.

Each reduces its argument with a table of sixteen entries, evaluates a short polynomial, and carries the rounding
errors of the leading terms to the last addition, which keeps most results correctly rounded. All need a true FMA.
"""

import math
from collections.abc import Callable

from autoloop.backends.native.elementary import borrowed, constants
from autoloop.backends.native.elementary.builder import Value, fma, intrinsic, lookup, polynomial, where
from autoloop.backends.native.elementary.constants import FORMATS, LN2, PI, split, split_fixed


def _nearest(x: Value, scale: float) -> tuple[Value, Value]:
    """The integer nearest `x * scale`: as a float, and in the low bits of an integer."""
    shift = 1.5 * 2.0 ** FORMATS[x.kind].mantissa
    shifted = fma(x, scale, shift)
    return shifted - shift, shifted.view()


def _sum_error(a: Value, b: Value, total: Value) -> Value:
    b_taken = total - a
    return (a - (total - b_taken)) + (b - b_taken)


def _or_libm(unusual: Value, usual: Value, name: str, *arguments: Value) -> Value:
    body, function = usual.body, borrowed.from_libm(name, usual.kind, len(arguments))
    body.needs.update(function.definitions)
    return body.rarely(unusual, lambda: body.call_by_lane(unusual, function.symbol, *arguments), usual)


def _power_of_two(k: Value) -> tuple[Value, Value]:
    """The bits of 2**(k/16), which wrap around outside the normal range, and its relative error."""
    form = FORMATS["float" if k.kind == "i32" else "double"]
    power, error = (lookup(table, k) for table in constants.powers(form))
    return power.view() + ((k >> 4) << form.mantissa), error


def _exponential(x: Value, k: Value, r: Value, ln_base: float = 1.0) -> Value:
    """2**(k/16) * exp(r), which is the reduced form of exp(x * ln_base)."""
    form = FORMATS[x.kind]
    bits, error = _power_of_two(k)
    growth = polynomial(r, [error, 1.0, *form.exp])

    def extreme() -> Value:
        # Work nearer to 1, so that only the last product can overflow or underflow.
        negative, shift = x < 0, form.mantissa * 2 + 16
        scale = where(negative, bits + (shift << form.mantissa), bits - (shift << form.mantissa)).view()
        beyond = abs(x) > (form.bias + form.mantissa + 2) * math.log(2) / ln_base
        scaled = where(beyond, where(negative, x.like(0.0), math.inf), fma(scale, growth, scale))
        return scaled * where(negative, x.like(2.0**-shift), 2.0**shift)

    scale = bits.view()
    return x.body.rarely(abs(x) > form.exp_limit / ln_base, extreme, fma(scale, growth, scale))


def _reduce_exponent(x: Value) -> tuple[Value, Value, Value]:
    """x = k ln(2)/16 + r + rest, where `r` is exact."""
    high, low = split(LN2 / 16, FORMATS[x.kind])
    n, k = _nearest(x, float(16 / LN2))
    return k, fma(n, -high, x), n * -low


def exp(x: Value) -> Value:
    k, r, rest = _reduce_exponent(x)
    return _exponential(x, k, r + rest)


def exp2(x: Value) -> Value:
    n, k = _nearest(x, 16.0)
    return _exponential(x, k, fma(n, -1 / 16, x) * math.log(2), math.log(2))


def _expm1(x: Value) -> tuple[Value, Value]:
    """A sum of two floats, for `x` within the format's `exp_limit`."""
    k, r, rest = _reduce_exponent(x)
    bits, error = _power_of_two(k)
    scale, whole = bits.view(), r + rest
    start = scale - 1.0
    high = fma(scale, r, start)
    lost = fma(scale, r, start - high) + (scale - (start + 1.0))
    curve = fma(whole * whole, polynomial(whole, FORMATS[x.kind].exp), fma(error, whole, error) + rest)
    return high, fma(scale, curve, lost)


def expm1(x: Value) -> Value:
    high, low = _expm1(where(x < -40.0, -40.0, x))
    return _or_libm(x > FORMATS[x.kind].exp_limit, where(x.equals(0.0), x, high + low), "expm1", x)


def tanh(x: Value) -> Value:
    size = abs(x)
    high, low = _expm1(where(size > 20.0, 40.0, size + size))
    # e / (e + 2), with one step of correction from the remainder.
    e = high + low
    inverse = 1.0 / (e + 2.0)
    quotient = e * inverse
    remainder = fma(-quotient, high, fma(quotient, -2.0, high)) + fma(-quotient, low, low)
    # The same sum, but with the larger terms cancelling first when e > 2.
    large = fma(-quotient, high, high) + fma(quotient, -2.0, fma(-quotient, low, low))
    return intrinsic("copysign", fma(where(e > 2.0, large, remainder), inverse, quotient), x)


def _is_unusual(x: Value) -> Value:
    """Anything but a positive, finite, normal number."""
    form = FORMATS[x.kind]
    return x.view() - (1 << form.mantissa) >= (2 * form.bias) << form.mantissa


def _reduce_logarithm(x: Value) -> tuple[Value, Value, Value]:
    """log(x) = high + low + log(1 + r) - r, for positive finite `x`."""
    form, raw = FORMATS[x.kind], x.view()
    m = form.mantissa
    bits = x.body.rarely(_is_unusual(x), lambda: where(x < form.tiny, (x * 2.0**m).view() - (m << m), raw), raw)
    # x = 2**n * z, with z in [45/64, 45/32).
    offset = bits - ((form.bias << m) - (19 << (m - 5)))
    index, z = offset >> (m - 4), (bits - (offset & -(1 << m))).view()
    exponent = offset >> m
    n = (exponent if exponent.kind == "i32" else exponent.convert("trunc", "i32")).convert("sitofp", x.kind)
    r = fma(z, lookup(constants.INVERSES, index), -1.0)
    grid = m - form.bias.bit_length()
    start, rest = (fma(n, a, lookup(b, index)) for a, b in zip(split_fixed(LN2, grid), constants.logarithms(grid)))
    high = start + r
    return high, ((start - high) + r) + rest, r


def _logarithm(x: Value) -> tuple[Value, Value]:
    high, low, r = _reduce_logarithm(x)
    return high, fma(r * r, polynomial(r, [-0.5, *FORMATS[x.kind].log]), low)


def _special_logarithm(x: Value, usual: Value) -> Value:
    finite = where(x < math.inf, usual, x)
    return where(x > 0.0, finite, where(x.equals(0.0), x.like(-math.inf), math.nan))


def _finish_logarithm(x: Value, usual: Value) -> Value:
    return x.body.rarely(_is_unusual(x), lambda: _special_logarithm(x, usual), usual)


def log(x: Value) -> Value:
    high, low = _logarithm(x)
    return _finish_logarithm(x, high + low)


def log2(x: Value) -> Value:
    high, low = _logarithm(x)
    factor, rest = split(1 / LN2, FORMATS[x.kind])
    return _finish_logarithm(x, fma(high, factor, fma(low, factor, high * rest)))


def log1p(x: Value) -> Value:
    total = x + 1.0
    high, low = _logarithm(total)
    lost = _sum_error(x.like(1.0), x, total) / total
    return _finish_logarithm(total, where(total.equals(1.0), x, high + (low + lost)))


def power(x: Value, y: Value) -> Value:
    size, unusual = abs(x), _is_unusual(x) | ~(abs(y) < math.inf)
    # `y` magnifies the error of the logarithm, so its quadratic term is added exactly too.
    linear, low, r = _reduce_logarithm(size)
    half = r * -0.5
    high = fma(half, r, linear)
    low = fma(r * r * r, polynomial(r, FORMATS[x.kind].log), low + fma(half, r, linear - high))
    logarithm = high + low
    product = y * logarithm
    k, reduced, rest = _reduce_exponent(product)
    result = _exponential(product, k, reduced + fma(y, low, fma(y, high, -product) + rest))

    def special() -> Value:
        limit = y * _special_logarithm(size, logarithm)
        magnitude = where(limit > 0.0, math.inf, where(limit < 0.0, 0.0, limit))
        magnitude = where((size > 0.0) & (size < math.inf) & (abs(y) < math.inf), result, magnitude)
        whole = intrinsic("trunc", y).equals(y)
        odd = whole & ~intrinsic("trunc", y * 0.5).equals(y * 0.5)
        magnitude = where(y.equals(0.0) | size.equals(1.0), 1.0, magnitude)
        signed = where(odd, intrinsic("copysign", magnitude, x), magnitude)
        return where((x < 0.0) & (x > -math.inf) & ~whole, math.nan, signed)

    return x.body.rarely(unusual, special, result)


def _sine(x: Value, eighths: int) -> Value:
    """sin(x + eighths * pi/8), as s cos(r) + c sin(r) around the nearest multiple of pi/8."""
    form = FORMATS[x.kind]
    first, second, third = split(PI / 8, form, 3)
    n, k = _nearest(x, float(8 / PI))
    rough, step = fma(n, -first, x), n * second
    r = rough - step
    rest = ((rough - r) - step) - fma(n, third, fma(n, second, -step))
    s, s_low, c, c_low = (lookup(t[i:] + t[:i], k) for i in (eighths, eighths + 4) for t in constants.sines(form))
    high, square = fma(c, r, s), r * r
    low = fma(c, r, s - high) + fma(fma(-s, r, c), rest, fma(c_low, r, s_low))
    low = fma(s * square, polynomial(square, form.cos), low)
    return high + fma(c * r * square, polynomial(square, form.sin), low)


def sin(x: Value) -> Value:
    form, square = FORMATS[x.kind], x * x
    usual = x.body.shortcut(abs(x) < 0.196, lambda: x + x * square * polynomial(square, form.sin), lambda: _sine(x, 0))
    return _or_libm(abs(x) > form.periodic_limit, where(x.equals(0.0), x, usual), "sin", x)


def cos(x: Value) -> Value:
    form, square = FORMATS[x.kind], x * x
    usual = x.body.shortcut(abs(x) < 0.196, lambda: 1.0 + square * polynomial(square, form.cos), lambda: _sine(x, 4))
    return _or_libm(abs(x) > form.periodic_limit, usual, "cos", x)


def _angle(rise: Value, run: Value, backwards: Value) -> Value:
    """The angle of the point (run, rise), or (-run, rise) if `backwards`. Neither is negative."""
    form, steep = FORMATS[rise.kind], rise > run
    small, large = where(steep, run, rise), where(steep, rise, run)
    # atan(t) = atan(c) + atan((t - c) / (1 + t c)), where c is the nearest eighth.
    n, k = _nearest(small / large, 8.0)
    r = fma(n * -0.125, large, small) / fma(n * 0.125, small, large)
    square, grid = r * r, form.mantissa - 1
    sign = where(steep ^ backwards, r.like(-1.0), 1.0)
    right_angles = where(steep, 1.0, where(backwards, r.like(2.0), 0.0))
    parts = zip(constants.arctangents(grid), split_fixed(PI / 2, grid))
    start, rest = (fma(sign, lookup(table, k), right_angles * part) for table, part in parts)
    high = fma(sign, r, start)
    return high + fma(sign * r * square, polynomial(square, form.atan), fma(sign, r, start - high) + rest)


def atan(x: Value) -> Value:
    size, square = abs(x), x * x
    angle = x.body.shortcut(
        size < 1 / 16,
        lambda: size + size * square * polynomial(square, FORMATS[x.kind].atan),
        lambda: _angle(where(size > 1e30, 1e30, size), x.like(1.0), size < 0.0),
    )
    return intrinsic("copysign", angle, x)


def atan2(y: Value, x: Value) -> Value:
    form, rise, run = FORMATS[x.kind], abs(y), abs(x)
    usual = intrinsic("copysign", _angle(rise, run, x < 0.0), y)
    extreme = (rise + run < form.tiny * 2.0**form.mantissa) | (rise + run > 2.0**form.bias)
    return _or_libm(extreme, usual, "atan2", y, x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    f.__name__: f for f in (exp, exp2, expm1, tanh, log, log2, log1p, sin, cos, atan, atan2)
} | {"pow": power}
