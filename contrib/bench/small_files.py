"""Workloads on many small files. A slow mount is cut off, and rated on what it has done."""

import os
import random
import select
import stat
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from datasets import SMALL, TINY, attributes, small_content
from harness import MiB, run
from trial import TIMEOUT, Sample, Trial, WrongData


def in_time(names: Iterator[str], deadline: float) -> Iterator[str]:
    """At least one, if there is one."""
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
            for count, name in enumerate(in_time(queue, deadline), 1):
                with open(f"{directory}/{name}", "rb") as file:
                    if file.read() != small_content(name):
                        raise WrongData(f"wrong bytes in {name}")
            return count

        with ThreadPoolExecutor(threads) as pool, trial.timed(4 * SMALL * len(trial.data.names)):
            names = os.listdir(directory)
            if shuffled:
                random.Random(0).shuffle(names)
            trial.stop()
            listing, deadline = trial.seconds, time.perf_counter() + trial.cut_off
            done = sum(pool.map(read_some, [iter(names)] * threads, [deadline] * threads))
            trial.stop()
        check_names(names, trial.data.names)
        # One that was cut off has listed every file, and must not pay for that out of a few.
        return trial.sample(1 / (listing / len(names) + (trial.seconds - listing) / done))
    return measure


def create(trial: Trial) -> Sample:
    store, directory, written = trial.store, trial.path / "created", []
    try:
        directory.mkdir()
        with trial.timed():
            for name in in_time(iter(trial.data.names), time.perf_counter() + trial.cut_off):
                with open(directory / name, "wb") as file:
                    file.write(small_content(name))
                written.append(name)
            trial.stop_when(lambda: store.sizes("created") == [SMALL] * len(written))
        for name in written:
            if store.bucket.get(f"{store.prefix}created/{name}") != small_content(name):
                raise WrongData(f"wrong bytes in {name}")
    finally:
        store.remove("created")
    return trial.sample(len(written) / trial.seconds)


def find(trial: Trial) -> Sample:
    """Names come in bursts, so the time of one that is cut off ends with its last burst."""
    root, output, ended = trial.path / "tree", bytearray(), False
    with trial.timed(), subprocess.Popen(["find", root], stdout=subprocess.PIPE) as process:
        assert process.stdout
        deadline = time.perf_counter() + trial.cut_off
        while not ended:
            patience = deadline - time.perf_counter() if output else TIMEOUT
            if patience < 0 or not select.select([process.stdout], [], [], patience)[0]:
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
