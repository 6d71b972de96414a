"""Measures each workload on each contender, and prints Markdown tables."""

import argparse
import contextlib
import functools
import importlib.metadata
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

import report
from contenders import Contender, local_contenders, remote_contenders, version
from datasets import Data
from harness import MiB, isolate, python_package
from listing import listing_table
from measure import Cell, measure_all
from stores import Store, local_store, remote_store
from targets import needed_cells, verdicts
from workloads import WORKLOADS, Workload, remote_workloads


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) <= 300:
        raise ValueError(text)
    return number


def some_of(keys: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(keys):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is none of {', '.join(keys)}")
        return text.split(",")
    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="contrib/bench/run", description=__doc__)
    add = parser.add_argument
    add("--size", type=positive, default=1024, metavar="MIB",
        help="of the large file (default %(default)s)")
    add("--files", type=positive, default=4000, metavar="N",
        help="in a directory of small ones; find gets 4 times as many, an epoch 2.5 times, and a "
             "source tree half (default %(default)s)")
    add("--runs", type=positive, default=3, metavar="N",
        help="of each measurement that a target needs (default %(default)s)")
    add("--other-runs", type=positive, default=1, metavar="N",
        help="of the other measurements (default %(default)s)")
    add("--cut-off", type=seconds, default=2, metavar="SECONDS",
        help="for small files, random reads and idling (default %(default)s)")
    workloads, contenders = [workload.key for workload in WORKLOADS], local_contenders("")
    add("--only", type=some_of(workloads), default=workloads, metavar="A,B",
        help=f"of {', '.join(workloads)}")
    add("--contenders", type=some_of([each.key for each in contenders]), metavar="A,B",
        help="of " + ", ".join(each.key + " (only if named)" * (not each.by_default)
                               for each in contenders))
    add("--previous", type=Path, metavar="DIR",
        help="the build directory of another version, for the contender previous")
    add("--targets", action="store_true", help="measure only what the targets need")
    add("--options", default="", metavar="A,B=C", help="for our mounts, as after -o")
    add("--output", type=Path, metavar="DIR", help="for benchmark.md, .json and .svg")
    add("--scratch", type=Path, default="/dev/shm", metavar="DIR",
        help="for the stores; needs user xattrs (default %(default)s)")
    add("--disk", type=Path, default="/var/tmp", metavar="DIR",
        help="for cache_dir; on a real disk, not tmpfs (default %(default)s)")
    add("--endpoint", metavar="URL",
        help="use this store, with the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    add("--bucket", help="at the endpoint; only a new prefix in it is used, and then removed")
    add("--listing", action="store_true",
        help="instead, list very large directories of a synthetic store")
    arguments = parser.parse_args()
    if arguments.previous and not (arguments.previous / "fs/s3rdmafs").is_file():
        parser.error(f"--previous: there is no {arguments.previous / 'fs/s3rdmafs'}")
    if "previous" in (arguments.contenders or ()) and not arguments.previous:
        parser.error("the contender previous needs --previous")
    if bool(arguments.endpoint) != bool(arguments.bucket):
        parser.error("--endpoint and --bucket go together")
    if arguments.endpoint and not arguments.endpoint.startswith(("http://", "https://")):
        parser.error("--endpoint starts with http:// or https://")
    if arguments.endpoint and not all(map(os.getenv, ("AWS_ACCESS_KEY_ID",
                                                      "AWS_SECRET_ACCESS_KEY"))):
        parser.error("--endpoint needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    return arguments


def check_scratch(directory: Path, xattrs: bool) -> None:
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            if xattrs:
                os.setxattr(file.fileno(), "user.probe", b"")
    except OSError as problem:
        sys.exit(f"cannot keep the stores in {directory}: {problem.strerror}. The gateway needs "
                 "user xattrs, which tmpfs has from Linux 6.6. Name another place with --scratch.")


def measure(cells: Sequence[Cell], arguments: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        scratch, disk = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="s3rdmafs-bench.",
                                                                 dir=parent))).resolve()
            for parent in (arguments.scratch, arguments.disk))

        @functools.cache
        def store(name: str) -> Store:
            return stack.enter_context(remote_store(arguments.endpoint, arguments.bucket)
                                       if name == "remote" else local_store(name, scratch / name))

        # A contender that has no store is given this one, and ignores it.
        unused = "remote" if arguments.endpoint else "gateway"
        measure_all(cells, lambda contender: store(contender.store or unused),
                    Data(scratch, disk, arguments.size * MiB, arguments.files), arguments.cut_off)


