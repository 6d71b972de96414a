"""The gateway's listings, against a model of S3's."""

import itertools
import os
from xml.etree import ElementTree

import pytest

from support.raw_s3 import call, directory

KEYS = sorted(["a-b", "a.txt", "a/", "a/a", "a/b-c/d", "a/b/", "a/b/c/d", "a/b/e", "a0", "b c+",
               "e/", "f/g/h/i", "f/g-", "z", "é/é"], key=str.encode)


def model(prefix, delimiter, after):
    def name(key):
        cut = key.find(delimiter, len(prefix)) if delimiter else -1
        return key if cut < 0 else key[:cut + len(delimiter)]

    names = {name(key) for key in KEYS if key.startswith(prefix)}
    return sorted((each for each in names if each.encode() > after.encode()), key=str.encode)


def listed(bucket, operation, size, **arguments):
    names = []
    for page in bucket.s3.get_paginator(operation).paginate(
            Bucket=bucket.name, PaginationConfig={"PageSize": size}, **arguments):
        keys = [entry["Key"] for entry in page.get("Contents", [])]
        prefixes = [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
        assert keys == sorted(keys, key=str.encode)
        assert len(keys + prefixes) == size or not page["IsTruncated"]
        names += sorted(keys + prefixes, key=str.encode)
    return names


@pytest.mark.parametrize("operation, start", [("list_objects_v2", "StartAfter"),
                                              ("list_objects", "Marker")])
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_pages_follow_the_model(gateway_bucket, operation, start, size):
    for key in KEYS:
        gateway_bucket.put(key)
    prefixes = ["", "a", "a/", "a/b", "a/b/", "e/", "f/", "z/", "none/", "/", "a//", "../"]
    delimiters = ["", "/", "-", "/g"]
    for prefix, delimiter, after in itertools.product(prefixes, delimiters, ["", "a/b/c"]):
        assert listed(gateway_bucket, operation, size, Prefix=prefix, Delimiter=delimiter,
                      **{start: after}) == model(prefix, delimiter, after), (prefix, delimiter)


def test_entries_agree_with_head(gateway_bucket):
    gateway_bucket.put("put", b"12345")
    gateway_bucket.put("marker/")
    (directory(gateway_bucket) / "hand").mkdir()
    (directory(gateway_bucket) / "hand/made").write_bytes(b"123")
    entries = gateway_bucket.s3.list_objects_v2(Bucket=gateway_bucket.name)["Contents"]
    assert [entry["Key"] for entry in entries] == ["hand/", "hand/made", "marker/", "put"]
    for entry in entries:
        head = gateway_bucket.head(entry["Key"])
        assert ((entry["ETag"], entry["Size"], entry["LastModified"]) ==
                (head["ETag"], head["ContentLength"], head["LastModified"]))


def test_a_large_directory(gateway_bucket):
    names = [f"{number:04}" for number in range(3500)]
    for name in names:
        (directory(gateway_bucket) / name).touch()
    assert listed(gateway_bucket, "list_objects_v2", 1000) == names
    assert call(gateway_bucket, "GET", "?list-type=2&max-keys=5000").text("KeyCount") == "1000"


def test_a_page_is_filled_beyond_many_void_directories(gateway_bucket):
    for number in range(150):
        gateway_bucket.put(f"{number}/k")
        (directory(gateway_bucket) / f"{number}/k").unlink()
    gateway_bucket.put("last")
    assert listed(gateway_bucket, "list_objects_v2", 1, Delimiter="/") == ["last"]


def test_what_is_no_object_is_not_listed(gateway_bucket):
    top = directory(gateway_bucket)
    os.mkfifo(top / "fifo")
    (top / os.fsdecode(b"latin\xe9")).touch()
    (top / "file").touch()
    (top / "link").symlink_to("file")
    assert gateway_bucket.keys() == ["file"]
    assert gateway_bucket.head("fifo") is None


@pytest.mark.parametrize("query", ["max-keys=-1", "encoding-type=hex", "continuation-token=%21"])
def test_bad_parameters_are_refused(gateway_bucket, query):
    assert call(gateway_bucket, "GET", f"?list-type=2&{query}").error == (400, "InvalidArgument")


def listed_metadata(bucket, query="&metadata=true"):
    """Each key's headers, or None if they are not listed."""
    page = ElementTree.fromstring(call(bucket, "GET", f"?list-type=2{query}").body)
    return {entry.findtext("{*}Key"):
            {each.tag.partition("}")[2]: each.text or ""
             for each in entry.iterfind("{*}UserMetadata/*")} or None
            for entry in page.iterfind("{*}Contents")}


def test_metadata_is_listed_on_request(gateway_bucket, relay):
    top, untyped = directory(gateway_bucket), {"content-type": "application/octet-stream"}
    call(gateway_bucket, "PUT", "put", {"content-type": "text/x", "x-amz-meta-a-b": "<&>"}, b"1")
    call(gateway_bucket, "PUT", "marker/", {"x-amz-meta-empty": ""})
    call(gateway_bucket, "PUT", "edited", {"x-amz-meta-a": "1"}, b"1")
    (top / "edited").write_bytes(b"12")
    (top / "hand").mkdir()
    (top / "hand/made").touch()
    assert listed_metadata(gateway_bucket) == {
        "put": {"content-type": "text/x", "X-Amz-Meta-A-B": "<&>"},
        "marker/": {**untyped, "X-Amz-Meta-Empty": ""},
        "edited": untyped, "hand/": untyped, "hand/made": untyped}
    through = relay(gateway_bucket.server).view(gateway_bucket)
    assert listed_metadata(through) == listed_metadata(gateway_bucket)
    assert set(listed_metadata(gateway_bucket, "").values()) == {None}


def test_metadata_that_cannot_be_listed_whole_is_left_out(gateway_bucket):
    for key, line in [("name", b"x-amz-meta-a!:1"), ("control", b"x-amz-meta-a:\x01"),
                      ("latin", b"x-amz-meta-a:\xe9"), ("damaged", b"no colon")]:
        gateway_bucket.put(key)
        path = directory(gateway_bucket) / key
        os.setxattr(path, "user.s3rdma", os.getxattr(path, "user.s3rdma") + line + b"\n")
    assert listed_metadata(gateway_bucket) == dict.fromkeys(["name", "control", "latin", "damaged"])
