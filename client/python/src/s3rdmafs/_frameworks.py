"""Turns bytes into the tensors of NumPy or PyTorch, which are imported only when asked for."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Protocol

from ._device import load_onto_device
from ._header import DTYPES, Entry, SafetensorsError
from ._host import Source, load_into_host
from ._slicing import Shape


class Framework(Protocol):
    def dtype(self, entry: Entry) -> Any:
        """The framework's type for a tensor. Raises SafetensorsError if there is none."""

    def load(self, sources: dict[str, Source], memory: memoryview | None) -> dict[str, Any]:
        """The bytes of each tensor, in the form that tensor() takes."""

    def tensor(self, data: Any, dtype: Any, shape: Shape) -> Any:
        """A view of those bytes."""


def _unsupported(entry: Entry, problem: str) -> SafetensorsError:
    return SafetensorsError(
        f"{entry.file.name!s}: tensor {entry.name!r:.200} is of type {entry.dtype}, {problem}")


class _NumPy:
    def __init__(self, device: object) -> None:
        if str(device) != "cpu":
            raise ValueError(f"NumPy has no device {device!r}; use framework='pt'")
        self._numpy = importlib.import_module("numpy")

    def dtype(self, entry: Entry) -> Any:
        bits, name = DTYPES[entry.dtype]
        if bits < 8:
            raise _unsupported(entry, "which NumPy lacks")
        with contextlib.suppress(TypeError):
            return self._numpy.dtype(name)
        try:
            return self._numpy.dtype(getattr(importlib.import_module("ml_dtypes"), name))
        except (ImportError, AttributeError):
            raise _unsupported(
                entry, "which NumPy lacks; install ml_dtypes, or use framework='pt'") from None

    def load(self, sources: dict[str, Source], memory: memoryview | None) -> dict[str, Any]:
        return load_into_host(sources, memory)

    def tensor(self, data: Any, dtype: Any, shape: Shape) -> Any:
        return self._numpy.frombuffer(data, dtype).reshape(shape)


class _PyTorch:
    def __init__(self, device: object) -> None:
        self._torch = importlib.import_module("torch")
        self._device = self._torch.device(f"cuda:{device}" if isinstance(device, int) else device)

    def dtype(self, entry: Entry) -> Any:
        dtype = getattr(self._torch, DTYPES[entry.dtype].name, None)
        if dtype is None:
            raise _unsupported(entry, f"which PyTorch {self._torch.__version__} lacks")
        if entry.dtype == "F4" and entry.shape[-1] % 2:
            raise _unsupported(entry, "which PyTorch has only for an even last dimension")
        return dtype

    def load(self, sources: dict[str, Source], memory: memoryview | None) -> dict[str, Any]:
        if self._device.type == "cpu":
            return load_into_host(sources, memory)
        if memory is not None:
            raise ValueError(f"a buffer cannot hold tensors on the device {self._device}")
        return load_onto_device(sources, self._torch, self._device)

    def tensor(self, data: Any, dtype: Any, shape: Shape) -> Any:
        if 0 in shape:
            return self._torch.empty(shape, dtype=dtype, device=self._device)
        if isinstance(data, memoryview):
            return self._torch.frombuffer(data, dtype=dtype).reshape(shape)
        return data.view(dtype).reshape(shape)


def find_framework(name: str, device: object) -> Framework:
    if name in ("pt", "torch", "pytorch"):
        return _PyTorch(device)
    if name in ("np", "numpy"):
        return _NumPy(device)
    raise ValueError(f"the framework must be 'pt' or 'np', not {name!r}")
