"""FUSE daemons, ours among them."""

import fcntl
import json
import os
import re
import subprocess
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from .bucket import Bucket
from .daemon import Daemon, Environment, run
from .environment import program, settings

_STATUS_SIZE = 8192  # both as in fs/control/ioctl.h
_STATUS_IOCTL = 2 << 30 | _STATUS_SIZE << 16 | 0xD3 << 8 | 1


def is_mounted(path: Path) -> bool:
    """Asks the kernel's table, so that a dead or stuck daemon cannot block the answer."""
    escaped = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", str(path))
    with open("/proc/self/mounts", errors="surrogateescape") as table:
        return any(line.split(" ")[1] == escaped for line in table)


class FuseMount(Daemon):
    """Any FUSE daemon that stays in front. Killing it frees whoever is blocked on the mount."""

    def __init__(self, path: Path, command: Sequence[object], env: Environment | None = None,
                 deadline: float | None = None) -> None:
        path.mkdir(exist_ok=True)
        self.path, self._command = path.resolve(), command
        super().__init__(path.with_name(f"{path.name}.log"), env, deadline)

    def command(self) -> Sequence[object]:
        return self._command

    def ready(self) -> bool:
        return is_mounted(self.path)

    def unmount(self) -> None:
        """Unmount, and raise unless the daemon then exits cleanly. Safe to repeat."""
        self.stop()
        self._detach()

    def crash(self) -> None:
        """Kill the daemon, and leave its mount behind."""
        assert self._process
        self._process.kill()
        super()._reap()

    def remount(self) -> None:
        """Start a new daemon on the same path, so that nothing is cached."""
        self.restart()

    def _ask_to_stop(self) -> None:
        if self.running and run("fusermount3", "-u", self.path, check=False).returncode:
            super()._ask_to_stop()  # a file is still open

    def _reap(self) -> int:
        status = super()._reap()
        self._detach()
        return status

    def _detach(self) -> None:
        if is_mounted(self.path):
            run("fusermount3", "-u", "-z", self.path)


class RivalMount(FuseMount):
    """Another project's filesystem. It must stay alive until it is unmounted.

    Its exit status is then ignored, as s3fs 1.90 sometimes aborts in its exit handlers.
    """

    def stop(self) -> None:
        if self._process:
            self.check()
            self._ask_to_stop()
            self._reap()


class Mount(FuseMount):
    """s3rdmafs on a bucket.

    Further keywords are -o options: True gives a bare flag and None leaves one out. `endpoint`
    defaults to the bucket's server, and `rdma` to its fabric if it has one. A `wrapper` is a
    command that executes ours, and an `executable` is another build to run in its place.
    """

    def __init__(self, path: Path, bucket: Bucket, prefix: str = "", release: bool = False,
                 env: Environment | None = None, deadline: float | None = None,
                 wrapper: Sequence[object] = (), executable: Path | None = None,
                 **options: object) -> None:
        server = bucket.server
        options.setdefault("endpoint", server.endpoint)
        options.setdefault("rdma", None if server.transport == "http" else server.transport)
        words = [name if value is True else f"{name}={value}"
                 for name, value in options.items() if value is not None]
        url = f"s3://{bucket.name}/{prefix}" if prefix else f"s3://{bucket.name}"
        trust = {"AWS_CA_BUNDLE": str(server.ca_bundle)} if server.ca_bundle else {}
        self.bucket, self.program = bucket, executable or program("s3rdmafs", release)
        self._background = [*wrapper, self.program, url, path, "-o", ",".join(words)]
        env = {"TMPDIR": str(path.parent), **settings(release), **trust, **(env or {})}
        super().__init__(path, [*self._background, "-f"], env, deadline)

    def status(self) -> Any:
        """What `s3rdmafs status --json` says, without the cost of a child."""
        text = bytearray(_STATUS_SIZE)
        directory = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(directory, _STATUS_IOCTL, text)
        finally:
            os.close(directory)
        return json.loads(text.rstrip(b"\0"))

    def recover(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        return run(self.program, "recover", self.path, *arguments, check=check)

    def kept(self) -> Any:
        """The changes that `s3rdmafs recover --json` lists, the oldest first."""
        return sorted(json.loads(self.recover("--json").stdout), key=itemgetter("time"))

    def attempt(self) -> subprocess.CompletedProcess[str]:
        """Run the command as a user would, without -f, and return its status and output.

        If it did mount, unmount() undoes that.
        """
        return run(*self._background, env=self.env, check=False)
