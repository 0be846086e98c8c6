"""`deixis export`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_choice
from deixis.core.files import visible_entries, working_in

_LONGEST_LINEAGE = 100


def export(
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help="A folder or a Hugging Face name.")],
    out: Annotated[Path, Option("--out", "-o", help="The folder to write.")],
    form: Annotated[
        str, Option("--format", help="ctranslate2, or transformers for a fine-tuned import.")
    ] = "ctranslate2",
    base: Annotated[
        str | None, Option(metavar="MODEL", help="For transformers: what it started from. By default its run says.")
    ] = None,
    from_: options.From = None,
    to: options.To = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a text-only Transformer for CTranslate2, or a fine-tuned import back for transformers."""
    from deixis.models.export.to_ctranslate2 import write_ctranslate2
    from deixis.models.export.to_transformers import write_transformers
    from deixis.models.folder import DESCRIPTION, System
    from deixis.models.pretrained.finding import model_folder

    check_choice("format", form, ["ctranslate2", "transformers"])
    if out.is_file() or (out / DESCRIPTION).exists():
        raise DeixisError(f"{out} is {'a file' if out.is_file() else 'a model of deixis'}. Choose another --out.")
    if visible_entries(out) and not overwrite:
        raise DeixisError(f"{out} is not empty. Choose another --out, or pass --overwrite.")
    system = System.load(model_folder(model))
    config = system.info.model
    if streams := sorted(config.read_streams | ({"document"} if config.reads_documents else set())):
        raise DeixisError(f"{model} reads context ({', '.join(streams)}). Only text-only models can be exported.")
    if any(getattr(stack, "adapter", 0) for stack in (config.encoder, config.decoder)):
        raise DeixisError(f"{model} has adapters, which {form} lacks. Fine-tune it whole, without --adapters.")
    if form == "ctranslate2":
        system = system.with_info(system.info.for_pair(from_, to, model))
    elif not system.info.family:
        raise DeixisError(f"{model} did not come from transformers. Export it with --format ctranslate2.")
    elif Path(base := base or _first_ancestor(model)).resolve() == out.resolve():
        raise DeixisError(f"{out} is the model that this one started from. Choose another --out.")

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export", dir=out.parent) as name:  # so that a failure leaves nothing
        if base and form == "transformers":
            write_transformers(system, base, Path(name))
        else:
            write_ctranslate2(system, Path(name))
        with working_in(out):
            for path in visible_entries(Path(name)):
                path.replace(out / path.name)
    print(f"{out}: {model}, for {form}")


def _first_ancestor(model: str) -> str:
    from deixis.models.folder import DESCRIPTION
    from deixis.training.run import stored_recipe

    name: str | None = model
    for _ in range(_LONGEST_LINEAGE):
        if not name or (Path(name).is_absolute() and not Path(name).exists()):
            break
        if not (Path(name) / DESCRIPTION).exists():
            return name
        name = (stored_recipe(Path(name)) or {}).get("training", {}).get("init")
    raise DeixisError(f"What {model} started from is not at hand. Name it, such as --base google-t5/t5-small.")
