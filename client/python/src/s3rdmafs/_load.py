"""load_safetensors(), which checks everything before it fetches the first tensor."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, Union

from ._checkpoint import OpenFiles, open_checkpoint
from ._frameworks import find_framework
from ._header import DTYPES, Entry
from ._host import Source
from ._native import Buffer
from ._read import AnyPath, writable_bytes
from ._slicing import Index, Shape, select

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Names = Union[Iterable[str], Callable[[str], object], None]
Slices = Union[Mapping[str, Index], Callable[[str, Shape], Index], None]


def _choose(stored: Collection[str], names: Names, slices: Slices) -> set[str]:
    if isinstance(names, str):
        raise TypeError("names takes a list of names, not one name")
    chosen = set(stored if names is None else filter(names, stored) if callable(names) else names)
    for name in chosen.union(slices if isinstance(slices, Mapping) else ()):
        if name not in stored:
            raise KeyError(f"the checkpoint has no tensor {name!r}")
    return chosen


def _locate(entry: Entry, slices: Slices) -> tuple[Shape, Source]:
    shape, item_size = entry.shape, DTYPES[entry.dtype].bits // 8
    if entry.dtype == "F4":  # an item of PyTorch's is a pair of these
        shape, item_size = (*shape[:-1], shape[-1] // 2), 1
    index = slices(entry.name, shape) if callable(slices) else (slices or {}).get(entry.name)
    try:
        result, region = select(entry.start, shape, item_size, index)
    except IndexError as error:
        raise IndexError(f"tensor {entry.name!r} of shape {shape}: {error}") from None
    return result, Source(entry.file, region, item_size)


def load_safetensors(path: AnyPath, framework: str = "pt", device: object = "cpu", *,
                     names: Names = None, slices: Slices = None,
                     buffer: Buffer | WriteableBuffer | None = None) -> dict[str, Any]:
    """Load a safetensors file, the index of a sharded checkpoint, or the folder of either.

    Every byte is in memory when this returns. On the CPU the tensors are writable views of one
    buffer, which lives as long as any of them.

    Args:
        framework: "pt" for PyTorch, or "np" for NumPy.
        device: where PyTorch's tensors go, such as "cuda:0".
        names: the tensors to load, or a function that says so of a name. By default, all.
        slices: the part to load of each tensor, by name or as a function of the name and the
            shape. A part is a Shard, an index of integers and slices, or None for the whole.
        buffer: the memory to load into, in place of a new Buffer. The size of the files is always
            enough. Tensors that were loaded into it earlier are overwritten.

    Raises:
        SafetensorsError: a file is malformed or is modified meanwhile, or the framework lacks a
            tensor's type.
        KeyError: `names` or `slices` has a name that the checkpoint lacks.
        OSError: a file cannot be read.
    """
    library = find_framework(framework, device)
    memory = None if buffer is None else writable_bytes(buffer)
    dtypes, shapes, sources = {}, {}, {}
    with closing(OpenFiles()) as files:
        for entry in open_checkpoint(path, lambda stored: _choose(stored, names, slices), files):
            dtypes[entry.name] = library.dtype(entry)
            shapes[entry.name], sources[entry.name] = _locate(entry, slices)
        loaded = library.load(sources, memory)
        files.check_unchanged()
    return {name: library.tensor(data, dtypes[name], shapes[name]) for name, data in loaded.items()}
