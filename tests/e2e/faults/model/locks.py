"""Counters that several mounts add to under locks. A lock has one holder at a time, and each holder
reads what the last one wrote, whatever its mount has cached."""

import contextlib
import fcntl
import os
import random
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until

from .game import Game


class Counter:
    """A file that holds a number. A subclass says how it is locked."""

    def __init__(self, name):
        self.name, self.value = name, 0
        self.holder = None  # a side
        self.is_surely_free = True  # on every mount, once it has no holder
        self.descriptors = {}  # by side

    def try_lock(self, side, choices):
        raise NotImplementedError

    def unlock(self, side, choices):
        raise NotImplementedError

    def lock(self, side, choices):
        wait_until(lambda: self.try_lock(side, choices), f"the lock of {self.name}", 60)

    def add(self, side, choices):
        path = side.mounted.path / self.name
        self._advance(path.read_bytes())
        target = choices.choice([path, path.with_suffix(".new")])
        target.write_bytes(b"%d\n" % self.value)
        if target != path:
            target.rename(path)

    def _advance(self, found):
        assert found == b"%d\n" % self.value, f"{self.name} should be {self.value}, not {found}"
        self.value += 1

    def _close(self, side):
        os.close(self.descriptors.pop(side))


class FlockedCounter(Counter):
    """Guarded by flock on another file. A descriptor is often kept from one turn to the next."""

    SUFFIX = ".lock"

    def _descriptor(self, side):
        if side not in self.descriptors:
            self.descriptors[side] = os.open(side.mounted.path / f"{self.name}{self.SUFFIX}",
                                             os.O_RDWR | os.O_CREAT, 0o644)
        return self.descriptors[side]

    def try_lock(self, side, choices):
        try:
            fcntl.flock(self._descriptor(side), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if choices.random() < 0.5:
                self._close(side)
            return False
        return True

    def lock(self, side, choices):
        fcntl.flock(self._descriptor(side), fcntl.LOCK_EX)

    def unlock(self, side, choices):
        # The kernel reports the last close of a file only after that call has returned.
        self.is_surely_free = choices.random() < 0.7
        if self.is_surely_free:
            fcntl.flock(self.descriptors[side], fcntl.LOCK_UN)
        else:
            self._close(side)


class SelfLockedCounter(FlockedCounter):
    """Guarded by flock on the file itself. The lock brings a descriptor up to date, and unlocking
    commits what was written through it."""

    SUFFIX = ""

    def add(self, side, choices):
        self._advance(os.pread(self.descriptors[side], 100, 0))
        os.pwrite(self.descriptors[side], b"%d\n" % self.value, 0)


class LockFileCounter(Counter):
    """Guarded by the existence of a file that is made with O_EXCL. The holder may keep it open."""

    def try_lock(self, side, choices):
        try:
            self.descriptors[side] = os.open(side.mounted.path / f"{self.name}.lock",
                                             os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        except FileExistsError:
            return False
        os.write(self.descriptors[side], choices.choice([b"", side.name.encode()]))
        if choices.random() < 0.3:
            self._close(side)
        return True

    def unlock(self, side, choices):
        self.is_surely_free = False  # another mount may remember the file for its ttl
        if side in self.descriptors and choices.random() < 0.3:
            self._close(side)
        os.unlink(side.mounted.path / f"{self.name}.lock")
        if side in self.descriptors:
            self._close(side)


class LockPlayer(Game):
    WEIGHTS = {"take": 12, "add": 12, "release": 8, "peek": 6, "contend": 1}

    def __init__(self, bucket, sides, seed):
        super().__init__(bucket, sides, self.WEIGHTS, seed)
        self.counters = [FlockedCounter("flocked"), SelfLockedCounter("self-locked"),
                         LockFileCounter("excluded")]

    def plant(self):
        for counter in self.counters:
            self.bucket.put(counter.name, b"0\n")

    def abandon(self):
        for counter in self.counters:
            while counter.descriptors:
                with contextlib.suppress(OSError):
                    os.close(counter.descriptors.popitem()[1])

    def finish(self):
        for counter in self.counters:
            if counter.holder:
                self._release(counter, self.random)
        self.abandon()
        for side in self.sides:
            assert side.mounted.kept() == []
            side.mounted.unmount()
        assert {key: self.bucket.get(key) for key in self.bucket.keys() if key != "flocked.lock"
                } == {counter.name: b"%d\n" % counter.value for counter in self.counters}

    def _held_counter(self):
        return self._pick(counter for counter in self.counters if counter.holder is self.side)

    def _became_holder(self, counter, side):
        assert not counter.holder, f"{side.name} has the lock that {counter.holder.name} holds"
        counter.holder = side

    def _release(self, counter, choices):
        side, counter.holder = counter.holder, None
        self._note("release", counter.name, "->", side=side)
        counter.unlock(side, choices)

    def take(self):
        counter = self._pick(counter for counter in self.counters
                             if counter.holder is not self.side)
        self._note("take", counter.name, "->")
        if not counter.holder and not counter.is_surely_free:
            counter.lock(self.side, self.random)
        elif not counter.try_lock(self.side, self.random):
            assert counter.holder, "a free lock was refused"
            self.seen[f"{counter.name} refused"] += 1
            return
        self._became_holder(counter, self.side)

    def add(self):
        counter = self._held_counter()
        self._note("add to", counter.name, counter.value, "->")
        counter.add(self.side, self.random)
        self.seen[f"{counter.name} updated"] += 1

    def release(self):
        self._release(self._held_counter(), self.random)

    def peek(self):
        """Read without the lock. This leaves a value in the mount's cache that will grow old."""
        counter = self.random.choice(self.counters)
        self._note("peek at", counter.name, "->")
        assert int(self._at(counter.name).read_bytes()) <= counter.value

    def contend(self):
        """All the mounts wait for one lock at once."""
        def run(side, choices):
            for _ in range(2):
                counter.lock(side, choices)
                try:
                    self._became_holder(counter, side)
                    self._note("add to", counter.name, counter.value, "->", side=side)
                    counter.add(side, choices)
                finally:
                    counter.holder = None
                    counter.unlock(side, choices)

        counter = self._pick(counter for counter in self.counters if not counter.holder)
        self._note("contend for", counter.name, "->")
        with ThreadPoolExecutor(len(self.sides)) as threads:
            list(threads.map(run, self.sides,
                             [random.Random(self.random.random()) for _ in self.sides]))
        counter.is_surely_free = False
        self.seen["contests"] += 1
