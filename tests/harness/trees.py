"""Trees of files for real programs to copy, and a way to compare the copies."""

import os
import stat
from pathlib import Path
from typing import Any

from .daemon import PATIENCE, run
from .data import KiB, MiB, digest, random_file

Description = dict[str, dict[str, Any]]

EVERYTHING = ("content", "mode", "owner", "mtime", "xattrs")
OLD = 1_500_000_000_012_345_678  # in ns; a zero leads the fraction, as that is easily lost


def shell(directory: Path, script: str, timeout: float = PATIENCE, **variables: object) -> str:
    """Run a bash script in the directory, up to its first failure, and return its output."""
    return run("bash", "-euo", "pipefail", "-c", f'cd "$1"\n{script}', "bash", directory,
               env={name: str(value) for name, value in variables.items()},
               timeout=timeout).stdout.strip()


def make_tree(root: Path) -> Path:
    """A small tree with every kind of entry and attribute that a bucket can keep.

    No two entries have the same mtime. Some have other owners, if we are root.
    """
    for name, mode in ("", 0o755), ("a", 0o750), ("a/b c", 0o2775), ("empty", 0o700):
        (root / name).mkdir()
        (root / name).chmod(mode)
    files = [("nothing", 0, 0o644), ("private", 11, 0o600), ("program", 4 * KiB, 0o755),
             ("read-only", 100_003, 0o444), ("a/data", 9001, 0o640), ("a/b c/deep+1", 1, 0o664),
             ("a/parts", 17 * MiB + 13, 0o660)]
    for seed, (name, size, mode) in enumerate(files):
        random_file(root / name, size, seed).chmod(mode)
    for name, target in ("link", "a/data"), ("dangling", "/no/such file"), ("a/up", "../empty"):
        (root / name).symlink_to(target)
    for name in "a", "a/data", "a/parts":
        os.setxattr(root / name, "user.origin", f"from {name}".encode())
    os.setxattr(root / "private", "user.Mixed.Case", b"text")
    os.setxattr(root / "program", "user.binary", bytes(range(256)))
    if os.geteuid() == 0:
        for name in "empty", "private", "a/parts", "link":
            os.lchown(root / name, 1234, 5678)
    for number, path in enumerate(sorted(root.rglob("*"))):
        os.utime(path, ns=(OLD, OLD + number * 10**9), follow_symlinks=False)
    return root


def describe(root: Path, fields: tuple[str, ...] = EVERYTHING) -> Description:
    """These fields of each entry under root, by relative path."""
    entries = {}
    for path in root.rglob("*"):
        info = path.lstat()
        entry: dict[str, Any] = {
            "content": _content(path, info),
            "mode": stat.filemode(info.st_mode),
            "owner": (info.st_uid, info.st_gid),
            "mtime": info.st_mtime_ns,
            "xattrs": {name: os.getxattr(path, name, follow_symlinks=False)
                       for name in os.listxattr(path, follow_symlinks=False)
                       if name.startswith("user.")},
        }
        entries[str(path.relative_to(root))] = {field: entry[field] for field in fields}
    return entries


def _content(path: Path, info: os.stat_result) -> str:
    if stat.S_ISDIR(info.st_mode):
        return "directory"
    if stat.S_ISLNK(info.st_mode):
        return f"link of {info.st_size} bytes to {os.readlink(path)}"
    return f"{info.st_size} bytes, {digest(path)}"
