"""Samples as people keep them: text, tables, conversations, folders of pictures and sound, and hub data sets."""

import csv
import gzip
import json
import os
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
from PIL import Image

from halfwise import HalfwiseError
from halfwise.data.samples import SampleReader
from halfwise.reading import process
from halfwise.reading.messages import DataOptions, Needs, Order
from halfwise.reading.spread import Spread

TEXT = Needs(("text", "target", "messages"))
CLASSES = Needs(("text", "label", "text_pair"), ("negative", "positive"))
PICTURES = Needs(("image", "label"), ("zebra", "ant"))
SOUND = Needs(("audio", "target"), sampling_rate=16000)
REVIEWS = [('They call it "great"; it is.', 1), ("Dull, café\nand all", 0), ("007", 1), ("NA", 0)]


def read(path, needs=TEXT, most=None, **options):
    """Returns the survey and the samples, as the reading process would send them."""
    order = Order(DataOptions(data=str(path), **options), needs, most)
    with mock.patch.dict(os.environ), ExitStack() as cleanup:
        _, survey, *samples = process._answers(order, lambda count: None, cleanup)
    return survey, samples


def labelled(path, **options):
    return [(sample.text, sample.label) for sample in read(path, CLASSES, **options)[1]]


def refusal(path, needs=TEXT, **options):
    with pytest.raises(HalfwiseError) as caught:
        read(path, needs, **options)
    return str(caught.value)


def table(name, rows, encoding="utf-8", **dialect):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with open(name, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return name


def json_lines(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def picture(name, grey=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (2, 3), grey).save(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_are_read_as_editors_save_them(encoding):
    content = "café\r\n\r\n  second \r\n".encode(encoding)
    Path("data[1].txt").write_bytes(content)
    Path("data.txt.gz").write_bytes(gzip.compress(content))
    for name in ("data[1].txt", "data.txt.gz"):
        assert [sample.text for sample in read(name)[1]] == ["café", "second"]


def test_text_in_a_legacy_encoding_is_refused_by_its_line():
    Path("data.txt").write_bytes("first\ncafé".encode("cp1252"))
    assert "line 2" in refusal("data.txt")


@pytest.mark.parametrize("seed", range(12))
def test_a_spreadsheets_file_gives_what_a_clean_one_does(seed):
    chance = random.Random(seed)
    spell = chance.choice([str, lambda y: f"{y}.0", lambda y: CLASSES.classes[y].upper(), lambda y: str(bool(y))])
    header = chance.choice([("text", "label"), ("Text", "LABEL"), (" Review ", "Sentiment")])
    rows = [header, *((text, spell(label)) for text, label in REVIEWS)]
    rows.insert(chance.randrange(1, len(rows) + 1), ("", ""))
    rows = [row[:: (-1) ** seed] + ("",) * (seed % 3) for row in rows]
    title = chance.choice([[], [("Reviews of March",), ()]])
    dialect = {"delimiter": chance.choice(",;\t"), "lineterminator": chance.choice(["\n", "\r\n"])}
    assert labelled(table("t.csv", title + rows, chance.choice(["utf-8", "utf-8-sig", "utf-16"]), **dialect)) == REVIEWS


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("text,kind\nfirst,a\n\nquestion,comment\nlast,b", ["first", "question", "last"]),
        ("Review\ntext,score\nfirst,1\nlast,2", ["first", "last"]),
        ("Exported,March\n\ntext,score\nfirst,1", ["first"]),
        ("text\nfirst\nquestion\nlast", ["first", "question", "last"]),
    ],
)
def test_a_sample_or_a_title_that_spells_a_columns_name_is_no_header(content, wanted):
    Path("t.csv").write_text(content)
    assert [sample.text for sample in read("t.csv")[1]] == wanted


def test_a_header_that_is_unknown_is_not_looked_for_among_the_samples():
    Path("t.csv").write_text("utterance\nbook a flight\nquestion\nbye")
    assert "'utterance'" in refusal("t.csv")
    Path("t.txt").write_text("first\nquestion\tanswer\nthird\nlast")
    assert read("t.txt")[0].count == 4


def test_a_folders_files_give_what_each_gives_alone_and_none_is_dropped_unnamed():
    for name in ("set/test-1.csv", "set/test-2.csv", "set/extra.csv"):
        table(name, [("text", "label"), *REVIEWS], delimiter=";")
    survey, samples = read("set", CLASSES)
    assert [(x.text, x.label) for x in samples] == 2 * REVIEWS and "extra.csv" in " ".join(survey.notes)
    for name in ("pictures/a.png", "pictures/test/b.png"):
        picture(name)
    assert read("pictures", PICTURES)[0].count == 2


def test_json_and_parquet_tables():
    import pyarrow.parquet

    rows = [{"id": i, "sentence": text, "label": label} for i, (text, label) in enumerate(REVIEWS)]
    Path("t.json").write_text(json.dumps(rows, indent=1))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "t.parquet")
    Path("nested.json").write_text(json.dumps({"data": rows}))
    for name in ("t.json", "nested.json", "t.parquet", json_lines("t.jsonl", rows)):
        assert labelled(name) == REVIEWS


def test_json_rows_may_differ_in_their_types_and_keys():
    rows = [{"text": "a/b é", "label": "positive"}, {"text": 42, "label": 0}]
    Path("t.json").write_text(json.dumps(rows))
    assert labelled("t.json") == labelled(json_lines("lines.json", rows)) == [("a/b é", 1), ("42", 0)]
    late = [{"text": "a" * 2000, "label": 1}] * 6000 + [{"text": 7, "label": "negative", "remark": []}]
    assert labelled(json_lines("t.jsonl", late), only_sample="6000") == [("7", 0)]


