"""Model folders: a JSON description, safetensors weights and vocabularies. No pickles and no code."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from deixis.core.config import Config, Count
from deixis.core.errors import DeixisError
from deixis.core.files import StoredFormat, write_bytes
from deixis.corpus.text import Side, TextForm
from deixis.corpus.vocabulary import Subwords, Vocabulary, Words
from deixis.models.model import Model, ModelConfig
from deixis.search.config import SearchConfig

FORMAT = StoredFormat("deixis-model", 1)
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_VOCABULARIES: dict[str, type[Subwords | Words]] = {Subwords.suffix: Subwords, Words.suffix: Words}


class StreamInfo(Config):
    width: Count
    encoder: str | None = None  # None when the model was trained on features of unknown origin


class ModelInfo(Config):
    """Everything but weights and vocabularies that is needed to use a model."""

    model: ModelConfig
    source_language: str | None = None
    target_language: str | None = None
    text: TextForm = "raw"
    max_length: Count = 256  # source tokens; longer input is split
    streams: dict[str, StreamInfo] = {}  # noqa: RUF012 - pydantic copies defaults
    search: SearchConfig = SearchConfig()

    @property
    def stream_widths(self) -> dict[str, int]:
        return {name: stream.width for name, stream in self.streams.items()}


@dataclass(frozen=True)
class System:
    """A model with its preprocessing: what a model folder holds."""

    info: ModelInfo
    source: Side
    target: Side
    model: Model

    @staticmethod
    def build(info: ModelInfo, source: Vocabulary, target: Vocabulary) -> "System":
        """With random weights."""
        model = Model(info.model, (len(source), len(target)), target.start, info.stream_widths)
        sides = Side(info.source_language, info.text, source), Side(info.target_language, info.text, target)
        return System(info, *sides, model)

    def describe(self, folder: Path) -> None:
        """Write all but the weights."""
        source, target = self.source.vocabulary, self.target.vocabulary
        stems = ("joint", "joint") if source.content == target.content else ("source", "target")
        names = [stem + vocabulary.suffix for stem, vocabulary in zip(stems, (source, target), strict=True)]
        for name, vocabulary in zip(names, (source, target), strict=True):
            write_bytes(folder / name, vocabulary.content)
        FORMAT.write(folder / DESCRIPTION, {"vocabularies": names, **self.info.model_dump(mode="json")})

    def save(self, folder: Path) -> None:
        self.describe(folder)
        save_weights(folder, self.model.state_dict())

    @staticmethod
    def load(folder: Path, weights: bool = True) -> "System":
        if not (folder / DESCRIPTION).is_file():
            problem = f"has no {DESCRIPTION}" if folder.exists() else "does not exist"
            raise DeixisError(f"{folder} {problem}. Pass a model folder, as made by `deixis train --out FOLDER`.")
        if weights and not (folder / WEIGHTS).is_file():
            raise DeixisError(f"{folder} has no weights yet. Go on training it with `deixis train --resume`.")
        content = FORMAT.read(folder / DESCRIPTION)
        try:
            files = [folder / Path(name).name for name in content.pop("vocabularies")]
            source, target = (_VOCABULARIES[file.suffix](file.read_bytes()) for file in files)
            system = System.build(ModelInfo.parse(content, folder / DESCRIPTION), source, target)
            if weights:
                system.model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        except (OSError, KeyError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise DeixisError(
                f"{folder} is damaged ({str(error).strip():.200}). Copy the whole folder again."
            ) from error
        system.model.eval()
        return system


def save_weights(folder: Path, weights: dict[str, Tensor]) -> None:
    write_bytes(folder / WEIGHTS, safetensors.torch.save(weights))
