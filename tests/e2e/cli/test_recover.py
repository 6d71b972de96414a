"""`s3rdmafs recover` lists the changes that are kept, and stores, extracts or discards them."""

import errno
import os
import re
import stat

import pytest

from harness import MiB, faults, program, run
from support.mounts import PART, causes, fails_with, noise, on_key

KEY = "d/a b%\n.bin"


def lose_a_race(mounted, change, flags=os.O_WRONLY | os.O_CREAT):
    """Return the change that is kept."""
    mounted.bucket.put("d/")
    file = os.open(mounted.path / KEY, flags, 0o640)
    change(file)
    mounted.bucket.put(KEY, b"the winner")
    with fails_with(errno.ESTALE):
        os.close(file)
    return mounted.kept()[-1]


def writing(data):
    return lambda file: os.write(file, data)


def refused(mounted, *arguments):
    result = mounted.recover(*arguments, check=False)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize("status, code, error", [
    (403, "AccessDenied", errno.EACCES),
    (403, "InvalidAccessKeyId", errno.EACCES),
    (507, "InsufficientStorage", errno.ENOSPC),
    (403, "QuotaExceeded", errno.EDQUOT),
    (400, "InvalidArgument", errno.EIO),
])
def test_what_the_store_refused_is_stored_when_asked(bucket, front, mount, status, code, error):
    mounted = mount(bucket, endpoint=front.endpoint, ttl="inf")
    front.inject(faults.error(status, code), "put", when=on_key("out"))
    with fails_with(error):
        (mounted.path / "out").write_bytes(b"results")
    assert not (mounted.path / "out").exists()
    assert causes(mounted) == [("out", "refused")]
    assert code in mounted.recover().stdout and code in refused(mounted, "--store", "--all")
    front.heal()
    assert run(mounted.program, "sync", mounted.path, check=False).returncode == 1
    assert bucket.keys() == []
    mounted.recover("--store", "--all")
    assert bucket.get("out") == (mounted.path / "out").read_bytes() == b"results"
    assert mounted.recover().stdout == "Nothing is kept.\n"
    assert run(mounted.program, "umount", mounted.path).stderr == ""


def test_a_file_whose_name_became_a_directory_is_kept(bucket, mount, tmp_path):
    mounted = mount(bucket)
    file = os.open(mounted.path / "f", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"results")
    (mount(bucket).path / "f").mkdir()
    # The gateway cannot have a file and a directory of one name.
    if bucket.server.transport == "ucx":
        with pytest.raises(OSError):
            os.close(file)
        mounted.recover("--extract", mounted.kept()[0]["id"], tmp_path / "f")
        assert (tmp_path / "f").read_bytes() == b"results"
    else:
        os.close(file)
        assert bucket.get("f") == b"results"


@pytest.mark.each_store
@pytest.mark.smoke
def test_a_loser_replaces_the_winner_only_if_told_to(bucket, mount):
    mounted = mount(bucket, ttl="inf")
    change = lose_a_race(mounted, writing(b"ours"))
    assert (change["key"], change["cause"], change["size"]) == (KEY, "conflict", 4)
    assert re.fullmatch(rf"{change['id']}  d/a b%\\x0a.bin\n    why    somebody else .*\n"
                        "    size   4 B: 4 B on disk\n", mounted.recover().stdout)
    assert "--replace overwrites that" in refused(mounted, "--store", change["id"])
    assert bucket.get(KEY) == (mounted.path / KEY).read_bytes() == b"the winner"
    mounted.recover("--store", "--replace", change["id"])
    assert bucket.get(KEY) == (mounted.path / KEY).read_bytes() == b"ours"
    assert stat.S_IMODE((mounted.path / KEY).stat().st_mode) == 0o640


