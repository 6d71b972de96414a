"""Programs that run side by side, one on each mount, as the ranks of a job do."""

from concurrent.futures import ThreadPoolExecutor

from harness import run

# Adds to a counter under a lock of the filelock package, until the lock has changed hands eight
# times. It prints how often it has added. A directory on the local disk detects a second holder.
COUNT_UNDER_FILELOCK = """
import os, random, sys, time
import filelock

rank, top, kind, witness = sys.argv[1:]
added = handovers = 0
while handovers < 8:
    with getattr(filelock, kind)(f"{top}/counter.lock", timeout=100):
        os.mkdir(witness)
        with open(f"{top}/counter") as file:
            count, handovers, last = map(int, file.read().split())
        handovers += last != int(rank)
        with open(f"{top}/counter", "w") as file:
            print(count + 1, handovers, rank, file=file)
        os.rmdir(witness)
    added += 1
    time.sleep(random.uniform(0, 0.1))
print(added)
"""


def run_ranks(python, code, mounts, *arguments, env=None):
    """Run the code on each mount at once, with the rank and the mount point as its first arguments.
    Return the output of each."""
    def run_rank(rank):
        return run(python, "-c", code, rank, mounts[rank].path, *arguments, env=env, check=False,
                   timeout=200)

    with ThreadPoolExecutor(len(mounts)) as threads:
        results = list(threads.map(run_rank, range(len(mounts))))
    assert not any(result.returncode for result in results), "\n".join(
        f"rank {rank}: {result.stderr}" for rank, result in enumerate(results))
    return [result.stdout for result in results]


def check_filelock(python, kind, mounts, scratch):
    """Locks of this class of filelock's exclude each other, and no update is lost."""
    bucket = mounts[0].bucket
    bucket.put("counter", b"0 0 0\n")
    added = run_ranks(python, COUNT_UNDER_FILELOCK, mounts, kind, scratch / "witness")

    assert int(bucket.get("counter").split()[0]) == sum(map(int, added))
    for mounted in mounts:
        assert mounted.kept() == []
        mounted.unmount()
    assert bucket.keys() == ["counter"] + ["counter.lock"] * (kind == "FileLock")
