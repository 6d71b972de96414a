"""A program that uses the client library, under a test's control."""

import os
import re
import subprocess
from pathlib import Path

from harness import program, wait_until


class DirectClient:
    """tests/harness/direct-client. Results are the library's own: a count or a negative errno."""

    def __init__(self, cleanup, size, wrapper=(), path=None):
        self.process = subprocess.Popen([*map(str, wrapper), path or program("direct-client")],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.killed = False
        cleanup.callback(self._end)
        assert self.call("alloc", size) == 0

    def _end(self):
        try:
            self.process.communicate(timeout=120)
        finally:
            self.process.kill()
        assert self.killed or self.process.returncode == 0

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    def send(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()

    def numbers(self):
        return [int(word) for word in self.process.stdout.readline().split()]

    def answer(self):
        return self.numbers()[-1]

    def call(self, *words):
        self.send(*words)
        return self.answer()

    def open(self, path, flags=os.O_RDONLY):
        descriptor = self.call("open", flags, path)
        assert descriptor >= 0
        return descriptor

    def bytes(self, at, size):
        """The contents of a range of the buffer."""
        self.send("dump", at, size)
        data = self.process.stdout.read(size)
        assert self.answer() == size
        return data

    def load(self, path, size, at=0, offset=0):
        """Open a file, read a range of it into the buffer, and return what was read."""
        descriptor = self.open(path)
        count = self.call("read", descriptor, at, size, offset)
        self.call("close", descriptor)
        assert count >= 0, os.strerror(-count)
        return self.bytes(at, count)

    def wait(self, timeout_ms=-1):
        """The results of the reads that s3rdmafs_batch_wait() returns, by tag."""
        self.send("wait", timeout_ms)
        numbers = self.numbers()[:-1]
        return dict(zip(numbers[::2], numbers[1::2]))

    def wait_for_all(self):
        results = {}
        while done := self.wait():
            results.update(done)
        return results


def segments_of(pid):
    """The start, the size and the id of each System V segment that a process has mapped."""
    found = re.findall(r"^(\w+)-(\w+) \S+ \S+ \S+ (\d+) +/SYSV",
                       Path(f"/proc/{pid}/maps").read_text(), re.M)
    return [(int(start, 16), int(end, 16) - int(start, 16), int(number))
            for start, end, number in found]


def await_detached(mounted):
    wait_until(lambda: not mounted.status()["direct_buffer_bytes"], "the buffers to be detached")
