import asyncio
import base64
import http.client
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import deepl
import pytest
from libretranslatepy import LibreTranslateAPI
from processes import Fresh
from servers import call, running
from starlette.exceptions import HTTPException
from starlette.requests import Request
from toys import records, write

from deixis import DeixisError, Translator
from deixis.apps.web.batching import Task, Worker
from deixis.apps.web.compatible import routes
from deixis.apps.web.glossaries import Glossaries
from deixis.apps.web.hosting import Access
from deixis.apps.web.inputs import text_block
from deixis.apps.web.pairs import Pairs
from deixis.core.example import Example
from deixis.translation.backends.native.engine import Engine
from deixis.translation.job import Job

TEXT, KEY = "The player sees the box.", "s3cret"


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.fixture(scope="module")
def keyed(foreign):
    with running("serve", "-m", foreign("t5"), "--api-key", KEY) as started:
        yield started


def test_concurrent_requests_each_get_the_command_lines_answer(server, deixis, looking, scenes):
    test = records(scenes / "test.jsonl")

    def translated(one):
        body = {"texts": [one["source"]], "images": [encoded(scenes / one["image"])]}
        return call(server, "/api/translate", body)[1]["translations"][0]["translation"]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(translated, test)) == deixis("translate", "-m", looking, "-i", scenes / "test.jsonl").lines


def test_a_subtitle_file_comes_back_as_the_command_line_writes_it(server, deixis, looking, tmp_path):
    film = tmp_path / "film.srt"
    film.write_bytes(
        (Path(__file__).parents[2] / "examples/film.srt").read_text().replace("\n", "\r\n").encode("utf-16")
    )
    deixis("translate", "-m", looking, "-i", film, "-o", tmp_path / "out.srt")
    status, answer = call(server, "/api/translate-file", {"name": "../../film.SRT", "content": encoded(film)})
    assert (status, answer["content"]) == (200, encoded(tmp_path / "out.srt"))
    assert any("have none" in notice for notice in answer["notices"])


def test_no_path_or_address_is_opened(server, scenes):
    picture = scenes / "pictures/test-0.png"
    for image in (str(picture), picture.as_uri(), f"{server.url}/health"):
        status, answer = call(server, "/api/translate", {"texts": [TEXT], "image": image})
        assert status == 400 and "base64" in answer["error"]
    assert call(server, "/api/translate", {"texts": [TEXT], "glossary": str(picture)})[0] == 400
    assert call(server, "/api/translate-file", {"name": "a.jsonl", "content": encoded(scenes / "few.jsonl")})[0] == 400


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"texts": [TEXT], "to": "fr"}, 400, "It offers: en into de"),
        ({"texts": [TEXT], "images": []}, 400, "has 1 entries but"),
        ({"texts": [TEXT], "image": "AAAA"}, 400, "Picture 1 cannot be read"),
        ({"texts": [TEXT], "beam": 500}, 400, "beam"),
        ({"texts": ["\ud800"]}, 400, "nicode"),
        ({"texts": ["a " * 60_000] * 2}, 413, "200,000 characters"),
        (b"[" * 100_000, 400, ""),
    ],
    ids=range(7),
)
def test_a_mistake_gets_its_reason(body, status, message, server):
    found, answer = call(server, "/api/translate", body)
    assert found == status and message in answer["error"]


def test_an_oversized_body_is_refused_unread(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=10)
    connection.request("POST", "/api/translate", headers={"Content-Length": "900000000"})
    assert connection.getresponse().status == 413
    connection.close()


def test_other_sites_cannot_use_a_server_with_no_key(server):
    assert call(server, "/health", Origin=server.url)[0] == 200
    assert call(server, "/translate", {"q": TEXT, "target": "de"}, Origin="https://example.com")[0] == 403
    assert call(server, "/health", Host="example.com")[0] == 403


def test_the_key_guards_every_route_that_translates(keyed):
    asked = {
        "/api/translate": {"texts": ["A"]},
        "/api/translate-file": {"name": "a.txt", "content": "QQ=="},
        "/v2/translate": {"text": ["A"], "target_lang": "DE"},
        "/translate": {"q": "A", "target": "de"},
    }
    for path, body in asked.items():
        assert {call(keyed, path, body, **wrong)[0] for wrong in ({}, {"Authorization": "Bearer s3"})} <= {401, 403}
        assert call(keyed, path, body, Authorization=f"Bearer {KEY}")[0] == 200
    assert call(keyed, "/health")[0] == 200


def test_it_listens_elsewhere_only_with_a_key_or_when_told(deixis, looking, server):
    assert "--allow-open" in deixis("serve", "-m", looking, "--host", "0.0.0.0", code=2).err
    assert "--port" in deixis("serve", "-m", looking, "--port", server.url.rpartition(":")[2], code=2).err


def test_the_clients_of_deepl_and_libretranslate_work(keyed, foreign):
    texts = ["The dog runs.", "A hat."]
    french, german = (
        [one.text for one in Translator.load(foreign("t5"), to=to).translate(texts)] for to in ("fr", "de")
    )
    client = deepl.DeepLClient(KEY, server_url=keyed.url)
    found = client.translate_text(texts, target_lang="FR")
    assert [(one.text, one.detected_source_lang) for one in found] == [(text, "EN") for text in french]
    assert (
        client.translate_text(f"<p>{texts[0]}</p>", target_lang="DE", tag_handling="html").text == f"<p>{german[0]}</p>"
    )
    assert [(one.code, one.name) for one in client.get_target_languages()][:2] == [("DE", "German"), ("FR", "French")]
    assert not client.get_usage().any_limit_reached
    with pytest.raises(deepl.DeepLException, match="formality"):
        client.translate_text("A", target_lang="RO", formality="more")
    assert [language.supports_formality for language in client.get_target_languages()] == [True, True, False]
    assert client.translate_text("A", target_lang="RO", formality="prefer_less").text
    assert client.translate_text(texts[0], target_lang="DE", formality="more").text == german[0]
    with pytest.raises(deepl.AuthorizationException):
        deepl.DeepLClient("wrong", server_url=keyed.url).translate_text("A", target_lang="DE")

    libre = LibreTranslateAPI(keyed.url, KEY)
    assert libre.translate("\n\n".join(texts), "en", "de") == "\n\n".join(german)
    assert {"code": "en", "name": "English", "targets": ["de", "fr", "ro"]} in libre.languages()
    _, answer = call(keyed, "/translate", {"q": texts, "target": "fr", "alternatives": 2, "api_key": KEY})
    assert answer["translatedText"] == french and list(map(len, answer["alternatives"])) == [2, 2]


