"""The operations, by kind."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


LOOPS = _names("scan for while")
COMPARISONS = _names("lt le gt ge eq ne")
TRANSCENDENTAL = _names(
    "exp exp2 expm1 log log2 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "logistic cbrt erf erfc erf_inv lgamma digamma"
)
ELEMENTWISE = (
    COMPARISONS
    | TRANSCENDENTAL
    | _names(
        "add sub mul div rem neg abs sign max min clamp and or xor not select_n convert floor ceil round sqrt rsqrt "
        "square integer_pow is_finite nextafter real imag complex conj shift_left shift_right_logical "
        "shift_right_arithmetic population_count clz mulhi stop_gradient "
        "bitcast_convert_type one_minus_square reduce_precision"
    )
)
REDUCTION_OF = {"add": "reduce_sum", "mul": "reduce_prod"} | {
    name: f"reduce_{name}" for name in ("max", "min", "and", "or")
}
REDUCTIONS = {reduction: combine for combine, reduction in REDUCTION_OF.items()}
CUMULATIVE = _names("cumsum cumprod cummax cummin")
SCATTERS = _names("scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max")
MOVES = _names("read write reshape broadcast transpose iota concatenate slice rev pad gather")
CROPPING = _names("window patch extend regroup length")  # See `cropping`. Only native code has them.
# Operations that the passes understand: they have no effect, cannot fail and always end. The rest are "opaque".
PURE = ELEMENTWISE.union(
    REDUCTIONS, CUMULATIVE, SCATTERS, MOVES, CROPPING, _names("dot argmax argmin sort optimization_barrier")
)

# The names of the operands. One with a star takes all that remain.
OPERANDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(PURE, ("operand",)),
    **dict.fromkeys(
        COMPARISONS
        | _names("add sub mul div rem max min and or xor pow atan2 nextafter complex mulhi dot")
        | _names("shift_left shift_right_logical shift_right_arithmetic"),
        ("left", "right"),
    ),
    **dict.fromkeys(SCATTERS, ("array", "indices", "update")),
    **dict.fromkeys(_names("concatenate sort optimization_barrier"), ("*parts",)),
    "read": ("array", "*starts"),
    "write": ("array", "update", "*starts"),
    **dict.fromkeys(CROPPING, ("array", "*numbers")),
    "patch": ("array", "update", "*numbers"),
    "gather": ("array", "indices"),
    "select_n": ("which", "*cases"),
    "cond": ("which",),
    "exit": ("*conditions",),  # Leaves the program if all hold. Only native code has it.
    "clamp": ("low", "operand", "high"),
    "pad": ("operand", "padding"),
    "iota": (),
}
