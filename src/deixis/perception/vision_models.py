"""Hugging Face vision models as picture encoders."""

import inspect
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from deixis.core.errors import DeixisError, import_extra, suggest
from deixis.core.hardware import dtype_for
from deixis.core.hub import fetch_model
from deixis.layers.packed import fold_batch_norms, pack_layers, packing_pays_for_many_rows
from deixis.perception.views import View

Pixels = dict[str, Tensor]


def quiet_transformers() -> Any:
    transformers = import_extra("transformers", "vision")
    transformers.logging.set_verbosity_error()  # it lists every unused head as a fault
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def loading(name: str, purpose: str, example: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        raise DeixisError(
            f"{name} cannot be used as {purpose}: {str(error).strip().splitlines()[0]} "
            f"Name such a model with safetensors weights, such as {example}."
        ) from error


def image_processor(folder: Path) -> Any:
    """The PIL backend gives the same pixels whether or not torchvision is installed."""
    processors = import_extra("transformers.models.auto.image_processing_auto", "vision")
    return processors.AutoImageProcessor.from_pretrained(folder, backend="pil")


class _Done(Exception):
    """Every layer that is wanted has run."""


class HuggingFaceEncoder:
    def __init__(self, name: str, views: Sequence[View], device: torch.device, precision: str) -> None:
        transformers, folder = quiet_transformers(), fetch_model(name, ["*processor_config.json"])
        self.name, self.views, self.device = name, views, device
        classifies = any(view.form == "posteriors" for view in views)
        kind = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        with loading(name, "a classifier" if classifies else "a picture encoder", "microsoft/resnet-50"):
            self.processor = image_processor(folder)
            model, report = kind.from_pretrained(folder, dtype="auto", use_safetensors=True, output_loading_info=True)
        # transformers fills a head that the checkpoint lacks with random weights.
        self.has_pooler = not any("pooler" in key for key in report["missing_keys"])
        if classifies and any("classifier" in key for key in report["missing_keys"]):
            raise DeixisError(f"{name} has no classes, so no posteriors. Name a classifier: microsoft/resnet-50.")
        self.body = getattr(model, "vision_model", model.base_model)
        self.model = model if classifies else self.body
        self.dtype = dtype_for(self.model.parameters(), precision, device)
        layers = dict(self.body.named_modules())
        self.hooked = {view.layer or "" for view in views if view.form != "posteriors"}
        for layer in self.hooked - layers.keys():
            main = [one for one in layers if 0 < len(one.split(".")) <= 3 and one]
            raise DeixisError(f"{name} has no layer '{layer}'. {suggest(layer, main)}")
        fold_batch_norms(self.model.eval(), keep=[layers[layer] for layer in self.hooked])
        self.model.to(device, self.dtype, memory_format=torch.channels_last)
        if packing_pays_for_many_rows(self.dtype):
            pack_layers(self.model, keep=[layers[layer] for layer in self.hooked])
        self._running = threading.local()  # several batches run side by side
        for layer in self.hooked:
            layers[layer].register_forward_hook(partial(self._keep, layer))

    def _keep(self, layer: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        # A copy, since the next layer may work in place.
        self._running.outputs[layer] = output.clone() if isinstance(output, Tensor) else output
        if self.model is self.body and self._running.outputs.keys() == self.hooked:
            raise _Done

    def prepare(self, picture: Image.Image) -> Pixels:
        if self.views[0].squared:
            picture = picture.resize((min(picture.size),) * 2, Image.Resampling.BICUBIC)
        inputs = dict(self.processor(images=picture, return_tensors="pt"))
        accepted = inspect.signature(self.model.forward).parameters
        if "pixel_attention_mask" in inputs and "pixel_attention_mask" not in accepted:
            inputs["attention_mask"] = inputs.pop("pixel_attention_mask")
        return inputs

    def extent(self, size: tuple[int, int]) -> list[float]:
        """Processors crop in many ways. A picture whose colours are its coordinates shows what this one does."""
        across = Image.linear_gradient("L").transpose(Image.Transpose.TRANSPOSE).resize(size)
        ramp = Image.merge("RGB", [across, Image.linear_gradient("L").resize(size), across])
        black, white, seen = (
            self.prepare(one)["pixel_values"][0]
            for one in (Image.new("RGB", size), Image.new("RGB", size, "white"), ramp)
        )
        if seen.dim() != 3:  # cut into patches already, which is done without cropping
            return [0, 0, 1, 1]
        shares = ((seen - black) / (white - black).clamp(min=1e-6)).clamp(0, 1)[:2]
        return [*shares.amin((1, 2)).tolist(), *shares.amax((1, 2)).tolist()]

    @torch.inference_mode()
    def encode(self, prepared: Sequence[Pixels]) -> list[np.ndarray]:
        if len({one["pixel_values"].shape for one in prepared}) > 1:  # an encoder that keeps aspect ratios
            if any(view.form == "grid" for view in self.views):
                raise DeixisError(f"{self.name} gives grids of many sizes. Name an encoder with one input size.")
            return [np.concatenate(rows) for rows in zip(*(self.encode([one]) for one in prepared), strict=True)]
        inputs = {key: torch.cat([one[key] for one in prepared]).to(self.device) for key in prepared[0]}
        self._running.outputs, last = {}, None
        with suppress(_Done):
            last = self.model(**inputs | {"pixel_values": inputs["pixel_values"].to(self.dtype)})
        return [self._take(view, last).float().cpu().numpy() for view in self.views]

    def _take(self, view: View, last: Any) -> Tensor:
        if view.form == "posteriors":
            return last.logits.float().softmax(-1)[:, None]
        if (output := self._running.outputs.get(view.layer or "")) is None:
            raise DeixisError(f"The layer '{view.layer}' of {self.name} only holds others. Name one inside it.")
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        if view == View() and pooled is not None:
            return pooled.flatten(1)[:, None]
        grid = _positions(output if isinstance(output, Tensor) else output[0])
        return grid if view.form == "grid" else grid.float().mean(1, keepdim=True)


def _positions(hidden: Tensor) -> Tensor:
    """[N, width], [N, tokens, width] or a convolution's map -> [N, positions, width]."""
    if hidden.dim() == 4 and not hidden.shape[1] == hidden.shape[2] != hidden.shape[3]:
        hidden = hidden.movedim(1, -1)
    return hidden.reshape(len(hidden), -1, hidden.shape[-1])
