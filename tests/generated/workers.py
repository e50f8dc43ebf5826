"""Judging programs in a process of their own, which a fault in compiled code may kill."""

from __future__ import annotations

import gc
import multiprocessing
import os
from collections.abc import Callable, Iterator

from tests.generated.judging import Verdict

_BATCH = 400  # A new process for each batch gives back the memory of the compiled programs.
_PATIENCE = 300  # Seconds without a verdict, after which the worker is taken to hang.


def exit_at_zero(seed: int) -> Verdict:
    """A judge that kills its worker, for testing."""
    return Verdict("agree") if seed else os._exit(1)


def _work(judge: Callable[[int], Verdict], seeds: range, pipe) -> None:
    gc.freeze()  # Collections need not walk JAX's modules.
    gc.set_threshold(20_000)
    for seed in seeds:
        pipe.send(judge(seed))


def verdicts(seeds: range, judge: Callable[[int], Verdict]) -> Iterator[tuple[int, Verdict]]:
    """A worker that dies or hangs counts as one crash, and another takes over."""
    context = multiprocessing.get_context("spawn")
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        batch = seeds[:_BATCH]
        worker = context.Process(target=_work, args=(judge, batch, sender), daemon=True)
        worker.start()
        sender.close()
        try:
            for seed in batch:
                seeds = seeds[1:]
                if not receiver.poll(_PATIENCE):
                    raise EOFError
                yield seed, receiver.recv()
        except EOFError:
            yield seed, Verdict("crashed", "The worker process died or hung.")
        finally:
            worker.kill()
            worker.join()
