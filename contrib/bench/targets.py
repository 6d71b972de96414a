"""The performance targets, and whether a run has met them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

from contenders import FAST_RIVALS, GENERAL_RIVALS, RIVALS
from measure import Cell


@dataclass(frozen=True)
class Target:
    """A limit on our figure divided by a reference's, or on the figure itself if there is none."""

    ours: str
    workload: str
    limit: float | None  # None if the ratio is only reported
    references: tuple[str, ...] = ()  # we are compared with the best of these contenders
    baseline: str = ""  # the workload of the references, if it is not the same as ours
    field: Literal["value", "cost", "requests"] = "value"  # of the samples
    either: bool = False  # it is enough to meet one of the workload's targets that have this set

    @property
    def lower_is_better(self) -> bool:
        return self.field != "value"

    @property
    def reference_cells(self) -> list[tuple[str, str]]:
        return [(self.baseline or self.workload, key) for key in self.references]

    def figure(self, cell: Cell) -> float:
        return median(getattr(each, self.field) or 0 for each in cell.samples)


def targets(remote: bool) -> dict[str, list[Target]]:
    """The targets, under the headings of the report."""
    same_store_by_http = ("http" if remote else "rdma-off",)
    contested = "read", "mmap", "write", "ordered", "epoch", "create"
    fields: tuple[Literal["value", "cost"], ...] = "value", "cost"
    return {
        "The direct path": [
            Target("rdma", "library", 0.7, ("local",)),
            Target("rdma", "library", 2, same_store_by_http),
            Target("rdma", "library", 0.05, field="cost"),
            Target("rdma", "run-dd", 2.5, ("rdma",), "dd"),
            Target("rdma", "loader", 1.3, ("rdma",), "stock-loader"),
            Target("rdma", "loader-reuse", 2.5, ("rdma",), "stock-loader"),
        ],
        "The disk cache": [
            Target("rdma", "passthrough", 0.85, ("local",)),
            Target("rdma", "passthrough-mmap", 0.85, ("local",)),
            Target("rdma", "caching", None, ("rdma",), "read"),
        ],
        "By RDMA through FUSE": [
            Target("rdma", "read", 0.7, ("ceiling",)),
            Target("rdma", "direct", 0.7, ("ceiling", "ceiling-direct")),
            Target("rdma", "direct", 1.5, same_store_by_http),
            Target("rdma", "write", 0.55, ("ceiling-direct",)),
        ],
        "By HTTP, against Mountpoint and GeeseFS": [
            Target("http", workload, 1, FAST_RIVALS, field=field)
            for workload in contested for field in fields
        ],
        "By HTTP, against s3fs and rclone": [
            *(Target("http", workload, 5 if workload == "ordered" else 2, GENERAL_RIVALS)
              for workload in contested),
            Target("http", "direct", 2, GENERAL_RIVALS),
            Target("http", "read", 0.5, GENERAL_RIVALS, field="cost"),
            Target("http", "ls", 2, ("s3fs",)),
        ],
        "By HTTP, against all four": [Target("http", "find", 1, RIVALS)],
        "Datasets and trees of small files": [
            # Requests are counted by the relay, which a remote store does not have.
            *[Target("http", "epoch", 1.1, field="requests")] * (not remote),
            Target("http", "epoch", 1.5, RIVALS),
            *[Target("http", "epoch2", 0, field="requests")] * (not remote),
            Target("http", "epoch2", 0.5, ("local",)),
            Target("http", "ls", 5, ("previous",)),
            Target("http", "ls", 1, RIVALS),
            *(target for workload in ("untar", "rsync", "rm") for target in (
                Target("background", workload, 8, ("http",), either=True),
                Target("background", workload, 0.8, ("bare",), either=True),
                Target("background", workload, 1, ("geesefs-background",)))),
        ],
    }


def needed_cells(remote: bool) -> set[tuple[str, str]]:
    """The keys of the workload and the contender of each cell that a target needs."""
    return {cell for group in targets(remote).values() for target in group
            for cell in ((target.workload, target.ours), *target.reference_cells)}


@dataclass(frozen=True)
class Verdict:
    heading: str
    target: Target
    ours: Cell
    reference: Cell | None
    excused: bool = False  # another target that may stand in for this one is met

    @property
    def result(self) -> float:
        """What the target limits."""
        figure = self.target.figure
        return figure(self.ours) / (figure(self.reference) if self.reference else 1)

    @property
    def met(self) -> bool | None:
        if (limit := self.target.limit) is None:
            return None
        return self.result <= limit if self.target.lower_is_better else self.result >= limit


def _each_verdict(cells: Sequence[Cell], remote: bool) -> Iterator[Verdict]:
    measured = {(cell.workload.key, cell.contender.key): cell for cell in cells if cell.samples}
    for heading, group in targets(remote).items():
        for target in group:
            ours = measured.get((target.workload, target.ours))
            others = [measured[key] for key in target.reference_cells if key in measured]
            if ours and (others or not target.references):
                others.sort(key=target.figure, reverse=not target.lower_is_better)
                yield Verdict(heading, target, ours, others[0] if others else None)


def verdicts(cells: Sequence[Cell], remote: bool) -> list[Verdict]:
    """A verdict for each target whose contender and reference were both measured."""
    found = list(_each_verdict(cells, remote))
    settled = {each.target.workload for each in found if each.target.either and each.met}
    return [replace(each, excused=each.target.either and each.target.workload in settled)
            for each in found]
