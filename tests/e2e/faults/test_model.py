"""Random work, held to the promises by the reference model in model/."""

import contextlib
import os

import pytest

from harness import Ceph, MiB
from harness.uring import uring_allowed
from harness.random_faults import RandomFaults
from model import (BackgroundPlayer, FollowPlayer, Gate, LockPlayer, LogPlayer, Player, Profile,
                   Side)
from model.game import Unsuitable
from model.steps import PART
from support.mounts import SEED

STEPS = int(os.environ.get("S3RDMAFS_TEST_STEPS", 80))

NAMES = {"mkdir": 6, "rmdir": 3, "symlink": 2, "unlink": 4, "rename": 14, "list": 4, "inspect": 5,
         "chmod": 3, "setxattr": 3, "write_file": 8, "read_file": 6}
HANDLES = {"open": 14, "close": 10, "write": 16, "read": 10, "fsync": 3, "truncate": 2,
           "truncate_by_path": 1, "allocate": 1, "store": 1}

pytestmark = pytest.mark.timeout(300 + STEPS)


@pytest.fixture
def new_side(bucket, proxy, mount):
    """new_side(name, passing, lasting, **options): a mount with random faults and a tiny pool.
    Only the model of logs expects a commit that no call has asked for."""
    def make(name, passing=0, lasting=0, renames=False, leases=False, **options):
        options.setdefault("log_interval", "off")
        front = proxy(bucket.server)
        front.shows_renames = renames
        faults = RandomFaults((SEED, name), passing, lasting, stall=0.1)
        mounted = mount(bucket, endpoint=front.endpoint, mem="32M", part_size=PART, **options)
        front.inject(faults, leases=leases)
        return Side(name, mounted, faults)
    return make


def play_until(player, steps, *wanted):
    with player.playing():
        player.plant()
        player.play(steps)
        while not all(map(player.seen.get, wanted)):
            player.play(3)
        player.finish()
    print(f"{len(player.history)} calls", dict(player.seen))


@pytest.mark.threads
@pytest.mark.each_store
def test_two_mounts_keep_the_promises_under_faults(bucket, new_side, cache_dir):
    sides = [new_side("A", 0.2, 0.03, ttl=0, cache_dir=cache_dir), new_side("B", 0.2, 0.03, ttl=0)]
    tokens = bucket.server.transport != "http"
    profile = Profile({**NAMES, **HANDLES, "stream": 1, "write_large_file": 4, "overtake": 6,
                       "race": 4, "subprocess": 3, "kill_writer": 3, "remount": 0.2}, large=0.06)

    def missing():
        wanted = {"failed calls", "failed commits", "kept as conflict", "kept as killed",
                  "subprocesses", "multipart commits", "trees renamed",
                  *sides[0].faults.kinds(tokens)}
        return wanted - set(player.seen + sides[0].faults.fired + sides[1].faults.fired)

    with Player(bucket, sides, profile, SEED).playing() as player:
        player.plant()
        player.play(STEPS)
        # Go on until every wanted fault and event has occurred, whatever the seed.
        for _ in range(200):
            if missing():
                player.play(10)
        assert not missing()
        player.finish()
        assert bool(player.seen["bytes by token"]) == tokens
        told = sides[0].faults.uploads_told | sides[1].faults.uploads_told
        assert [upload for upload in bucket.uploads() if upload["UploadId"] in told] == []
    print(f"{len(player.history)} calls", dict(player.seen),
          dict(sides[0].faults.fired + sides[1].faults.fired), sep="\n")


def test_random_work_through_outages_and_refusals(bucket, new_side, cache_dir):
    """No other fault makes a request wait, as `timeout` is short."""
    side = new_side("A", lasting=0.1, ttl=0, timeout=3, cache_dir=cache_dir)
    profile = Profile({**NAMES, **HANDLES, "subprocess": 4, "kill_writer": 4, "outage": 2}, large=0)
    with Player(bucket, [side], profile, SEED).playing() as player:
        player.plant()
        player.play(STEPS)
        while not all(map(player.seen.get, ["outages", "kept as refused", "kept as killed"])):
            # These need a file, and directories may have taken every name that the player uses.
            with contextlib.suppress(Unsuitable):
                player.write_file(f"spare{len(player.history)}", 100)
            player.play(10)
        player.finish()


@pytest.mark.parametrize("ttl, renames", [(0, False), ("inf", False), ("inf", True)])
def test_random_work_on_names(bucket, new_side, ttl, renames):
    side = new_side("A", passing=0.05, renames=renames, ttl=ttl)
    weights = {**NAMES, "open": 6, "close": 4, "write": 5, "read": 4}
    with Player(bucket, [side], Profile(weights, large=0), SEED).playing() as player:
        player.plant()
        player.play(2 * STEPS)
        player.finish()


@pytest.mark.parametrize("io_uring", ["on", "off"])
@pytest.mark.threads
@pytest.mark.each_store
def test_random_changes_to_a_file_larger_than_the_pool(bucket, new_side, cache_dir, io_uring):
    side = new_side("A", io_uring=io_uring, cache_dir=cache_dir if SEED % 2 else None)
    assert side.mounted.status()["io_uring"] == (io_uring == "on" and uring_allowed())
    profile = Profile({"write": 50, "read": 20, "stream": 4, "truncate": 4, "truncate_by_path": 1,
                       "allocate": 5, "store": 4, "fsync": 2, "open": 6, "close": 3, "remount": 1},
                      names="f", span=48 * MiB, large=1)
    with Player(bucket, [side], profile, SEED).playing() as player:
        handle = player.open("f", os.O_RDWR | os.O_CREAT)
        for offset in range(profile.span - 1, 0, -PART):  # whatever the seed, some must spill
            player.write(handle, offset, 1)
        player.play(STEPS)
        player.finish()
        assert player.seen["bytes spilled"]


