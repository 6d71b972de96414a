"""Keys from each source, their renewal under a working mount, and the options that go with them."""

import contextlib
import errno
import json
import os
import re
import threading
import time

import pytest

from harness import (ACCESS_KEY, SECRET_KEY, MiB, Minio, faults, free_port, program, run, signing,
                     wait_until)
from harness.proxy import Response
from harness.sts import Sts
from support.mounts import expect_refusal, fails_with, noise, token_share

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
OWN_KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
ROLE = "[default]\nrole_arn = arn:aws:iam::1:role/a\n"


@pytest.fixture
def sts(gateway, cleanup):
    return cleanup.enter_context(contextlib.closing(Sts(gateway)))


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / "next").write_text(text)
        return (tmp_path / "next").replace(tmp_path / name)
    return write


@pytest.fixture
def sts_mount(gateway_bucket, mount, sts, save):
    """sts_mount(config="", env={}, ...): a mount whose keys and store are both those of `sts`."""
    def make(config="", env=(), **options):
        env = {**NO_KEYS, "AWS_ENDPOINT_URL_STS": f"{sts.endpoint}/sts", **dict(env)}
        options = {"endpoint": sts.endpoint, "rdma": "off", "part_size": "5M", **options}
        return mount(gateway_bucket, env=env, config_file=save("config", config), **options)
    return make


def agent(sts):
    return {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{sts.endpoint}/agent",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN": sts.pass_word}


def revoking(sts, together=1):
    all_here = threading.Barrier(together, action=sts.revoke_all, timeout=30)

    def fault(exchange):
        all_here.wait()
        sts.answer(exchange)
    return fault


def assert_no_secret(sts, text):
    hidden = [part for keys in sts.issued.values() for part in (keys.secret, keys.token[:40])]
    assert not [part for part in (*hidden, sts.pass_word) if part in text]


@pytest.mark.threads
def test_a_copy_across_two_expiries_finishes_whole(gateway_bucket, sts, sts_mount, save):
    sts.lifetime, data = 2, noise(16 * MiB)
    gateway_bucket.put("source", data)
    token = save("token", sts.pass_word)
    mounted = sts_mount(f"{ROLE}web_identity_token_file = {token}", rdma="ucx", debug=True)
    with open(mounted.path / "source", "rb") as source, open(mounted.path / "copy", "wb") as copy:
        for _ in range(2):
            copy.write(source.read(6 * MiB))
            expiry = mounted.status()["credentials_expire_at"]
            sts.pass_word += "x"
            save("token", f"{sts.pass_word}\n")
            wait_until(lambda: time.time() > expiry, "the keys to expire")
        copy.write(source.read())
    assert gateway_bucket.get("copy") == data
    assert len(sts.used) >= 3 and len(sts.seen("create")) <= 2  # one upload is the mount's probe
    assert mounted.status()["credentials"] == "role arn:aws:iam::1:role/a, by web identity"
    assert mounted.status()["token_failures"] == 0
    assert_no_secret(sts, mounted.log())


@pytest.mark.threads
def test_keys_that_are_revoked_cost_one_fetch_and_no_token(gateway_bucket, sts, sts_mount):
    """All three parts are refused at once. A part that started later, during a fence, would go by
    HTTP."""
    data = noise(11 * MiB)
    gateway_bucket.put("source", data)
    mounted = sts_mount(env=agent(sts), rdma="ucx", ttl="inf")
    sts.inject(revoking(sts, together=3), "part", times=3)
    (mounted.path / "copy").write_bytes(data)
    assert gateway_bucket.get("copy") == data
    assert (len(sts.issued), sts.refused) == (2, 3)

    sts.inject(revoking(sts), "get", times=1)
    assert (mounted.path / "source").read_bytes() == data
    assert len(sts.issued) == 3 and sts.refused >= 4
    assert mounted.status()["token_failures"] == 0 and token_share(mounted.status(), "put") == 1


