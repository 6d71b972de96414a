"""Each way to write, with the gateway killed or its disk full at each call that changes a file."""

import contextlib
import errno
import http.client
import itertools
import os
import shutil
import signal
import struct
from collections import namedtuple
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import Bucket, Gateway, MiB, program, run
from harness.daemon import PATIENCE, DaemonError
from harness.environment import build_directory
from test_gateway_client import Reply, b64, crc32, private, sign
from test_gateway_ucx import SHARED_MEMORY, SIZE, Window

LIBRARY = "tests/harness/disk-faults/libdisk-faults.so"
KILL, NEVER = 0, 2**31 - 1
OLD, NEW = b"old" * 1000, b"newer" * 1000
FULL, UNSURE = (507, "InsufficientStorage"), (500, "InternalError")
AT_START = {"x-s3rdma-part-offset": "0"}

Call = namedtuple("Call", "name error path to")


class Disk:
    """Controls tests/harness/disk-faults in a gateway, and builds and reads the state of its root."""

    def __init__(self, server, directory):
        self.server, self.bucket = server, Bucket(server, "bucket")
        self.connection = http.client.HTTPConnection(server.host, server.port, PATIENCE)
        self._plan, self._trace = directory / "plan", directory / "trace"
        self._plan.touch()
        self.plan()
        server.env.update(
            LD_PRELOAD=str(build_directory(False) / LIBRARY),
            ASAN_OPTIONS=f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
            DISK_FAULTS_ROOT=str(server.root.resolve()), DISK_FAULTS_PLAN=str(self._plan),
            DISK_FAULTS_TRACE=str(self._trace))

    def plan(self, nth=NEVER, error=KILL):
        with self._plan.open("r+b") as file:
            file.write(struct.pack("ii", nth, error))
        self._trace.write_bytes(b"")

    def calls(self):
        """Those since the last plan."""
        lines = (line.split("\t") for line in self._trace.read_text().splitlines())
        return [Call(name, int(error), Path(path), Path(to)) for name, error, path, to in lines]

    def reset(self):
        for path in [*self.server.root.glob("[!.]*"), *private(self.server, "uploads")]:
            shutil.rmtree(path)
        (self.server.root / self.bucket.name).mkdir()

    def start(self):
        self.connection.close()
        self.server.start()

    def call(self, method, rest="", headers=None, body=None, base="/bucket/"):
        """On one connection, since a sanitized thread is slow to start."""
        target = base + rest
        self.connection.request(method, target, body, sign(self.server, method, target, headers))
        reply = self.connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())

    def ask(self, method, rest="", headers=None, body=None):
        reply = self.call(method, rest, headers, body)
        assert reply.status < 300, reply.body
        return reply

    def put(self, key, data=OLD):
        self.ask("PUT", key, described(data, "old"), data)

    def upload(self, key, *parts, headers=None):
        """Gives the upload's target, and the document that would complete it."""
        reply = self.ask("POST", f"{key}?uploads", {"x-amz-meta-age": "joined"})
        target, listed = f"{key}?uploadId={reply.text('UploadId')}", ""
        for number, data in enumerate(parts, 1):
            etag = self.ask("PUT", f"{target}&partNumber={number}", headers, data).headers["ETag"]
            listed += f"<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"
        return target, f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>"

    def state(self):
        """All that clients can see, as a dict; and beside it the ETags, which vary by the run."""
        seen, etags = {}, {}
        if not texts(self.call("GET", base="/"), "Name"):
            return seen, etags
        seen["bucket"] = True
        for key in texts(self.ask("GET", "?list-type=2"), "Key"):
            reply = self.ask("GET", key, {"x-amz-checksum-mode": "ENABLED"})
            seen["object", key] = (len(reply.body), crc32(reply.body),
                                   reply.headers["x-amz-meta-age"],
                                   reply.headers["x-amz-checksum-crc32"])
            etags[key] = reply.headers["ETag"]
        prefixes = texts(self.ask("GET", "?list-type=2&delimiter=%2F"), "CommonPrefixes/{*}Prefix")
        assert set(prefixes) == {key.split("/")[0] + "/" for key in etags if "/" in key}
        uploads = self.ask("GET", "?uploads")
        for key, upload in zip(texts(uploads, "Key"), texts(uploads, "UploadId")):
            parts = self.ask("GET", f"{key}?uploadId={upload}")
            seen["upload", key] = texts(parts, "Size")
            etags["upload", key] = texts(parts, "ETag")
        return seen, etags

    def litter(self, seen):
        """The files and directories that nothing in this state accounts for."""
        root = self.server.root
        needed = {root / self.bucket.name} if seen else set()
        for kind, key in seen.keys() - {"bucket"}:
            if kind == "object":
                path = root / self.bucket.name / key
                needed |= {path, *path.parents}
        uploads = private(self.server, "uploads")
        listed = sum(name[0] == "upload" for name in seen)
        return [*(set(root.glob("[!.]*/**/*")) - needed), *private(self.server, "tmp"),
                *(uploads if len(uploads) != listed else [])]


