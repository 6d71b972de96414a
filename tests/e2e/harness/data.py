"""Files to move, and a way to compare them without holding them in memory."""

import hashlib
import random
from pathlib import Path
from typing import IO

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30


def random_file(path: Path, size: int, seed: int = 0) -> Path:
    """Write size bytes, fixed by the seed, in which no two 1 MiB blocks are alike."""
    source = random.Random(seed)
    noise = memoryview(source.randbytes(2 * min(size, MiB)))
    blocks = range(0, size, MiB)
    starts = source.sample(range(len(noise) // 2), len(blocks))
    with path.open("wb") as file:
        for offset, start in zip(blocks, starts):
            file.write(noise[start:start + min(MiB, size - offset)])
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
