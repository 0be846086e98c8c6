"""A segment of video as vectors: its frames through a picture encoder, or its motion through a video encoder."""

import json
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import ImageOps

from deixis.core.example import Clip
from deixis.core.hardware import dtype_for
from deixis.core.hub import fetch_model
from deixis.perception.encoders import PIXELS, PictureEncoder, load_encoder
from deixis.perception.media import read_frames
from deixis.perception.streams import StreamInfo
from deixis.perception.vision_models import loading, quiet_transformers

_FRAMES_AT_ONCE = 8


class Frames:
    def __init__(self, encoder: PictureEncoder, count: int) -> None:
        self.encoder, self.count = encoder, count

    def __call__(self, clip: Clip) -> np.ndarray:
        """[frames * positions, width]"""
        prepared, found = map(self.encoder.prepare, read_frames(clip, self.count)), []
        while group := list(islice(prepared, _FRAMES_AT_ONCE)):
            found.append(np.concatenate(self.encoder.encode(group)[0]))
        return np.concatenate(found)


class Actions:
    """VideoMAE, TimeSformer, ViViT or V-JEPA 2. Frames are prepared here, for transformers would need torchvision."""

    def __init__(self, name: str, count: int, device: torch.device, precision: str) -> None:
        folder = fetch_model(name, ["*processor_config.json"])
        with loading(name, "a video encoder", "MCG-NJU/videomae-base-finetuned-kinetics"):
            self.model = quiet_transformers().AutoModel.from_pretrained(folder, use_safetensors=True).eval()
            stated = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*preprocessor_config.json"))]
        self.mean, self.spread = (np.float32((stated or [{}])[0].get(key, 0.5)) for key in ("image_mean", "image_std"))
        self.count, self.length = count, _frames_at_once(self.model.config.to_dict())
        self.side = getattr(self.model.config, "crop_size", None) or self.model.config.image_size
        self.model.to(device, dtype_for(self.model.parameters(), precision, device))

    @torch.inference_mode()
    def __call__(self, clip: Clip) -> np.ndarray:
        """[count, width]: a vector for each equal part."""
        frames = (
            np.asarray(ImageOps.fit(one, (self.side,) * 2)) for one in read_frames(clip, self.count * self.length)
        )
        found = []
        while group := list(islice(frames, self.length)):
            pixels = torch.from_numpy((np.stack(group) / np.float32(255) - self.mean) / self.spread).movedim(3, 1)
            states = self.model(pixels[None].to(self.model.device, self.model.dtype)).last_hidden_state
            found.append(states.float().mean(1).cpu().numpy())
        return np.concatenate(found)


def _frames_at_once(config: dict[str, Any]) -> int:
    return config.get("num_frames") or config.get("frames_per_clip") or 0


def load_video_encoder(stream: StreamInfo, device: torch.device, precision: str) -> Frames | Actions:
    assert stream.encoder
    if stream.encoder != PIXELS:
        with loading(stream.encoder, "a video or picture encoder", "microsoft/resnet-50"):
            config = json.loads((fetch_model(stream.encoder, ["*processor_config.json"]) / "config.json").read_bytes())
        if _frames_at_once(config):
            return Actions(stream.encoder, stream.frames, device, precision)
    return Frames(load_encoder(stream.encoder, [stream.view], device, precision), stream.frames)
