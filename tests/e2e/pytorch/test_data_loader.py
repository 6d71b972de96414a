"""What a shuffling DataLoader with worker processes costs in requests."""

import json
import zlib

import pytest

from harness import Gateway, run, serving
from harness.data import noise
from support.pytorch import TORCH_PYTHON

pytestmark = pytest.mark.full

FOLDERS, FILES, SIZE = 200, 10_000, 5000

# Prints a line for each epoch: the mount's requests so far, and the checksum of each file.
EPOCHS = """
import json, os, subprocess, sys, time, zlib
from torch.utils.data import DataLoader, Dataset, get_worker_info

program, top = sys.argv[1:]

class Files(Dataset):
    def __init__(self):
        self.paths = sorted(os.path.join(folder, name)
                            for folder, _, names in os.walk(f"{top}/set") for name in names)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        assert get_worker_info()
        with open(self.paths[index], "rb") as file:
            return self.paths[index].removeprefix(f"{top}/"), zlib.crc32(file.read())

loader = DataLoader(Files(), batch_size=50, shuffle=True, num_workers=4, collate_fn=list,
                    multiprocessing_context="fork")
for _ in range(2):
    read = [sample for batch in loader for sample in batch]
    time.sleep(1.1)  # so that the default ttl has run out for every name
    status = json.loads(subprocess.check_output([program, "status", "--json", top]))
    print(json.dumps([sum(status["requests"].values()), read]))
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """A bucket, and the objects in it."""
    pool = noise(FILES + SIZE)
    objects = {f"set/{number % FOLDERS:03}/{number:05}.jpg": pool[number:number + SIZE]
               for number in range(FILES)}
    with serving(Gateway(tmp_path_factory.mktemp("gateway"), release=True)) as server:
        bucket = server.make_bucket()
        bucket.fill(objects)
        yield bucket, objects


@pytest.fixture
def epochs(dataset, mount):
    """epochs(**options): the requests of each of two epochs. The first includes the listings."""
    bucket, objects = dataset

    def measure(**options):
        mounted = mount(bucket, release=True, **options)
        start = sum(mounted.status()["requests"].values())
        output = run(TORCH_PYTHON, "-c", EPOCHS, mounted.program, mounted.path, timeout=240).stdout
        (first, read), (second, again) = map(json.loads, output.splitlines())
        expected = [[key, zlib.crc32(data)] for key, data in sorted(objects.items())]
        assert read != again and sorted(read) == sorted(again) == expected
        return first - start, second - first
    return measure


def test_by_default_a_file_costs_one_request_in_each_epoch(epochs):
    first, second = epochs()
    assert FILES <= first <= 1.1 * FILES and second <= 1.1 * FILES


@pytest.mark.parametrize("mem", ["1G", "64M"], ids=["within-the-inode-cap", "past-it"])
def test_with_ttl_inf_and_a_cache_the_second_epoch_costs_nothing(epochs, cache_dir, mem):
    first, second = epochs(ttl="inf", cache_dir=cache_dir, mem=mem)
    assert FILES <= first <= 1.1 * FILES and second == 0
