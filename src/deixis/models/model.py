"""The one model class: embeddings, an encoder, a decoder and a list of fusions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.errors import DeixisError
from deixis.core.tensors import Batch, Sentences, Seq, Shortlist, State, Trace
from deixis.fusion.base import Fusion, MemoryFusion, Merge, Site
from deixis.fusion.decoder_attention import DecoderAttention
from deixis.fusion.document import DocumentAttention
from deixis.layers.kernels.library import library
from deixis.layers.kernels.linear import CompiledLinear, CompiledOutput
from deixis.layers.packed import pack_layers, packed
from deixis.models.config import ModelConfig
from deixis.models.speech import SpeechFront


def is_addition(parameter: str) -> bool:
    """Whether it belongs to a part that may be added to a trained model."""
    return parameter.startswith("fusions.") or ".adapter." in parameter


class Model(nn.Module):
    def __init__(
        self, config: ModelConfig, sizes: tuple[int, int], start_token: int, stream_widths: Mapping[str, int]
    ) -> None:
        """`sizes` are those of the source and the target vocabulary."""
        super().__init__()
        self.config, self.start_token = config, start_token
        width = config.width

        def table(size: int) -> nn.Parameter:
            return nn.Parameter(nn.init.normal_(torch.empty(size, width), std=width**-0.5))

        # A tied matrix is None, so that every parameter has exactly one name.
        self.target_embedding = table(sizes[1])
        self.source_embedding = None if config.tie == "all" or config.speech else table(sizes[0])
        self.output_embedding = table(sizes[1]) if config.tie == "none" else None
        self.output_bias = nn.Parameter(torch.zeros(sizes[1]))
        self.packed_output: nn.Module | None = None
        self.encoder = config.encoder.build_encoder(width)
        self.decoder = config.decoder.build_decoder(width, self.encoder.sites["annotations"])
        self.speech = config.speech and SpeechFront(
            config.speech, stream_widths["audio"], width, self.encoder.sites["annotations"], sizes[0]
        )

        sites: dict[Site, int] = {"source_embedding": width, "target_embedding": width, "decoder_output": width}
        sites |= self.encoder.sites | self.decoder.sites
        for fusion in config.fusions:
            if fusion.site not in sites:
                raise DeixisError(
                    f"The {fusion.kind} fusion asks for the site '{fusion.site}', which this encoder and "
                    f"decoder lack. They have: {', '.join(sorted(sites))}."
                )
            if fusion.site == "decoder_attention" and fusion.kind != "decoder_attention":
                raise DeixisError(
                    f"The {fusion.kind} fusion cannot enter at 'decoder_attention'. Try 'decoder_output'."
                )
        self.fusions: list[Fusion] = nn.ModuleList(  # type: ignore[assignment]
            fusion.build_for(self.decoder, stream_widths.get(fusion.stream, 0), sites[fusion.site])
            for fusion in config.fusions
        )
        for index, built in enumerate(self.fusions):
            built.name += f".{index}"

    @property
    def output_weight(self) -> Tensor:
        return self.target_embedding if self.output_embedding is None else self.output_embedding

    @property
    def document_attention(self) -> DocumentAttention | None:
        return next((fusion for fusion in self.fusions if isinstance(fusion, DocumentAttention)), None)

    def encode(self, batch: Batch, trace: Trace | None = None) -> tuple[Seq, dict[str, Tensor]]:
        """The annotations [B, S, D], and what the fusions have prepared."""
        prepared: dict[str, Tensor] = {}
        for index, fusion in enumerate(self.fusions):
            seq = fusion.prepare(batch)
            prepared |= {f"fusion.{index}": seq.values, f"fusion.{index}.mask": seq.mask}
        fuse = partial(self._fuse, prepared, trace)
        table = self.target_embedding if self.source_embedding is None else self.source_embedding

        encode: Callable[[Seq], Seq] = partial(self.encoder, fuse=fuse)
        for index, fusion in enumerate(self.fusions):
            encode = partial(fusion.around_encoder, encode, _of_fusion(prepared, index))

        def read(source: Seq) -> Seq:
            embedded = self._embed(source.zeroed(), table, self.config.source_word_dropout)
            return encode(fuse("source_embedding", source.with_values(embedded)))

        if batch.cued:  # the source's own tokens as read beside one cue, and as far again from the other
            towards, away = (read(one.ids).values.take_along_dim(one.places[:, :, None], 1) for one in batch.cued)
            annotations = batch.source.with_values(towards + (towards - away))
        elif self.speech:
            annotations = encode(fuse("source_embedding", self.speech(batch.context["audio"])))
            prepared |= self.speech.recognise(annotations, batch.transcript, self.start_token, trace)
        else:
            annotations = read(batch.source)
        annotations = fuse("annotations", annotations)
        annotations = self._consult("annotations", annotations, None, prepared, _memory_of(batch), trace)
        return annotations.with_values(annotations.zeroed()), prepared

    def start(self, batch: Batch, trace: Trace | None = None) -> State:
        annotations, prepared = self.encode(batch, trace)
        fuse = partial(self._fuse, prepared, trace)
        state = self.decoder.start(annotations, fuse)
        for index, fusion in enumerate(self.fusions):
            if isinstance(fusion, DecoderAttention):
                for layer, memory in enumerate(fusion.remember(_of_fusion(prepared, index), self.decoder.readers)):
                    prepared[f"fusion.{index}.keys.{layer}"], prepared[f"fusion.{index}.values.{layer}"] = memory
        # "summary" is the sentence's vector: the mean annotation, unless the decoder makes its own.
        return State({"summary": annotations.mean()} | prepared | state.fixed, state.carry, _memory_of(batch))

    def forward(self, batch: Batch, trace: Trace | None = None) -> Tensor:
        """The states [B, T, E] from which each token of the given target is predicted."""
        state = self.start(batch, trace)
        hidden, attended = self._decode(batch, state, trace)
        return self._output(hidden, attended, state, trace)

    def _decode(self, batch: Batch, state: State, trace: Trace | None) -> tuple[Seq, Tensor | None]:
        assert batch.target is not None
        previous = F.pad(batch.target.zeroed()[:, :-1], (1, 0), value=self.start_token)
        merge = Merge(partial(self._merge, state, trace))
        hidden = self.decoder(self._embed_target(previous, state, trace), state, merge, trace)
        return batch.target.with_values(hidden), merge.attended

    def _output(self, hidden: Seq, attended: Tensor | None, state: State, trace: Trace | None) -> Tensor:
        fused = self._fuse(state.fixed, trace, "decoder_output", hidden)
        return self._consult("decoder_output", fused, attended, state.fixed, state.shared, trace).values

    def keys_and_values(self, batch: Batch) -> tuple[Seq, Tensor]:
        """What the document's fusion may read of these sentences: their states at its site, with no context."""
        assert self.document_attention
        batch = batch.without_context()
        if self.document_attention.site == "annotations":
            annotations = self.encode(batch)[0]
            return annotations, annotations.values
        hidden, attended = self._decode(batch, self.start(batch), None)
        return hidden if attended is None else hidden.with_values(attended), hidden.values

    def from_sentences(self, batch: Batch, known: Sentences) -> Tensor:
        """`forward`, where the one fusion is the decoder's on documents, and the rows' own states are `known`."""
        fusion, (documents,) = self.document_attention, batch.documents
        assert fusion and batch.target
        firsts = (known.lengths.cumsum(0) - known.lengths)[documents.own, None]
        places = (firsts + torch.arange(batch.target.mask.shape[1], device=firsts.device)) * batch.target.mask
        keys, values = (one[places].to(self.output_bias.dtype) for one in (known.keys, known.values))
        return fusion.consult(
            batch.target.with_values(values), keys, fusion.prepare(batch), documents.memory, None
        ).values

    def read(self, tokens: Tensor, state: State) -> State:
        merge = Merge(partial(self._merge, state, None))
        return replace(state, carry=self.decoder.take_in(self._embed_target(tokens, state, None), state, merge).carry)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        output, state = self._step(tokens, state)
        return self.log_probs(output), state

    @property
    def shortlist(self) -> Shortlist | None:
        """A step that never writes out the whole vocabulary, once the output layer is compiled."""
        if not isinstance(layer := self.packed_output, CompiledOutput):
            return None

        def step(tokens: Tensor, state: State, size: int, allowed: Tensor) -> tuple[Tensor, Tensor, State]:
            output, state = self._step(tokens, state)
            return *layer.likeliest(output, size, allowed), state

        return step

    def _step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        is_idle = not any(isinstance(fusion, DecoderAttention) for fusion in self.fusions)
        merge = Merge(partial(self._merge, state, None), is_idle)
        hidden, after = self.decoder.step(self._embed_target(tokens, state, None), state, merge)
        output = self._output(Seq.full(hidden), merge.attended, state, None)
        return output, replace(state, carry=after.carry, shared=state.shared | after.shared)

    def log_probs(self, hidden: Tensor) -> Tensor:
        logits = (
            self.packed_output(hidden) if self.packed_output else F.linear(hidden, self.output_weight, self.output_bias)
        )
        logits = logits.float()
        return logits.log_softmax(-1) if logits.requires_grad else torch.log_softmax(logits, -1, out=logits)

    def pack(self, int8: bool = False) -> None:
        """Make it faster at translating. Afterwards it cannot be trained, saved or moved."""
        kernels = library() if self.output_bias.is_cpu and self.output_bias.dtype == torch.float32 else None
        make = partial(CompiledLinear, kernels, int8=int8) if kernels else packed
        pack_layers(self.encoder, make=make)
        pack_layers(self.decoder, make=make)
        output = self.output_weight, self.output_bias
        self.packed_output = CompiledOutput(kernels, *output, int8) if kernels else packed(*output)
        if kernels:
            self.decoder.use_kernels(kernels)
            for fusion in self.fusions:
                if isinstance(fusion, MemoryFusion):  # only these have many positions to project
                    pack_layers(fusion, make=make)

    @property
    def trains_only_fusions(self) -> bool:
        """Then what it makes of a sentence with no context never changes."""
        return not any(one.requires_grad for name, one in self.named_parameters() if not name.startswith("fusions."))

    def freeze(self) -> None:
        """Leave only adapters and fusions to be trained."""
        for name, parameter in self.named_parameters():
            parameter.requires_grad = is_addition(name)

    def target_log_probs(self, batch: Batch, wanted: Tensor | None = None) -> Tensor:
        """[B, T]: each given target token's log-probability; zero in padding, or wherever it is not `wanted`."""
        assert batch.target is not None
        wanted = batch.target.mask if wanted is None else wanted
        pieces = zip(self(batch)[wanted].split(256), batch.target.values[wanted, None].split(256), strict=True)
        found = torch.cat([self.log_probs(rows).gather(1, ids) for rows, ids in pieces])
        return found.new_zeros(wanted.shape).masked_scatter(wanted, found)

    def _embed(self, ids: Tensor, table: Tensor, word_dropout: float) -> Tensor:
        # A dense gradient would cost a fresh copy of the table for each look-up.
        embedded = F.embedding(ids, table, sparse=table.is_cpu) * self.config.width**0.5
        if self.training and word_dropout:
            return embedded * (torch.rand(*ids.shape, 1, device=ids.device) >= word_dropout)
        return embedded

    def _embed_target(self, ids: Tensor, state: State, trace: Trace | None) -> Tensor:
        embedded = self._embed(ids, self.target_embedding, self.config.target_word_dropout)
        return self._fuse(state.fixed, trace, "target_embedding", Seq.full(embedded)).values

    def _fuse(self, prepared: Mapping[str, Tensor], trace: Trace | None, site: Site, x: Seq) -> Seq:
        for index, fusion in enumerate(self.fusions):
            if fusion.site == site:
                x = fusion(x, _of_fusion(prepared, index), trace)
        return x

    def _consult(
        self,
        site: Site,
        x: Seq,
        queries: Tensor | None,
        prepared: Mapping[str, Tensor],
        memory: Mapping[str, Tensor],
        trace: Trace | None,
    ) -> Seq:
        """The document comes after every other fusion at its site."""
        for index, fusion in enumerate(self.fusions):
            if isinstance(fusion, DocumentAttention) and fusion.site == site and "owners" in memory:
                x = fusion.consult(
                    x, x.values if queries is None else queries, _of_fusion(prepared, index), memory, trace
                )
        return x

    def _merge(self, state: State, trace: Trace | None, layer: int, queries: Tensor, context: Tensor) -> Tensor:
        for index, fusion in enumerate(self.fusions):
            if isinstance(fusion, DecoderAttention):
                keys, values, mask = (
                    state.fixed[f"fusion.{index}.{part}"] for part in (f"keys.{layer}", f"values.{layer}", "mask")
                )
                context = fusion.merge(
                    layer, self.decoder.readers[layer], queries, context, (keys, values), mask, trace
                )
        return context


def _memory_of(batch: Batch) -> dict[str, Tensor]:
    return batch.documents[0].memory if batch.documents else {}


def _of_fusion(prepared: Mapping[str, Tensor], index: int) -> Seq:
    return Seq(prepared[f"fusion.{index}"], prepared[f"fusion.{index}.mask"])
