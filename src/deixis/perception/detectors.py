"""Hugging Face object detectors: of a fixed vocabulary, such as DETR, or of an open one, such as OWL-ViT."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from deixis.core.errors import DeixisError
from deixis.core.example import Region
from deixis.core.hardware import dtype_for
from deixis.core.hub import fetch_model
from deixis.corpus.lines import read_lines
from deixis.perception.vision_models import image_processor, loading, quiet_transformers

OPEN_DETECTOR, FIXED_DETECTOR = "google/owlvit-base-patch32", "facebook/detr-resnet-50"
MAX_LABELS, MOST_REGIONS = 20_000, 36
_FILES = ["*processor_config.json", "tokenizer*.json", "vocab.json", "merges.txt"]
_CLASS_ID = re.compile(r'(?:^|[,; ])"?/[mgMG]/\w+"?[,; ]*')
_SAME_THING = 0.5  # boxes that overlap by more are one
_LEAST_FIXED, _LEAST_OPEN, _LEAST_ASKED = 0.5, 0.1, 0.01  # scores


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union: [N, 4] and [M, 4] -> [N, M]."""
    shared = (
        (np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])).clip(0).prod(2)
    )
    return shared / (area(first)[:, None] + area(second) - shared).clip(1e-9)


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def _corners(centred: Tensor, scale: Sequence[float] = (1, 1)) -> np.ndarray:
    middle, size = np.split(centred.float().cpu().numpy().astype(float), 2, 1)
    return np.concatenate([(middle - size / 2) * scale, (middle + size / 2) * scale], 1).clip(0, 1).round(4)


def _best(boxes: np.ndarray, scores: np.ndarray, labels: Sequence[str], least: float) -> list[Region]:
    """From each box's `scores` [N, labels]: the surest first, and no thing twice."""
    kept: list[int] = []
    kinds, sureness = scores.argmax(1), scores.max(1) * (area(boxes) > 0)
    for box in np.argsort(-sureness)[: (sureness >= least).sum()]:
        if not ((overlaps(boxes[[box]], boxes[kept])[0] > _SAME_THING) & (kinds[kept] == kinds[box])).any():
            kept.append(int(box))
    return [Region(tuple(boxes[box].tolist()), labels[kinds[box]], None) for box in kept[:MOST_REGIONS]]


class FixedDetector:
    def __init__(self, name: str, folder: Path, device: torch.device, precision: str) -> None:
        with loading(name, "a detector", FIXED_DETECTOR):
            self.processor, model = image_processor(folder), _fixed_model(folder)
        self.model = model.eval().to(device, dtype_for(model.parameters(), precision, device))

    @torch.inference_mode()
    def detect(self, picture: Image.Image) -> list[Region]:
        side = min(max(min(picture.size), 480), 800)  # enlarging a small picture further finds no more
        inputs = self.processor(
            images=picture, size={"shortest_edge": side, "longest_edge": 2 * side}, return_tensors="pt"
        )
        found = self.model(pixel_values=inputs["pixel_values"].to(self.model.device, self.model.dtype))
        labels, logits = self.model.config.id2label, found.logits[0].float()
        scores = logits.softmax(1)[:, :-1] if logits.shape[1] > len(labels) else logits.sigmoid()  # the last is "none"
        return _best(_corners(found.pred_boxes[0]), scores.cpu().numpy(), labels, _LEAST_FIXED)


def _fixed_model(folder: Path) -> Any:
    """DETR's ResNet is stored for timm, which needs torchvision. transformers has it under other names."""
    transformers, stored = quiet_transformers(), json.loads((folder / "config.json").read_bytes())
    depths = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}.get(stored.get("backbone"))
    if stored["model_type"] != "detr" or not depths or stored.get("dilation") or stored.get("backbone_config"):
        return transformers.AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True)
    backbone = transformers.ResNetConfig(depths=depths, out_features=["stage1", "stage2", "stage3", "stage4"])
    own = {key: value for key, value in stored.items() if "backbone" not in key}
    weights = {_renamed(key): value for key, value in safetensors.torch.load_file(folder / "model.safetensors").items()}
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None,
        config=transformers.DetrConfig(**own, backbone_config=backbone),
        state_dict=weights,
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
    return model


def _renamed(key: str) -> str:
    parts = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}
    key = re.sub(r"(?<=encoder\.model\.)(conv|bn)1", lambda m: f"embedder.embedder.{parts[m[1]]}", key)
    key = re.sub(r"(?<=encoder\.model\.)layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", key)
    key = re.sub(r"(?<=\d\.)(conv|bn)(\d)", lambda m: f"layer.{int(m[2]) - 1}.{parts[m[1]]}", key)
    return re.sub(r"downsample\.(\d)", lambda m: f"shortcut.{parts[m[1]]}", key)


