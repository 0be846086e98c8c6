"""Attention over a whole document, with a context layer and a gate (Maruf, Martins and Haffari 2019)."""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Count
from deixis.core.errors import DeixisError
from deixis.core.tensors import Batch, Sentences, Seq, Trace
from deixis.fusion.base import Fusion, FusionConfig, zeroed
from deixis.layers import ragged
from deixis.layers.document_reading import Read, over_sentences, over_words, selectively
from deixis.layers.dropout import Dropout

_EDGES = (1, 2, 3, 4, 8, 16)  # distances up to each share a score, and so do all that are further
_SCORES_AT_ONCE = 1 << 21
_GATE_BIAS = 3.0  # in the paper's form, so that an untrained context starts with a twentieth


class DocumentConfig(FusionConfig):
    kind: Literal["document"] = "document"
    stream: Literal["document"] = "document"
    site: Literal["annotations", "decoder_output"] = "annotations"
    attention: Literal["sparse-soft", "sparse-sparse", "sentences", "words"] = "sparse-soft"
    online: bool = False  # it sees only earlier sentences
    heads: Count = 4
    width: Count | None = None  # of the attention and the context layer; by default the site's
    distance: bool = True  # a learnt score for how far away a sentence is
    prune: bool = True  # read the words of only those sentences that sparsemax keeps
    recall: bool = False  # from the start a word attends to its like, and what it reads has a direct way out

    def build(self, stream_width: int, site_width: int) -> "DocumentAttention":
        if (width := self.width or site_width) % self.heads:
            raise DeixisError(f"The document fusion's heads ({self.heads}) must divide its width ({width}).")
        return DocumentAttention(self, site_width, width)