def texts(reply, element):
    document = ElementTree.fromstring(reply.body)
    return [found.text for found in document.iterfind(f".//{{*}}{element}")]


def described(data, age="new"):
    return {"x-amz-meta-age": age, "x-amz-checksum-crc32": b64(crc32(data))}


# Each prepares the bucket, and gives the arguments of the request to be tried.

def put_new(disk):
    return "PUT", "a/b/k", described(NEW), NEW


def put_over(disk):
    disk.put("a/k")
    return "PUT", "a/k", described(NEW), NEW


def token_put_new(disk):
    return "PUT", "k", {**described(NEW), **disk.token}


def token_put_over(disk):
    disk.put("k")
    return token_put_new(disk)


def marker_new(disk):
    return "PUT", "a/", described(b""), b""


def marker_over(disk):
    disk.put("a/", b"")
    return marker_new(disk)


def copy(disk):
    disk.put("source")
    return "PUT", "k", {"x-amz-copy-source": "bucket/source"}


def copy_onto_itself(disk):
    disk.put("k")
    return "PUT", "k", {"x-amz-copy-source": "bucket/k", "x-amz-metadata-directive": "REPLACE",
                        "x-amz-meta-age": "new", "x-amz-checksum-algorithm": "SHA1"}


def create_upload(disk):
    return "POST", "k?uploads"


def part_over(disk):
    return "PUT", f"{disk.upload('k', OLD)[0]}&partNumber=1", {}, NEW


def token_part(disk):
    return "PUT", f"{disk.upload('k')[0]}&partNumber=1", disk.token


def placed_part(disk):
    return "PUT", f"{disk.upload('k', OLD)[0]}&partNumber=1", AT_START, NEW


def copy_part(disk):
    disk.put("source")
    return "PUT", f"{disk.upload('k')[0]}&partNumber=1", {"x-amz-copy-source": "bucket/source"}


def complete(disk):
    disk.put("k")
    target, document = disk.upload("k", NEW)
    return "POST", target, {}, document


def complete_in_place(disk):
    """Only the first part gets its place, so the second is copied in."""
    target, document = disk.upload("k", bytes(5 * MiB), NEW, headers=AT_START)
    return "POST", target, {}, document


def abort(disk):
    return "DELETE", disk.upload("k", OLD)[0]


def delete(disk):
    disk.put("a/b/k")
    return "DELETE", "a/b/k"


def delete_marker(disk):
    disk.put("a/b/", b"")
    return "DELETE", "a/b/"


def delete_marker_over_keys(disk):
    disk.put("a/", b"")
    disk.put("a/k")
    return "DELETE", "a/"


def delete_many(disk):
    disk.put("a/k")
    disk.put("b/k")
    keys = "<Object><Key>a/k</Key></Object><Object><Key>b/k</Key></Object>"
    return "POST", "?delete", {}, f"<Delete>{keys}</Delete>"


def create_bucket(disk):
    (disk.server.root / disk.bucket.name).rmdir()
    return ("PUT",)


def delete_bucket(disk):
    disk.upload("k", OLD)
    return ("DELETE",)


each_write = pytest.mark.parametrize("prepare", [
    put_new, put_over, token_put_new, token_put_over, marker_new, marker_over, copy,
    copy_onto_itself, create_upload, part_over, token_part, placed_part, copy_part, complete,
    complete_in_place, abort, delete, delete_marker, delete_marker_over_keys, delete_many,
    create_bucket, delete_bucket])


