"""A model's fusions, applied to one batch.

What the fusions prepare has to travel in the decoding `State`, which holds only named tensors. This module alone
knows their names: "fusion.N" and "fusion.N.mask", and "fusion.N.keys.L" and "fusion.N.values.L" for decoder layer L.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from deixis.core.errors import DeixisError
from deixis.core.tensors import Batch, Seq, Trace
from deixis.fusion.base import Fusion, Merge, Site
from deixis.layers.attention import Reader


def prepare_fusions(fusions: Sequence[Fusion], batch: Batch) -> dict[str, Tensor]:
    prepared = {}
    for index, fusion in enumerate(fusions):
        context = _checked(fusion.prepare(batch), fusion, "prepare")
        prepared[f"fusion.{index}"] = context.values
        prepared[f"fusion.{index}.mask"] = context.mask
    return prepared


def _checked(given: Seq, fusion: Fusion, method: str) -> Seq:
    if not isinstance(given, Seq):
        raise DeixisError(
            f"{type(fusion).__name__}.{method} gave {type(given).__name__}. It must return a Seq, which has values "
            "and a mask, as `x.with_values(tensor)` makes one."
        )
    return given


@dataclass(frozen=True, slots=True)
class FusionPass:
    fusions: Sequence[Fusion]
    prepared: Mapping[str, Tensor]
    document_memory: Mapping[str, Tensor]
    trace: Trace | None

    def wrap_encoder(self, encode: Callable[[Seq], Seq]) -> Callable[[Seq], Seq]:
        for index, fusion in enumerate(self.fusions):
            encode = partial(fusion.around_encoder, encode, self._prepared_by(index))
        return encode

    def fuse(self, site: Site, x: Seq) -> Seq:
        """Apply the fusions at a site, in the recipe's order."""
        for index, fusion in enumerate(self.fusions):
            if fusion.site == site:
                x = _checked(fusion(x, self._prepared_by(index), self.trace), fusion, "forward")
        return x

    def consult(self, site: Site, x: Seq, queries: Tensor | None = None) -> Seq:
        """Let the fusions at a site read the batch's documents. By default x is its own queries."""
        if queries is None:
            queries = x.values
        for index, fusion in enumerate(self.fusions):
            if fusion.site == site:
                x = fusion.consult(x, queries, self._prepared_by(index), self.document_memory, self.trace)
        return x

    def attention_memories(self, readers: Sequence[Reader]) -> dict[str, Tensor]:
        """What `merger` needs besides, to be kept with the prepared tensors."""
        memories = {}
        for index, fusion in enumerate(self.fusions):
            for layer, (keys, values) in enumerate(fusion.attention_memory(self._prepared_by(index), readers)):
                memories[f"fusion.{index}.keys.{layer}"] = keys
                memories[f"fusion.{index}.values.{layer}"] = values
        return memories

    def merger(self, readers: Sequence[Reader]) -> Merge:
        """For one pass through a decoder with these source attentions."""
        indices = [index for index, fusion in enumerate(self.fusions) if fusion.site == "decoder_attention"]

        def merge(layer: int, queries: Tensor, context: Tensor, previous: Tensor) -> Tensor:
            reader = readers[layer]
            for index in indices:
                keys = self.prepared[f"fusion.{index}.keys.{layer}"]
                values = self.prepared[f"fusion.{index}.values.{layer}"]
                mask = self.prepared[f"fusion.{index}.mask"]
                fusion = self.fusions[index]
                context = fusion.merge(layer, reader, queries, context, previous, (keys, values), mask, self.trace)
            return context

        return Merge(merge, is_idle=not indices)

    def _prepared_by(self, index: int) -> Seq:
        return Seq(self.prepared[f"fusion.{index}"], self.prepared[f"fusion.{index}.mask"])
