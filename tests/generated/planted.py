"""Small faults put into a copy of the package, to measure how many the generated programs find.

`python -m tests.generated.planted --count N` gives each fault up to N programs.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]

# The file, its text, and what takes the place of that.
FAULTS = {
    "a comparison that may not fit is None": (
        "library/numbers/integer_ops.py", "    result: Any\n", "    if gap.upper() > 2**63 - 16: return None\n",
    ),
    "one type for all paths": ("staging/templates/numbers.py", "if joined.kind > Kind.NUMPY:", "if True:"),
    "a large int beside a float is rounded": (
        "staging/templates/numbers.py", "return case.same is None and", "return False and",
    ),
    "promoted numbers always agree": ("library/numbers/by_type.py", " or not all(agreeing):", ":"),
    "a check counts on every path": (
        "tracing/failures.py", "for condition in conditions():", "for condition in ():",
    ),
    "`and` forgets the type of a bool": (
        "library/python/statements.py", "if isinstance(result, Mixed) else", "if False else",
    ),
    "a list's items come back in one type": ("staging/templates/export.py", "here = tags == k", "here = tags <= k"),
    "an object as a key is a constant": (
        "jit/inputs.py", "self.spec(key, type(key).__hash__ is not object.__hash__, depth)", '("same", Pin(key))',
    ),
    "a class may gain attributes": ("jit/roots.py", "members.keys() == names and", "True or"),
    "a function may get new code": ("jit/roots.py", "function.__code__ is code and", "True or"),
    "a cached array is made afresh": (
        "library/python/memoised.py", "    if isinstance(getattr(inner", "    if True or isinstance(getattr(inner",
    ),
    "an enum's attribute is a constant": (
        "library/python/attributes.py", "if callable(found) else surroundings", "if True else surroundings",
    ),
    "a changed global is not noticed": (
        "jit/roots.py", "if root.described(value, walk) != spec:", "if root.described(value, walk)[0] != spec[0]:",
    ),
    "an argument given twice is two": ("jit/inputs.py", "len(originals))) < len(originals):", "len(originals))) < 0:"),
    "// truncates negative ints": (
        "library/numbers/integer_ops.py", "if x_least >= 0 and y_least > 0:", "if y_least > 0:",
    ),
    "the range of % is one short": ("library/numbers/integer_ops.py", "Symbol(0, b_hi - 1,", "Symbol(0, b_hi - 2,"),
    "a negative index is off by one": (
        "values/checks.py", "integers.add(index, length), index", "integers.add(index + 1, length), index",
    ),
    "a zero remainder has the wrong sign": ("library/numbers/elementwise.py", "jnp.copysign(rest, y)", "rest"),
    "min takes the later of equals": (
        "library/python/ordering.py", '"lt" if name == "min" else "gt"', '"le" if name == "min" else "ge"',
    ),
    "floor and round truncate": ("library/numbers/math_module.py", "rounding(data) if rounding else data", "data"),
    "a counter ends one step short": ("staging/control/loops.py", "self.trips * stride", "(self.trips - 1) * stride"),
    "a counted loop runs on after break": ("staging/control/emitting.py", "going if self.stops else go", "go"),
    "pop leaves the item in the list": (
        "staging/containers/lists.py", "integers.sub(rows.length, taken), 0", "rows.length, 0",
    ),
    "a reversed list keeps its order": (
        "staging/containers/lists.py", "for entry in entries[::-1]]", "for entry in entries]",
    ),
    "a chosen array forgets what it aliases": (
        "staging/templates/merging.py", "aliases.restore(unpacker, self.links,", "aliases.restore(unpacker, {},",
    ),
    "a branch's changes are not undone": (
        "staging/control/journal.py", "holdings.refill(*self._snapshots[key])", "pass",
    ),
    "a failed call is not rolled back": ("backends/native/direct.py", "self._restore(operands, saved)", "pass"),
    "dependent steps go to threads": (
        "backends/native/passes/sharing.py", "if low <= high and (low, high) != (0, 0):", "if False:",
    ),
    "adding zero does nothing": ("passes/fold.py", 'np.signbit(number) == (op.name == "add")', "True"),
    "a flag that is read is a reduction": ("passes/dependence.py", "return is_kept and all(", "return is_kept or all("),
}  # fmt: skip


def is_found(name, *options):
    """`options` are those of `python -m tests.generated`."""
    file, old, new = FAULTS[name]
    with tempfile.TemporaryDirectory() as folder:
        for part in "autoloop", "tests":
            shutil.copytree(ROOT / part, Path(folder, part))
        path = Path(folder, "autoloop", file)
        path.write_text(path.read_text().replace(old, new))
        command = [sys.executable, "-m", "tests.generated", "--first", *options]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return any(line.startswith("--- seed") for line in output.splitlines())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.generated.planted", description=__doc__)
    parser.add_argument("--count", default="1000")
    parser.add_argument("-k", default="", help="only faults whose name matches this pattern")
    options = parser.parse_args()
    names, found = [name for name in FAULTS if re.search(options.k, name)], 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, outcome in zip(names, pool.map(lambda name: is_found(name, "--count", options.count), names)):
            found += outcome
            print("found " if outcome else "MISSED", name, flush=True)
    print(f"{found} of {len(names)} found")


if __name__ == "__main__":
    main()