@contextlib.contextmanager
def disk_in(directory):
    disk = Disk(Gateway(directory), directory)
    with Window(directory / "window", SHARED_MEMORY, {}) as window:
        window.load(NEW.ljust(SIZE))
        disk.token = window.token(len(NEW))
        try:
            yield disk
            disk.server.stop()
        finally:
            disk.connection.close()
            disk.server.kill()


@pytest.fixture(scope="module")
def shared_disk(tmp_path_factory):
    with disk_in(tmp_path_factory.mktemp("crash")) as disk:
        yield disk


@pytest.fixture
def disk(shared_disk):
    shared_disk.plan()
    if not shared_disk.server.running:
        shared_disk.server.kill()
        shared_disk.start()
    yield shared_disk
    shared_disk.server.check()


class Trial:
    """A request that is ready to go, and the state before it."""

    def __init__(self, disk, prepare):
        disk.plan()
        disk.reset()
        self.disk, self.request = disk, prepare(disk)
        self.before = disk.state()

    def send(self, nth=NEVER, error=KILL):
        self.disk.plan(nth, error)
        return self.disk.call(*self.request)

    def crash(self, nth):
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            self.send(nth)
        self.disk.server.expect_exit(-signal.SIGKILL)

    def expect_old_or_new(self, new):
        """Gives the state, which is the old one to its ETags, or else the new one."""
        seen, _ = state = self.disk.state()
        if self.request[1:2] == ("?delete",):  # each key is a change of its own
            assert all(self.before[0][name] == value for name, value in seen.items())
        else:
            assert state == self.before or seen == new
        return seen


def rehearse(disk, prepare):
    """Gives the calls that the request makes when nothing goes wrong, and the state after it."""
    trial = Trial(disk, prepare)
    assert trial.send().status < 300
    calls, state = disk.calls(), disk.state()
    assert calls and state[0] != trial.before[0] and disk.litter(state[0]) == []
    return calls, state


def restart(disk):
    disk.server.kill()
    disk.plan()
    disk.start()


@each_write
def test_killed_at_each_call(disk, prepare):
    calls, acknowledged = rehearse(disk, prepare)
    restart(disk)
    assert disk.state() == acknowledged
    for nth, fatal in enumerate(calls, 1):
        print("killed before", nth, fatal)
        trial = Trial(disk, prepare)
        trial.crash(nth)
        restart(disk)
        assert disk.litter(trial.expect_old_or_new(acknowledged[0])) == []


@pytest.mark.parametrize("prepare", [marker_new, complete])
def test_killed_again_at_each_call_of_the_recovery(disk, prepare):
    """Each start gets one call further than the last, so what it finds is ever different."""
    calls, (new, _) = rehearse(disk, prepare)
    trial = Trial(disk, prepare)
    trial.crash(nth_after(calls, "renameat2"))
    for nth in itertools.count(1):
        disk.plan(nth)
        try:
            disk.start()
            break
        except DaemonError as problem:
            assert f"did not start: status {-signal.SIGKILL}" in str(problem)
    disk.plan()
    assert nth > 1 and disk.litter(trial.expect_old_or_new(new)) == []


@each_write
def test_the_disk_fills_at_each_call(disk, prepare):
    calls, (new, _) = rehearse(disk, prepare)
    errors = itertools.cycle([errno.ENOSPC, errno.EDQUOT])
    for (nth, refused), error in zip(enumerate(calls, 1), errors):
        print("full from", nth, refused)
        trial = Trial(disk, prepare)
        reply = trial.send(nth, error)
        completes = prepare in (complete, complete_in_place)
        if refused.name == "unlinkat" or completes and reply.status == 500:
            restart(disk)  # which removes what could not be, or was not yet safe to remove
        seen = trial.expect_old_or_new(new)  # so reads go on
        if reply.status < 300 and b"<Error>" not in reply.body:
            assert seen == new
        elif reply.status < 300:
            assert set(texts(reply, "Code")) <= {FULL[1], UNSURE[1]}
        elif seen == new:  # only the sync of a change that others may have seen
            assert reply.error == UNSURE and "may not be on disk" in reply.text("Message")
        else:
            assert reply.error == FULL and os.strerror(error) in reply.text("Message")
        assert disk.litter(seen) == []


def nth_after(calls, name):
    return [each.name for each in calls].index(name) + 2


