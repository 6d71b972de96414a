"""Reads of byte ranges, on top of the C library's batches."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from concurrent.futures import CancelledError
from threading import Event
from typing import TYPE_CHECKING, NamedTuple, Union

from ._native import Batch, Buffer, address

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

AnyPath = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

KiB, MiB = 1 << 10, 1 << 20

# Below this size, a request of its own costs more than fetching and copying the bytes does.
REQUEST_MIN = 256 * KiB

# Python handles a signal only between calls to the library. So no call waits for longer than this,
# or is given more than this to read, which it might have to do by pread().
WAIT_MS = 50
_CHUNK = 32 * MiB


class File(NamedTuple):
    fd: int
    name: str | bytes | int  # for errors

    def check(self, result: int) -> int:
        """The count of a completed read. Raises its error if it has failed."""
        if result < 0:
            raise OSError(-result, os.strerror(-result), self.name)
        return result


class Range(NamedTuple):
    """As many bytes at `offset` in the file as fill the destination."""

    file: File
    offset: int
    destination: memoryview


def open_at_once(path: AnyPath, flags: int = os.O_RDONLY) -> int:
    """A plain open of a FIFO waits for a writer, and Ctrl-C ends that only in the main thread."""
    return os.open(path, flags | os.O_NONBLOCK)


def writable_bytes(buffer: Buffer | WriteableBuffer) -> memoryview:
    view = buffer[:] if isinstance(buffer, Buffer) else memoryview(buffer)
    if view.readonly or not view.c_contiguous:
        raise TypeError("the buffer must be writable and contiguous")
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def read_ranges(ranges: Sequence[Range], cancel: Event | None = None) -> list[int]:
    """Read them all at once. A count is short only at the end of its file.

    Only the main thread gets Ctrl-C, so it can set `cancel` to end the call in another.
    """
    counts = [len(each.destination) for each in ranges]
    batch: Batch[tuple[int, int, int]] = Batch()

    def collect(timeout_ms: int) -> None:
        if cancel and cancel.is_set():
            raise CancelledError
        for (index, start, end), result in batch.wait(timeout_ms):
            if start + ranges[index].file.check(result) < end:
                counts[index] = min(counts[index], start + result)

    with batch:
        for index, (file, offset, destination) in enumerate(ranges):
            # Chunks end at round addresses, because part of a page takes a request of its own.
            start, end = 0, _CHUNK - address(destination) % (2 * MiB)
            while True:
                end = min(end, len(destination))
                batch.add(file.fd, destination[start:end], offset + start, (index, start, end))
                collect(0)
                start, end = end, end + _CHUNK
                if start >= counts[index]:
                    break
        while batch:
            collect(WAIT_MS)
    return counts


def read_into(path: AnyPath | int, buffer: Buffer | WriteableBuffer, offset: int = 0) -> int:
    """Fill `buffer` from `offset` in a file, given by its path or by a descriptor.

    Any writable, contiguous buffer works. A Buffer, or any view of one, takes the direct path.
    Returns the number of bytes read, which is less than the buffer's size only at the end of the
    file. After an exception the buffer's contents are undefined, but nothing writes to it any more.
    """
    destination, offset = writable_bytes(buffer), operator.index(offset)
    if offset < 0:
        raise ValueError(f"the offset cannot be {offset}")
    if isinstance(path, int):
        return read_ranges([Range(File(path, path), offset, destination)])[0]
    fd = open_at_once(path)
    try:
        return read_ranges([Range(File(fd, os.fspath(path)), offset, destination)])[0]
    finally:
        os.close(fd)
