"""load_safetensors() gives the right tensors, and fetches and keeps little else."""

import json
import os
import random
import sys

import pytest

from harness import KiB, MiB, faults, python_package, run
from support.fake_torch import FakeTorch
from support.mounts import counting, moved
from support.weights import NUMPY_TYPES, assert_same, described, encode, random_array, with_header


@pytest.fixture
def load(s3rdmafs):
    return lambda path, **arguments: s3rdmafs.load_safetensors(path, framework="np", **arguments)


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="file.safetensors"):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name
    return save


@pytest.fixture(scope="module")
def model(np):
    return {"embedding": random_array(np, "f4", 3000, 1024), "bias": random_array(np, "i2", 1001),
            "unused": random_array(np, "u1", 5 * MiB), "out": random_array(np, "i2", 2048, 2048),
            "experts": random_array(np, "f4", 3, 512, 1024), "scale": random_array(np, "f4"),
            "none": random_array(np, "f4", 0, 4)}


def memory_behind(array):
    while not isinstance(array, memoryview):
        array = array.base
    return array.obj


@pytest.mark.smoke
def test_tensors_are_views_of_what_the_store_wrote(s3rdmafs, load, gateway_bucket, mount, model):
    gateway_bucket.put("model.safetensors", contents := encode(model))
    mounted = mount(gateway_bucket)
    with counting(mounted) as requests:
        loaded = load(mounted.path / "model.safetensors")
    assert_same(loaded, model)
    assert isinstance(memory_behind(loaded["out"]), s3rdmafs.Buffer)
    assert mounted.status()["direct_copied_bytes"] < 256 * KiB and requests["get"] < 20
    assert moved(mounted, "get") < len(contents) + 512 * KiB

    buffer = s3rdmafs.Buffer(len(contents))
    for _ in range(2):
        assert_same(loaded := load(mounted.path, buffer=buffer), model)
        assert memory_behind(loaded["out"]) is buffer
        loaded["out"][:] = 0
    with pytest.raises(ValueError, match=r"need \d+ bytes, but the buffer has 1000"):
        load(mounted.path, buffer=buffer[:1000])


def test_every_type_at_every_alignment(s3rdmafs, np, load, saved):
    arrays = {}
    for code in NUMPY_TYPES.values():
        arrays |= {f"odd {code}": random_array(np, "u1", 3), code: random_array(np, code, 5, 3),
                   f"scalar {code}": random_array(np, code),
                   f"émpty {code}": random_array(np, code, 2, 0)}
    path = saved(encode(arrays, __metadata__={"format": "np", "long": "x" * 100_000}))
    for buffer in None, s3rdmafs.Buffer(4000)[1:], bytearray(4000):
        assert_same(loaded := load(path, buffer=buffer), arrays)
        assert all(array.flags.aligned and array.flags.writeable for array in loaded.values())
    assert s3rdmafs.safetensors_metadata(path)["format"] == "np"
    assert_same(s3rdmafs.load_safetensors(bytes(path), "numpy", "cpu"), arrays)


def test_a_file_without_tensors_or_bytes(s3rdmafs, load, saved):
    assert load(path := saved(with_header(b'{"__metadata__": null}   '))) == {}
    assert s3rdmafs.safetensors_metadata(path) == {}
    assert load(saved(with_header({"a": described("F32", [0], 0, 0)})))["a"].shape == (0,)


def test_small_files_keep_no_segment(s3rdmafs, np, load, saved):
    loaded = load(saved(encode({"latent": random_array(np, "f2", 4, 64, 64)})))
    assert isinstance(memory_behind(loaded["latent"]), bytearray)


@pytest.mark.parametrize("dtype, size", [("BF16", 8), ("F8_E4M3", 4), ("F4", 2), ("F6_E2M3", 3)])
def test_a_type_that_the_framework_lacks(s3rdmafs, np, load, saved, monkeypatch, dtype, size):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    monkeypatch.setitem(sys.modules, "torch", FakeTorch(np))
    path = saved(with_header({"a": described("U8", [1], 0, 1),
                              "b": described(dtype, [4], 1, 1 + size)}, bytes(1 + size)))
    for framework, name in ("np", "NumPy"), ("pt", "PyTorch 0.0"):
        with pytest.raises(s3rdmafs.SafetensorsError, match=f"'b' .* {dtype}, which {name} lacks"):
            s3rdmafs.load_safetensors(path, framework)
    assert list(load(path, names=["a"])) == ["a"]


