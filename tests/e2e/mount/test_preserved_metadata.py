"""What a commit keeps of the object before it, and what it must not."""

import contextlib
import errno
import gzip
import os
from urllib.parse import quote, urlencode

import pytest

from harness import MiB, faults, wait_until
from harness.proxy import Response
from harness.synthetic import Stored, Synthetic
from support.mounts import PART, fails_with, noise

TAGS = {"keep": "yes", "a b/c": "c+d =@", "empty": ""}
EVERYBODY = "http://acs.amazonaws.com/groups/global/AllUsers"
PUBLIC = {("test", "FULL_CONTROL"), (EVERYBODY, "READ")}
PRIVATE = {("test", "FULL_CONTROL")}
QUESTIONS = "tagging", "acl", "ownershipControls"


def put_tagged(bucket, key, body, tags=TAGS, **arguments):
    bucket.put(key, body, Tagging=urlencode(tags, quote_via=quote), **arguments)


def tags_of(bucket, key):
    found = bucket.s3.get_object_tagging(Bucket=bucket.name, Key=key).get("TagSet", [])
    return {tag["Key"]: tag["Value"] for tag in found}


def grants_of(bucket, key):
    return {(grant["Grantee"].get("URI") or grant["Grantee"]["ID"], grant["Permission"])
            for grant in bucket.s3.get_object_acl(Bucket=bucket.name, Key=key)["Grants"]}


def write(path, mode, data, offset=None):
    with open(path, mode) as file:
        if offset is not None:
            file.seek(offset)
        file.write(data)


def set_tags(bucket, key, tags):
    if not tags:
        bucket.s3.delete_object_tagging(Bucket=bucket.name, Key=key)
        return
    bucket.s3.put_object_tagging(Bucket=bucket.name, Key=key, Tagging={
        "TagSet": [{"Key": name, "Value": value} for name, value in tags.items()]})


def set_acl(bucket, key, acl):
    bucket.s3.put_object_acl(Bucket=bucket.name, Key=key, ACL=acl)


@contextlib.contextmanager
def uploading(mounted, key):
    """Rewrites a file. Inside, its multipart upload has begun; on leaving, it is finished."""
    with open(mounted.path / key, "wb", buffering=0) as file:
        file.write(bytes(2 * PART))
        wait_until(mounted.bucket.uploads, "the upload to begin")
        yield


def each_commit(root):
    """Change "f" in every way that leads to a commit, and yield its key after each."""
    path = root / "f"
    for change in (lambda: write(path, "ab", b"more"), lambda: write(path, "r+b", b"x", 1),
                   lambda: path.chmod(0o600), lambda: path.write_bytes(b"new"),
                   lambda: path.write_bytes(noise(2 * PART + MiB)),
                   lambda: write(path, "ab", b"more"), lambda: path.chmod(0o640)):
        change()
        yield "f"
    path.rename(root / "g")
    yield "g"
    with open(root / "g", "r+b", buffering=0) as file:
        file.write(b"x")
        (root / "g").rename(root / "h")
    yield "h"


@pytest.fixture(params=["http", "tokens"])
def mount_by(request, mount, relay):
    """mount_by(bucket): directly, or by tokens through a gateway that has its store upstream."""
    def make(bucket):
        if request.param == "http":
            return mount(bucket, mem="64M")
        return mount(relay(bucket.server).view(bucket), mem="64M")
    return make


def test_every_commit_keeps_the_tags(minio_bucket, mount_by):
    put_tagged(minio_bucket, "f", b"data")
    mounted = mount_by(minio_bucket)
    for key in each_commit(mounted.path):
        assert tags_of(minio_bucket, key) == TAGS
    status = mounted.status()
    assert status["requests"]["get_acl"] == 1 and not status["requests"]["put_tags"]
    assert not status["errors"] and not status["token_failures"]


