"""A generated corpus in How2's layout, whose texts cannot be finished without the video.

A cook names a tool. The Portuguese and the summary also give its colour, which only the video shows.
"""

from pathlib import Path

import numpy as np

from deixis.core.errors import DeixisError, import_extra
from deixis.core.files import visible_entries, write_bytes

_OPENINGS = {"now": "agora", "next": "depois", "first": "primeiro"}
_VERBS = {"take": "pegue", "wash": "lave", "hold": "segure"}
_TOOLS = {"knife": "a faca", "pan": "a panela", "spoon": "a colher", "cup": "a xícara"}
_COLOURS = {"red": "vermelha", "green": "verde", "white": "branca", "black": "preta"}
_BANDS, _VIDEO_WIDTH, _FRAMES_A_WORD, _SEGMENTS_A_VIDEO = 43, 2048, 10, 4
_ARCHIVES = "how2-300h-v1/features/fbank_pitch_181506"


def generate_how2(out: Path, size: int = 1000, overwrite: bool = False) -> Path:
    """`size` training segments and summaries, and a tenth as many for each of the two other splits."""
    if visible_entries(out) and not overwrite:
        raise DeixisError(f"{out} already exists. Choose another --out, or pass --overwrite.")
    random = np.random.default_rng(0)
    voices = {word: random.normal(size=_BANDS) for word in (*_OPENINGS, *_VERBS, *_TOOLS, "the")}
    looks = dict(zip(_COLOURS, random.normal(size=(len(_COLOURS), _VIDEO_WIDTH)), strict=True))
    for folder in (_ARCHIVES, "how2-300h-v1/features/resnext101-action-avgpool-300h", "video_action_features"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    for split, summaries, count in (
        ("train", "train", size),
        ("val", "cv", size // 10),
        ("dev5", "devtest", size // 10),
    ):
        _write_subtitles(out, split, count, voices, looks, random)
        _write_summaries(out, summaries, count, looks, random)
    return out


def _drawn(random: np.random.Generator) -> list[str]:
    return [str(random.choice(list(table))) for table in (_OPENINGS, _VERBS, _TOOLS, _COLOURS)]


def _write(folder: Path, files: dict[str, list[str]]) -> None:
    for name, lines in files.items():
        write_bytes(folder / name, "".join(f"{line}\n" for line in lines).encode())


def _write_subtitles(
    out: Path,
    split: str,
    count: int,
    voices: dict[str, np.ndarray],
    looks: dict[str, np.ndarray],
    random: np.random.Generator,
) -> None:
    names = [f"-{split[0]}_{row // _SEGMENTS_A_VIDEO:08}_{row % _SEGMENTS_A_VIDEO}" for row in range(count)]
    videos, drawn = [name.rpartition("_")[0] for name in names], [_drawn(random) for _ in names]
    english = [f"{opening} {verb} the {tool}" for opening, verb, tool, _ in drawn]
    sounds: dict[str, np.ndarray] = {}
    statistics = {video: np.zeros((2, _BANDS + 1)) for video in videos}
    for name, video, text in zip(names, videos, english, strict=True):
        clean = np.concatenate([[voices[word]] * (_FRAMES_A_WORD + random.integers(4)) for word in text.split()])
        sounds[name] = frames = (10 + clean + 0.3 * random.normal(size=clean.shape)).astype(np.float32)
        statistics[video] += [[*frames.sum(0), len(frames)], [*np.square(frames).sum(0), 0]]
    shown = np.stack([looks[colour] for *_, colour in drawn]) + random.normal(size=(count, _VIDEO_WIDTH))
    np.save(out / f"how2-300h-v1/features/resnext101-action-avgpool-300h/{split}.npy", shown.astype(np.float32))
    files = {
        "id": names,
        "text.en": english,
        "text.id.en": [f"{name} {text}" for name, text in zip(names, english, strict=True)],
        "text.pt": [f"{_OPENINGS[a]} {_VERBS[b]} {_TOOLS[c]} {_COLOURS[d]}" for a, b, c, d in drawn],
        "segments": [f"{name} {name[:-2]} {name[-1]}.00 {name[-1]}.50" for name in names],
        "utt2spk": [f"{name} {video}" for name, video in zip(names, videos, strict=True)],
        "feats.scp": _archived(out / _ARCHIVES / f"raw_fbank_pitch_{split}.ark", sounds, compression=2),
        "cmvn.scp": _archived(out / _ARCHIVES / f"cmvn_{split}.ark", statistics, compression=None),
    }
    _write(out / "how2-300h-v1/data" / split, files)


def _archived(path: Path, matrices: dict[str, np.ndarray], compression: int | None) -> list[str]:
    kaldiio, lines = import_extra("kaldiio", "media"), []
    with path.open("wb") as file:
        for name, matrix in matrices.items():
            lines.append(f"{name} ARK_PATH/{path.name}:{file.tell() + len(name) + 1}")
            kaldiio.save_ark(file, {name: matrix}, compression_method=compression)
    return lines


def _write_summaries(
    out: Path, split: str, count: int, looks: dict[str, np.ndarray], random: np.random.Generator
) -> None:
    files: dict[str, list[str]] = {"tran.tok.txt": [], "desc.tok.txt": []}
    for number in range(count):
        name, (opening, verb, tool, colour) = f"_{split[0]}-{number:08}", _drawn(random)
        files["tran.tok.txt"].append(f"{name} hello again . {opening} {verb} the {tool} . thanks for watching .")
        files["desc.tok.txt"].append(f"{name} learn to {verb} a {colour} {tool} .")
        actions = looks[colour] + random.normal(size=(random.integers(2, 6), _VIDEO_WIDTH))
        np.save(out / "video_action_features" / f"{name}.npy", actions.astype(np.float16))
    _write(out / "text" / f"sum_{split}", files)
