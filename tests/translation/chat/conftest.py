import ssl

import pytest
from chat_servers import LINES, chat_server, subtitles

from deixis.translation.backends.chat import connection


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr(connection, "_PAUSES", (0.001,) * len(connection._PAUSES))
    # The mock speaks plain HTTP, and each new client would read all the certificates.
    for loader in ("load_verify_locations", "set_default_verify_paths"):
        monkeypatch.setattr(ssl.SSLContext, loader, lambda *_, **__: None)
    monkeypatch.delenv(connection.KEY, raising=False)
    with chat_server() as started:
        yield started


@pytest.fixture
def film(tmp_path):
    path = tmp_path / "film.srt"
    path.write_text(subtitles(LINES))
    return path


@pytest.fixture
def translate(deixis, mock, film):
    """Run the command on the film."""
    return lambda *flags, **more: deixis("translate", *mock.flags, "-i", film, "--line-length", 80, *flags, **more)