def _normalised(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


class DocumentAttention(Fusion):
    def __init__(self, config: DocumentConfig, site_width: int, width: int) -> None:
        super().__init__(config)
        self.config, self.dropout = config, Dropout(config.dropout)
        levels = {"sentences": ["sentence"], "words": ["word"]}.get(config.attention, ["sentence", "word"])
        self.queries = nn.ModuleDict({level: nn.Linear(site_width, width) for level in levels})
        self.keys = nn.ModuleDict({level: nn.Linear(site_width, width, bias=False) for level in levels})
        for level in levels if config.recall else ():
            same = nn.init.orthogonal_(self.queries.get_parameter(f"{level}.weight"))
            self.keys[level].load_state_dict({"weight": same})
        self.value = nn.Linear(site_width, width)
        self.distances = nn.Parameter(torch.zeros(2 * len(_EDGES) + 2, config.heads)) if config.distance else None
        self.attended = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width), nn.LayerNorm(width)
        )
        self.output, self.gate = nn.Linear(width, site_width), nn.Linear(site_width + width, site_width)
        self.direct = zeroed(nn.Linear(width, site_width)) if config.recall else None
        if config.ease_in:
            zeroed(self.output)
        else:
            nn.init.constant_(self.gate.bias, _GATE_BIAS)

    def remember(self, sentences: Sentences) -> dict[str, Tensor]:
        """All that depends on the documents alone."""
        dtype, lengths = self.value.weight.dtype, sentences.lengths
        owners = torch.repeat_interleave(lengths)

        def at(level: str, words: Tensor) -> Tensor:
            if level == "word":
                return words
            # Normalising makes a sum as good as a mean.
            return _normalised(words.new_zeros(len(lengths), words.shape[1]).index_add(0, owners, words))

        keys, values = (_normalised(one.to(dtype)) for one in (sentences.keys, sentences.values))
        memory = {level: self._split(layer(at(level, keys))) for level, layer in self.keys.items()}
        memory["values"] = self._split(self.value(at("word" if "word" in self.keys else "sentence", values)))
        return memory | {"lengths": lengths, "owners": sentences.owners}

    def _split(self, x: Tensor) -> Tensor:
        """[N, width] -> [H, N, d], in at least float32."""
        wide = torch.promote_types(x.dtype, torch.float32)
        return x.unflatten(1, (self.config.heads, -1)).transpose(0, 1).to(wide).contiguous()

    def prepare(self, batch: Batch) -> Seq:
        """[B, J]: how far ahead each sentence lies, and whether it may be seen."""
        if not batch.documents or not batch.documents[0].memory:
            nothing = batch.source.mask.new_zeros(len(batch.source.mask), 1)
            return Seq(nothing.long(), nothing)
        own, memory = batch.documents[0].own[:, None], batch.documents[0].memory
        ahead = torch.arange(len(memory["lengths"]), device=own.device) - own
        is_same_document = (memory["owners"] == memory["owners"][own]) & (own >= 0)
        return Seq(
            ahead, is_same_document & (memory["lengths"] > 0) & (ahead < 0 if self.config.online else ahead != 0)
        )

    def consult(self, x: Seq, queries: Tensor, prepared: Seq, memory: Mapping[str, Tensor], trace: Trace | None) -> Seq:
        """A word with no sentence to see is left exactly as it is."""
        rows, positions = (x.mask & prepared.mask.any(1, keepdim=True)).nonzero(as_tuple=True)
        if not len(rows):
            return x
        keeps_maps = bool(trace and trace.keeps_maps)
        read, weights = self._read(_normalised(queries[rows, positions]), rows, prepared, memory, keeps_maps)
        own = x.values[rows, positions]
        read = read.transpose(0, 1).flatten(1).to(own.dtype)
        context = self.feed_forward(self.dropout(self.attended(read)))
        offered = self.output(context) if self.direct is None else self.output(context) + self.direct(read)
        gate = self.gate(torch.cat([_normalised(own), context], 1)).sigmoid()
        # Models differ a hundredfold in the size of their states.
        offered = self.dropout(offered) * own.detach().square().mean(1, keepdim=True).sqrt()
        changed = own + (1 - gate) * (offered if self.config.ease_in else offered - own)
        if trace and weights is not None:
            found = {
                "sentences": weights.mean(0),
                "ignored": 1 - (weights > 0).sum(2).float().mean(0)[:, None] / prepared.lengths[rows, None],
                "gate": 1 - gate.mean(1, keepdim=True),
            }
            for kind, values in found.items():
                empty = values.new_zeros(*x.mask.shape, values.shape[1])
                trace.maps[f"{self.name}.{kind}"] = empty.index_put((rows, positions), values.detach())
        return x.with_values(x.values.index_put((rows, positions), changed))

    def _read(self, states: Tensor, rows: Tensor, prepared: Seq, memory: Mapping[str, Tensor], weighs: bool) -> Read:
        queries = {level: self._split(layer(states)) for level, layer in self.queries.items()}
        queries = {level: one * one.shape[2] ** -0.5 for level, one in queries.items()}
        bias = self._bias(prepared, memory["values"].dtype)
        if self.config.attention == "words":
            return self._read_words(queries["word"], rows, bias, prepared, memory, weighs)
        reads, step = [], max(_SCORES_AT_ONCE // self.config.heads // bias.shape[2], 1)
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            asking, own_bias = queries["sentence"][:, part], bias.index_select(1, rows[part])
            if self.config.attention == "sentences":
                reads.append(over_sentences(asking, memory["sentence"], memory["values"], own_bias))
            else:
                scores = torch.baddbmm(own_bias, asking, memory["sentence"].mT)
                within = ragged.softmax if self.config.attention == "sparse-soft" else ragged.sparsemax
                words = queries["word"][:, part], memory["word"], memory["values"], memory["lengths"]
                reads.append(selectively(scores, *words, within, self.config.prune, weighs))
        weights = [one for _, one in reads if weighs and one is not None]
        return torch.cat([one for one, _ in reads], 1), torch.cat(weights, 1) if weights else None

    def _bias(self, prepared: Seq, dtype: torch.dtype) -> Tensor:
        """[H, B, J]"""
        ahead, hidden = prepared.values, ~prepared.mask
        if self.distances is None:
            return ahead.new_zeros(self.config.heads, *ahead.shape, dtype=dtype).masked_fill(hidden, -torch.inf)
        buckets = 2 * torch.bucketize(ahead.abs(), ahead.new_tensor(_EDGES)) + (ahead > 0)
        scores = self.distances.to(dtype).T.index_select(1, buckets.flatten()).unflatten(1, ahead.shape)
        return scores.masked_fill(hidden, -torch.inf)

    def _read_words(
        self, queries: Tensor, rows: Tensor, bias: Tensor, prepared: Seq, memory: Mapping[str, Tensor], weighs: bool
    ) -> Read:
        """A document at a time, so that the work does not grow with the batch's other documents."""
        owners, lengths = memory["owners"], memory["lengths"]
        documents, edges = owners[-prepared.values[rows, 0]], [0, *lengths.cumsum(0).tolist()]
        weights = queries.new_zeros(*queries.shape[:2], len(lengths)) if weighs else None
        reads, order = [], []
        for document in documents.unique().tolist():
            first, last = (owners == document).nonzero()[[0, -1], 0].tolist()
            own, words = slice(first, last + 1), slice(edges[first], edges[last + 1])
            step = max(_SCORES_AT_ONCE // self.config.heads // (words.stop - words.start), 1)
            for asking in (documents == document).nonzero()[:, 0].split(step):
                known = memory["word"][:, words], memory["values"][:, words], lengths[own]
                read, found = over_words(queries[:, asking], *known, bias[:, rows[asking], own], weighs)
                reads.append(read)
                order.append(asking)
                if weights is not None and found is not None:
                    weights[:, asking, own] = found.detach()
        return torch.cat(reads, 1).index_select(1, torch.cat(order).argsort()), weights
