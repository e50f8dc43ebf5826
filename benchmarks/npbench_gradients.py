"""Gradients of NPBench's NumPy kernels, unmodified, beside `jax.grad` of their JAX ports.

The loss is a weighted sum of the first result, and the gradient is taken for every array of floats. Where the two
gradients differ, finite differences of the NumPy kernel decide, and the port's time does not count.
"""

import argparse
import statistics
import sys
import timeit
import warnings
from pathlib import Path

import jax
import numpy as np
from npbench_suite import Kernel
from timing import agree, messages_from, timed_call

from autoloop import autojit


def weighted(array):
    return (array * (1 + np.arange(array.shape[-1], dtype=array.dtype) % 3 if array.ndim else 1)).sum()


def is_float_array(arg):
    return isinstance(arg, np.ndarray) and arg.dtype.kind == "f"


def agrees_with_differences(plain, place, args, gradient):
    rng = np.random.default_rng(0)
    steps = [1e-7 * rng.random(arg.shape) if is_float_array(arg) else None for arg in args]
    nudged = ([arg if step is None else arg + sign * step for arg, step in zip(args, steps)] for sign in (1, -1))
    above, below = (weighted(timed_call(plain, each)[1][place]) for each in nudged)
    return np.isclose((above - below) / 2, sum(map(np.vdot, gradient, filter(is_float_array, steps))), 1e-3, 0)


def gradient_of(outputs, place, args):
    """`outputs` gives a list of arrays. The arguments that are not arrays stay constants."""
    moving = [k for k, arg in enumerate(args) if is_float_array(arg)]
    fixed = [k for k, arg in enumerate(args) if isinstance(arg, np.ndarray) and k not in moving]

    def loss(floats, others):
        given = dict(zip(moving + fixed, floats + others))
        return weighted(outputs(*(given.get(k, arg) for k, arg in enumerate(args)))[place])

    compiled, arrays = jax.jit(jax.grad(loss)), jax.device_put([[args[k] for k in each] for each in (moving, fixed)])
    return lambda: jax.block_until_ready(compiled(*arrays))


def compare(description, pipe):
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_x64", True)
    sys.path.insert(0, str(description.parents[1]))
    kernel = Kernel(description)
    args, plain = kernel.arguments("S"), kernel.function("_numpy")

    def all_arrays(*args):
        return [*jax.tree.leaves(plain(*args)), *(arg for arg in args if np.ndim(arg))]

    try:
        who = "the port"
        port = kernel.function("_jax")
        theirs = gradient_of(lambda *args: jax.tree.leaves(port(*args)), 0, args)
        want = list(map(np.asarray, theirs()))
        first = np.asarray(jax.tree.leaves(port(*(jax.device_put(a) if np.ndim(a) else a for a in args)))[0])
        [place, *_] = (k for k, array in enumerate(timed_call(plain, args)[1]) if agree([array], [first]))
        if not want or not all(np.isfinite(each).all() for each in want):
            raise ValueError("no finite gradient")
        pipe.send(min(timeit.repeat(theirs, number=1, repeat=3)))
        who, ours = "autoloop", gradient_of(autojit(all_arrays, dialect="numpy"), place, args)
        if not agree(got := list(map(np.asarray, ours())), want):
            who = "the port" if agrees_with_differences(plain, place, args, got) else who
            raise AssertionError("WRONG")
        pipe.send(min(timeit.repeat(ours, number=1, repeat=3)))
    except Exception as error:
        pipe.send(f"{who}: {type(error).__name__}: {' '.join(str(error).split())[:60]}")


def times_of(description, timeout):
    """The port's time and ours, or what went wrong."""
    times = messages_from(compare, (description,), 2, timeout)
    if trouble := next((each for each in times if isinstance(each, str)), None):
        return trouble
    return times if len(times) == 2 else f"{('the port', 'autoloop')[len(times)]}: too slow, or out of memory"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("-k", default="", help="kernel names, separated by commas")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for one contender on one kernel")
    options, speeds = parser.parse_args(), []
    for description in sorted(options.checkout.resolve().glob("bench_info/*.json")):
        if not options.k or description.stem in options.k.split(","):
            if not isinstance(times := times_of(description, options.timeout), str):
                speeds.append(times[0] / times[1])
                times = f"{times[1] * 1e3:.2f} ms, {speeds[-1]:.2f}x the port's speed"
            print(f"{description.stem:25} {times}", flush=True)
    if speeds:
        print(f"{statistics.geometric_mean(speeds):.2f}x over {len(speeds)} kernels, the worst {min(speeds):.2f}x")


if __name__ == "__main__":
    main()