def test_any_index_gives_what_numpy_gives(s3rdmafs, np, load, saved, monkeypatch):
    """With tiny limits, small tensors are split in all the ways that large ones are."""
    monkeypatch.setattr(s3rdmafs._staging, "SLOT_SIZE", 64)
    monkeypatch.setattr(s3rdmafs._slicing, "REQUEST_MIN", 24)
    source, arrays, indices = random.Random(1), {}, {}

    def item(length):
        def bound():
            return source.choice([None, None, source.randint(-length - 1, length + 1)])
        return source.choice([slice(None), source.randrange(-length, length),
                              *(slice(bound(), bound(), step) for step in (None, None, 2, 3))])

    for name in map(str, range(2000)):
        shape = [source.randint(1, 7) for _ in range(source.randint(0, 4))]
        arrays[name] = random_array(np, source.choice(["u1", "i2", "f8"]), *shape)
        index, place = [item(length) for length in shape], source.randint(0, len(shape))
        index[place:place + source.randint(0, 2)] = [...]
        indices[name] = tuple(index)
    assert_same(load(saved(encode(arrays)), slices=indices),
                {name: array[indices[name]] for name, array in arrays.items()})


@pytest.mark.parametrize("dim, lengths", [(0, [3, 3, 3, 1]), (-1, [2, 2, 1, 0])])
def test_the_ranks_share_a_tensor_as_torch_chunk_does(s3rdmafs, np, load, saved, dim, lengths):
    path = saved(encode({"a": (array := random_array(np, "i2", 10, 5))}))
    parts = [load(path, slices={"a": s3rdmafs.Shard(dim, rank, 4)})["a"] for rank in range(4)]
    assert [part.shape[dim] for part in parts] == lengths
    assert (np.concatenate(parts, dim) == array).all()


def test_a_rank_fetches_and_keeps_little_but_its_share(s3rdmafs, load, gateway_bucket, mount,
                                                       model):
    gateway_bucket.put("model.safetensors", encode(model))
    mounted = mount(gateway_bucket)
    dims = {"embedding": 0, "out": 1, "experts": 1}
    loaded = load(mounted.path, names=lambda name: name != "unused",
                  slices=lambda name, _: s3rdmafs.Shard(dims[name], 1, 4) if name in dims else None)
    assert_same(loaded, {
        "embedding": model["embedding"][750:1500], "bias": model["bias"],
        "out": model["out"][:, 512:1024], "experts": model["experts"][:, 128:256],
        "scale": model["scale"], "none": model["none"]})
    share = sum(array.nbytes for array in loaded.values())
    assert len(memory_behind(loaded["out"])) < share + 16 * KiB
    whole_rows = model["out"].nbytes - loaded["out"].nbytes
    assert moved(mounted, "get") < share + whole_rows + MiB


def test_a_child_that_reuses_a_buffer_leaves_its_parents_alone(s3rdmafs, np, load, saved):
    path = saved(encode({"a": (array := random_array(np, "u1", 8, 8))}))
    buffer = s3rdmafs.Buffer(64)
    loaded = load(path, slices={"a": s3rdmafs.Shard(1, 0, 2)}, buffer=buffer)
    if not (child := os.fork()):
        right = False
        try:
            own = load(path, slices={"a": s3rdmafs.Shard(1, 1, 2)}, buffer=buffer)
            right = (own["a"] == array[:, 4:]).all()
        finally:
            os._exit(0 if right else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(loaded, {"a": array[:, :4]})


def test_wrong_arguments(s3rdmafs, np, saved):
    path = saved(encode({"a": random_array(np, "u1", 2, 2)}))
    for arguments, error, message in [
        ({"framework": "tf"}, ValueError, "'pt' or 'np'"),
        ({"device": "cuda"}, ValueError, "NumPy has no device"),
        ({"names": "a"}, TypeError, "list of names"),
        ({"names": ["b"]}, KeyError, "no tensor 'b'"),
        ({"slices": {"b": 0}}, KeyError, "no tensor 'b'"),
        ({"slices": {"a": 2}}, IndexError, r"'a' of shape \(2, 2\): 2 is out of range"),
        ({"slices": {"a": (0, 0, 0)}}, IndexError, "too many"),
        ({"slices": {"a": [0, 1]}}, IndexError, "only integers"),
        ({"slices": {"a": slice(None, None, -1)}}, IndexError, "negative"),
        ({"slices": {"a": s3rdmafs.Shard(2, 0, 2)}}, IndexError, "no dimension 2"),
        ({"buffer": bytes(9)}, TypeError, "writable"),
    ]:
        with pytest.raises(error, match=message):
            s3rdmafs.load_safetensors(path, **{"framework": "np", **arguments})
    with pytest.raises(ValueError, match="no rank 2 among 2"):
        s3rdmafs.Shard(0, 2, 2)


def test_a_sharded_checkpoint(s3rdmafs, np, load, gateway_bucket, proxy, mount):
    arrays = {f"layer{number}": random_array(np, "u1", 300_001 + number) for number in range(6)}
    shard_of = {name: f"model-{number // 2}-of-3.safetensors" for number, name in enumerate(arrays)}
    shards = {shard: encode({name: arrays[name] for name in arrays if shard_of[name] == shard})
              for shard in shard_of.values()}
    index = json.dumps({"metadata": {"total_size": 1}, "weight_map": shard_of}).encode()
    gateway_bucket.fill({**shards, "model.safetensors.index.json": index, "config.json": b"{}"})
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)

    assert_same(load(mounted.path, names=iter(["layer3"])), {"layer3": arrays["layer3"]})
    assert {request.key for request in front.seen("get")} & set(shards) == {shard_of["layer3"]}
    assert_same(load(mounted.path / "model.safetensors.index.json"), arrays)
    buffer = s3rdmafs.Buffer(sum(map(len, shards.values())))
    assert_same(load(mounted.path, buffer=buffer), arrays)


