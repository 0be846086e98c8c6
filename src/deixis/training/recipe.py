"""A recipe: everything that decides a training run.

Each class is one table of a recipe's TOML file, and its fields are the table's keys. They are stored with every run.
"""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from deixis.core.config import Config, Count, Natural, NonNegative, Rate, Share
from deixis.core.errors import suggest
from deixis.core.example import AUDIO, IMAGE
from deixis.core.languages import base_language, checked_code
from deixis.corpus.examples import Files
from deixis.corpus.text import TextForm
from deixis.corpus.vocabulary import VocabularyConfig
from deixis.evaluation.metrics import metric_names
from deixis.models.config import ModelConfig
from deixis.models.description import Predicts
from deixis.perception.views import Form, Layout, View
from deixis.search.config import SearchConfig
from deixis.training.optimiser import OptimiserConfig
from deixis.training.sharing import SharingConfig
from deixis.training.windows import WindowsConfig


class PairConfig(Config):
    """One direction of a multilingual model."""

    source_language: Annotated[str, AfterValidator(checked_code)]
    target_language: Annotated[str, AfterValidator(checked_code)]
    train: Files | None = None  # by default the recipe's own, with this pair's {from} and {to}

    @property
    def name(self) -> str:
        return f"{self.source_language}-{self.target_language}"

    @property
    def languages(self) -> dict[str, str]:
        return {"source_language": self.source_language, "target_language": self.target_language}

    @model_validator(mode="after")
    def _translates(self) -> Self:
        if self.source_language == self.target_language:
            raise ValueError(f"a pair needs two languages, but {self.name} has one.")
        return self


class DataConfig(Config):
    name: str | None = None  # the data set, as `deixis data` knows it
    source_language: str | None = None
    target_language: str | None = None
    train: Files | None = None  # relative to --data; {from} and {to} stand for the languages
    valid: Files | None = None  # held out from `train` when absent
    pairs: tuple[PairConfig, ...] = ()  # further directions for the same model to learn
    captions: Files | None = None  # sources with pictures and no translation, for imagination
    other_captions: Path | None = None  # Flickr30k Entities: all five captions of each picture, for [people]
    leave_out: Path | None = None  # a picture list or JSON Lines. No line of those pictures is trained on
    mixed_in: Files | None = None  # more documents, from which only windows.mixed_in windows are drawn
    encoding: str | None = None  # by default UTF-8, or a guess with a notice
    text: TextForm = "raw"  # the form that the model reads and writes
    tokenised: bool = False  # the training files are in that form already
    max_length: Count = 256  # tokens; longer training pairs are left out
    picture_encoder: str | None = None  # by default the feature store's, or else ResNet-50
    picture_form: Form | None = None  # these two by default the feature store's too, or else the pooled output
    picture_layer: str | None = None
    picture_squared: bool = False  # stretch it to a square first, as pooled regions do
    layout: Layout | None = None  # of a feature file whose shape does not tell
    missing_pictures: Literal["error", "drop", "text"] = "error"
    skip_bad: bool = False  # take a line with an unreadable picture as one with none
    regions: Literal["category", "pooled"] = "category"  # a region is its label's embedding, or its pixels' features
    label_embeddings: str | None = None  # a text encoder, or a file of word vectors
    video_encoder: str | None = None  # a video encoder, or one of pictures; by default `picture_encoder`
    video_frames: Annotated[int, Field(ge=1, le=256)] = 1  # of each segment; 1 is its keyframe
    # A transcript is the `source` field. A model of speech never reads that, whatever it predicts.
    predicts: Predicts = "translation"

    @property
    def written_language(self) -> str | None:
        """The language of the model's output."""
        if self.predicts == "transcript":
            return self.source_language
        return self.target_language

    @property
    def other_pairs(self) -> list[PairConfig]:
        """The recipe's own pair may be listed too, so that it stays when --to chooses another. That is read once."""
        own = f"{self.source_language}-{self.target_language}"
        return [pair for pair in self.pairs if pair.name != own or pair.train not in (None, self.train)]

    @property
    def view(self) -> View | None:
        """The picture features that the recipe asks for. None if it leaves that open."""
        view = View(self.picture_form or "pooled", self.picture_layer, self.picture_squared)
        if not self.picture_form and view == View():
            return None
        return view

    @field_validator("source_language", "target_language")
    @classmethod
    def _known_language(cls, code: str | None) -> str | None:
        if not code:
            return code
        return checked_code(code)


