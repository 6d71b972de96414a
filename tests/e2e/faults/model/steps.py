"""The operations, each as a system call and as a change to the model."""

import contextlib
import ctypes
import errno
import mmap
import os
import signal
import stat
import subprocess
import time
from dataclasses import dataclass, replace

from harness import KiB, MiB, run, wait_until
from support.mounts import KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fallocate, libc, noise, python

from .checker import Effect, Checker, Progress, attempt
from .game import Unsuitable
from .reference import IMPLIED, Entry, File, Refused, is_within, parent

PART = 5 * MiB
HANDLES_MAX = 5  # on each mount
KILLED_WRITER = """file = open(sys.argv[1], "wb")
file.write(sys.stdin.buffer.read())
file.flush()
os.kill(os.getpid(), signal.SIGKILL)"""


@dataclass
class Profile:
    weights: dict[str, float]  # of the Player's methods
    names: str = "abc"
    depth: int = 2  # a directory with this many slashes in its path gets no new entries
    span: int = 12 * MiB  # where changes to a large file may start
    large: float = 0.1  # the share of changes that make a file large


def write_all(descriptor, data, offset):
    """A short count stands for an error, which the next call gives."""
    view = memoryview(data)
    while view:
        done = os.pwrite(descriptor, view, offset)
        view, offset = view[done:], offset + done


def read_all(descriptor, length, offset):
    data = b""
    while len(data) < length and (more := os.pread(descriptor, length - len(data),
                                                   offset + len(data))):
        data += more
    return data


def map_shared(descriptor, length, protection):
    """Return the address. Python's own mmap would not map past the end of the file."""
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(None, ctypes.c_size_t(length), protection, mmap.MAP_SHARED, descriptor,
                        ctypes.c_int64(0))
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), "mmap")
    return address


def store_through_mapping(descriptor, data, offset):
    """The kernel does the copy, so a page that cannot be had gives EFAULT and not SIGBUS."""
    length = ctypes.c_size_t(offset + len(data))
    address = map_shared(descriptor, length.value, mmap.PROT_WRITE)
    try:
        libc.madvise(ctypes.c_void_p(address), length, mmap.MADV_RANDOM)
        with open(os.memfd_create("source"), "w+b", buffering=0) as source:
            source.write(data)
            window = (ctypes.c_char * len(data)).from_address(address + offset)
            if os.preadv(source.fileno(), [window], 0) < len(data):
                raise OSError(errno.EFAULT, "store")
    finally:
        libc.munmap(ctypes.c_void_p(address), length)


