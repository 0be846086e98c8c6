"""Regions: gold ones, detected ones, their vectors, and models that read them."""

import base64
import json
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image
from toys import ON_REGIONS, records, write

from deixis import DeixisError, Translator
from deixis.core.example import REGIONS, Example, Region
from deixis.core.tensors import Trace
from deixis.corpus.examples import Files, read_examples
from deixis.corpus.sources import encoded_text
from deixis.corpus.text import TextProcessor
from deixis.corpus.vocabulary import VocabularyConfig, learn_vocabulary
from deixis.perception.detectors import FIXED_DETECTOR, OPEN_DETECTOR, EncodedPicture, OpenDetector, read_labels
from deixis.perception.labels import LabelEmbedder
from deixis.perception.linking import by_similarity
from deixis.perception.phrases import phrases_of
from deixis.perception.regions import pooled_over
from deixis.training.plan import plan
from deixis.training.run import train

pytestmark = pytest.mark.usefixtures("no_curves")
CPU, PORTRAIT = torch.device("cpu"), cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
CAPTIONS = """[/EN#1/people Somebody] rests .
[/EN#1/people A man] 's [/EN#2/animals/other two dogs] run in [/EN#3/scene the park] at [/EN#0/notvisual noon] .
"""
BOX = "<object>{}<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>50</ymax></bndbox></object>"
OBJECTS = BOX.format("<name>1</name>", 1, 50) + BOX.format("<name>2</name><name>9</name>", 51, 100)
OBJECTS += BOX.format("<name>2</name>", 101, 200) + "<object><name>3</name><scene>1</scene></object>"
ANNOTATION = f"<annotation><size><width>200</width><height>100</height></size>{OBJECTS}</annotation>"


@pytest.fixture
def entities(tmp_path):
    for name, text in (("Sentences/7.txt", CAPTIONS), ("Annotations/7.xml", ANNOTATION)):
        (tmp_path / "entities" / name).parent.mkdir(parents=True)
        (tmp_path / "entities" / name).write_text(text)
    return tmp_path / "entities"


def with_entities(path, lines):
    names = write(path.parent / "list", ["7.jpg"] * len(lines))
    return read_examples(Files(source=write(path.parent / "text", lines), image_list=names, regions=path))


@pytest.mark.parametrize("packing", [None, "zip", "xztar"])
@pytest.mark.parametrize("form", ["raw", "moses"])
def test_entities_phrases_come_back_from_their_tokens(entities, packing, form, caplog):
    path = entities.parent / shutil.make_archive(entities, packing, entities) if packing else entities
    found, other = with_entities(path, ["A man's two dogs run in the park, at noon.", "Nothing like it."])
    assert other.get(REGIONS).regions == () and "1 of 2 lines match no caption" in caplog.text
    assert [(region.label, region.box) for region in found.get(REGIONS).regions] == [
        ("people", (0, 0, 0.25, 0.5)), ("animals", (0.25, 0, 0.5, 0.5)), ("animals", (0.5, 0, 1, 0.5)), ("scene", None),
    ]  # fmt: skip
    side = TextProcessor(
        "en", form, learn_vocabulary(["a man runs in the dark"], VocabularyConfig(size=280), form == "moses")
    )
    shown = Example(found.source, inputs=found.inputs, features={"regions": np.zeros((4, 1))})
    row = encoded_text(shown, side.normalise(found.source), side, 0, 99)
    phrases = [side.vocabulary.decode(row.source[start:end]).lower() for start, end in row.links]
    assert phrases == ["a man", "two dogs", "two dogs", "the park"]


def test_faulty_entities_are_named(entities):
    with pytest.raises(DeixisError, match="knows none of the 1 lines"):
        with_entities(entities, ["Nothing like it."])
    archive = entities.parent / shutil.make_archive(entities, "xztar", entities)
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(DeixisError, match=r"entities\.tar\.xz is damaged"):
        with_entities(archive, ["Somebody rests."])
    (entities / "Annotations/7.xml").write_text(ANNOTATION[:90])
    with pytest.raises(DeixisError, match=r"7\.xml is missing or damaged"):
        with_entities(entities, ["Somebody rests."])


