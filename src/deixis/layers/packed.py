"""Layers for inference on a CPU, with their weights laid out once for oneDNN's kernels."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn

_USUAL_ROWS = 256
_WORTH_PACKING = 1 << 17  # weights; below this the call costs more than it saves


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _USUAL_ROWS)
        self.bias = None if bias is None else bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        # Each number of rows compiles a kernel, which costs time and memory, so they are rounded up.
        spare = -len(rows) % (1 if len(rows) <= 16 else 8 if len(rows) <= 384 else 64)
        padded = torch.cat([rows, rows[:1].expand(spare, -1).contiguous()]) if spare else rows
        product = torch.ops.mkldnn._linear_pointwise(padded, self.weight, self.bias, "none", [], "")
        return product[: len(rows)].view(*x.shape[:-1], -1)


def packed(weight: Tensor, bias: Tensor | None) -> PackedLinear | None:
    """None where packing would not pay, or this build of PyTorch cannot do it."""
    if not weight.is_cpu or weight.numel() < _WORTH_PACKING or not torch.backends.mkldnn.is_available():
        return None
    try:
        layer = PackedLinear(weight, bias)
        layer(weight[:1].detach())
    except (AttributeError, RuntimeError):  # the two operators are not part of PyTorch's stable interface
        return None
    return layer


def packing_pays_for_many_rows(dtype: torch.dtype) -> bool:
    """With only AVX2, PyTorch's usual float32 product is the faster one for hundreds of rows."""
    return dtype != torch.float32 or torch.backends.cpu.get_cpu_capability() != "AVX2"


def pack_layers(
    root: nn.Module,
    keep: Collection[nn.Module] = (),
    make: Callable[[Tensor, Tensor | None], nn.Module | None] = packed,
) -> None:
    for module in list(root.modules()):
        for name, child in list(module.named_children()):
            # Not subclasses: their owners read the weights themselves.
            if type(child) is nn.Linear and child not in keep and (layer := make(child.weight, child.bias)):
                setattr(module, name, layer)


def fold_batch_norms(root: nn.Module, keep: Collection[nn.Module] = ()) -> None:
    """Merge each of transformers' convolution blocks into one convolution."""
    for block in list(root.modules()):
        convolution, norm = getattr(block, "convolution", None), getattr(block, "normalization", None)
        if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d and not {convolution, norm} & {*keep}:
            block.convolution, block.normalization = nn.utils.fuse_conv_bn_eval(convolution, norm), nn.Identity()
