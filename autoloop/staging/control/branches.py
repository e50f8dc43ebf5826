"""Branches on traced values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun

from autoloop.staging.control import blocks
from autoloop.staging.control.blocks import Outcome
from autoloop.staging.control.journal import Journal
from autoloop.staging.state.objects import UNBOUND
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.joining import join_all
from autoloop.staging.templates.merging import Layout, choose, describe
from autoloop.staging.templates.packing import Packer
from autoloop.staging.templates.unpacking import Unpacker
from autoloop.tracing import failures, limits
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import Halt, need_constant
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.array import disputed
from autoloop.values.buffers import is_case, unroll_container_loop
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar

Thunk = Callable[[], Any]


def cond(test: Bool, then: Thunk, otherwise: Thunk) -> Any:
    if not isinstance(test, Scalar):
        return then() if test else otherwise()
    return switch(test, [otherwise, then])


def switch(selector: Scalar, arms: Sequence[Thunk]) -> Any:
    """`arms[selector]()`. Only the chosen arm runs."""
    if len(arms) > limits.ALTERNATIVES:
        fix = "Use an array of numbers. For text, append the parts to a list and join them."
        need_constant(selector.origins, f"to choose among more than {limits.ALTERNATIVES} objects", fix)
    trace = current()
    mark, catcher = trace.mark(), failures.catcher()
    with Journal(arms) as journal:
        branch = _Branch(
            selector, [functools.partial(catcher.region, arm) for arm in arms] if catcher else arms, journal
        )
        branch.trace_arm(0)
    trace.unseal(mark, journal.outlives)
    programs = [jaxpr_as_fun(branch.programs[case]) for case in range(len(arms))]
    if selector.letter == "b":
        leaves = lax.cond(selector.raw, programs[1], programs[0])
    else:
        leaves = lax.switch(raws.cast(selector.raw, np.dtype(np.int32)), programs)
    value = branch.join.install(leaves)
    if branch.deferred:
        integers.assume(selector, False)
        return arms[0]()
    if not branch.join.live:
        raise Halt
    if catcher:
        catcher.resume()
    return value


def joined(test: Scalar, outcomes: list[Outcome], journal: Journal) -> Thunk:
    """For two arms that have been traced, of which the first is for true. Gives what installs the joined state."""
    join = _Join(outcomes, journal, test.origins)
    arms = [jaxpr_as_fun(jax.make_jaxpr(functools.partial(join.leaves, turn))()) for turn in range(2)]
    return functools.partial(join.install, lax.cond(test.raw, *arms))


class _Branch:
    """Each arm is traced while those before it are still open, so that all can end in the same layout."""

    def __init__(self, selector: Scalar, arms: Sequence[Thunk], journal: Journal) -> None:
        self.selector, self.arms, self.journal = selector, arms, journal
        self.cases = [1, 0] if selector.letter == "b" else list(range(len(arms)))
        self.outcomes: list[Outcome] = []
        self.programs: dict[int, Any] = {}
        self.deferred = False

    def trace_arm(self, turn: int) -> None:
        case = self.cases[turn]
        # After `if bad: raise`, the other arm needs no branch around it: an error is never overwritten.
        self.deferred = self.selector.letter == "b" and turn == 1 and not self.outcomes[0].live

        def body() -> Any:
            integers.assume(self.selector, bool(case))
            return None if self.deferred else self.arms[case]()

        def leaves() -> list[Raw]:
            self.outcomes.append(blocks.run(self.journal, self.selector.origins, body))
            if turn + 1 < len(self.cases):
                self.trace_arm(turn + 1)
            else:
                self.join = _Join(self.outcomes, self.journal, self.selector.origins)
            return self.join.leaves(turn)

        self.programs[case] = jax.make_jaxpr(leaves)()


class _Join:
    """Everything that some arm changed, with the arms' values last."""

    def __init__(self, outcomes: list[Outcome], journal: Journal, origins: Origins) -> None:
        self.outcomes, self.journal, self.origins = outcomes, journal, origins
        self.live = {turn: outcome for turn, outcome in enumerate(outcomes) if outcome.live}
        self.entries = journal.entries(outcome.changes for outcome in outcomes)
        self.slots = list(dict.fromkeys([failures.code(), *(slot for outcome in outcomes for slot in outcome.writes)]))
        self.values, described = {}, {}
        for turn, outcome in self.live.items():
            with outcome.resumed():
                self.values[turn] = [*(entry.get(origins) for entry in self.entries), outcome.value]
                described[turn] = describe(self.values[turn], journal.is_old)
        self.layout = Layout([join_all(column) for column in zip(*(templates for templates, _ in described.values()))])
        self.sharing = {
            turn: self.layout.admit(found, journal.start, origins) for turn, (_, found) in described.items()
        }

    def leaves(self, turn: int) -> list[Raw]:
        with self.outcomes[turn].resumed():
            if turn in self.live:
                leaves = self.layout.pack(self.values[turn], self.sharing[turn], Packer(self.journal.is_old))
            else:
                leaves = self.layout.blank()
            return blocks.slot_values(self.slots) + leaves

    def install(self, leaves: list[Raw]) -> Any:
        for slot, leaf in zip(self.slots, leaves):
            written = (outcome.writes[slot][1] for outcome in self.outcomes if slot in outcome.writes)
            slot.assign(leaf, self.origins.union(*written))
        for outcome in self.live.values():
            disputed().update(outcome.disputed)
        if not self.live:
            return None
        *values, result = self.layout.unpack(Unpacker(leaves[len(self.slots) :], self.origins))
        for entry, value in zip(self.entries, values):
            entry.put(value, self.origins)
        return result


