"""Sizes past which a function is refused. The manual lists them."""

from autoloop.ir import cropping

UNROLLED_STEPS = 4_096
"""Steps of one loop that cannot stay a loop."""

UNROLLED_STEPS_IN_ALL = 20_000
"""Unrolled steps in one function."""

TRACED_VALUES = 1_000_000
"""Numbers, arrays and blocks in one trace, which take minutes. An unrolled loop is judged by its first steps."""

CALL_DEPTH = 200
"""Calls of the user's functions inside one another."""

CALLS_IN_ALL = 50_000
"""Calls of the user's functions in one trace: recursion that branches reaches this first."""

BLOCK_DEPTH = 200
"""Compiled loops and branches inside one another, through helpers too."""

ALTERNATIVES = 256
"""Different objects that one name may hold, chosen at run time."""

LIST_BYTES = cropping.MOST_GROWN_BYTES
"""Memory of one list that a compiled loop builds."""

INPUT_DEPTH = 100
"""Containers inside one another in an argument, a global or a carried value."""