def test_a_large_loser_loses_none_of_its_parts(bucket, mount, cache_dir, tmp_path):
    mounted = mount(bucket, mem="32M", cache_dir=cache_dir)
    change = lose_a_race(mounted, writing(data := noise(6 * PART + 1)))
    assert change["bytes"]["uploaded"] >= PART
    assert change["bytes"]["uploaded"] + change["bytes"]["kept"] == len(data)
    assert "only an open upload has" in refused(mounted, "--extract", change["id"], tmp_path / "f")
    mounted.remount()
    mounted.recover("--store", "--replace", change["id"])
    assert bucket.get(KEY) == data
    assert (bucket.uploads(), mounted.kept()) == ([], [])


@pytest.mark.each_store
def test_parts_that_the_store_has_ended_are_listed_as_lost(bucket, mount, tmp_path):
    mounted = mount(bucket, mem="32M")
    change = lose_a_race(mounted, writing(data := noise(6 * PART)))
    [upload] = bucket.uploads()
    bucket.s3.abort_multipart_upload(Bucket=bucket.name, Key=KEY, UploadId=upload["UploadId"])
    refused(mounted, "--store", "--replace", change["id"])
    [now] = mounted.kept()
    assert (now["cause"], now["bytes"]["lost"]) == ("incomplete", change["bytes"]["uploaded"])
    assert "LOST" in mounted.recover().stdout
    assert "that is lost" in refused(mounted, "--extract", change["id"], tmp_path / "f")
    assert (tmp_path / "f").read_bytes()[:PART] == data[:PART]
    assert bucket.get(KEY) == b"the winner"


@pytest.mark.each_store
def test_discarding_ends_the_upload(bucket, mount, cache_dir):
    mounted = mount(bucket, mem="32M", cache_dir=cache_dir)
    mounted.recover("--discard", lose_a_race(mounted, writing(noise(6 * PART)))["id"])
    assert (bucket.uploads(), list(cache_dir.glob("*/u*/*"))) == ([], [])
    assert run(mounted.program, "umount", mounted.path).stderr == ""


def test_an_upload_needs_its_own_part_size(gateway_bucket, mount):
    change = lose_a_race(mount(gateway_bucket, mem="32M"), writing(noise(6 * PART)))
    other = mount(gateway_bucket, part_size="5M")
    assert "part_size=8M" in refused(other, "--store", "--replace", change["id"])


def test_a_patch_is_laid_over_a_copy_or_over_the_winner(bucket, mount, tmp_path):
    base = noise(3 * PART)
    ours = bytearray(base + bytes(100))

    def patch(file):
        for offset, data in {5: b"head", 2 * PART - 1: b"across", len(ours) - 4: b"tail"}.items():
            os.pwrite(file, data, offset)
            ours[offset:offset + len(data)] = data

    bucket.put(KEY, base)
    change = lose_a_race(mounted := mount(bucket), patch)
    assert "extract over a copy" in refused(mounted, "--extract", change["id"], tmp_path / "bare")
    (tmp_path / "copy").write_bytes(base + b"x" * 200)
    mounted.recover("--extract", change["id"], tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == ours
    bucket.put(KEY, b"new" + base[3:])
    assert "lays the changes over" in refused(mounted, "--store", change["id"])
    mounted.recover("--store", "--replace", change["id"])
    assert bucket.get(KEY) == b"new" + ours[3:]


def test_a_patch_that_fills_the_budget_can_be_stored(gateway_bucket, proxy, mount, cache_dir):
    gateway_bucket.put("f", bytes(10 * PART))
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, mem="32M", cache_dir=cache_dir,
                    cache_size="42M")
    file = os.open(mounted.path / "f", os.O_WRONLY)
    for index in range(10):
        os.pwrite(file, noise(4 * MiB, index), index * PART)
    front.inject(faults.error(403, "AccessDenied"), "create", times=1)
    with fails_with(errno.EACCES):
        os.close(file)
    mounted.recover("--store", "--all")
    assert gateway_bucket.get("f") == b"".join(noise(4 * MiB, index) + bytes(4 * MiB)
                                               for index in range(10))


