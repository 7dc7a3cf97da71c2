"""Soft capping of attention logits, as a PyTorch operator for CUDA tensors."""

import torch

from softcap import _ops  # noqa: F401 - loading it registers the operator

softcap = torch.ops.softcap.softcap
