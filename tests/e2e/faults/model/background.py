"""The model for commit=background. `objects` is what the bucket will hold once the queue is empty.
The mount is held to that at every call, and the bucket whenever a call has waited for it."""

import contextlib
import errno
import os
import signal
import tempfile
import threading
import time
from pathlib import Path

from harness import Gateway, run

from .checker import attempt
from .game import Unsuitable
from .reference import Entry, is_within, parent
from .steps import Player, write_all

WRITES = "put", "copy", "rename", "complete", "delete", "delete_many"
PROBE = ".s3rdmafs-probe-"
DEATHS = errno.ENOTCONN, errno.ECONNABORTED
# Steps that leave no file open, and that do not wait for the store while files are small.
QUEUED = {"write_file": 6, "patch": 3, "copy": 2, "rename": 10, "unlink": 2, "mkdir": 2, "rmdir": 1,
          "symlink": 1, "chmod": 2, "truncate_by_path": 1}
# These are sent as a copy or a delete. Where the store ignores the conditions of those, the gate
# would hold one between the mount's check and the store, which is the race that the manual admits.
COPIES_AND_DELETES = "rename", "unlink", "rmdir", "chmod"


class Gate:
    """A fault that can keep writes waiting, so that the queue grows. It hands each request on to
    `faults`. No write waits for more than `patience` seconds, unless that is None."""

    def __init__(self, faults, patience):
        self._faults, self._patience = faults, patience
        self._changed, self._is_open = threading.Condition(), True
        self._inside, self._verdict = 0, None

    def set(self, is_open):
        with self._changed:
            self._is_open = is_open
            self._changed.notify_all()

    def clear(self, lands):
        """End the requests of a dead mount. `lands` says of each whether it reaches the store."""
        with self._changed:
            self._verdict = lands
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._inside)
            self._verdict = None

    def __call__(self, exchange):
        if PROBE in exchange.seen.key:
            exchange.relay()
            return
        if exchange.seen.op not in WRITES:
            self._faults(exchange)
            return
        with self._changed:
            self._inside += 1
            self._changed.wait_for(lambda: self._is_open or self._verdict, self._patience)
            lands = not self._verdict or self._verdict()
        try:
            (self._faults if lands else type(exchange).reset)(exchange)
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()


