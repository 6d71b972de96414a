"""The header of a safetensors file, of which nothing is trusted.

A file is the header's length in 8 bytes, the header in JSON, and the bytes of the tensors, which
must cover the rest of the file exactly once.
"""

from __future__ import annotations

import collections
import json
import math
import reprlib
from typing import Any, NamedTuple

from ._native import Buffer
from ._read import File, KiB, Range, read_ranges

JSON_MAX = 100_000_000  # the format's own limit for a header
_FIRST_READ = 64 * KiB
_DIMENSIONS_MAX = 64
_FIELDS = "dtype", "shape", "data_offsets"


class SafetensorsError(ValueError):
    """A file is not a valid safetensors file or index, or has a type that the framework lacks."""

    __module__ = "s3rdmafs"


class Dtype(NamedTuple):
    bits: int
    name: str  # in PyTorch, and in NumPy or ml_dtypes, as far as they have the type


DTYPES = {
    "BOOL": Dtype(8, "bool"),
    **{f"U{bits}": Dtype(bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": Dtype(bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": Dtype(bits, f"float{bits}") for bits in (16, 32, 64)},
    "BF16": Dtype(16, "bfloat16"),
    "C64": Dtype(64, "complex64"),
    "F8_E4M3": Dtype(8, "float8_e4m3fn"),
    "F8_E4M3FNUZ": Dtype(8, "float8_e4m3fnuz"),
    "F8_E5M2": Dtype(8, "float8_e5m2"),
    "F8_E5M2FNUZ": Dtype(8, "float8_e5m2fnuz"),
    "F8_E8M0": Dtype(8, "float8_e8m0fnu"),
    "F4": Dtype(4, "float4_e2m1fn_x2"),
    "F6_E2M3": Dtype(6, "float6_e2m3fn_x4"),
    "F6_E3M2": Dtype(6, "float6_e3m2fn_x4"),
}

_OTHER_FORMATS = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the file with `git lfs pull`",
    b"PK\3\4\0\0\x08\x08": "it is a zip archive, as torch.save() writes",
    b"GGUF": "it is a GGUF file",
}


class Entry(NamedTuple):
    """A tensor as it is stored. `start` and `end` are offsets in the file."""

    file: File
    start: int
    end: int
    name: str
    dtype: str
    shape: tuple[int, ...]


class Header(NamedTuple):
    entries: dict[str, Entry]  # in the order of their bytes
    metadata: dict[str, str]


def check_whole(file: File, count: int, expected: int) -> None:
    if count < expected:
        raise SafetensorsError(f"{file.name!s}: the file has shrunk while it was being read")


def read_bytes(file: File, offset: int, size: int) -> bytes:
    """This goes by the direct path, because pread() would make the mount read ahead."""
    memory = Buffer(size)[:]
    check_whole(file, read_ranges([Range(file, offset, memory)])[0], size)
    return bytes(memory)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.200} occurs twice")
    return members


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"bad JSON: {error}") from None


def is_text_map(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(each, str) for each in value.values())


def check_format(start: bytes) -> None:
    """Say what a file is, if its first bytes show a common mistake."""
    for magic, problem in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise ValueError(problem)


def _is_sizes(value: object) -> bool:
    return (isinstance(value, list) and len(value) <= _DIMENSIONS_MAX and
            all(type(each) is int and 0 <= each < 1 << 63 for each in value))


def _parse_entry(file: File, data_start: int, name: str, fields: object) -> Entry:
    def invalid(problem: str) -> ValueError:
        return ValueError(f"tensor {name!r:.200} {problem}")

    if not isinstance(fields, dict):
        raise invalid("is not described by a JSON object")
    if missing := [key for key in _FIELDS if key not in fields]:
        raise invalid(f"has no {missing[0]}")
    dtype, shape, offsets = (fields[key] for key in _FIELDS)
    if not isinstance(dtype, str) or dtype not in DTYPES:
        raise invalid(f"has the unknown dtype {reprlib.repr(dtype)}")
    # The framework multiplies the other dimensions even if one of them is 0.
    if not _is_sizes(shape) or math.prod(filter(None, shape)) * DTYPES[dtype].bits >= 1 << 66:
        raise invalid(f"has the invalid shape {reprlib.repr(shape)}")
    if not _is_sizes(offsets) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise invalid(f"has the invalid data_offsets {reprlib.repr(offsets)}")
    start, end = offsets
    if math.prod(shape) * DTYPES[dtype].bits != (end - start) * 8:
        raise invalid(f"has {end - start} bytes, which is wrong for {dtype} of shape {shape}")
    return Entry(file, data_start + start, data_start + end, name, dtype, tuple(shape))


def _check_coverage(entries: list[Entry], data_start: int, file_size: int) -> None:
    end = data_start
    for entry in entries:
        if entry.end > file_size:
            raise ValueError(f"tensor {entry.name!r:.200} ends at byte {entry.end}, but the file "
                             f"has only {file_size}; is it truncated?")
        if entry.start != end:
            problem = "overlaps another" if entry.start < end else "has unused bytes before it"
            raise ValueError(f"tensor {entry.name!r:.200} {problem}")
        end = entry.end
    if end != file_size:
        raise ValueError(f"{file_size - end} bytes follow the last tensor")


def _header_length(start: bytes, file_size: int) -> int:
    length = int.from_bytes(start[:8], "little")
    if file_size < 8:
        raise ValueError(f"it has only {file_size} bytes")
    if length > JSON_MAX:
        check_format(start)
        raise ValueError(f"its header claims {length} bytes, and the limit is {JSON_MAX}")
    if 8 + length > file_size:
        raise ValueError(f"its header claims {length} bytes, but the file has only {file_size}")
    if not start[8:8 + length].lstrip().startswith(b"{"):
        raise ValueError("its header is not a JSON object")
    return length


def _parse_header(file: File, text: bytes, file_size: int) -> Header:
    members, data_start = parse_json(text.decode()), 8 + len(text)
    metadata = members.pop("__metadata__", None)
    if metadata is not None and not is_text_map(metadata):
        raise ValueError("its __metadata__ is not a map of strings")
    entries = sorted(_parse_entry(file, data_start, *member) for member in members.items())
    _check_coverage(entries, data_start, file_size)
    return Header({entry.name: entry for entry in entries}, metadata or {})


def read_header(file: File, file_size: int) -> Header:
    start = read_bytes(file, 0, min(file_size, _FIRST_READ))
    try:
        end = 8 + _header_length(start, file_size)
        if end > len(start):
            start += read_bytes(file, len(start), end - len(start))
        return _parse_header(file, start[8:end], file_size)
    except SafetensorsError:
        raise
    except ValueError as error:
        raise SafetensorsError(f"{file.name!s}: not a valid safetensors file: {error}") from None