def test_it_needs_no_mount_to_list_extract_and_discard(gateway_bucket, mount, cache_dir, tmp_path):
    def recover(*arguments, **options):
        return run(mounted.program, "recover", cache_dir, *arguments, **options)

    change = lose_a_race(mounted := mount(gateway_bucket, cache_dir=cache_dir), writing(b"ours"))
    mounted.unmount()
    assert f"from   {gateway_bucket.server.endpoint}/{gateway_bucket.name}/\n" in recover().stdout
    (target := tmp_path / "f").write_bytes(b"precious")
    assert "exists" in recover("--extract", change["id"], target, check=False).stderr
    assert target.read_bytes() == b"precious"
    recover("--extract", "--replace", change["id"], target)
    assert target.read_bytes() == b"ours"
    assert "needs a mount" in recover("--store", change["id"], check=False).stderr
    recover("--discard", change["id"])
    assert "nothing is kept in it" in recover().stdout


def test_a_mount_touches_only_its_own(gateway_bucket, new_bucket, mount):
    change = lose_a_race(mount(gateway_bucket), writing(b"ours"))
    other = mount(new_bucket(gateway_bucket.server))
    assert "Other endpoints, buckets or prefixes have 1" in other.recover().stdout
    assert "no such change" in refused(other, "--store", "--replace", change["id"])
    assert other.bucket.keys() == [] and other.status()["kept_files"] == 0


def test_it_is_for_the_owner_alone(gateway_bucket, mount):
    mounted = mount(gateway_bucket, allow_other=True)
    change = lose_a_race(mounted, writing(b"ours"))
    executable, top = (os.open(path, os.O_RDONLY) for path in (mounted.program, mounted.path))
    for descriptor in executable, top:
        os.set_inheritable(descriptor, True)
    try:
        status = os.spawnvp(os.P_WAIT, "setpriv", [
            "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
            f"/proc/self/fd/{executable}", "recover", f"/proc/self/fd/{top}", "--discard",
            change["id"]])
    finally:
        os.close(executable), os.close(top)
    assert status == 1 and mounted.kept() == [change]


@pytest.mark.parametrize("damage, complaint", [
    (lambda text: text[:-3], "it is damaged"),
    (lambda text: text.replace("size 4", "size 5"), "it is damaged"),
    (lambda text: text.replace("\nmeta ", "\nmeta a%0D%0Ab=c\nmeta ", 1), "it is damaged"),
    (lambda text: text.replace("unsaved 2", "unsaved 3"), "a later release wrote it"),
], ids=["cut short", "a gap", "a forged header", "a later version"])
def test_a_note_that_cannot_be_read_is_named_and_left(gateway_bucket, mount, cache_dir, damage,
                                                      complaint):
    change = lose_a_race(mounted := mount(gateway_bucket, cache_dir=cache_dir), writing(b"ours"))
    [note] = cache_dir.glob("*/unsaved/*.txt")
    note.write_text(damage(note.read_text()))
    mounted.remount()
    assert f"cannot read {note}: {complaint}" in refused(mounted)
    assert "cannot read its note" in refused(mounted, "--store", "--replace", change["id"])
    assert note.with_suffix(".data").read_bytes() == b"ours"


@pytest.mark.parametrize("arguments, complaint", [
    ("", "needs a mount point"),
    (". id", "say what to do"),
    (". --store", "give some IDs or else --all"),
    (". --store --discard id", "give one of"),
    (". --store --all --replace", "--replace goes with"),
    (". --extract id", "one ID and a FILE"),
    (". --stroe id", "did you mean --store?"),
])
def test_bad_usage_is_explained(arguments, complaint):
    result = run(program("s3rdmafs"), "recover", *arguments.split(), check=False)
    assert result.returncode == 2 and complaint in result.stderr
