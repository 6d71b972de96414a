"""Stand-ins for a mount: processes that offer their memory to the gateway, by UCX or by rc."""

import contextlib
import os
import signal
import subprocess

import pytest

from harness import MiB, wait_until
from harness.environment import build_directory
from support.gateway_process import expect_holdings, holdings
from support.raw_s3 import call, directory, private

FAILED, DECLINED = (502, "RdmaTransferFailed"), (501, "NotImplemented")
TOKEN, REPLY = "x-amz-ucx-rdma-token", "x-amz-ucx-rdma-reply"
SIZE = 8 * MiB
SHARED_MEMORY, TCP = "sm", "tcp"  # the gateway maps the one, and puts and gets on the other
WITH_TCP = ["--ucx-transports", "sysv,tcp"]
on_each_path = pytest.mark.parametrize("transport", [SHARED_MEMORY, TCP])


class Peer(contextlib.AbstractContextManager):
    """One of the programs in tests/harness/rdma-peers that offer a window of their memory."""

    def __init__(self, name, size, file, *arguments, env=None):
        self.file = file
        program = build_directory(False) / "tests/harness/rdma-peers" / name
        self.process = subprocess.Popen(
            [program, str(size), file, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, env={**os.environ, **(env or {})})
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


class Window(Peer):
    def __init__(self, file, transport, env):
        super().__init__("ucx-window", SIZE, file,
                         env={"UCX_TLS": transport, "UCX_LOG_FILE": "stderr", **env})

    def token(self, length=SIZE, offset=0):
        version, region, address, _, *keys = self.fields
        return {TOKEN: ":".join([version, region, f"{int(address, 16) + offset:016x}",
                                 f"{length:016x}", *keys])}

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)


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
