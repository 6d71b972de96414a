"""What the tests of lost races share."""

from harness import faults, run

from .mounts import Gate

OUTAGE = faults.error(500, "InternalError")


def start(path, data, mode="wb"):
    file = open(path, mode, 0)
    file.write(data)
    return file


def conflicts(mounted):
    status = mounted.status()
    return tuple(status[f"{outcome}_conflicts"] for outcome in ("harmless", "replaced", "failed"))


def sync(mounted):
    return run(mounted.program, "sync", mounted.path, check=False).returncode


def hold_writes(front, cleanup):
    front.inject(gate := Gate(), "put", "copy")
    cleanup.callback(gate.open)
    return gate
