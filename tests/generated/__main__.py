"""Run generated programs for as long as one likes: `python -m tests.generated --count N [--seed S]`.

Program k is written from seed S + k, so `--seed` with `--count 1` runs any of them again.
"""

from __future__ import annotations

import argparse
import functools
import sys
from collections import Counter

from tests.generated.judging import VERDICTS, reduced
from tests.generated.kinds import KINDS, ROUTES, judge_on, program_of, verdict_on
from tests.generated.workers import verdicts


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kind", choices=KINDS, default="python", help="a grammar, all of them, or programs in the IR")
    parser.add_argument("--route", choices=ROUTES, default="native", help="ffi is XLA with native nests")
    parser.add_argument("--refusals", action="store_true", help="print the refused programs too")
    parser.add_argument("--reduce", action="store_true", help="drop the statements that a fault does not need")
    parser.add_argument("--first", action="store_true", help="stop at the first fault")
    options = parser.parse_args()
    tally = Counter(dict.fromkeys(VERDICTS, 0))
    judge = functools.partial(verdict_on, options.kind, options.route)
    for seed, verdict in verdicts(range(options.seed, options.seed + options.count), judge):
        tally[verdict.name] += 1
        if (program := program_of(options.kind, seed)) is None and verdict.is_fault:
            print(f"--- seed {seed}: {verdict.name}\n{verdict.detail}", flush=True)
        elif verdict.is_fault or (options.refusals and verdict.name == "refused"):
            if options.reduce and verdict.detail.startswith("call"):
                program, verdict = reduced(program, verdict, functools.partial(judge_on, options.route))
            print(f"--- seed {seed}: {verdict.name}\n{program.source}{verdict.detail}", flush=True)
        if options.first and verdict.is_fault:
            break
        if tally.total() % 100 == 0 or tally.total() == options.count:
            print(f"{tally.total()} programs:", ", ".join(f"{n} {name}" for name, n in tally.items()), flush=True)
    return int(tally["wrong"] + tally["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
