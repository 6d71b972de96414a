"""One measurement: a fresh mount, and the clocks that run during its timed part."""

import contextlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from contenders import Contender, Mounter, Ours
from datasets import Data
from free_memory import warm_huge_pages
from harness import FuseMount, MiB, Mount
from stores import Store

TIMEOUT = 600
_Result = TypeVar("_Result")


class WrongData(AssertionError):
    pass


@dataclass(frozen=True)
class Sample:
    """The result of one trial. The times are those of its timed part."""

    value: float  # in the workload's unit
    seconds: float
    cpu_seconds: float | None
    cost: float | None  # the daemon's CPU seconds for each GiB, or for each 1,000 small files
    store_cpu_seconds: float | None
    peak_mib: float | None
    gateway_cpu_seconds: float | None  # of the gateway in front of the store, if there is one
    requests: float | None  # for each small file, if a relay counted them

    @property
    def gibibytes(self) -> float:
        """The amount of data that was moved. This is valid only if the value is in MiB/s."""
        return self.value * self.seconds / 1024


class Trial:
    def __init__(self, contender: Contender, store: Store, data: Data, directory: Path,
                 disk: Path, cut_off: float) -> None:
        self.contender, self.store, self.data, self.cut_off = contender, store, data, cut_off
        self.directory, self.path = directory, directory / "mnt"
        self.disk = disk  # like the directory it is empty at first, but it is on a real disk
        self.verifiable = contender.store is not None
        self.mount: FuseMount | None = None
        self._began = self._ended = self._clocks()
        self._peak: float | None = None

    def start_mount(self, mounter: Mounter | None = None) -> None:
        """Replace any current mount. The new one is killed after TIMEOUT, so we cannot hang."""
        self.unmount()
        if not mounter and self.contender.needs_cache_dir:
            self.remount_with(f"cache_dir={self.disk}")
        elif mounter := mounter or self.contender.mount:
            self.mount = mounter(self.path, self.store)
            self.mount.deadline = time.monotonic() + TIMEOUT
            self.mount.start()

    def remount_with(self, options: str) -> None:
        """Replace an s3rdmafs mount with one that has these options as well."""
        assert isinstance(usual := self.contender.mount, Ours)
        self.start_mount(replace(usual, options=f"{options},{usual.options}"))

    def unmount(self) -> None:
        if self.mount:
            self.mount.unmount()

    @contextlib.contextmanager
    def timed(self, huge_pages: int = 0) -> Iterator[None]:
        """The timed part lasts until the last stop(), or else for the whole block.

        huge_pages is how many bytes of those it may take, beyond a mount's usual read-ahead.
        """
        warm_huge_pages(self.data.size // 4 + huge_pages)
        self._began = self._ended = self._clocks()
        yield
        if self._ended is self._began:
            self.stop()
        if self.mount:
            self._peak = self.mount.peak_rss() / MiB
            if any(self.mount.thread_files("children")):
                raise AssertionError("the daemon has children, whose CPU time is not counted")

    def timed_in_child(self, work: Callable[[], _Result], check: Callable[[_Result], object],
                       huge_pages: int = 0) -> None:
        """Time work(), and then check its result. Both run in a child process.

        This is for work that maps a file, where an I/O error raises SIGBUS.
        """
        def run() -> None:
            result = work()
            sender.send(None)
            sender.recv()
            check(result)

        receiver, sender = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
        with receiver, contextlib.suppress(EOFError):
            with self.timed(huge_pages):
                child.start()
                sender.close()
                receiver.recv()
            receiver.send(None)
        child.join()
        if child.exitcode:
            raise WrongData(f"wrong bytes or none in the mapping: status {child.exitcode}")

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

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspend the daemon, so that it cannot finish its work while the bucket is checked."""
        if self.mount:
            os.kill(self.mount.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            if self.mount:
                os.kill(self.mount.pid, signal.SIGCONT)

    @property
    def seconds(self) -> float:
        return self._ended[0] - self._began[0]

    def sample(self, value: float, amount: float = 0) -> Sample:
        """The amount is the work that was done, in GiB or in thousands of small files."""
        seconds, cpu, store_cpu, gateway_cpu, _ = (
            end - start for start, end in zip(self._began, self._ended))
        serves = self.verifiable and self.store.bucket.server.running
        return Sample(value, seconds, cpu if self.mount else None,
                      cpu / amount if self.mount and amount else None,
                      store_cpu if serves else None, self._peak,
                      gateway_cpu if self.store.gateway else None, None)

    def file_rate(self, files: int) -> Sample:
        """The sample of a workload that has handled this many small files."""
        requests = (self._ended[-1] - self._began[-1]) / files if self.store.relay else None
        return replace(self.sample(files / self.seconds, files / 1000), requests=requests)

    def counter(self, name: str) -> int:
        """A counter from the status of an s3rdmafs mount, or 0 for any other contender."""
        return int(self.mount.status()[name]) if isinstance(self.mount, Mount) else 0

    @contextlib.contextmanager
    def expecting(self, counter: str, least: float) -> Iterator[None]:
        """Fail unless the block raises a counter of the mount by this much."""
        before = self.counter(counter)
        yield
        if (rise := self.counter(counter) - before) < least:
            raise AssertionError(f"{counter} rose by {rise:,}, and not by {least:,.0f}")

    def fetched(self) -> int:
        """The bytes that have come from the store. For a rival, only a relay can count them."""
        relay = self.store.relay
        by_http = relay.fetched() if relay else self.counter("http_get_bytes")
        return by_http + self.counter("rdma_get_bytes")

    def check_transport(self) -> None:
        """A figure must not be credited to a transport that did not carry the bytes."""
        rdma, http = (self.counter(f"{path}_get_bytes") + self.counter(f"{path}_put_bytes")
                      for path in ("rdma", "http"))
        if (http if self.contender.key in ("rdma", "upstream") else rdma) > 0.05 * (rdma + http):
            raise AssertionError(f"{rdma:,} bytes went by RDMA and {http:,} by HTTP")

    def _clocks(self) -> list[float]:
        daemons = self.mount, self.store.bucket.server, self.store.gateway
        return [time.perf_counter(), *(daemon.cpu_seconds() if daemon and daemon.running else 0
                                       for daemon in daemons),
                self.store.relay.requests() if self.store.relay else 0]
