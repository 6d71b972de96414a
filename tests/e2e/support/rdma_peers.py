"""What the tests of both fabrics share: a passive peer, and a view of what a gateway holds."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from harness import MiB, wait_until
from harness.environment import build_directory
from test_gateway_client import call, directory, private

FAILED, DECLINED = (502, "RdmaTransferFailed"), (501, "NotImplemented")
BEFORE_EXPIRY = 8  # seconds: what goes by then did not go for having been idle


class Peer(contextlib.AbstractContextManager):
    """One of the programs in tests/harness/rdma-windows that offer a window of their memory."""

    def __init__(self, name, size, file, *arguments, env=None):
        self.file = file
        self.process = subprocess.Popen(
            [build_directory(False) / "tests/harness/rdma-windows" / name, str(size), file, *arguments],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
            env={**os.environ, **(env or {})})
        self.fields = self.process.stdout.readline().decode().strip().split(":")

    def __exit__(self, *_):
        with self.process:
            self.kill()

    def command(self, letter):
        self.process.stdin.write(letter)
        assert self.process.stdout.read(1) == letter

    def load(self, data):
        self.file.write_bytes(data)
        self.command(b"l")

    def content(self):
        self.command(b"s")
        return self.file.read_bytes()

    def kill(self):
        self.process.kill()
        self.process.wait()


def _count(server):
    process = Path(f"/proc/{server.pid}")
    return {"descriptors": len(os.listdir(process / "fd")),
            "threads": len(os.listdir(process / "task")),
            "shared memory": (process / "maps").read_text().count("/SYSV"),
            "temporary files": len(private(server, "tmp"))}


def clients(server):
    return server.thread_files("comm").count("MHD-connection\n")


def holdings(server):
    """What it holds once it has no HTTP connection."""
    wait_until(lambda: not clients(server), "clients to leave")
    expect_spinning(server, False)  # a socket is closed a moment after its thread has ended
    return _count(server)


def expect_holdings(server, before):
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: _count(server) == before, "it to let go", BEFORE_EXPIRY)
    assert _count(server) == before


def expect_sleep(server):
    """No thread may run at all, for longer than any tick that it has."""
    def switches():
        return [line for status in server.thread_files("status")
                for line in status.splitlines() if "ctxt_switches" in line]

    def slept():
        before = switches()
        time.sleep(1.2)
        return switches() == before

    wait_until(slept, "the gateway to sleep", BEFORE_EXPIRY)


def expect_spinning(server, spinning):
    def steadily():
        for _ in range(10):
            if any("\nState:\tR" in text for text in server.thread_files("status")) != spinning:
                return False
            time.sleep(0.01)
        return True

    wait_until(steadily, "a thread to spin" if spinning else "no thread to spin", BEFORE_EXPIRY)


def kill_in_mid_transfer(bucket, mount, direction, **options):
    """Kill a mount that is moving an endless file, and see the gateway let go of it all."""
    with open(directory(bucket) / "endless", "wb") as file:
        file.truncate(1 << 40)
    before = holdings(bucket.server)
    mounted = mount(bucket, mem="64M", **options)
    ends = ([f"if={mounted.path}/endless", "of=/dev/null"] if direction == "get" else
            ["if=/dev/zero", f"of={mounted.path}/new"])
    with subprocess.Popen(["dd", "bs=1M", *ends], stderr=subprocess.DEVNULL) as copy:
        try:
            wait_until(lambda: mounted.status()[f"rdma_{direction}_bytes"] >= 4 * MiB and (
                direction == "get" or private(bucket.server, "tmp")), "bytes to flow")
        finally:
            mounted.kill()
            copy.kill()
    expect_holdings(bucket.server, before)
    assert call(bucket, "HEAD", "endless").status == 200
