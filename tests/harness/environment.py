"""Where the programs are, and the environment that they run in."""

import contextlib
import functools
import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
AS_ROOT = ["sudo", "-n"] if os.geteuid() else []
ACCESS_KEY = "s3rdmafs-test"
SECRET_KEY = secrets.token_hex(20)
REGION = "us-east-1"

_PROGRAMS = {
    "s3rdmafs": "fs",
    "s3rdma-gateway": "gateway",
    "fuse-ceiling": "contrib/bench",
    "direct-client": "tests/harness/direct-client",
}
_USER_SETTINGS = ("AWS", "BOTO", "CEPH_", "GIT_", "HF_", "HUGGING", "MINIO_", "PIP_", "RCLONE_",
                  "S3FS_", "UCX_")


@functools.cache
def _make_release_build() -> None:
    library = REPO / "scripts/lib.sh"  # also the lock, as several workers may get here at once
    subprocess.run(["flock", library, "bash", "-euo", "pipefail", "-c",
                    'source "$1"; build_release >&2', "build", library], check=True)


def build_directory(release: bool) -> Path:
    """The optimised build or the sanitized one.

    Few tests need the optimised build. Unless the environment names one, it is brought up to date
    when the first of them asks, so that running one test takes one build.
    """
    if named := os.environ.get("S3RDMAFS_RELEASE_BUILD" if release else "S3RDMAFS_BUILD"):
        return Path(named).resolve()
    if release:
        _make_release_build()
    return (REPO / ("build-release" if release else "build-sanitized")).resolve()


def program(name: str, release: bool = False) -> Path:
    path = build_directory(release) / _PROGRAMS[name] / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: `scripts/test build` makes the default builds")
    return path


def python_package(release: bool = True) -> Path:
    """A directory for sys.path or PYTHONPATH, from which the system's Python imports s3rdmafs.

    It holds links to the sources and to the build's extension module. The sanitized module loads
    only in a Python that has libasan preloaded.
    """
    directory = build_directory(release) / "client/python"
    module, package = directory / "_native.so", directory / "s3rdmafs"
    if not module.exists():
        raise FileNotFoundError(f"{module} is missing: the build needs python3-dev")
    package.mkdir(exist_ok=True)
    for path in module, *(REPO / "client/python/src/s3rdmafs").glob("*.py"):
        with contextlib.suppress(FileExistsError):
            (package / path.name).symlink_to(os.path.relpath(path, package))
    return directory


def settings(release: bool) -> dict[str, str]:
    """The environment for a mount. Half the cost of starting a UCX worker is clearing 512 buffers
    for each kind of shared memory, so sanitized mounts get fewer. The release build is measured, so
    it runs as a user's would."""
    return {} if release else {"UCX_MM_RX_BUFS_GROW": "128"}


def find_tool(name: str) -> str | None:
    """A third-party program, from the scripts' own installation or else from PATH."""
    return shutil.which(name, path=REPO / ".tools" / name / "bin") or shutil.which(name)


def isolate() -> None:
    """Cut this process and its children off from the user's keys, settings and proxies."""
    for name in set(os.environ) - {"UCX_MEM_EVENTS"}:  # which the threads lane must turn off
        if name.startswith(_USER_SETTINGS) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        BOTO_CONFIG=os.devnull,
        EMAIL="test@example.invalid",
        GIT_AUTHOR_NAME="test",
        GIT_COMMITTER_NAME="test",
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
        RCLONE_CONFIG=os.devnull,
        UCX_NET_DEVICES="lo",
        LC_ALL="C.UTF-8",
    )
    os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1")
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:  # under nohup, or in the background
            signal.signal(number, lambda *_: None)  # unlike SIG_IGN, children do not inherit this
