"""A gateway with --upstream passes requests on, and their answers back, as they are."""

import json
import os

import pytest

from harness import MiB, digest, faults, random_file, run, wait_until
from harness.sts import Sts
from support.mounts import noise, token_share
from support.raw_s3 import b64, call, crc32, send, sha256, sign
from support.rdma_peers import REPLY, SIZE, TCP, WITH_TCP, Window, on_each_path

DATA = noise(SIZE)
ODD_KEY = "a%20b%2B%25%3F%23%C3%A9~"
PER_REPLY = {"date", "x-amz-request-id", "x-amz-id-2", "x-ratelimit-remaining", "connection",
             "strict-transport-security"}
on_real_stores = pytest.mark.parametrize("store", [
    pytest.param("minio", marks=pytest.mark.minio), pytest.param("ceph", marks=pytest.mark.ceph)])


@pytest.fixture
def stored(request, store, new_bucket):
    return new_bucket(request.getfixturevalue(store))


@on_real_stores
def test_a_large_file_moves_by_token_each_way(stored, relay, mount, tmp_path):
    source = random_file(tmp_path / "source", 36 * MiB + 1)
    mounted = mount(relay(stored.server).view(stored), mem="64M")
    run("cp", source, mounted.path / "file")
    assert token_share(mounted.status(), "put") >= 0.95
    assert stored.digest("file") == digest(source)
    assert bool(mounted.status()["checksums_warning"]) != stored.server.keeps_checksums
    completion = mounted.status()["conditions"]["complete_upload"]["if_none_match"]
    assert (completion == "enforced") == stored.server.guards_completion

    mounted.remount()
    run("cmp", source, mounted.path / "file")
    assert token_share(mounted.status(), "get") >= 0.95
    assert stored.keys() == ["file"] and stored.uploads() == []


def essence(reply):
    """Without what differs between any two replies of one store, or is about the connection."""
    headers = {name.lower(): value for name, value in reply.headers.items()
               if name.lower() not in PER_REPLY}
    if reply.status >= 300:
        headers.pop("content-length", None)
    if reply.status >= 400 and reply.body:
        return reply.error, reply.text("Message"), headers
    return reply.status, reply.body, headers


@on_real_stores
def test_answers_are_those_of_the_store(stored, relay):
    through = relay(stored.server).view(stored)
    sent = {"x-amz-meta-Odd": "a  b", "Content-Type": "text/x-odd", "Content-Encoding": "gzip",
            "Cache-Control": "no-cache", "x-amz-storage-class": "REDUCED_REDUNDANCY",
            "x-amz-checksum-crc32": b64(crc32(b"0123456789")),
            "x-amz-content-sha256": sha256(b"0123456789").hex()}
    direct = call(stored, "PUT", "direct", sent, b"0123456789")
    relayed = call(through, "PUT", ODD_KEY, sent, b"0123456789")
    assert essence(relayed) == essence(direct) and relayed.status == 200
    one, other = (stored.head(key) for key in ("direct", "a b+%?#é~"))
    for name in "Metadata", "ContentType", "ContentEncoding", "CacheControl", "StorageClass":
        assert one[name] == other[name]

    etag, statuses = direct.headers["ETag"], []
    for method, rest, headers, body in [
        ("GET", ODD_KEY, {"x-amz-checksum-mode": "ENABLED"}, None),
        ("HEAD", ODD_KEY, {}, None),
        ("GET", ODD_KEY, {"Range": "bytes=2-4", "If-Match": etag}, None),
        ("GET", ODD_KEY, {"If-None-Match": etag}, None),
        ("GET", ODD_KEY, {"If-Match": '"other"'}, None),
        ("GET", ODD_KEY, {"Range": "bytes=10-"}, None),
        ("GET", "absent", {}, None),
        ("HEAD", "absent", {}, None),
        ("PUT", ODD_KEY, {"If-None-Match": "*"}, b"new"),
        ("PUT", "k?partNumber=1&uploadId=none", {}, b"part"),
        ("GET", "?list-type=2&max-keys=1&encoding-type=url", {}, None),
        ("GET", "?versioning=", {}, None),
        ("DELETE", "", {}, None),
    ]:
        answers = [essence(call(each, method, rest, headers, body)) for each in (stored, through)]
        assert answers[0] == answers[1], (method, rest)
        statuses.append(answers[1][0] if isinstance(answers[1][0], int) else answers[1][0][0])
    assert statuses == [200, 200, 206, 304, 412, 416, 404, 404, 412, 404, 200, 200, 409]


def test_versions_pass_and_the_probes_leave_none(minio_bucket, relay, mount):
    through = relay(minio_bucket.server).view(minio_bucket)
    through.s3.put_bucket_versioning(Bucket=through.name,
                                     VersioningConfiguration={"Status": "Enabled"})
    first = through.put("k", b"first")["VersionId"]
    mounted = mount(through, mem="32M")
    (mounted.path / "k").write_bytes(b"second")
    assert token_share(mounted.status(), "put") == 1
    mounted.unmount()

    assert through.get("k", VersionId=first) == b"first"
    listing = through.s3.list_object_versions(Bucket=through.name)
    assert {each["Key"] for each in listing["Versions"]} == {"k"} and "DeleteMarkers" not in listing
    for each in listing["Versions"]:
        through.s3.delete_object(Bucket=through.name, Key="k", VersionId=each["VersionId"])


