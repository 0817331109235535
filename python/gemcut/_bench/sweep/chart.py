"""Each family's speed-ups against row length and row count."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from gemcut._bench import chart
from gemcut._bench.sweep.results import SLOW, Sweep


def draw(sweeps: Sequence[Sweep], path: Path) -> None:
    with chart.style():
        columns = max(len(sweep.by_family()) for sweep in sweeps)
        figure = Figure(figsize=(1 + 2.3 * columns, 2.7 * len(sweeps)), layout="constrained")
        parts = figure.subfigures(nrows=len(sweeps), squeeze=False)[:, 0]
        for sweep, part in zip(sweeps, parts, strict=True):
            families = sweep.by_family()
            panels = part.subplots(ncols=len(families), sharex=True, sharey=True, squeeze=False)[0]
            for (family, outcomes), axes in zip(families.items(), panels, strict=True):
                fast = [each for each in outcomes if each.speed_up >= SLOW]
                slow = [each for each in outcomes if each.speed_up < SLOW]
                dots = axes.scatter(
                    [each.case.length for each in fast],
                    [each.case.rows for each in fast],
                    c=[each.speed_up for each in fast],
                    norm=LogNorm(1, 30),
                    s=12,
                )
                axes.plot(
                    [each.case.length for each in slow], [each.case.rows for each in slow], "rx"
                )
                axes.set(xscale="log", yscale="log", xlabel="row length", title=family)
            for axis in (panels[0].xaxis, panels[0].yaxis):
                axis.set_major_formatter(EngFormatter(sep=""))
                axis.set_minor_locator(NullLocator())
            panels[0].set_ylabel("rows")
            part.colorbar(
                dots, ax=panels, label="speed-up", ticks=[1, 3, 10, 30], format="%gx"
            ).minorticks_off()
            part.suptitle(f"{sweep.title}; a cross is under {SLOW}x")
        figure.savefig(path)
