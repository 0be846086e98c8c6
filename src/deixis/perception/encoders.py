"""Picture encoders: any Hugging Face vision model, and a built-in one for drawn pictures."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image

from deixis.core.errors import DeixisError, import_extra
from deixis.core.hardware import choose_dtype
from deixis.core.hub import fetch_model

PIXELS = "pixels"
DEFAULT_ENCODER = "microsoft/resnet-50"


class PictureEncoder(Protocol):
    def prepare(self, picture: Image.Image) -> Any:
        """Shrink one picture to the encoder's input, so that a batch never holds full-size photos."""

    def encode(self, prepared: Sequence[Any]) -> np.ndarray:
        """One pooled vector a picture: [N, 1, width]."""


class PixelEncoder:
    """A 12 x 12 thumbnail. It needs no download, and is enough for simple drawings."""

    def prepare(self, picture: Image.Image) -> np.ndarray:
        return 1 - np.asarray(picture.resize((12, 12), Image.Resampling.BOX), np.float32) / 255

    def encode(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(prepared).reshape(len(prepared), 1, -1)


class HuggingFaceEncoder:
    def __init__(self, name: str, device: torch.device, precision: str) -> None:
        transformers = import_extra("transformers", "vision")
        folder = fetch_model(name, ["*processor_config.json"])
        transformers.logging.set_verbosity_error()  # it lists the unused classifier head as a fault
        transformers.logging.disable_progress_bar()
        self.device, self.dtype = device, choose_dtype(precision, device)
        try:
            # The PIL backend gives the same pixels whether or not torchvision is installed.
            processors = import_extra("transformers.models.auto.image_processing_auto", "vision")
            self.processor = processors.AutoImageProcessor.from_pretrained(folder, backend="pil")
            model, loading = transformers.AutoModel.from_pretrained(
                folder, dtype=self.dtype, use_safetensors=True, output_loading_info=True
            )
        except (OSError, ValueError, ImportError) as error:
            raise DeixisError(
                f"{name} cannot be used as a picture encoder: {str(error).strip().splitlines()[0]} "
                "Name a vision model with safetensors weights, such as microsoft/resnet-50."
            ) from error
        # A classifier's checkpoint has no pooler; transformers would fill one with random weights.
        self.has_pooler = not any("pooler" in key for key in loading["missing_keys"])
        self.model = getattr(model, "vision_model", model).to(device, memory_format=torch.channels_last).eval()

    def prepare(self, picture: Image.Image) -> dict[str, torch.Tensor]:
        inputs = dict(self.processor(images=picture, return_tensors="pt"))
        accepted = inspect.signature(self.model.forward).parameters
        if "pixel_attention_mask" in inputs and "pixel_attention_mask" not in accepted:
            inputs["attention_mask"] = inputs.pop("pixel_attention_mask")
        return inputs

    @torch.inference_mode()
    def encode(self, prepared: Sequence[dict[str, torch.Tensor]]) -> np.ndarray:
        if len({one["pixel_values"].shape for one in prepared}) > 1:  # an encoder that keeps aspect ratios
            return np.concatenate([self.encode([one]) for one in prepared])
        inputs = {key: torch.cat([one[key] for one in prepared]).to(self.device) for key in prepared[0]}
        output = self.model(**inputs | {"pixel_values": inputs["pixel_values"].to(self.dtype)})
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        if pooled is None:
            hidden = output.last_hidden_state  # [N, tokens, width] or [N, width, rows, columns]
            pooled = hidden.mean(1) if hidden.dim() == 3 else hidden.mean((2, 3))
        return pooled.reshape(len(prepared), 1, -1).float().cpu().numpy()


def encoder_name(name: str) -> str:
    """The name to record: a folder's absolute path, so that it is found from anywhere."""
    return str(Path(name).resolve()) if name != PIXELS and Path(name).is_dir() else name


def load_encoder(name: str, device: torch.device, precision: str = "float32") -> PictureEncoder:
    return PixelEncoder() if name == PIXELS else HuggingFaceEncoder(name, device, precision)
