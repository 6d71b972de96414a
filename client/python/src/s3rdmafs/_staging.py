"""Fetches through a bounce buffer of bounded size, for bytes that cannot land where they belong.

Those are the slices that have to be picked out of longer rows, and whatever goes to a device.
"""

from __future__ import annotations

import collections
import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ._header import check_whole
from ._native import Batch, Buffer
from ._read import WAIT_MS, File, KiB, MiB
from ._slicing import Region

SLOT_SIZE = 8 * MiB
_SLOTS = 16
_GAP_MAX = 4 * KiB  # of unwanted bytes, between two parts that one read fetches


class Part(NamedTuple):
    """A region of a file, whose bytes belong at `position` in the tensor with this name."""

    file: File
    region: Region
    name: str
    position: int


class Sink(Protocol):
    """Where the parts go."""

    def take(self, slot: int, parts: list[tuple[Part, memoryview]]) -> None:
        """Begin to copy these parts. Each comes with the bytes that its region spans."""

    def finish(self, slot: int) -> None:
        """Wait until the copies from this slot have ended."""


@dataclass
class _Window:
    """A range of a file that one read brings into one slot."""

    file: File
    start: int
    end: int
    parts: list[Part]


def split_into_parts(file: File, name: str, region: Region) -> Iterator[Part]:
    position = 0
    for each in region.split(SLOT_SIZE):
        yield Part(file, each, name, position)
        position += each.size


def _whole_pages(size: int) -> int:
    return size + -size % mmap.PAGESIZE


class Staging:
    """A plan to fetch `parts`, which must be in the order of their bytes, and the memory for it."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._windows: list[_Window] = []
        for part in parts:
            self._add(part)
        self._slots = min(len(self._windows), _SLOTS)
        self._slot_size = _whole_pages(
            max((window.end - window.start for window in self._windows), default=0))
        self.buffer = Buffer(self._slots * self._slot_size)

    def _add(self, part: Part) -> None:
        start, end = part.region.offset, part.region.offset + part.region.span
        last = self._windows[-1] if self._windows else None
        if (last and last.file == part.file and start - last.end <= _GAP_MAX and
                end - last.start <= SLOT_SIZE):
            last.end = end
            last.parts.append(part)
        else:
            self._windows.append(_Window(part.file, start, end, [part]))

    def run(self, sink: Sink) -> None:
        """Fetch into some slots while the sink copies from others. Its last copies may go on."""
        waiting, free = collections.deque(self._windows), collections.deque(range(self._slots))
        batch: Batch[tuple[int, _Window, memoryview]] = Batch()
        with batch:
            while waiting or batch:
                if waiting and free:
                    slot, window = free.popleft(), waiting.popleft()
                    sink.finish(slot)
                    # Part of a page would take a request of its own.
                    size = _whole_pages(window.end - window.start)
                    memory = self.buffer[slot * self._slot_size:][:size]
                    batch.add(window.file.fd, memory, window.start, (slot, window, memory))
                for (slot, window, memory), result in batch.wait(
                        0 if waiting and free else WAIT_MS):
                    check_whole(window.file, window.file.check(result), window.end - window.start)
                    sink.take(slot, [
                        (part, memory[part.region.offset - window.start:][:part.region.span])
                        for part in window.parts])
                    free.append(slot)
