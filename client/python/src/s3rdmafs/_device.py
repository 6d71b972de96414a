"""Loads the bytes of tensors onto a PyTorch device, while later ones are still being fetched."""

from __future__ import annotations

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._host import Source
from ._native import Buffer, address, gather
from ._staging import Part, Staging, split_into_parts


class _Copier:
    """The sink for any device. Each copy has ended when it returns."""

    non_blocking = False

    def __init__(self, torch: Any, tensors: dict[str, Any]) -> None:
        self._torch, self._tensors = torch, tensors

    def take(self, slot: int, parts: list[tuple[Part, memoryview]]) -> None:
        for (_, region, name, position), rows in parts:
            packed = rows[:region.size]
            if region.dimensions:
                gather(packed, rows, region.run, region.dimensions)
            self._tensors[name][position:position + region.size].copy_(
                self._torch.frombuffer(packed, dtype=self._torch.uint8),
                non_blocking=self.non_blocking)

    def finish(self, slot: int) -> None:
        pass


class _CudaCopier(_Copier):
    """The sink for the current CUDA device. Copies run in the background if it can pin the buffer.

    A CUDA call that fails sets its thread's "last error". PyTorch has no call to clear that, and
    would raise it after the program's next kernel. So a thread of our own pins and unpins.
    """

    def __init__(self, torch: Any, tensors: dict[str, Any], buffer: Buffer) -> None:
        super().__init__(torch, tensors)
        self._cuda, self._buffer = torch.cuda, buffer
        self._stream = torch.cuda.current_stream()
        self._events: dict[int, Any] = {}  # by slot
        self._generation: int | None = None  # of the pages that may be pinned
        self._pinner = ThreadPoolExecutor(1, "s3rdmafs")
        self._pinner.submit(torch.cuda.set_device, torch.cuda.current_device()).result()

    def _register(self) -> Any:
        return self._cuda.cudart().cudaHostRegister(address(self._buffer[:]), len(self._buffer), 0)

    def _unregister(self) -> Any:
        return self._cuda.cudart().cudaHostUnregister(address(self._buffer[:]))

    def _unpin(self) -> None:
        if self._generation is None:
            return
        was_pinned, self.non_blocking, self._generation = self.non_blocking, False, None
        try:
            self._stream.synchronize()
        finally:
            status = self._pinner.submit(self._unregister).result()
        if was_pinned:  # if pinning was refused or interrupted, there may be nothing to undo
            self._cuda.check_error(status)

    def take(self, slot: int, parts: list[tuple[Part, memoryview]]) -> None:
        # After a failed transfer the buffer has new pages, and the GPU would read the old ones.
        generation = self._buffer.generation
        if generation != self._generation:
            self._unpin()
            self._generation = generation  # first, since Ctrl-C may come during the call
            self.non_blocking = int(self._pinner.submit(self._register).result()) == 0
        super().take(slot, parts)
        self._events[slot] = self._stream.record_event()

    def finish(self, slot: int) -> None:
        if slot in self._events:
            self._events.pop(slot).synchronize()

    def close(self) -> None:
        """Wait for all copies, and unpin the buffer."""
        with self._pinner:
            self._unpin()


def load_onto_device(sources: dict[str, Source], torch: Any, device: Any) -> dict[str, Any]:
    """The bytes of each tensor, as a tensor of uint8 with an allocation of its own."""
    tensors = {name: torch.empty(source.region.size, dtype=torch.uint8, device=device)
               for name, source in sources.items()}
    staging = Staging(part for name, source in sources.items()
                      for part in split_into_parts(source.file, name, source.region))
    if device.type == "cuda":
        with torch.cuda.device(device):
            with contextlib.closing(_CudaCopier(torch, tensors, staging.buffer)) as copier:
                staging.run(copier)
    else:
        staging.run(_Copier(torch, tensors))
    return tensors
