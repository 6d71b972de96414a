"""The performance targets, and whether a run has met them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from contenders import RIVALS
from measure import Cell

CURL_SHARE = 0.8


@dataclass(frozen=True)
class Target:
    """On one workload, our contender's figure divided by a reference's must reach a ratio."""

    ours: str
    workload: str
    ratio: float
    references: tuple[str, ...] = RIVALS  # we are compared with the best of these contenders
    curl: str | None = None  # the workload whose curl figure shows the store's own speed limit
    cpu: bool = False  # the figure is CPU seconds per GiB, so lower is better

    def figure(self, cell: Cell) -> float:
        if not self.cpu:
            return median(sample.value for sample in cell.samples)
        return median((sample.cpu_seconds or 0) / sample.gibibytes for sample in cell.samples)


def targets(remote: bool) -> list[Target]:
    return [
        Target("http", "read", 2, curl="read"),
        Target("http", "direct", 2, curl="read"),
        Target("http", "mmap", 2, curl="read"),
        Target("http", "write", 2, curl="write"),
        Target("http", "read", 0.5, cpu=True),
        Target("http", "ordered", 5),
        Target("http", "shuffled", 1.5),
        Target("http", "create", 1.8),
        Target("http", "find", 1),
        Target("http", "ls", 2, ("s3fs",)),
        Target("rdma", "read", 0.7, ("ceiling",)),
        Target("rdma", "direct", 0.7, ("ceiling", "ceiling-direct")),
        Target("rdma", "write", 0.4, ("ceiling-direct",)),
        Target("rdma", "direct", 1.5, ("http" if remote else "rdma-off",)),
    ]


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: Cell
    reference: Cell
    curl: Cell | None

    @property
    def title(self) -> str:
        return "Daemon's CPU time for a cold read" if self.target.cpu else self.ours.workload.title

    @property
    def unit(self) -> str:
        return "s/GiB" if self.target.cpu else self.ours.workload.unit

    @property
    def ratio(self) -> float:
        return self.target.figure(self.ours) / self.target.figure(self.reference)

    @property
    def share_of_curl(self) -> float | None:
        return self.target.figure(self.ours) / self.target.figure(self.curl) if self.curl else None

    @property
    def reaches_ratio(self) -> bool:
        wanted = self.target.ratio
        return self.ratio <= wanted if self.target.cpu else self.ratio >= wanted

    @property
    def met(self) -> bool:
        """If the store is the bottleneck, it is enough to beat every rival and come near curl."""
        return self.reaches_ratio or self.ratio > 1 and (self.share_of_curl or 0) >= CURL_SHARE


def verdicts(cells: Sequence[Cell], remote: bool) -> Iterator[Verdict]:
    """Yield a verdict for each target whose contender and reference were both measured."""
    measured = {(cell.workload.key, cell.contender.key): cell for cell in cells if cell.samples}
    for target in targets(remote):
        ours = measured.get((target.workload, target.ours))
        others = [cell for key in target.references
                  if (cell := measured.get((target.workload, key)))]
        if ours and others:
            best = sorted(others, key=target.figure)[0 if target.cpu else -1]
            yield Verdict(target, ours, best, measured.get((target.curl or "", "curl")))
