"""A profile as one screen."""

import sys

from gemcut._cli import terminal as _terminal
from gemcut._cli.terminal import duration
from gemcut._profile.figures import Operator, Profile

_MOST_ROWS = 6
_MOST_LINES = 2
_REASONS = {"uncovered": "not covered", "off": "switched off", "fast tier": "needs --fast"}


def show(profile: Profile) -> None:
    console = _terminal.console(sys.stderr)
    processes = f" in {profile.processes} processes" if profile.processes > 1 else ""
    share = profile.operator_seconds / profile.seconds
    console.print(
        f"\ngemcut profile: {duration(profile.seconds)}{processes}, {share:.0%} of it in operators",
        style="bold",
    )
    ours = sorted(profile.ours, key=lambda each: -max(each.seconds, abs(each.saved_seconds or 0)))
    for title, last_column, operators in (
        ("on gemcut", "saved", ours),
        ("on stock", "why", profile.stocks),
    ):
        if not operators:
            continue
        figures = "calls", "time", "share"
        table = _terminal.table(title, *figures, last_column, "from", numeric=(*figures, "saved"))
        for each in operators[:_MOST_ROWS]:
            time = duration(each.seconds), f"{each.seconds / profile.seconds:.0%}"
            table.add_row(each.name, f"{each.calls:,}", *time, _outcome(each), _lines(each))
        console.print("", table, sep="\n")
    console.print("", *profile.advice, sep="\n")


def _outcome(operator: Operator) -> str:
    if reason := operator.left_to_stock:
        return _REASONS.get(reason, f"declined: {reason}")
    if operator.saved_seconds is None:
        return "not timed"
    return "-" * (operator.saved_seconds < 0) + duration(abs(operator.saved_seconds))


def _lines(operator: Operator) -> str:
    lines = list(operator.lines)
    more = f" and {len(lines) - _MOST_LINES} more" if len(lines) > _MOST_LINES else ""
    return _terminal.printable(", ".join(lines[:_MOST_LINES])) + more