class TrainingConfig(Config):
    epochs: Count = 20
    max_updates: Count | None = None
    batch_tokens: Count = 1024  # padded target tokens in one forward pass
    batch_frames: Count = 8000  # in its place for speech: padded frames, of which a second has 100
    accumulate: Count = 3  # forward passes in one update
    label_smoothing: Rate = 0.1
    subword_dropout: Rate = 0.0  # the chance that a subword is shown as two smaller ones
    consistency: Rate = 0.0  # this share of each target is the model's prediction in a second pass, with other dropout
    teacher: str | None = None  # a model folder whose predictions are part of each target
    teacher_share: Share = 0.5
    context_weight: NonNegative = 0.0  # a word counts 1 + this times the change that context makes to its probability
    contrast: NonNegative = 0.0  # the weight of a loss that sets each sentence's context against another's
    anchor: NonNegative = 0.0  # learn only dependent words, and hold all else to the frozen model with this weight
    sampled_softmax: Natural = 0  # estimate the softmax on this many vocabulary entries; 0 uses all
    exact_share: Share = 0.1  # the last part of the run, which always uses all
    validate_every: Count | None = None  # updates; by default once an epoch
    metric: str = "loss"
    patience: Count | None = None  # stop after this many validations with no new best
    average: Count = 1  # try the mean of the weights at this many last validations
    checkpoint_seconds: Natural = 120
    precision: Literal["auto", "float32", "bfloat16", "int16"] = "auto"
    init: str | None = None  # a model folder or a pretrained translator to start from
    freeze: bool = False  # train only adapters and fusions
    int8_states: bool = False  # a frozen model's states for document attention are computed in int8

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, metric: str) -> str:
        known = {"loss", *metric_names()} - {"lexical"}  # the lexical metric needs a file of its own
        if metric not in known:
            raise ValueError(f"unknown metric. {suggest(metric, known)}")
        return metric


class MaskingConfig(Config):
    """Source words and context that are hidden at random in training."""

    words: tuple[str, ...] = ()  # built-in lists or files, as for `deixis audit --probe`
    rate: Share = 0.5  # the chance that a sentence has one list's words hidden, drawn anew each epoch
    pictures: Rate = 0.0  # the chance that it is shown without its picture
    regions: Rate = 0.1  # without its regions, so that a picture in which nothing is found is translated well
    video: Rate = 0.0


class PeopleConfig(Config):
    """Pairs that are added to training, in which only the picture tells the subject's gender."""

    neutral: bool = True  # "a female athlete" becomes "an athlete", and the target keeps its form
    both_forms: bool = True  # a masculine target is also inflected to the feminine
    teacher: str | None = None  # a translator for data.other_captions, which is told each subject's gender
    captions_per_noun: Count = 5  # the most that it translates, for each noun and gender
    copies: Count = 1  # of each pair, each with another picture
    distractors: Share = 0.0  # of the other lines that have no picture, this share gets a random one, to be ignored
    pictures: Annotated[int, Field(ge=2)] | None = None  # encode only this many, half of each gender


