"""Hugging Face vision models as picture encoders, and helpers for loading any model of transformers.

A forward hook on each wanted layer keeps its output, and the pass stops once the last of them has run.
"""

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
from deixis.layers.kernels.library import library
from deixis.layers.kernels.linear import CompiledLinear
from deixis.layers.packed import Packer, fold_batch_norms, pack_layers, packing_pays_for_many_rows
from deixis.perception.views import View

Pixels = dict[str, Tensor]
_WORTH_QUANTISING = 1 << 17  # weights


def quiet_transformers() -> Any:
    transformers = import_extra("transformers", "vision")
    transformers.logging.set_verbosity_error()  # it lists every unused head as a fault
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def loading(name: str, purpose: str, example: str) -> Iterator[None]:
    """Turn a failure to load the model `name` into an error that names an `example` that would do."""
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


def int8_packer(precision: str, dtype: torch.dtype, device: torch.device) -> Packer | None:
    """For `pack_layers`. None where another precision is asked for or is faster, or there are no kernels."""
    may_quantise = precision in ("auto", "int8") and dtype == torch.float32 and device.type == "cpu"
    kernels = library() if may_quantise else None
    if kernels is None:
        return None

    def quantised(weight: Tensor, bias: Tensor | None) -> nn.Module | None:
        return CompiledLinear(kernels, weight, bias, int8=True) if weight.numel() >= _WORTH_QUANTISING else None

    return quantised


class _Done(Exception):
    """Every layer that is wanted has run."""


class _SwitchedLinear(nn.Module):
    """In int8, unless the pass that is running asks for the exact product."""

    def __init__(self, weight: Tensor, bias: Tensor | None, quantised: nn.Module, running: threading.local) -> None:
        super().__init__()
        self.exact = partial(nn.functional.linear, weight=weight, bias=bias)
        self.quantised = quantised
        self.running = running

    def forward(self, x: Tensor) -> Tensor:
        return self.exact(x) if self.running.is_exact else self.quantised(x)


