"""Loads the bytes of tensors into one buffer in the host's memory."""

from __future__ import annotations

import mmap
from typing import NamedTuple

from ._header import check_whole
from ._native import Buffer, address, gather
from ._read import REQUEST_MIN, File, MiB, Range, read_ranges
from ._slicing import Region
from ._staging import Part, Staging, split_into_parts

# A host has segments for only a few thousand Buffers, and a program may keep far more small files.
_KEEP_BUFFER_FROM = MiB


class Source(NamedTuple):
    """The bytes of one tensor of the result."""

    file: File
    region: Region
    item_size: int


class _Gatherer:
    """The sink that picks slices out of their rows."""

    def __init__(self, memory: memoryview, places: dict[str, int]) -> None:
        self._memory, self._places = memory, places

    def take(self, slot: int, parts: list[tuple[Part, memoryview]]) -> None:
        for (_, region, name, position), rows in parts:
            destination = self._memory[self._places[name] + position:][:region.size]
            gather(destination, rows, region.run, region.dimensions)

    def finish(self, slot: int) -> None:
        pass


def _lay_out(sources: dict[str, Source], base: int, page_size: int) -> tuple[dict[str, int], int]:
    """Where each tensor goes in memory that begins at the address `base`, and the size in all.

    Tensors that are neighbours in the file stay so, if their types allow, and take one read. Any
    other large tensor begins on a page, which saves a request.
    """
    places, size, previous_end = {}, 0, None
    for name, (file, region, alignment) in sources.items():
        if region.size >= REQUEST_MIN and (file, region.offset) != previous_end:
            alignment = max(alignment, page_size)
        if region.size:
            size += -(base + size) % alignment
            previous_end = file, region.offset + region.span
        places[name] = size
        size += region.size
    return places, size


def _fetch(sources: dict[str, Source], memory: memoryview, places: dict[str, int]) -> None:
    ranges: list[Range] = []
    strided: list[Part] = []
    end = 0  # of the last range, in memory
    for name, (file, region, _) in sources.items():
        for part in split_into_parts(file, name, region):
            offset, start = part.region.offset, places[name] + part.position
            if part.region.dimensions:
                strided.append(part)
                continue
            if (ranges and start == end and ranges[-1].file == file and
                    ranges[-1].offset + len(ranges[-1].destination) == offset):
                _, offset, before = ranges.pop()
                end, start = start + part.region.run, start - len(before)
            else:
                end = start + part.region.run
            ranges.append(Range(file, offset, memory[start:end]))
    if strided and not ranges:
        # Only a read, even an empty one, gives a child of fork() its own copy of the buffer.
        ranges.append(Range(strided[0].file, 0, memory[:0]))
    for each, count in zip(ranges, read_ranges(ranges)):
        check_whole(each.file, count, len(each.destination))
    Staging(strided).run(_Gatherer(memory, places))


def load_into_host(sources: dict[str, Source], memory: memoryview | None) -> dict[str, memoryview]:
    """The bytes of each tensor, as views of `memory`, or of new memory that just holds them."""
    base = 0 if memory is None else address(memory)
    places, size = _lay_out(sources, base, mmap.PAGESIZE)
    if memory is None:
        memory = Buffer(size)[:]
        _fetch(sources, memory, places)
        if size < _KEEP_BUFFER_FROM:
            memory = memoryview(bytearray(memory))
    else:
        if size > len(memory):
            places, size = _lay_out(sources, base, 1)
        if size > len(memory):
            raise ValueError(f"the tensors need {size} bytes, but the buffer has {len(memory)}")
        _fetch(sources, memory, places)
    return {name: memory[place:][:sources[name].region.size] for name, place in places.items()}