def test_a_folder_is_loaded_only_if_it_holds_one_checkpoint(s3rdmafs, np, load, saved, tmp_path):
    contents = encode(arrays := {"a": random_array(np, "u1", 2)})
    with pytest.raises(FileNotFoundError, match="No safetensors file"):
        load(tmp_path)
    shard = saved(contents, "model-00001-of-00002.safetensors")
    with pytest.raises(s3rdmafs.SafetensorsError, match="name the file"):
        load(tmp_path)
    shard.rename(tmp_path / "blob")
    (tmp_path / "adapter.safetensors").symlink_to("blob")
    assert_same(load(tmp_path), arrays)
    saved(contents, "other.safetensors")
    with pytest.raises(s3rdmafs.SafetensorsError, match="name the file"):
        load(tmp_path)


def one(dtype="U8", shape=(4,), start=0, end=4, data=4):
    return with_header({"a": described(dtype, shape, start, end)}, bytes(data))


def two(start):
    return with_header({"a": described("U8", [4], 0, 4),
                        "b": described("U8", [4], start, start + 4)}, bytes(start + 4))


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def test_a_malformed_file_is_refused_with_the_cause(s3rdmafs, load, saved):
    descriptors = os.listdir("/proc/self/fd")
    for contents, cause in [
        (b"", "only 0 bytes"), (b"1234567", "only 7 bytes"), (LFS_POINTER, "Git LFS pointer"),
        (b"PK\3\4\0\0\x08\x08" + bytes(9), "torch.save"), (b"\xff" * 9, "the limit is"),
        (one()[:20], "the file has only 20"), (with_header(b""), "not a JSON object"),
        (with_header([]), "not a JSON object"), (with_header(b"{"), "bad JSON"),
        (with_header(b'{"\xff": 1}'), "utf-8"), (with_header(b'{"a":' + b"[" * 10**6), "bad JSON"),
        (with_header(b'{"a": 1, "a": 2}'), "'a' occurs twice"),
        (with_header({"__metadata__": {"a": 1}}), "__metadata__"),
        (with_header({"a": 1}), "not described"), (with_header({"a": {}}), "has no dtype"),
        (one(dtype="F128"), "unknown dtype 'F128'"), (one(dtype=[]), "unknown dtype"),
        (one(shape=[-2, -2]), "invalid shape"), (one(shape=[4.0]), "invalid shape"),
        (one(shape=[True, 4]), "invalid shape"), (one(shape=[1 << 62] * 10**4), "invalid shape"),
        (one(shape=[0, 1 << 62, 4], end=0, data=0), "invalid shape"),
        (one(start=4, end=0), "invalid data_offsets"), (one(end=1 << 64), "invalid data_offsets"),
        (one(dtype="F32"), "4 bytes, which is wrong for F32"), (one(data=3), "truncated"),
        (one(shape=[1 << 50], end=1 << 50), "truncated"), (one(data=6), "2 bytes follow"),
        (two(0), "overlaps"), (two(3), "'b' overlaps"), (two(5), "'b' has unused bytes"),
    ]:
        with pytest.raises(s3rdmafs.SafetensorsError, match=f"file.safetensors: .*{cause}"):
            load(saved(contents))
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_a_malformed_index_is_refused_with_the_cause(s3rdmafs, load, saved, tmp_path):
    def naming(shard, tensor="a"):
        return json.dumps({"weight_map": {tensor: shard}}).encode()

    saved(one(), "shard")
    os.mkfifo(tmp_path / "fifo")
    for contents, cause in [
        (b"", "bad JSON"), (LFS_POINTER, "Git LFS pointer"), (b"[]", "no weight_map"),
        (naming(1), "no weight_map"), (naming(f"{tmp_path}/shard"), "not a file in its folder"),
        (naming(f"../{tmp_path.name}/shard"), "not a file in its folder"),
        (naming("a\0"), "not a file in its folder"), (naming("fifo"), "fifo: not a regular file"),
        (naming("shard", "b"), "'b' is not in shard"),
    ]:
        with pytest.raises(s3rdmafs.SafetensorsError, match=cause):
            load(saved(contents, "index.json"))
    with pytest.raises(FileNotFoundError, match="missing"):
        load(saved(naming("missing"), "index.json"))