def test_a_box_pools_the_cells_that_it_covers():
    grid = np.arange(16, dtype=np.float32)[:, None]
    boxes = [(0, 0, 0.25, 0.25), (0.5, 0.75, 1, 1), (0, 0, 0.375, 0.25), None]
    regions = [Region(box, None, None) for box in boxes]
    assert pooled_over(grid, regions, (0, 0, 1, 1))[:, 0] == pytest.approx([0, 14.5, 1 / 3, 7.5], abs=1e-3)
    assert pooled_over(grid, regions[:2], (0.25, 0.25, 0.75, 0.75))[:, 0] == pytest.approx(
        [0, 14.5]
    )  # the nearest cells


@pytest.mark.parametrize(
    "lines", [["3 2", "Dog 3 0 ", "hot 0 3", "dog 9 9"], ["the 1 1", ". . . 5 5", "dog 3 0", "hot 0 3"]]
)
def test_word_vector_files(lines, tmp_path, caplog):
    found = LabelEmbedder(str(write(tmp_path / "v.vec", lines)), CPU).vectors(["dog", "Hot_dog", "yak"])
    assert np.stack(list(found.values())) == pytest.approx(np.array([[1, 0], [0.5**0.5] * 2, [0, 0]]))
    assert "yak" in caplog.text
    with pytest.raises(DeixisError, match="line 2: not a word and 2 numbers"):
        LabelEmbedder(str(write(tmp_path / "bad", ["a 1 2", "dog 1 x"])), CPU).vectors(["dog"])


def test_label_lists(tmp_path):
    lines = ["LabelName,DisplayName", "/m/01;Dog", '/m/02,"Bat, wooden"', "", "cat, tame"]
    assert read_labels(write(tmp_path / "a", lines)) == ["Dog", "Bat, wooden", "cat, tame"]


def test_phrases_are_linked_to_the_most_alike_label_and_each_to_its_own():
    text = "A smiling man in a black and white shirt throws a ball to a boy."
    phrases = phrases_of(text)
    assert [text[slice(*phrase.span)] for phrase in phrases] == [
        "A smiling man",
        "a black and white shirt",
        "a ball",
        "a boy",
    ]
    axes = np.eye(4)
    vectors = {"man": axes[0], "boy": axes[0], "person": axes[0], "ball": axes[1], "shirt": axes[2], "car": axes[3]}
    regions = [
        Region((0, 0, size, size), label, None)
        for size, label in ((0.3, "person"), (0.8, "person"), (1, "car"), (0.1, "ball"))
    ]
    found = [
        (region.span and text[slice(*region.span)], region.box[2])
        for region in by_similarity(phrases, regions, vectors)
    ]
    assert found == [("A smiling man", 0.8), ("a ball", 0.1), ("a boy", 0.3), (None, 1)]
    near = {"shirt": np.array([0.5, 0, 0.8, 0.3]), "piece of clothing": axes[2]}
    assert not any(region.span for region in by_similarity(phrases_of("A shirt."), regions, vectors | near))
    found = by_similarity(phrases_of("Two boys."), regions, vectors | {"boys": axes[0]})
    assert [region.label for region in found if region.span == (0, 8)] == ["person", "person"]


def grounded(scene):
    """Its regions' labels hold what the English lacks."""
    source, words = scene["source"], scene["target"].split()
    thing, colour = source.rindex(" ") + 1, next(stem for stem in ("rot", "grün", "blau", "gelb") if stem in words[-2])
    regions = [
        {
            "box": [0, 0.1, 0.5, 0.9],
            "label": "woman" if words[0] == "Die" else "man",
            "span": [0, source.index(" ", 4)],
        },
        {"box": [0.55, 0.5, 0.95, 0.9], "label": colour, "span": [thing, len(source) - 1]},
    ]
    return scene | {"regions": random.Random(scene["image"]).sample(regions, 2)}


