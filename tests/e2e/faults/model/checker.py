"""Makes a call on a mount, and checks its result and the bucket against the reference model. Calls
are made one at a time. For each key, a call has a list of the states that it may leave. The bucket
shows which one it left, and the model goes on from there."""

import base64
import contextlib
import errno
import json
import math
import os
import re
import stat
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from .game import Game, Unsuitable
from .reference import IMPLIED, Entry, Refused, View, is_on_the_way, is_within, parent

# The errors that an injected refusal can explain. EFAULT is how a mapped file reports one.
EXCUSED_ERRORS = {errno.EACCES, errno.EIO, errno.ESTALE, errno.EFAULT}


class Side:
    """A mount, the RandomFaults between it and the store, and its open files."""

    def __init__(self, name, mounted, faults):
        self.name, self.mounted, self.faults, self.files = name, mounted, faults, []
        self._early_commits, self._was_harmed = 0, False

    def file_at(self, path):
        return next((file for file in self.files if file.has_name and file.key == path), None)

    def learn_of_harm(self):
        """Whether an injected fault may have failed the last call. Faults in the call before count
        too, since the mount may have sent the request early, as a prefetch."""
        keys, earlier = self.faults.take_harmed(), self._was_harmed
        self._was_harmed = bool(keys)
        for file in self.files:
            file.harmed |= file.key in keys
        return earlier or bool(keys)

    def has_committed_early(self):
        """Whether the mount has logged an early commit since this was last asked."""
        known, self._early_commits = self._early_commits, self.mounted.log().count("mitting early")
        return self._early_commits > known

    def close(self, file, descriptor):
        del file.handles[descriptor]
        if not file.handles:
            self.files.remove(file)
        os.close(descriptor)

    def abandon(self, files):
        """Close these files and ignore errors. Each is synced first, so that no commit is left to
        the kernel's release, which comes at an unknown time."""
        for file in list(files):
            for descriptor in list(file.handles):
                with contextlib.suppress(OSError):
                    os.fsync(descriptor)
                with contextlib.suppress(OSError):
                    self.close(file, descriptor)


@dataclass
class Effect:
    """What a call on names does if it succeeds."""

    result: object = None  # the expected result, or a function that checks it
    objects: dict = field(default_factory=dict)  # by key, the states that it may leave
    moves: dict = field(default_factory=dict)  # new keys, by old key
    then: object = None  # takes the result, and brings the open files up to date


@dataclass
class Progress:
    """Matches an object that holds a file's bytes, as they were at some point in a call."""

    before: Entry
    after: Entry

    def __eq__(self, entry):
        return isinstance(entry, Entry) and is_on_the_way(entry.data, self.before.data,
                                                          self.after.data)


@dataclass
class Bytes:
    """Matches an object that holds these bytes, whatever its attributes."""

    data: bytes

    def __eq__(self, entry):
        return isinstance(entry, Entry) and entry.data == self.data

    def __repr__(self):
        return repr(Entry(0, self.data))


def attempt(call):
    """Return its result and its errno."""
    try:
        return call(), 0
    except OSError as error:
        return None, error.errno


def spell(result, error):
    return errno.errorcode[error] if error else f"{result!r:.80}"