@pytest.mark.ceph
def test_every_commit_keeps_the_tags_and_the_acl(ceph_bucket, mount_by):
    put_tagged(ceph_bucket, "f", b"data", ACL="public-read")
    mounted = mount_by(ceph_bucket)
    for key in each_commit(mounted.path):
        assert (tags_of(ceph_bucket, key), grants_of(ceph_bucket, key)) == (TAGS, PUBLIC)
    assert not mounted.status()["token_failures"]


@pytest.mark.ceph
def test_they_go_with_the_file_and_not_with_the_name(ceph_bucket, mount):
    for key in "replaced", "removed", "d/", "d/f":
        put_tagged(ceph_bucket, key, b"" if key == "d/" else b"data", ACL="public-read")
    ceph_bucket.put("private", b"data")
    root = mount(ceph_bucket).path
    (root / "private").rename(root / "replaced")
    (root / "removed").unlink()
    (root / "removed").write_bytes(b"new")
    (root / "d").chmod(0o700)
    (root / "d").rename(root / "e")
    assert {key: (tags_of(ceph_bucket, key), grants_of(ceph_bucket, key))
            for key in ceph_bucket.keys()} == {
        "replaced": ({}, PRIVATE), "removed": ({}, PRIVATE),
        "e/": (TAGS, PUBLIC), "e/f": (TAGS, PUBLIC)}


@pytest.mark.ceph
def test_tags_are_not_put_on_somebody_elses_object(ceph_bucket, proxy, mount):
    def copy_then_replace(exchange):
        response = exchange.forward()
        ceph_bucket.put("f", b"theirs")
        exchange.reply(response)

    put_tagged(ceph_bucket, "f", b"data")
    front = proxy(ceph_bucket.server)
    front.inject(copy_then_replace, "copy")
    (mount(ceph_bucket, endpoint=front.endpoint).path / "f").chmod(0o600)
    assert tags_of(ceph_bucket, "f") == {}


def test_tags_that_change_during_an_upload_stay_changed(minio_bucket, mount):
    mounted = mount(minio_bucket)
    for key, before, after in (("added", {}, TAGS), ("changed", TAGS, {"keep": "no"}),
                               ("removed", TAGS, {})):
        put_tagged(minio_bucket, key, b"data", before)
        with uploading(mounted, key):
            set_tags(minio_bucket, key, after)
        assert tags_of(minio_bucket, key) == after
    assert not mounted.status()["errors"]


@pytest.mark.ceph
def test_an_acl_that_changes_during_an_upload_stays_changed(ceph_bucket, mount_by):
    put_tagged(ceph_bucket, "f", b"data", ACL="public-read")
    mounted = mount_by(ceph_bucket)
    for acl, grants, tags in ("private", PRIVATE, {}), ("public-read", PUBLIC, TAGS):
        with uploading(mounted, "f"):
            set_acl(ceph_bucket, "f", acl)
            set_tags(ceph_bucket, "f", tags)
        assert (tags_of(ceph_bucket, "f"), grants_of(ceph_bucket, "f")) == (tags, grants)
    assert "should have" not in mounted.log()


def test_an_upload_sets_nothing_that_has_not_changed(minio_bucket, proxy, mount):
    minio_bucket.put("plain", b"data")
    put_tagged(minio_bucket, "tagged", b"data")
    front = proxy(minio_bucket.server)
    root = mount(minio_bucket, endpoint=front.endpoint).path
    for key in "plain", "tagged":
        (root / key).write_bytes(bytes(PART + 1))
    assert [(request.method, request.op, request.key) for request in front.seen(*QUESTIONS)] == [
        ("GET", "acl", "plain"), ("GET", "tagging", "tagged"), ("GET", "tagging", "tagged")]


