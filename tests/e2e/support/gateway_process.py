"""A gateway's process seen from outside: why it does not start, and the resources that it holds."""

import contextlib
import os
import time
from pathlib import Path

from harness import program, run, wait_until
from support.raw_s3 import private

# Seconds. This is less than the gateway's idle time-outs, so whatever it frees by then was not
# freed for being idle.
BEFORE_EXPIRY = 8


def attempt(*arguments, **env):
    return run(program("s3rdma-gateway"), *arguments, env=env, check=False)


def complaint(root, *arguments, listen="127.0.0.1:0", **env):
    """Start a gateway that must refuse to run, and return its one line of error."""
    result = attempt("--listen", listen, "--root", root, *arguments, **env)
    assert result.returncode and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def _count(server):
    process = Path(f"/proc/{server.pid}")
    return {"descriptors": len(os.listdir(process / "fd")),
            "threads": len(os.listdir(process / "task")),
            "shared memory": (process / "maps").read_text().count("/SYSV"),
            "temporary files": len(private(server, "tmp"))}


def clients(server):
    return server.thread_files("comm").count("MHD-connection\n")


def holdings(server):
    """The descriptors, threads and other resources that the gateway holds once its clients have
    left."""
    wait_until(lambda: not clients(server), "clients to leave")
    expect_spinning(server, False)  # a socket is closed a moment after its thread has ended
    return _count(server)


def expect_holdings(server, before):
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: _count(server) == before, "it to let go", BEFORE_EXPIRY)
    assert _count(server) == before


def expect_sleep(server):
    server.wait_until_asleep(BEFORE_EXPIRY)


def expect_spinning(server, spinning):
    def steadily():
        for _ in range(10):
            if any("\nState:\tR" in text for text in server.thread_files("status")) != spinning:
                return False
            time.sleep(0.01)
        return True

    wait_until(steadily, "a thread to spin" if spinning else "no thread to spin", BEFORE_EXPIRY)