def notes(workloads: Sequence[Workload], contenders: Sequence[Contender],
          arguments: argparse.Namespace) -> list[str]:
    tools = dict.fromkeys(tool for contender in contenders if not contender.missing()
                          for tool in contender.tools)
    modules = dict.fromkeys(module for workload in workloads if not workload.missing()
                            for module in workload.modules)
    versions = ", ".join([*(f"{tool} {version(tool)}" for tool in tools),
                          *(f"{name} {importlib.metadata.version(name)}" for name in modules)])
    place = f"the store at {arguments.endpoint}" if arguments.endpoint else (
        f"stores in {arguments.scratch}, `ucx` over shared memory and not a NIC")
    return [
        f"{arguments.size:,} MiB, {arguments.files:,} small files, median of {arguments.runs} "
        f"for the targets and of {arguments.other_runs} for the rest, "
        f"{place}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}. "
        f"Our options: {arguments.options or 'the defaults'}.",
        *([f"Versions: {versions}."] if versions else []),
        *(f"Not measured: {name} (no {' or '.join(missing)})."
          for name, missing in (*((each.name, each.missing()) for each in contenders),
                                *((each.name, each.missing()) for each in workloads)) if missing),
    ]


def save(directory: Path, text: str, raw: str, cells: Sequence[Cell]) -> None:
    (directory / "benchmark.md").write_text(text)
    (directory / "benchmark.json").write_text(raw)
    try:
        from plot import plot
    except ImportError as problem:
        print(f"no plot: {problem}", file=sys.stderr)
    else:
        plot(cells, directory / "benchmark.svg")


def compare(arguments: argparse.Namespace) -> None:
    sys.path.append(str(python_package()))
    remote = bool(arguments.endpoint)
    everyone = (remote_contenders if remote else local_contenders)(arguments.options,
                                                                   arguments.previous)
    chosen = [each for each in everyone
              if (each.key in arguments.contenders if arguments.contenders else each.by_default)]
    workloads = [workload for workload in (remote_workloads() if remote else WORKLOADS)
                 if workload.key in arguments.only]
    needed = needed_cells(remote)
    other_runs = 0 if arguments.targets else arguments.other_runs
    cells = [Cell(workload, contender, runs) for workload in workloads if not workload.missing()
             for contender in chosen
             if contender.key in workload.contenders and not contender.missing()
             if (runs := arguments.runs if (workload.key, contender.key) in needed else other_runs)]
    if not cells:
        sys.exit("none of these contenders is installed and takes part in these workloads")
    check_scratch(arguments.scratch, xattrs=not remote)
    if not os.access(arguments.disk, os.W_OK) or not arguments.disk.is_dir():
        sys.exit(f"cannot keep cache_dir in {arguments.disk}. Name another place with --disk.")
    if arguments.output:
        arguments.output.mkdir(parents=True, exist_ok=True)

    measure(cells, arguments)
    remarks = notes(workloads, chosen, arguments)
    text = report.markdown(remarks, cells, verdicts(cells, remote))
    print(text, end="")
    if arguments.output:
        save(arguments.output, text, report.raw(remarks, cells), cells)
    if any(cell.failure for cell in cells):
        sys.exit(1)


def main() -> None:
    arguments = parse_arguments()
    # Turn signals into SystemExit, so that mounts and stores are cleaned up.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    # The user's own store needs their keys and settings. Any other run is isolated from those.
    if arguments.endpoint and not arguments.listing:
        os.environ.update(AWS_EC2_METADATA_DISABLED="true", LC_ALL="C.UTF-8")
    else:
        isolate()
    if arguments.listing:
        with tempfile.TemporaryDirectory(prefix="s3rdmafs-bench.") as scratch:
            print(listing_table(Path(scratch), arguments.runs))
        return
    try:
        compare(arguments)
    except (BotoCoreError, ClientError) as problem:
        sys.exit(f"the store failed: {problem}")


if __name__ == "__main__":
    main()
