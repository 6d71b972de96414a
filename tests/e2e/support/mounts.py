"""What the tests of the mount share."""

import contextlib
import ctypes
import errno
import os
import random
import re
import signal
import sys
import threading
from collections import Counter

import pytest

from harness import SECRET_KEY, MiB, is_mounted, wait_until
from harness.data import noise  # noqa: F401, for the tests

PART = 8 * MiB
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE = 0x01, 0x02, 0x08, 0x10
AT_FDCWD, RENAME_NOREPLACE, RENAME_EXCHANGE = -100, 1, 2

# The seed of the random tests. It is fixed in CI, so that a failure there is due to the change
# under test.
SEED = int(os.environ.get("S3RDMAFS_TEST_SEED",
                          1 if os.environ.get("CI") == "true" else random.randrange(1 << 32)))

# A program that writes through a mapping after it has closed the file. The mount commits those
# bytes after the program has gone, so no call can report a failure.
STORE_AFTER_CLOSE = """import ctypes, mmap, os, sys
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
file = os.open(sys.argv[1], os.O_RDWR)
pages = libc.mmap(None, 4, mmap.PROT_WRITE, mmap.MAP_SHARED, file, 0)
os.close(file)
ctypes.memmove(pages, b"late", 4)"""

libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def ignoring(number):
    """Programs that start in here inherit the signal as ignored, as under nohup."""
    handler = signal.signal(number, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(number, handler)


def discards(pid, number):
    """Whether the kernel drops this signal, rather than deliver it or keep it pending."""
    with open(f"/proc/{pid}/status") as status:
        masks = dict(re.findall(r"Sig(Ign|Blk):\s*(\w+)", status.read()))
    return bool((int(masks["Ign"], 16) & ~int(masks["Blk"], 16)) >> (number - 1) & 1)


@contextlib.contextmanager
def fails_with(code):
    with pytest.raises(OSError) as caught:
        yield
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


def expect_refusal(mounted, cause):
    result = mounted.attempt()
    assert result.returncode == 1
    assert not is_mounted(mounted.path)
    assert re.fullmatch(f"s3rdmafs: error: .*{cause}.*\n", result.stderr)
    assert SECRET_KEY not in result.stderr


def fallocate(descriptor, mode, offset, length):
    """The system call itself. os.posix_fallocate has no modes, and hides a refusal."""
    if libc.fallocate64(descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(length)):
        raise OSError(ctypes.get_errno(), "fallocate")


def moved(mounted, direction):
    """The payload that has moved by any transport. The direction is get or put."""
    status = mounted.status()
    return status[f"rdma_{direction}_bytes"] + status[f"http_{direction}_bytes"]


INDEX_TAG = b"INDEX-1A".hex()  # in the name of the file of saved attributes


def blocks_in(cache_dir):
    """The files that hold cached data."""
    return sorted(path for path in cache_dir.glob("s3rdmafs-*/??/*")
                  if len(path.name) == 64 and INDEX_TAG not in path.name)


def disk_usage(paths):
    """The disk space that these files take, in bytes. A running mount may evict one between the
    listing and its stat."""
    total = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def token_share(status, direction):
    """The part of the payload that moved by token. The direction is get or put."""
    by_token = status[f"rdma_{direction}_bytes"]
    return by_token / (by_token + status[f"http_{direction}_bytes"])


def on_key(key):
    """A condition for Proxy.inject that matches only this key, and so not the mount's probes."""
    return lambda request: request.key == key


def conditional(request):
    return {"if-match", "if-none-match"} & request.headers.keys()


def lose_reply_then(action):
    """A fault: the store does the work, somebody else acts, and the connection is reset."""
    def fault(exchange):
        exchange.forward()
        action()
        exchange.reset()
    return fault


def read_from_the_pool(path):
    """Read past the kernel's cache."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()


def renameat2(old, new, flags):
    if libc.renameat2(AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags):
        raise OSError(ctypes.get_errno(), "renameat2")


@contextlib.contextmanager
def counting(mounted):
    """Gives a Counter that afterwards holds the requests made in between, by operation."""
    before, made = Counter(mounted.status()["requests"]), Counter()
    yield made
    made.update(Counter(mounted.status()["requests"]) - before)


class Hold:
    """A fault that lets the store do the work, and keeps the reply back until release()."""

    def __init__(self):
        self.done, self._released = threading.Event(), threading.Event()

    def __call__(self, exchange):
        response = exchange.forward()
        self.done.set()
        self._released.wait(60)
        exchange.reply(response)

    def release(self):
        self._released.set()


class Gate:
    """A fault that keeps requests from the store until open()."""

    def __init__(self):
        self.held, self._opened = [], threading.Event()

    def __call__(self, exchange):
        self.held.append(exchange.seen)
        self._opened.wait()
        exchange.proxy.answer(exchange)

    def await_requests(self, count=1):
        wait_until(lambda: len(self.held) >= count, f"{count} requests to be held")

    def open(self):
        self._opened.set()


def together(count):
    """A fault that lets requests pass only once so many are under way at the same moment."""
    barrier = threading.Barrier(count)

    def fault(exchange):
        barrier.wait(60)
        exchange.proxy.answer(exchange)
    return fault


def python(code):
    """A command that runs this code, in an interpreter that starts quickly."""
    return [sys.executable, "-S", "-c", f"import mmap, os, signal, sys, time\n{code}"]


def causes(mounted):
    """The key and the cause of each change that `s3rdmafs recover` lists, sorted."""
    return sorted((change["key"], change["cause"]) for change in mounted.kept())