@pytest.mark.parametrize("index", [None, (..., slice(1, 3))])
def test_a_file_that_shrinks_meanwhile_gives_no_tensor(s3rdmafs, np, load, saved, index):
    path = saved(contents := encode({"a": random_array(np, "u1", 8, 8)}))

    def shrink(name, shape):
        os.truncate(path, len(contents) - 20)
        return index

    with pytest.raises(s3rdmafs.SafetensorsError, match="shrunk"):
        load(path, slices=shrink)


@pytest.fixture(params=["disk", "mount"])
def old_file(request, np, saved):
    """A file from long ago, and its tensors. A mount knows it only from a listing."""
    contents = encode(arrays := {"a": random_array(np, "u1", 2 * MiB)})
    if request.param == "disk":
        os.utime(path := saved(contents), (1, 1))
        return path, arrays
    bucket, mount = map(request.getfixturevalue, ("gateway_bucket", "mount"))
    (path := mount(bucket).path / "file.safetensors").write_bytes(contents)
    os.utime(path, (1, 1))
    [path] = mount(bucket).path.iterdir()
    return path, arrays


def test_a_file_that_is_rewritten_meanwhile_gives_no_tensor(s3rdmafs, np, load, old_file):
    path, arrays = old_file

    def rewrite(name, shape):
        with path.open("r+b") as file:
            file.write(encode({"b": ~arrays["a"]}))

    with pytest.raises(s3rdmafs.SafetensorsError, match="file.safetensors: .* was modified"):
        load(path, slices=rewrite)


def test_a_change_that_leaves_the_bytes_alone_does_no_harm(load, old_file):
    path, arrays = old_file
    renamed, other = path.with_name("renamed"), path.with_name("other")

    def replace(name, shape):
        other.write_bytes(b"other")
        other.replace(renamed)

    assert_same(load(path, slices=lambda *_: path.chmod(0o600)), arrays)
    assert_same(load(path, slices=lambda *_: os.rename(path, renamed)), arrays)
    assert_same(load(renamed, slices=replace), arrays)


def test_an_object_without_a_stored_mtime_may_be_renamed(np, load, gateway_bucket, mount):
    """The store's copy has a later time than the original."""
    stored = gateway_bucket.server.root / gateway_bucket.name / "old"
    stored.write_bytes(encode(arrays := {"a": random_array(np, "u1", 2 * MiB)}))
    os.utime(stored, (1000, 1000))
    folder = mount(gateway_bucket).path

    def rename_and_chmod(name, shape):
        (folder / "old").rename(folder / "new").chmod(0o600)

    assert os.listdir(folder) == ["old"]
    assert_same(load(folder / "old", slices=rename_and_chmod), arrays)


def test_a_shard_with_many_names_is_read_once(s3rdmafs, np, load, saved, tmp_path, monkeypatch):
    names = ["shard", "./shard", "././/shard", "here/shard", "symlink", "link"]
    shard = saved(encode(arrays := {name: random_array(np, "u1", 9) for name in names}), "shard")
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "symlink").symlink_to("shard")
    os.link(shard, tmp_path / "link")
    index = saved(json.dumps({"weight_map": dict(zip(names, names))}).encode(), "index.json")
    read_header, calls = s3rdmafs._checkpoint.read_header, []
    monkeypatch.setattr(s3rdmafs._checkpoint, "read_header",
                        lambda *arguments: calls.append(arguments) or read_header(*arguments))
    assert_same(load(index), arrays)
    assert len(calls) == 1


