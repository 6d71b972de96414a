"""Real servers and real mounts on loopback, for the end-to-end tests and the benchmark."""

from .bucket import Bucket
from .ceph import Ceph
from .daemon import Daemon, DaemonError, run, wait_until
from .data import GiB, KiB, MiB, digest, random_file
from .environment import (ACCESS_KEY, AS_ROOT, REGION, REPO, SECRET_KEY, find_tool, isolate,
                          program, python_package)
from .mount import FuseMount, Mount, RivalMount, is_mounted
from .nic import FakeNic, Port, Token, WireError
from .proxy import Proxy
from .servers import Gateway, Minio, Server, free_port, serving
from .vendor import Vendor

__all__ = [
    "ACCESS_KEY", "AS_ROOT", "Bucket", "Ceph", "Daemon", "DaemonError", "FakeNic", "FuseMount",
    "Gateway", "GiB", "KiB", "MiB", "Minio", "Mount", "Port", "Proxy", "REGION", "REPO",
    "RivalMount", "SECRET_KEY", "Server", "Token", "Vendor", "WireError", "digest", "find_tool",
    "free_port", "is_mounted", "isolate", "program", "python_package", "random_file", "run",
    "serving", "wait_until",
]