def finish_in_a_later_mount(bucket, proxy, mount, cache_dir, meanwhile):
    front = proxy(bucket.server)
    mounted = mount(bucket, endpoint=front.endpoint, mem="32M", cache_dir=cache_dir)
    front.inject(faults.error(403, "AccessDenied"), "complete")
    with fails_with(errno.EACCES):
        (mounted.path / "f").write_bytes(bytes(6 * PART))
    front.heal()
    mounted.remount()
    meanwhile()
    mounted.recover("--store", "--replace", mounted.kept()[0]["id"])
    assert len(front.seen("create")) == 1 and bucket.head("f")["ContentLength"] == 6 * PART


@pytest.mark.parametrize("tags", [{"keep": "no"}, {}], ids=["changed", "removed"])
def test_a_later_mount_gives_an_upload_the_present_tags(minio_bucket, proxy, mount, cache_dir,
                                                        tags):
    put_tagged(minio_bucket, "f", b"data")
    finish_in_a_later_mount(minio_bucket, proxy, mount, cache_dir,
                            lambda: set_tags(minio_bucket, "f", tags))
    assert tags_of(minio_bucket, "f") == tags


@pytest.mark.ceph
@pytest.mark.parametrize("change", ["made private", "deleted"])
def test_a_later_mount_gives_an_upload_the_present_acl(ceph_bucket, proxy, mount, cache_dir,
                                                       change):
    def meanwhile():
        if change == "deleted":
            ceph_bucket.s3.delete_object(Bucket=ceph_bucket.name, Key="f")
        else:
            set_acl(ceph_bucket, "f", "private")

    ceph_bucket.put("f", b"data", ACL="public-read")
    finish_in_a_later_mount(ceph_bucket, proxy, mount, cache_dir, meanwhile)
    assert grants_of(ceph_bucket, "f") == PRIVATE


@pytest.mark.ceph
def test_the_log_says_what_could_not_be_set_after_an_upload(ceph_bucket, proxy, mount):
    ceph_bucket.put("f", b"data", ACL="public-read")
    front = proxy(ceph_bucket.server)
    front.inject(faults.error(403, "AccessDenied"), "acl", "tagging",
                 when=lambda request: request.method == "PUT")
    mounted = mount(ceph_bucket, endpoint=front.endpoint)
    with uploading(mounted, "f"):
        set_acl(ceph_bucket, "f", "private")
        set_tags(ceph_bucket, "f", {"a": "b"})
    assert grants_of(ceph_bucket, "f") == PUBLIC
    assert ('"f" should have the ACL [private], but may have that of its upload, [full-control: '
            f'id="test"; read: uri="{EVERYBODY}"]: HTTP 403') in mounted.log()
    assert ('"f" should have the tags [a=b], but may have those of its upload, []: HTTP 403'
            in mounted.log())


@pytest.mark.ceph
def test_an_acl_is_not_put_on_somebody_elses_object(ceph_bucket, proxy, mount):
    def finish_then_replace(exchange):
        response = exchange.forward()
        ceph_bucket.put("f", b"theirs")
        exchange.reply(response)

    ceph_bucket.put("f", b"data")
    front = proxy(ceph_bucket.server)
    front.inject(finish_then_replace, "complete")
    mounted = mount(ceph_bucket, endpoint=front.endpoint)
    with fails_with(errno.ESTALE), uploading(mounted, "f"):  # Ceph's reply has no ETag
        set_acl(ceph_bucket, "f", "public-read")
    assert grants_of(ceph_bucket, "f") == PRIVATE and "holds another object" in mounted.log()


@pytest.mark.ceph
def test_an_acl_that_is_acknowledged_but_not_set_is_logged(ceph_bucket, proxy, mount):
    ceph_bucket.put("f", b"data", ACL="public-read")
    front = proxy(ceph_bucket.server)
    front.inject(lambda exchange: exchange.reply(Response(200, {})), "acl",
                 when=lambda request: request.method == "PUT")
    mounted = mount(ceph_bucket, endpoint=front.endpoint)
    with uploading(mounted, "f"):
        set_acl(ceph_bucket, "f", "private")
    assert '"f" should have the ACL [private]' in mounted.log()


