"""What the tests of the mount share."""

import contextlib
import errno
import os
import random

import pytest

from harness import MiB

PART = 8 * MiB


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@contextlib.contextmanager
def fails_with(code):
    with pytest.raises(OSError) as caught:
        yield
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


def token_share(status, direction):
    """The part of the payload that moved by token. The direction is get or put."""
    by_token = status[f"rdma_{direction}_bytes"]
    return by_token / (by_token + status[f"http_{direction}_bytes"])


def on_key(key):
    """For Proxy.inject: leaves the probes alone."""
    return lambda request: request.key == key


def read_from_the_pool(path):
    """Read past the kernel's cache."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()
