"""What a model is made of."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deixis.core.config import Config, Count, Rate
from deixis.fusion import AnyFusionConfig
from deixis.models.recurrent_decoders import RecurrentDecoderConfig
from deixis.models.recurrent_encoder import RecurrentEncoderConfig
from deixis.models.speech import SpeechConfig
from deixis.models.transformer import TransformerConfig


class ModelConfig(Config):
    width: Count = 128  # of the embeddings
    tie: Literal["all", "output", "none"] = "all"  # which matrices are the target embeddings
    source_word_dropout: Rate = 0.0
    target_word_dropout: Rate = 0.0
    encoder: Annotated[TransformerConfig | RecurrentEncoderConfig, Field(discriminator="kind")]
    decoder: Annotated[TransformerConfig | RecurrentDecoderConfig, Field(discriminator="kind")]
    fusions: tuple[AnyFusionConfig, ...] = ()
    earlier_sentences: Annotated[int, Field(ge=0, le=20)] = 0  # of the document, joined to the front of the source
    speech: SpeechConfig | None = None  # it reads sound in place of text

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        on_documents = [one for one in self.fusions if "document" in (one.stream, one.kind)]
        if len(on_documents) > 1 or any(one.stream != one.kind for one in on_documents):
            raise ValueError('the document is read by one fusion, of its own kind: { kind = "document" }')
        if self.speech and (self.reads_documents or "regions" in self.streams):
            raise ValueError("documents and regions go with a written source. Leave them out, or model.speech.")
        if any(one.kind == "prepend" for one in self.fusions) and any(
            getattr(one, "supervision", 0) for one in self.fusions
        ):
            raise ValueError('a token in front moves every word from its region. Use { kind = "append" }.')
        return self

    @property
    def reads_documents(self) -> bool:
        return bool(self.earlier_sentences) or "document" in self.streams

    @property
    def streams(self) -> set[str]:
        return {str(fusion.stream) for fusion in self.fusions} | ({"audio"} if self.speech else set())

    @property
    def has_side_task(self) -> bool:
        """Whether it can learn from a source and its context, with no translation."""
        return not all(fusion.is_read_when_translating for fusion in self.fusions)

    @property
    def read_streams(self) -> set[str]:
        """Those that it needs after training too."""
        read: set[str] = {fusion.stream for fusion in self.fusions if fusion.is_read_when_translating}
        return read | (self.streams & {"audio"})
