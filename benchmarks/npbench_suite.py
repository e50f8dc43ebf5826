"""NPBench's NumPy kernels, unmodified, beside the JAX and Numba ports that its authors wrote.

Needs a checkout of https://github.com/spcl/npbench. Each kernel runs in a process of its own.
"""

import argparse
import importlib
import json
import statistics
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
from timing import agree, measure, messages_from, save, timed_call

from autoloop import autojit


class Kernel:
    def __init__(self, description):
        self.info = json.loads(description.read_text())["benchmark"]

    def function(self, suffix, name=None):
        parts = ["npbench.benchmarks", *self.info["relative_path"].split("/"), self.info["module_name"] + suffix]
        return getattr(importlib.import_module(".".join(parts)), name or self.info["func_name"])

    def arguments(self, preset):
        values = dict(self.info["parameters"][preset])
        if setup := self.info.get("init"):
            made = self.function("", setup["func_name"])(*map(values.get, setup["input_args"]))
            values |= zip(setup["output_args"], made if len(setup["output_args"]) > 1 else [made])
        return list(map(values.get, self.info["input_args"]))

    def time(self, contender, args):
        if contender == "autoloop":
            timing = measure(autojit(self.function("_numpy")), args)
            if not agree(timing.arrays, timed_call(self.function("_numpy"), args)[1]):
                raise AssertionError("WRONG")
            return timing
        if contender != "jax":
            return measure(self.function({"numpy": "_numpy", "numba": "_numba_n"}[contender]), args)
        with jax.enable_x64(True):
            port = self.function("_jax")
            return measure(
                lambda *args: port(*(jax.numpy.asarray(a) if isinstance(a, np.ndarray) else a for a in args)), args
            )


def run_kernel(description, preset, contenders, pipe):
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(description.parents[1]))
    kernel = Kernel(description)
    args = kernel.arguments(preset)
    for contender in contenders:
        try:
            pipe.send(kernel.time(contender, args)[:2])
        except Exception as error:
            pipe.send(f"{type(error).__name__}: {' '.join(str(error).split())[:40]}")


def run_apart(description, preset, contenders, timeout):
    """For each contender the first and best times, or what went wrong."""
    row = dict(zip(contenders, messages_from(run_kernel, (description, preset, contenders), len(contenders), timeout)))
    if len(row) < len(contenders):
        row[contenders[len(row)]] = "no answer"
    return row | (run_apart(description, preset, contenders[len(row) :], timeout) if len(row) < len(contenders) else {})


def summarise(rows, peer):
    pairs = {name: (row[peer], row["autoloop"]) for name, row in rows.items()}
    pairs = {name: pair for name, pair in pairs.items() if not any(isinstance(each, str) for each in pair)}
    if pairs:
        first, best = ({name: theirs[k] / ours[k] for name, (theirs, ours) in pairs.items()} for k in (0, 1))
        worst = min(best, key=best.get)
        print(
            f"{statistics.geometric_mean(best.values()):.2f}x {peer} over {len(pairs)} kernels "
            f"(worst {best[worst]:.2f}x, {worst}); first calls {statistics.geometric_mean(first.values()):.2f}x"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--preset", default="S", choices=["S", "M", "L"])
    parser.add_argument("--beside", default="jax,numba", help="any of numpy,jax,numba")
    parser.add_argument("-k", default="", help="kernel names, separated by commas")
    parser.add_argument("--timeout", type=float, default=90, help="seconds for one contender on one kernel")
    parser.add_argument("--save", type=Path, help="a JSON file for the times")
    options = parser.parse_args()
    descriptions = sorted(options.checkout.resolve().glob("bench_info/*.json"))
    if not descriptions:
        parser.error(f"{options.checkout} is not a checkout of NPBench")
    peers, rows = list(filter(None, options.beside.split(","))), {}
    for description in descriptions:
        if not options.k or description.stem in options.k.split(","):
            row = rows[description.stem] = run_apart(description, options.preset, ["autoloop", *peers], options.timeout)
            cells = (
                f"{who} {t if isinstance(t, str) else f'{t[1] * 1e3:.2f} ms [{t[0]:.2f} s]'}" for who, t in row.items()
            )
            print(f"{description.stem:25}", " | ".join(cells), flush=True)
    print(f"{sum(not isinstance(row['autoloop'], str) for row in rows.values())} of {len(rows)} right")
    for peer in peers:
        summarise(rows, peer)
    save(options.save, rows)


if __name__ == "__main__":
    main()
