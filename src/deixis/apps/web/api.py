"""The server's own JSON API."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from deixis.apps.web import batching, hosting, inputs
from deixis.apps.web.batching import Job, Worker
from deixis.apps.web.hosting import Access
from deixis.apps.web.inputs import Upload
from deixis.apps.web.pairs import Pairs, language_name
from deixis.core.errors import check_counts
from deixis.core.example import Example
from deixis.formats.base import Block
from deixis.translation.results import ContextSentence, Link, Reading, Translation

MAX_PICTURES, MAX_BEAM, MAX_TERMS = 64, 16, 1000
Code = Annotated[str, Field(max_length=20)]
Text = Annotated[str, Field(max_length=batching.MAX_CHARACTERS)]
Terms = Annotated[
    dict[Annotated[str, Field(max_length=200)], Annotated[str, Field(max_length=200)]], Field(max_length=MAX_TERMS)
]
Picture = Annotated[str, Field(description="The file's content in base64, bare or as a data: URI.")]


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    from_: Code | None = Field(None, alias="from", examples=["en"])
    to: Code | None = Field(None, examples=["de"])
    image: Picture | None = Field(None, description="One picture for all the text.")
    context: Literal["auto", "trained", "guided", "none"] = "auto"
    readings: Terms = Field({}, examples=[{}])
    glossary: Terms = Field({}, examples=[{}])
    beam: int | None = Field(None, ge=1, le=MAX_BEAM)
    explain: bool = Field(False, description="Add the data of the page's views.")


class TextRequest(Choices):
    texts: list[Text] = Field(max_length=batching.MAX_SEGMENTS, examples=[["The cyclist is waving."]])
    images: list[Picture | None] | None = Field(None, max_length=MAX_PICTURES, description="One for each text.")
    documents: list[Annotated[str, Field(max_length=200)] | int | None] | None = Field(
        None, max_length=batching.MAX_SEGMENTS, description="Consecutive texts with one value form a document."
    )
    format: Literal["segment", "prose", "html"] = Field("segment", description="Prose and HTML go by sentence.")
    nbest: int | None = Field(None, ge=1, le=MAX_BEAM, description="For segments: this many alternatives.")
    drew_on: bool = Field(False, description="For segments: name the sentences that a model of documents drew on.")


class FileRequest(Choices):
    name: str = Field(max_length=255, examples=["film.srt"], description="Only its extension counts.")
    content: str = Field(description="In base64.")
    encoding: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,20}$")] | None = None


class Result(BaseModel):
    translation: str
    score: float | None = Field(None, description="This and the next two are for segments.")
    without_context: str | None = None
    alternatives: list[str] = []
    readings: list[Reading] = []
    links: list[Link] = Field(default=[], description="For segments, from a model of regions.")
    drew_on: list[ContextSentence] = []


class Answer(BaseModel):
    context: str
    notices: list[str]
    explanation: dict[str, Any] | None = None


class TextAnswer(Answer):
    translations: list[Result]


class FileAnswer(Answer):
    content: str


class Refusal(BaseModel):
    error: str
    message: str


REFUSALS: dict[int | str, Any] = {"4XX": {"model": Refusal, "description": "A mistake; 429 is a full queue."}}


def routes(pairs: Pairs, worker: Worker, access: Access) -> APIRouter:
    async def authorised(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> None:
        access.check(request)

    router = APIRouter(prefix="/api", dependencies=[Depends(authorised)], responses=REFUSALS, tags=["deixis"])

    def job_for(asked: Choices, **more: Any) -> Job:
        translator = pairs.find(asked.from_, asked.to)
        choices = {"readings": translator.checked_readings(asked.readings, asked.context), "glossary": asked.glossary}
        return Job(translator, list, asked.context, choices | {"beam": asked.beam} | more, asked.explain)

    @router.post("/translate")
    async def translate(asked: TextRequest) -> TextAnswer:
        """Translate texts, with their pictures and documents."""
        for name, column in (("images", asked.images), ("documents", asked.documents)):
            check_counts("`texts`", len(asked.texts), f"`{name}`", len(asked.texts if column is None else column))
        is_segments = asked.format == "segment"
        job = job_for(asked, nbest=asked.nbest if is_segments else None, detokenize=not is_segments)
        job.choices |= {"drew_on": True} if asked.drew_on and is_segments else {}

        def read() -> list[Block]:
            pictures = inputs.pictures_of([one or asked.image for one in asked.images or [None] * len(asked.texts)])
            own = not is_segments and inputs.reads_documents(job.translator, job.mode)
            documents = asked.documents or [row if own else None for row in range(len(asked.texts))]
            places = (
                Example(
                    "", image=picture, document=None if document is None else str(document), origin=f"text {number}"
                )
                for number, (picture, document) in enumerate(zip(pictures, documents, strict=True), 1)
            )
            language = inputs.language_of(job.translator)
            return [
                inputs.text_block(text, asked.format, place, language)
                for text, place in zip(asked.texts, places, strict=True)
            ]

        job.read = read
        await worker.finish(job)
        results = [_result(text, found, is_segments) for text, found in zip(job.texts, job.results, strict=True)]
        return TextAnswer(translations=results, **_answer(job))

    @router.post("/translate-file")
    async def translate_file(asked: FileRequest) -> FileAnswer:
        """Translate subtitles, Markdown, HTML or plain text. It comes back in its own format and encoding."""
        job = job_for(asked, nbest=None, detokenize=True)
        upload = Upload(asked.name, asked.content, inputs.language_of(job.translator), asked.encoding)
        document = "" if inputs.reads_documents(job.translator, job.mode) else None
        job.read = lambda: upload.blocks(document=document, image=inputs.pictures_of([asked.image])[0])
        try:
            await worker.finish(job)
            return FileAnswer(content=base64.b64encode(upload.written(job.texts)).decode(), **_answer(job))
        finally:
            upload.remove()

    @router.get("/info")
    async def info() -> dict[str, Any]:
        """The language pairs, and the limits of a request."""
        listed = pairs.listed()
        return {
            "pairs": listed,
            "names": {code: language_name(code) for source, targets in listed.items() for code in (source, *targets)},
            "limits": {
                "bytes": hosting.MAX_BODY,
                "characters": batching.MAX_CHARACTERS,
                "segments": batching.MAX_SEGMENTS,
                "pictures": MAX_PICTURES,
                "pixels": inputs.MAX_PIXELS,
                "queue": worker.queue_size,
            },
        }

    return router


def _result(text: str, found: Sequence[Translation], is_segment: bool) -> Result:
    readings = [reading for one in found for reading in one.readings]
    if not is_segment:
        return Result(translation=text, score=None, readings=readings)
    best = found[0]
    return Result(
        translation=text,
        score=best.score,
        without_context=best.without_context,
        alternatives=[one.text for one in best.alternatives],
        readings=readings,
        links=list(best.links),
        drew_on=list(best.drew_on),
    )


def _answer(job: Job) -> dict[str, Any]:
    notices = list(dict.fromkeys(job.notices))
    return {"context": job.translator.context.resolve(job.mode), "notices": notices, "explanation": job.explanation}
