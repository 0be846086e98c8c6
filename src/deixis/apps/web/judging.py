"""The judging server. It sends texts and their places in a shuffled order, and never a system's name or number."""

import unicodedata
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from deixis.apps.web.hosting import Access, new_app, refusal
from deixis.core.errors import DeixisError
from deixis.core.report import log
from deixis.evaluation.human.study import Study
from deixis.perception.pictures import as_data_uri

_BEFORE, _AFTER = 5, 2  # segments of the document that are shown


class Asked(BaseModel):
    rater: str = Field(max_length=80, pattern=r"\S")
    position: int | None = Field(None, ge=0)  # in the study's order; by default the first that is not judged

    @property
    def name(self) -> str:
        """So that a rater who comes back as "anna " is still "Anna"."""
        return " ".join(unicodedata.normalize("NFC", self.rater).casefold().split())


class Verdict(Asked):
    position: int = Field(ge=0)
    choice: int | None = Field(ge=0)  # among those shown; None is a tie


@lru_cache(64)
def _data_uri(picture: str) -> str:
    return as_data_uri(Path(picture))


def judging_app(study: Study, access: Access) -> FastAPI:
    app = new_app(access, "judge.html", ["judge.js", "calls.js", "views.js", "style.css"], openapi_url=None)

    def neighbours(number: int, steps: range) -> list[str]:
        document, near = study.items[number].document, (number + step for step in steps)
        inside = takewhile(lambda at: 0 <= at < len(study.items) and study.items[at].document == document, near)
        return [] if document is None else [study.items[at].source for at in inside]

    def view(rater: str, position: int | None) -> dict[str, Any]:
        judged = {one.item: one.best for one in study.judgements(rater)}
        if position is None:
            position = next((at for at, number in enumerate(study.order) if number not in judged), len(study.order))
        standing = {"position": min(position, len(study.order)), "judged": len(judged), "total": len(study.order)}
        if position >= len(study.order):
            return standing
        item, choices = study.items[number := study.order[position]], study.shown(rater, number)
        return standing | {
            "source": item.source,
            "before": neighbours(number, range(-1, -_BEFORE - 1, -1))[::-1],
            "after": neighbours(number, range(1, _AFTER + 1)),
            "picture": item.picture and _data_uri(item.picture),
            "choices": choices,
            "chosen": [*choices, None].index(judged[number]) if number in judged else None,
        }

    @app.exception_handler(DeixisError)
    async def failed(_: Request, error: DeixisError) -> Response:
        log.error(str(error))  # its paths may hold a system's name, so the rater does not get it
        return refusal(503, "The server cannot read or save. Tell whoever runs it.")

    @app.post("/api/item")
    def item(asked: Asked, request: Request) -> dict[str, Any]:
        access.check(request)
        return view(asked.name, asked.position)

    @app.post("/api/judge")
    def judge(asked: Verdict, request: Request) -> dict[str, Any]:
        """Answers, with the next item, only once the judgement is on the disk."""
        access.check(request)
        choices = study.shown(asked.name, study.order[asked.position]) if asked.position < len(study.order) else []
        if (asked.choice or 0) >= len(choices):
            raise HTTPException(400, "There is no such segment or choice.")
        study.record(asked.name, study.order[asked.position], None if asked.choice is None else choices[asked.choice])
        return view(asked.name, None)

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
