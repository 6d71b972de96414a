"""Measures each workload on each contender, and prints a Markdown table."""

import argparse
import contextlib
import itertools
import mmap
import os
import platform
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from contenders import CONTENDERS, STORES, Contender
from harness import Bucket, MiB, Mount, isolate, random_file
from listing import listing_table
from report import Figures, table
from workloads import SOURCE_KEY, WORKLOADS, Trial, Workload


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="contrib/bench/run", description=__doc__)
    parser.add_argument("--size", type=positive, default=1024, metavar="MIB",
                        help="of the file (default %(default)s)")
    parser.add_argument("--runs", type=positive, default=3,
                        help="of each measurement (default %(default)s)")
    parser.add_argument("--scratch", type=Path, default="/dev/shm", metavar="DIR",
                        help="for the stores; needs user xattrs (default %(default)s)")
    parser.add_argument("--listing", action="store_true",
                        help="instead, list very large directories of a synthetic store")
    return parser.parse_args()


def check_scratch(directory: Path) -> None:
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            os.setxattr(file.fileno(), "user.probe", b"")
    except OSError as problem:
        sys.exit(f"cannot keep the stores in {directory}: {problem.strerror}. The gateway needs "
                 "user xattrs, which tmpfs has from Linux 6.6. Name another place with --scratch.")


def check_transport(mount: Mount, size: int) -> None:
    """A figure must not be credited to a transport that did not carry the bytes."""
    status, transport = mount.status(), mount.bucket.server.transport
    path = "http" if transport == "http" else "rdma"
    carried = status[f"{path}_get_bytes"] + status[f"{path}_put_bytes"]
    if status["transport"] != transport or carried < 0.95 * size:
        raise AssertionError(f"{transport} did not carry the bytes: {status}")


def warm_free_memory(size: int) -> None:
    """A virtual machine may hand idle memory back to its host, and is slow to get it again.

    Whoever ran next would pay for that, so touch as much as a workload may need, and free it.
    """
    mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE).close()


def measure(contender: Contender, workload: Workload, bucket: Bucket, source: Path) -> float:
    mount = contender.mount(source.with_name("mnt"), bucket)
    trial = Trial(mount.path, source, bucket if contender.keeps_data else None)
    try:
        mount.start()
        warm_free_memory(3 * trial.size)
        figure = workload.measure(trial)
        if isinstance(mount, Mount):
            check_transport(mount, trial.size)
        return figure
    finally:
        mount.unmount()


def measure_all(contenders: Sequence[Contender], scratch: Path, size: int, runs: int) -> Figures:
    figures = defaultdict(list)
    source = random_file(scratch / "source", size)
    with contextlib.ExitStack() as running:
        buckets = {}
        for store in {contender.store for contender in contenders}:
            server = STORES[store](scratch / store)
            running.callback(server.stop)
            server.start()
            buckets[store] = server.make_bucket()
            buckets[store].put(SOURCE_KEY, source)

        # Interleaved, so that a drift in the machine's speed falls on all alike.
        for run, workload, contender in itertools.product(range(runs), WORKLOADS, contenders):
            figure = measure(contender, workload, buckets[contender.store], source)
            figures[contender, workload].append(figure)
            print(f"run {run + 1}: {workload.name}: {contender.name}: {figure:,.0f} "
                  f"{workload.unit}", file=sys.stderr)
    return figures


def main() -> None:
    arguments = parse_arguments()
    isolate()
    if arguments.listing:
        with tempfile.TemporaryDirectory(prefix="s3rdmafs-bench.") as scratch:
            print(listing_table(Path(scratch), arguments.runs))
        return
    check_scratch(arguments.scratch)
    contenders = [contender for contender in CONTENDERS if not contender.missing()]
    with tempfile.TemporaryDirectory(prefix="s3rdmafs-bench.", dir=arguments.scratch) as scratch:
        figures = measure_all(contenders, Path(scratch), arguments.size * MiB, arguments.runs)

    print(f"\n{arguments.size} MiB, median (and range) of {arguments.runs}, stores in "
          f"{arguments.scratch}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}")
    print(f"\n{table(contenders, WORKLOADS, figures)}")
    for contender in CONTENDERS:
        if missing := contender.missing():
            print(f"\nNot measured: {contender.name} (no {' or '.join(missing)}).")


if __name__ == "__main__":
    main()
