"""Prints what gemcut did in a program."""

import collections
import sys
from collections.abc import Callable
from typing import TypeVar

from gemcut._cli import terminal as _terminal
from gemcut._report.journal import Call, Tally

_MOST_SHAPES = 6
_MOST_DIFFERENCES = 10
_Key = TypeVar("_Key")


def show_calls(tallies: dict[Call, Tally]) -> None:
    console = _terminal.console(sys.stderr)
    if not tallies:
        console.print("gemcut: the program called none of the operators that were on")
        return
    table = _terminal.table(
        "operator", "calls", "time", "shapes", "variant", "fallbacks", numeric=("calls", "time")
    )
    for operator, total in _summed(tallies, lambda call: call.operator):
        own = {call: tally for call, tally in tallies.items() if call.operator == operator}
        reasons = _summed(own, lambda call: None if call.is_ours else call.verdict)
        fallbacks = ", ".join(f"{reason}: {tally.calls}" for reason, tally in reasons if reason)
        table.add_row(operator, *_figures(total), "", "", fallbacks or "none", style="bold")
        kinds = _summed(own, lambda call: (f"{call.shapes} on {call.device}", call.outcome))
        for (shapes, outcome), tally in kinds[:_MOST_SHAPES]:
            table.add_row("", *_figures(tally), shapes, outcome)
        if rest := [tally for _, tally in kinds[_MOST_SHAPES:]]:
            others = Tally(*map(sum, zip(*rest, strict=True)))
            table.add_row("", *_figures(others), f"{len(rest)} more")
    console.print("\ngemcut: calls in all processes, the costliest first", table, sep="\n")


def show_differences(tallies: dict[Call, Tally]) -> None:
    console = _terminal.console(sys.stderr)
    checked, unchecked = 0, 0
    differences: collections.Counter[tuple[str, str]] = collections.Counter()
    for call, tally in tallies.items():
        checked += tally.calls if call.difference is not None else 0
        unchecked += tally.calls if call.difference is None and call.is_ours else 0
        if call.difference:
            differences[call.text, call.difference] += tally.calls
    console.print(
        f"gemcut: checked {checked} calls against stock, and {differences.total()} differed"
        + (f"; {unchecked} more could not be checked" if unchecked else "")
    )
    for (text, difference), count in differences.most_common(_MOST_DIFFERENCES):
        console.print(f"  {count} x {text}\n    {difference}", soft_wrap=True)
    _show_ties(tallies)


def _show_ties(tallies: dict[Call, Tally]) -> None:
    ties: collections.Counter[tuple[str, str]] = collections.Counter()
    for call, tally in tallies.items():
        if call.ties_differ:
            ties[call.operator, _terminal.printable(call.line)] += tally.calls
    if not ties:
        return
    console = _terminal.console(sys.stderr)
    console.print(
        f"gemcut: in {ties.total()} of them, ties came out differently from stock's. That can "
        "change what the program computes; --strict keeps stock's.",
        soft_wrap=True,
    )
    for (operator, line), count in ties.most_common(_MOST_DIFFERENCES):
        console.print(f"  {count} x {operator} at {line}", soft_wrap=True)
    if len(ties) > _MOST_DIFFERENCES:
        console.print(f"  and at {len(ties) - _MOST_DIFFERENCES} more places")


def _summed(tallies: dict[Call, Tally], key: Callable[[Call], _Key]) -> list[tuple[_Key, Tally]]:
    sums: dict[_Key, Tally] = {}
    for call, tally in tallies.items():
        sums[key(call)] = sums.get(key(call), Tally()).plus(tally)
    return sorted(sums.items(), key=lambda item: -item[1].nanoseconds)


def _figures(tally: Tally) -> tuple[str, str]:
    return str(tally.calls), _terminal.duration(tally.nanoseconds / 1e9)
