"""One measurement: a fresh mount, and the clocks that run during its timed part."""

import contextlib
import mmap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from contenders import Contender, Mounter
from datasets import Data
from harness import FuseMount, MiB, Mount
from stores import Store

TIMEOUT = 600


class WrongData(AssertionError):
    pass


@dataclass(frozen=True)
class Sample:
    """The result of one trial. The times are those of its timed part."""

    value: float  # in the workload's unit
    seconds: float
    cpu_seconds: float | None
    store_cpu_seconds: float | None
    peak_mib: float | None
    gateway_cpu_seconds: float | None  # of the gateway in front of the store, if there is one

    @property
    def gibibytes(self) -> float:
        """The amount of data that was moved. This is valid only if the value is in MiB/s."""
        return self.value * self.seconds / 1024


def warm_free_memory(size: int) -> None:
    """A virtual machine may hand idle memory back to its host, and is slow to get it again.

    That would slow the next contender, so touch as much as the workload may need, and free it.
    """
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory[::mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


class Trial:
    def __init__(self, contender: Contender, store: Store, data: Data, directory: Path,
                 cut_off: float) -> None:
        self.contender, self.store, self.data, self.cut_off = contender, store, data, cut_off
        self.directory, self.path = directory, directory / "mnt"
        self.verifiable = contender.store is not None
        self.mount: FuseMount | None = None
        self._began = self._ended = self._clocks()
        self._peak: float | None = None

    def start_mount(self, mounter: Mounter | None = None) -> None:
        """Replace any current mount. The new one is killed after TIMEOUT, so we cannot hang."""
        self.unmount()
        if mounter := mounter or self.contender.mount:
            self.mount = mounter(self.path, self.store)
            self.mount.deadline = time.monotonic() + TIMEOUT
            self.mount.start()

    def unmount(self) -> None:
        if self.mount:
            self.mount.unmount()

    @contextlib.contextmanager
    def timed(self, memory: int = 0) -> Iterator[None]:
        """The timed part lasts until the last stop(), or else for the whole block."""
        warm_free_memory(max(memory, self.data.size // 4))
        self._began = self._ended = self._clocks()
        yield
        if self._ended is self._began:
            self.stop()
        self._peak = self.mount.peak_rss() / MiB if self.mount else None

    def stop(self) -> None:
        self._ended = self._clocks()

    def stop_when(self, stored: Callable[[], object]) -> None:
        """Keep the clocks running until stored() is true, as uploads may continue after close.

        The final call of stored() is not timed.
        """
        self.stop()
        while self.verifiable and not stored():
            if self.seconds > TIMEOUT:
                raise TimeoutError("what was written did not reach the store")
            time.sleep(0.02)
            self.stop()

    @property
    def seconds(self) -> float:
        return self._ended[0] - self._began[0]

    def sample(self, value: float) -> Sample:
        seconds, cpu, store_cpu, gateway_cpu = (
            end - start for start, end in zip(self._began, self._ended))
        serves = self.verifiable and self.store.bucket.server.running
        return Sample(value, seconds, cpu if self.mount else None, store_cpu if serves else None,
                      self._peak, gateway_cpu if self.store.gateway else None)

    def counter(self, name: str) -> int:
        """A counter from the status of an s3rdmafs mount, or 0 for any other contender."""
        return int(self.mount.status()[name]) if isinstance(self.mount, Mount) else 0

    def check_transport(self) -> None:
        """A figure must not be credited to a transport that did not carry the bytes."""
        rdma, http = (self.counter(f"{path}_get_bytes") + self.counter(f"{path}_put_bytes")
                      for path in ("rdma", "http"))
        if (http if self.contender.key in ("rdma", "upstream") else rdma) > 0.05 * (rdma + http):
            raise AssertionError(f"{rdma:,} bytes went by RDMA and {http:,} by HTTP")

    def _clocks(self) -> list[float]:
        daemons = self.mount, self.store.bucket.server, self.store.gateway
        return [time.perf_counter(), *(daemon.cpu_seconds() if daemon and daemon.running else 0
                                       for daemon in daemons)]
