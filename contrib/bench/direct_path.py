"""Workloads on the direct path: the library, the preload, and the loader of safetensors files.

The workloads import their own modules, since s3rdmafs comes from the build that is measured, and
NumPy and safetensors may be missing.
"""

import contextlib
import mmap
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from datasets import MODEL, SOURCE
from harness import Gateway, MiB, program, run
from large_files import compare_all, opened, speed, verify
from trial import TIMEOUT, Sample, Trial, WrongData

PREAD_SIZE = 16 * MiB


@contextlib.contextmanager
def carried_directly(trial: Trial) -> Iterator[None]:
    """Fail unless the block gets the file by the direct path, and from the store."""
    least, before = 0.95 * trial.data.size, trial.fetched()
    with trial.expecting("direct_read_bytes", least):
        yield
    if (fetched := trial.fetched() - before) < least:
        raise AssertionError(f"the read was not cold: it fetched only {fetched:,} bytes")


def used_buffer(trial: Trial, read: Callable[[Any], object]) -> Any:
    """A buffer that read() has filled once. It is then zeroed, so that old bytes cannot pass."""
    import s3rdmafs

    buffer: Any = s3rdmafs.Buffer(trial.data.size)
    read(buffer)
    with memoryview(buffer) as memory:
        for offset in range(0, len(memory), MiB):
            memory[offset:offset + MiB] = bytes(MiB)
    return buffer


def pread_on_two_threads(path: Path, buffer: Any) -> None:
    def read_half(start: int) -> None:
        for offset in range(start, start + half, PREAD_SIZE):
            os.preadv(descriptor, [memory[offset:min(offset + PREAD_SIZE, start + half)]], offset)

    with opened(path) as descriptor, memoryview(buffer) as memory, ThreadPoolExecutor(2) as pool:
        half = len(memory) // 2
        list(pool.map(read_half, (0, half)))


def local_source(trial: Trial) -> Path:
    """The gateway's own file if it has one, since its huge pages are quicker to read."""
    bucket = trial.store.bucket
    if isinstance(bucket.server, Gateway):
        if (stored := bucket.server.root / bucket.name / f"{trial.store.prefix}{SOURCE}").exists():
            return stored
    return trial.data.source


def into_buffer(trial: Trial) -> Sample:
    """On a mount, the buffer's first use is for another object, so that the source stays cold."""
    import s3rdmafs

    if trial.mount:
        buffer = used_buffer(trial, lambda new: s3rdmafs.read_into(trial.path / MODEL, new))
        with carried_directly(trial), trial.timed():
            s3rdmafs.read_into(trial.path / SOURCE, buffer)
    else:
        source = local_source(trial)
        buffer = used_buffer(trial, lambda new: pread_on_two_threads(source, new))
        with trial.timed():
            pread_on_two_threads(source, buffer)
    compare_all(trial, 0, memoryview(buffer))
    return speed(trial, trial.data.size)


def timed_dd(trial: Trial, wrapper: Sequence[object]) -> Sample:
    """Time dd to /dev/null. Then run it again to a file, to see which bytes it gets."""
    command, copy = [*wrapper, "dd", f"if={trial.path / SOURCE}", "bs=1M"], trial.directory / "copy"
    with carried_directly(trial) if wrapper else contextlib.nullcontext():
        with trial.timed():
            run(*command, f"of={os.devnull}", timeout=TIMEOUT)
    run(*command, f"of={copy}", timeout=TIMEOUT)
    with opened(copy) as descriptor:
        verify(trial, descriptor, range(trial.data.size))
    return speed(trial, trial.data.size)


def plain_dd(trial: Trial) -> Sample:
    return timed_dd(trial, [])


def preloaded_dd(trial: Trial) -> Sample:
    return timed_dd(trial, [program("s3rdmafs", release=True), "run"])


def touched(tensors: Mapping[str, Any]) -> Mapping[str, Any]:
    """Read a byte of each page, so that a loader gains nothing by only mapping the file."""
    for tensor in tensors.values():
        tensor.view("uint8")[::mmap.PAGESIZE].max()
    return tensors


def verify_tensors(trial: Trial, tensors: Mapping[str, Any]) -> None:
    places = trial.data.tensors
    if {name: tensor.nbytes for name, tensor in tensors.items()} != {
            name: len(place) for name, place in places.items()}:
        raise WrongData("the tensors have the wrong names or sizes")
    for name, tensor in tensors.items():
        compare_all(trial, places[name].start, memoryview(tensor.view("uint8")))


def stock_loader(trial: Trial) -> Sample:
    from safetensors.numpy import load_file

    trial.timed_in_child(lambda: touched(load_file(trial.path / MODEL)),
                         lambda tensors: verify_tensors(trial, tensors), 2 * trial.data.size)
    return speed(trial, trial.data.size)


def our_loader(reuse: bool) -> Callable[[Trial], Sample]:
    def measure(trial: Trial) -> Sample:
        import numpy  # noqa: F401 (the loader would import it in the timed part)
        import s3rdmafs

        buffer = used_buffer(
            trial, lambda new: s3rdmafs.read_into(trial.path / SOURCE, new)) if reuse else None
        with carried_directly(trial), trial.timed(0 if reuse else trial.data.size):
            tensors = touched(
                s3rdmafs.load_safetensors(trial.path / MODEL, framework="np", buffer=buffer))
        verify_tensors(trial, tensors)
        return speed(trial, trial.data.size)
    return measure