def test_a_completion_that_was_killed_is_repeated_in_place(disk):
    """By then the assembly has the record of an object, and the mode of the one to be replaced."""
    def prepare(disk):
        disk.put("k")
        path.chmod(0o700)
        target, document = disk.upload("k", NEW, headers=AT_START)
        return "POST", target, {}, document

    path = disk.server.root / "bucket/k"
    calls, _ = rehearse(disk, prepare)
    trial = Trial(disk, prepare)
    (upload,) = private(disk.server, "uploads")
    fresh = (upload / "assembly").stat()
    trial.crash(nth_after(calls, "fchmod"))
    restart(disk)
    disk.ask("DELETE", "k")
    assert trial.send().status == 200 and disk.ask("GET", "k").body == NEW
    assert (path.stat().st_ino, path.stat().st_mode) == (fresh.st_ino, fresh.st_mode)


@pytest.mark.parametrize("prepare", [complete, complete_in_place])
def test_a_completion_whose_last_sync_failed_can_be_repeated(disk, prepare):
    calls, (new, _) = rehearse(disk, prepare)
    trial = Trial(disk, prepare)
    _, target, _, document = trial.request
    assert trial.send(nth_after(calls, "renameat2"), errno.EIO).error == UNSURE
    assert trial.send(1, errno.EIO).error == UNSURE
    disk.plan()
    other = document.replace("<ETag>", "<ETag>0")
    assert disk.call("POST", target, {}, other).error == (400, "InvalidPart")
    reply = disk.ask("POST", target, {"If-None-Match": "*"}, document)
    assert disk.calls()[0][:3] == ("fsync", 0, disk.server.root.resolve() / "bucket")
    assert disk.state() == (new, {"k": reply.text("ETag")}) and disk.litter(new) == []


def is_durable(calls, temps):
    """No name may reach the disk before what it names, and no reply may leave before either."""
    unsynced, ended = set(), set()
    for name, error, path, to in calls:
        if error or name == "unlinkat" and ended & {path, path.parent}:
            continue  # without its record, the rest of an upload counts for nothing
        if name == "fsync":
            unsynced.discard(path)
        elif name == "renameat2":
            if any(each.is_relative_to(path) for each in unsynced):
                return False
            unsynced.add(to.parent)
        elif name == "unlinkat":
            if path.name == "upload":
                if unsynced - {temps}:  # it would go before the object that it became is safe
                    return False
                ended.add(path.parent)
            unsynced = unsynced - {path} | {path.parent}
        elif name == "mkdirat":
            unsynced.add(path.parent)
        else:
            unsynced |= {path, path.parent} if name == "openat64" else {path}
    return unsynced <= {temps}


@each_write
def test_all_is_synced_in_order_before_the_reply(disk, prepare):
    temps = disk.server.root.resolve() / ".s3rdma/v1/tmp"
    calls, _ = rehearse(disk, prepare)
    assert is_durable(calls, temps)
    for sync in {each for each in calls if each.name == "fsync"}:
        assert not is_durable([each for each in calls if each != sync], temps), f"{sync} is idle"


def test_the_names_of_parts_are_synced_before_a_gap_is_filled(disk):
    first, second, *_ = rehearse(disk, complete_in_place)[0]
    assert (first.name, first.path / "assembly") == ("fsync", second.path)


def test_the_library_sees_every_call_that_changes_a_file():
    def symbols(path, which):
        listing = run("nm", "--dynamic", "--format=just-symbols", which, path).stdout
        return {word.partition("@")[0].removesuffix("64") for word in listing.split()}

    changing = set("""
        chmod chown copy_file_range creat fallocate fchmod fchmodat fchown fchownat fdatasync fopen
        fremovexattr fsetxattr fsync ftruncate futimens lchown link linkat lsetxattr mkdir mkdirat
        mknod mknodat mkostemp mkstemp openat posix_fallocate pwrite pwritev remove removexattr
        rename renameat renameat2 rmdir sendfile setxattr splice symlink symlinkat syncfs truncate
        unlink unlinkat utimensat write writev""".split())
    # The lock checks of a sanitized build import calls that the gateway never makes.
    used = symbols(program("s3rdma-gateway", True), "--undefined-only") & changing
    assert used == symbols(build_directory(False) / LIBRARY, "--defined-only") & changing