def test_an_upload_is_not_finished_if_its_new_tags_cannot_be_read(minio_bucket, proxy, mount):
    minio_bucket.put("f", b"data")
    front = proxy(minio_bucket.server)
    front.inject(faults.error(403, "AccessDenied"), "tagging")
    with fails_with(errno.EACCES), uploading(mount(minio_bucket, endpoint=front.endpoint), "f"):
        set_tags(minio_bucket, "f", TAGS)
    assert (minio_bucket.get("f"), tags_of(minio_bucket, "f")) == (b"data", TAGS)


def test_a_store_that_refuses_copies_is_sent_the_tags(minio_bucket, proxy, mount):
    put_tagged(minio_bucket, "f", noise(PART + MiB))
    front = proxy(minio_bucket.server)
    front.inject(faults.error(501, "NotImplemented"), "copy")
    root = mount(minio_bucket, endpoint=front.endpoint).path
    (root / "f").rename(root / "g")
    assert tags_of(minio_bucket, "g") == TAGS


@pytest.mark.each_store
def test_nothing_is_asked_where_there_is_nothing_to_keep(bucket, front, mount):
    root = mount(bucket, endpoint=front.endpoint).path
    (root / "d").mkdir()
    (root / "f").write_bytes(b"data")
    assert not front.seen(*QUESTIONS)
    if bucket.server.keeps_checksums:  # true of the gateway and MinIO, which have no ACLs
        for _ in range(3):
            write(root / "f", "ab", b"more")
        assert len(front.seen("acl")) == 1 and len(front.seen("tagging")) <= 1
    else:
        put_tagged(bucket, "tagged", b"data")
        (root / "tagged").stat()
        write(root / "f", "ab", b"more")
        assert [request.op for request in front.seen(*QUESTIONS)] == ["acl"]
        assert not any("grant" in name for name in front.seen("put")[-1].headers)


@pytest.mark.parametrize("answer", ["forbidden", "switched off", "the object"])
def test_a_store_that_gives_no_acls_is_soon_left_alone(synthetic, answer):
    def xml(text):
        return lambda exchange: exchange.reply(Response(200, {}, text.encode()))

    mounted, front = synthetic(store := Synthetic(["f"]))
    if answer == "forbidden":
        front.inject(faults.error(403, "AccessDenied"), *QUESTIONS)
    elif answer == "the object":
        front.inject(lambda exchange: exchange.reply(store._get(exchange.seen)), *QUESTIONS)
    else:
        front.inject(xml("<AccessControlPolicy><Owner><ID>a</ID></Owner><AccessControlList><Grant>"
                         "<Grantee><ID>a</ID></Grantee><Permission>FULL_CONTROL</Permission>"
                         "</Grant></AccessControlList></AccessControlPolicy>"), "acl")
        front.inject(xml("<OwnershipControls><Rule><ObjectOwnership>BucketOwnerEnforced"
                         "</ObjectOwnership></Rule></OwnershipControls>"), "ownershipControls")
    for _ in range(5):
        (mounted.path / "f").write_bytes(b"new")
    assert len(front.seen("acl")) == (2 if answer == "switched off" else 1)
    assert len(front.seen("tagging")) == 1 and not mounted.status()["errors"]


def test_tags_that_cannot_be_read_are_not_dropped(minio_bucket, proxy, mount):
    put_tagged(minio_bucket, "f", b"data")
    front = proxy(minio_bucket.server)
    front.inject(faults.error(403, "AccessDenied"), "tagging")
    root = mount(minio_bucket, endpoint=front.endpoint).path
    (root / "f").rename(root / "g")  # the store copies them by itself
    with fails_with(errno.EACCES):
        write(root / "g", "ab", b"more")
    assert (minio_bucket.get("g"), tags_of(minio_bucket, "g")) == (b"data", TAGS)