def bound(
    value: object, kind: type[Exception] = UnboundLocalError, message: str = "a variable is read before it is set"
) -> Any:
    """`value`, past a run-time check that it is not unbound."""
    if not (isinstance(value, Choice) and value.may_be_unbound):
        return value
    at = next(k for k, alternative in enumerate(value.alternatives) if alternative is UNBOUND)
    raise_when(is_case(value.selector, at), kind, message.replace("{", "{{").replace("}", "}}"))
    rest = value.alternatives[:at] + value.alternatives[at + 1 :]
    if len(rest) == 1:
        return rest[0]
    selector = integers.as_index(value.selector)
    shifted = integers.select(integers.less(at, selector), integers.sub(selector, 1), selector)
    narrowed = integers.bounded(
        integers.raw(integers.clip(shifted, 0, len(rest) - 1)), 0, len(rest) - 1, value.selector.origins
    )
    return Choice(narrowed, rest)


def for_each(choice: Choice, action: Callable[[Any], Any], *, pure: bool = False) -> Any:
    """`action` on the chosen alternative. A `pure` one neither writes nor checks, so it needs no branch."""
    value = bound(choice)
    if not isinstance(value, Choice):
        return action(value)
    if pure:
        try:
            results = list(map(action, value.alternatives))
        except Exception:
            pass  # Some alternative raises: that must happen only if it is the chosen one.
        else:
            return choose(value.selector, results)
    if len(value.alternatives) > 2:
        unroll_container_loop(value.selector)
    return switch(value.selector, [functools.partial(action, each) for each in value.alternatives])


def for_each_at(values: Sequence[Any], at: int, action: Callable[..., Any]) -> Any:
    """`action(*values)`, with the chosen alternative in place of the choice `values[at]`."""
    return for_each(values[at], lambda each: action(*values[:at], each, *values[at + 1 :]))


def or_default(value: object, default: Any) -> Any:
    """`value`, or `default()` on the paths where it is unbound."""
    if isinstance(value, Choice) and value.may_be_unbound:
        arms = [default if each is UNBOUND else (lambda each=each: each) for each in value.alternatives]
        return switch(value.selector, arms)
    return default() if value is UNBOUND else value
