"""Seeded property tests: each format gives back what was written, and no file crashes a reader."""

import csv
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.readers import PROPERTY, pairs, read, table, tagged, workbook
from tmcli.data.labels.tag_schemes import SCHEMES, Span, spans_of, spans_to_tags
from tmcli.errors import InputError


def texts(**options):
    characters = st.characters(codec="utf-8", exclude_characters="\0\ufeff", **options)
    return st.text(characters, min_size=1).map(str.strip).filter(bool)


def rows_of(text):
    return st.lists(st.tuples(text, st.sampled_from(["a", "None", "007"])), min_size=1, max_size=8)


def as_objects(rows):
    return [{"id": at, "text": text, "label": label} for at, (text, label) in enumerate(rows)]


ANY_TEXT = {
    "commas.csv": table,
    "quoted.csv": lambda rows: table(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "lines.jsonl": lambda rows: "\n".join(
        json.dumps(r, ensure_ascii=False) for r in as_objects(rows)
    ),
    "array.json": lambda rows: json.dumps(as_objects(rows)),
    "pretty.json": lambda rows: "\ufeff" + json.dumps(as_objects(rows), indent=2),
}
ONE_LINE = {
    "tabs.tsv": lambda rows: table(rows, delimiter="\t"),
    "fasttext.txt": lambda rows: "".join(f"__label__{label} {text}\r\n" for text, label in rows),
    "sheet.xlsx": lambda rows: workbook(Sheet=[("text", "label"), *rows]),
}


@pytest.mark.parametrize("name", ANY_TEXT)
@PROPERTY
@given(rows=rows_of(texts()))
def test_any_text_is_read_back(write, name, rows):
    assert pairs(read(write(name, ANY_TEXT[name](rows)))) == rows


@pytest.mark.parametrize("name", ONE_LINE)
@settings(PROPERTY, max_examples=40)
@given(rows=rows_of(texts(exclude_categories=["Cc", "Cn"])))
def test_any_line_is_read_back(write, name, rows):
    assert pairs(read(write(name, ONE_LINE[name](rows)))) == rows


@settings(PROPERTY, max_examples=30)
@given(rows=rows_of(texts().filter(lambda text: "\r\n" not in text)))
def test_a_folder_for_each_class_is_read_back(write, tmp_path, rows):
    shutil.rmtree(tmp_path / "classes", ignore_errors=True)
    rows = [*rows, ("another", "z")]
    for number, (text, label) in enumerate(rows):
        write(f"classes/{label}/{number}.txt", text + "\n")
    assert pairs(read(tmp_path / "classes")) == sorted(rows, key=lambda row: row[1])


@st.composite
def sentences(draw):
    words, spans = [], []
    for label in draw(st.lists(st.sampled_from([None, "PER", "ORG"]), min_size=1, max_size=5)):
        more = draw(
            st.lists(
                st.sampled_from(["Ann", "O", "#tag", "#", "=", "é", "東", "🙂", "7"]),
                min_size=1,
                max_size=3,
            )
        )
        spans += [Span(label, len(words), len(words) + len(more))] * bool(label)
        words += more
    return tuple(words), spans


def conll(data, scheme, gap):
    return "\n\n".join(
        "# sent_id = 1\n"
        + "\n".join(
            map(gap.join, zip(words, spans_to_tags(spans, len(words), scheme), strict=True))
        )
        for words, spans in data
    )


def conllu(data, scheme):
    return "".join(
        "".join(
            f"{at}\t{word}\t_\t_\t_\t_\t0\t_\t_\tNE={tag}\n"
            for at, (word, tag) in enumerate(
                zip(words, spans_to_tags(spans, len(words), scheme), strict=True), 1
            )
        )
        + "\n"
        for words, spans in data
    )


def offsets(data, shape):
    lines = []
    for words, spans in data:
        found = [
            (len(" ".join([*words[:a], ""])), len(" ".join(words[:b])), name)
            for name, a, b in spans
        ]
        lines.append(json.dumps(shape(" ".join(words), found)))
    return "\n".join(lines)


def keyed(found, *keys):
    return [dict(zip(keys, span, strict=True)) for span in found]


TAGGED = {
    "spaces.conll": lambda data, scheme: conll(data, scheme, " "),
    "tabs.conll": lambda data, scheme: conll(data, scheme, "\t"),
    "a.conllu": conllu,
    "tokens.jsonl": lambda data, scheme: "\n".join(
        json.dumps({"tokens": words, "ner_tags": spans_to_tags(spans, len(words), scheme)})
        for words, spans in data
    ),
    "doccano.jsonl": lambda data, _: offsets(
        data, lambda text, found: {"text": text, "label": found, "Comments": []}
    ),
    "relations.jsonl": lambda data, _: offsets(
        data,
        lambda text, found: {
            "text": text,
            "entities": keyed(found, "start_offset", "end_offset", "label"),
            "relations": [],
        },
    ),
    "prodigy.jsonl": lambda data, _: offsets(
        data,
        lambda text, found: {
            "text": text,
            "tokens": [{"text": text, "start": 0}],
            "spans": keyed(found, "start", "end", "label"),
            "answer": "accept",
        },
    ),
    "spacy.jsonl": lambda data, _: offsets(data, lambda text, found: [text, {"entities": found}]),
}


@pytest.mark.parametrize("name", TAGGED)
@settings(PROPERTY, max_examples=50)
@given(data=st.lists(sentences(), max_size=4), scheme=st.sampled_from(list(SCHEMES)))
def test_any_annotation_gives_the_same_spans_in_every_format(write, name, data, scheme):
    data = [(("Ann", "left"), [Span("PER", 0, 1)]), *data]
    found = tagged(read(write(name, TAGGED[name](data, scheme))))
    assert [(words, spans_of(tags, strict=True)) for words, tags in found] == data


def read_or_refuse(path):
    try:
        examples = read(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert examples


PARTS = [
    *',;\t"\n\r {}[]:#',
    "text",
    "label",
    "O",
    "B-X",
    "1",
    "é",
    "-DOCSTART-",
    "__label__",
    "\t_" * 9,
]


@pytest.mark.parametrize(
    "ending", ["csv", "tsv", "conll", "conllu", "txt", "json", "parquet", "csv.gz"]
)
@PROPERTY
@given(parts=st.lists(st.sampled_from(PARTS)))
def test_any_file_gives_examples_or_a_message_that_names_it(write, ending, parts):
    read_or_refuse(write(f"f.{ending}", "".join(parts)))


KEYS = st.sampled_from(["text", "label", "tokens", "tags", "spans", "start", "end", "answer"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2, -1, 1.5, "", "a b", "O", "B-X", "reject"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(PROPERTY, max_examples=400)
@given(records=st.lists(st.dictionaries(KEYS, VALUES, max_size=3), min_size=1, max_size=3))
def test_any_records_give_examples_or_a_message(write, records):
    read_or_refuse(write("f.jsonl", "\n".join(json.dumps({"text": "a b"} | r) for r in records)))


WORKBOOK = workbook(Sheet=[("text", "label"), ("fine", "a")])


@PROPERTY
@given(at=st.integers(0, len(WORKBOOK) - 1), byte=st.binary(max_size=2))
def test_a_damaged_workbook_gives_examples_or_a_message(write, at, byte):
    read_or_refuse(write("f.xlsx", WORKBOOK[:at] + byte + WORKBOOK[at + 1 :]))
