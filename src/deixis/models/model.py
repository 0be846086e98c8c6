"""The one model class: embeddings, an encoder, a decoder and a list of fusions.

`forward` is teacher forcing, for training and scoring. `start`, `read` and `step` make the model a `Stepper`, for
search. Both routes go through the same modules, and a `FusionPass` applies the fusions at each site on the way.

Shapes: B sentences, K hypotheses a sentence, S source and T target positions, E the embeddings' width, D the
annotations' width.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.errors import DeixisError
from deixis.core.tensors import Batch, Sentences, Seq, Shortlist, State, Trace
from deixis.fusion.base import Fusion, FusionConfig, Site
from deixis.layers.kernels.library import library
from deixis.layers.kernels.linear import CompiledLinear, CompiledOutput
from deixis.layers.packed import pack_layers, packed
from deixis.models.config import ModelConfig
from deixis.models.fusion_pass import FusionPass, prepare_fusions
from deixis.models.speech import SpeechFront

_TOKENS_SCORED_AT_ONCE = 256


def is_addition(parameter: str) -> bool:
    """Whether the parameter of this name belongs to a part that may be added to a trained model."""
    return parameter.startswith("fusions.") or ".adapter." in parameter


def _embedding_table(size: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(size, width), std=width**-0.5))


def _document_memory(batch: Batch) -> dict[str, Tensor]:
    return batch.documents[0].memory if batch.documents else {}


def _check_site(fusion: FusionConfig, sites: Mapping[Site, int]) -> None:
    if fusion.site not in sites:
        raise DeixisError(
            f"The {fusion.kind} fusion asks for the site '{fusion.site}', which this encoder and "
            f"decoder lack. They have: {', '.join(sorted(sites))}."
        )
    if fusion.site == "decoder_attention" and not fusion.merges_attention:
        raise DeixisError(f"The {fusion.kind} fusion cannot enter at 'decoder_attention'. Try 'decoder_output'.")


class Model(nn.Module):
    def __init__(
        self, config: ModelConfig, sizes: tuple[int, int], start_token: int, stream_widths: Mapping[str, int]
    ) -> None:
        """`sizes` are those of the source and the target vocabulary."""
        super().__init__()
        self.config = config
        self.start_token = start_token
        width = config.width
        source_size, target_size = sizes

        # A tied matrix is None, so that every parameter has exactly one name.
        has_source_table = config.tie != "all" and not config.speech
        self.target_embedding = _embedding_table(target_size, width)
        self.source_embedding = _embedding_table(source_size, width) if has_source_table else None
        self.output_embedding = _embedding_table(target_size, width) if config.tie == "none" else None
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.packed_output: nn.Module | None = None

        self.encoder = config.encoder.build_encoder(width)
        annotation_width = self.encoder.sites["annotations"]
        self.decoder = config.decoder.build_decoder(width, annotation_width)
        self.speech: SpeechFront | None = None
        if config.speech:
            self.speech = SpeechFront(config.speech, stream_widths["audio"], width, annotation_width, source_size)

        sites: dict[Site, int] = {"source_embedding": width, "target_embedding": width, "decoder_output": width}
        sites |= self.encoder.sites | self.decoder.sites
        self.fusions: list[Fusion] = nn.ModuleList()  # type: ignore[assignment]
        for index, fusion_config in enumerate(config.fusions):
            _check_site(fusion_config, sites)
            stream_width = stream_widths.get(fusion_config.stream, 0)
            fusion = fusion_config.build_for(self.decoder, stream_width, sites[fusion_config.site])
            if not isinstance(fusion, Fusion):
                raise DeixisError(
                    f"{type(fusion_config).__name__}.build gave {type(fusion).__name__}. It must return a "
                    "deixis.plugins.Fusion, such as a VectorFusion."
                )
            fusion.name += f".{index}"
            self.fusions.append(fusion)

    @property
    def source_weight(self) -> Tensor:
        return self.target_embedding if self.source_embedding is None else self.source_embedding

    @property
    def output_weight(self) -> Tensor:
        return self.target_embedding if self.output_embedding is None else self.output_embedding

    # Encoding.

    def encode(self, batch: Batch, trace: Trace | None = None) -> tuple[Seq, dict[str, Tensor]]:
        """The annotations [B, S, D], with zeros in their padding, and what else decoding needs of the batch."""
        fixed = prepare_fusions(self.fusions, batch)
        fusions = FusionPass(self.fusions, fixed, _document_memory(batch), trace)
        if batch.cued:
            annotations = self._encode_cued(batch, fusions)
        elif self.speech:
            annotations = self._encode_embedded(self.speech(batch.context["audio"]), fusions)
            fixed |= self.speech.recognise(annotations, batch.transcript, self.start_token, trace)
        else:
            annotations = self._encode_text(batch.source, fusions)
        annotations = fusions.fuse("annotations", annotations)
        annotations = fusions.consult("annotations", annotations)
        return annotations.with_values(annotations.zeroed()), fixed

    def _encode_cued(self, batch: Batch, fusions: FusionPass) -> Seq:
        """The source's own tokens as encoded beside one cue, extrapolated away from their encoding beside the other."""
        readings = []
        for cued in batch.cued:
            annotations = self._encode_text(cued.ids, fusions)
            readings.append(annotations.values.take_along_dim(cued.positions[:, :, None], 1))
        towards, away = readings
        return batch.source.with_values(towards + (towards - away))

    def _encode_text(self, source: Seq, fusions: FusionPass) -> Seq:
        embedded = self._embed(source.zeroed(), self.source_weight, self.config.source_word_dropout)
        return self._encode_embedded(source.with_values(embedded), fusions)

    def _encode_embedded(self, embedded: Seq, fusions: FusionPass) -> Seq:
        encode = fusions.wrap_encoder(partial(self.encoder, fuse=fusions.fuse))
        return encode(fusions.fuse("source_embedding", embedded))

    def _embed(self, ids: Tensor, table: Tensor, word_dropout: float) -> Tensor:
        # A dense gradient would cost a fresh copy of the table for each look-up.
        embedded = F.embedding(ids, table, sparse=table.is_cpu) * self.config.width**0.5
        if self.training and word_dropout:
            is_kept = torch.rand(*ids.shape, 1, device=ids.device) >= word_dropout
            return embedded * is_kept
        return embedded

    def start(self, batch: Batch, trace: Trace | None = None) -> State:
        annotations, fixed = self.encode(batch, trace)
        document_memory = _document_memory(batch)
        fusions = FusionPass(self.fusions, fixed, document_memory, trace)
        state = self.decoder.start(annotations, fusions.fuse)
        fixed |= fusions.attention_memories(self.decoder.readers)
        # "summary" is the sentence's vector: the mean annotation, unless the decoder makes its own.
        return State({"summary": annotations.mean()} | fixed | state.fixed, state.carry, document_memory)

    # Teacher forcing.

    def forward(self, batch: Batch, trace: Trace | None = None) -> Tensor:
        """The states [B, T, E] from which each token of the batch's target is predicted."""
        state = self.start(batch, trace)
        fusions = self._fusions_of(state, trace)
        hidden, attended = self._decode(batch, state, fusions)
        return self._fuse_output(hidden, attended, fusions)

    def target_log_probs(self, batch: Batch, wanted: Tensor | None = None) -> Tensor:
        """[B, T]: each target token's log-probability; zero in padding, or wherever it is not `wanted`."""
        assert batch.target is not None
        if wanted is None:
            wanted = batch.target.mask
        hidden_chunks = self(batch)[wanted].split(_TOKENS_SCORED_AT_ONCE)
        id_chunks = batch.target.values[wanted, None].split(_TOKENS_SCORED_AT_ONCE)
        chunks = [self.log_probs(hidden).gather(1, ids) for hidden, ids in zip(hidden_chunks, id_chunks, strict=True)]
        log_probs = torch.cat(chunks)
        return log_probs.new_zeros(wanted.shape).masked_scatter(wanted, log_probs)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[..., E] -> [..., V], in float32."""
        if self.packed_output:
            logits = self.packed_output(hidden).float()
        else:
            logits = F.linear(hidden, self.output_weight, self.output_bias).float()
        if logits.requires_grad:
            return logits.log_softmax(-1)
        return torch.log_softmax(logits, -1, out=logits)

    def _decode(self, batch: Batch, state: State, fusions: FusionPass) -> tuple[Seq, Tensor | None]:
        """The decoder's output, and `Merge.attended`."""
        assert batch.target is not None
        previous = F.pad(batch.target.zeroed()[:, :-1], (1, 0), value=self.start_token)
        merge = fusions.merger(self.decoder.readers)
        hidden = self.decoder(self._embed_target(previous, fusions), state, merge, fusions.trace)
        return batch.target.with_values(hidden), merge.attended

    def _fusions_of(self, state: State, trace: Trace | None = None) -> FusionPass:
        return FusionPass(self.fusions, state.fixed, state.shared, trace)

    def _embed_target(self, ids: Tensor, fusions: FusionPass) -> Tensor:
        embedded = self._embed(ids, self.target_embedding, self.config.target_word_dropout)
        return fusions.fuse("target_embedding", Seq.full(embedded)).values

    def _fuse_output(self, hidden: Seq, attended: Tensor | None, fusions: FusionPass) -> Tensor:
        hidden = fusions.fuse("decoder_output", hidden)
        return fusions.consult("decoder_output", hidden, attended).values

    # Search.

    def read(self, tokens: Tensor, state: State) -> State:
        fusions = self._fusions_of(state)
        merge = fusions.merger(self.decoder.readers)
        after = self.decoder.prefill(self._embed_target(tokens, fusions), state, merge)
        return replace(state, carry=after.carry)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, state = self._step(tokens, state)
        return self.log_probs(hidden), state

    @property
    def shortlist(self) -> Shortlist | None:
        """A step that never writes out the whole vocabulary, once the output layer is compiled."""
        output_layer = self.packed_output
        if not isinstance(output_layer, CompiledOutput):
            return None

        def step(tokens: Tensor, state: State, size: int, allowed: Tensor) -> tuple[Tensor, Tensor, State]:
            hidden, state = self._step(tokens, state)
            log_probs, ids = output_layer.likeliest(hidden, size, allowed)
            return log_probs, ids, state

        return step

    def _step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The last tokens [B, K] -> the states [B, K, E] from which the next are predicted."""
        fusions = self._fusions_of(state)
        merge = fusions.merger(self.decoder.readers)
        hidden, after = self.decoder.step(self._embed_target(tokens, fusions), state, merge)
        hidden = self._fuse_output(Seq.full(hidden), merge.attended, fusions)
        return hidden, replace(state, carry=after.carry, shared=state.shared | after.shared)

    def pack(self, int8: bool = False) -> None:
        """Make it faster at translating. Afterwards it cannot be trained, saved or moved."""
        suits_kernels = self.output_bias.is_cpu and self.output_bias.dtype == torch.float32
        kernels = library() if suits_kernels else None
        if kernels is None:
            pack_layers(self.encoder)
            pack_layers(self.decoder)
            self.packed_output = packed(self.output_weight, self.output_bias)
            return
        compile_layer = partial(CompiledLinear, kernels, int8=int8)
        pack_layers(self.encoder, make=compile_layer)
        pack_layers(self.decoder, make=compile_layer)
        self.packed_output = CompiledOutput(kernels, self.output_weight, self.output_bias, int8)
        self.decoder.use_kernels(kernels)
        for fusion in self.fusions:
            fusion.pack(compile_layer)

    # Documents.

    @property
    def document_fusion(self) -> Fusion | None:
        """The fusion whose stream is the document. There is at most one."""
        for fusion in self.fusions:
            if fusion.stream == "document":
                return fusion
        return None

    def keys_and_values(self, batch: Batch) -> tuple[Seq, Tensor]:
        """What the document's fusion may read of these sentences: their states at its site, with no context."""
        assert self.document_fusion
        batch = batch.without_context()
        if self.document_fusion.site == "annotations":
            annotations, _ = self.encode(batch)
            return annotations, annotations.values
        state = self.start(batch)
        hidden, attended = self._decode(batch, state, self._fusions_of(state))
        keys = hidden if attended is None else hidden.with_values(attended)
        return keys, hidden.values

    def from_sentences(self, batch: Batch, sentences: Sentences, own: Tensor | None = None) -> Tensor:
        """`forward` with no encoding or decoding, for a model whose one fusion reads documents at "decoder_output".

        `sentences` hold the states of the batch's documents, and so of its own rows. `own` [B] says which those are,
        where the rows have been given a place in another document.
        """
        fusion = self.document_fusion
        assert fusion and batch.target
        (documents,) = batch.documents
        if own is None:
            own = documents.current
        starts = (sentences.lengths.cumsum(0) - sentences.lengths)[own, None]
        positions = torch.arange(batch.target.mask.shape[1], device=starts.device)
        tokens = torch.where(batch.target.mask, starts + positions, 0)  # [B, T], among all the sentences' tokens
        queries = sentences.keys[tokens].to(self.output_bias.dtype)
        hidden = batch.target.with_values(sentences.values[tokens].to(self.output_bias.dtype))
        return fusion.consult(hidden, queries, fusion.prepare(batch), documents.memory, None).values

    # Fine-tuning.

    def freeze(self) -> None:
        """Leave only adapters and fusions to be trained."""
        for name, parameter in self.named_parameters():
            parameter.requires_grad = is_addition(name)

    @property
    def trains_only_fusions(self) -> bool:
        """Then what it makes of a sentence with no context never changes."""
        trained = [name for name, parameter in self.named_parameters() if parameter.requires_grad]
        return all(name.startswith("fusions.") for name in trained)
