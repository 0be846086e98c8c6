"""What turns frames of sound into an encoder's input: SpecAugment, convolutions that shorten, and a CTC head."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Count, Natural, NonNegative, Rate
from deixis.core.tensors import Seq, Trace
from deixis.layers.dropout import Dropout

_KERNEL, _WIDE_KERNEL = 5, 7


class SpeechConfig(Config):
    strides: Annotated[tuple[Count, ...], Field(min_length=1)] = (2, 2)  # a convolution for each
    blocks: Natural = 2  # residual convolutions after those
    dropout: Rate = 0.1
    ctc: NonNegative = 0.0  # the weight of a CTC loss on the transcript
    # SpecAugment (Park et al. 2019): this many bands and stretches are hidden, each up to a share of the whole.
    masks: Natural = 2
    frequency_share: Rate = 0.2
    time_share: Rate = 0.08

    @property
    def stride(self) -> int:
        """Frames for each position of the encoder."""
        return math.prod(self.strides)


class Shortening(nn.Module):
    """A strided convolution, as one matrix product, so that every optimiser and precision treats it as any layer."""

    def __init__(self, input_width: int, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.kernel = stride, max(_KERNEL, stride)
        self.layer = nn.Linear(self.kernel * input_width, width)

    def forward(self, x: Seq) -> Seq:
        before = (self.kernel - self.stride) // 2
        padded = F.pad(x.zeroed(), (0, 0, before, self.kernel - 1 - before))
        length = x.mask.shape[1]
        windows = torch.cat([padded[:, first : first + length : self.stride] for first in range(self.kernel)], 2)
        return Seq(F.gelu(self.layer(windows)), x.mask[:, :: self.stride])


class ConvolutionBlock(nn.Module):
    """Gated, and depthwise in time, as in the Conformer (Gulati et al. 2020)."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.expand, self.output = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.in_time = nn.Conv2d(width, width, (1, _WIDE_KERNEL), padding=(0, _WIDE_KERNEL // 2), groups=width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Seq) -> Seq:
        gated = x.with_values(F.glu(self.expand(self.norm(x.values)))).zeroed()
        mixed = self.in_time(gated[:, None].permute(0, 3, 1, 2))[:, :, 0].mT  # channels last needs no copy
        return x.with_values(x.values + self.dropout(self.output(F.silu(mixed))))


class SpeechFront(nn.Module):
    def __init__(self, config: SpeechConfig, bands: int, width: int, annotation_width: int, tokens: int) -> None:
        super().__init__()
        self.config = config
        self.shortenings = nn.Sequential(
            *(Shortening(width if index else bands, width, stride) for index, stride in enumerate(config.strides))
        )
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.Sequential(*(ConvolutionBlock(width, config.dropout) for _ in range(config.blocks)))
        self.ctc = nn.Linear(annotation_width, tokens) if config.ctc else None

    def forward(self, frames: Seq) -> Seq:
        """Normalised features [B, F, bands] -> [B, F / stride, width]."""
        frames = frames.with_values(frames.values.to(self.norm.weight.dtype))
        x = self.shortenings(self._augmented(frames) if self.training else frames)
        return self.blocks(x.with_values(self.norm(x.values)))

    def _augmented(self, frames: Seq) -> Seq:
        rows, length, bands = frames.values.shape

        def hidden(sizes: Tensor, room: int, share: float) -> Tensor:
            widths, starts = torch.rand(2, rows, self.config.masks, 1, device=sizes.device)
            widths = widths * share * sizes[:, None, None]
            offsets = torch.arange(room, device=sizes.device) - starts * (sizes[:, None, None] - widths)
            return ((offsets >= 0) & (offsets < widths)).any(1)

        in_time = hidden(frames.lengths, length, self.config.time_share)
        in_pitch = hidden(torch.full_like(frames.lengths, bands), bands, self.config.frequency_share)
        return frames.with_values(frames.values.masked_fill(in_time[:, :, None] | in_pitch[:, None], 0))

    def recognise(self, annotations: Seq, transcript: Seq | None, blank: int, trace: Trace | None) -> dict[str, Tensor]:
        """Each position's log-probabilities of tokens, for search; or, in training, their loss."""
        if self.ctc is None:
            return {}
        log_probs = self.ctc(annotations.zeroed()).float().log_softmax(2)
        if trace and transcript:
            given = log_probs.transpose(0, 1), transcript.zeroed(), annotations.lengths, transcript.lengths
            trace.losses["audio.ctc"] = self.config.ctc * F.ctc_loss(*given, blank, "sum", zero_infinity=True)
        return {"ctc": log_probs, "ctc.mask": annotations.mask}