class Player(Checker):
    def __init__(self, bucket, sides, profile, seed):
        super().__init__(bucket, sides, profile.weights, seed, PART)
        self.profile, self._noise, self._umask = profile, noise(3 * PART, seed), os.umask(0)
        os.umask(self._umask)

    def plant(self):
        """Make some directories, or files would soon have all the names at the top."""
        while sum(entry.is_dir for entry in self.objects.values()) < 4:
            self.mkdir()

    def finish(self):
        """The bucket holds what the model does and no more, and new mounts show all of it."""
        for self.side in self.sides:
            self.remount()
            self.side.mounted.recover("--discard", "--all")  # of files that were abandoned
        assert self.stored_keys() == sorted(self.objects)
        for self.side in self.sides:
            with self.side.faults.paused():
                self.look()

    def look(self):
        """Check all that the mount shows."""
        for path, entry in sorted(self.view(self.side).items()):
            if path:
                self.inspect(path)
            if entry.is_dir:
                self.list(path)
            elif not entry.is_link:
                self.read_file(path)

    # Choices

    def _path(self, wanted=lambda entry: True):
        """Choose a path: mostly one that `wanted` accepts, often one that is open on another mount,
        and sometimes a new one."""
        view, chance = self.view(self.side), self.random.random()
        paths = sorted(path for path, entry in view.items() if path and wanted(entry))
        shared = [file.key for side in self.sides for file in side.files if file.key in paths]
        if chance < 0.15 or not paths:
            return self._new_path()
        return self.random.choice(shared if shared and chance < 0.5 else paths)

    def _file_path(self):
        return self._path(lambda entry: stat.S_ISREG(entry.mode))

    def _new_path(self):
        """Choose a path for a new entry. Now and then it exists already, or lies below a file."""
        view, chance = self.view(self.side), self.random.random()
        paths = [f"{place}/{name}".lstrip("/") for place, entry in sorted(view.items())
                 if place.count("/") < self.profile.depth and (entry.is_dir or chance < 0.1)
                 for name in self.profile.names]
        free = [path for path in paths if path not in view]
        return self.random.choice(free if free and chance > 0.4 else paths)

    def _handle(self, *access):
        return self._pick((file, descriptor) for file in self.side.files
                          for descriptor, flags in file.handles.items()
                          if not access or flags & os.O_ACCMODE in access)

    def _writer(self):
        return self._handle(os.O_WRONLY, os.O_RDWR)

    def _is_large(self, size=0):
        return size > MiB or self.random.random() < self.profile.large

    def _offset(self, size):
        """Choose an offset: anywhere, but often at the end of the file or near a boundary between
        parts."""
        if not self._is_large(size):
            return self.random.choice([0, size, self.random.randrange(size + 5000)])
        span = self.profile.span
        edge = self.random.randrange(PART, span, PART) + self.random.randint(-2, 2)
        return self.random.choice([min(size, span), edge, *self.random.sample(range(span), 3)])

    def _data(self, length=None):
        scales = [100, 8 * KiB, 300 * KiB, 6 * MiB] if self._is_large() else [100, 8 * KiB]
        length = length or self.random.randint(1, self.random.choice(scales))
        source = self._noise * (length // len(self._noise) + 1)
        start = self.random.randrange(len(source) - length)
        return source[start:start + length]

    # Names

    def mkdir(self):
        self._make("mkdir", Entry(stat.S_IFDIR | 0o750 & ~self._umask),
                   lambda path: path.mkdir(0o750))

    def symlink(self):
        target = f"nowhere/{self.random.getrandbits(32)}"
        self._make("symlink", Entry(stat.S_IFLNK | 0o777, target.encode()),
                   lambda path: path.symlink_to(target))

    def _make(self, verb, entry, call):
        def predict(view):
            view.need_free(path)
            return Effect(objects={path + "/" * entry.is_dir: [entry]})

        self._note(verb, path := self._new_path())
        self.call_on_names(self.side, [path], lambda: call(self._at(path)), predict)

    def unlink(self):
        self._remove(os.unlink, False)

    def rmdir(self):
        self._remove(os.rmdir, True)

    def _remove(self, call, is_dir):
        def predict(view):
            view.need_removable(path, is_dir)
            return Effect(objects={path + "/" * is_dir: [None]}, then=lambda _: self._unname(path))

        self._note(call.__name__, path := self._path(lambda entry: entry.is_dir == is_dir))
        self.call_on_names(self.side, [path], lambda: call(self._at(path)), predict)

    def _unname(self, path):
        if file := self.side.file_at(path):
            file.key = None

    def rename(self):
        def predict(view):
            try:
                view.need_movable(old, new)
            except Refused:
                if self.random.random() < 0.75:  # or most would be refused
                    raise Unsuitable from None
                raise
            if old == new:
                return Effect()
            files = {file.key: file for file in self.side.files if file.has_name}
            moves = {key: new + key[len(old):] for key in [*self.objects, *files]
                     if is_within(key, old)}
            objects = {key: [None] for key in moves}
            for source, target in moves.items():
                objects[target] = [self.objects.get(source)]
                # A file that was never stored replaces the target only when it is committed.
                if (file := files.get(source)) and file.is_new:
                    objects[target] = [self.objects.get(target), file.now]
                    if source != old:  # the object that it is to replace may move with the tree
                        objects[target].append(self.objects.get(source))
                elif file:
                    objects[target].append(file.now)

            def then(_):
                self._unname(new)
                for source in moves.keys() & files.keys():
                    files[source].key, files[source].named_at = moves[source], time.time()
                self.seen["trees renamed"] += len(moves) > 1
            return Effect(objects=objects, moves=moves, then=then)

        of_tree = self.random.random() < 0.4
        old = (of_tree and parent(self._path())) or self._path()
        new = self._path() if self.random.random() < 0.3 else self._new_path()
        self._note("rename", old, new)
        self.call_on_names(self.side, [old, new], lambda: os.rename(self._at(old), self._at(new)),
                           predict)

    def list(self, path=None):
        def predict(view):
            if not view.follow(path).is_dir:
                raise Refused(errno.ENOTDIR)
            return Effect(view.names(path))

        if path is None:
            path = self.random.choice(["", self._path(lambda entry: entry.is_dir)])
        self._note("list", path or ".")
        self.call_on_names(self.side, [path], lambda: sorted(os.listdir(self._at(path))), predict)

    # Attributes

    def inspect(self, path=None):
        def call():
            info = os.lstat(at := self._at(path))
            if stat.S_ISLNK(info.st_mode):
                return info.st_mode, info.st_size, os.readlink(at).encode()
            return info.st_mode, info.st_size, {name: os.getxattr(at, name)
                                                for name in os.listxattr(at)}

        def predict(view):
            if (entry := view.need(path)).mode == IMPLIED.mode:
                return Effect(lambda seen: stat.S_ISDIR(seen[0]) and seen[2] == dict(entry.xattrs))
            return Effect((entry.mode, len(entry.data),
                           entry.data if entry.is_link else dict(entry.xattrs)))

        self._note("inspect", path := path or self._path())
        self.call_on_names(self.side, [path], call, predict)

    def chmod(self):
        mode = 0o700 + self.random.randrange(64)
        self._relabel(f"chmod {mode:o}", lambda target: os.chmod(target, mode),
                      lambda entry: replace(entry, mode=stat.S_IFMT(entry.mode) | mode))

    def setxattr(self):
        name, value = f"user.{self.random.randrange(2)}", self._data(4)
        self._relabel(f"setxattr {name}", lambda target: os.setxattr(target, name, value),
                      lambda entry: replace(entry, xattrs=frozenset(
                          {**dict(entry.xattrs), name: value}.items())))

    def _relabel(self, verb, call, change):
        def predict(view):
            entry = change(view.follow(path))
            key = path + "/" * entry.is_dir
            # The change to an open file may be stored later, together with its data.
            waits = file and (file.has_writer or file.touched)

            def then(_):
                if file:
                    file.now, file.touched = entry, bool(waits)
            return Effect(objects={key: [entry, self.objects.get(key)] if waits else [entry]},
                          then=then)

        file = self.side.file_at(path := self._path())
        target = next(iter(file.handles)) if file and self.random.random() < 0.5 else self._at(path)
        self._note(verb, path)
        self.call_on_names(self.side, [path], lambda: call(target), predict)

    def truncate_by_path(self):
        def predict(view):
            entry = view.need_file(path).resized(size)

            def then(_):
                if file := self.side.file_at(path):
                    file.now, file.touched = entry, False
            return Effect(objects={path: [entry]}, then=then)

        path = self._file_path()
        size = self._offset(len(self.view(self.side).get(path, IMPLIED).data))
        self._note("truncate", path, size)
        self.call_on_names(self.side, [path], lambda: os.truncate(self._at(path), size), predict)

    # Handles

    def open(self, path=None, flags=None):
        """Return the file and its descriptor, or None."""
        def predict(view):
            if flags & os.O_EXCL:
                view.need_free(path)
                if any(file.key == path and file.is_new for side in self.sides
                       for file in side.files):
                    raise Unsuitable  # its creator may hold the name's lease
            if view.find(path) and view[path].is_dir and not flags:
                raise Unsuitable
            entry = view.need_file(path) if view.find(path) or not flags & os.O_CREAT else None
            fresh = Entry(stat.S_IFREG | 0o640 & ~self._umask)
            if not entry and self._would_clash(self.side, path):
                raise Unsuitable

            def then(descriptor):
                if not (file := self.side.file_at(path)):
                    file = File(path, entry, entry or fresh, is_new=not entry, touched=not entry)
                    self.side.files.append(file)
                file.handles[descriptor] = flags
                file.has_had_appender |= bool(flags & os.O_APPEND)
                if flags & os.O_TRUNC:
                    file.now, file.touched = file.now.resized(0), True
                opened.append((file, descriptor))
            return Effect(lambda descriptor: True, then=then)

        if flags is None:
            if sum(len(file.handles) for file in self.side.files) >= HANDLES_MAX:
                raise Unsuitable
            flags = self.random.choice([
                os.O_RDONLY, os.O_RDONLY, os.O_RDWR, os.O_RDWR, os.O_RDWR | os.O_CREAT,
                os.O_WRONLY, os.O_WRONLY | os.O_APPEND, os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
                os.O_RDWR | os.O_CREAT | os.O_EXCL])
        opened = []
        path = path or (self._new_path() if flags & os.O_CREAT else self._file_path())
        self._note("open", path, f"{flags:#o}")
        self.call_on_names(self.side, [path], lambda: os.open(self._at(path), flags, 0o640),
                           predict)
        return opened[0] if opened else None

    def close(self, handle=None):
        file, descriptor = handle or self._handle()
        writes = file.handles[descriptor] & os.O_ACCMODE
        if writes and file.touched and not file.now.data and not file.is_new:
            # Without this, an emptied file is stored at the kernel's release, at an unknown time.
            self.fsync((file, descriptor))
            if not file.handles:
                return
        self._note("close", descriptor)
        if writes:
            self.commit(self.side, file, lambda: self.side.close(file, descriptor))
        else:
            self.side.close(file, descriptor)
            self.history[-1] += " -> None"

    def fsync(self, handle=None):
        file, descriptor = handle or self._writer()
        self._note("fsync", descriptor)
        self.commit(self.side, file, lambda: os.fsync(descriptor))

    def read(self, handle=None, whole=False):
        file, descriptor = handle or self._handle(os.O_RDONLY, os.O_RDWR)
        size = len(file.now.data)
        offset, length = (0, size + 1) if whole else (self._offset(size), len(self._data()))
        if file.touched or not whole:  # the kernel's read-ahead could outlast the call
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        if self.random.random() < 0.7:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        self._note("read", descriptor, offset, length)
        seen = self.call_on_file(self.side, file, lambda: (
            read_all(descriptor, length, offset) == file.now.data[offset:offset + length],
            os.fstat(descriptor).st_size))
        assert seen in (None, (True, size)), f"these are the wrong bytes, or the size is not {size}"

    def write(self, handle=None, offset=None, length=None):
        file, descriptor = handle or self._writer()
        size, data = len(file.now.data), self._data(length)
        if file.handles[descriptor] & os.O_APPEND:
            if size > self.profile.span:
                raise Unsuitable
            offset = size
        elif offset is None:
            offset = self._offset(size)
        self._note("write", descriptor, offset, len(data))
        self.call_on_file(self.side, file, lambda: write_all(descriptor, data, offset),
                          file.now.written(offset, data))

    def stream(self):
        """Fill parts, so that they are sent before the commit."""
        file, descriptor = self._writer()
        start = self.random.randrange(self.profile.span // 2)
        end = min(start + self.random.randint(2, 4) * PART, self.profile.span)
        for offset in range(start, end, PART):
            if file.handles:
                self.write((file, descriptor), offset, PART)

    def truncate(self):
        file, descriptor = self._writer()
        self._note("ftruncate", descriptor, size := self._offset(len(file.now.data)))
        self.call_on_file(self.side, file, lambda: os.ftruncate(descriptor, size),
                          file.now.resized(size))

    def allocate(self):
        file, descriptor = self._writer()
        mode = self.random.choice([0, PUNCH_HOLE | KEEP_SIZE, ZERO_RANGE, ZERO_RANGE | KEEP_SIZE])
        size = len(file.now.data)
        offset, length = self._offset(size), len(self._data())
        after = file.now.written(offset, bytes(length)) if mode else file.now
        self._note("fallocate", descriptor, mode, offset, length)
        self.call_on_file(self.side, file, lambda: fallocate(descriptor, mode, offset, length),
                          after.resized(size if mode & KEEP_SIZE else max(size, offset + length)))

    def store(self):
        file, descriptor = self._handle(os.O_RDWR)
        if file.failed or not file.now.data:
            raise Unsuitable
        offset = self.random.randrange(len(file.now.data))
        data = self._data()[:min(len(file.now.data) - offset, 64 * KiB)]
        self._note("store", descriptor, offset, len(data))
        self.call_on_file(self.side, file, lambda: store_through_mapping(descriptor, data, offset),
                          file.now.written(offset, data))
        if file.handles and (file.stale or file.harmed):  # munmap cannot say that it has failed
            self.fsync((file, descriptor))

    # Several calls

    def write_file(self, path=None, length=None):
        path = path or self.random.choice([self._file_path, self._new_path])()
        if handle := self.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self.write(handle, 0, length or self._offset(0) + 1)
            if handle[0].handles:
                self.close(handle)

    def write_large_file(self):
        self.write_file(length=self.random.randint(PART + 1, self.profile.span))

    def race(self):
        if handle := self.open(self._file_path(), os.O_RDWR | os.O_CREAT):
            self.write(handle)
            owner = self.side
            with contextlib.suppress(Unsuitable):
                self.overtake(handle)
            self.side = owner
            if handle[0].handles:
                self.close(handle)

    def overtake(self, handle=None):
        """Replace an open file from another mount, often by one of its size, and read it."""
        owner, (file, descriptor) = self.side, handle or self._handle()
        if not file.has_name or not file.handles:
            raise Unsuitable
        self.side = self.random.choice([side for side in self.sides if side is not owner])
        self.write_file(file.key, self.random.choice([len((file.base or file.now).data), None]))
        self.side = owner
        if file.handles and not file.handles[descriptor] & os.O_WRONLY:
            self.read((file, descriptor), whole=True)

    def read_file(self, path=None):
        if handle := self.open(path or self._file_path(), os.O_RDONLY):
            self.read(handle, whole=True)
            if handle[0].handles:
                self.close(handle)

    def subprocess(self):
        """Run a child that inherits the files open on every mount. Its exit must commit none of
        them."""
        descriptors = [each for side in self.sides for file in side.files for each in file.handles]
        self._note("subprocess ->")
        subprocess.run(["true"], pass_fds=descriptors[::2], check=True)
        self.seen["subprocesses"] += any(file.touched for file in self.side.files)
        self.check_bucket({})

    def _idle_file(self):
        """A stored file that has bytes, and that no mount has open or is in doubt about."""
        path = self._file_path()
        entry = self.objects.get(path)
        if (not entry or not stat.S_ISREG(entry.mode) or not entry.data
                or any(file.key == path for side in self.sides for file in side.files)
                or self._is_contested(self.side, path)):
            raise Unsuitable
        return path, entry

    def kill_writer(self):
        """Kill a program while it rewrites a file. Partial text replaces the old file; partial
        binary data must not."""
        (path, old), is_text = self._idle_file(), self.random.random() < 0.3
        new = replace(old, data=b"step 1\n" if is_text else b"\0" + self._data())
        file = File(path, old, new)
        self._note("kill a writer of", path, len(new.data), "->")
        with self.side.faults.paused():
            result = subprocess.run([*python(KILLED_WRITER), self._at(path)], input=new.data)
            assert result.returncode == -signal.SIGKILL
            writers = sum(flags & os.O_ACCMODE > 0 for file in self.side.files
                          for flags in file.handles.values())
            wait_until(lambda: self.side.mounted.status()["writers"] == writers, "its release")
        self.check_bucket({path: [new]} if is_text else {})
        self.check_kept(self.side, file, [Progress(new, new)], old)

    def outage(self):
        """A commit outlasts `timeout`. The file is there all the same, and is stored afterwards."""
        (path, old), data = self._idle_file(), self._data()[:MiB]
        flags = self.random.choice([os.O_TRUNC, os.O_APPEND])
        new = replace(old, data=old.data * (flags == os.O_APPEND) + data)
        self._note("outage", path, f"{flags:#o}", len(data), "->")
        with self.side.faults.paused():
            descriptor = os.open(self._at(path), os.O_WRONLY | flags)
            write_all(descriptor, data, 0)
            with self.side.faults.outage():
                assert attempt(lambda: os.close(descriptor))[1] == errno.EIO
                assert self._at(path).stat().st_size == len(new.data)
                self.check_bucket({})
            run(self.side.mounted.program, "sync", self._at(path), check=False)
        self.check_bucket({path: [new]})
        self.seen["outages"] += 1

    def remount(self):
        while self.side.files:
            self.close()
        status = self.side.mounted.status()
        self.seen["bytes spilled"] += status["spill_write_bytes"]
        self.seen["bytes by token"] += status["rdma_get_bytes"] + status["rdma_put_bytes"]
        self._note("remount ->")
        with self.side.faults.paused():
            self.side.mounted.remount()
        self.check_bucket({})
