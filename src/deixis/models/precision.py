"""Choosing the numbers that a loaded translator computes in."""

from collections.abc import Sequence

import torch

from deixis.core.hardware import dtype_for
from deixis.core.report import log
from deixis.layers.kernels.library import library
from deixis.models.model import Model


def make_ready(models: Sequence[Model], precision: str, device: torch.device) -> torch.dtype:
    """Move and pack them for translating. Gives the type of their products."""
    is_int8 = precision == "int8" and device.type == "cpu" and library() is not None
    weights = (one for model in models for one in model.parameters())
    dtype = torch.float32 if is_int8 else dtype_for(weights, precision, device)
    if precision == "int8" and not is_int8:
        log.warning(
            "int8 needs Linux, a CPU with AVX2 and a C++ compiler, such as g++, and DEIXIS_KERNELS must not be off. "
            f"This runs in {str(dtype).removeprefix('torch.')}."
        )
    for model in models:
        model.to(device, dtype).pack(is_int8)
    return torch.int8 if is_int8 else dtype
