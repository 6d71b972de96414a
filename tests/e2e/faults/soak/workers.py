"""The programs of a soak run:

    python3 -m soak.workers SEED COUNT PROGRAM BUCKET_DIRECTORY BACKGROUND_MOUNT MOUNT...

They are a process of their own, so that they and the proxies do not share an interpreter. Each has
its own names, and takes any mount for each operation. They work until the standard input closes or
one finds a fault, and then print a report in JSON. The last mount may come and go. Each MOUNT is a
mount point, a colon and its cache_dir. Every fifth worker uses only BACKGROUND_MOUNT, which has
commit=background, and comes and goes too.
"""

import contextlib
import errno
import hashlib
import itertools
import json
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

KiB, MiB = 1 << 10, 1 << 20
FILES = 8  # of each worker
SIZES = {(1, 8 * KiB): 12, (1, MiB): 7, (5 * MiB, 12 * MiB): 1}  # with their weights
HANG = 180  # seconds for one operation
DEATHS = {errno.ENOTCONN, errno.ECONNABORTED}
FAILURES = {errno.EACCES, errno.EIO, errno.ETIMEDOUT, *DEATHS}
KILLED_WRITER = """import os, sys
file = open(os.open(sys.argv[2], os.O_WRONLY | os.O_TRUNC, dir_fd=int(sys.argv[1])), "wb")
file.write(sys.stdin.buffer.read())
file.flush()
os.kill(os.getpid(), 9)"""


def brief(data):
    return data and f"{len(data)} bytes, {hashlib.sha256(data).hexdigest()[:16]}"


@contextlib.contextmanager
def opened(path, flags, **arguments):
    descriptor = os.open(path, flags, **arguments)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read_to_end(descriptor):
    return b"".join(iter(lambda: os.read(descriptor, MiB), b""))


