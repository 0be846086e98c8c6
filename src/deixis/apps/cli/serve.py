"""`deixis serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, import_extra


def serve(
    models: options.Models = None,
    from_: options.From = None,
    targets: Annotated[
        list[str] | None,
        Option("--to", metavar="CODE", help="A target language. Repeat it for several; the first is the default."),
    ] = None,
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    api_key: options.ApiKey = None,
    allow_open: options.AllowOpen = False,
    queue: Annotated[int, Option(min=1, help="Requests that may wait. Any more are answered 429.")] = 256,
    image_text_model: options.ImageTextModel = None,
    batch_size: options.BatchSize = 64,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Translate over HTTP: a page, a JSON API, and the routes of DeepL and LibreTranslate."""
    for module in ("fastapi", "uvicorn", "python_multipart", "babel"):
        import_extra(module, "serve")
    from deixis.apps.web.hosting import listen, run

    listener, access = listen(host, port, api_key, allow_open)
    with listener:
        options.start_torch(threads)
        from deixis import Translator
        from deixis.apps.web.translating import translating_app
        from deixis.models.pretrained.finding import default_model, default_target, model_folder

        loaded: dict[tuple[Path, ...], Translator] = {}
        translators = []
        default = default_target(models[0], from_) if models else "de"
        for to in (*targets,) if targets else (default,):
            folders = tuple(map(model_folder, models)) if models else (default_model(from_, to),)
            if folders in loaded:
                translators.append(loaded[folders].for_pair(from_ or loaded[folders].source_language, to))
            else:
                settings: dict[str, Any] = {
                    "device": device,
                    "precision": precision,
                    "image_text_model": image_text_model,
                }
                loaded[folders] = Translator.load(
                    models or folders, from_=from_, to=to, batch_size=batch_size, **settings
                )
                translators.append(loaded[folders])
                translators[-1].context.share(translators[0].context)
        if translators[0].engine.speech:
            raise DeixisError("The server takes text, and this model reads speech. Use it with `deixis translate`.")
        run(translating_app(translators, access, queue), listener)
