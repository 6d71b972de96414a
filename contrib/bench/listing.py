"""How the time and the memory that a listing takes grow with the size of the directory."""

import contextlib
import os
import time
from pathlib import Path
from statistics import median

from harness import Bucket, Gateway, MiB, Mount, Proxy
from harness.synthetic import Synthetic

SIZES = 100_000, 1_000_000


def list_once(scratch: Path, store: Synthetic) -> tuple[float, float, float]:
    """Return the elapsed seconds, the daemon's CPU seconds, and its peak memory in MiB."""
    server = Gateway(scratch, release=True)  # never started: the proxy answers everything
    with contextlib.closing(Proxy(server)) as front:
        front.inject(store)
        mount = Mount(scratch / "mnt", Bucket(server, "synthetic"), release=True,
                      endpoint=front.endpoint, rdma="off")
        try:
            mount.start()
            began = time.monotonic()
            count = sum(1 for _ in os.scandir(mount.path))
            figures = time.monotonic() - began, mount.cpu_seconds(), mount.peak_rss() / MiB
        finally:
            mount.unmount()
    if count != len(store.keys):
        raise AssertionError(f"listed {count} of {len(store.keys)}")
    return figures


def listing_table(scratch: Path, runs: int) -> str:
    stores = [Synthetic(f"{number:07}" for number in range(size)) for size in SIZES]
    turns = [[list_once(scratch, store) for store in stores] for _ in range(runs)]
    medians = [[median(figure) for figure in zip(*each)] for each in zip(*turns)]
    rows = ["| Keys | Seconds | ÷ the first | The daemon's CPU seconds | Its peak, MiB |",
            "| ---: | ---: | ---: | ---: | ---: |"]
    for size, (seconds, cpu, peak) in zip(SIZES, medians):
        rows.append(f"| {size:,} | {seconds:.2f} | {seconds / medians[0][0]:.1f} | {cpu:.2f} "
                    f"| {peak:.0f} |")
    return "\n".join(rows)
