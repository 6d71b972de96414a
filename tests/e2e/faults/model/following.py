"""Readers that stay open, or mapped, while several mounts change their files. No reader may see a
mix of two versions, and a fresh open must give a whole one."""

import contextlib
import errno
import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

from harness import KiB, MiB, wait_until
from support.mounts import noise

from .checker import attempt
from .game import Game, Unsuitable
from .mappings import LENGTH, Mapper
from .steps import PART, read_all, write_all
from .versions import Lineage, Sightings, Timelines

NAMES = "abc"
READERS_MAX = 4  # on each mount
FETCHED_WHOLE = 4 * MiB  # a reader of a larger file goes on needing the store


def hides_ancestors(version, size):
    """Whether nothing need prove to a reader of `size` bytes that this version begins with those. A
    rewrite has only its ETag for that, which for a large object also depends on its parts."""
    return version.is_rewrite and (version.size > size or version.size > PART)


class Reader:
    """A descriptor, and a mapping of it."""

    def __init__(self, side, name, descriptor, opened, mapper):
        self.side, self.name, self.descriptor, self.opened = side, name, descriptor, opened
        self.sightings = None
        self._mapper, self._address = mapper, mapper.map(descriptor)

    def close(self):
        os.close(self.descriptor)
        self._mapper.unmap(self._address)

    def drop_pages(self):
        self._mapper.drop_pages(self._address)
        os.posix_fadvise(self.descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    def stat(self):
        self.sightings.saw_size(os.fstat(self.descriptor).st_size)
        return self.sightings.size

    def read(self, offset, length):
        data = read_all(self.descriptor, length, offset)
        self.sightings.saw_bytes(offset, data)
        if len(data) < length:
            self.sightings.saw_size(offset + len(data))

    def load(self, offset, length):
        length = min(length, self.sightings.size - offset)
        self.sightings.saw_bytes(offset, self._mapper.load(self._address + offset, length))


class FollowPlayer(Game):
    """Steps are taken one at a time. `watcher` is a further side, which reads during each change.

    An open may give a version that ended up to `staleness` seconds before.
    """

    WEIGHTS = {"open": 8, "read": 20, "close": 3, "read_file": 4, "follow": 10, "overtake": 8,
               "append": 3, "chmod": 1, "store_again": 1, "replace": 2, "patch": 1, "truncate": 1,
               "rename": 2, "unlink": 0.5}

    def __init__(self, bucket, sides, watcher, seed, staleness, is_versioned):
        super().__init__(bucket, sides, self.WEIGHTS, seed)
        self.watcher, self.staleness, self.is_versioned = watcher, staleness, is_versioned
        self.timelines, self.mapper = Timelines(), Mapper()
        self.readers = {side: [] for side in (*sides, watcher)}

    def plant(self):
        for name in NAMES:
            self.replace(name)

    def abandon(self):
        for readers in self.readers.values():
            while readers:
                readers.pop().close()
        self.mapper.close()

    def finish(self):
        files = {name: self._data(name) for name in self._names()}
        assert (keys := self.bucket.keys()) == list(files), f"{keys} should be {list(files)}"
        for name, data in files.items():
            assert (self.bucket.get(name) == data) is True, name

    def _names(self):
        return [name for name in NAMES if self.timelines.current(name).lineage]

    def _data(self, name):
        return self.timelines.current(name).lineage.data

    def _noise(self, size):
        return noise(size, self.random.getrandbits(64))

    # Reading

    def _open(self, side, name):
        """Return a Reader, or None if the name is missing."""
        self._note("open", name, "->", side=side)
        began = time.monotonic()
        descriptor, error = attempt(lambda: os.open(side.mounted.path / name, os.O_RDONLY))
        if error:
            versions = self.timelines.since(name, began - self.staleness)
            assert error == errno.ENOENT and not all(version.lineage for version in versions), (
                f"it gave {errno.errorcode[error]}, and not one of {versions}")
            return None
        self.readers[side].append(reader := Reader(side, name, descriptor, began, self.mapper))
        reader.sightings = Sightings(self.timelines.since(name, began - self.staleness),
                                     os.fstat(descriptor).st_size)
        self._note("opened", name, descriptor, reader.sightings.lineages, "->", side=side)
        return reader

    def _close(self, reader):
        self.readers[reader.side].remove(reader)
        reader.close()

    def _is_cut_off(self, reader):
        """Whether its name has been through a change that it need not follow, since the oldest
        version that it may have opened."""
        versions = list(itertools.dropwhile(
            lambda version: not reader.sightings.may_begin_with(version),
            self.timelines.since(reader.name, reader.opened - self.staleness)))
        return any(version.lineage is not versions[0].lineage or
                   hides_ancestors(version, versions[0].size) for version in versions[1:])

    def _use(self, reader, call, *arguments, is_fresh=False):
        """A fresh reader must not fail for a change that was made before its open."""
        self._note(call.__name__, reader.name, reader.descriptor, *arguments, "->",
                   side=reader.side)
        _, error = attempt(lambda: call(*arguments))
        if error:
            assert error in (errno.ESTALE, errno.EFAULT), f"it gave {errno.errorcode[error]}"
            assert not self.is_versioned, "it has lost its version"
            assert self._is_cut_off(reader), "it should have followed its file"
            assert not is_fresh or len(self.timelines.since(reader.name, reader.opened)) > 1, (
                "its open gave a version that cannot be read")
            self.seen["stale reads"] += 1
        elif self._is_cut_off(reader):
            self.seen["reads of an old version"] += 1

    def _read_somewhere(self, reader, choices):
        if choices.random() < 0.5:
            reader.drop_pages()
        if choices.random() < 0.3:
            self._use(reader, reader.stat)
        size, length = reader.sightings.size, choices.randint(1, choices.choice([100, 200 * KiB]))
        offset = choices.choice([choices.randrange(size), max(size - length // 2 - 1, 0)])
        self._use(reader, choices.choice([reader.read, reader.load]), offset, length)

    def _read_file(self, side, name):
        if reader := self._open(side, name):
            self._use(reader, reader.read, 0, LENGTH, is_fresh=True)
            self._close(reader)

    def open(self):
        if len(self.readers[self.side]) >= READERS_MAX:
            self.close()
        return self._open(self.side, self.random.choice(self._names() * 3 + list(NAMES)))

    def close(self):
        self._close(self._pick(self.readers[self.side]))

    def read(self):
        self._read_somewhere(self._pick(self.readers[self.side]), self.random)

    def read_file(self):
        self._read_file(self.side, self.random.choice(NAMES))

    def _meanwhile(self, changes):
        """Open a file, and have these changes made to it, mostly on another mount."""
        if not (reader := self.open()) or self._is_cut_off(reader):
            raise Unsuitable
        if self.random.random() < 0.5:
            self._read_somewhere(reader, self.random)
        for change in changes:
            self.side = self.random.choice(
                [side for side in self.sides if side is not reader.side] * 2 + [reader.side])
            change(reader.name)
        if reader not in self.readers[reader.side]:
            raise Unsuitable
        return reader

    def follow(self):
        """A reader outlives changes that keep its bytes, and comes to see what was appended."""
        reader = self._meanwhile(self.random.choices([self.append, self.chmod, self.store_again],
                                                     [3, 1, 1], k=self.random.randint(1, 3)))
        self._read_somewhere(reader, self.random)
        if not self._is_cut_off(reader):
            size = len(self._data(reader.name))
            wait_until(lambda: reader.stat() == size, "the reader to follow", 60)
            self._use(reader, self.random.choice([reader.load, reader.read]),
                      reader.sightings.first_size - 1, size)
            self.seen["appends followed"] += size > reader.sightings.first_size

    def overtake(self):
        """A reader's bytes are changed, and appends before and after that must not hide it."""
        change = self.random.choice([self.replace, self.replace, self.patch, self.truncate])
        before, after = ([self.append] * self.random.randrange(2) for _ in range(2))
        reader = self._meanwhile([*before, change, *after])
        for _ in range(3):
            self._read_somewhere(reader, self.random)

    def _watch(self, name, change, choices):
        for _ in range(8):
            readers = [reader for reader in self.readers[self.watcher] if reader.name == name]
            if (chance := choices.random()) < 0.2:
                self._read_file(self.watcher, name)
            elif chance < 0.4 or not readers:
                if len(readers) > 1:
                    self._close(choices.choice(readers))
                self._open(self.watcher, name)
            else:
                self._read_somewhere(choices.choice(readers), choices)
            if change.done():
                return

    # Changing

    def _change(self, call, lineages, is_rewrite=False):
        """Make a call that gives each of these names a version of a lineage, or none."""
        for name, lineage in lineages.items():
            self.timelines.announce(name, lineage, is_rewrite)
        with ThreadPoolExecutor(1) as thread:
            change = thread.submit(call)
            self._watch(self.random.choice(list(lineages)), change,
                        random.Random(self.random.random()))
            change.result()
        for name in lineages:
            self.timelines.settle(name)

    def _close_local_readers(self, name):
        """On its own mount, a change in place shows at once, and a file that is renamed over is
        gone for good, as on a local disk."""
        for reader in list(self.readers[self.side]):
            if self.timelines.current(name).lineage in reader.sightings.lineages:
                self._close(reader)

    def _write(self, name, flags, *pieces):
        descriptor = os.open(self._at(name), os.O_WRONLY | flags, 0o644)
        try:
            for offset, data in pieces:
                write_all(descriptor, data, offset)
        finally:
            os.close(descriptor)

    def _rename(self, old, new):
        """A retry is conditional on the target that the mount has seen. If that may be stale, a
        fault can rightly end in EIO."""
        with self.side.faults.paused() if self.staleness else contextlib.nullcontext():
            os.rename(self._at(old), self._at(new))

    def _expect_novel(self, data):
        if not self.timelines.is_novel(data):
            raise Unsuitable
        return Lineage(data)

    def _store(self, name, lineage, is_rewrite=False):
        def in_place():
            self._write(name, os.O_CREAT | os.O_TRUNC, (0, lineage.data))

        def by_rename():
            self._write("temporary", os.O_CREAT | os.O_EXCL, (0, lineage.data))
            self._rename("temporary", name)

        def by_another_tool():
            """Such tools copy the metadata that they do not know onto the new bytes."""
            self.bucket.put(name, lineage.data, Metadata=head["Metadata"])

        calls, head = [in_place, by_rename], self.bucket.head(name)
        if head and head["ContentLength"] != len(lineage.data):
            calls.append(by_another_tool)
        call = self.random.choice(calls)
        self._note("store", name, lineage, call.__name__, "->")
        if call is in_place or is_rewrite:
            self._close_local_readers(name)
        self._change(call, {name: lineage}, is_rewrite)

    def replace(self, name=None):
        """The new bytes are often easy to mistake for the old ones, or for an append to them."""
        name = name or self.random.choice(sorted(set(NAMES) - set(self._names())) or NAMES)
        size = self.random.choice([self.random.randint(10, 20 * KiB),
                                   self.random.randint(FETCHED_WHOLE + 1, PART + MiB)])
        data = self._noise(size)
        if name in self._names():
            old = self._data(name)
            data = self.random.choice([data, self._noise(len(old)), old + data[:100],
                                       self._noise(len(old) + 100)])
        self._store(name, self._expect_novel(data))

    def store_again(self, name=None):
        name = name or self._pick(self._names())
        self._store(name, self.timelines.current(name).lineage, is_rewrite=True)

    def append(self, name=None):
        name = name or self._pick(self._names())
        lineage = self.timelines.current(name).lineage
        piece = len(lineage.data), self._noise(self.random.randint(8, self.random.choice(
            [100, 8 * KiB, 300 * KiB])))
        flags = self.random.choice([os.O_APPEND, os.O_APPEND, 0])
        self._note("append", name, f"{flags:#o}", len(piece[1]), "->")
        lineage.extend(piece[1])
        self._change(lambda: self._write(name, flags, piece), {name: lineage})

    def chmod(self, name=None):
        name, mode = name or self._pick(self._names()), 0o600 + self.random.randrange(64)
        self._note("chmod", name, f"{mode:o}", "->")
        self._change(lambda: os.chmod(self._at(name), mode),
                     {name: self.timelines.current(name).lineage})

    def patch(self, name=None):
        """Change a few bytes, and often add to the end as well."""
        old = self._data(name := name or self._pick(self._names()))
        offset, patch = self.random.randrange(len(old) - 8), self._noise(8)
        more = self._noise(self.random.choice([0, 100]))
        lineage = self._expect_novel(old[:offset] + patch + old[offset + 8:] + more)
        self._note("patch", name, offset, lineage, "->")
        self._close_local_readers(name)
        self._change(lambda: self._write(name, 0, (offset, patch), (len(old), more)),
                     {name: lineage})

    def truncate(self, name=None):
        old = self._data(name := name or self._pick(self._names()))
        lineage = self._expect_novel(old[:max(len(old) - self.random.randint(1, 5000), 10)])
        self._note("truncate", name, lineage, "->")
        self._close_local_readers(name)
        self._change(lambda: os.truncate(self._at(name), len(lineage.data)), {name: lineage})

    def rename(self):
        old = self._pick(self._names())
        new = self._pick(name for name in NAMES if name != old)
        self._note("rename", old, new, "->")
        self._change(lambda: self._rename(old, new),
                     {new: self.timelines.current(old).lineage, old: None})

    def unlink(self):
        self._note("unlink", name := self._pick(self._names()), "->")
        self._change(lambda: os.unlink(self._at(name)), {name: None})
