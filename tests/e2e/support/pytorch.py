"""The real PyTorch, and a real model, which `scripts/test all` installs."""

from harness import REPO

TORCH_PYTHON = REPO / ".tools/torch/bin/python"
MODEL = REPO / ".tools/torch/model/model.safetensors"
