"""Many small files: one request for each, sent ahead where that pays, with every promise kept."""

import errno
import os
import random
import time
from pathlib import Path

import pytest

from harness import MiB, run, wait_until
from harness.synthetic import Stored, Synthetic
from support.mounts import Hold, counting, fails_with, noise, on_key, together

FEW = 16  # requests that the mount may need to recognise an access pattern


def numbered(count):
    return [f"{number:05}" for number in range(count)]


def fill(bucket, count):
    files = {name: noise(5000 + number, number) for number, name in enumerate(numbered(count))}
    for name, body in files.items():
        bucket.put(name, body, Metadata={"mode": str(0o100600)})
    return files


def read_all(root, names):
    return {name: (root / name).read_bytes() for name in names}


def keys_of(front, op):
    return [request.key for request in front.seen(op) if not request.is_trial]


@pytest.mark.parametrize("by_number", [False, True], ids=["as listed", "by inode number"])
@pytest.mark.threads
def test_files_that_are_read_in_order_are_fetched_once_and_many_at_a_time(synthetic, by_number):
    mounted, front = synthetic(Synthetic(numbered(300), page=120), ttl="inf")
    entries = list(os.scandir(mounted.path))
    if by_number:
        entries.sort(key=os.DirEntry.inode)
    names = [entry.name for entry in entries]
    front.inject(together(16), "get", times=16, when=lambda request: request.key in names[250:290])
    assert set(read_all(mounted.path, names).values()) == {bytes(4096)}
    assert sorted(keys_of(front, "get")) == sorted(names)
    assert len(keys_of(front, "head")) <= FEW


@pytest.mark.threads
def test_tar_gets_bytes_and_attributes_from_what_was_sent_ahead(bucket, mount, tmp_path):
    files = fill(bucket, 60)
    mounted = mount(bucket, ttl="inf")
    with counting(mounted) as made:
        run("tar", "-C", mounted.path, "-cf", tmp_path / "all.tar", ".")
    assert made["get"] == len(files) and made["head"] <= FEW
    (out := tmp_path / "out").mkdir()
    run("tar", "-C", out, "-xf", tmp_path / "all.tar")
    assert read_all(out, files) == files
    assert {(out / name).stat().st_mode for name in files} == {0o100600}


def test_a_get_is_the_lookup_of_a_file_that_is_read_at_random(synthetic):
    mounted, front = synthetic(Synthetic(numbered(5000)), ttl=0.05)
    names = random.Random(0).sample(os.listdir(mounted.path), 100)
    time.sleep(0.06)
    read_all(mounted.path, names)
    assert sorted(keys_of(front, "get")) == sorted(names)
    assert len(keys_of(front, "head")) <= FEW


def test_names_from_a_manifest_come_to_cost_one_request_each(synthetic):
    mounted, front = synthetic(Synthetic(f"a/b/{name}" for name in numbered(900)), ttl="inf")
    read_all(mounted.path / "a/b", random.Random(0).sample(numbered(900), 200))
    assert len(keys_of(front, "head")) <= 4 * FEW and len(keys_of(front, "get")) <= 200 + FEW


def test_a_file_vouches_for_the_directories_above_it(synthetic):
    mounted, front = synthetic(Synthetic(f"a/b/{name}" for name in numbered(30)), ttl=2)
    for name in numbered(30):
        (mounted.path / "a/b" / name).stat()
        time.sleep(0.1)
    assert [keys_of(front, "head").count(key) for key in ("a", "a/b")] == [1, 1]


def test_no_bytes_are_fetched_for_a_program_that_reads_none(synthetic):
    mounted, front = synthetic(Synthetic(numbered(200)))
    run("ls", "-l", mounted.path)
    for name in numbered(200):
        os.close(os.open(mounted.path / name, os.O_RDONLY))
    assert keys_of(front, "get") == []


def test_large_files_are_left_alone_between_the_small_ones_that_are_read(synthetic):
    store = Synthetic({f"{name}.{kind}": Stored(size) for name in numbered(40)
                       for kind, size in (("jpg", MiB), ("json", 5000))})
    mounted, front = synthetic(store, ttl="inf")
    read_all(mounted.path, labels := [name for name in os.listdir(mounted.path) if "json" in name])
    assert sorted(keys_of(front, "get")) == labels


def test_a_listing_of_one_directory_fetches_little_after_another_was_read(synthetic):
    store = Synthetic(f"{directory}/{name}" for directory in "ab" for name in numbered(200))
    mounted, front = synthetic(store, ttl="inf")
    names = os.listdir(mounted.path / "b")
    read_all(mounted.path / "a", os.listdir(mounted.path / "a"))
    assert {(mounted.path / "b" / name).stat().st_size for name in names} == {4096}
    assert len([key for key in keys_of(front, "get") if key.startswith("b/")]) <= 2 * FEW


def test_a_stat_does_not_wait_for_a_get_that_is_stuck(synthetic):
    mounted, front = synthetic(Synthetic(names := numbered(30)), ttl="inf", timeout=600)
    front.inject(hold := Hold(), "get", when=on_key(names[20]))
    read_all(mounted.path, os.listdir(mounted.path)[:20])
    assert hold.done.wait(60)
    assert (mounted.path / names[20]).stat().st_size == 4096
    hold.release()
    assert names[20] in keys_of(front, "head")


