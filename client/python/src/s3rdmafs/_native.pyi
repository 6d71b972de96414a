from typing import Generic, TypeVar, final, overload

from _typeshed import ReadableBuffer

_Tag = TypeVar("_Tag")

@final
class Buffer:
    def __new__(cls, size: int) -> Buffer: ...
    def __len__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    @overload
    def __getitem__(self, key: int, /) -> int: ...
    @overload
    def __getitem__(self, key: slice, /) -> memoryview: ...
    @overload
    def __setitem__(self, key: int, value: int, /) -> None: ...
    @overload
    def __setitem__(self, key: slice, value: ReadableBuffer, /) -> None: ...
    @property
    def generation(self) -> int: ...

@final
class Batch(Generic[_Tag]):
    """Reads in flight. Its length is the number of those that wait() has not yet returned."""

    def __len__(self) -> int: ...
    def __enter__(self) -> Batch[_Tag]: ...
    def __exit__(self, *exception: object) -> None:
        """Cancel the reads that have not begun, and wait for the others."""
    def add(self, fd: int, destination: memoryview, offset: int, tag: _Tag, /) -> None: ...
    def wait(self, timeout_ms: int, /) -> list[tuple[_Tag, int]]:
        """The tags of some completed reads, each with its count or a negative errno."""

def address(memory: memoryview, /) -> int: ...
def gather(destination: memoryview, source: memoryview, run: int,
           dimensions: tuple[tuple[int, int], ...], /) -> None:
    """Copy runs of `run` bytes, one after another, to fill the destination.

    Each dimension is a count and a stride in the source, the outermost first. The destination may
    begin where the source does.
    """