class BackgroundPlayer(Player):
    """Plays on one side, which is behind `gate`. `rival` is an ordinary mount of the bucket."""

    def __init__(self, bucket, side, gate, rival, profile, seed):
        super().__init__(bucket, [side], profile, seed)
        self.gate, self.rival = gate, rival
        self._unchecked = set()  # keys whose last change has not been seen in the bucket
        self._stored = {}  # the bucket, when the queue was last known to be empty
        self._holds, self._is_doomed = False, False

    @contextlib.contextmanager
    def playing(self):
        with super().playing():
            try:
                yield self
            finally:
                self.gate.set(True)

    def finish(self):
        self._close_all()
        self.sync("")
        super().finish()

    @contextlib.contextmanager
    def _waiting(self):
        self.gate.set(True)
        yield
        self.gate.set(not self._holds)

    def _wait_for(self, path):
        """Return the errno of an fsync of that directory."""
        descriptor = os.open(self._at(path), os.O_RDONLY)
        try:
            with self._waiting():
                return attempt(lambda: os.fsync(descriptor))[1]
        finally:
            os.close(descriptor)

    def _is_certain(self, key, states):
        directory = parent(key.rstrip("/"))
        may_add_marker = directory and f"{directory}/" not in self.objects
        return not may_add_marker and all(
            isinstance(state, Entry | None) and state == states[0] for state in states)

    def _observe(self, allowed):
        """Wait for the bucket only if the call may have had more than one effect."""
        if not all(self._is_certain(*each) for each in allowed.items()):
            assert not self._wait_for("")
            return self._observe_all(allowed)
        changed = {key for key, states in allowed.items() if states[0] != self.objects.get(key)}
        for key, states in allowed.items():
            self._unchecked.add(key)
            self._etags.pop(key, None)
            self.objects.pop(key, None)
            if states[0]:
                self.objects[key] = states[0]
        return changed

    def _observe_all(self, allowed):
        """Return the keys that the last call has changed. A new ETag is no sign of that if the key
        had an earlier change in the queue."""
        queued = {key: [self.objects.get(key)] for key in self._unchecked}
        changed = super()._observe(queued | allowed)
        self._unchecked.clear()
        self._stored = dict(self.objects)
        return {key for key in changed if key in allowed
                and queued.get(key) != [self.objects.get(key)]}

    def stored_keys(self):
        """A mount that is killed during a probe leaves its scratch key behind."""
        return [key for key in super().stored_keys() if PROBE not in key]

    def _expect_stored(self, key):
        expected = self.objects.get(key)
        assert self._fetch(key) == expected, f'"{key}" should be {expected}'

    def _close_all(self):
        while self.side.files:
            self.close()

    # Waiting

    def hold(self):
        """Start or stop keeping writes from the store."""
        self._holds = self.random.random() < 0.7
        self._note("hold ->", self._holds)
        self.gate.set(not self._holds)

    def fsync(self, handle=None):
        file, _ = handle = handle or self._writer()
        with self._waiting():
            super().fsync(handle)
        if file.key and not file.failed:
            self._expect_stored(file.key)

    def sync(self, path=None):
        if path is None:
            path = self.random.choice([each for each, entry in sorted(self.view(self.side).items())
                                       if entry.is_dir])
        self._note("fsync of the directory", path or ".", "->")
        assert not self._wait_for(path)
        if not path:
            self._observe_all({})
            assert self.stored_keys() == sorted(self.objects)
        for key in sorted(key for key in self._unchecked if is_within(key, path) and key != path):
            self._expect_stored(key)

    def remount(self):
        with self._waiting():
            super().remount()
        self._observe_all({})

    # Changes

    def patch(self):
        if handle := self.open(self._file_path(), os.O_RDWR):
            self.write(handle)
            if handle[0].handles:
                self.close(handle)

    def copy(self):
        def call():
            with open(self._at(source), "rb") as reader:
                while os.copy_file_range(reader.fileno(), descriptor, 1 << 30):
                    pass

        (source, entry), path = self._idle_file(), self._new_path()
        if path == source or self.side.file_at(path):
            raise Unsuitable
        if handle := self.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            file, descriptor = handle
            self._note("copy", source, descriptor)
            self.call_on_file(self.side, file, call, file.now.written(0, entry.data))
            self.close(handle)

    # Kills

    def _restart(self):
        """What was open is lost. A write that was on its way may still arrive."""
        self.side.mounted.kill()
        for file in list(self.side.files):
            for descriptor in list(file.handles):
                with contextlib.suppress(OSError):
                    self.side.close(file, descriptor)
        self.gate.clear(lambda: self.random.random() < 0.5)
        with self.side.faults.paused():
            self.side.mounted.start()
        self.seen["kills"] += 1
        self.seen["changes replayed"] += self.side.mounted.status()["queued_changes"]

    def crash(self):
        self._note("kill -9 ->")
        if self.random.random() < 0.5:  # in the midst of sending
            self.gate.set(True)
            time.sleep(self.random.uniform(0, 0.08))
        self._restart()
        self.gate.set(not self._holds)
        self.look()

    def crash_in_a_call(self):
        self._close_all()
        self._is_doomed = True
        try:
            self.random.choice([self.rename, self.rename, self.chmod, self.unlink, self.mkdir])()
        finally:
            self._is_doomed = False
        self.look()

    def _call(self, side, call):
        if not self._is_doomed:
            return super()._call(side, call)
        killer = threading.Timer(self.random.uniform(0, 0.01), os.kill,
                                 [side.mounted.pid, signal.SIGKILL])
        killer.start()
        result, error, _ = super()._call(side, call)
        killer.join()
        self.history[-1] += ", and kill -9"
        self._restart()
        return (None, errno.EIO, True) if error in DEATHS else (result, error, False)

    # Changes that fail after their calls have returned

    def _queue_changes(self, without=()):
        """Leave some changes in the queue, of which the store has seen none."""
        self._close_all()
        self._holds = True
        self.sync("")
        self.play(self.random.randint(1, 12),
                  {step: weight for step, weight in QUEUED.items() if step not in without})
        if self.random.random() < 0.5:  # names of files may be scarce, as directories take them
            with contextlib.suppress(Unsuitable):
                self.write_file("spare")

    def lose(self):
        """The other mount writes a name before the queue is sent."""
        self._queue_changes(() if isinstance(self.bucket.server, Gateway) else COPIES_AND_DELETES)
        keys = [key for key in sorted(self._unchecked) if not key.endswith("/")
                and not any(other.startswith(f"{key}/") or key.startswith(f"{other}/")
                            for other in self._stored)
                and (parent(key) == "" or f"{parent(key)}/" in self._stored)]
        if not keys:
            return
        key, data = self.random.choice(keys), self._data(50)
        self._note("the rival writes", key, "->")
        replaced = self._stored.get(key)
        if replaced and replaced.is_link:
            os.unlink(self.rival.path / key)
        descriptor = os.open(self.rival.path / key, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        write_all(descriptor, data, 0)
        os.close(descriptor)
        self._perhaps_crash()
        self._reckon(key, replaced)
        assert self.objects[key].data == data, "the winner was overwritten"
        run(self.side.mounted.program, "refresh", self._at(""))
        self.look()

    def be_refused(self):
        """The store refuses some of the queue. The mount then shows the bucket by itself."""
        self._queue_changes()
        self._perhaps_crash()  # first, as no later mount can report a refusal that this one has met
        self._note("refusals ->")
        with self.side.faults.refusing(0.5):
            self._reckon()
        self.look()

    def _perhaps_crash(self):
        if self.random.random() < 0.3:
            self._note("kill -9 ->")
            self._restart()

    def _reckon(self, rival_key=None, replaced=None):
        """Let the queue end, and go on from what the bucket then holds. The bytes of each file must
        be there or kept, unless they are those that the rival has `replaced`."""
        shown = dict(self.objects)
        error = self._wait_for("")
        self._etags.clear()
        self.objects.clear()
        for key in self.stored_keys():
            self._fetch(key)
        self._unchecked.clear()
        self.side.faults.take_written()
        kept = self._take_kept()
        self._note("the queue ends ->", errno.errorcode.get(error), self.objects, len(kept), "kept")
        safe = {entry.data for entry in [*self.objects.values(), replaced] if entry} | kept
        for key, entry in shown.items():
            assert not entry.data or entry.data in safe, f'"{key}", {entry}, is lost'
            # A call such as a truncation to the present size leaves nothing to store.
            was_stored = self.objects.get(key) == entry or (key, entry) == (rival_key, replaced)
            assert error or was_stored or key.endswith("/"), (
                f'"{key}", {entry}, was not stored, and nobody was told')

    def _take_kept(self):
        kept = set()
        for change in self.side.mounted.kept():
            with tempfile.NamedTemporaryFile() as copy:
                self.side.mounted.recover("--extract", "--replace", change["id"], copy.name)
                kept.add(Path(copy.name).read_bytes())
            self.seen[f"kept as {change['cause']}"] += 1
        if kept:
            self.side.mounted.recover("--discard", "--all")
        return kept
