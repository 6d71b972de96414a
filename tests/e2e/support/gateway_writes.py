"""Every way to write to the gateway, and a gateway whose disk can fail at any system call."""

import contextlib
import http.client
import os
import shutil
import signal
import struct
from collections import namedtuple
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import Bucket, Gateway, MiB
from harness.daemon import PATIENCE
from harness.environment import build_directory
from support.raw_s3 import Reply, b64, crc32, private, sign
from support.rdma_peers import SHARED_MEMORY, SIZE, Window

LIBRARY = "tests/harness/disk-faults/libdisk-faults.so"
KILL, NEVER = 0, 2**31 - 1
OLD, NEW = b"old" * 1000, b"newer" * 1000
AT_START = {"x-s3rdma-part-offset": "0"}

Call = namedtuple("Call", "name error path to")


class Disk:
    """Controls tests/harness/disk-faults in a gateway, and sets up and reads its state."""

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
        """The system calls that the gateway has made since plan() was last called."""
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
        """Send a request. All use one connection, since each costs a thread, which is slow to start
        under sanitizers."""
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
                                   reply.headers["x-amz-meta-age"], reply.headers["content-type"],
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


# Each of these functions prepares the bucket for one way to write, and returns the arguments of
# the request that does the writing.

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


def copy_in_place(disk):
    disk.put("k")
    return "PUT", "k", {"x-amz-copy-source": "bucket/k", "x-amz-metadata-directive": "REPLACE",
                        "x-amz-meta-age": "new"}


def rename(disk):
    disk.put("a/source")
    return "PUT", "b/k?renameObject", {"x-amz-rename-source": "a/source",
                                       "x-s3rdma-content-type": "text/x-new"}


def rename_tree(disk):
    disk.put("a/k")
    disk.put("b/", b"")
    return "PUT", "b/?renameObject", {"x-amz-rename-source": "a/"}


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
    """Both parts claim offset 0. Only the first is written in place, so the completion must copy
    the second."""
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
    create_bucket, delete_bucket, copy_in_place, rename, rename_tree])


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
        """Assert that the bucket is unchanged, ETags included, or else in the state `new`. Return
        the state."""
        seen, _ = state = self.disk.state()
        if self.request[1:2] == ("?delete",):  # each key is a change of its own
            assert all(self.before[0][name] == value for name, value in seen.items())
        else:
            assert state == self.before or seen == new
        return seen