class Recipe(Config):
    description: str = ""
    seed: Natural = 1
    data: DataConfig = DataConfig()
    vocabulary: VocabularyConfig = VocabularyConfig()
    masking: MaskingConfig = MaskingConfig()
    people: PeopleConfig | None = None
    windows: WindowsConfig | None = None  # train only on the parts of documents where context matters
    sharing: SharingConfig | None = None  # embeddings learn from related tokens
    model: ModelConfig
    optimiser: OptimiserConfig = OptimiserConfig()
    training: TrainingConfig = TrainingConfig()
    search: SearchConfig = SearchConfig()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.model.tie == "all" and not self.vocabulary.joint:
            raise ValueError('separate vocabularies cannot share embeddings. Set model.tie = "output".')
        if self.training.freeze and not (self.training.init and (self.has_adapters or self.model.fusions)):
            raise ValueError("a frozen run needs a model to start from (--init), and --adapters or a fusion to train.")
        if self.data.predicts in ("transcript", "both") and not self.model.speech:
            raise ValueError("a transcript is made of sound. Add a table [model.speech].")
        if self.model.speech and not self.vocabulary.joint:
            raise ValueError("a model of speech has one vocabulary. Set vocabulary.joint = true.")
        languages = {self.data.source_language, self.data.target_language} - {None}
        if self.data.predicts == "both" and len(languages) < 2:
            raise ValueError("a model that transcribes and translates needs both languages. Pass --from and --to.")
        if self.training.teacher and self.training.consistency:
            raise ValueError("a teacher and consistency both set the targets. Leave out one.")
        if self.training.contrast and not (self.model.read_streams - {AUDIO} or self.model.reads_documents):
            raise ValueError("contrast needs a model that reads context. Add a fusion, or set training.contrast = 0.")
        if self.training.subword_dropout and (self.model.streams & {"regions", "document", "audio"}):
            raise ValueError("regions, documents and speech count on each token's place. Set subword_dropout = 0.")
        if self.sharing and self.model.speech:
            raise ValueError("[sharing] aligns written sources with their targets. Leave it out, or model.speech.")
        if self.data.pairs:
            self._check_pairs()
        if self.people:
            self._check_people(self.people)
        if self.data.captions and not self.model.has_side_task:
            raise ValueError(
                'only imagination learns from captions. Add it: model.fusions = [{ kind = "imagination" }]'
            )
        return self

    def _check_pairs(self) -> None:
        if not self.data.source_language or not self.data.target_language:
            raise ValueError("data.pairs needs the languages of the recipe's own pair. Pass --from and --to.")
        if self.model.streams or self.model.reads_documents or self.masking.words or self.data.predicts == "summary":
            raise ValueError("data.pairs is for a translator of text alone. Leave out the context, or the pairs.")

    def _check_people(self, people: PeopleConfig) -> None:
        if IMAGE not in self.model.read_streams or self.model.speech:
            raise ValueError("[people] is for a model that reads text and pictures. Add a picture fusion.")
        if base_language(self.data.source_language or "") != "en" or not self.data.target_language:
            raise ValueError("[people] reads only English, and needs the target language. Pass --from en and --to.")
        if people.teacher and not self.data.other_captions:
            raise ValueError("people.teacher has nothing to translate. Set data.other_captions, or people.teacher=''.")

    @model_validator(mode="after")
    def _consistent_for_documents(self) -> Self:
        if self.data.mixed_in and not self.windows:
            raise ValueError("data.mixed_in is drawn from by windows. Add a table [windows].")
        if self.training.anchor and not (self.windows and self.training.freeze and self.fusion_is_on_top):
            raise ValueError(
                "training.anchor needs [windows], training.freeze, no masking, and one fusion: "
                '{ kind = "document", site = "decoder_output" }'
            )
        if self.windows and (self.data.pairs or self.people):
            raise ValueError("[windows] draws from one pair's documents. Leave out data.pairs and [people].")
        if self.training.contrast and self.model.earlier_targets:
            raise ValueError("contrast cannot swap earlier targets. Set training.contrast = 0.")
        if self.training.anchor and (self.training.teacher or self.training.consistency):
            raise ValueError("training.anchor sets the targets. Leave out the teacher and consistency.")
        return self

    @property
    def has_adapters(self) -> bool:
        return any(getattr(stack, "adapter", 0) for stack in (self.model.encoder, self.model.decoder))

    @property
    def fusion_is_on_top(self) -> bool:
        """Whether document attention is all that is added, and its input is the very states that it attends to."""
        fusions = [(fusion.stream, fusion.site) for fusion in self.model.fusions]
        changes_states = self.has_adapters or self.masking.words or self.model.earlier_sentences
        return fusions == [("document", "decoder_output")] and not changes_states