def test_a_bare_refusal_is_doubted_only_once(gateway_bucket, sts, sts_mount):
    gateway_bucket.put("f", b"data")
    mounted = sts_mount(env=agent(sts), ttl=0)
    sts.inject(revoking(sts), "head", times=1)
    assert (mounted.path / "f").stat().st_size == 4
    sts.inject(faults.error(403, "AccessDenied"), "head", "get")
    for _ in range(5):
        with fails_with(errno.EACCES):
            (mounted.path / "f").read_bytes()
    assert len(sts.issued) == 3


def test_dead_keys_in_one_trial_do_not_end_all_trials(sts, sts_mount):
    mounted = sts_mount(env=agent(sts))
    sts.inject(faults.error(400, "ExpiredToken"), "delete", times=2, trials=True)
    for data in b"new", b"changed":
        (mounted.path / "f").write_bytes(data)
    assert mounted.status()["conditions"]["put"] == {"if_none_match": "unproved",
                                                     "if_match": "enforced"}


def test_a_rotated_file_is_read_again(gateway_bucket, sts, sts_mount, save, tmp_path):
    save("keys", sts.issue().as_profile("mine"))
    mounted = sts_mount(start=False, credentials_file="keys", profile="mine",
                        env={"HOME": None, "PATH": None}, wrapper=["env", "-C", tmp_path])
    assert mounted.attempt().returncode == 0  # in the background, where it leaves this directory
    assert mounted.status()["credentials"] == f'profile "mine" in {tmp_path}/keys'

    sts.revoke_all()
    save("keys", sts.issue().as_profile("mine"))
    (mounted.path / "f").write_bytes(b"data")

    refused, last = sts.refused, sts.issue()
    save("keys", last.as_profile("mine")[:-9])
    wait_until(lambda: (mounted.path / "f").write_bytes(b"data") and sts.refused > refused,
               "the half-written file to be tried")
    save("keys", last.as_profile("mine"))
    wait_until(lambda: (mounted.path / "f").write_bytes(b"data") and sts.used[last.id],
               "the whole file to be used")


def test_fixed_keys_have_no_thread(gateway_bucket, mount):
    mounted = mount(gateway_bucket, rdma="off")
    status = mounted.status()
    assert (status["credentials"], status["credentials_expire_at"]) == ("the environment", 0)
    names = mounted.thread_files("comm")
    assert "http\n" in names and "keys\n" not in names


def test_a_chain_of_roles_from_instance_metadata(sts, sts_mount):
    env = {"AWS_EC2_METADATA_DISABLED": None, "AWS_EC2_METADATA_SERVICE_ENDPOINT": sts.endpoint}
    expect_refusal(sts_mount(env=env, start=False), "no credentials")
    assert not sts.requests
    mounted = sts_mount(f"{ROLE}source_profile = b\nexternal_id = x+y\nduration_seconds = 900\n"
                        "[profile b]\nrole_arn = b\ncredential_source = Ec2InstanceMetadata", env)
    instance, middle, last = sts.issued
    assert [(form["RoleArn"][-1], form["signer"]) for form in sts.forms] == [("b", instance),
                                                                             ("a", middle)]
    assert sts.forms[1].items() >= {"ExternalId": "x+y", "DurationSeconds": "900"}.items()
    assert list(sts.used) == [last]
    assert mounted.status()["credentials_expire_at"] == sts.issued[last].expire_at


def test_doctor_names_the_source_and_takes_no_proxy_to_an_agent(gateway_bucket, sts):
    env = {**NO_KEYS, **agent(sts), "http_proxy": f"http://127.0.0.1:{free_port()}"}
    found = run(program("s3rdmafs"), "doctor", gateway_bucket.name, "-o",
                f"endpoint={sts.endpoint},rdma=off", env=env, check=False).stdout
    assert re.search(r"ok +credentials +a key pair, from the container endpoint, until \w", found)
    assert_no_secret(sts, found)


