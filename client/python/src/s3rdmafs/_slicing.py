"""Which bytes of a file make up a slice of a tensor. Nothing here does I/O."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex, Union

from ._read import REQUEST_MIN

if TYPE_CHECKING:
    from builtins import ellipsis

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Shard:
    """The part of a tensor that `rank` gets when its dimension `dim` is split among `world_size`.

    As with torch.chunk(), the last ranks get less, or nothing, if it does not divide evenly.
    """

    dim: int
    rank: int
    world_size: int

    def __post_init__(self) -> None:
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"there is no rank {self.rank} among {self.world_size}")

    def _index(self, shape: Shape) -> tuple[slice, ...]:
        if not -len(shape) <= self.dim < len(shape):
            raise IndexError(f"there is no dimension {self.dim}")
        chunk = -(-shape[self.dim] // self.world_size)
        own = slice(self.rank * chunk, (self.rank + 1) * chunk)
        return (slice(None),) * (self.dim % len(shape)) + (own,)


_Item = Union[int, slice, "ellipsis"]
Index = Union[Shard, _Item, tuple[_Item, ...], None]


class Region(NamedTuple):
    """Runs of `run` bytes in a file, the first at `offset`.

    Each dimension is a count and a stride, the outermost first. Without any there is one run.
    """

    offset: int
    run: int
    dimensions: tuple[tuple[int, int], ...] = ()

    @property
    def size(self) -> int:
        return self.run * math.prod(count for count, _ in self.dimensions)

    @property
    def span(self) -> int:
        """The size together with the gaps between the runs."""
        return self.run + sum((count - 1) * stride for count, stride in self.dimensions)

    def split(self, limit: int) -> Iterator[Region]:
        """The same bytes in the same order, as regions that are each worth fetching whole.

        None spans more than `limit`, or has a gap that a request of its own would be cheaper than.
        """
        if not self.dimensions:
            for start in range(0, self.run, limit):
                yield Region(self.offset + start, min(limit, self.run - start))
            return
        (count, stride), inner = self.dimensions[0], self.dimensions[1:]
        step = 1 if self._has_wide_gap() else max(limit // stride, 1)
        for first in range(0, count, step):
            offset, rows = self.offset + first * stride, min(step, count - first)
            if rows == 1:
                yield from Region(offset, self.run, inner).split(limit)
            else:
                yield Region(offset, self.run, ((rows, stride), *inner))

    def _has_wide_gap(self) -> bool:
        span = self.run
        for count, stride in reversed(self.dimensions):
            if stride - span >= REQUEST_MIN:
                return True
            span += (count - 1) * stride
        return False


def _one_item_per_dimension(index: Index, shape: Shape) -> tuple[_Item, ...]:
    if isinstance(index, Shard):
        index = index._index(shape)
    items = () if index is None else index if isinstance(index, tuple) else (index,)
    ellipses = [place for place, item in enumerate(items) if item is ...]
    missing = len(shape) - len(items) + len(ellipses)
    if missing < 0 or len(ellipses) > 1:
        raise IndexError("too many indices")
    place = ellipses[0] if ellipses else len(items)
    return items[:place] + (slice(None),) * missing + items[place + 1:]


def _positions(item: _Item, length: int) -> range:
    if isinstance(item, slice):
        positions = range(length)[item]
        if positions.step < 0:
            raise IndexError("a step cannot be negative")
        return positions
    if isinstance(item, bool) or not isinstance(item, SupportsIndex):
        raise IndexError("an index can hold only integers, slices and ...")
    position = operator.index(item)
    if not -length <= position < length:
        raise IndexError(f"{position} is out of range")
    return range(position % length, position % length + 1)


def select(offset: int, shape: Shape, item_size: int, index: Index) -> tuple[Shape, Region]:
    """The shape and the bytes of `tensor[index]`, for a tensor that is stored at `offset`."""
    items = _one_item_per_dimension(index, shape)
    ranges = [_positions(item, length) for item, length in zip(items, shape)]
    result = tuple(len(each) for item, each in zip(items, ranges) if isinstance(item, slice))
    if 0 in result:
        return result, Region(offset, 0)

    # Work outwards, and merge each dimension into the one inside it if no gap separates them.
    run = stride = item_size
    dimensions: list[tuple[int, int]] = []
    for positions, length in zip(reversed(ranges), reversed(shape)):
        count, step = len(positions), positions.step * stride
        if not dimensions and step == run:
            run *= count
        elif dimensions and step == math.prod(dimensions[0]):
            dimensions[0] = count * dimensions[0][0], dimensions[0][1]
        elif count > 1:
            dimensions.insert(0, (count, step))
        offset += positions.start * stride
        stride *= length
    return result, Region(offset, run, tuple(dimensions))