@pytest.fixture(scope="module")
def learnt(scenes, tmp_path_factory):
    root, labels = tmp_path_factory.mktemp("regions"), ["man", "woman", "rot", "grün", "blau", "gelb"]
    vectors = write(
        root / "v.txt", [f"{label} {' '.join(map(str, row))}" for label, row in zip(labels, np.eye(6), strict=True)]
    )
    files = {
        split: {
            "source": write(root / f"{name}.jsonl", map(grounded, records(scenes / f"{name}.jsonl"))),
            "images": scenes,
        }
        for split, name in (("train", "train"), ("valid", "few"))
    }

    def model(name, regions="category"):
        if not (folder := root / f"{name} {regions}").exists():
            choices = {
                "data": files | {"label_embeddings": str(vectors), "regions": regions},
                "model": {"fusions": [ON_REGIONS[name]]},
                "training": {"max_updates": 160, "validate_every": 500, "precision": "float32"},
            }
            train(plan("scenes/text", None, choices), folder)
        return folder

    return model


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "category") for name in ON_REGIONS), ("explicit concat", "pooled")]
)
def test_a_system_learns_what_only_the_regions_tell(name, kind, learnt, scenes):
    test, translator = list(map(grounded, records(scenes / "test.jsonl"))), Translator.load(learnt(name, kind))

    def translated(others):
        regions = [
            [
                own | {"label": theirs["label"]}
                for own, theirs in zip(*(sorted(x["regions"], key=lambda r: r["box"]) for x in pair), strict=True)
            ]
            for pair in zip(test, others, strict=True)
        ]
        return translator.translate(
            [scene["source"] for scene in test],
            regions=regions,
            images=[scenes / scene["image"] for scene in others],
            beam=1,
        )

    def accuracy(results):
        return np.mean([result.text == scene["target"] for result, scene in zip(results, test, strict=True)])

    assert accuracy(translated(test)) >= 0.9
    assert accuracy(translated(random.Random(0).sample(test, len(test)))) <= 0.3
    blind = translator.translate([scene["source"] for scene in test], regions=[[]] * len(test), beam=1)
    assert (
        np.mean([ours.text.split()[-1] == scene["target"].split()[-1] for ours, scene in zip(blind, test, strict=True)])
        >= 0.9
    )


def test_supervision_puts_a_words_attention_on_its_region(learnt, scenes):
    translator, scene = Translator.load(learnt("supervised attention")), grounded(records(scenes / "test.jsonl")[0])
    (example,) = translator.read_context([Example(scene["source"], scene["target"], extra=scene)])
    row, trace = translator.backend.engine.rows.pair(example), Trace()
    translator.backend.engine.each("", [row], lambda _, batch: translator.backend.engine.models[0](batch, trace))
    for region, (start, end) in enumerate(row.links):
        assert (trace.maps["regions.annotations.0.attention"][0, start:end, region] > 0.9).all()


def test_json_lists_the_links_and_the_cache_and_the_audit_see_regions(learnt, scenes, deixis, tmp_path):
    test, model = list(map(grounded, records(scenes / "test.jsonl"))), learnt("explicit concat")
    lines = [
        {"source": "The  player sees the ball.", "regions": [{"label": label, "span": [0, 11], "box": [0, 0, 1, 1]}]}
        for label in ("man", "woman")
    ]
    command = "translate", "-m", model, "-i", write(tmp_path / "a.jsonl", lines), "--json", "--cache", tmp_path / "db"
    found = [json.loads(line) for line in deixis(*command).lines]
    assert [result["translation"].split()[1] for result in found] == ["Spieler", "Spielerin"]
    assert found[1]["links"] == [{"words": "The  player", "span": [0, 11], "box": [0, 0, 1, 1], "label": "woman"}]
    assert [json.loads(line) for line in deixis(*command).lines] == found
    assert json.loads(deixis("audit", "-m", model, "-i", write(tmp_path / "b.jsonl", test), "--json").out)[
        "uses_context"
    ]
    lines[1]["regions"][0]["box"] = [0, 0, 640, 480]
    assert "line 2, region 1" in deixis("translate", "-m", model, "-i", write(tmp_path / "c.jsonl", lines), code=2).err


