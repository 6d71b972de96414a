"""On a silent store a call ends within `timeout`, however many requests it would make."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

from harness import MiB, faults
from support.mounts import PART, fails_with, noise, on_key

TIMEOUT = 9
SLACK = 8  # seconds; less than TIMEOUT, so that a call which waits twice is caught


def test_each_call_ends_within_the_timeout(gateway_bucket, proxy, mount, cleanup):
    """All the calls run at once, by HTTP and by token, so that the test lasts only one time-out."""
    def opened(path, mode, data=b""):
        file = cleanup.enter_context(open(path, mode, buffering=0))
        if data:
            file.write(data)
        return file

    def mount_twice(rdma):
        for name in "open", "read", "patch", "stat", "unlink", "rename", "chmod", "list":
            gateway_bucket.put(f"{rdma}/{name}/f", noise(MiB))
        for name in "mkdir", "small", "large":
            gateway_bucket.put(f"{rdma}/{name}/")
        return [mount(gateway_bucket, prefix=rdma, endpoint=front.endpoint, rdma=rdma,
                      timeout=TIMEOUT, ttl=ttl, mem="64M").path for ttl in ("inf", 0)]

    def prepare(root, brief):
        """Each call has a directory of its own, as the kernel would queue those that share one."""
        for path in *root.glob("*/f"), brief / "stat/f":
            path.stat()
        assert not (root / "mkdir/d").exists() and not (root / "rename/g").exists()
        read = opened(root / "read/f", "r+b")  # with "rb", the open would fetch it
        return {
            "open": (root / "open/f").read_bytes,
            "read": lambda: os.read(read.fileno(), MiB),
            "close": opened(root / "small/f", "wb", b"data").close,
            "close of a large file": opened(root / "large/f", "wb", noise(PART + MiB)).close,
            "close of a patch": opened(root / "patch/f", "r+b", b"data").close,
            "mkdir": (root / "mkdir/d").mkdir,
            "stat of a known name": (brief / "stat/f").stat,
            "unlink": (root / "unlink/f").unlink,
            "rename": lambda: (root / "rename/f").rename(root / "rename/g"),
            "chmod": lambda: (root / "chmod/f").chmod(0o600),
            "list": lambda: os.listdir(brief),
        }

    def time_of(call):
        began = time.monotonic()
        with fails_with(errno.ETIMEDOUT):
            call()
        return round(time.monotonic() - began, 1)

    front = proxy(gateway_bucket.server)
    mounts = {rdma: mount_twice(rdma) for rdma in ("off", "ucx")}
    calls = {f"{name}, rdma={rdma}": call for rdma, paths in mounts.items()
             for name, call in prepare(*paths).items()}
    front.inject(faults.stall, trials=True)
    with ThreadPoolExecutor(len(calls)) as pool:
        times = dict(zip(calls, pool.map(time_of, calls.values())))
    front.heal()
    print(times)
    assert not {name: took for name, took in times.items()
                if not TIMEOUT - 3 < took < TIMEOUT + SLACK}


def test_a_call_that_makes_progress_may_take_longer(gateway_bucket, proxy, mount):
    def fail_once_slowly(exchange):
        """Each step of the rename loses time, and together they lose more than the time-out."""
        if exchange.seen.op in failed:
            return exchange.relay()
        failed.add(exchange.seen.op)
        faults.stall(exchange)

    failed, front = set(), proxy(gateway_bucket.server)
    gateway_bucket.put("d/f", b"data")
    root = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", timeout=4, ttl="inf").path
    (root / "d").stat()
    front.inject(fail_once_slowly)
    (root / "d").rename(root / "e")
    assert gateway_bucket.keys() == ["e/f"] and {"list", "head", "copy", "delete"} <= failed


def test_a_read_works_as_soon_as_the_store_is_back(gateway_bucket, proxy, mount):
    gateway_bucket.put("f", b"data")
    front = proxy(gateway_bucket.server)
    path = mount(gateway_bucket, endpoint=front.endpoint, timeout=2).path / "f"
    front.inject(faults.stall, "get", when=on_key("f"))
    with fails_with(errno.ETIMEDOUT):
        path.read_bytes()
    front.heal()
    assert path.read_bytes() == b"data"
