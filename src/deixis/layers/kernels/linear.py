"""Linear layers for inference whose weights are packed once, in float32 or int8."""

import ctypes

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.layers.kernels.library import call, threads_for

_LINE = 16  # words of four bytes
_SPARE_TOKENS = 3  # in case int8 misranks some


class _Matrix(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("weights", "scales", "sums", "bias")),
        *((name, ctypes.c_long) for name in ("inputs", "outputs", "words")),
    )


class Norm(ctypes.Structure):
    """A LayerNorm or an RMSNorm, for a kernel to apply on its way."""

    _fields_ = (("gain", ctypes.c_void_p), ("bias", ctypes.c_void_p), ("epsilon", ctypes.c_float))

    def __init__(self, norm: nn.Module) -> None:
        assert isinstance(norm, nn.LayerNorm | nn.RMSNorm)
        self.held = [one.detach().float().clone() for one in norm.parameters()]
        super().__init__(*(one.data_ptr() for one in self.held))
        self.epsilon = norm.eps


def quantised(weight: Tensor) -> tuple[Tensor, Tensor]:
    """int8 weights [outputs, an even number of inputs], and each output's scale.

    Without VNNI, two neighbours' products with bytes are added in 16 bits, so no two may add up to more than 128.
    Every processor gets the same weights, and so the same results.
    """
    pairs = (weight[:, ::2] + weight[:, 1::2]).abs_().amax(1)
    scales = torch.maximum(weight.abs().amax(1), pairs).clamp(min=1e-30) / 127
    return (weight / scales[:, None]).round_().to(torch.int8), scales


class CompiledLinear(nn.Module):
    def __init__(self, kernels: ctypes.CDLL, weight: Tensor, bias: Tensor | None, int8: bool) -> None:
        super().__init__()
        self.kernels, (self.outputs, self.inputs), panel = kernels, weight.shape, kernels.panel_width()
        spare = -self.inputs % (_LINE * (4 if int8 else 1)), -self.outputs % panel
        weight = weight.detach().float()
        weight = F.pad(weight, (0, spare[0], 0, spare[1])) if any(spare) else weight.contiguous()
        scales = sums = None
        if int8:
            weight, scales = quantised(weight)
            sums = weight.sum(1, dtype=torch.float32)
        words = weight.view(torch.int32).unflatten(0, (-1, panel)).mT.contiguous()
        bias = torch.zeros(self.outputs) if bias is None else bias.detach().float()
        self.held = words, scales, sums, F.pad(bias, (0, spare[1]), value=-torch.inf)
        addresses = (None if one is None else one.data_ptr() for one in self.held)
        self.matrix = _Matrix(*addresses, self.inputs, self.outputs, words.shape[1])

    def forward(self, x: Tensor) -> Tensor:
        return self.fused(x.float().contiguous()).to(x.dtype)

    def fused(self, x: Tensor, norm: Norm | None = None, relu: bool = False, residual: Tensor | None = None) -> Tensor:
        """`relu(linear(norm(x))) + residual`, on contiguous float32."""
        out, count = torch.empty(*x.shape[:-1], self.outputs, dtype=torch.float32), self._rows_of(x)
        call(self.kernels.linear, self.matrix, norm, x, residual, out, count, relu, work=self._work(count))
        return out

    def _rows_of(self, x: Tensor) -> int:
        assert x.shape[-1] == self.inputs and x.dtype == torch.float32 and x.is_contiguous()
        return x.numel() // self.inputs

    def _work(self, rows: int) -> int:
        return max(rows, 8) * self.inputs * self.outputs  # with few rows, the time goes to reading the weights


class CompiledOutput(CompiledLinear):
    """The output layer. Its logits suffer most from int8, so int8 only picks the tokens, and float32 scores them."""

    def __init__(self, kernels: ctypes.CDLL, weight: Tensor, bias: Tensor, int8: bool) -> None:
        super().__init__(kernels, weight, bias, int8=False)
        self.rough = CompiledLinear(kernels, weight, bias, int8=True) if int8 else None
        self.exact = weight.detach().float().contiguous() if int8 else None

    def likeliest(self, x: Tensor, size: int, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities and ids [..., C], among which are the `size` likeliest that are `allowed` [outputs]."""
        assert allowed.shape == (self.outputs,) and allowed.dtype == torch.bool
        x, matrix = x.float().contiguous(), (self.rough or self).matrix
        count, size = self._rows_of(x), size + _SPARE_TOKENS * bool(self.rough)
        shape = *x.shape[:-1], threads_for(work := self._work(count)) * size
        found = torch.empty(shape, dtype=torch.float32), torch.empty(shape, dtype=torch.long)
        call(self.kernels.likeliest, matrix, self.exact, x, allowed, *found, count, size, work=work)
        return found
