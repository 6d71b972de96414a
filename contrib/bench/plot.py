"""Draws the workloads that have targets, with a panel for each and a bar for each contender."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from contenders import RIVALS, Ours
from measure import Cell
from report import number
from targets import targets

COLUMNS = 2
OURS, RIVAL, LIMIT = "#1f6fb2", "#d98a3d", "#b4b4b4"


def colour(cell: Cell) -> str:
    if isinstance(cell.contender.mount, Ours):
        return OURS
    return RIVAL if cell.contender.key in RIVALS else LIMIT


def draw(axes: Any, cells: Sequence[Cell], rows: int) -> None:
    values = [[sample.value for sample in cell.samples] for cell in cells]
    places, workload = range(len(cells)), cells[0].workload
    axes.barh(places, [median(each) for each in values], color=[colour(cell) for cell in cells])
    axes.hlines(places, [min(each) for each in values], [max(each) for each in values],
                color="black", linewidth=0.7)
    for place, each in zip(places, values):
        axes.annotate(number(median(each)), (max(each), place), (3, 0), va="center",
                      textcoords="offset points")
    title, labels = workload.title, [cell.contender.name for cell in cells]
    if cells[-1].workload != workload:
        title, labels = cells[0].contender.name, [cell.workload.title for cell in cells]
    axes.set_yticks(places, [label.replace("`", "") for label in labels])
    axes.set(xticks=[], xlim=(0, 1.3 * max(max(each) for each in values)), ylim=(rows - 0.4, -0.6))
    axes.set_title(f"{title}, {workload.unit}".replace("`", ""), loc="left",
                   fontsize="medium", fontweight="bold")
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def plot(cells: Sequence[Cell], path: Path) -> None:
    groups: dict[str, set[str]] = {}  # workloads with the same baseline share a panel
    for target in itertools.chain(*targets(remote=False).values()):
        if target.limit:
            key = target.baseline or target.workload
            groups.setdefault(key, {key}).add(target.workload)
    panels = [panel for keys in groups.values()
              if (panel := [cell for cell in cells if cell.workload.key in keys and cell.samples])]
    lines = [panels[first:first + COLUMNS] for first in range(0, len(panels), COLUMNS)]
    if not lines:
        return
    heights = [max(map(len, line)) for line in lines]
    # Store text as text, and use stable ids, so that the SVG file and its diffs are small.
    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": ""})
    inches = 10.5, sum(0.35 + 0.19 * rows for rows in heights)
    figure = Figure(figsize=inches, layout="constrained")
    grid = figure.add_gridspec(len(lines), COLUMNS, height_ratios=heights)
    for row, line in enumerate(lines):
        for column, panel in enumerate(line):
            draw(figure.add_subplot(grid[row, column]), panel, heights[row])
    figure.savefig(path, metadata={"Date": None})