class Seen(NamedTuple):
    """A picture as an open detector has read it. Any number of questions can then be put."""

    patches: Tensor  # [1, N, D]
    boxes: np.ndarray  # [N, 4]


class OpenDetector:
    def __init__(self, name: str, folder: Path, labels: Sequence[str], device: torch.device, precision: str) -> None:
        transformers, self.labels = quiet_transformers(), labels
        with loading(name, "a detector", OPEN_DETECTOR):
            self.processor, self.tokenizer = image_processor(folder), transformers.AutoTokenizer.from_pretrained(folder)
            model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder, use_safetensors=True)
        self.model = model.eval().to(device, dtype_for(model.parameters(), precision, device))
        self.body = getattr(model, model.config.model_type)
        for head in (model.box_head, model.class_head):  # bfloat16 would move an edge by whole pixels
            head.float()
        self._label_vectors = self._embedded(labels) if labels else None

    @torch.inference_mode()
    def _embedded(self, texts: Sequence[str]) -> Tensor:
        length, found = self.model.config.text_config.max_position_embeddings, []
        for first in range(0, len(texts), 256):
            asked = [f"a photo of a {text.lower()}" for text in texts[first : first + 256]]
            options = {"padding": True, "truncation": True, "max_length": length, "split_special_tokens": True}
            inputs = self.tokenizer(asked, return_tensors="pt", **options).to(self.model.device)
            found.append(self.body.text_projection(self.body.text_model(**inputs).pooler_output).float())
        return torch.cat(found)[None]

    @torch.inference_mode()
    def look(self, picture: Image.Image) -> Seen:
        pixels = self.processor(images=picture, return_tensors="pt")["pixel_values"]
        grid = self.model.image_embedder(pixels.to(self.model.device, self.body.dtype))[0].float()
        is_padded = self.model.config.model_type == "owlv2"  # to a square, at the right and the bottom
        scale = [max(picture.size) / side if is_padded else 1 for side in picture.size]
        return Seen(grid.flatten(1, 2), _corners(self.model.box_predictor(grid.flatten(1, 2), grid)[0], scale))

    @torch.inference_mode()
    def _scores(self, seen: Seen, queries: Tensor | None) -> np.ndarray:
        return self.model.class_head(seen.patches, queries, None)[0][0].sigmoid().cpu().numpy()

    def detect(self, picture: Image.Image) -> list[Region]:
        seen = self.look(picture)
        return _best(seen.boxes, self._scores(seen, self._label_vectors), self.labels, _LEAST_OPEN)

    def locate(self, seen: Seen, phrases: Sequence[str]) -> list[tuple[float, ...] | None]:
        """Each phrase's box; None where nothing looks like it."""
        scores = self._scores(seen, self._embedded(phrases)) * (area(seen.boxes) > 0)[:, None]
        return [tuple(seen.boxes[one.argmax()].tolist()) if one.max() >= _LEAST_ASKED else None for one in scores.T]


def load_detector(
    name: str, labels: Sequence[str], device: torch.device, precision: str = "auto"
) -> FixedDetector | OpenDetector:
    folder = fetch_model(name, _FILES)
    with loading(name, "a detector", OPEN_DETECTOR):
        is_open = json.loads((folder / "config.json").read_bytes()).get("model_type") in ("owlvit", "owlv2")
    if labels and not is_open:
        raise DeixisError(f"{name} has its own labels. Leave out --labels, or use --detector {OPEN_DETECTOR}.")
    return (
        OpenDetector(name, folder, labels, device, precision)
        if is_open
        else FixedDetector(name, folder, device, precision)
    )


def read_labels(path: Path, encoding: str = "utf-8") -> list[str]:
    """One a line, or Open Images' class descriptions: `/m/0bt9lr,Dog`."""
    lines = [line[:1000] for line in read_lines(path, encoding)]
    first = next((row for row, line in enumerate(lines) if _CLASS_ID.search(line)), 0)  # headings may stand above

    def label(line: str) -> str:
        fields = next(csv.reader([_CLASS_ID.sub(",", line, 1)])) if _CLASS_ID.search(line) else [line]
        return next(filter(None, fields), "").strip(",; ")

    labels = list(dict.fromkeys(filter(None, map(label, lines[first:]))))
    if not 0 < len(labels) <= MAX_LABELS:
        raise DeixisError(f"{path} holds {len(labels):,} labels. List from 1 to {MAX_LABELS:,}, one a line.")
    return labels
