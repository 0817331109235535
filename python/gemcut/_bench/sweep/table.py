"""A sweep's summary, for the terminal."""

import statistics

from gemcut._bench import table
from gemcut._bench.sweep.results import SLOW, Sweep
from gemcut._cli.terminal import duration, printable


def show(sweep: Sweep) -> None:
    summary = table.with_columns("family", "cases", "geometric mean", "least", f"under {SLOW}x")
    for family, outcomes in sweep.by_family().items():
        speed_ups = [outcome.speed_up for outcome in outcomes]
        summary.add_row(
            family,
            str(len(outcomes)),
            f"{statistics.geometric_mean(speed_ups):.1f}x",
            f"{min(speed_ups):.2f}x",
            str(sum(speed_up < SLOW for speed_up in speed_ups)),
        )
    console = table.console()
    console.print(f"{sweep.title}, seed {printable(sweep.seed)}", style="bold")
    console.print(summary)
    for each in sorted(sweep.outcomes, key=lambda each: each.speed_up):
        if each.fault:
            console.print(printable(f"{each.fault}: {each.case}"), style="red")
        elif each.speed_up < SLOW:
            console.print(f"{each.speed_up:.2f}x, {duration(each.seconds)}: {printable(each.case)}")
