"""Real programs write or remove a tree like a project's sources, until the bucket shows it."""

import contextlib
import filecmp
import os
import random
from collections.abc import Callable, Iterator, Sequence

from contenders import BARE_REQUESTS
from curl import Transfer, curl, prepared
from datasets import as_headers
from harness import KiB, run
from trial import TIMEOUT, Sample, Trial, WrongData

TOP = "src"
FILES_PER_DIRECTORY, SUBDIRECTORIES = 10, 5
OLD = 1_500_000_000
# A mount that commits at each close works on one file at a time, so its pace does not depend on
# the size of the tree. It gets one of a tenth of the size, which saves minutes.
SERIAL_SHARE = 10
ATTRIBUTE_SAMPLES = 50


class Tree:
    """The tree in the trial's local directory. Paths are relative to that, and begin with TOP."""

    def __init__(self, trial: Trial) -> None:
        count, chance = trial.data.source_files, random.Random(1)
        if trial.mount and not trial.contender.flush:
            count = max(count // SERIAL_SHARE, 1)
        self.root, self.directories = trial.directory, [TOP]
        for number in range(1, -(-count // FILES_PER_DIRECTORY)):
            self.directories.append(f"{self.directories[(number - 1) // SUBDIRECTORIES]}/d{number}")
        self.files = [f"{self.directories[number // FILES_PER_DIRECTORY]}/f{number}.c"
                      for number in range(count)]
        for name in self.directories:
            (self.root / name).mkdir()
        for name in self.files:
            size = min(int(4 * KiB * chance.lognormvariate(0, 1.2)) + 1, 256 * KiB)
            (self.root / name).write_bytes(chance.randbytes(size))
        for number, name in enumerate(self.directories + self.files):
            os.utime(self.root / name, (OLD, OLD + number))

    def attributes(self, name: str) -> dict[str, int]:
        info = (self.root / name).stat()
        return {"mode": info.st_mode, "uid": info.st_uid, "gid": info.st_gid,
                "mtime": int(info.st_mtime)}

    def uploads(self) -> list[Transfer]:
        return [*(Transfer("PUT", f"{name}/", None, as_headers(self.attributes(name)))
                  for name in self.directories),
                *(Transfer("PUT", name, self.root / name, as_headers(self.attributes(name)))
                  for name in self.files)]


@contextlib.contextmanager
def local_tree(trial: Trial) -> Iterator[Tree]:
    """Afterwards the tree is removed from the bucket."""
    try:
        yield Tree(trial)
    finally:
        with trial.frozen():
            trial.store.remove(f"{TOP}/")


def stored_keys(trial: Trial) -> list[str]:
    prefix = trial.store.prefix
    return [key.removeprefix(prefix) for key in trial.store.bucket.keys(f"{prefix}{TOP}/")]


def check_stored(trial: Trial, tree: Tree) -> None:
    keys = {key for key in stored_keys(trial) if not key.endswith("/")}
    if differing := keys.symmetric_difference(tree.files):
        raise WrongData(f"{len(differing):,} keys are missing or extra, such as {min(differing)}")
    copies = {name: trial.directory / f"copy{number}" for number, name in enumerate(tree.files)}
    curl(trial.store.undelayed, (Transfer("GET", name, copy) for name, copy in copies.items()))
    for name, copy in copies.items():
        if not filecmp.cmp(tree.root / name, copy, shallow=False):
            raise WrongData(f"wrong bytes in {name}")
    if trial.contender.keeps_attributes:
        for name in tree.files[::-(-len(tree.files) // ATTRIBUTE_SAMPLES)]:
            stored = trial.store.bucket.head(trial.store.prefix + name)["Metadata"]
            if float(stored.get("mtime", 0)) != tree.attributes(name)["mtime"]:
                raise WrongData(f"wrong attributes of {name}: {stored}")


def check_gone(trial: Trial, tree: Tree) -> None:
    if left := stored_keys(trial):
        raise WrongData(f"{len(left):,} keys are left, such as {left[0]}")


def measure(trial: Trial, tree: Tree, command: Sequence[object], bare: Sequence[Transfer],
            check: Callable[[Trial, Tree], None]) -> Sample:
    """Time the command on a mount, or without one the bare requests that have the same effect."""
    if trial.mount:
        with trial.timed():
            run(*command, timeout=TIMEOUT)
            if trial.contender.flush:
                trial.contender.flush(trial.path)
    else:
        with prepared(trial.store, bare, BARE_REQUESTS) as send, trial.timed():
            send()
    with trial.frozen():
        check(trial, tree)
    return trial.file_rate(len(tree.files))


def untar(trial: Trial) -> Sample:
    with local_tree(trial) as tree:
        archive = tree.root / "src.tar"
        run("tar", "-cf", archive, "-C", tree.root, TOP)
        return measure(trial, tree, ["tar", "-xf", archive, "-C", trial.path], tree.uploads(),
                       check_stored)


def rsync(trial: Trial) -> Sample:
    with local_tree(trial) as tree:
        return measure(trial, tree, ["rsync", "-a", tree.root / TOP, trial.path], tree.uploads(),
                       check_stored)


def remove(trial: Trial) -> Sample:
    with local_tree(trial) as tree:
        uploads = tree.uploads()
        curl(trial.store.undelayed, uploads)
        return measure(trial, tree, ["rm", "-r", trial.path / TOP],
                       [Transfer("DELETE", upload.key) for upload in uploads], check_gone)
