"""Finds the tensors of a checkpoint: one file, or an index and the shards that it names."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from ._header import (JSON_MAX, Entry, Header, SafetensorsError, check_format, is_text_map,
                      parse_json, read_bytes, read_header)
from ._read import AnyPath, File, open_at_once

_THREADS = 16  # that open shards and read their headers


class _Version(NamedTuple):
    """What a write changes. The ctime is left out: chmod, rename and unlink change it too."""

    size: int
    mtime_ns: int


class OpenFiles:
    """The files of one load. Each stays open from its header to its last tensor, so that a file
    that takes over its name does no harm. Several threads may open files at once."""

    def __init__(self) -> None:
        self._files: dict[tuple[int, int, _Version], File] = {}

    def open(self, path: str) -> tuple[File, int]:
        """The file and its size. All names of one file give the same File."""
        file, kept = File(open_at_once(path), path), None
        try:
            # A listing gives a mount only a guess at the mtime. This makes it fetch the real one.
            status = os.fstat(file.fd)
            if not stat.S_ISREG(status.st_mode):
                raise SafetensorsError(f"{path}: not a regular file")
            version = _Version(status.st_size, status.st_mtime_ns)
            kept = self._files.setdefault((status.st_dev, status.st_ino, version), file)
        finally:
            if kept is not file:
                os.close(file.fd)
        return kept, version.size

    def check_unchanged(self) -> None:
        for (_, _, version), file in self._files.items():
            status = os.fstat(file.fd)
            if _Version(status.st_size, status.st_mtime_ns) != version:
                raise SafetensorsError(
                    f"{file.name!s}: the file was modified while it was being read")

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1].fd)


def _find_in_folder(folder: str) -> str:
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for candidates in (
        [name for name in names if name == "model.safetensors"],
        [name for name in names if name == "model.safetensors.index.json"],
        [name for name in names if name.endswith(".safetensors.index.json")],
        [name for name in names if name.endswith(".safetensors")],
    ):
        # A shard without its index is only part of a model.
        if len(candidates) == 1 and not re.search(r"-\d+-of-\d+\.safetensors$", candidates[0]):
            return os.path.join(folder, candidates[0])
        if candidates:
            raise SafetensorsError(f"{folder}: no model.safetensors or its index; name the file to "
                                   f"load, such as {candidates[0]}")
    raise FileNotFoundError(errno.ENOENT, "No safetensors file or index in the folder", folder)


def _read_index(path: str, files: OpenFiles) -> dict[str, str]:
    """The name of each tensor's shard."""
    file, size = files.open(path)
    if size > JSON_MAX:
        raise SafetensorsError(f"{path}: an index cannot have more than {JSON_MAX} bytes")
    text = read_bytes(file, 0, size)
    try:
        check_format(text)
        index = parse_json(text)
        if not isinstance(index, dict) or not is_text_map(index.get("weight_map")):
            raise ValueError("it has no weight_map from tensors to files")
        shards: dict[str, str] = index["weight_map"]
        # Symlinks are followed, as Hugging Face's cache consists of them.
        for shard in set(shards.values()):
            if os.path.isabs(shard) or ".." in shard.split("/") or not shard.isprintable():
                raise ValueError(f"{shard!r:.200} is not a file in its folder")
    except ValueError as error:
        raise SafetensorsError(f"{path}: not a valid safetensors index: {error}") from None
    return shards


def _read_headers(folder: str, shards: list[str], files: OpenFiles) -> dict[str, Header]:
    """The header of each shard. All names of one file share one Header, which is read once."""
    with ThreadPoolExecutor(_THREADS, "s3rdmafs") as pool:
        try:
            opened = list(pool.map(files.open, (os.path.join(folder, each) for each in shards)))
        except OSError as error:
            if error.errno == errno.EMFILE:
                error.strerror = (f"Too many open files, as all {len(shards)} shards must be open "
                                  "at once; raise `ulimit -n`")
            raise
        sizes = dict(opened)
        headers = dict(zip(sizes, pool.map(read_header, sizes, sizes.values())))
    return {shard: headers[file] for shard, (file, _) in zip(shards, opened)}


def open_checkpoint(path: AnyPath, choose: Callable[[Collection[str]], set[str]],
                    files: OpenFiles) -> list[Entry]:
    """The tensors that `choose` picks from all names, file by file in the order of their bytes.

    Only the shards that hold them are opened.
    """
    path = os.fsdecode(path)
    if os.path.isdir(path):
        path = _find_in_folder(path)
    if not path.endswith(".json"):
        entries = read_header(*files.open(path)).entries
        chosen = choose(entries)
        return [entry for name, entry in entries.items() if name in chosen]

    with closing(OpenFiles()) as index_file:
        index = _read_index(path, index_file)
    chosen = choose(index)
    headers = _read_headers(os.path.dirname(path), sorted({index[name] for name in chosen}), files)
    for name in chosen:
        if name not in headers[index[name]].entries:
            raise SafetensorsError(f"{path}: tensor {name!r:.200} is not in {index[name]}")
    return sorted((headers[index[name]].entries[name] for name in chosen),
                  key=lambda entry: (entry.file.name, entry))


def safetensors_metadata(path: AnyPath) -> dict[str, str]:
    """The `__metadata__` of one safetensors file, or an empty dict if it has none."""
    with closing(OpenFiles()) as files:
        return read_header(*files.open(os.fsdecode(path))).metadata