@pytest.mark.ceph
def test_an_acl_that_the_keys_may_not_set_leaves_the_object_private(ceph_bucket, proxy, mount):
    put_tagged(ceph_bucket, "f", b"data", ACL="public-read")
    front = proxy(ceph_bucket.server)
    front.inject(faults.error(403, "AccessDenied"),
                 when=lambda request: "x-amz-grant-read" in request.headers)
    mounted = mount(ceph_bucket, endpoint=front.endpoint)
    write(mounted.path / "f", "ab", b"more")
    assert (ceph_bucket.get("f"), tags_of(ceph_bucket, "f")) == (b"datamore", TAGS)
    assert grants_of(ceph_bucket, "f") == PRIVATE and "is private now" in mounted.log()


def test_a_grantee_cannot_bring_another_along(synthetic):
    grants = "".join(f"<Grant><Grantee><ID>{name}</ID></Grantee><Permission>READ</Permission>"
                     "</Grant>" for name in ("a", f'b", uri="{EVERYBODY}', "c&#10;x: y", "d"))
    body = (f"<AccessControlPolicy><AccessControlList>{grants}</AccessControlList>"
            "</AccessControlPolicy>").encode()
    mounted, front = synthetic(Synthetic(["f"]))
    front.inject(lambda exchange: exchange.reply(Response(200, {}, body)), "acl")
    (mounted.path / "f").write_bytes(b"new")
    assert front.seen("put")[0].headers["x-amz-grant-read"] == 'id="a", id="d"'


@pytest.mark.each_store
def test_the_encoding_lasts_as_long_as_the_first_byte(bucket, mount):
    def patch_after_the_upload_has_begun(path):
        with open(path, "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), noise(PART), PART)
            file.write(b"plain")

    kept = {"append": lambda path: write(path, "ab", gzip.compress(b"more")),
            "patch": lambda path: write(path, "r+b", b"time", 4),
            "chmod": lambda path: path.chmod(0o600)}
    dropped = {"rewrite": lambda path: path.write_bytes(b"plain"),
               "overwrite": lambda path: write(path, "r+b", b"plain"),
               "empty": lambda path: os.truncate(path, 0),
               "late": patch_after_the_upload_has_begun}
    root = mount(bucket).path
    for name, change in (kept | dropped).items():
        bucket.put(name, gzip.compress(b"data"), ContentEncoding="gzip")
        change(root / name)
    assert {name for name in kept | dropped
            if "gzip" in bucket.head(name).get("ContentEncoding", "")} == kept.keys()


def test_digests_last_as_long_as_the_bytes(gateway_bucket, mount):
    others = {"git-sha1": "abc", "colour": "red"}
    digests = {"md5chksum": "x", "sha256": "y", "s3cmd-attrs": "gid:0/md5:abc/mode:33188"}
    gateway_bucket.put("f", b"data", Metadata=others | digests)
    path = mount(gateway_bucket).path / "f"
    path.chmod(0o600)
    assert (others | digests).items() <= gateway_bucket.head("f")["Metadata"].items()
    write(path, "ab", b"more")
    found = gateway_bucket.head("f")["Metadata"]
    assert {name: found[name] for name in found.keys() & (others | digests)} == {
        **others, "s3cmd-attrs": "gid:0/mode:33188"}


@pytest.mark.parametrize("storage_class, sent", [
    ("GLACIER", None), ("DEEP_ARCHIVE", None), ("GLACIER_IR", "GLACIER_IR")])
def test_nothing_is_archived_again(synthetic, storage_class, sent):
    restored = Stored(headers={"x-amz-storage-class": storage_class})
    mounted, front = synthetic(Synthetic(dict.fromkeys("abcd", restored)))
    (mounted.path / "a").write_bytes(b"new")
    (mounted.path / "b").write_bytes(noise(PART + 1))
    (mounted.path / "c").chmod(0o600)
    (mounted.path / "d").rename(mounted.path / "e")
    assert [request.headers.get("x-amz-storage-class")
            for request in front.seen("put", "create", "copy")] == [sent] * 4
