"""Finds the tensors of a checkpoint: one file, or an index and the shards that it names."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from ._header import (JSON_MAX, Entry, Header, SafetensorsError, check_format, is_text_map,
                      parse_json, read_bytes, read_header)
from ._read import AnyPath, File

_THREADS = 16  # that open shards and read their headers


def _open(path: str, files: ExitStack) -> tuple[File, int]:
    """A file stays open from its header to its last tensor, so that all are of one version."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO would otherwise block
    files.callback(os.close, fd)
    status = os.fstat(fd)
    if not stat.S_ISREG(status.st_mode):
        raise SafetensorsError(f"{path}: not a regular file")
    return File(fd, path), status.st_size


def _open_header(path: str, files: ExitStack) -> Header:
    return read_header(*_open(path, files))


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


def _read_index(path: str, files: ExitStack) -> dict[str, str]:
    """The name of each tensor's shard."""
    file, size = _open(path, files)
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


def open_checkpoint(path: AnyPath, choose: Callable[[Collection[str]], set[str]],
                    files: ExitStack) -> list[Entry]:
    """The tensors that `choose` picks from all names, file by file in the order of their bytes.

    Only the shards that hold them are opened, and `files` closes those.
    """
    path = os.fsdecode(path)
    if os.path.isdir(path):
        path = _find_in_folder(path)
    if not path.endswith(".json"):
        entries = _open_header(path, files).entries
        chosen = choose(entries)
        return [entry for name, entry in entries.items() if name in chosen]

    index = _read_index(path, files)
    chosen, folder = choose(index), os.path.dirname(path)
    shards = sorted({index[name] for name in chosen})
    with ThreadPoolExecutor(_THREADS, "s3rdmafs") as pool:
        headers = dict(zip(shards, pool.map(
            lambda shard: _open_header(os.path.join(folder, shard), files), shards)))
    for name in chosen:
        if name not in headers[index[name]].entries:
            raise SafetensorsError(f"{path}: tensor {name!r:.200} is not in {index[name]}")
    return [entry for shard, header in headers.items() for name, entry in header.entries.items()
            if name in chosen and index[name] == shard]


def safetensors_metadata(path: AnyPath) -> dict[str, str]:
    """The `__metadata__` of one safetensors file, or an empty dict if it has none."""
    with ExitStack() as files:
        header = _open_header(os.fsdecode(path), files)
    return header.metadata