class Worker(threading.Thread):
    """A name on which an operation has failed is never used again: its request may yet arrive."""

    def __init__(self, number, seed, noise, program, bucket, mounts, stop):
        super().__init__(name=f"w{number}", daemon=True)
        self.random, self.noise = random.Random(f"{seed} {number}"), noise
        self.program, self.stored, self.stop = program, bucket / self.name, stop
        self.mounts, self.cache_dirs, self.mount = list(mounts), mounts, None
        self.files = {}  # what has been acknowledged, by path
        self.counts, self.problem = Counter(), None
        self.doing, self.since, self.longest = "", time.monotonic(), 0
        self._numbers, self._directory = itertools.count(), None
        self._litter = []  # paths that failures have left
        self._doubts = {}  # for the operation under way: a test of what it may leave, by path

    def _steps(self):
        return {self.create: 4, self.rewrite: 2, self.patch: 3, self.read: 8, self.rename: 2,
                self.rename_directory: 0.3, self.unlink: 1, self.list: 1, self.kill_writer: 0.5}

    def run(self):
        steps = self._steps()
        try:
            while not self.stop.is_set():
                step = self.random.choices(list(steps), steps.values())[0]
                self._take(self.make_directory if not self._directory
                           else self.create if not self.files
                           else self.sweep if self._litter and self.random.random() < 0.3
                           else self.unlink if len(self.files) > FILES else step)
        except Exception:
            self.problem = f"{self.name}, in {self.doing}:\n{traceback.format_exc()}"
            self.stop.set()

    def _take(self, step):
        self.mount = mount = self.random.choice(self.mounts)
        self.doing, self.since, self._doubts = f"{step.__name__} on {mount}", time.monotonic(), {}
        try:
            # Work through a descriptor, so that a step cannot continue on a restarted mount.
            top = os.open(mount / self.name, os.O_PATH)
        except OSError as error:
            if error.errno not in FAILURES and mount != self.mounts[-1]:
                raise
            self.counts["not begun"] += 1
            self.stop.wait(0.05)
            return
        try:
            step(top)
            self.counts[step.__name__] += 1
        except OSError as error:
            if error.errno not in FAILURES:
                raise
            self.counts[errno.errorcode[error.errno]] += 1
            self._give_up()
        finally:
            os.close(top)
        self.longest = max(self.longest, time.monotonic() - self.since)

    def _held(self, path):
        """What the bucket has: the gateway keeps each object as a plain file."""
        try:
            return (self.stored / path).read_bytes()
        except FileNotFoundError:
            return None

    def _expect_stored(self, path, data):
        held = self._held(path)
        assert held == data, f"the bucket has {brief(held)} as {path}, and not {brief(data)}"

    def _expect(self, path, data):
        """Check the outcome of a call that has succeeded."""
        self._expect_stored(path, data)

    def _acknowledge(self, path, data):
        self._expect(path, data)
        if data is None:
            del self.files[path]
        else:
            self.files[path] = data

    def _give_up(self):
        for path, is_allowed in self._doubts.items():
            old, held = self.files.pop(path, None), self._held(path)
            assert held == old or is_allowed(held), (
                f"a failure has left {brief(held)} as {path}, which had {brief(old)}")
            self._litter.append(path)

    def _recover(self, place, *arguments):
        return subprocess.run([self.program, "recover", place, *arguments], capture_output=True,
                              stdin=subprocess.DEVNULL)

    def _is_kept(self, path, data, offset):
        """Whether `recover` has these bytes of the file. Kept changes that the mount will not store
        by itself are discarded afterwards."""
        cache_dir, found = self.cache_dirs[self.mount], False
        for change in json.loads(self._recover(cache_dir, "--json").stdout):
            if change["key"] != f"{self.name}/{path}" or change["bytes"]["lost"]:
                continue
            with tempfile.NamedTemporaryFile() as copy:
                self._recover(cache_dir, "--extract", "--replace", change["id"], copy.name)
                found |= os.pread(copy.fileno(), len(data), offset) == data or bool(
                    change["bytes"]["uploaded"] and change["size"] >= offset + len(data))
            self.counts[f"kept as {change['cause']}"] += 1
            if change["cause"] != "outage":
                self._recover(self.mount, "--discard", change["id"])
        return found

    def _account_for(self, path, data, offset):
        """Assert that accepted bytes are kept or stored. Look in that order, as the mount may store
        a kept file at any time."""
        assert not data or self._is_kept(path, data, offset) or (
            (self._held(path) or b"")[offset:offset + len(data)] == data), (
            f"{len(data)} bytes of {path} were accepted, and are neither stored nor kept")

    def _new_path(self):
        return f"{self._directory}/f{next(self._numbers)}"

    def _old_path(self):
        path = self.random.choice(list(self.files))
        self.doing += f", {path}"
        self._expect(path, self.files[path])
        return path

    def _data(self):
        length = self.random.randint(*self.random.choices(list(SIZES), SIZES.values())[0])
        start = self.random.randrange(len(self.noise) - length)
        return self.noise[start:start + length]

    def _write(self, top, path, flags, data, offset, new):
        accepted = 0
        try:
            with opened(path, flags, dir_fd=top) as descriptor:
                while accepted < len(data):
                    rest = memoryview(data)[accepted:]
                    accepted += os.pwrite(descriptor, rest, offset + accepted)
                if self.random.random() < 0.1:  # it inherits the other workers' files too
                    subprocess.run(["true"], pass_fds=[descriptor], stdin=subprocess.DEVNULL)
                    assert self.mount == self.mounts[-1] or self._held(path) == self.files.get(path)
                    self.counts["subprocesses"] += 1
                if self.random.random() < 0.3:
                    os.fsync(descriptor)
                    self._expect_stored(path, new)
                    self._acknowledge(path, new)
                    self._doubts[path] = lambda held: False
        except OSError as error:
            if error.errno not in DEATHS:
                self._account_for(path, data[:accepted], offset)
            raise
        self._acknowledge(path, new)
        self.counts["bytes acknowledged"] += len(data)

    def make_directory(self, top):
        os.mkdir(name := f"d{next(self._numbers)}", dir_fd=top)
        self._directory = name

    def create(self, top):
        path, data = self._new_path(), self._data()
        self._doubts[path] = data.startswith  # SIGTERM stores what has been written
        self._write(top, path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, data, 0, data)

    def rewrite(self, top):
        path, data = self._old_path(), self._data()
        self._doubts[path] = lambda held: held == data
        self._write(top, path, os.O_WRONLY | os.O_TRUNC, data, 0, data)

    def kill_writer(self, top):
        """Whatever else fails, the old object stays."""
        path, data = self._old_path(), b"\0" + self._data()
        child = subprocess.run([sys.executable, "-Sc", KILLED_WRITER, str(top), path], input=data,
                               pass_fds=[top], stderr=subprocess.DEVNULL)
        self._expect(path, self.files[path])
        while child.returncode == -signal.SIGKILL and self.mount != self.mounts[-1] and (
                # The killed program can end before the mount has kept its bytes.
                not self._is_kept(path, data, 0)):
            time.sleep(0.1)

    def patch(self, top):
        def with_start_of_data(length):
            return old[:offset] + data[:length] + old[offset + length:]

        path, data = self._old_path(), self._data()[:64 * KiB]
        old = self.files[path]
        offset = self.random.choice([len(old), self.random.randrange(len(old))])
        # The kernel splits a write at page boundaries, so a failure may leave any of these lengths.
        lengths = len(data), *range(-offset % (4 * KiB), len(data), 4 * KiB)
        self._doubts[path] = lambda held: held in map(with_start_of_data, lengths)
        self._write(top, path, os.O_RDWR, data, offset, with_start_of_data(len(data)))

    def read(self, top):
        with opened(path := self._old_path(), os.O_RDONLY, dir_fd=top) as descriptor:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            data = read_to_end(descriptor)
        assert data == self.files[path], f"it read {brief(data)}, and not {brief(self.files[path])}"
        self.counts["bytes read"] += len(data)

    def list(self, top):
        with opened(self._directory, os.O_RDONLY, dir_fd=top) as descriptor:
            listed = {f"{self._directory}/{name}" for name in os.listdir(descriptor)}
        assert listed >= set(self.files), f"{set(self.files) - listed} are not listed"

    def _move(self, top, old, new, moves):
        for source, target in moves.items():
            data = self.files[source]
            self._doubts[source] = lambda held, target=target, data=data: (
                held is None and self._held(target) == data)  # at least one name must hold the data
            self._doubts[target] = lambda held, data=data: held == data
        os.rename(old, new, src_dir_fd=top, dst_dir_fd=top)
        for source, target in moves.items():
            self._acknowledge(target, self.files[source])
            self._acknowledge(source, None)

    def rename(self, top):
        old, new = self._old_path(), self.random.choice([self._old_path, self._new_path])()
        if old != new:
            self._move(top, old, new, {old: new})

    def rename_directory(self, top):
        old, new, self._directory = self._directory, f"d{next(self._numbers)}", None
        self._move(top, old, new, {path: new + path[len(old):] for path in self.files})
        self._litter = [new + path[len(old):] if path.startswith(f"{old}/") else path
                        for path in self._litter]
        self._directory = new

    def unlink(self, top):
        self._doubts[path := self._old_path()] = lambda held: held is None
        os.unlink(path, dir_fd=top)
        self._acknowledge(path, None)

    def sweep(self, top):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._litter[0], dir_fd=top)
        del self._litter[0]


