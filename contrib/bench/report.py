"""The benchmark's figures as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import median

from contenders import Contender
from workloads import Workload

Figures = Mapping[tuple[Contender, Workload], Sequence[float]]


def table(contenders: Sequence[Contender], workloads: Sequence[Workload], figures: Figures) -> str:
    """Each cell is a median and its range. A ratio is ours, on the same store, over that row."""
    header = ["Filesystem"]
    for workload in workloads:
        header += [f"{workload.name}, {workload.unit}", "Ours ÷ this"]
    rows = [header, ["---"] + ["---:"] * (len(header) - 1)]

    for contender in contenders:
        ours = next(other for other in contenders if other.store == contender.store)
        row = [contender.name]
        for workload in workloads:
            runs = figures[contender, workload]
            ratio = median(figures[ours, workload]) / median(runs)
            row += [f"{median(runs):,.0f} ({min(runs):,.0f} to {max(runs):,.0f})",
                    "" if contender is ours else f"{ratio:.2f}"]
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
