"""Read files on an s3rdmafs mount straight into the program's memory.

Every function also works on other files, by pread(2), and releases the GIL while it waits.
"""

from ._checkpoint import safetensors_metadata
from ._header import SafetensorsError
from ._load import load_safetensors
from ._native import Buffer
from ._read import read_into
from ._read_many import read_many
from ._slicing import Shard

__all__ = ["Buffer", "SafetensorsError", "Shard", "load_safetensors", "read_into", "read_many",
           "safetensors_metadata"]
