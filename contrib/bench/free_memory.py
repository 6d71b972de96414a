"""Keeps free memory quick to use in a virtual machine.

A guest may hand each block of 2 MiB back to its host once it has been free for a second or two.
Getting that back can take 2 s for each GiB, which is more than most of the workloads take.
"""

import contextlib
import mmap
import os
from collections.abc import Iterator

from harness import MiB


@contextlib.contextmanager
def _touched(size: int, advice: int) -> Iterator[mmap.mmap]:
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # a kernel without huge pages takes no such advice
            memory.madvise(advice)
        memory[::mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)
        yield memory


@contextlib.contextmanager
def small_pages_kept(size: int) -> Iterator[None]:
    """Touch this much memory, and free all but one page in each MiB of it.

    The pieces are too small to be handed back, and the kernel uses them before any larger block.
    """
    size = min(size, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 2) // MiB * MiB
    with _touched(size, mmap.MADV_NOHUGEPAGE) as memory:
        for offset in range(0, size, MiB):
            memory.madvise(mmap.MADV_DONTNEED, offset + mmap.PAGESIZE, MiB - mmap.PAGESIZE)
        yield


def warm_huge_pages(size: int) -> None:
    """Free huge pages cannot be kept, so touch and free them just before they are needed."""
    with _touched(size, mmap.MADV_HUGEPAGE):
        pass