def test_more_shards_than_descriptors(saved):
    shards = {name: saved(one(), name).name for name in map(str, range(60))}
    index = saved(json.dumps({"weight_map": shards}).encode(), "index.json")
    result = run("prlimit", "--nofile=48", sys.executable, "-c",
                 f"import s3rdmafs; s3rdmafs.load_safetensors('{index}', 'np')",
                 env={"PYTHONPATH": str(python_package())}, check=False)
    assert "[Errno 24] Too many open files, as all 60 shards must be open" in result.stderr


@pytest.fixture
def torch(s3rdmafs, np, monkeypatch):
    """A fake. The slots are made smaller, so that the model needs each of them twice."""
    monkeypatch.setattr(s3rdmafs._staging, "SLOT_SIZE", MiB)
    monkeypatch.setitem(sys.modules, "torch", fake := FakeTorch(np))
    return fake


def arrays_on(device, tensors):
    assert {tensor.device.name for tensor in tensors.values()} == {device}
    return {name: tensor.array for name, tensor in tensors.items()}


def test_copies_to_a_gpu_run_behind_the_fetches(s3rdmafs, torch, saved, model):
    path = saved(encode(model))
    loaded = s3rdmafs.load_safetensors(path, device=1, slices={"out": s3rdmafs.Shard(1, 3, 4)})
    assert_same(arrays_on("cuda:1", loaded), {**model, "out": model["out"][:, 1536:]})
    assert torch.cuda.registrations == [16 * MiB] and torch.cuda.most_pending >= 16
    assert not torch.cuda.pinned

    assert_same(arrays_on("xpu", s3rdmafs.load_safetensors(path, "torch", "xpu")), model)
    assert list(s3rdmafs.load_safetensors(path, device="cuda", names=["none"])) == ["none"]
    assert len(torch.cuda.registrations) == 1
    with pytest.raises(ValueError, match="a buffer cannot hold"):
        s3rdmafs.load_safetensors(path, device="cuda", buffer=s3rdmafs.Buffer(1))


def test_memory_that_cannot_be_pinned_is_copied_all_the_same(s3rdmafs, torch, saved, model):
    torch.cuda.cudaHostRegister = lambda *_: torch.cuda.fail(2)
    loaded = s3rdmafs.load_safetensors(saved(encode(model)), device="cuda")
    assert_same(arrays_on("cuda", loaded), model)
    assert not torch.cuda.thread.last_error


@pytest.mark.parametrize("pinned", [False, True])
def test_ctrl_c_while_pinning_leaves_nothing_pinned(s3rdmafs, torch, saved, pinned):
    def interrupted(*arguments, register=torch.cuda.cudaHostRegister):
        if pinned:
            register(*arguments)
        raise KeyboardInterrupt

    torch.cuda.cudaHostRegister = interrupted
    with pytest.raises(KeyboardInterrupt):
        s3rdmafs.load_safetensors(saved(one()), device="cuda")
    assert not torch.cuda.pinned and not torch.cuda.thread.last_error


@pytest.fixture
def fails_late(gateway_bucket, proxy, mount, model, torch):
    """fails_late(fault): a mount of the model, on which one GET fails once the pinning is done."""
    def make(fault, times):
        gateway_bucket.put("model.safetensors", encode(model))
        front = proxy(gateway_bucket.server)
        front.inject(fault, "get", times=times, when=lambda request: torch.cuda.registrations)
        return mount(gateway_bucket, endpoint=front.endpoint)
    return make


def test_the_buffer_is_pinned_again_after_a_failed_transfer(s3rdmafs, torch, fails_late, model):
    mounted = fails_late(faults.lose_reply, 1)
    assert_same(arrays_on("cuda", s3rdmafs.load_safetensors(mounted.path, device="cuda")), model)
    assert mounted.status()["direct_fences"] and len(torch.cuda.registrations) > 1


def test_a_failed_load_leaves_nothing_pinned(s3rdmafs, torch, fails_late):
    mounted = fails_late(faults.error(403, "AccessDenied"), 1000)
    with pytest.raises(PermissionError, match="model.safetensors"):
        s3rdmafs.load_safetensors(mounted.path, device="cuda")
    assert torch.cuda.registrations and not torch.cuda.pinned
