"""Starting and stopping a mount, and what it says when it cannot start."""

import errno
import os
import signal
from pathlib import Path

import pytest

from harness import Bucket, free_port, is_mounted, program, run, wait_until
from harness.faults import error, stall
from support.mounts import PART, discards, expect_refusal, fails_with, ignoring, noise, token_share


def test_the_command_returns_once_the_mount_works(bucket, mount):
    bucket.put("f", b"data")
    mounted = mount(bucket, start=False)
    result = mounted.attempt()  # which also waits for the daemon to let go of our pipes
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert (mounted.path / "f").read_bytes() == b"data"

    process = Path(f"/proc/{mounted.status()['pid']}")
    assert os.readlink(process / "cwd") == "/"
    mounted.unmount()
    wait_until(lambda: not (process / "cwd").exists(), "the daemon to exit")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unmounts(gateway_bucket, mount, number):
    mounted = mount(gateway_bucket)
    mounted.status()
    os.kill(mounted.pid, number)
    wait_until(lambda: not is_mounted(mounted.path), "the unmount")
    mounted.expect_exit(0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_ignored_signal_stays_ignored(new_gateway, new_bucket, mount, number):
    with ignoring(number):
        gateway = new_gateway()
        mounted = mount(new_bucket(gateway))
    mounted.status()
    for daemon in (mounted, gateway):
        assert discards(daemon.pid, number)
        os.kill(daemon.pid, number)
    (mounted.path / "f").write_bytes(b"data")
    assert mounted.running and gateway.running


@pytest.mark.parametrize("variable, cause", [("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"),
                                             ("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId")])
@pytest.mark.each_store
def test_a_wrong_key_is_named(bucket, mount, variable, cause):
    expect_refusal(mount(bucket, start=False, env={variable: "wrong"}), f"{cause}.*{variable}")


def test_missing_keys_are_named(gateway_bucket, mount):
    expect_refusal(mount(gateway_bucket, start=False, env={"AWS_ACCESS_KEY_ID": None}),
                   "no credentials")


@pytest.mark.each_store
def test_a_wrong_bucket_is_named(bucket, mount):
    expect_refusal(mount(Bucket(bucket.server, "absent"), start=False), '"absent".*NoSuchBucket')


def test_a_wrong_endpoint_is_named(gateway_bucket, mount):
    dead = f"http://127.0.0.1:{free_port()}"
    expect_refusal(mount(gateway_bucket, start=False, endpoint=dead), f"{dead}.*connect")
    expect_refusal(mount(gateway_bucket, start=False, endpoint="ftp://127.0.0.1"), "must be http")


def test_a_silent_endpoint_is_given_up_on(gateway_bucket, mount, proxy):
    front = proxy(gateway_bucket.server)
    front.inject(stall)
    expect_refusal(mount(gateway_bucket, start=False, endpoint=front.endpoint, timeout=1),
                   "timed out")


def test_an_unusable_mount_point_is_named(gateway_bucket, mount):
    mounted = mount(gateway_bucket, start=False)
    mounted.path.rmdir()
    expect_refusal(mounted, "mount point.*No such file.*; make it with mkdir")
    mounted.path.touch()
    expect_refusal(mounted, "mount point.*Not a directory; give a directory")


def test_a_mount_point_that_is_taken_is_named(gateway_bucket, mount):
    mounted = mount(gateway_bucket)
    refusal = mounted.attempt()
    assert (refusal.returncode, refusal.stderr) == (1, (
        f's3rdmafs: error: a bucket is already mounted on "{mounted.path}"; '
        'run "s3rdmafs umount" first\n'))


def test_a_dead_mount_is_replaced_once_the_store_answers(gateway_bucket, mount, proxy):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    (mounted.path / "f").write_bytes(b"data")
    mounted.crash()
    front.inject(error(403, "AccessDenied"))
    assert "AccessDenied" in mounted.attempt().stderr
    with fails_with(errno.ENOTCONN):
        (mounted.path / "lost").touch()
    front.heal()
    assert "whose daemon has died" in mounted.attempt().stderr
    assert (mounted.path / "f").read_bytes() == b"data"
    run(program("s3rdmafs"), "umount", mounted.path)
    assert not is_mounted(mounted.path)


@pytest.mark.parametrize("sandbox, cause", [
    (["--dev", "/dev"], "cannot open /dev/fuse: No such file.*modprobe fuse"),
    (["--cap-drop", "ALL"], "the mount was refused.*not permitted.*--cap-add SYS_ADMIN")])
def test_a_container_that_cannot_mount_is_told_why(gateway_bucket, mount, sandbox, cause):
    expect_refusal(mount(gateway_bucket, start=False, rdma="off",
                         wrapper=["bwrap", "--dev-bind", "/", "/", *sandbox]), cause)


@pytest.mark.parametrize("option, cause", [
    ({"cahce_dir": "/x"}, r'unknown option "cahce_dir"; did you mean cache_dir=\?'),
    ({"allow-other": True}, r"did you mean allow_other\?"),
    ({"memory": "1G"}, r"did you mean mem=\?"),
    ({"colour": "red"}, 'unknown option "colour"; see s3rdmafs --help'),
    ({"url": "http://127.0.0.1"}, 'no option "url"; use endpoint='),
    ({"mem": "lots"}, "mem=lots: expected a size of up to 64T, such as 512M or 1.5G"),
    ({"mem": "60T"}, "mem is 60.0 TiB, and this host or cgroup has .*; lower mem="),
    ({"cache_dir": "~/cache"}, r"with \$HOME in the place of ~"),
    ({"netdev": True}, r"did you mean _netdev\?"),
    ({"log_level": "loud"}, "expected error, warning, info or debug")])
def test_a_bad_option_is_named(gateway_bucket, mount, option, cause):
    expect_refusal(mount(gateway_bucket, start=False, **option), cause)


def test_durations_take_units_and_sizes_take_fractions(gateway_bucket, mount, tmp_path):
    mounted = mount(gateway_bucket, ttl="5m", timeout="1.5m", mem="64.3M", cache_size="0.25G",
                    cache_dir=tmp_path / "cache")
    assert mounted.status()["disk_bytes"] == 256 << 20
    (mounted.path / "f").write_bytes(data := noise(2 * PART + 1))
    assert (mounted.path / "f").read_bytes() == data


def test_a_slip_on_the_command_line_gets_a_hint(gateway, tmp_path):
    for words, hint in {("stauts", tmp_path): "did you mean the command status?",
                        ("mount", "s3://b", tmp_path): 'so leave out "mount"',
                        ("s3://b", tmp_path, "mem=1G"): '"mem"; options go after -o'}.items():
        result = run(program("s3rdmafs"), *words, f"-oendpoint={gateway.endpoint}", check=False)
        assert result.returncode == 1 and hint in result.stderr


@pytest.mark.parametrize("word", ["stauts", "statu", "Status", "snyc", "recove", "umont", "worm"])
def test_a_mistyped_command_sends_no_request(gateway, proxy, tmp_path, word):
    front = proxy(gateway)
    result = run(program("s3rdmafs"), word, tmp_path, env={"AWS_ENDPOINT_URL": front.endpoint},
                 check=False)
    assert result.returncode == 1 and f"as s3://{word}" in result.stderr
    assert front.requests == []


def test_a_bucket_that_looks_like_a_command_can_be_mounted(new_gateway, new_bucket, mount):
    bucket = new_bucket(new_gateway(), "stats")
    path, options = mount(bucket, start=False).path, f"endpoint={bucket.server.endpoint},rdma=off"
    helper = program("s3rdmafs")
    for command in ([helper, "s3://stats", path, "-o", options],
                    ["mount.fuse3", f"{helper}#stats", path, "-o", f"rw,{options}"]):
        run(*command)
        run(helper, "umount", path)


def test_the_source_as_people_type_it(gateway_bucket, mount):
    gateway_bucket.put("a/b/f", b"data")
    path = mount(gateway_bucket, start=False).path
    for source, name in {"{}": "a/b/f", "{}:": "a/b/f", "{}:a/b": "f", "{}:/a/": "b/f",
                         "{}/a//": "b/f", "S3://{}/a/b/": "f"}.items():
        run(program("s3rdmafs"), source.format(gateway_bucket.name), f"{path}/", "-o",
            f"endpoint={gateway_bucket.server.endpoint}/,mem=128mb,rdma=off")
        assert (path / name).read_bytes() == b"data"
        run(program("s3rdmafs"), "umount", f"{path}//")
        assert not is_mounted(path)


def test_https_is_verified(minio_tls, new_bucket, mount):
    bucket, data = new_bucket(minio_tls), noise(2 * PART + 1)
    expect_refusal(mount(bucket, start=False, env={"AWS_CA_BUNDLE": None}), "certificate")
    expect_refusal(mount(bucket, start=False, endpoint=f"https://localhost:{minio_tls.port}"),
                   "localhost.*name")
    mounted = mount(bucket)
    (mounted.path / "f").write_bytes(data)
    mounted.remount()
    assert (mounted.path / "f").read_bytes() == data


def test_a_read_only_mount_writes_nothing(gateway_bucket, mount, proxy):
    gateway_bucket.put("f", b"data")
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, ro=True)
    with fails_with(errno.EROFS):
        (mounted.path / "f").write_bytes(b"")
    assert (mounted.path / "f").read_bytes() == b"data"
    assert token_share(mounted.status(), "get") == 1
    assert {request.method for request in front.requests} == {"GET", "HEAD"}
