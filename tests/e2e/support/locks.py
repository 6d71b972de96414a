"""What the tests of locks share."""

import contextlib
import fcntl
import os
import signal

from harness.proxy import LEASE_MARK

TRY = fcntl.LOCK_EX | fcntl.LOCK_NB


def can_lock(file):
    """Whether an exclusive flock is granted without waiting. It is then held."""
    try:
        fcntl.flock(file, TRY)
    except BlockingIOError:
        return False
    return True


def is_free(path):
    with open(path) as file:
        if granted := can_lock(file):
            fcntl.flock(file, fcntl.LOCK_UN)
        return granted


def leases(bucket):
    return bucket.keys(LEASE_MARK)


def is_lease(request):
    return request.is_lease


@contextlib.contextmanager
def stalled(mounted):
    """The daemon is stopped in here, as on a node that is swapping or has been paused."""
    os.kill(mounted.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(mounted.pid, signal.SIGCONT)