def test_what_is_sent_ahead_keeps_to_a_share_of_the_pool(synthetic):
    store = Synthetic(dict.fromkeys(numbered(100), Stored(MiB)))
    mounted, front = synthetic(store, ttl="inf", mem="64M")
    read_all(mounted.path, os.listdir(mounted.path)[:20])
    assert 20 < len(keys_of(front, "get")) <= 20 + 64 // 8


@pytest.mark.parametrize("ttl", [0.3, "inf"])
def test_what_was_sent_ahead_hides_no_later_change(gateway_bucket, mount, ttl):
    files = fill(gateway_bucket, 40)
    mounted = mount(gateway_bucket, ttl=ttl)
    root, names = mounted.path, os.listdir(mounted.path)
    # The mount learns of each read at its release, which comes late on a busy machine.
    read_all(root, names[:30])
    names = names[20:]
    wait_until(lambda: mounted.status()["rdma_get_bytes"] >= sum(map(len, files.values())),
               "the rest to come")
    (root / names[10]).write_bytes(b"ours")
    (root / names[11]).rename(root / names[12])
    (root / names[13]).unlink()
    expected = {names[10]: b"ours", names[12]: files[names[11]], names[19]: files[names[19]]}
    if ttl != "inf":
        gateway_bucket.put(names[14], theirs := noise(len(files[names[14]]), 99))
        expected[names[14]] = theirs
        time.sleep(ttl)
    assert read_all(root, expected) == expected
    assert not (root / names[11]).exists() and not (root / names[13]).exists()


def test_a_walk_gets_the_new_versions_of_what_it_has_listed(gateway_bucket, mount):
    names = list(fill(gateway_bucket, 30))
    root = mount(gateway_bucket, ttl=0.2).path
    os.listdir(root)
    now = {name: noise(6000, name) for name in names}
    for name, body in now.items():
        gateway_bucket.put(name, body)
    time.sleep(0.2)
    assert read_all(root, names) == now


def test_nothing_is_fetched_ahead_that_the_disk_cache_has(gateway_bucket, mount, cache_dir):
    files = fill(gateway_bucket, 40)
    mounted = mount(gateway_bucket, cache_dir=cache_dir)
    read_all(mounted.path, os.listdir(mounted.path))
    mounted.remount()
    with counting(mounted) as made:
        assert read_all(mounted.path, os.listdir(mounted.path)) == files
    assert made["get"] == 0


@pytest.mark.parametrize("rising", [True, False], ids=["rising names", "any names"])
@pytest.mark.threads
def test_each_of_many_new_files_costs_one_request(synthetic, rising):
    mounted, _ = synthetic(store := Synthetic(numbered(2500 if rising else 10)))
    names = [f"new{name}" for name in numbered(200)]
    if not rising:
        random.Random(0).shuffle(names)
    with counting(mounted) as made:
        for name in names:
            (mounted.path / name).write_bytes(b"x")
    assert made["put"] == len(names) and made["head"] <= len(names) // 4
    assert all(store.objects[name].size == 1 for name in names)


def make_files_until_unasked(mounted, front):
    """Afterwards a recent listing shows the names from "z" on as free."""
    for name in (f"{time.monotonic_ns():020}" for _ in range(1000)):
        (mounted.path / name).write_bytes(b"x")
        if name not in keys_of(front, "head"):
            return
    pytest.fail("every name was asked about")


def test_an_append_among_many_new_files_still_asks_the_store(synthetic):
    mounted, front = synthetic(store := Synthetic([]), ttl="inf")
    make_files_until_unasked(mounted, front)
    store.keys.append("z")
    store.objects["z"] = Stored(10)
    with open(mounted.path / "z", "ab") as file:
        assert file.tell() == 10


def test_a_name_that_was_made_since_the_listing_is_not_overwritten_in_silence(
        gateway_bucket, mount, proxy, cache_dir):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, cache_dir=cache_dir)
    for name in (f"z{number}" for number in range(20)):  # until the listing is recent enough
        make_files_until_unasked(mounted, front)
        gateway_bucket.put(name, b"theirs")
        file = open(mounted.path / name, "wb", buffering=0)
        file.write(b"ours")
        if name not in keys_of(front, "head"):
            break
        file.close()
    with fails_with(errno.ESTALE):
        file.close()
    assert gateway_bucket.get(name) == b"theirs"


def test_a_listing_that_nobody_asked_for_hides_no_name_for_long(synthetic):
    mounted, front = synthetic(store := Synthetic([]), ttl="inf")
    make_files_until_unasked(mounted, front)
    store.keys.append("z")
    store.objects["z"] = Stored(10)
    (mounted.path / "z").exists()  # the kernel may now cache the name as missing
    wait_until((mounted.path / "z").exists, "the name to show", 30)


@pytest.mark.parametrize("output", [None, "in", "out"])
def test_a_file_that_another_node_has_just_stored_is_there_for_a_worker(
        gateway_bucket, mount, output):
    root = mount(gateway_bucket).path
    (root / "in").mkdir(), (root / "out").mkdir()
    for name in numbered(40):
        gateway_bucket.put(f"in/{name}", b"task")
        assert (root / "in" / name).read_bytes() == b"task"
        assert not (root / "in" / f"{name}.stop").exists()
        if output:
            (root / output / f"{name}.done").write_bytes(b"result")


def test_the_kernel_reads_further_ahead_where_we_may_tell_it_to(synthetic):
    mounted, _ = synthetic(Synthetic([]))
    device = os.stat(mounted.path).st_dev
    setting = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")
    assert int(setting.read_text()) == (512 if os.access(setting, os.W_OK) else 128)
