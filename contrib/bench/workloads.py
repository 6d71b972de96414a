"""The table of workloads, and the contenders that take part in each."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, replace

import caches
import direct_path
import epochs
import large_files
import random_reads
import small_files
import source_trees
import startup_and_idle
from contenders import FAST_RIVALS, RIVALS
from datasets import (Dataset, model, one_file, owned_files, pool_sized_file, shards, training_set,
                      tree)
from datasets import small_files as small_objects
from harness import KiB
from trial import Sample, Trial

DELAY = 0.010
PATTERN_BLOCK = 256 * KiB

_OURS = "rdma", "http"
_LARGE = *_OURS, "upstream", *RIVALS
_HTTP = "http", *RIVALS
_ALL = *_OURS, *RIVALS
_FAST = *_OURS, *FAST_RIVALS
_TREES = "background", "http", "geesefs-background", "bare"


@dataclass(frozen=True)
class Workload:
    key: str
    name: str
    unit: str
    measure: Callable[[Trial], Sample]  # raises if the data is wrong
    contenders: tuple[str, ...]  # keys of contenders
    datasets: tuple[Dataset, ...] = (one_file,)
    delay: float | None = None  # the seconds that a relay adds to each request; None for no relay
    modules: tuple[str, ...] = ()  # the third-party Python modules that it needs

    @property
    def title(self) -> str:
        return f"{self.name}, {1000 * self.delay:.0f} ms" if self.delay else self.name

    @property
    def cost_unit(self) -> str:
        return "s/GiB" if self.unit == "MiB/s" else "ms/file"

    def missing(self) -> list[str]:
        return [module for module in self.modules if not importlib.util.find_spec(module)]


def _patterns(threads: int) -> list[Workload]:
    """The patterns by which Mountpoint measures itself. Each thread has a file of its own."""
    shape = f"256 KiB, {threads} thread{'s' * (threads > 1)}"
    return [
        Workload(f"seq-read{threads}", f"Sequential read, {shape}", "MiB/s",
                 large_files.readers(threads, threads, PATTERN_BLOCK), _FAST, (shards(threads),)),
        Workload(f"rand-read{threads}", f"Random read, {shape}", "MiB/s",
                 random_reads.readers(threads, PATTERN_BLOCK), _FAST, (shards(threads),)),
        Workload(f"seq-write{threads}", f"Sequential write, {shape}", "MiB/s",
                 large_files.writers(threads, PATTERN_BLOCK), _FAST, ()),
    ]


WORKLOADS = [
    Workload("read", "Cold read", "MiB/s", large_files.plain_read,
             (*_LARGE, "rdma-off", "ceiling", "curl")),
    Workload("direct", "Cold read, `O_DIRECT`", "MiB/s", large_files.direct_read,
             (*_LARGE, "rdma-off", "ceiling", "ceiling-direct")),
    Workload("mmap", "Cold read, `mmap`", "MiB/s", large_files.mapped_read, _LARGE),
    Workload("write", "Write until stored", "MiB/s", large_files.write,
             (*_LARGE, "rdma-off", "ceiling-direct", "curl"), ()),

    Workload("ordered", "64 KiB files in listing order", "files/s", small_files.in_listing_order,
             _HTTP, (small_objects,), DELAY),
    Workload("create", "Creating 64 KiB files", "files/s", small_files.create, _HTTP, (), DELAY),
    Workload("find", "`find` over 4 KiB files", "entries/s", small_files.find, _HTTP, (tree,),
             DELAY),

    Workload("epoch", "A shuffled epoch on 16 threads", "files/s", epochs.first,
             (*_HTTP, "previous"), (training_set,), DELAY),
    Workload("epoch2", "The second epoch, with `ttl=inf` and `cache_dir`", "files/s", epochs.second,
             ("http", "previous", "local"), (training_set,), DELAY),
    Workload("ls", "`ls -l` with stored attributes", "entries/s", small_files.long_listing,
             (*_HTTP, "previous"), (owned_files,), DELAY),
    Workload("untar", "Untar until stored", "files/s", source_trees.untar, _TREES, (), DELAY),
    Workload("rsync", "`rsync -a` until stored", "files/s", source_trees.rsync, _TREES, (), DELAY),
    Workload("rm", "`rm -r` until gone", "files/s", source_trees.remove, _TREES, (), DELAY),

    *_patterns(1),
    *_patterns(4),

    Workload("library", "Into a reused buffer", "MiB/s", direct_path.into_buffer,
             ("rdma", "rdma-off", "local"), (one_file, model)),
    Workload("dd", "`dd bs=1M`", "MiB/s", direct_path.plain_dd, ("rdma",)),
    Workload("run-dd", "`s3rdmafs run dd bs=1M`", "MiB/s", direct_path.preloaded_dd, ("rdma",)),
    Workload("stock-loader", "The stock safetensors loader", "MiB/s", direct_path.stock_loader,
             ("rdma",), (model,), modules=("numpy", "safetensors")),
    Workload("loader", "`load_safetensors`", "MiB/s", direct_path.our_loader(False), ("rdma",),
             (model,), modules=("numpy",)),
    Workload("loader-reuse", "`load_safetensors` into a reused buffer", "MiB/s",
             direct_path.our_loader(True), ("rdma",), (one_file, model), modules=("numpy",)),

    Workload("passthrough", "From the disk by passthrough, `read`", "MiB/s",
             caches.passthrough_read, ("rdma", "local")),
    Workload("passthrough-mmap", "From the disk by passthrough, `mmap`", "MiB/s",
             caches.passthrough_mapping, ("rdma", "local")),
    Workload("caching", "Cold read with `cache_dir`", "MiB/s", caches.into_cache_dir, _OURS),
    Workload("pool", "Second pass, from the pool", "MiB/s", caches.from_pool, _OURS,
             (pool_sized_file,)),
    Workload("disk", "Second pass, from the disk cache", "MiB/s", caches.from_cache_dir, ("http",)),

    Workload("random", "4 KiB random reads", "reads/s", random_reads.small_rate, _ALL),
    Workload("fetched", "4 KiB random reads, bytes fetched", "for each byte asked",
             random_reads.read_amplification, _ALL, delay=0),
    Workload("mmap-fetched", "100 random bytes through `mmap`", "MiB fetched",
             random_reads.mapped_bytes, _FAST, delay=0),
    Workload("readers8", "8 readers at once", "MiB/s", large_files.readers(8, 64),
             (*_ALL, "upstream"), (shards(64),)),
    Workload("readers64", "64 readers at once", "MiB/s", large_files.readers(64, 64), _ALL,
             (shards(64),)),
    Workload("start", "Start-up", "ms", startup_and_idle.start_up, _ALL),
    Workload("idle", "CPU time of an idle mount", "ms/s", startup_and_idle.idle_mount, _OURS),
    Workload("idle-gateway", "CPU time of an idle gateway", "ms/s", startup_and_idle.idle_gateway,
             ("rdma",)),
]


def remote_workloads() -> list[Workload]:
    """The workloads for the user's own store.

    They use no relay, which would hide the store's address from TLS and from our choice of a NIC.
    """
    fewer = {"fetched": _OURS, "mmap-fetched": _OURS, "idle-gateway": (),
             "library": (*_OURS, "local")}
    return [replace(workload, delay=None, contenders=fewer.get(workload.key, workload.contenders))
            for workload in WORKLOADS]