def test_a_source_that_fails_is_named_with_advice(sts, sts_mount, save):
    dead, token = f"http://127.0.0.1:{free_port()}", save("token", "hunter2")
    role, web = f"{ROLE}source_profile = default\n", f"{ROLE}web_identity_token_file = "
    keys = sts.issue().as_profile()
    sts.inject(faults.stall, when=lambda request: request.key == "silent")
    stale = Response(403, {"date": "Sat, 01 Jan 2000 00:00:00 GMT"},
                     b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
    sts.inject(lambda exchange: exchange.reply(stale), when=lambda request: request.key == "stale")
    for config, env, cause in [
        (keys.replace("_key = ", "_key = x"), {},
         'SignatureDoesNotMatch.*check aws_secret_access_key of profile "default" in /.*/config'),
        (keys.replace("_id = ", "_id = x"), {}, "InvalidAccessKeyId.*check aws_access_key_id of"),
        (f"{role}{OWN_KEYS[:-2]}", {}, "role arn.*SignatureDoesNotMatch.*aws_secret_access_key of"),
        (f"{role}{OWN_KEYS}", {"AWS_ENDPOINT_URL_STS": dead},
         f"{dead}.*connect.*check AWS_ENDPOINT_URL_STS, and that the server is running"),
        (f"{role}{OWN_KEYS}", {"AWS_ENDPOINT_URL_STS": f"{sts.endpoint}/sts/silent"},
         "role arn.*timed out.*check AWS_ENDPOINT_URL_STS"),
        (f"{role}{OWN_KEYS}", {"AWS_ENDPOINT_URL_STS": f"{sts.endpoint}/sts/stale"},
         "SignatureDoesNotMatch.*check this host's clock"),
        (f"{web}{token}", {}, f"403 InvalidIdentityToken \\(check [^(]* token in {token}\\)$"),
        (f"{web}{token}.gone", {}, "token.gone: No such file.*check"),
        ("", {**agent(sts), "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token)},
         "container endpoint.*401.*check AWS_CONTAINER_CREDENTIALS_FULL_URI and its authorization"),
        ("[default]\ncredential_process = sleep 99", {"PATH": None},
         "credential_process at /.*/config:2: it timed out; run it by hand"),
    ]:
        patience = {"timeout": 1} if "timed out" in cause else {}
        expect_refusal(sts_mount(config, env, start=False, **patience), cause)


def test_slow_keys_and_a_silent_store_share_the_ten_seconds(sts, sts_mount):
    def late(exchange):
        asked.append(time.monotonic())
        sts.closed.wait(4.5)
        sts.answer(exchange)

    asked = []
    sts.inject(faults.stall, "list")
    sts.inject(late)
    expect_refusal(sts_mount(env=agent(sts), start=False), "timed out.*check endpoint=")
    assert time.monotonic() - asked[0] < 10


def test_the_way_to_the_store_is_named_with_advice(minio_tls, minio_bucket, mount, proxy, save):
    plain, secure = minio_bucket.server.address, minio_tls.address
    website = proxy(minio_bucket.server)
    website.inject(faults.web_page(200))
    for options, cause in [
        ({"endpoint": f"http://127.0.0.1:{free_port()}"}, "connect.*check endpoint=.*is running"),
        ({"endpoint": f"https://{plain}"}, "check endpoint=.*needs http://"),
        ({"endpoint": f"http://{secure}"}, "check endpoint=.*needs https://"),
        ({"endpoint": f"https://{secure}"}, "certificate.*give its authority with ca_bundle="),
        ({"endpoint": f"https://{secure}", "ca_bundle": save("ca", "text")}, "in PEM form"),
        ({"endpoint": website.endpoint}, "not an S3 listing.*check endpoint="),
        ({"ca_bundle": "/absent"}, "/absent: No such file.*check ca_bundle="),
        ({"anonymous": True}, "AccessDenied.*not public; give keys"),
    ]:
        expect_refusal(mount(minio_bucket, start=False, **options), cause)


def test_a_role_from_minios_own_sts(minio_tls, new_bucket, mount, save):
    bucket = new_bucket(minio_tls)
    config = save("config", f"{ROLE}source_profile = default\nduration_seconds = 900\n{OWN_KEYS}"
                            f"endpoint_url = {minio_tls.endpoint}\n"
                            f"ca_bundle = {minio_tls.ca_bundle}\n")
    mounted = mount(bucket, config_file=config, endpoint=None,
                    env={**NO_KEYS, "AWS_CA_BUNDLE": None})
    (mounted.path / "f").write_bytes(b"data")
    assert bucket.get("f") == b"data"
    assert 600 < mounted.status()["credentials_expire_at"] - time.time() <= 900


def test_a_public_bucket_needs_no_keys(minio_bucket, mount):
    minio_bucket.put("f", b"data")
    minio_bucket.s3.put_bucket_policy(Bucket=minio_bucket.name, Policy=json.dumps({
        "Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{minio_bucket.name}{end}" for end in ("", "/*")]}]}))
    mounted = mount(minio_bucket, anonymous=True)
    assert (mounted.path / "f").read_bytes() == b"data"
    with fails_with(errno.EACCES):
        (mounted.path / "g").write_bytes(b"data")


