"""On a versioned bucket, an open file goes on reading its own version."""

import errno
import mmap
import os

import pytest

from harness import MiB, faults
from support.direct_client import DirectClient
from support.mounts import fails_with, noise

OLD = noise(6 * MiB, seed=1)
FAR = 5 * MiB


def set_versioning(bucket, status):
    bucket.s3.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": status})


def delete_versions(bucket, wanted=lambda entry: True):
    listing = bucket.s3.list_object_versions(Bucket=bucket.name)
    for entry in filter(wanted, listing.get("Versions", []) + listing.get("DeleteMarkers", [])):
        bucket.s3.delete_object(Bucket=bucket.name, Key=entry["Key"], VersionId=entry["VersionId"])


@pytest.fixture
def keep_versions(cleanup):
    def enable(bucket):
        set_versioning(bucket, "Enabled")
        cleanup.callback(delete_versions, bucket)
        return bucket
    return enable


@pytest.fixture
def versioned(minio_bucket, keep_versions):
    keep_versions(minio_bucket).put("f", OLD)
    return minio_bucket


def read_far(file):
    return os.pread(file.fileno(), 100, FAR)


@pytest.mark.parametrize("store", [pytest.param("minio", marks=pytest.mark.minio),
                                   pytest.param("ceph", marks=pytest.mark.ceph)])
def test_a_file_and_a_mapping_outlive_the_object(request, new_bucket, keep_versions, mount, store):
    bucket = keep_versions(new_bucket(request.getfixturevalue(store)))
    bucket.fill({"replaced": OLD, "deleted": OLD})
    writer, reader = mount(bucket).path, mount(bucket).path
    assert sorted(os.listdir(reader)) == ["deleted", "replaced"]
    with open(reader / "replaced", "rb") as file, open(reader / "deleted", "rb") as other:
        with mmap.mmap(other.fileno(), 0, prot=mmap.PROT_READ) as pages:
            (writer / "replaced").write_bytes(b"new")
            (writer / "deleted").unlink()
            assert read_far(file) == OLD[FAR:][:100] and pages[:] == OLD
        assert (reader / "replaced").read_bytes() == b"new"
        with fails_with(errno.ENOENT):
            (reader / "deleted").open("rb")
        assert file.read() == OLD and os.fstat(file.fileno()).st_size == len(OLD)


@pytest.mark.parametrize("options", [{"ttl": "inf"}, {"ttl": 0}, {"commit": "background"}], ids=str)
def test_the_old_version_does_not_hide_the_new(versioned, mount, cache_dir, options):
    mounted = mount(versioned, cache_dir=cache_dir, **options)
    with open(mounted.path / "f", "rb") as file:
        versioned.put("f", b"new")
        assert file.read() == OLD
        assert (mounted.path / "f").read_bytes() == b"new"


def test_a_small_file_that_is_opened_afresh_gets_the_new_version(versioned, mount):
    versioned.put("small", b"old")
    (path := mount(versioned, ttl=600).path / "small").stat()
    versioned.put("small", b"newer")
    assert path.read_bytes() == b"newer"


def test_a_version_that_this_mount_wrote(versioned, mount):
    data = noise(48 * MiB)
    with open(mount(versioned, mem="32M").path / "g", "w+b") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        versioned.put("g", b"new")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), len(data), 0) == data


def test_the_source_of_a_copy(versioned, mount):
    root = mount(versioned).path
    with open(root / "f", "rb") as source, open(root / "copy", "wb") as copy:
        versioned.put("f", b"new")
        while os.copy_file_range(source.fileno(), copy.fileno(), len(OLD)):
            pass
    assert versioned.get("copy") == OLD


@pytest.mark.parametrize("rdma", ["ucx", "off"])
def test_through_a_gateway_and_on_the_direct_path(versioned, relay, mount, cleanup, rdma):
    versioned.put("g", OLD)
    mounted = mount(relay(versioned.server).view(versioned), rdma=rdma)
    client = DirectClient(cleanup, len(OLD))
    direct = client.open(mounted.path / "g")
    with open(mounted.path / "f", "rb") as file:
        versioned.fill({"f": b"new", "g": b"new"})
        assert read_far(file) == OLD[FAR:][:100] and file.read() == OLD
    assert (mounted.status()["rdma_get_bytes"] > len(OLD) // 2) == (rdma == "ucx")
    assert client.call("read", direct, 0, len(OLD), 0) == len(OLD)
    assert client.bytes(0, len(OLD)) == OLD
    assert mounted.status()["direct_read_bytes"] == len(OLD)


@pytest.mark.parametrize("status, code", [(403, "AccessDenied"), (501, "NotImplemented")])
def test_keys_that_may_not_read_by_id(versioned, proxy, mount, status, code):
    front = proxy(versioned.server)
    front.inject(faults.error(status, code), "get", when=lambda seen: "versionId" in seen.query)
    path = mount(versioned, endpoint=front.endpoint, rdma="off").path / "f"
    with open(path, "rb", buffering=0) as file:
        assert file.read(100) == OLD[:100]
        versioned.put("f", b"new")
        with fails_with(errno.ESTALE):
            read_far(file)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize("cause", ["deleted for good", "suspended"])
def test_a_version_that_the_bucket_has_dropped_is_stale(versioned, mount, cause):
    if cause == "suspended":
        set_versioning(versioned, "Suspended")
        versioned.put("f", OLD)
    path = mount(versioned).path / "f"
    with open(path, "rb") as file:
        versioned.put("f", new := noise(len(OLD), seed=2))
        delete_versions(versioned, lambda entry: not entry["IsLatest"])
        with fails_with(errno.ESTALE):
            read_far(file)
    assert path.read_bytes() == new
