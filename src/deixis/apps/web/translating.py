"""The translation server, put together."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI

from deixis.apps.web import api, compatible
from deixis.apps.web.batching import Worker
from deixis.apps.web.hosting import Access, new_app
from deixis.apps.web.pairs import Pairs
from deixis.translation.translator import Translator


def translating_app(translators: Sequence[Translator], access: Access, queue_size: int) -> FastAPI:
    pairs, worker = Pairs(translators), Worker(queue_size)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        worker.stop()

    app = new_app(
        access, "serve.html", ["serve.js", "calls.js", "views.js", "style.css"], title="deixis", lifespan=lifespan
    )
    for module in (api, compatible):
        app.include_router(module.routes(pairs, worker, access))

    @app.get("/health", tags=["deixis"])
    async def health() -> dict[str, Any]:
        """Needs no key, and does not wait for the model."""
        return {"status": "ok", "waiting": len(worker.waiting)}

    return app
