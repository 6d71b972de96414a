"""Epochs over a dataset in many folders: a file costs one request, and no change is missed."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import REPO, run
from harness.synthetic import Stored, Synthetic
from support.mounts import counting

START = 60  # requests that the mount may need to recognise an epoch


def dataset(folders, each):
    return [f"set/{folder:03}/{number:03}" for folder in range(folders) for number in range(each)]


def epoch(mounted, names, seed, threads=4):
    """Returns the requests that were made."""
    with counting(mounted) as made, ThreadPoolExecutor(threads) as pool:
        assert all(pool.map(lambda name: (mounted.path / name).read_bytes(),
                            random.Random(seed).sample(names, len(names))))
    return made


@pytest.mark.parametrize("size", [100, 5000])
@pytest.mark.parametrize("listed", [True, False], ids=["listed first", "from a manifest"])
@pytest.mark.threads
def test_a_file_costs_one_request_an_epoch(synthetic, size, listed):
    names = dataset(folders := 30, 20)
    mounted, _ = synthetic(Synthetic(dict.fromkeys(names, Stored(size))), release=True)
    if listed:
        assert sum(len(files) for _, _, files in os.walk(mounted.path)) == len(names)
    for seed in range(2):
        time.sleep(1)  # the ttl
        assert epoch(mounted, names, seed).total() <= 1.1 * len(names) + folders + START


def test_one_listing_confirms_all_the_folders_that_have_expired(synthetic):
    names = dataset(100, 1)
    mounted, front = synthetic(Synthetic(names), ttl=3)
    assert len(list(os.walk(mounted.path))) == 102
    time.sleep(3)
    before = len(front.requests)
    assert all((mounted.path / name).is_file() for name in names)
    assert len([request for request in front.requests[before:] if request.key not in names]) <= 30


def test_a_busy_mount_sees_what_has_become_of_its_directories(gateway_bucket, mount):
    kept = dataset(20, 1)
    gone = ["set/stat/f", "set/opened/f", "set/made/f", "set/file/f", "set/link/f"]
    gateway_bucket.fill(dict.fromkeys([*kept, *gone, "set/dir", "target/f"], b"old"))
    mounted = mount(gateway_bucket, ttl=0.5)
    top = mounted.path / "set"
    epoch(mounted, [*kept, *gone, "set/dir"], 0)
    for key in *gone, "set/dir":
        gateway_bucket.delete(key)
    gateway_bucket.fill(dict.fromkeys(["set/file", "set/dir/f", "target/f"], b"newer"))
    gateway_bucket.put("set/link", b"../target", Metadata={"mode": str(0o120777)})
    time.sleep(0.6)
    epoch(mounted, kept, 1)
    assert not (top / "stat").exists()
    with pytest.raises(FileNotFoundError):
        os.open(top / "opened", os.O_PATH)
    (top / "made").mkdir()
    assert {(top / name).read_bytes() for name in ("file", "dir/f", "link/f")} == {b"newer"}


def test_a_directory_takes_the_name_of_an_empty_placeholder(synthetic):
    mounted, _ = synthetic(store := Synthetic({"d": Stored(0)}), ttl=0.1)
    assert (mounted.path / "d").is_file()
    store.keys.append("d/f")
    store.objects["d/f"] = Stored()
    time.sleep(0.2)  # the kernel rounds the ttl up to its next tick
    assert (mounted.path / "d/f").is_file()


LOADER = """
import json, os, subprocess, sys, time
import torch

program, top = sys.argv[1:]

class Folders(torch.utils.data.Dataset):
    def __init__(self):
        folders = sorted(entry.path for entry in os.scandir(top) if entry.is_dir())
        self.paths = [os.path.join(parent, name) for folder in folders
                      for parent, _, names in sorted(os.walk(folder)) for name in sorted(names)]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            return len(file.read())

def requests():
    status = subprocess.check_output([program, "status", "--json", top])
    return sum(json.loads(status)["requests"].values())

before = requests()
loader = torch.utils.data.DataLoader(Folders(), batch_size=32, shuffle=True, num_workers=8)
for _ in range(2):
    size = sum(int(batch.sum()) for batch in loader)
    print(size, (after := requests()) - before)
    before = after
    time.sleep(1)
"""


@pytest.mark.full
@pytest.mark.parametrize("options, second", [({}, 1.1), ({"ttl": "inf"}, 0)])
def test_a_real_data_loader(gateway_bucket, mount, options, second):
    names = dataset(100, 50)
    gateway_bucket.fill(dict.fromkeys(names, bytes(6000)))
    mounted = mount(gateway_bucket, release=True, **options)
    output = run(REPO / ".tools/torch/bin/python", "-c", LOADER, mounted.program,
                 mounted.path / "set").stdout
    for line, each in zip(output.splitlines(), (1.1, second), strict=True):
        size, requests = map(int, line.split())
        assert size == 6000 * len(names) and requests <= each * len(names)