def test_bottom_up_features_are_regions(scenes, deixis, tmp_path):
    lines, random_ = list(map(grounded, records(scenes / "few.jsonl"))), np.random.default_rng(0)
    rows = [
        "\t".join(
            [
                scene["image"].split("/")[1][:-4],
                "9",
                "9",
                "2",
                *(base64.b64encode(random_.random((2, n), np.float32)).decode() for n in (4, 5)),
            ]
        )
        for scene in lines
    ]
    given = "-i", write(tmp_path / "a.jsonl", lines), "--features", write(tmp_path / "f.tsv", rows)
    deixis(
        "train",
        "scenes/text",
        *given,
        "--set",
        'model.fusions=[{kind="explicit"}]',
        "--set",
        "training.max_updates=5",
        "--out",
        tmp_path / "m",
    )
    seeing, blind = (deixis("score", "-m", tmp_path / "m", *given, *flags).out for flags in ([], ["--no-context"]))
    assert seeing != blind
    assert "--features" in deixis("translate", "-m", tmp_path / "m", *given[:2], code=2).err


def test_detr_finds_a_person_and_its_store_resumes_and_is_read(fetched, learnt, deixis, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(PORTRAIT, tmp_path / "in/a.jpg")
    Image.new("RGB", (64, 64), "white").save(tmp_path / "in/b.png")
    command = (
        "extract",
        tmp_path / "in",
        "--detector",
        fetched(FIXED_DETECTOR),
        "--precision",
        "float32",
        "-o",
        tmp_path / "s",
    )
    deixis(*command)
    whole = (tmp_path / "s/regions.jsonl").read_text()
    assert {"person", "tie"} <= {region["label"] for region in json.loads(whole.splitlines()[0])["regions"]}
    (tmp_path / "s/regions.jsonl").write_text(whole[:-9])
    deixis(*command, "--resume")
    assert (tmp_path / "s/regions.jsonl").read_text() == whole
    files = Files(
        source=write(tmp_path / "t", ["A tie."]), image_list=write(tmp_path / "l", ["a.jpg"]), regions=tmp_path / "s"
    )
    assert "person" in [region.label for region in read_examples(files)[0].get(REGIONS).regions]


def test_from_a_raw_picture_in_one_command(fetched, learnt, deixis, tmp_path):
    fetched(OPEN_DETECTOR)
    Image.new("RGB", (64, 64), "white").save(tmp_path / "blank.png")
    command = "translate", "-m", learnt("explicit concat"), "--json", "The woman wants the hat.", "--image"
    links = {link["label"]: link for link in json.loads(deixis(*command, PORTRAIT).out)["links"]}
    assert links["hat"]["words"] == "the hat" and links["hat"]["box"][3] < 0.5
    nothing = deixis(*command, tmp_path / "blank.png", "--labels", write(tmp_path / "labels", ["giraffe"]))
    assert "links" not in json.loads(nothing.out) and "text alone" in nothing.err


def test_a_badge_on_a_person_is_nobody_but_a_child_in_her_arms_is():
    woman, badge, child, far = (0.1, 0, 0.9, 1), (0.4, 0.1, 0.5, 0.2), (0.3, 0.4, 0.7, 0.8), (0.92, 0, 1, 0.1)
    detector = SimpleNamespace(_scores=lambda *_: np.full((4, 1), 0.5), _query_for=str)
    picture = EncodedPicture(None, np.array([woman, badge, child, far]))
    assert OpenDetector.most_prominent(detector, picture, "person", 4) == [woman, child, far]
