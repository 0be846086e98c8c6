"""Hugging Face object detectors: of a fixed vocabulary, such as DETR, or of an open one, such as OWL-ViT.

Both give a score for each box and label, and non-maximum suppression keeps the best. Boxes are x1, y1, x2, y2, in
fractions of the picture.
"""

import csv
import json
import re
from collections.abc import Sequence
from functools import cache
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
from deixis.layers.packed import pack_layers
from deixis.perception.vision_models import image_processor, int8_packer, loading, quiet_transformers

OPEN_DETECTOR = "google/owlvit-base-patch32"
FIXED_DETECTOR = "facebook/detr-resnet-50"
MAX_LABELS = 20_000
MOST_REGIONS = 36
_FILES = ["*processor_config.json", "tokenizer*.json", "vocab.json", "merges.txt"]
_CLASS_ID = re.compile(r'(?:^|[,; ])"?/[mgMG]/\w+"?[,; ]*')
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_LABELS_AT_ONCE = 256
_ROUGH_SCALE = 2 / 3  # of the side that the detector was trained on
_MAX_OVERLAP = 0.5  # boxes that overlap by more are one
_DETAIL = 0.05  # a box with less of another's area, and inside it, is a detail of that, such as a badge
_INSIDE = 0.9  # of a box's area, for it to be inside another
_MIN_SCORE_FIXED = 0.5
_MIN_SCORE_OPEN = 0.1
_MIN_SCORE_ASKED = 0.01  # a caption says that the thing is there


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union: [N, 4] and [M, 4] -> [N, M]."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    intersection = (bottom_right - top_left).clip(0).prod(2)
    union = area(first)[:, None] + area(second) - intersection
    return intersection / union.clip(1e-9)


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def _corners(centred: Tensor, scale: Sequence[float] = (1, 1)) -> np.ndarray:
    """Boxes [N, 4], from their centres and sizes."""
    centre, size = np.split(centred.float().cpu().numpy().astype(float), 2, 1)
    return np.concatenate([(centre - size / 2) * scale, (centre + size / 2) * scale], 1).clip(0, 1).round(4)


def _best_regions(boxes: np.ndarray, scores: np.ndarray, labels: Sequence[str], min_score: float) -> list[Region]:
    """Non-maximum suppression within each label, from `scores` [N, labels]. The most confident comes first."""
    classes = scores.argmax(1)
    confidence = np.where(area(boxes) > 0, scores.max(1), 0)
    kept: list[int] = []
    for index in np.argsort(-confidence).tolist():
        if not confidence[index] >= min_score:
            break
        is_overlapped = overlaps(boxes[[index]], boxes[kept])[0] > _MAX_OVERLAP
        if classes[index] not in classes[kept][is_overlapped]:
            kept.append(index)
    return [Region(tuple(boxes[index].tolist()), labels[classes[index]], None) for index in kept[:MOST_REGIONS]]


class FixedDetector:
    def __init__(self, name: str, folder: Path, device: torch.device, precision: str) -> None:
        with loading(name, "a detector", FIXED_DETECTOR):
            self.processor = image_processor(folder)
            model = _load_fixed_model(folder)
        self.model = model.eval().to(device, dtype_for(model.parameters(), precision, device))

    @torch.inference_mode()
    def detect(self, picture: Image.Image) -> list[Region]:
        side = min(max(min(picture.size), 480), 800)  # enlarging a small picture further finds no more
        size = {"shortest_edge": side, "longest_edge": 2 * side}
        pixels = self.processor(images=picture, size=size, return_tensors="pt")["pixel_values"]
        output = self.model(pixel_values=pixels.to(self.model.device, self.model.dtype))
        labels = self.model.config.id2label
        logits = output.logits[0].float()
        has_no_object_class = logits.shape[1] > len(labels)  # it is the last
        scores = logits.softmax(1)[:, :-1] if has_no_object_class else logits.sigmoid()
        return _best_regions(_corners(output.pred_boxes[0]), scores.cpu().numpy(), labels, _MIN_SCORE_FIXED)


