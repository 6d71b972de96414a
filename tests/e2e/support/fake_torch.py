"""As much of PyTorch as load_safetensors() needs for a GPU, on top of NumPy.

It follows PyTorch's and CUDA's manuals, and shows nothing about real hardware. A copy in the
background happens as late as it may: when somebody waits for it. Pinning maps the pages a second
time, so that a copy reads the old pages after the buffer has got new ones, as a GPU would.
"""

import collections
import contextlib
import ctypes
import mmap
import threading
from types import SimpleNamespace

MREMAP_MAYMOVE = 1
NOT_REGISTERED = 713
libc = ctypes.CDLL(None)
libc.mremap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
libc.mremap.restype = ctypes.c_ssize_t
libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t


class Tensor:
    def __init__(self, torch, array, device=None):
        self.torch, self.array, self.device = torch, array, device

    def __getitem__(self, index):
        return Tensor(self.torch, self.array[index], self.device)

    def view(self, dtype):
        return Tensor(self.torch, self.array.view(dtype), self.device)

    def reshape(self, shape):
        return Tensor(self.torch, self.array.reshape(shape), self.device)

    def copy_(self, source, non_blocking):
        assert self.array.shape == source.array.shape
        if non_blocking:
            self.torch.cuda.enqueue(self, source.array.ctypes.data)
        else:
            self.array[:] = source.array


class ThreadState(threading.local):
    device, last_error = None, 0


class Cuda:
    """Stands for torch.cuda, its runtime, and the one stream."""

    def __init__(self):
        self.thread, self.pending, self.finished = ThreadState(), collections.deque(), 0
        self.pinned, self.registrations, self.most_pending = {}, [], 0

    @contextlib.contextmanager
    def device(self, device):
        self.set_device(device)
        yield
        self.set_device(None)

    def set_device(self, device):
        self.thread.device = device

    def current_device(self):
        return self.thread.device

    def fail(self, status):
        self.thread.last_error = status
        return status

    def cudart(self):
        return self

    def current_stream(self):
        return self

    def check_error(self, status):
        if status:
            raise RuntimeError(f"CUDA error {status}")

    def cudaHostRegister(self, start, size, flags):
        assert self.thread.device and not self.pinned
        # A second mapping cannot span two segments, so each page gets its own.
        self.pinned = {page: libc.mremap(page, 0, mmap.PAGESIZE, MREMAP_MAYMOVE)
                       for page in range(start, start + size, mmap.PAGESIZE)}
        assert -1 not in self.pinned.values()
        self.registrations.append(size)
        return 0

    def cudaHostUnregister(self, start):
        if not self.pinned:
            return self.fail(NOT_REGISTERED)
        assert start == min(self.pinned) and not self.pending
        while self.pinned:
            libc.munmap(self.pinned.popitem()[1], mmap.PAGESIZE)
        return 0

    def enqueue(self, tensor, source):
        assert tensor.device == self.thread.device
        self.pending.append((tensor.array, source))
        self.most_pending = max(self.most_pending, len(self.pending))

    def record_event(self):
        count = self.finished + len(self.pending)
        return SimpleNamespace(synchronize=lambda: self.run_until(count))

    def synchronize(self):
        self.run_until(self.finished + len(self.pending))

    def run_until(self, count):
        while self.finished < count:
            array, source = self.pending.popleft()
            to, end = array.ctypes.data, source + array.nbytes
            while source < end:
                skew = source % mmap.PAGESIZE
                size = min(mmap.PAGESIZE - skew, end - source)
                ctypes.memmove(to, self.pinned[source - skew] + skew, size)
                to, source = to + size, source + size
            self.finished += 1


class FakeTorch:
    __version__ = "0.0"

    def __init__(self, np):
        self.np, self.cuda = np, Cuda()
        self.uint8, self.int16, self.float32 = np.uint8, np.int16, np.float32

    def device(self, name):
        return SimpleNamespace(type=name.partition(":")[0], name=name)

    def empty(self, shape, dtype, device):
        return Tensor(self, self.np.zeros(shape, dtype), device)

    def frombuffer(self, memory, dtype):
        assert len(memory), "PyTorch refuses an empty buffer"
        return Tensor(self, self.np.frombuffer(memory, dtype))