@pytest.mark.parametrize("size", [0, MiB, 2 * MiB + 1])
def test_a_checksum_in_a_trailer_reaches_the_store(minio_bucket, relay, size):
    def put(data, checksum):
        pieces = [data[start:start + 700_000] for start in range(0, size, 700_000)]
        body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        return call(through, "PUT", "k", {
            "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
            "Content-Encoding": "aws-chunked",
            "x-amz-decoded-content-length": str(size),
            "x-amz-trailer": "x-amz-checksum-crc32",
        }, iter([body, f"0\r\nx-amz-checksum-crc32:{checksum}\r\n\r\n".encode()]))

    through, data = relay(minio_bucket.server).view(minio_bucket), DATA[:size]
    assert put(data, b64(crc32(b"other"))).error == (400, "BadDigest")
    assert minio_bucket.keys() == []
    assert put(data, b64(crc32(data))).status == 200
    reply = call(minio_bucket, "GET", "k", {"x-amz-checksum-mode": "ENABLED"})
    assert (reply.body, reply.headers["x-amz-checksum-crc32"]) == (data, b64(crc32(data)))


@on_each_path
@pytest.mark.threads
def test_a_token_becomes_an_ordinary_request(gateway_bucket, proxy, relay, transport, tmp_path):
    behind = proxy(gateway_bucket.server)
    through, length = relay(behind, arguments=WITH_TCP).view(gateway_bucket), 3 * MiB + 1
    with Window(tmp_path / "window", transport, {}) as window:
        window.load(DATA)
        checksum = {"x-amz-checksum-crc32": b64(crc32(DATA))}
        reply = call(through, "PUT", "k", {**window.token(), **checksum, "Cookie": "private"})
        assert (reply.status, reply.headers[REPLY]) == (200, f"200:{SIZE:016x}")
        assert reply.headers["ETag"] == gateway_bucket.head("k")["ETag"]

        window.load(bytes(SIZE))
        span = {"Range": f"bytes=5-{length + 4}"}
        reply = call(through, "GET", "k", {**window.token(4 * MiB, 7), **span})
        assert (reply.status, reply.body, reply.headers[REPLY]) == (206, b"", f"206:{length:016x}")
        assert window.content() == (bytes(7) + DATA[5:length + 5]).ljust(SIZE, b"\0")

    put, get = behind.seen("put", "get")
    assert (put.size, put.has_token, get.has_token) == (SIZE, False, False)
    assert checksum.items() <= put.headers.items() and "cookie" not in put.headers


def test_an_upload_goes_through_any_gateway(gateway_bucket, relay, tmp_path):
    one, other = (relay(gateway_bucket.server, arguments=WITH_TCP).view(gateway_bucket)
                  for _ in range(2))
    upload = {"Bucket": one.name, "Key": "k"}
    upload["UploadId"] = one.s3.create_multipart_upload(**upload, Metadata={"a": "b"})["UploadId"]
    with Window(tmp_path / "window", TCP, {}) as window:
        window.load(DATA)
        first = call(one, "PUT", f"k?partNumber=1&uploadId={upload['UploadId']}",
                     window.token(5 * MiB))
    one.server.kill()
    last = other.s3.upload_part(**upload, PartNumber=2, Body=b"end")
    other.s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [
        {"PartNumber": 1, "ETag": first.headers["ETag"]}, {"PartNumber": 2, "ETag": last["ETag"]}]})
    assert gateway_bucket.get("k") == DATA[:5 * MiB] + b"end"
    assert gateway_bucket.head("k")["Metadata"] == {"a": "b"}


@pytest.mark.smoke
def test_only_a_signed_request_goes_upstream(gateway_bucket, proxy, relay):
    behind = proxy(gateway_bucket.server)
    front, target = relay(behind), f"/{gateway_bucket.name}/k"
    behind.requests.clear()
    forged = sign(front, "PUT", target, keys=(os.environ["AWS_ACCESS_KEY_ID"], "wrong"))
    assert send(front, "PUT", target, forged, b"data").error == (403, "SignatureDoesNotMatch")
    assert send(front, "GET", f"{target}?acl", {}).error == (403, "AccessDenied")
    assert call(front.view(gateway_bucket), "PATCH", "k").error == (501, "NotImplemented")
    assert call(front.view(gateway_bucket), "DELETE", "k", body=b"x").status == 400
    assert behind.requests == []


