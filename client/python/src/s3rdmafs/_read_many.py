"""Reads of many whole files. An open is a round trip that only a thread can overlap with others."""

from __future__ import annotations

import collections
import errno
import os
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, overload

from ._native import Buffer
from ._read import REQUEST_MIN, AnyPath, File, MiB, Range, open_at_once, read_ranges

_THREADS = 32
_SLOT = 2 * MiB  # of the bounce buffer, for each thread

# Fresh pages would cost as much as the direct path saves, so a bounce buffer is kept for the next
# call. Threads can share a deque without a lock.
_spare_buffers: collections.deque[Buffer] = collections.deque(maxlen=1)
os.register_at_fork(after_in_child=_spare_buffers.clear)


def _take_bounce_buffer(size: int) -> Buffer:
    try:
        spare = _spare_buffers.pop()
    except IndexError:
        return Buffer(size)
    return spare if len(spare) >= size else Buffer(size)


def _read_file(path: str | bytes, slot: memoryview, cancel: Event) -> bytes:
    with open(path, "rb", buffering=0, opener=open_at_once) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
            raise OSError(errno.EINVAL, "Not a regular file")
        size = status.st_size
        if size < REQUEST_MIN:
            return file.readall()
        memory = slot[:size] if size <= len(slot) else Buffer(size)[:]
        [count] = read_ranges([Range(File(file.fileno(), path), 0, memory)], cancel)
        return bytes(memory[:count])


@overload
def read_many(paths: Iterable[AnyPath], *, threads: int = ...) -> list[bytes]:
    ...


@overload
def read_many(paths: Iterable[AnyPath], *, threads: int = ...,
              return_exceptions: bool) -> list[bytes | OSError]:
    ...


def read_many(paths: Iterable[AnyPath], *, threads: int = _THREADS,
              return_exceptions: bool = False) -> list[Any]:
    """The contents of the files, in the order of `paths`. At most `threads` are open at a time.

    The first file that cannot be read raises its OSError, and no more are begun. With
    `return_exceptions`, the error takes that file's place in the list instead.
    """
    if isinstance(paths, (str, bytes)):
        raise TypeError("read_many() takes a list of paths, not one path")
    if threads < 1:
        raise ValueError(f"the number of threads cannot be {threads}")
    waiting = collections.deque(enumerate(os.fspath(path) for path in paths))
    results: list[bytes | OSError] = [b""] * len(waiting)
    cancel = Event()

    def work(slot: memoryview) -> None:
        while not cancel.is_set():
            try:
                index, path = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = _read_file(path, slot, cancel)
            except OSError as error:
                error.filename = path  # which a failed read() leaves out
                results[index] = error
                if not return_exceptions:
                    waiting.clear()

    bounce = _take_bounce_buffer(threads * _SLOT)
    slots = [bounce[number * _SLOT:][:_SLOT] for number in range(min(threads, len(waiting)))]
    with ThreadPoolExecutor(threads, "s3rdmafs") as pool:
        try:
            list(pool.map(work, slots))
        finally:
            cancel.set()
    _spare_buffers.append(bounce)
    for result in results:
        if isinstance(result, OSError) and not return_exceptions:
            raise result
    return results
