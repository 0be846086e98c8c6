"""How well a text fits a picture, by an image-text model such as SigLIP 2 or CLIP.

The score is the cosine of the two embeddings, times the model's own scale. Texts' embeddings are kept between calls.
"""

import json
import math
from collections import OrderedDict
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import torch
from torch.nn import functional as F

from deixis.core.errors import DeixisError
from deixis.core.hardware import dtype_for, parallel_map
from deixis.core.hub import fetch_model
from deixis.layers.packed import pack_layers, packed
from deixis.perception.vision_models import int8_packer, loading, quiet_transformers

DEFAULT_IMAGE_TEXT_MODEL = "google/siglip2-base-patch16-224"
_BATCH_SIZE = 4
_TEXTS_KEPT = 20_000
_FILES = ["tokenizer*.json", "spiece.model", "vocab.json", "merges.txt"]
_USUAL_WIDTH = 768  # which the configs of SigLIP and CLIP leave out


def picture_width(name: str) -> int:
    """Of the model's picture features. It is fetched, and refused if it reads no text, but not loaded."""
    if not find_spec("transformers"):
        quiet_transformers()  # says how to install it
    folder = fetch_model(name, _FILES)
    with loading(name, "an image-text model", DEFAULT_IMAGE_TEXT_MODEL):
        config = json.loads((folder / "config.json").read_bytes())
    if not {"text_config", "vision_config"} <= config.keys():
        raise _reads_no_text(name)
    return config["vision_config"].get("hidden_size", _USUAL_WIDTH)


def _reads_no_text(name: str) -> DeixisError:
    return DeixisError(f"{name} reads no text. Name an image-text model: {DEFAULT_IMAGE_TEXT_MODEL}.")


class ImageTextModel:
    """The text half. Pictures come as the pooled features that `load_encoder` gives for the same name."""

    def __init__(self, name: str, device: torch.device, precision: str = "auto") -> None:
        transformers = quiet_transformers()
        folder = fetch_model(name, _FILES)
        with loading(name, "an image-text model", DEFAULT_IMAGE_TEXT_MODEL):
            model = transformers.AutoModel.from_pretrained(folder, dtype="auto", use_safetensors=True).eval()
            if not (hasattr(model, "text_model") and hasattr(model, "logit_scale")):
                raise _reads_no_text(name)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.device = device
        self.scale = float(model.logit_scale.detach().exp())
        self.length = model.config.text_config.max_position_embeddings
        # CLIP has these two projections, and SigLIP has not.
        self.picture_projection = getattr(model, "visual_projection", torch.nn.Identity()).float()
        self.text_projection = getattr(model, "text_projection", torch.nn.Identity()).float()
        self.text_model = model.text_model.to(device)
        dtype = dtype_for(self.text_model.parameters(), precision, device)
        # int8 halves a text's time. It moves SigLIP 2's logits by about 0.08, where a choice hangs on 2.
        packer = int8_packer(precision, dtype, device) or packed
        # The table of embeddings is most of the model. Left as it is, only the rows in use are ever read from disk.
        for part in self.text_model.children():
            if part is not self.text_model.embeddings:
                pack_layers(part.to(dtype), make=packer)
        self.text_model.embeddings.register_forward_hook(lambda _module, _inputs, output: output.to(dtype))
        self._vectors: OrderedDict[str, np.ndarray] = OrderedDict()

    def learn(self, texts: Sequence[str]) -> None:
        """Encode many texts at once, ahead of `fits`. A text costs about a fifth of a picture, so each is kept."""
        while len(self._vectors) > _TEXTS_KEPT:
            self._vectors.popitem(last=False)
        new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        if not new:
            return
        ids = self.tokenizer(
            [text.lower() for text in new],  # SigLIP was trained on lower case, padded to its full length
            padding="max_length",
            max_length=self.length,
            truncation=True,
            split_special_tokens=True,
            return_tensors="pt",
        ).input_ids
        batches = ids.split(min(_BATCH_SIZE, math.ceil(len(new) / 2)))  # two at least, to run side by side
        vectors = np.concatenate(list(parallel_map(self._encode, batches, self.device)))
        self._vectors.update(zip(new, vectors, strict=True))

    @torch.inference_mode()
    def _encode(self, ids: torch.Tensor) -> np.ndarray:
        pooled = self.text_model(ids.to(self.device)).pooler_output.float().cpu()
        return F.normalize(self.text_projection(pooled)).numpy()

    @torch.inference_mode()
    def fits(self, picture: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """A logit for each text, from a picture's features [1, width]. Only their differences have meaning."""
        if any(text not in self._vectors for text in texts):
            self.learn(texts)
        projected = self.picture_projection(torch.from_numpy(np.array(picture, np.float32)))
        picture_vector = F.normalize(projected)[0].numpy()
        text_vectors = np.stack([self._vectors[text] for text in texts])
        return self.scale * text_vectors @ picture_vector
