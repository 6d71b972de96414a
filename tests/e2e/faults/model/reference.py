"""What a bucket and an open file hold, and what POSIX makes of that. Nothing here does I/O."""

import errno
import os
import stat
import time
import zlib
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Entry:
    """An object, or a file as a program sees it."""

    mode: int  # includes the file type, which is all that a directory without a marker has
    data: bytes = b""
    xattrs: frozenset = frozenset()  # of (name, value)

    def __repr__(self):
        return (f"<{stat.filemode(self.mode)}, {len(self.data)} bytes, CRC "
                f"{zlib.crc32(self.data):08x}, {dict(self.xattrs)}>")

    @property
    def is_dir(self):
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self):
        return stat.S_ISLNK(self.mode)

    def resized(self, size):
        return replace(self, data=self.data[:size].ljust(size, b"\0"))

    def written(self, offset, data):
        old, hole = memoryview(self.data), bytes(max(offset - len(self.data), 0))
        return replace(self, data=b"".join([old[:offset], hole, data, old[offset + len(data):]]))


IMPLIED = Entry(stat.S_IFDIR)


def common_length(one, other):
    start, step = 0, 1 << 20
    while step:
        end = start + step
        if end <= min(len(one), len(other)) and one[start:end] == other[start:end]:
            start = end
        else:
            step //= 2
    return start


def is_on_the_way(data, before, after):
    """Whether a change that works from front to back has this result at any point."""
    if not min(len(before), len(after)) <= len(data) <= max(len(before), len(after)):
        return False
    done = common_length(data, after)
    return data[done:] == before[done:len(data)].ljust(len(data) - done, b"\0")


@dataclass(eq=False)
class File:
    """What the handles of one file on one mount share."""

    key: str | None  # None once this mount has removed it
    base: Entry | None  # the object that a commit is to replace
    now: Entry
    is_new: bool = False  # it has never been stored
    touched: bool = False  # it may have unsaved changes
    stale: bool = False  # somebody else has changed its object, or removed its directory
    harmed: bool = False  # a request for it was refused, which may show at any later call
    # It may have whole parts that the mount has uploaded and dropped from memory.
    has_filled_parts: bool = False
    has_had_appender: bool = False  # a handle with O_APPEND
    failed: bool = False
    # When it took its key. A change that was kept under that key before then is another file's.
    named_at: float = field(default_factory=time.time)
    handles: dict[int, int] = field(default_factory=dict)  # the flags of each descriptor

    @property
    def has_writer(self):
        return any(flags & os.O_ACCMODE for flags in self.handles.values())

    @property
    def has_name(self):
        return bool(self.key) and not self.stale and not self.failed


def parent(path):
    return path.rpartition("/")[0]


def is_within(path, top):
    return f"{path}/".startswith(f"{top}/")


class Refused(Exception):
    """A local disk would fail the call, with the errno in args[0]."""


class View(dict):
    """The entries that a mount shows, by path: the bucket's, and its own files over those."""

    def __init__(self, objects, files=()):
        super().__init__({key.rstrip("/"): entry for key, entry in objects.items()})
        self.update({file.key: file.now for file in files if file.has_name})
        for path in [*self, ""]:
            while self.setdefault(path := parent(path), IMPLIED) and path:
                pass

    def names(self, directory):
        return sorted(path.rpartition("/")[2] for path in self
                      if path and parent(path) == directory)

    def find(self, path):
        """The entry, or None if only the last name is missing. In this model all symbolic links
        dangle."""
        if path and not self.follow(parent(path)).is_dir:
            raise Refused(errno.ENOTDIR)
        return self.get(path)

    def need(self, path):
        if not (entry := self.find(path)):
            raise Refused(errno.ENOENT)
        return entry

    def follow(self, path):
        if (entry := self.need(path)).is_link:
            raise Refused(errno.ENOENT)
        return entry

    def need_file(self, path):
        if (entry := self.follow(path)).is_dir:
            raise Refused(errno.EISDIR)
        return entry

    def need_free(self, path):
        if self.find(path):
            raise Refused(errno.EEXIST)

    def need_removable(self, path, as_directory):
        if self.need(path).is_dir != as_directory:
            raise Refused(errno.ENOTDIR if as_directory else errno.EISDIR)
        if self.names(path):
            raise Refused(errno.ENOTEMPTY)

    def need_movable(self, old, new):
        self.find(old)
        target, source = self.find(new), self.need(old)
        if old == new:
            return
        if is_within(new, old):
            raise Refused(errno.EINVAL)
        if is_within(old, new):
            raise Refused(errno.ENOTEMPTY)
        if target:
            self.need_removable(new, source.is_dir)
