"""The complex functions that are worth having inline. None branches, so loops that use them vectorise."""

import math
from collections.abc import Callable

from autoloop.backends.native.elementary.builder import Value, intrinsic, where
from autoloop.backends.native.elementary.constants import FORMATS

Complex = tuple[Value, Value]
Real = Callable[[str, Value], Value]  # calls the real function of that name


def divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, rounding where NumPy does."""
    wide = abs(b[0]) >= abs(b[1])
    large, small = where(wide, b[0], b[1]), where(wide, b[1], b[0])
    ratio = small / large
    scale = 1.0 / (large + small * ratio)
    real = where(wide, a[0], a[1]) + where(wide, a[1], a[0]) * ratio
    imag = where(wide, a[1] - a[0] * ratio, a[1] * ratio - a[0])
    zero = wide & large.equals(0.0)
    return where(zero, a[0] * math.inf, real * scale), where(zero, a[1] * math.inf, imag * scale)


def absolute(z: Complex) -> Value:
    x, y = abs(z[0]), abs(z[1])
    # Scaling by a power of two is exact, and keeps the squares in range without a division.
    bias, total = FORMATS[x.kind].bias, x + y
    edge, step = 2.0 ** (bias // 3), 2.0 ** (bias * 3 // 4)
    huge, tiny = total > edge, total < 1 / edge
    scale = where(huge, 1 / step, where(tiny, x.like(step), 1.0))
    a, b = x * scale, y * scale
    length = intrinsic("sqrt", a * a + b * b) * where(huge, step, where(tiny, x.like(1 / step), 1.0))
    return where(x.equals(math.inf) | y.equals(math.inf), math.inf, length)


def exp(real: Real, z: Complex) -> Complex:
    x, y = z
    # exp(x) may overflow where its product with a sine does not.
    large = x > FORMATS[x.kind].bias * math.log(2)
    size = real("exp", where(large, x * 0.5, x))
    again = where(large, size, 1.0)
    a, b = size * real("cos", y) * again, size * real("sin", y) * again
    aimless = abs(x).equals(math.inf) & ~(abs(y) < math.inf)
    return where(aimless, size, a), where(y.equals(0.0), y, where(aimless, size * 0.0, b))


def logistic(real: Real, z: Complex) -> Complex:
    # exp(z) / (1 + exp(z)) on the left, so that the exponential cannot overflow.
    left = z[0] < 0.0
    a, b = exp(real, (where(left, z[0], -z[0]), where(left, z[1], -z[1])))
    return divide((where(left, a, 1.0), where(left, b, 0.0)), (a + 1.0, b))
