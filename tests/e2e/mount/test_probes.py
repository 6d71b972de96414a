"""Probes find what works with whatever the credentials allow, and leave nothing behind."""

import pytest

from harness import faults
from support.mounts import noise

DENIED = faults.error(403, "AccessDenied")
WRITES = "put", "delete", "create", "part", "complete", "abort"


@pytest.fixture
def front(gateway, proxy):
    return proxy(gateway)


def by_token(mounted):
    return {op for op, limit in mounted.status()["token_limits"].items() if limit}


@pytest.mark.parametrize("denied, expected", [
    ((), {"get", "put", "upload_part"}),
    (WRITES, {"get"}),
    (("put", "create"), {"get"}),
    (("delete",), {"get", "upload_part"}),
    (("delete", "abort"), {"get"}),
], ids=["all", "read-only", "delete-only", "append-only", "no-abort"])
def test_probes_keep_to_what_they_can_undo(gateway_bucket, mount, front, denied, expected):
    gateway_bucket.put("a-directory/")
    gateway_bucket.put("f", noise(10_000))
    if denied:
        front.inject(DENIED, *denied)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="auto")
    assert (mounted.status()["transport"], by_token(mounted)) == ("ucx", expected)
    assert (gateway_bucket.keys(), gateway_bucket.uploads()) == (["a-directory/", "f"], [])
    assert (mounted.path / "f").read_bytes() == noise(10_000)


def test_probes_stay_inside_the_prefix(gateway_bucket, mount, front):
    rule = front.inject(DENIED, when=lambda request: not (
        request.key or request.query["prefix"]).startswith("mine/"))
    mounted = mount(gateway_bucket, prefix="mine", endpoint=front.endpoint, rdma="auto")
    assert (by_token(mounted), rule.fired) == ({"get", "put", "upload_part"}, 0)
    assert gateway_bucket.keys() == []


@pytest.mark.parametrize("why, options", [("AccessDenied", {}), ("read-only", {"ro": True}),
                                          ("no room", {"prefix": "/".join(["p" * 199] * 5)})])
def test_with_nothing_to_read_or_write_auto_stays_on_http(gateway_bucket, mount, front, why,
                                                          options):
    front.inject(DENIED, *WRITES)
    status = mount(gateway_bucket, endpoint=front.endpoint, rdma="auto", **options).status()
    assert status["transport"] == "http"
    assert why in status["transport_reason"]
    assert not options or not front.seen(*WRITES)


def test_uploads_are_proved_where_a_get_is_declined(gateway_bucket, mount, front):
    front.inject(faults.error(501, "NotImplemented"), "get", when=lambda request: request.has_token)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="auto")
    assert by_token(mounted) == {"put", "upload_part"}
    assert "get goes by HTTP: HTTP 501 NotImplemented" in mounted.status()["transport_reason"]


def test_a_busy_server_is_asked_again(gateway_bucket, mount, front):
    for op in "get", "put", "part":
        front.inject(faults.error(503, "SlowDown"), op, times=2,
                     when=lambda request: request.has_token)
    assert by_token(mount(gateway_bucket, endpoint=front.endpoint)) == {"get", "put", "upload_part"}


def test_no_version_of_a_probe_stays(minio_bucket, mount):
    minio_bucket.s3.put_bucket_versioning(Bucket=minio_bucket.name,
                                          VersioningConfiguration={"Status": "Enabled"})
    status = mount(minio_bucket, rdma="auto").status()
    assert (status["transport"], status["requests"]["put"]) == ("http", 1)
    left = minio_bucket.s3.list_object_versions(Bucket=minio_bucket.name)
    assert left.get("Versions", []) + left.get("DeleteMarkers", []) == []


def test_a_store_with_objects_that_ignores_tokens_is_not_written_to(minio_bucket, mount, proxy):
    front = proxy(minio_bucket.server)
    minio_bucket.put("f", b"data")
    assert mount(minio_bucket, endpoint=front.endpoint, rdma="auto").status()["transport"] == "http"
    assert not front.seen(*WRITES)
