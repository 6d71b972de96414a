"""What the benchmark asks of a fresh mount."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Bucket, MiB, digest, run, wait_until

SOURCE_KEY = "source"
TIMEOUT = 600


@dataclass(frozen=True)
class Trial:
    mountpoint: Path
    source: Path  # a local file of whole MiB, which the bucket holds as SOURCE_KEY
    bucket: Bucket | None  # None if the filesystem keeps no data, and there is nothing to verify

    @property
    def size(self) -> int:
        return self.source.stat().st_size

    def dd(self, source: Path, target: Path) -> None:
        run("dd", f"if={source}", f"of={target}", "bs=1M", f"count={self.size // MiB}",
            "iflag=fullblock", timeout=TIMEOUT)

    def speed_since(self, start: float) -> float:
        return self.size / MiB / (time.perf_counter() - start)


@dataclass(frozen=True)
class Workload:
    name: str
    unit: str
    measure: Callable[[Trial], float]  # more is better; raises if the data is wrong


def cold_read(trial: Trial) -> float:
    path = trial.mountpoint / SOURCE_KEY
    start = time.perf_counter()
    trial.dd(path, Path("/dev/null"))
    speed = trial.speed_since(start)
    if trial.bucket:
        run("cmp", trial.source, path, timeout=TIMEOUT)
    return speed


def write_until_stored(trial: Trial) -> float:
    key, bucket = "written", trial.bucket
    start = time.perf_counter()
    trial.dd(trial.source, trial.mountpoint / key)
    if not bucket:
        return trial.speed_since(start)

    def stored() -> bool:  # a filesystem may go on uploading after close
        return bool(bucket and (head := bucket.head(key)) and head["ContentLength"] == trial.size)

    wait_until(stored, "the object to be stored", TIMEOUT)
    speed = trial.speed_since(start)
    if bucket.digest(key) != digest(trial.source):
        raise AssertionError("the stored object differs from its source")
    bucket.delete(key)
    return speed


WORKLOADS = [
    Workload("Cold read", "MiB/s", cold_read),
    Workload("Write until stored", "MiB/s", write_until_stored),
]