class Checker(Game):
    def __init__(self, bucket, sides, weights, seed, part_size):
        super().__init__(bucket, sides, weights, seed)
        self.part_size = part_size
        self.objects, self._etags = {}, {}  # what the bucket holds, by key
        self._called_at = 0.0  # when the last call began

    def abandon(self):
        for side in self.sides:
            side.abandon(side.files)

    def view(self, side):
        return View(self.objects, side.files)

    def stored_keys(self):
        return self.bucket.keys()

    def call_on_names(self, side, paths, call, predict):
        """predict takes a View, and returns an Effect or raises Refused."""
        if any(self._is_contested(side, path) for path in paths):
            raise Unsuitable
        try:
            effect, expected = predict(self.view(side)), 0
        except Refused as refusal:
            effect, expected = Effect(), refusal.args[0]
        if any(self._would_clash(side, key) for key, states in effect.objects.items()
               if any(states)):
            raise Unsuitable
        files = [file for file in side.files
                 if file.has_name and any(is_within(file.key, path) for path in paths)]
        result, error, harmed = self._call(side, call)
        if error and error != expected:
            self._excuse(error, harmed, files, expected)
            self._check_failure(side, effect, files)
            return None
        assert error == expected, f"it should have given {spell(None, expected)}"
        if callable(effect.result):
            assert effect.result(result), f"the model has {self.view(side).get(paths[0])}"
        else:
            assert error or result == effect.result, f"the model has {effect.result}"
        for file in files:
            # An open file whose object the call removed may have failed to fetch that object's
            # bytes first.
            file.harmed |= harmed
        if effect.then:
            effect.then(result)
        self.check_bucket(effect.objects, files)
        return result

    def call_on_file(self, side, file, call, after=None):
        """Make a call, such as a write, that commits nothing unless the mount runs out of space.
        Return its result, or None if it failed."""
        before = file.now
        result, error, harmed = self._call(side, call)
        if file.failed:
            assert error or not after, "a file that has failed took a change"
            self.check_bucket({})
            return None
        if after:
            file.now, file.touched = after, True
            file.has_filled_parts |= len(after.data) > self.part_size
        stored = self._may_store(file, before)
        base = file.base
        if error:
            self._excuse(error, harmed, [file])
            if file.touched:
                self._find_out(side, file)
        elif stored and side.has_committed_early():
            self.seen["early commits"] += 1
        else:
            stored = []
        self.check_bucket({file.key: [self.objects.get(file.key), *stored]} if stored else {},
                          [file])
        if file.failed:
            self.check_kept(side, file, [Progress(before, file.now)], base)
        return result

    def commit(self, side, file, call):
        """fsync, or the close of a descriptor that can write."""
        _, error, harmed = self._call(side, call)
        if file.failed:
            assert error, "a file that had failed is now said to be stored"
            self.check_bucket({})
            return
        stored = self._may_store(file, file.now)
        if not stored and self._check_resolved(side, file, error, harmed):
            return
        states = [self.objects.get(file.key), *stored]
        if error:
            self._excuse(error, harmed, [file])
            self.seen["failed commits"] += 1
            if file.key and not stored and file.now.data != (file.base or IMPLIED).data:
                self.seen["lost races"] += 1
        elif file.key and file.now != file.base:
            assert stored, "it should have lost to the other writer"
            # For a stale file, it is not promised whose attributes the commit keeps.
            states = stored if file.stale else [file.now]
            self.seen["multipart commits"] += len(file.now.data) > self.part_size
        base, now = file.base, file.now
        self.check_bucket({file.key: states} if stored else {}, [file])
        if error:
            self.check_kept(side, file, [Progress(now, now)], base)
        file.failed, file.touched, file.is_new = bool(error), not file.key and file.touched, False

    def _check_resolved(self, side, file, error, harmed):
        """A commit that loses a race may succeed if no bytes are lost by that. Return whether it
        has. The file then goes on from the winner's version, which the model of logs covers."""
        held, old, new = self.objects.get(file.key), (file.base or IMPLIED).data, file.now.data
        if not held or not file.touched or not stat.S_ISREG(held.mode):
            return False
        states = [Bytes(held.data)] if new == held.data or not (old or new) else []
        if file.has_had_appender and new.startswith(old):
            states.append(Bytes(held.data + new[len(old):]))
        if not states or (error and not (harmed or file.harmed)):
            return False
        side.abandon([file] if file.handles else [])
        self.check_bucket({file.key: states + [held] * bool(error)})
        self.seen["resolved races"] += not error
        return True

    def check_bucket(self, allowed, own=()):
        """Each key in `allowed` must be in one of its listed states, and every other key unchanged.
        `own` are the open files that made the changes."""
        changed = self._observe(allowed)
        after = View(self.objects)
        for file in (file for side in self.sides for file in side.files if file.key):
            if file not in own:
                file.stale |= file.key in changed
            elif not file.stale or file.key in changed:
                file.is_new &= file.key not in changed
                file.base = self.objects.get(file.key)
                if file.stale and file.base:
                    file.now = replace(file.base, data=file.now.data)
            file.stale |= parent(file.key) not in after
        for side in self.sides:
            side.abandon(filter(self._may_follow, side.files))

    def _may_follow(self, file):
        """Whether the file may grow with another mount's append. The model of following covers
        that, so here it is closed."""
        held, base = self.objects.get(file.key), file.base
        is_clean = not file.failed and (not file.touched or file.now == base)
        return (held and base and file.stale and is_clean and len(held.data) > len(base.data)
                and held.data.startswith(base.data))

    def _observe(self, allowed):
        """Bring `objects` up to date. Return the keys that have changed."""
        before, changed = View(self.objects), set()
        for key in sorted(set(allowed).union(*(s.faults.take_written() for s in self.sides))):
            old, old_etag = self.objects.get(key), self._etags.get(key)
            states = allowed.get(key, [old])
            if not old and key.endswith("/") and key[:-1] in before:
                # A directory without a marker gets one before an entry is removed from it.
                states = [*states, IMPLIED]
            new = self._fetch(key)
            assert new in states, f'"{key}" was {old}, is {new}, and should be one of {states}'
            if (new, self._etags.get(key)) != (old, old_etag):
                changed.add(key)
        return changed

    def _call(self, side, call):
        self._called_at = time.time()
        result, error = attempt(call)
        self.history[-1] += f" -> {spell(result, error)}"
        return result, error, side.learn_of_harm()

    def _excuse(self, error, harmed, files, expected=0):
        """Fail unless something explains the error. A transient fault does not, as the mount must
        retry it."""
        if error in (errno.ESTALE, errno.EFAULT) and any(
                # An unlinked file cannot commit early to read back parts that it has uploaded.
                file.stale or (not file.key and file.has_filled_parts)
                for file in files):
            self.seen["stale calls"] += 1
            return
        assert error in EXCUSED_ERRORS and (harmed or any(file.harmed for file in files)), (
            f"it should have given {spell('success', expected)}")
        self.seen["failed calls"] += 1

    def _check_failure(self, side, effect, files):
        """Each key is old or new, and nothing that was being moved has lost both its names."""
        old = dict(self.objects)
        allowed = {key: [old.get(key), *states] for key, states in effect.objects.items()}
        if effect.objects or effect.then:
            for file in (file for file in files if file.touched):
                for key in {file.key, effect.moves.get(file.key, file.key)}:
                    allowed.setdefault(key, [old.get(key)]).append(Progress(file.now, file.now))
            side.abandon(files)
        self.check_bucket(allowed)
        for file in (file for file in files if file.touched and not file.handles):
            # A truncation by path may have been made before its commit failed.
            states = [Progress(state, state)
                      for state in [file.now, *effect.objects.get(file.key, [])] if state]
            self.check_kept(side, file, states, file.base, effect.moves.get(file.key))
        for source, target in effect.moves.items():
            moved = [state for state in allowed.get(target, [])[1:] if state]
            assert source in self.objects or source not in old or (
                self.objects.get(target) in moved), f'"{source}" has neither name'

    def check_kept(self, side, file, accepted, old_base, new_key=None):
        """A failed file is in the bucket or in `recover`'s list, in one of the accepted states.
        A failed rename of its directory may have moved it to `new_key`."""
        # Each key that the file may have, with the time from which a change under it is the file's.
        since = {new_key: self._called_at, file.key: file.named_at}
        if not file.key or any(self.objects.get(key) in accepted for key in since):
            return
        bases = [(base or IMPLIED).data for base in (old_base, file.base)]
        changes = [change for change in side.mounted.kept()
                   if change["time"] >= since.get(change["key"], math.inf)]
        if not changes:  # a change of size alone leaves no bytes to keep
            assert any(base.startswith(state.before.data.rstrip(b"\0"))
                       for base in bases for state in accepted), "its changes were not kept"
            return
        place, name = Path(side.mounted.status()["kept_dir"]), f"{changes[-1]['id']}.txt"
        [note] = [*place.glob(f"s3rdmafs-unsaved-*/{name}"), *place.glob(f"s3rdmafs-v*/*/{name}")]
        data = note.with_suffix(".data").read_bytes()
        guess = file.has_filled_parts and file.now.data
        pieces = re.findall(r"^(kept|unchanged|zeros|uploaded|lost) (\d+) (\d+)", note.read_text(),
                            re.MULTILINE)

        def rebuild(base):
            sources = {"kept": data, "zeros": data, "unchanged": base, "uploaded": guess or b""}
            return b"".join(sources[kind][int(start):int(start) + int(length)]
                            for kind, start, length in pieces)

        assert not changes[-1]["bytes"]["lost"], f"{note} has lost bytes"
        assert any(replace(file.now, data=rebuild(base)) in accepted for base in bases), (
            f"{note} is wrong")
        self.seen[f"kept as {changes[-1]['cause']}"] += 1
        side.mounted.recover("--discard", changes[-1]["id"])

    def _find_out(self, side, file):
        """After a failed call, which may have done some of its work, use fsync to learn whether the
        whole file has failed."""
        file.failed = bool(attempt(lambda: os.fsync(next(iter(file.handles))))[1])
        if not file.failed:
            side.abandon([file])

    def _may_store(self, file, before):
        """The states that a commit may put in the bucket. There are none if it would overwrite
        another writer's work."""
        held = self.objects.get(file.key)
        if not file.key or not file.touched or (held and not self._is_base(file)):
            return []
        return [Progress(before, file.now)]

    def _is_base(self, file):
        held = self.objects.get(file.key)
        return bool(held and file.base) and held.data == file.base.data

    def _is_contested(self, side, path):
        """Whether the model cannot tell if a stale file still has this name. That depends on the
        lookups made, and on whether the store gives equal bytes equal ETags."""
        def is_in_doubt(file):
            holds_directory = file.has_writer and "/" in file.key
            return holds_directory or (not file.failed and (file.touched or self._is_base(file)))

        return any(file.key and file.stale and is_in_doubt(file)
                   and (not path or is_within(file.key, path.partition("/")[0]))
                   for file in side.files)

    def _would_clash(self, side, key):
        """Whether a commit could then put a file beside a directory, which stores differ on."""
        return any(file.key and (other is not side or file.stale)
                   and (key.startswith(f"{file.key}/") or file.key.startswith(f"{key}/"))
                   for other in self.sides for file in other.files)

    def _fetch(self, key):
        old, old_etag = self.objects.pop(key, None), self._etags.pop(key, None)
        if not (head := self.bucket.head(key)):
            return None
        meta = {name.lower(): value for name, value in head["Metadata"].items()}
        xattrs = json.loads(unquote(meta.get("xattr", "{}")))
        data = (old.data if head["ETag"] == old_etag
                else self.bucket.get(key) if head["ContentLength"] else b"")
        self._etags[key], self.objects[key] = head["ETag"], Entry(
            int(meta["mode"], 8) if "mode" in meta else stat.S_IFDIR * key.endswith("/"), data,
            frozenset((name, base64.b64decode(value)) for name, value in xattrs.items()))
        return self.objects[key]