class HuggingFaceEncoder:
    def __init__(
        self, name: str, views: Sequence[View], device: torch.device, precision: str, rough: bool = False
    ) -> None:
        """Features that are stored or trained on are exact. A `rough` encoder is in int8, where that is faster."""
        self.name = name
        self.views = views
        self.device = device
        self._load(classifies=any(view.form == "posteriors" for view in views))
        self.dtype = dtype_for(self.model.parameters(), precision, device)
        self.hooked = {view.layer or "" for view in views if view.form != "posteriors"}
        layers = self._hooked_layers()
        fold_batch_norms(self.model.eval(), keep=list(layers.values()))
        self.model.to(device, self.dtype, memory_format=torch.channels_last)
        self._running = threading.local()  # several batches run side by side
        packer = int8_packer(precision, self.dtype, device) if rough else None
        self.is_rough = packer is not None
        if packer:
            pack_layers(self.model, keep=list(layers.values()), make=partial(self._switched, packer))
        elif packing_pays_for_many_rows(self.dtype):
            pack_layers(self.model, keep=list(layers.values()))
        for layer, module in layers.items():
            module.register_forward_hook(partial(self._keep, layer))

    def _switched(self, packer: Packer, weight: Tensor, bias: Tensor | None) -> nn.Module | None:
        quantised = packer(weight, bias)
        return _SwitchedLinear(weight, bias, quantised, self._running) if quantised else None

    def _load(self, classifies: bool) -> None:
        """`body` is the vision model alone. `model` is what runs: the body, or the classifier round it."""
        transformers = quiet_transformers()
        folder = fetch_model(self.name, ["*processor_config.json"])
        kind = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        with loading(self.name, "a classifier" if classifies else "a picture encoder", "microsoft/resnet-50"):
            self.processor = image_processor(folder)
            model, report = kind.from_pretrained(folder, dtype="auto", use_safetensors=True, output_loading_info=True)
        # transformers fills a head that the checkpoint lacks with random weights.
        self.has_pooler = not any("pooler" in key for key in report["missing_keys"])
        if classifies and any("classifier" in key for key in report["missing_keys"]):
            raise DeixisError(f"{self.name} has no classes, so no posteriors. Name a classifier: microsoft/resnet-50.")
        self.body = getattr(model, "vision_model", model.base_model)
        self.model = model if classifies else self.body

    def _hooked_layers(self) -> dict[str, nn.Module]:
        modules = dict(self.body.named_modules())
        for layer in self.hooked - modules.keys():
            main_layers = [name for name in modules if name and name.count(".") <= 2]
            raise DeixisError(f"{self.name} has no layer '{layer}'. {suggest(layer, main_layers)}")
        return {layer: modules[layer] for layer in self.hooked}

    def _keep(self, layer: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            output = output.clone()  # the next layer may work in place
        self._running.outputs[layer] = output
        if self.model is self.body and self._running.outputs.keys() == self.hooked:
            raise _Done

    def prepare(self, picture: Image.Image) -> Pixels:
        if self.views[0].squared:
            side = min(picture.size)
            picture = picture.resize((side, side), Image.Resampling.BICUBIC)
        inputs = dict(self.processor(images=picture, return_tensors="pt"))
        accepted = inspect.signature(self.model.forward).parameters
        if "pixel_attention_mask" in inputs and "pixel_attention_mask" not in accepted:
            inputs["attention_mask"] = inputs.pop("pixel_attention_mask")
        return inputs

    def extent(self, size: tuple[int, int]) -> list[float]:
        """Processors crop in many ways. A picture whose colours are its coordinates shows what this one does."""
        across = Image.linear_gradient("L").transpose(Image.Transpose.TRANSPOSE).resize(size)
        ramp = Image.merge("RGB", [across, Image.linear_gradient("L").resize(size), across])
        black = self.prepare(Image.new("RGB", size))["pixel_values"][0]
        white = self.prepare(Image.new("RGB", size, "white"))["pixel_values"][0]
        seen = self.prepare(ramp)["pixel_values"][0]
        if seen.dim() != 3:  # cut into patches already, which is done without cropping
            return [0, 0, 1, 1]
        coordinates = ((seen - black) / (white - black).clamp(min=1e-6)).clamp(0, 1)[:2]  # [x or y, rows, columns]
        return [*coordinates.amin((1, 2)).tolist(), *coordinates.amax((1, 2)).tolist()]

    def encode(self, prepared: Sequence[Pixels]) -> list[np.ndarray]:
        return self._encode(prepared, is_exact=False)

    def encode_exactly(self, prepared: Sequence[Pixels]) -> list[np.ndarray]:
        """Even if the encoder `is_rough`."""
        return self._encode(prepared, is_exact=True)

    @torch.inference_mode()
    def _encode(self, prepared: Sequence[Pixels], is_exact: bool) -> list[np.ndarray]:
        if len({pixels["pixel_values"].shape for pixels in prepared}) > 1:  # an encoder that keeps aspect ratios
            if any(view.form == "grid" for view in self.views):
                raise DeixisError(f"{self.name} gives grids of many sizes. Name an encoder with one input size.")
            singly = [self._encode([pixels], is_exact) for pixels in prepared]
            return [np.concatenate(rows) for rows in zip(*singly, strict=True)]
        inputs = {}
        for key in prepared[0]:
            inputs[key] = torch.cat([pixels[key] for pixels in prepared]).to(self.device)
        inputs["pixel_values"] = inputs["pixel_values"].to(self.dtype)
        self._running.outputs = {}
        self._running.is_exact = is_exact
        model_output = None
        with suppress(_Done):
            model_output = self.model(**inputs)
        return [self._take(view, model_output).float().cpu().numpy() for view in self.views]

    def _take(self, view: View, model_output: Any) -> Tensor:
        """One view [N, positions, width] of the pass that has just run."""
        if view.form == "posteriors":
            return model_output.logits.float().softmax(-1)[:, None]
        output = self._running.outputs.get(view.layer or "")
        if output is None:
            raise DeixisError(f"The layer '{view.layer}' of {self.name} only holds others. Name one inside it.")
        pooled = getattr(output, "pooler_output", None)
        if view == View() and self.has_pooler and pooled is not None:
            return pooled.flatten(1)[:, None]
        grid = _positions(output if isinstance(output, Tensor) else output[0])
        if view.form == "grid":
            return grid
        return grid.float().mean(1, keepdim=True)


def _positions(hidden: Tensor) -> Tensor:
    """[N, width], [N, tokens, width] or a convolution's map -> [N, positions, width]."""
    if hidden.dim() == 4:
        is_channels_last = hidden.shape[1] == hidden.shape[2] != hidden.shape[3]
        if not is_channels_last:
            hidden = hidden.movedim(1, -1)
    return hidden.reshape(len(hidden), -1, hidden.shape[-1])
