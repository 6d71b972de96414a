"""Safetensors files, made without the package under test."""

import json
import math

from harness.data import noise

NUMPY_TYPES = {"BOOL": "?", "U8": "u1", "I8": "i1", "U16": "u2", "I16": "i2", "F16": "f2",
               "U32": "u4", "I32": "i4", "F32": "f4", "U64": "u8", "I64": "i8", "F64": "f8",
               "C64": "c8"}


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def described(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def encode(arrays, **more):
    """The arrays follow one another without padding, and the header lists them backwards."""
    header, end = {}, 0
    for name, array in arrays.items():
        [dtype] = [dtype for dtype, code in NUMPY_TYPES.items() if array.dtype == code]
        header[name] = described(dtype, array.shape, end, end := end + array.nbytes)
    return with_header({**dict(reversed(header.items())), **more},
                       b"".join(array.tobytes() for array in arrays.values()))


def random_array(np, dtype, *shape):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(noise(size, f"{dtype}{shape}"), dtype).reshape(shape)


def assert_same(loaded, expected):
    """Bytes are compared, since random floats include NaNs."""
    assert list(loaded) == list(expected)
    for name, array in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (array.dtype, array.shape), name
        same = loaded[name].tobytes() == array.tobytes()
        assert same, name