def test_a_profile_signs_and_its_keys_stay_with_the_gateway(gateway_bucket, relay, cleanup,
                                                            tmp_path):
    cleanup.callback((store := Sts(gateway_bucket.server)).close)
    keys, file = store.issue(), tmp_path / "credentials"
    file.write_text(keys.as_profile("store"))
    front = relay(store, env={"AWS_SHARED_CREDENTIALS_FILE": str(file)},
                  arguments=["--upstream-profile", "store"])
    through = front.view(gateway_bucket)
    through.put("k", b"data")
    assert set(store.used) == {keys.id}

    store.revoke_all()
    file.write_text((keys := store.issue()).as_profile("store"))
    assert through.get("k") == b"data" and store.used[keys.id]

    store.inject(faults.error(400, f"Odd {keys.token}"), times=1)
    store.inject(faults.error(403, "SignatureDoesNotMatch"))
    for _ in range(2):
        reply = call(through, "GET", "k")
        assert reply.error == (403, "AccessDenied") and b"own signature" in reply.body
        assert keys.token not in reply.body.decode() + front.log()
    wait_until(lambda: b"refuses the gateway's keys" in send(front, "GET", "/-/health", {}).body,
               "the health to say so")


def test_the_upstream_may_speak_tls(minio_tls, new_bucket, relay):
    stored = new_bucket(minio_tls)
    through = relay(minio_tls, env={"AWS_CA_BUNDLE": str(minio_tls.ca_bundle)}).view(stored)
    through.put("k", DATA)
    assert stored.get("k") == DATA and through.get("k") == DATA
    reply = call(relay(minio_tls).view(stored), "GET", "k")
    assert reply.error == (502, "UpstreamFailed") and b"certificate" in reply.body


@pytest.mark.smoke
def test_a_peer_beyond_the_limit_goes_by_http(gateway_bucket, relay, tmp_path):
    arguments = ["--max-peers", 1, *WITH_TCP]
    through = relay(gateway_bucket.server, arguments=arguments).view(gateway_bucket)
    through.put("k", b"data")
    with Window(tmp_path / "a", TCP, {}) as one, Window(tmp_path / "b", TCP, {}) as other:
        assert [call(through, "GET", "k", each.token()).body for each in (one, other)] == [
            b"", b"data"]


def test_it_learns_the_region(gateway_bucket, proxy, relay):
    def redirect(response):
        response.status, response.headers["x-amz-bucket-region"] = 301, "north-1"

    behind = proxy(gateway_bucket.server)
    through = relay(behind).view(gateway_bucket)
    behind.inject(faults.edit_reply(redirect),
                  when=lambda request: "/north-1/" not in request.headers["authorization"])
    assert through.keys() == []
    assert [request.status for request in behind.seen("list")] == [301, 200]


def test_it_starts_before_its_upstream_and_tells_of_it(gateway_bucket, proxy, relay, tmp_path):
    behind, log = proxy(gateway_bucket.server), tmp_path / "access.log"
    behind.go_down()
    front = relay(behind, arguments=["--access-log", log])
    health = send(front, "GET", "/-/health", {})
    assert (health.status, health.body) == (503, b"the upstream is not working\n")
    assert call(front.view(gateway_bucket), "GET", "k").error == (502, "UpstreamFailed")
    assert "warning: the upstream is not working: " in front.log()

    behind.heal()
    wait_until(lambda: send(front, "GET", "/-/health", {}).status == 200, "health")
    assert call(front.view(gateway_bucket), "GET", "k").error == (404, "NoSuchKey")
    wait_until(lambda: "NoSuchKey" in log.read_text(), "the line")
    assert json.loads(log.read_text().splitlines()[-1])["operation"] == "GetObject"


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "--root or --upstream is required"),
    (["--upstream=http://127.0.0.1:1", "--root=/"], 2, "only one of"),
    (["--upstream=http://127.0.0.1:1", "--upstream=http://127.0.0.1:2"], 2, "with + between"),
    (["--root=/", "--upstream-profile=p"], 2, "do not go with --root"),
    (["--upstream=http://127.0.0.1:1", "--upstream-requests=0"], 2, "from 1 to"),
    (["--upstream=http://user:hunter2@127.0.0.1:1", "--root="], 1, "check --upstream"),
    (["--upstream=http://127.0.0.1:1+"], 1, "check --upstream"),
    (["--upstream=http://127.0.0.1:1", "--upstream-profile=p"], 1, 'there is no profile "p"'),
])
def test_a_mistake_is_named(gateway, arguments, status, words):
    result = run(gateway.program, "--listen=127.0.0.1:0", *arguments, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert words in result.stderr and "hunter2" not in result.stderr


@pytest.mark.guest
@pytest.mark.full
def test_rc_carries_a_large_file_to_a_store_without_tokens(new_gateway, new_bucket, relay, mount,
                                                           tmp_path):
    stored, source = new_bucket(new_gateway()), random_file(tmp_path / "source", 17 * MiB)
    mounted = mount(relay(stored.server, host="192.0.2.1").view(stored), rdma="rc", mem="64M")
    run("cp", source, mounted.path / "file")
    assert token_share(mounted.status(), "put") >= 0.95
    run("cmp", source, stored.server.root / stored.name / "file")
    mounted.remount()
    run("cmp", source, mounted.path / "file")
    assert token_share(mounted.status(), "get") >= 0.95 and mounted.status()["transport"] == "rc"
    source.unlink()
