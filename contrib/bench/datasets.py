"""The objects that the workloads expect to find, and what they hold."""

import functools
import itertools
import json
import mmap
import random
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from curl import Transfer, curl
from harness import KiB, MiB, random_file
from stores import Store

SOURCE, POOL_SIZED, MODEL = "source", "fitting", "model.safetensors"
TENSORS = 128
MODEL_HEADER = 16 * KiB + 8  # as in real models, the tensors are aligned only to 8 bytes
SMALL, TINY = 64 * KiB, 4 * KiB
FILES_PER_DIRECTORY = 500  # files in each directory of the tree
FILES_PER_FOLDER = 50  # of the training set
_NOISE = random.Random(1).randbytes(MiB + SMALL)


class Data:
    """The sizes, names and contents of the test data of one run."""

    def __init__(self, scratch: Path, disk: Path, size: int, files: int) -> None:
        self.scratch, self.disk, self.size = scratch, disk, size
        # An object that stays in the mount's buffer pool, which keeps none of over half its size.
        self.pool_sized_bytes = min(size, 256 * MiB)
        self.names = [f"{number:06}" for number in range(files)]
        self.tree = [f"{number // FILES_PER_DIRECTORY:03}/{number:06}"
                     for number in range(4 * files)]
        self.training_set = [f"{number // FILES_PER_FOLDER:03}/{number:06}"
                             for number in range(5 * files // 2)]
        self.source_files = max(files // 2, 1)

    @functools.cached_property
    def source(self) -> Path:
        return random_file(self.scratch / SOURCE, self.size)

    @functools.cached_property
    def content(self) -> mmap.mmap:
        with self.source.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)

    def shards(self, count: int) -> dict[str, range]:
        """The keys of that many objects, and the byte range of the source that each holds."""
        return {SOURCE if count == 1 else f"shards{count}/{number:02}":
                range(number * self.size // count, (number + 1) * self.size // count)
                for number in range(count)}

    @property
    def tensors(self) -> dict[str, range]:
        """The byte range of each tensor in the model, which after its header equals the source."""
        step = (self.size - MODEL_HEADER) // TENSORS // 8 * 8
        starts = [MODEL_HEADER + number * step for number in range(TENSORS)]
        return {f"layers.{number:03}.weight": range(start, stop)
                for number, (start, stop) in enumerate(zip(starts, [*starts[1:], self.size]))}


def small_content(name: str) -> bytes:
    start = int(name.rpartition("/")[2]) % MiB
    return _NOISE[start:start + SMALL]


def attributes(name: str) -> dict[str, int]:
    """A file's metadata in s3fs's format, with values that differ from any mount's defaults."""
    number = int(name)
    return {"mode": stat.S_IFREG | (0o640, 0o750, 0o604)[number % 3], "uid": 54321, "gid": 54322,
            "mtime": 1_500_000_000 + number}


def as_headers(metadata: dict[str, int]) -> dict[str, str]:
    return {f"x-amz-meta-{field}": str(value) for field, value in metadata.items()}


# Yields the uploads that create some objects. The path is a directory for the files to upload.
Dataset = Callable[[Data, Path], Iterator[Transfer]]


def _staged(stage: Path, key: str, content: bytes) -> Transfer:
    path = stage / key.replace("/", "-")
    path.write_bytes(content)
    return Transfer("PUT", key, path)


def one_file(data: Data, stage: Path) -> Iterator[Transfer]:
    yield Transfer("PUT", SOURCE, data.source)


def pool_sized_file(data: Data, stage: Path) -> Iterator[Transfer]:
    yield _staged(stage, POOL_SIZED, data.content[:data.pool_sized_bytes])


@functools.cache
def shards(count: int) -> Dataset:
    def uploads(data: Data, stage: Path) -> Iterator[Transfer]:
        for key, place in data.shards(count).items():
            yield _staged(stage, key, data.content[place.start:place.stop])
    return one_file if count == 1 else uploads


def model(data: Data, stage: Path) -> Iterator[Transfer]:
    header = json.dumps({
        name: {"dtype": "F16", "shape": [len(place) // 2],
               "data_offsets": [place.start - MODEL_HEADER, place.stop - MODEL_HEADER]}
        for name, place in data.tensors.items()}).encode().ljust(MODEL_HEADER - 8)
    upload = _staged(stage, MODEL, len(header).to_bytes(8, "little") + header)
    assert upload.file
    with upload.file.open("ab") as file:
        file.write(memoryview(data.content)[MODEL_HEADER:])
    yield upload


def small_files(data: Data, stage: Path) -> Iterator[Transfer]:
    for name in data.names:
        yield _staged(stage, f"small/{name}", small_content(name))


def training_set(data: Data, stage: Path) -> Iterator[Transfer]:
    for name in data.training_set:
        yield _staged(stage, f"set/{name}", small_content(name))


def tree(data: Data, stage: Path) -> Iterator[Transfer]:
    tiny = random_file(stage / "tiny", TINY)
    for name in data.tree:
        yield Transfer("PUT", f"tree/{name}", tiny)


def owned_files(data: Data, stage: Path) -> Iterator[Transfer]:
    tiny = random_file(stage / "tiny", TINY)
    for name in data.names:
        yield Transfer("PUT", f"owned/{name}", tiny, as_headers(attributes(name)))


def fill(store: Store, dataset: Dataset, data: Data) -> None:
    with tempfile.TemporaryDirectory(dir=data.scratch) as stage:
        transfers = dataset(data, Path(stage))
        while batch := list(itertools.islice(transfers, 1000)):  # curl slows down with many more
            curl(store, batch)
