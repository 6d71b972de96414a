"""The objects that the workloads expect to find, and what they hold."""

import functools
import itertools
import mmap
import random
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from curl import Transfer, curl
from harness import KiB, MiB, random_file
from stores import Store

SOURCE, POOL_SIZED = "source", "fitting"
SHARDS = 64
SMALL, TINY = 64 * KiB, 4 * KiB
FILES_PER_DIRECTORY = 500  # files in each directory of the tree
_NOISE = random.Random(1).randbytes(MiB + SMALL)


class Data:
    """The sizes, names and contents of the test data of one run."""

    def __init__(self, scratch: Path, size: int, files: int) -> None:
        self.scratch, self.size = scratch, size
        # An object that stays in the mount's buffer pool, which keeps none of over half its size.
        self.pool_sized_bytes = min(size, 256 * MiB)
        self.names = [f"{number:06}" for number in range(files)]
        self.tree = [f"{number // FILES_PER_DIRECTORY:03}/{number:06}"
                     for number in range(4 * files)]

    @functools.cached_property
    def source(self) -> Path:
        return random_file(self.scratch / SOURCE, self.size)

    @functools.cached_property
    def content(self) -> mmap.mmap:
        with self.source.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)

    def shard(self, number: int) -> range:
        """The byte range of the source file that this shard holds."""
        return range(number * self.size // SHARDS, (number + 1) * self.size // SHARDS)


def small_content(name: str) -> bytes:
    start = int(name) % MiB
    return _NOISE[start:start + SMALL]


def attributes(name: str) -> dict[str, int]:
    """A file's metadata in s3fs's format, with values that differ from any mount's defaults."""
    number = int(name)
    return {"mode": stat.S_IFREG | (0o640, 0o750, 0o604)[number % 3], "uid": 54321, "gid": 54322,
            "mtime": 1_500_000_000 + number}


# Yields the uploads that create some objects. The path is a directory for the files to upload.
Dataset = Callable[[Data, Path], Iterator[Transfer]]


def _staged(stage: Path, key: str, content: bytes) -> Transfer:
    path = stage / key.replace("/", "-")
    path.write_bytes(content)
    return Transfer(key, path, upload=True)


def one_file(data: Data, stage: Path) -> Iterator[Transfer]:
    yield Transfer(SOURCE, data.source, upload=True)


def pool_sized_file(data: Data, stage: Path) -> Iterator[Transfer]:
    yield _staged(stage, POOL_SIZED, data.content[:data.pool_sized_bytes])


def shards(data: Data, stage: Path) -> Iterator[Transfer]:
    for number in range(SHARDS):
        place = data.shard(number)
        yield _staged(stage, f"shards/{number:02}", data.content[place.start:place.stop])


def small_files(data: Data, stage: Path) -> Iterator[Transfer]:
    for name in data.names:
        yield _staged(stage, f"small/{name}", small_content(name))


def tree(data: Data, stage: Path) -> Iterator[Transfer]:
    tiny = random_file(stage / "tiny", TINY)
    for name in data.tree:
        yield Transfer(f"tree/{name}", tiny, upload=True)


def owned_files(data: Data, stage: Path) -> Iterator[Transfer]:
    tiny = random_file(stage / "tiny", TINY)
    for name in data.names:
        headers = {f"x-amz-meta-{field}": str(value) for field, value in attributes(name).items()}
        yield Transfer(f"owned/{name}", tiny, upload=True, headers=headers)


def fill(store: Store, dataset: Dataset, data: Data) -> None:
    with tempfile.TemporaryDirectory(dir=data.scratch) as stage:
        transfers = dataset(data, Path(stage))
        while batch := list(itertools.islice(transfers, 1000)):  # curl slows down with many more
            curl(store, batch)
