"""Workloads on many small files. A slow mount is stopped early, and rated on the part it did."""

import os
import random
import select
import stat
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from datasets import SMALL, TINY, attributes, small_content
from harness import MiB, run
from trial import TIMEOUT, Sample, Trial, WrongData


def until_deadline(names: Iterator[str], deadline: float) -> Iterator[str]:
    """Yield names until the deadline, but always the first."""
    for name in names:
        yield name
        if time.perf_counter() > deadline:
            return


def check_names(found: Sequence[str], expected: Sequence[str]) -> None:
    if sorted(found) != sorted(expected):
        raise WrongData(f"{len(found):,} names that are not the {len(expected):,} stored")


def reader(threads: int, shuffled: bool) -> Callable[[Trial], Sample]:
    def measure(trial: Trial) -> Sample:
        directory = f"{trial.path}/small"

        def read_some(queue: Iterator[str], deadline: float) -> int:
            count = 0
            for count, name in enumerate(until_deadline(queue, deadline), 1):
                with open(f"{directory}/{name}", "rb") as file:
                    if file.read() != small_content(name):
                        raise WrongData(f"wrong bytes in {name}")
            return count

        with ThreadPoolExecutor(threads) as pool, trial.timed():
            names = os.listdir(directory)
            if shuffled:
                random.Random(0).shuffle(names)
            trial.stop()
            listing, deadline = trial.sample(0), time.perf_counter() + trial.cut_off
            done = sum(pool.map(read_some, [iter(names)] * threads, [deadline] * threads))
            trial.stop()
        check_names(names, trial.data.names)
        # A mount that was stopped early has listed all of the files but read only some. So spread
        # the times of the listing over all files, and those of the reads over the ones it read.
        whole = trial.sample(0)

        def per_file(of_listing: float, of_whole: float) -> float:
            return of_listing / len(names) + (of_whole - of_listing) / done

        return replace(whole, value=1 / per_file(listing.seconds, whole.seconds),
                       cost=1000 * per_file(listing.cpu_seconds or 0, whole.cpu_seconds or 0))
    return measure


def create(trial: Trial) -> Sample:
    store, directory, written = trial.store, trial.path / "created", []
    try:
        directory.mkdir()
        with trial.timed():
            for name in until_deadline(iter(trial.data.names), time.perf_counter() + trial.cut_off):
                with open(directory / name, "wb") as file:
                    file.write(small_content(name))
                    if trial.contender.needs_fsync:
                        file.flush()
                        os.fsync(file.fileno())
                written.append(name)
            trial.stop_when(lambda: store.sizes("created") == [SMALL] * len(written))
        for name in written:
            if store.bucket.get(f"{store.prefix}created/{name}") != small_content(name):
                raise WrongData(f"wrong bytes in {name}")
    finally:
        store.remove("created")
    return trial.sample(len(written) / trial.seconds, len(written) / 1000)


def find(trial: Trial) -> Sample:
    """find prints names in bursts. If it is stopped early, its time ends at the last burst."""
    root, output, ended = trial.path / "tree", bytearray(), False
    with trial.timed(), subprocess.Popen(["find", root], stdout=subprocess.PIPE) as process:
        assert process.stdout
        deadline = time.perf_counter() + trial.cut_off
        while not ended:
            timeout = deadline - time.perf_counter() if output else TIMEOUT
            if timeout < 0 or not select.select([process.stdout], [], [], timeout)[0]:
                process.kill()
                break
            output += (burst := os.read(process.stdout.fileno(), MiB))
            ended = not burst
            trial.stop()
    found = output.decode().split("\n")[:-1]
    files = [root / name for name in trial.data.tree]
    expected = {str(path) for path in (root, *files, *(file.parent for file in files))}
    check_names(found, list(expected if ended else expected.intersection(found)))
    return trial.sample(len(found) / trial.seconds)


def long_listing(trial: Trial) -> Sample:
    with trial.timed():
        output = run("ls", "-l", trial.path / "owned", env={"TIME_STYLE": "+%s"}, timeout=TIMEOUT)
    rows = [line.split() for line in output.stdout.splitlines()[1:]]
    check_names([row[-1] for row in rows], trial.data.names)
    for mode, _, *shown, name in rows:
        stored = attributes(name)
        if [mode[:10], *shown] != [stat.filemode(stored["mode"]), *map(str, (
                stored["uid"], stored["gid"], TINY, stored["mtime"]))]:
            raise WrongData(f"wrong attributes of {name}: {mode} {' '.join(shown)}")
    return trial.sample(len(rows) / trial.seconds)