@pytest.mark.minio
def test_virtual_hosts_classes_and_encryption_on_minio(tmp_path, cleanup, new_bucket, mount):
    server = cleanup.enter_context(contextlib.closing(Minio(tmp_path / "minio")))
    server.env.update(MINIO_DOMAIN="s3.localhost", MINIO_KMS_SECRET_KEY=f"mine:{'A' * 43}=")
    server.start()
    bucket, data = new_bucket(server), noise(6 * MiB)
    bucket.put("old", b"data", ServerSideEncryption="AES256")
    mounted = mount(bucket, endpoint=f"http://s3.localhost:{server.port}", addressing="virtual",
                    storage_class="reduced_redundancy", sse_kms_key="mine", part_size="5M")
    (mounted.path / "d").mkdir()
    (mounted.path / "d/small").write_bytes(b"data")
    (mounted.path / "large").write_bytes(data)
    with open(mounted.path / "large", "ab") as file:
        file.write(b"more")
    (mounted.path / "old").rename(mounted.path / "new")
    assert sorted(os.listdir(mounted.path)) == ["d", "large", "new"]
    heads = {key: bucket.head(key) for key in bucket.keys()}
    assert {key: head.get("StorageClass") for key, head in heads.items()} == {
        "d/": None, **dict.fromkeys(["d/small", "large", "new"], "REDUCED_REDUNDANCY")}
    assert {head["SSEKMSKeyId"][-4:] for head in heads.values()} == {"mine"}
    mounted.remount()
    assert (mounted.path / "large").read_bytes() == data + b"more"


def test_what_every_request_carries(gateway_bucket, proxy, mount):
    def store(exchange):
        headers = exchange.seen.headers
        assert headers["host"].startswith(f"{gateway_bucket.name}.s3.localhost:")
        if "/moved/" not in headers["authorization"]:
            return exchange.reply(Response(301, {"x-amz-bucket-region": "moved"}))
        assert {"host", "x-amz-request-payer"} <= set(signing.signed_names(headers))
        exchange.path = f"/{gateway_bucket.name}{exchange.path}"
        exchange.rewrite(x_amz_server_side_encryption=None)
        exchange.relay()

    front = proxy(gateway_bucket.server)
    front.answer = store
    mounted = mount(gateway_bucket, endpoint=front.endpoint.replace("127.0.0.1", "s3.localhost"),
                    addressing="virtual", requester_pays=True, sse="AES256", storage_class="COLD")
    (mounted.path / "f").write_bytes(b"data")
    puts = [request for request in front.requests + front.trials if request.op == "put"]
    assert {request.headers["x-amz-server-side-encryption"] for request in puts} == {"AES256"}
    assert len(puts) > 1
    assert [request.key for request in puts if "x-amz-storage-class" in request.headers] == ["f"]
