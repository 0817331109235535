"""Results as a bar chart."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gemcut._bench.results import Run
from gemcut._cli.terminal import printable


def style() -> contextlib.AbstractContextManager[None]:
    """Names may come from a file, so they are never mathematics."""
    return matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.size": 9})


def draw(runs: Sequence[Run], path: Path) -> None:
    with style():
        rows = max(len(run.results) for run in runs)
        figure = Figure(figsize=(5.5 * len(runs), 1.2 + 0.25 * rows), layout="constrained")
        for run, axes in zip(runs, figure.subplots(ncols=len(runs), squeeze=False)[0], strict=True):
            _draw_run(run, axes)
        figure.savefig(path)


def _draw_run(run: Run, axes: Axes) -> None:
    names = [printable(result.name) for result in run.results]
    speed_ups = [result.speed_up for result in run.results]
    axes.barh(names, speed_ups, color="#7fcdbb")
    axes.scatter([result.goal for result in run.results], names, marker="|", c="k")
    for row, result in enumerate(run.results):
        end = (max(result.speed_up, result.goal), row)
        axes.annotate(
            f"{result.speed_up:.1f}x", end, (4, 0), textcoords="offset points", va="center"
        )
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.margins(x=0.12, y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(run.title, fontsize=9)
    axes.set_xlabel("speed-up over stock PyTorch; a tick marks the goal")