def _load_fixed_model(folder: Path) -> Any:
    """DETR's ResNet is stored for timm, which needs torchvision. transformers has it under other names."""
    transformers = quiet_transformers()
    config = json.loads((folder / "config.json").read_bytes())
    depths = _RESNET_DEPTHS.get(config.get("backbone"))
    if config["model_type"] != "detr" or not depths or config.get("dilation") or config.get("backbone_config"):
        return transformers.AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True)
    backbone = transformers.ResNetConfig(depths=depths, out_features=["stage1", "stage2", "stage3", "stage4"])
    config = {key: value for key, value in config.items() if "backbone" not in key}
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None,
        config=transformers.DetrConfig(**config, backbone_config=backbone),
        state_dict={_from_timm(key): value for key, value in weights.items()},
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
    return model


def _from_timm(key: str) -> str:
    """transformers' name for a weight of timm's ResNet."""
    parts = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}
    key = re.sub(r"(?<=encoder\.model\.)(conv|bn)1", lambda match: f"embedder.embedder.{parts[match[1]]}", key)
    key = re.sub(r"(?<=encoder\.model\.)layer(\d)", lambda match: f"encoder.stages.{int(match[1]) - 1}.layers", key)
    key = re.sub(r"(?<=\d\.)(conv|bn)(\d)", lambda match: f"layer.{int(match[2]) - 1}.{parts[match[1]]}", key)
    return re.sub(r"downsample\.(\d)", lambda match: f"shortcut.{parts[match[1]]}", key)


class EncodedPicture(NamedTuple):
    """A picture as an open detector has read it. Any number of queries can then be put."""

    patches: Tensor  # [1, N, D]
    boxes: np.ndarray  # [N, 4]