def test_what_is_unclear_or_damaged_is_named():
    table("t.csv", [("north", "south"), ("a", "1"), ("b", "maybe")])
    assert "'north', 'south'" in refusal("t.csv", CLASSES)
    assert "no column named 'east'" in refusal("t.csv", CLASSES, column="text=east")
    assert "row 3 has the unknown label 'maybe'" in refusal("t.csv", CLASSES, column="text=north\nlabel=south")
    assert "takes no label" in refusal("t.csv", TEXT, column="label=south")
    assert labelled("t.csv", column="text=North") == [("a", None), ("b", None)]
    assert "row 3 has no 'text'" in refusal(table("t.csv", [("text", "label"), ("a", 1), ("", 0)]), CLASSES)
    Path("t.csv").write_text("label,text\n1,fine\n0,cut, by a comma\n")
    assert "row 3 has more cells" in refusal("t.csv", CLASSES)
    Path("t.csv").write_text('text,label\n"open,1\nfine,0\n')
    assert "line 2 has a quotation mark" in refusal("t.csv", CLASSES)
    Path("t.jsonl").write_text('{"text": "a"}\n{"text": "b\n{"text": "c"}\n')
    assert "line 2" in refusal("t.jsonl")
    assert "holds no samples" in refusal(table("t.csv", [("text", "label")]), CLASSES)


def test_conversations_in_either_usual_form():
    wanted = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    shared = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
    json_lines("a.jsonl", [{"messages": wanted}])
    json_lines("b.jsonl", [{"conversations": shared}])
    table("c.csv", [("id", "Messages"), (1, json.dumps(wanted))])
    json_lines("d.jsonl", [{"prompt": wanted[:1], "completion": wanted[1:]}])
    for name in ("a.jsonl", "b.jsonl", "c.csv", "d.jsonl"):
        assert [sample.messages for sample in read(name)[1]] == [wanted]


def test_subfolders_are_the_models_classes_and_the_spread_has_each():
    for index in range(40):
        picture(f"data/{'Ant' if index < 38 else 'zebra'}/{index:02}.PNG", index)
    Path("data/notes.doc").touch()
    survey, samples = read("data", PICTURES, most=4)
    assert (survey.count, [sample.label for sample in samples]) == (40, [1, 1, 0, 0])
    assert all(sample.content[0] == sample.index for sample in samples)
    assert "notes.doc" in " ".join(survey.notes)
    picture("data/okapi/0.png")
    assert "unknown label 'okapi'" in refusal("data", PICTURES)
    Path("data/okapi/0.png").write_bytes(b"half a picture")
    assert "0.png cannot be read as a picture" in refusal("data", PICTURES, column="label=")


def test_pictures_of_16_bits_keep_their_greys():
    Image.new("I;16", (2, 2), 0x8080).save("scan.png")
    assert {*read("scan.png", PICTURES)[1][0].content} == {128}


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "PCM_24"), ("a.wav", "FLOAT"), ("a.flac", None), ("a.mp3", None)]
)
def test_sound_becomes_mono_at_the_models_rate(name, subtype):
    table("data/metadata.csv", [("File name", "Transcription"), (name, "a hum")], delimiter=";")
    tone = np.sin(2 * np.pi * 100 * np.arange(44100) / 44100)
    soundfile.write(f"data/{name}", np.stack([tone, 0 * tone], 1) * 0.8, 44100, subtype)
    [sample] = read("data", SOUND)[1]
    wanted = np.sin(2 * np.pi * 100 * np.arange(16000) / 16000) * 0.4
    assert np.abs(np.frombuffer(sample.content, np.float32) - wanted).mean() < 0.02 and sample.target == "a hum"
    Path(f"data/{name}").write_bytes(b"RIFF")
    assert f"{name} cannot be read as sound" in refusal("data", SOUND)


def test_a_data_set_laid_out_as_on_the_hub_gives_its_validation_split_and_its_class_names():
    import datasets

    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["Positive", "Negative"])
    )
    Path("set/data").mkdir(parents=True)
    for split, text in (("train", "seen"), ("validation", "unseen")):
        rows = datasets.Dataset.from_dict({"text": [text, "other"], "label": [0, 1]}, features)
        rows.to_parquet(f"set/data/{split}-00000-of-00001.parquet")
    assert labelled("set") == [("unseen", 1), ("other", 0)]
    assert labelled("set", split="train[:1]") == [("seen", 1)]
    assert "It has: train, validation" in refusal("set", CLASSES, split="test")


@pytest.mark.parametrize("seed", range(20))
def test_a_spread_is_repeatable_and_has_the_longest_sample_and_every_class(seed):
    chance = random.Random(seed)
    size, classes = chance.randint(6, 40), chance.randint(1, 5)
    rows = sorted((chance.randrange(classes), chance.random()) for _ in range(chance.randint(1, 500)))

    def spread():
        drawing = Spread(size)
        for index, row in enumerate(rows):
            drawing.add(index, *row)
        return drawing.chosen()

    chosen = spread()
    assert chosen == spread() == sorted({*chosen}) and len(chosen) == min(size, len(rows))
    assert max(rows[index][1] for index in chosen) == max(length for _, length in rows)
    assert Counter(rows[index][0] for index in chosen).keys() == {group for group, _ in rows}


def test_the_reading_process_ignores_the_working_directory_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setenv("HF_HOME", str(Path("shared").absolute()))
    Path("datasets.py").write_text("raise SystemExit")
    Path("data.txt").write_text("a line\n" * 50_000)
    with SampleReader(DataOptions(data="data.txt"), TEXT, None) as reader:
        assert reader.survey().count == 50_000 and next(iter(reader)).text == "a line"
    assert not Path("shared").exists() and not [*Path("cache").rglob("data.txt")]