def test_deepls_context_comes_before_each_text(foreign, monkeypatch):
    seen, translate = [], Engine.translate

    def watched(engine, examples, *arguments):
        seen.extend((*one.source_context, one.source) for one in examples if one.target_context)
        return translate(engine, examples, *arguments)

    monkeypatch.setattr(Engine, "translate", watched)
    worker, query = (
        Worker(4),
        b"text=A+hat+runs+it.+A+dog+is+it.&text=The+dog+was+it.&target_lang=RO&context=The+hat.+The+dog.",
    )
    route = routes(Pairs([Translator.load(foreign("t5"), to="ro")]), worker, Access(), Glossaries()).routes[0]
    asyncio.run(route.endpoint(Request({"type": "http", "query_string": query, "headers": []})))
    worker.stop()
    assert seen == [("The dog.", "A hat runs it."), ("A hat runs it.", "A dog is it."), ("The dog.", "The dog was it.")]


def test_waiting_requests_share_a_batch_a_fault_stays_its_own_and_a_full_queue_refuses(trained, monkeypatch):
    translator, worker, gate, sizes = Translator.load(trained("text")), Worker(4), threading.Event(), []
    translate = Job.translate

    def watched(job, examples, **choices):
        sizes.append(len(examples))
        gate.wait()
        if any(one.source == "bad" for one in examples):
            raise DeixisError("bad")
        return translate(job, examples, **choices)

    def job(text):
        return Task(
            translator,
            lambda: [text_block(text, "segment", Example(""), "en")],
        )

    async def scenario():
        first = asyncio.ensure_future(worker.finish(job(TEXT)))
        while not sizes:
            await asyncio.sleep(0.01)
        others = [asyncio.ensure_future(worker.finish(job(text))) for text in (TEXT, "bad", "Ж", TEXT, TEXT)]
        await asyncio.sleep(0)
        gate.set()
        return await asyncio.gather(first, *others, return_exceptions=True)

    monkeypatch.setattr(Job, "translate", watched)
    first, second, bad, strange, last, refused = asyncio.run(scenario())
    worker.stop()
    assert sizes[:2] == [1, 4] and first.texts == second.texts == last.texts and isinstance(bad, DeixisError)
    assert "Ж" in strange.notices[0].message and not second.notices
    assert isinstance(refused, HTTPException) and refused.status_code == 429


def test_stopping_finishes_the_requests_in_hand(trained):
    body = {"texts": [f"{TEXT} {'a' * (number % 9)}" for number in range(600)]}

    def in_hand():
        health = call(started, "/health")[1]
        return health["waiting"] + health["running"]

    with running("serve", "-m", trained("text"), start=Fresh) as started, ThreadPoolExecutor() as pool:
        answers = [pool.submit(call, started, "/api/translate", body | {"beam": beam}) for beam in (5, 4)]
        while in_hand() < 2 and not answers[0].done():
            time.sleep(0.005)
        started.process.send_signal(signal.SIGTERM)
        assert [len(one.result()[1]["translations"]) for one in answers] == [600, 600]
        assert started.process.wait(30) == 0


@pytest.mark.parametrize("as_form", [False, True])
@pytest.mark.parametrize(
    ("path", "field", "language"),
    [("/v2/translate", "text", "target_lang"), ("/translate", "q", "target"), ("/detect", "q", "target")],
)
def test_a_list_of_texts_at_its_limit_is_answered_and_a_longer_one_refused(server, path, field, language, as_form):
    def sent(texts):
        body = {field: texts, language: "de"}
        if not as_form:
            return call(server, path, body)
        form = urlencode(body, doseq=True).encode()
        return call(server, path, form, **{"Content-Type": "application/x-www-form-urlencoded"})

    assert [sent([""] * count)[0] for count in (4999, 5000)] == [200, 200]
    if not (as_form and field == "q"):  # in a form, only the last `q` counts
        status, answer = sent([""] * 5001)
        assert status == 400 and answer.keys() == {"error", "message"}


def test_schemathesis_finds_no_server_error(server, tmp_path):
    # It spends half a minute on lists of 5,001 texts for each of these routes. The test above has the real limit.
    schema = call(server, "/openapi.json")[1]
    for path in ("/v2/translate", "/translate", "/detect"):
        described = json.dumps(schema["paths"][path])
        schema["paths"][path] = json.loads(described.replace('"maxItems": 5000', '"maxItems": 50'))
    # These declare no body, so it would only ever be told that there is no such id. test_compatible.py has them.
    schema["paths"] = {path: route for path, route in schema["paths"].items() if "{" not in path}
    command = [sys.executable, "-m", "schemathesis.cli", "run", write(tmp_path / "openapi.json", [schema])]
    command += ["--url", server.url, "--no-color"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", "12", "--seed", "1"]
    command += ["--request-timeout", "120"]  # it sends the largest request allowed
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-4000:]
    assert "Traceback" not in server.process.err
