"""The table of workloads, and the contenders that take part in each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import datasets
import large_files
import small_files
import startup_and_idle
from contenders import RIVALS
from trial import Sample, Trial

DELAY = 0.010

_OURS = "rdma", "http"
_LARGE = *_OURS, "upstream", *RIVALS, "rdma-off", "ceiling"
# Workloads that have no target run only the tuned rclone, to save time.
_UNTARGETED = *_OURS, *(key for key in RIVALS if key != "rclone")
_HTTP = "http", *RIVALS


@dataclass(frozen=True)
class Workload:
    key: str
    name: str
    unit: str
    measure: Callable[[Trial], Sample]  # raises if the data is wrong
    contenders: tuple[str, ...]  # keys of contenders
    dataset: datasets.Dataset | None = datasets.one_file
    delay: float | None = None  # the seconds that a relay adds to each request; None for no relay

    @property
    def title(self) -> str:
        return f"{self.name}, {1000 * self.delay:.0f} ms" if self.delay else self.name


WORKLOADS = [
    Workload("read", "Cold read", "MiB/s", large_files.plain_read,
             (*_LARGE, "ceiling-direct", "curl")),
    Workload("direct", "Cold read, `O_DIRECT`", "MiB/s", large_files.direct_read,
             (*_LARGE, "ceiling-direct")),
    Workload("mmap", "Cold read, `mmap`", "MiB/s", large_files.mapped_read, _LARGE),
    Workload("write", "Write until stored", "MiB/s", large_files.write,
             (*_LARGE, "ceiling-direct", "curl"), None),
    Workload("ordered", "64 KiB files in listing order", "files/s", small_files.reader(1, False),
             _HTTP, datasets.small_files, DELAY),
    Workload("shuffled", "64 KiB files shuffled, 16 threads", "files/s",
             small_files.reader(16, True), _HTTP, datasets.small_files, DELAY),
    Workload("create", "Creating 64 KiB files", "files/s", small_files.create, _HTTP, None, DELAY),
    Workload("find", "`find` over 4 KiB files", "entries/s", small_files.find, _HTTP, datasets.tree,
             DELAY),
    # The other rivals do not show stored modes and owners.
    Workload("ls", "`ls -l` with stored attributes", "entries/s", small_files.long_listing,
             ("http", "s3fs"), datasets.owned_files, DELAY),
    Workload("random", "4 KiB random reads", "reads/s", large_files.random_rate, _UNTARGETED),
    Workload("fetched", "4 KiB random reads, bytes fetched", "for each byte asked",
             large_files.read_amplification, _UNTARGETED, delay=0),
    Workload("readers8", "8 readers at once", "MiB/s", large_files.readers(8),
             (*_UNTARGETED, "upstream"), datasets.shards),
    Workload("readers64", "64 readers at once", "MiB/s", large_files.readers(64), _UNTARGETED,
             datasets.shards),
    Workload("pool", "Second pass, from the pool", "MiB/s", large_files.from_pool, _OURS,
             datasets.pool_sized_file),
    Workload("disk", "Second pass, from the disk cache", "MiB/s", large_files.from_disk, ("http",)),
    Workload("start", "Start-up", "ms", startup_and_idle.start_up, _UNTARGETED),
    Workload("idle", "CPU time of an idle mount", "ms/s", startup_and_idle.idle_mount, _OURS),
    Workload("idle-gateway", "CPU time of an idle gateway", "ms/s", startup_and_idle.idle_gateway,
             ("rdma",)),
]


def remote_workloads() -> list[Workload]:
    """The workloads for the user's own store.

    They use no relay, which would hide the store's address from TLS and from our choice of a NIC.
    """
    fewer = {"fetched": _OURS, "idle-gateway": ()}
    return [replace(workload, delay=None, contenders=fewer.get(workload.key, workload.contenders))
            for workload in WORKLOADS]
