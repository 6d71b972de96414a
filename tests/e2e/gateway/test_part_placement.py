"""Parts with a header that gives their offset in the object. A true offset spares a copy at
completion, and a false one does no harm."""

import os

import pytest

from harness import MiB, wait_until
from support.raw_s3 import Upload, b64, call, connect, crc32, directory, sign

HINT = "x-s3rdma-part-offset"
A, B, TAIL = os.urandom(5 * MiB + 1), os.urandom(5 * MiB + 1), b"tail"
STEP = len(A)
OTHER = B[::-1]


class Hinted(Upload):
    def __init__(self, bucket):
        super().__init__(bucket)
        self.assembly = bucket.server.root / ".s3rdma/v1/uploads" / self.id / "assembly"
        self.inode = self.assembly.stat().st_ino

    def place(self, number, data, offset):
        assert self.send(number, data, {} if offset is None else {HINT: str(offset)}).status == 200

    def expect(self, data, in_place, numbers=None):
        """The assembly is held open, so that no other file can get its inode number."""
        with open(self.assembly, "rb"):
            etag = self.complete(numbers).text("ETag")
            assert self.bucket.get("d/k", IfMatch=etag) == data
            assert ((directory(self.bucket) / "d/k").stat().st_ino == self.inode) == in_place

    def start_first_part(self, connection, data):
        """Send all but its last byte."""
        target = f"/{self.bucket.name}/{self.target}&partNumber=1"
        headers = sign(self.bucket.server, "PUT", target,
                       {"Content-Length": str(len(data)), HINT: "0"})
        connection.request("PUT", target, data[:-1], headers)
        wait_until(lambda: self.assembly.stat().st_size == len(data) - 1, "the part to be written")


@pytest.fixture
def upload(gateway_bucket):
    return Hinted(gateway_bucket)


CASES = {  # the parts as they are sent, and whether the assembly becomes the object
    "true": ([(3, TAIL, 2 * STEP), (1, A, 0), (2, B, STEP)], True),
    "some": ([(1, A, None), (2, B, STEP), (3, TAIL, None)], True),
    "none": ([(1, A, None), (2, TAIL, None)], False),
    "nonsense": ([(1, A, "x"), (2, B, 2**64 - 1), (3, TAIL, -1)], False),
    "gap": ([(1, A, 0), (2, TAIL, STEP + 1)], False),
    "swapped": ([(1, A, 0), (2, B, 2 * STEP), (3, OTHER, STEP)], False),
    "overlapping": ([(1, A, 0), (2, B, STEP - 1), (3, TAIL, 0)], True),
    "usurped": ([(2, TAIL, 7), (1, A, 0)], False),
    "again": ([(1, A, 0), (2, TAIL, STEP), (1, B, 0)], True),
    "last again, shorter": ([(1, A, 0), (2, B, STEP), (2, TAIL, STEP)], True),
    "first again, shorter": ([(1, A, 0), (2, TAIL, STEP), (1, B[1:], 0)], False),
    "empty": ([(1, A, 0), (2, b"", STEP)], True),
}


@pytest.mark.parametrize("case", CASES)
def test_the_object_is_its_parts_whatever_the_hints(upload, case):
    sent, in_place = CASES[case]
    for part in sent:
        upload.place(*part)
    latest = {number: data for number, data, _ in sent}
    upload.expect(b"".join(latest[number] for number in sorted(latest)), in_place)


@pytest.mark.parametrize("numbers, data", [([1], A), ([2], TAIL)], ids=["last", "first"])
def test_a_part_is_left_out(upload, numbers, data):
    upload.place(1, A, 0)
    upload.place(2, TAIL, STEP)
    upload.expect(data, False, numbers)


def test_a_copied_part_fills_its_gap(upload):
    upload.bucket.put("source", A)
    upload.place(2, TAIL, STEP)
    upload.copy(1, f"{upload.bucket.name}/source")
    upload.expect(A + TAIL, True)


def test_an_attempt_that_fails_spoils_nothing(upload):
    wrong = {"x-amz-checksum-crc32": b64(crc32(b"else"))}
    with connect(upload.bucket.server) as connection:
        upload.start_first_part(connection, B)
    upload.place(2, TAIL, STEP)
    assert upload.send(2, b"junk", {HINT: str(STEP), **wrong}).error == (400, "BadDigest")
    assert upload.send(3, B, {HINT: str(2 * STEP), **wrong}).error == (400, "BadDigest")
    wait_until(lambda: upload.assembly.stat().st_blocks * 512 < MiB, "their room to come back")
    upload.place(1, A, 0)
    assert upload.complete().status == 200 and upload.bucket.get("d/k") == A + TAIL


@pytest.mark.threads
def test_an_attempt_that_outlasts_the_upload_does_not_reach_the_object(upload):
    with connect(upload.bucket.server) as connection:
        upload.start_first_part(connection, B)
        upload.place(1, A, 0)
        upload.place(2, TAIL, STEP)
        upload.expect(A + TAIL, False)
        connection.send(B[-1:])
        assert connection.getresponse().status == 404
    assert upload.bucket.get("d/k") == A + TAIL


def test_a_completion_that_fails_at_the_last_step_can_be_repeated(upload):
    upload.place(1, A, 0)
    upload.place(2, TAIL, None)
    upload.bucket.put("d", b"in the way")
    assert upload.complete().error == (409, "KeyConflict")
    upload.bucket.delete("d")
    upload.place(2, B, 1)
    upload.expect(A + B, True)


def test_a_range_stays_taken_over_a_restart(new_gateway, new_bucket):
    upload = Hinted(new_bucket(new_gateway()))
    upload.place(1, A, 0)
    upload.bucket.server.kill()
    upload.bucket.server.start()
    upload.place(2, B, 0)
    upload.place(3, TAIL, 2 * STEP)
    upload.expect(A + B + TAIL, True)


def test_an_upload_needs_no_assembly_unless_a_part_is_in_it(upload):
    """Uploads that an earlier release began have no assembly file."""
    upload.place(1, A, None)
    upload.place(2, TAIL, STEP)
    upload.assembly.unlink()
    assert upload.complete().error == (400, "InvalidPart")
    upload.place(2, TAIL, STEP)
    assert upload.complete().status == 200 and upload.bucket.get("d/k") == A + TAIL


@pytest.mark.parametrize("spoil", [os.utime, lambda path: os.removexattr(path, "user.s3rdma")],
                         ids=["time", "attribute"])
def test_a_placed_part_without_its_record_is_absent(upload, spoil):
    upload.place(1, TAIL, 0)
    spoil(upload.assembly.with_name("00001"))
    listing = call(upload.bucket, "GET", upload.target)
    assert listing.status == 200 and b"<Part>" not in listing.body
    upload.place(1, TAIL, 0)
    upload.expect(TAIL, False)


@pytest.mark.parametrize("rdma", ["ucx", "off"])
def test_a_mount_gives_true_hints(gateway_bucket, mount, rdma):
    uploads = gateway_bucket.server.root / ".s3rdma/v1/uploads"
    others = set(uploads.iterdir())
    mounted = mount(gateway_bucket, rdma=rdma, part_size="5M")
    with open(mounted.path / "k", "wb", buffering=0) as file:
        file.write(A + B + OTHER)
        wait_until(lambda: set(uploads.iterdir()) - others, "the upload to start")
        (ours,) = set(uploads.iterdir()) - others
        inode = (ours / "assembly").stat().st_ino
    assert (directory(gateway_bucket) / "k").stat().st_ino == inode
    assert gateway_bucket.get("k") == A + B + OTHER