class OpenDetector:
    def __init__(
        self, name: str, folder: Path, labels: Sequence[str], device: torch.device, precision: str, rough: bool = False
    ) -> None:
        """A `rough` one sees a smaller picture, in int8. It finds large things in a fifth of the time."""
        transformers = quiet_transformers()
        with loading(name, "a detector", OPEN_DETECTOR):
            self.processor = image_processor(folder)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder, use_safetensors=True)
        self.model = model.eval().to(device, dtype_for(model.parameters(), precision, device))
        self.body = getattr(model, model.config.model_type)
        for head in (model.box_head, model.class_head):  # bfloat16 would move an edge by whole pixels
            head.float()
        vision = model.config.vision_config
        self._side = None
        if rough:
            self._side = round(_ROUGH_SCALE * vision.image_size / vision.patch_size) * vision.patch_size
            if packer := int8_packer(precision, self.body.dtype, device):
                pack_layers(self.body.vision_model, make=packer)
        self._query_for = cache(lambda label: self._queries([label]))
        self.labels = labels
        self._label_queries = self._queries(labels) if labels else None

    @torch.inference_mode()
    def _queries(self, texts: Sequence[str]) -> Tensor:
        """[1, texts, D]"""
        queries = []
        for start in range(0, len(texts), _LABELS_AT_ONCE):
            inputs = self.tokenizer(
                [f"a photo of a {text.lower()}" for text in texts[start : start + _LABELS_AT_ONCE]],
                padding=True,
                truncation=True,
                max_length=self.model.config.text_config.max_position_embeddings,
                split_special_tokens=True,
                return_tensors="pt",
            )
            pooled = self.body.text_model(**inputs.to(self.model.device)).pooler_output
            queries.append(self.body.text_projection(pooled).float())
        return torch.cat(queries)[None]

    @torch.inference_mode()
    def look(self, picture: Image.Image) -> EncodedPicture:
        is_resized = self._side is not None
        size = {"size": {"height": self._side, "width": self._side}} if is_resized else {}
        pixels = self.processor(images=picture, return_tensors="pt", **size)["pixel_values"]
        grid = self.model.image_embedder(pixels.to(self.model.device, self.body.dtype), is_resized)[0].float()
        patches = grid.flatten(1, 2)
        scale = [1.0, 1.0]
        if self.model.config.model_type == "owlv2":  # it pads to a square, at the right and the bottom
            scale = [max(picture.size) / side for side in picture.size]
        return EncodedPicture(patches, _corners(self.model.box_predictor(patches, grid, is_resized)[0], scale))

    @torch.inference_mode()
    def _scores(self, picture: EncodedPicture, queries: Tensor | None) -> np.ndarray:
        """[boxes, queries]"""
        return self.model.class_head(picture.patches, queries, None)[0][0].sigmoid().cpu().numpy()

    def detect(self, picture: Image.Image) -> list[Region]:
        """The regions of its own labels."""
        encoded = self.look(picture)
        return _best_regions(encoded.boxes, self._scores(encoded, self._label_queries), self.labels, _MIN_SCORE_OPEN)

    def locate(self, picture: EncodedPicture, phrases: Sequence[str]) -> list[tuple[float, ...] | None]:
        """Each phrase's box; None where nothing looks like it."""
        scores = np.where(area(picture.boxes)[:, None] > 0, self._scores(picture, self._queries(phrases)), 0)
        boxes: list[tuple[float, ...] | None] = []
        for phrase_scores in scores.T:
            if phrase_scores.max() >= _MIN_SCORE_ASKED:
                boxes.append(tuple(picture.boxes[phrase_scores.argmax()].tolist()))
            else:
                boxes.append(None)
        return boxes

    def most_prominent(self, picture: EncodedPicture, label: str, count: int) -> list[tuple[float, ...]]:
        """Up to `count` boxes of different things of one kind, by their confidence and their size."""
        confidence = self._scores(picture, self._query_for(label))[:, 0]
        sizes = area(picture.boxes)
        prominence = np.where(confidence >= _MIN_SCORE_OPEN / 2, confidence * np.sqrt(sizes), 0)
        boxes: list[tuple[float, ...]] = []
        while len(boxes) < count and prominence.max() > 0:
            best = prominence.argmax()
            boxes.append(tuple(picture.boxes[best].tolist()))
            shared = overlaps(picture.boxes[[best]], picture.boxes)[0]
            is_inside = shared * sizes[best] > _INSIDE * sizes  # nearly so, for a small box
            prominence[(shared > _MAX_OVERLAP) | (is_inside & (sizes < _DETAIL * sizes[best]))] = 0
        return boxes


Detector = FixedDetector | OpenDetector


def load_detector(
    name: str, labels: Sequence[str], device: torch.device, precision: str = "auto", rough: bool = False
) -> Detector:
    folder = fetch_model(name, _FILES)
    with loading(name, "a detector", OPEN_DETECTOR):
        model_type = json.loads((folder / "config.json").read_bytes()).get("model_type")
    if model_type in ("owlvit", "owlv2"):
        return OpenDetector(name, folder, labels, device, precision, rough)
    if labels:
        raise DeixisError(f"{name} has its own labels. Leave out --labels, or use --detector {OPEN_DETECTOR}.")
    return FixedDetector(name, folder, device, precision)


def read_labels(path: Path, encoding: str | None = None) -> list[str]:
    """One a line, or Open Images' class descriptions: `/m/0bt9lr,Dog`."""
    lines = [line[:1000] for line in read_lines(path, encoding)]
    first = next((row for row, line in enumerate(lines) if _CLASS_ID.search(line)), 0)  # headings may stand above
    labels = [label for label in dict.fromkeys(map(_label_in, lines[first:])) if label]
    if not 0 < len(labels) <= MAX_LABELS:
        raise DeixisError(f"{path} holds {len(labels):,} labels. List from 1 to {MAX_LABELS:,}, one a line.")
    return labels


def _label_in(line: str) -> str:
    if _CLASS_ID.search(line):
        fields = next(csv.reader([_CLASS_ID.sub(",", line, 1)]))
        line = next((field for field in fields if field), "")
    return line.strip(",; ")
