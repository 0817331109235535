"""Draws the README's chart from the tables of whole programs in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from gemcut._bench import chart

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"2 CPU threads": "#7fcdbb", "H100": "#2c7fb8"}


def speed_ups(section: str) -> dict[str, list[float]]:
    """Each program's first figure in the columns "CPU" and "H100"."""
    text = (DOCS / "performance.md").read_text().split(f"## {section}\n")[1]
    table = re.search(r"\| Program \|.*?\n\n", text, re.DOTALL)[0]
    head, _, *rows = ([cell.strip("` ×") for cell in row.split("|")] for row in table.splitlines())  # noqa: RUF001
    columns = head.index("CPU"), head.index("H100")
    return {row[1]: [float(row[i] or "nan") for i in columns] for row in rows if len(row) > 1}


def main() -> None:
    panels = {
        "enable(): the same bits": speed_ups("Whole programs"),
        "enable(fast=True): language models": speed_ups("Language models"),
    }
    with chart.style():
        figure = Figure(figsize=(10, 4.4), layout="constrained")
        for axes, (title, programs) in zip(figure.subplots(ncols=2), panels.items(), strict=True):
            for column, (device, colour) in enumerate(COLOURS.items()):
                places = [row + 0.4 * column - 0.2 for row in range(len(programs))]
                figures = [each[column] for each in programs.values()]
                bars = axes.barh(places, figures, 0.4, color=colour, label=device)
                axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
            axes.set_yticks(range(len(programs)), [name.replace("_", " ") for name in programs])
            axes.set(title=title, xlabel="times as fast as PyTorch", ymargin=0.01, xmargin=0.08)
            axes.axvline(1, color="grey", linewidth=0.8)
            axes.invert_yaxis()
            axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
        figure.savefig(DOCS / "speed-up.svg")


if __name__ == "__main__":
    main()
