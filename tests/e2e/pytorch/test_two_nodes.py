"""Unmodified programs that were written for a shared filesystem, on two mounts of one bucket."""

import hashlib
import json
import os
import signal
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections import Counter

import pytest

from harness import MiB, free_port, wait_until
from harness.data import noise
from support.hub import COMMIT, hub
from support.pytorch import TORCH_PYTHON
from support.ranks import check_filelock, run_ranks

pytestmark = pytest.mark.full

ROUNDS = 6

# Each rank saves its half of a tensor, and loads both halves. The ranks take turns to rename the
# checkpoint and to delete an old one. Every round uses the same temporary name.
CHECKPOINTS = """
import shutil, sys
from pathlib import Path
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

rank, top, rendezvous, rounds = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))

for step in range(rounds):
    weights = torch.arange(5_000_000 if step == 1 else 5000, dtype=torch.int32) + step
    final = top / f"run/step-{step}"
    assert not final.exists()
    dcp.save({"weights": distribute_tensor(weights, mesh, [Shard(0)]), "step": step},
             checkpoint_id=top / "run/tmp")
    if rank == step % 2:
        (top / "run/tmp").rename(final)
        if step >= 2:
            shutil.rmtree(top / f"run/step-{step - 2}")
    dist.barrier()

    loaded = {"weights": torch.zeros_like(weights), "step": None}
    dcp.load(loaded, checkpoint_id=final)
    assert loaded["step"] == step and torch.equal(loaded["weights"], weights)
    print("loaded", step)
dist.destroy_process_group()
"""

DOWNLOAD = """
import hashlib, json, sys
from pathlib import Path
from huggingface_hub import snapshot_download

snapshot = Path(snapshot_download("team/model", cache_dir=f"{sys.argv[2]}/hub"))
print(json.dumps({name: hashlib.sha256((snapshot / name).read_bytes()).hexdigest()
                  for name in sys.argv[3:]}))
"""

# Logs each step that it reads from its input, and never closes the writer.
LOG_STEPS = """
import importlib, os, sys

writer = importlib.import_module(sys.argv[1]).SummaryWriter(sys.argv[2], flush_secs=1)
for line in sys.stdin:
    writer.add_scalar("loss", 1 / (1 + int(line)), int(line))
    writer.flush()
os._exit(0)
"""


@pytest.fixture
def mounts(bucket, mount):
    return [mount(bucket), mount(bucket)]


def test_distributed_checkpoints_are_saved_renamed_loaded_and_rotated(bucket, mounts, tmp_path):
    outputs = run_ranks(TORCH_PYTHON, CHECKPOINTS, mounts, tmp_path / "rendezvous", ROUNDS,
                        env={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"})

    for output in outputs:
        assert output.endswith("".join(f"loaded {step}\n" for step in range(ROUNDS)))
    assert [key for key in bucket.keys() if not key.endswith("/")] == [
        f"run/step-{step}/{name}" for step in (ROUNDS - 2, ROUNDS - 1)
        for name in (".metadata", "__0_0.distcp", "__1_0.distcp")]
    assert sorted(path.name for path in (mounts[1].path / "run").iterdir()) == [
        f"step-{ROUNDS - 2}", f"step-{ROUNDS - 1}"]


@pytest.mark.parametrize("kind", ["FileLock", "SoftFileLock"])
def test_the_newest_filelock_guards_a_counter(mounts, tmp_path, kind):
    check_filelock(TORCH_PYTHON, kind, mounts, tmp_path)


def test_two_downloads_fill_one_hugging_face_cache(bucket, mounts, tmp_path):
    """There are enough files for the mount to take their locks for a run of new files."""
    files = {"model.safetensors": noise(20 * MiB), "config.json": b"{}",
             **{f"shards/{number}.bin": noise(50_000, number + 1) for number in range(24)}}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    downloads, both_have_started = [], threading.Barrier(2)

    def before_get(path):
        if path.endswith("/revision/main"):
            both_have_started.wait(100)
        elif "/resolve/" in path:
            downloads.append(path.partition(f"{COMMIT}/")[2])
            time.sleep(0.2)  # so that the other node comes to want the same file

    with hub("team/model", files, before_get) as env:
        outputs = run_ranks(TORCH_PYTHON, DOWNLOAD, mounts, *files,
                            env={**env, "HF_HOME": str(tmp_path / "home")})

    assert list(map(json.loads, outputs)) == [digests, digests]
    assert Counter(downloads) == Counter(list(files))
    for mounted in mounts:
        assert mounted.kept() == []
        mounted.unmount()
    model = "hub/models--team--model"
    assert {key for key in bucket.keys()
            if not key.endswith("/") and not key.startswith("hub/.locks/")} == {
        "hub/CACHEDIR.TAG", f"{model}/refs/main", f"{model}/trees/{COMMIT}.json",
        *(f"{model}/blobs/{digest}" for digest in digests.values()),
        *(f"{model}/snapshots/{COMMIT}/{name}" for name in files)}


@pytest.mark.parametrize("module, load_fast", [
    ("torch.utils.tensorboard", "true"), ("tensorboardX", "true"), ("tensorboardX", "false")])
def test_tensorboard_follows_a_writer_on_another_node(mounts, tmp_path, cleanup, module, load_fast):
    """tensorboardX keeps the file open, and so does the reader of `--load_fast`, which is the
    default. PyTorch's writer and the other reader open it anew each time."""
    def start(*command, **arguments):
        process = cleanup.enter_context(
            subprocess.Popen([TORCH_PYTHON, *command], start_new_session=True, **arguments))
        cleanup.callback(os.killpg, process.pid, signal.SIGKILL)
        return process

    def shown_steps():
        assert writer.poll() is None and board.poll() is None
        url = f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?run=42&tag=loss"
        time.sleep(0.2)
        try:
            with urllib.request.urlopen(url, timeout=60) as reply:
                return [step for _, step, _ in json.load(reply)]
        except urllib.error.URLError:  # it has not started, or has not found the run
            return []

    port = free_port()
    writer = start("-c", LOG_STEPS, module, mounts[0].path / "42", stdin=subprocess.PIPE, text=True)
    board = start("-m", "tensorboard.main", f"--logdir={mounts[1].path}", "--host=127.0.0.1",
                  f"--port={port}", "--reload_interval=1", f"--load_fast={load_fast}",
                  env={"TMPDIR": tmp_path})
    for end in 5, 10, 15:
        print(*range(end - 5, end), sep="\n", file=writer.stdin, flush=True)
        wait_until(lambda: shown_steps() == list(range(end)), f"TensorBoard to show {end} steps")
