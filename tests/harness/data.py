"""Files to move, and a way to compare them without holding them in memory."""

import functools
import hashlib
import random
from pathlib import Path
from typing import IO

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30
_BLOCK = 64 * KiB


@functools.cache
def _stock() -> memoryview:
    return memoryview(random.Random("stock").randbytes(MiB + _BLOCK))


def noise(size: int, seed: int | str = 0) -> bytes:
    """Bytes that are fixed by the seed, and in which no two blocks are alike.

    Python's generator is slow, so the blocks after the first are cut from a stock. An odd stride
    comes to each place in that once.
    """
    source = random.Random(seed)
    first = source.randbytes(min(size, _BLOCK))
    start, stride = source.randrange(MiB), source.randrange(1, MiB, 2)
    return b"".join([first, *(
        _stock()[(start + stride * number) % MiB:][:min(_BLOCK, size - offset)]
        for number, offset in enumerate(range(_BLOCK, size, _BLOCK)))])


def random_file(path: Path, size: int, seed: int = 0) -> Path:
    """Write size bytes, fixed by the seed, in which no two 1 MiB blocks are alike."""
    source = random.Random(seed)
    stock = memoryview(source.randbytes(2 * min(size, MiB)))
    blocks = range(0, size, MiB)
    starts = source.sample(range(len(stock) // 2), len(blocks))
    with path.open("wb") as file:
        for offset, start in zip(blocks, starts):
            file.write(stock[start:start + min(MiB, size - offset)])
    return path


def digest(source: Path | IO[bytes]) -> str:
    """The SHA-256 of a file or a stream."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return digest(file)
    total = hashlib.sha256()
    while block := source.read(MiB):
        total.update(block)
    return total.hexdigest()
