"""load_safetensors() agrees with the stock loader, in the real PyTorch."""

import pytest

from harness import run
from support.pip import install_package
from support.pytorch import MODEL, TORCH_PYTHON

COMPARE = """
import sys
import ml_dtypes, numpy, safetensors.numpy, safetensors.torch, torch
from s3rdmafs import Buffer, Shard, load_safetensors, read_into

def check(loaded, expected):
    def raw(tensor):
        return tensor.contiguous().view(-1).view(torch.uint8)
    assert list(loaded) == list(expected) and loaded
    for name, tensor in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(raw(loaded[name]), raw(tensor)), name

original, model, types = sys.argv[1:]
stock = safetensors.torch.load_file(original)
check(load_safetensors(model), stock)
arrays = load_safetensors(model, framework="np")
for name, array in safetensors.numpy.load_file(original).items():
    numpy.testing.assert_array_equal(arrays[name], array, strict=True)
for dim in 0, -1:
    check(load_safetensors(model, slices=lambda name, shape: Shard(dim, 0, 3)),
          {name: tensor.chunk(3, dim)[0] for name, tensor in stock.items()})

noise = torch.frombuffer(buffer := Buffer(960), dtype=torch.uint8).view(10, 96)
assert read_into(model, buffer, 1 << 20) == 960 and noise.any()
names = '''uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64
           complex64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
           '''.split()
safetensors.torch.save_file({
    **{name: noise.clone().view(getattr(torch, name)) for name in [*names, "float4_e2m1fn_x2"]},
    "bool": noise > 99, "scalar": torch.tensor(1.5), "empty": torch.empty(0, 3)}, types)
check(load_safetensors(types), stock := safetensors.torch.load_file(types))
for name, array in load_safetensors(types, "np", names=names).items():
    assert array.dtype.name == name and array.tobytes() == bytes(buffer)
for name, tensor in load_safetensors(types, device="meta").items():
    assert tensor.is_meta and (tensor.dtype, tensor.shape) == (stock[name].dtype, stock[name].shape)
"""


@pytest.mark.full
def test_a_real_model_and_every_type(gateway_bucket, mount, tmp_path):
    python, model = TORCH_PYTHON, MODEL
    site = install_package(python, tmp_path)
    gateway_bucket.put(model.name, model)
    mounted = mount(gateway_bucket)
    run(python, "-c", COMPARE, model, mounted.path / model.name, tmp_path / "types.safetensors",
        env={"PYTHONPATH": str(site)})
    assert mounted.status()["direct_read_bytes"] > 2 * model.stat().st_size
