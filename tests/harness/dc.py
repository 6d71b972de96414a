"""Small steps that the tests of the dc fabric share."""

import itertools

from .daemon import wait_until
from .data import noise
from .mount import Mount
from .nic import Token
from .proxy import Request
from .vendor import Vendor

PROBE = ".s3rdmafs-probe-"

_serial = itertools.count()


def by_token(request: Request) -> bool:
    """A condition for Proxy.inject that leaves the mount's probes alone."""
    return request.has_token and PROBE not in request.key


def moved(server: Vendor, key: str, *ops: str) -> int:
    """How many bytes of this key have been moved by token."""
    return sum(token.size for request, token in server.moved
               if request.key == key and request.op in ops)


def _new_file(size: int) -> tuple[str, bytes]:
    number = next(_serial)
    return f"file{number}", noise(size, f"file{number}")


def read_new(mounted: Mount, size: int = 5000) -> str:
    """Read and check an object that cannot be cached. Return its key."""
    key, data = _new_file(size)
    (mounted.bucket.server.root / mounted.bucket.name / key).write_bytes(data)
    wait_until((mounted.path / key).exists, f"{key}, which a run of new files hides for `ttl`")
    if (mounted.path / key).read_bytes() != data:
        raise AssertionError(f"{key} was read wrong")
    return key


def write_new(mounted: Mount, size: int = 5000) -> str:
    """Write a file and check the object. Return its key."""
    key, data = _new_file(size)
    (mounted.path / key).write_bytes(data)
    if (mounted.bucket.server.root / mounted.bucket.name / key).read_bytes() != data:
        raise AssertionError(f"{key} was stored wrong")
    return key


def tokens_work(mounted: Mount, server: Vendor) -> bool:
    """Read a file and write another. Return whether both went by token."""
    read, written = read_new(mounted), write_new(mounted)
    return bool(moved(server, read, "get") and moved(server, written, "put"))


def await_tokens(mounted: Mount, server: Vendor) -> Token:
    """Move files until they go by token. Return the last token."""
    wait_until(lambda: tokens_work(mounted, server), "tokens to work", timeout=30)
    return server.moved[-1][1]