class BackgroundWorker(Worker):
    """What has been acknowledged shows on its mount at once, and in the bucket after an fsync."""

    def _steps(self):
        return super()._steps() | {self.kill_writer: 0, self.read: 2, self.sync: 0.5}

    def _insist(self, call):
        """Return call(top), trying again through kills and outages."""
        while True:
            try:
                # While nothing is mounted, this directory does not exist.
                with contextlib.suppress(FileNotFoundError), opened(self.mount / self.name,
                                                                    os.O_RDONLY) as top:
                    return call(top)
            except OSError as error:
                if error.errno not in FAILURES:
                    raise
            time.sleep(0.05)

    def _expect(self, path, data):
        def read(top):
            with contextlib.suppress(FileNotFoundError), opened(path, os.O_RDONLY,
                                                                dir_fd=top) as descriptor:
                return read_to_end(descriptor)

        shown = self._insist(read)
        assert shown == data, f"the mount shows {brief(shown)} as {path}, and not {brief(data)}"

    def _give_up(self):
        self._insist(os.fsync)
        super()._give_up()

    def _account_for(self, path, data, offset):
        self._insist(os.fsync)
        super()._account_for(path, data, offset)

    def sync(self, top):
        with opened(".", os.O_RDONLY, dir_fd=top) as descriptor:
            os.fsync(descriptor)
        for path, data in self.files.items():
            self._expect_stored(path, data)


def parse_mounts(*mounts):
    return {Path(mount): cache_dir for mount, cache_dir in (each.split(":") for each in mounts)}


def main(seed, count, program, bucket, background_mount, *mounts):
    kinds = [(BackgroundWorker, parse_mounts(background_mount)),
             *[(Worker, parse_mounts(*mounts))] * 4]
    noise, stop = random.Random(seed).randbytes(16 * MiB), threading.Event()
    workers = [kind(number, seed, noise, program, Path(bucket), its_mounts, stop)
               for number, (kind, its_mounts) in zip(range(int(count)), itertools.cycle(kinds))]
    for worker in workers:
        worker.start()
    hung = []
    while not hung and (busy := [worker for worker in workers if worker.is_alive()]):
        if select.select([] if stop.is_set() else [sys.stdin], [], [], 0.1)[0]:
            stop.set()
        hung = [f"{worker.name} hangs in {worker.doing}" for worker in busy
                if time.monotonic() - worker.since > HANG]
    json.dump({
        "problems": hung + [worker.problem for worker in workers if worker.problem],
        "counts": sum((worker.counts for worker in workers), Counter()),
        "longest": max(worker.longest for worker in workers),
        "files": {f"{worker.name}/{path}": hashlib.sha256(data).hexdigest()
                  for worker in workers for path, data in list(worker.files.items())},
    }, sys.stdout)
    print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
