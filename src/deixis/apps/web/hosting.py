"""What both servers share: the socket, the key, the limit on a request's size, errors and static files."""

import hmac
import ipaddress
import json
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import deixis
from deixis.core.errors import DeixisError
from deixis.core.report import log

MAX_BODY = 20_000_000  # bytes
_CONNECTIONS, _SECONDS_TO_FINISH = 2048, 60
_FOLDERS = Path(__file__).with_name("static"), Path(deixis.__file__).with_name("viewing") / "static"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    key: str | None = None
    is_local: bool = True  # bound to loopback

    def check(self, request: Request, *also_given: object) -> None:
        """The key may follow any scheme in the Authorization header, as in `Bearer KEY`."""
        given = [request.headers.get("authorization", "").partition(" ")[2].strip(), *also_given]
        if self.key and not any(hmac.compare_digest(ascii(one), ascii(self.key)) for one in given):
            status = (
                401 if request.url.path.startswith("/api/") else 403
            )  # DeepL's and LibreTranslate's clients expect 403
            raise HTTPException(status, "The API key is missing or wrong.", {"WWW-Authenticate": "Bearer"})


def refusal(status: int, message: str, headers: Any = None) -> Response:
    """DeepL's clients read `message`, and LibreTranslate's `error`."""
    return Response(json.dumps({"error": message, "message": message}), status, headers, "application/json")


class _Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, body, more = Headers(scope=scope), bytearray(), True
        if not self.access.key and not self._is_own(headers):
            return await refusal(403, "Other web sites may not use this server unless it has an API key.")(
                scope, receive, send
            )
        while more:
            if max(len(body), int(headers.get("content-length", 0))) > MAX_BODY:
                break
            message = await receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if more or len(body) > MAX_BODY:
            return await refusal(413, f"A request is limited to {MAX_BODY // 10**6} MB.")(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)

    def _is_own(self, headers: Headers) -> bool:
        """A page elsewhere can make a browser post here, or point its own name at this machine."""
        host, origin = headers.get("host", "localhost"), headers.get("origin", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            is_rebound = self.access.is_local and name != "localhost" and not ipaddress.ip_address(name).is_loopback
        except ValueError:
            is_rebound = self.access.is_local
        return not is_rebound and (not origin.startswith(("http", "null")) or origin.partition("://")[2] == host)


def new_app(access: Access, page: str, files: list[str], **settings: Any) -> FastAPI:
    """With `page` at the root, and the static `files` beside it. FastAPI's own pages would need a network."""
    app = FastAPI(version=deixis.__version__, docs_url=None, redoc_url=None, **settings)
    app.add_middleware(_Guard, access=access)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(DeixisError)
    async def mistaken(_: Request, error: DeixisError) -> Response:
        return refusal(400, str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        if isinstance(problem.get("input"), bytes):
            return refusal(400, "Send JSON, with the header Content-Type: application/json.")
        return refusal(400, f"{'.'.join(map(str, problem['loc'])):.200}: {problem['msg']}")

    for route, name in {"/": page, **{f"/{name}": name for name in files}}.items():
        app.get(route, include_in_schema=False)(_static(name))
    return app


def _static(name: str) -> Callable[[], Response]:
    (path,) = (folder / name for folder in _FOLDERS if (folder / name).exists())
    content = path.read_bytes()
    return lambda: Response(content, headers=_PAGE_HEADERS, media_type=_TYPES[path.suffix])


def listen(host: str, port: int, key: str | None, allow_open: bool) -> tuple[socket.socket, Access]:
    """Bind before any slow work, so that a mistake is found at once."""
    if key is not None and not (key.isascii() and key.isprintable() and key and " " not in key):
        raise DeixisError("Give an API key of letters, digits and punctuation, with no spaces.")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        is_local = ipaddress.ip_address(address[0]).is_loopback
        if not (is_local or key or allow_open):
            raise DeixisError(
                f"On {host}, other machines could use this server. Set a key with --api-key or DEIXIS_API_KEY, "
                "or pass --allow-open."
            )
        # Only on a socket that names its protocol does asyncio send small answers at once.
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise DeixisError(f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port.") from None
    return listener, Access(key, is_local)


def run(app: FastAPI, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM. Requests in hand are then finished."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # an address may hold text or a key
        limit_concurrency=_CONNECTIONS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server, (host, port) = uvicorn.Server(config), listener.getsockname()[:2]
    for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has stopped
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    listener.listen(_CONNECTIONS)
    log.info(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}/ (Ctrl+C stops it)")
    server.run([listener])
    log.info("Stopped.")
