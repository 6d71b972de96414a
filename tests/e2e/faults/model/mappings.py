"""Mappings that are kept in another process. A page fault can hold its process's address space
locked until the store answers, which would stop a proxy in that process from answering."""

import errno
import mmap
import os
import socket
import subprocess

from support.mounts import python

LENGTH = 64 << 20  # of each mapping: more than any file grows to

# Each message names a function of libc and its arguments, of which "fd" is the one that it brings.
CALLER = """import ctypes, socket
libc, channel = ctypes.CDLL(None), socket.socket(fileno=0)
while (message := socket.recv_fds(channel, 1000, 1))[0]:
    (name, *words), descriptors = message[0].decode().split(), message[1]
    (function := libc[name]).restype = ctypes.c_long
    result = function(*(ctypes.c_long(descriptors[0] if word == "fd" else int(word))
                        for word in words))
    for descriptor in descriptors:
        os.close(descriptor)
    channel.send(b"%d" % result)"""


class Mapper:
    """The other process. A mapping is known by its address there."""

    def __init__(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(python(CALLER), stdin=theirs)

    def close(self):
        self._channel.close()
        self._process.wait()

    def map(self, descriptor):
        address = self._call(f"mmap 0 {LENGTH} {mmap.PROT_READ} {mmap.MAP_SHARED} fd 0", descriptor)
        assert address != -1, "the file cannot be mapped"
        return address

    def unmap(self, address):
        self._call(f"munmap {address} {LENGTH}")

    def drop_pages(self, address):
        self._call(f"madvise {address} {LENGTH} {mmap.MADV_DONTNEED}")

    def load(self, address, length):
        """The kernel does the copy, so a page that cannot be had gives EFAULT and not SIGBUS."""
        with open(os.memfd_create("copy"), "rb", buffering=0) as copy:
            if self._call(f"write fd {address} {length}", copy.fileno()) < length:
                raise OSError(errno.EFAULT, "load")
            return os.pread(copy.fileno(), length, 0)

    def _call(self, request, *descriptors):
        socket.send_fds(self._channel, [request.encode()], descriptors)
        return int(self._channel.recv(100))