@pytest.fixture
def new_background_player(bucket, proxy, mount, cache_dir):
    """new_background_player(profile, patience, rival, **options). `patience` is the Gate's."""
    def make(profile, patience=None, rival=None, renames=False, **options):
        front = proxy(bucket.server)
        front.shows_renames = renames
        faults = RandomFaults((SEED, "A"), 0.1, 0, stall=0.1)
        mounted = mount(bucket, endpoint=front.endpoint, part_size=PART, commit="background",
                        cache_dir=cache_dir, log_interval="off", **options)
        front.inject(gate := Gate(faults, patience))
        return BackgroundPlayer(bucket, Side("A", mounted, faults), gate, rival, profile, SEED)
    return make


@pytest.mark.parametrize("ttl", [0, 1, "inf"])
def test_background_commits_keep_the_promises_through_kills(new_background_player, ttl):
    weights = {**NAMES, "patch": 4, "copy": 3, "open": 3, "close": 4, "write": 3, "read": 3,
               "fsync": 1, "hold": 2, "sync": 1, "crash": 1.5, "crash_in_a_call": 0.7}
    play_until(new_background_player(Profile(weights, large=0), ttl=ttl), STEPS,
               "changes replayed")


@pytest.mark.threads
@pytest.mark.each_store
def test_background_commits_of_large_and_open_files(new_background_player):
    """Some calls on large files wait for the store, so the gate holds a write only briefly."""
    weights = {**NAMES, **HANDLES, "patch": 4, "copy": 3, "stream": 1, "write_large_file": 4,
               "subprocess": 1, "kill_writer": 1, "hold": 3, "sync": 1, "crash": 1.5,
               "remount": 0.2}
    player = new_background_player(Profile(weights, large=0.06), patience=0.3, renames=SEED % 2,
                                   ttl=1, mem="32M")
    play_until(player, STEPS // 2, "kills", "multipart commits")


@pytest.mark.threads
@pytest.mark.parametrize("ttl", [0, "inf"])
def test_background_commits_that_fail_lose_nothing(bucket, mount, new_background_player, ttl):
    weights = {"write_file": 3, "mkdir": 1, "unlink": 1, "lose": 3, "be_refused": 3}
    player = new_background_player(Profile(weights, large=0), rival=mount(bucket, ttl=0), ttl=ttl)
    play_until(player, STEPS // 10, "kept as conflict", "kept as refused")


def play_following(bucket, new_side, cache_dir, ttl, is_versioned):
    """A `ttl` of None is the default, which is a second. The kernel rounds that up."""
    sides = [new_side(name, 0.05, ttl=ttl, renames=name == "A",
                      cache_dir=cache_dir if name == "BC"[SEED % 2] else None) for name in "ABC"]
    player = FollowPlayer(bucket, sides[:2], sides[2], SEED, {0: 0, None: 2}[ttl], is_versioned)
    play_until(player, STEPS // 2, "appends followed",
               "reads of an old version" if is_versioned else "stale reads")


@pytest.mark.threads
@pytest.mark.each_store
def test_readers_follow_their_files_and_see_no_mix(bucket, new_side, cache_dir):
    play_following(bucket, new_side, cache_dir, ttl=0, is_versioned=False)


def test_readers_see_no_mix_within_the_ttl(bucket, new_side, cache_dir):
    play_following(bucket, new_side, cache_dir, ttl=None, is_versioned=False)


@pytest.mark.minio
@pytest.mark.parametrize("bucket", ["minio"], indirect=True)
@pytest.mark.each_store
def test_readers_keep_their_versions_on_a_versioned_bucket(bucket, new_side, cache_dir):
    bucket.s3.put_bucket_versioning(Bucket=bucket.name,
                                    VersioningConfiguration={"Status": "Enabled"})
    play_following(bucket, new_side, cache_dir, ttl=[0, None][SEED % 2], is_versioned=True)


@pytest.mark.threads
@pytest.mark.each_store
def test_logs_hold_each_record_once(bucket, new_side, cache_dir):
    """Ceph ignores conditions on a multipart upload, so there a large log can lose a record."""
    sides = [new_side(name, 0.05, log_interval=0.2) for name in "AB"]
    sides.append(new_side("C", 0.05, log_interval=0.2, commit="background", cache_dir=cache_dir))
    prefaces = {"new": b"", "old": b"." * (1000 if isinstance(bucket.server, Ceph) else PART + 1)}
    play_until(LogPlayer(bucket, sides, sides[2], new_side("D", 0.05), SEED, prefaces), STEPS,
               "races between mounts", "timed commits", "records followed")


@pytest.mark.threads
@pytest.mark.each_store
def test_locks_lose_no_update(bucket, new_side):
    player = LockPlayer(bucket, [new_side(name, 0.1, leases=True) for name in "ABC"], SEED)
    play_until(player, STEPS, "contests", *(f"{counter.name} {event}" for counter in player.counters
                                            for event in ("refused", "updated")))
