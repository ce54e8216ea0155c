"""These tests write labelled data as annotation tools export it, and read it back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.readers import PROPERTY, pairs, read, read_data, table, tagged
from tmcli.data.labels.tag_schemes import Span, spans_of, spans_to_tags
from tmcli.data.spans.char_spans import entities_of
from tmcli.errors import InputError

WORDS = ["Ann", "Oslo", "Müller", "left", "the", "NA", "None", "42", ",", ".", '"', "'", "#", "🙂"]
WORDS += ["北京", "O", "|", ";"]
# These give every file some ordinary sentences, as real data has.
OPENING = [
    (("Ann", "Lee", "left", "for", "Oslo", "."), [Span("PER", 0, 2), Span("LOC", 4, 5)]),
    (("🙂", "Bo", "stays", "here", "."), [Span("PER", 1, 2)]),
    (("It", "rains", "a", "lot", "today", "again", "."), []),
]


@st.composite
def sentence(draw):
    words, spans = [], []
    for _ in range(draw(st.integers(1, 4))):
        part = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3))
        if label := draw(st.sampled_from(["PER", "LOC", None, None])):
            part = [draw(st.sampled_from(WORDS[:3])) for _ in part]
            spans.append(Span(label, len(words), len(words) + len(part)))
        words += part
    return ("So", *words, "."), [Span(label, a + 1, b + 1) for label, a, b in spans]


SENTENCES = st.lists(sentence(), max_size=5).map(lambda drawn: [*OPENING * 3, *drawn])


def with_tags(data, scheme="IOB2"):
    return [(words, spans_to_tags(spans, len(words), scheme)) for words, spans in data]


def word_rows(data):
    return [
        (number, position, word, tag)
        for number, (words, tags) in enumerate(with_tags(data))
        for position, (word, tag) in enumerate(zip(words, tags, strict=True))
    ]


def blocks(data, line, scheme="IOB2", opening=""):
    return "\n".join(
        opening
        + "".join(
            line.format(number=number, word=word, tag=tag) + "\n"
            for number, (word, tag) in enumerate(zip(words, tags, strict=True), 1)
        )
        for words, tags in with_tags(data, scheme)
    )


def blank_rows(data):
    rows = [row for words, tags in with_tags(data) for row in [*zip(words, tags, strict=True), ()]]
    return table([row or ("", "") for row in rows])


WORD_LAYOUTS = {
    "kaggle.csv": lambda data: table(
        [("" if at else f"Sentence: {n}", word, "NN", tag) for n, at, word, tag in word_rows(data)],
        ("Sentence #", "Word", "POS", "Tag"),
    ),
    "simpletransformers.csv": lambda data: table(
        [(n, word, tag) for n, _, word, tag in word_rows(data)], ("sentence_id", "words", "labels")
    ),
    "pandas-index.csv": lambda data: table(
        [(row, n, word, tag) for row, (n, _, word, tag) in enumerate(word_rows(data))],
        ("", "satz", "wort", "marke"),
    ),
    "no-header.tsv": lambda data: table(
        [(n, word, tag) for n, _, word, tag in word_rows(data)], None, delimiter="\t"
    ),
    "word-numbers.csv": lambda data: table(
        [(at, word, tag) for _, at, word, tag in word_rows(data)], ("n", "token", "ner")
    ),
    "blank-for-outside.csv": lambda data: table(
        [(n, word, tag if tag != "O" else "") for n, _, word, tag in word_rows(data)],
        ("sentence", "word", "tag"),
    ),
    "rows.jsonl": lambda data: "\n".join(
        json.dumps({"sentence_id": n, "words": word, "labels": tag})
        for n, _, word, tag in word_rows(data)
    ),
    "blank-rows.csv": blank_rows,
    "pandas-lists.csv": lambda data: table(
        [(list(words), tags) for words, tags in with_tags(data)], ("tokens", "ner_tags")
    ),
    "ludwig.csv": lambda data: table(
        [(" ".join(words), " ".join(tags)) for words, tags in with_tags(data)], ("utterance", "tag")
    ),
    "commas.tsv": lambda data: table(
        [(" ".join(words), ",".join(tags)) for words, tags in with_tags(data)],
        ("sentence", "word_labels"),
        delimiter="\t",
    ),
    "conll.csv": lambda data: blocks(data, "{word}\t{tag}"),
    "header.txt": lambda data: "word tag\n" + blocks(data, "{word} {tag}"),
    "tag-first.bio": lambda data: blocks(data, "{tag}\t{word}"),
    "tag-first.txt": lambda data: blocks(data, "{tag} {word}"),
    "a.bmes": lambda data: blocks(data, "{word} {tag}", "BMES"),
    "germeval.tsv": lambda data: blocks(
        data, "{number}\t{word}\t{tag}\tO", opening="#\tsome page\t[2020-01-01]\n"
    ),
    "spacy.iob": lambda data: "\n".join(
        " ".join(map("|".join, zip(*row, strict=True))) for row in with_tags(data)
    ),
    "spacy-pos.iob": lambda data: "\n".join(
        " ".join(map("|NN|".join, zip(*row, strict=True))) for row in with_tags(data)
    ),
}


@pytest.mark.parametrize("name", WORD_LAYOUTS)
@settings(PROPERTY, max_examples=25)
@given(data=SENTENCES)
def test_tagged_words_are_read_back_from_every_layout(write, name, data):
    found = tagged(read(write(name, WORD_LAYOUTS[name](data))))
    assert [(words, spans_of(tags, strict=True)) for words, tags in found] == data


def with_offsets(data, length=len):
    """Return each text with its spans as (start, end, label, text), counted by `length`."""
    return [
        (
            " ".join(words),
            [
                (
                    length(" ".join([*words[:a], ""])),
                    length(" ".join(words[:b])),
                    label,
                    " ".join(words[a:b]),
                )
                for label, a, b in spans
            ],
        )
        for words, spans in data
    ]


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def records(rows, shape, key="entities"):
    return "\n".join(
        json.dumps({"text": text, key: [shape(*span) for span in spans]}) for text, spans in rows
    )


def studio_span(start, end, label, text):
    return {"start": start, "end": end, "text": text, "labels": [label]}


def annotation(values, user=1, control="label", **extra):
    result = [{"from_name": control, "to_name": "text", "value": value} for value in values]
    return {"completed_by": user, "result": result, **extra}


def task(text, *annotations, **extra):
    numbered = [{"id": number} | one for number, one in enumerate(annotations)]
    return {"id": 1, "data": {"text": text}, "annotations": numbered, **extra}


def studio_rows(answers):
    """Return JSON-MIN records, which leave out a control that has no answer."""
    return [
        {"text": text, "id": n, "annotator": 1, "annotation_id": n, "lead_time": 2.5}
        | ({"answer": answer} if answer else {})
        for n, (text, answer) in enumerate(answers)
    ]


def studio_csv(rows):
    names = sorted({name for row in rows for name in row})
    cells = [[row.get(name, "") for name in names] for row in rows]
    return table(
        [[json.dumps(c) if isinstance(c, list | dict) else c for c in row] for row in cells], names
    )


def studio_spans(rows):
    return [(text, [studio_span(*span) for span in spans]) for text, spans in rows]


SPAN_LAYOUTS = {
    "studio.json": lambda rows: json.dumps(
        [task(text, annotation(spans)) for text, spans in studio_spans(rows)]
    ),
    "studio-min.json": lambda rows: json.dumps(studio_rows(studio_spans(rows))),
    "studio.csv": lambda rows: studio_csv(studio_rows(studio_spans(rows))),
    "lists.jsonl": lambda rows: records(rows, lambda *span: span[:3], "label"),
    "label-first.jsonl": lambda rows: records(rows, lambda a, b, label, _: [label, a, b]),
    "spacy-ents.jsonl": lambda rows: records(rows, lambda a, b, label, text: [text, a, b, label]),
    "floats.jsonl": lambda rows: records(rows, lambda a, b, label, _: [float(a), float(b), label]),
    "pair.jsonl": lambda rows: records(
        rows, lambda a, b, label, text: {"name": text, "span": [a, b], "type": label}
    ),
    "length.jsonl": lambda rows: records(
        rows, lambda a, b, label, _: {"offset": a, "length": b - a, "category": label}
    ),
    "camel.jsonl": lambda rows: records(
        rows, lambda a, b, label, _: {"BeginOffset": a, "EndOffset": b, "Type": label}
    ),
    "old-doccano.jsonl": lambda rows: records(
        rows,
        lambda a, b, label, _: {"start_offset": a, "end_offset": b, "label": label, "user": 1},
        "annotations",
    ),
    "tuples.csv": lambda rows: table(
        [(text, {"entities": [span[:3] for span in spans]}) for text, spans in rows],
        ("text", "annotation"),
    ),
    "cells.csv": lambda rows: table(
        [(text, json.dumps([span[:3] for span in spans])) for text, spans in rows],
        ("text", "entities"),
    ),
}


def entities(examples):
    return [
        (
            one.raw_text,
            [
                (start, end, label, one.raw_text[start:end])
                for label, start, end in entities_of(one)
            ],
        )
        for one in examples
    ]


@pytest.mark.parametrize("length", [len, utf16_length])
@pytest.mark.parametrize("name", SPAN_LAYOUTS)
@settings(PROPERTY, max_examples=15)
@given(data=SENTENCES)
def test_spans_are_read_back_from_every_layout_in_either_unit(write, name, length, data):
    path = write(name, SPAN_LAYOUTS[name](with_offsets(data, length)))
    assert entities(read(path)) == with_offsets(data)


@settings(PROPERTY, max_examples=25)
@given(data=SENTENCES, mark=st.sampled_from(["", "\ufeff"]))
def test_spans_are_read_back_from_brat(tmp_path_factory, data, mark):
    folder = tmp_path_factory.mktemp("brat")
    for number, (text, spans) in enumerate(with_offsets(data)):
        lines = [
            f"T{n}\t{label} {a + len(mark)} {b + len(mark)}\t{quoted}\n"
            for n, (a, b, label, quoted) in enumerate(spans, 1)
        ]
        (folder / f"{number:02}.txt").write_text(mark + text, "utf-8")
        (folder / f"{number:02}.ann").write_text(
            "".join(lines) + "#1\tAnnotatorNotes T1\tok\n", "utf-8"
        )
    assert entities(read(folder)) == with_offsets(data)


def rasa_yaml(rows, markup):
    lines = ['version: "3.1"', "nlu:", "- synonym: x", "  examples: |", "    - not an example"]
    for number, (text, spans) in enumerate(rows):
        for start, end, label, quoted in reversed(spans):
            text = text[:start] + markup.replace("TEXT", quoted).replace("TYPE", label) + text[end:]
        lines += [f"- intent: {['no', 'yes'][number % 2]}", "  examples: |", f"    - {text}"]
    return "\n".join(lines)


def rasa_json(rows):
    examples = [
        {
            "text": text,
            "intent": ["no", "yes"][number % 2],
            "entities": [
                {"start": a, "end": b, "entity": label, "value": "synonym"}
                for a, b, label, _ in spans
            ],
        }
        for number, (text, spans) in enumerate(rows)
    ]
    return json.dumps({"rasa_nlu_data": {"common_examples": examples, "entity_synonyms": []}})


@pytest.mark.parametrize(
    "markup",
    [
        None,
        "[TEXT](TYPE)",
        "[TEXT](TYPE:x)",
        '[TEXT]{"entity": "TYPE"}',
        '[TEXT][{"entity": "TYPE"}]',
    ],
)
@settings(PROPERTY, max_examples=15)
@given(data=SENTENCES)
def test_intents_and_entities_are_read_back_from_rasa(write, markup, data):
    rows = with_offsets(data)
    path = (
        write("nlu.yml", rasa_yaml(rows, markup)) if markup else write("nlu.json", rasa_json(rows))
    )
    assert pairs(read(path)) == [(text, ["no", "yes"][n % 2]) for n, (text, _) in enumerate(rows)]
    assert entities(read(path, task="tagging")) == rows


LABELS = ["billing", "fault, minor", "C#"]
LABEL_SETS = st.lists(st.sets(st.sampled_from(LABELS), min_size=1).map(sorted), max_size=6).map(
    lambda drawn: [
        (f'Text "{n}", with; marks', labels)
        for n, labels in enumerate([sorted(LABELS), ["C#"], *drawn])
    ]
)


def choices(rows):
    return [(text, {"choices": labels} if len(labels) > 1 else labels[0]) for text, labels in rows]


LABEL_SET_LAYOUTS = {
    "studio.json": lambda rows: json.dumps(
        [task(text, annotation([{"choices": labels}])) for text, labels in rows]
    ),
    "studio-min.json": lambda rows: json.dumps(studio_rows(choices(rows))),
    "studio.csv": lambda rows: studio_csv(studio_rows(choices(rows))),
    "doccano.csv": lambda rows: table(
        [(n, text, "#".join(labels), "[]") for n, (text, labels) in enumerate(rows)],
        ("id", "text", "label", "Comments"),
    ),
    "jira.csv": lambda rows: table(
        [(text, *[*labels, "", ""][:3]) for text, labels in rows],
        ("Summary", "Labels", "Labels", "Labels"),
    ),
}


@pytest.mark.parametrize("name", LABEL_SET_LAYOUTS)
@settings(PROPERTY, max_examples=20)
@given(rows=LABEL_SETS)
def test_label_sets_are_read_back_from_every_layout(write, name, rows):
    examples = read(write(name, LABEL_SET_LAYOUTS[name](rows)))
    assert [(example.text, list(example.labels)) for example in examples] == rows


@settings(PROPERTY, max_examples=20)
@given(answers=st.lists(st.sampled_from(["accept", "reject", "ignore"]), max_size=8))
def test_a_rejection_in_prodigy_is_the_other_class(write, answers):
    answers = ["accept", "reject", *answers]
    rows = [
        {"text": f"t {n}", "body": f"b {n}", "label": "SPAM", "answer": a}
        for n, a in enumerate(answers)
    ]
    classes = {"accept": "SPAM", "reject": "not SPAM"}
    expected = [(f"t {n}", classes[a]) for n, a in enumerate(answers) if a in classes]
    assert pairs(read(write("a.jsonl", "\n".join(map(json.dumps, rows))))) == expected


@settings(PROPERTY, max_examples=20)
@given(
    sizes=st.tuples(*[st.integers(2, 5)] * 3),
    as_lists=st.booleans(),
    indent=st.sampled_from([None, 1]),
)
def test_splits_are_read_back_from_one_json_file(write, sizes, as_lists, indent):
    parts = {
        name: [(f"a {name} text {n}", "ab"[n % 2]) for n in range(size)]
        for name, size in zip(["train", "val", "test"], sizes, strict=True)
    }
    document = {
        name: rows if as_lists else [{"text": text, "label": label} for text, label in rows]
        for name, rows in (parts | {"oos_test": [("other text", "oos")]}).items()
    }
    dataset = read_data(write("a.json", json.dumps(document, indent=indent)))
    assert [pairs(split.examples) for split in dataset.splits.values()] == list(parts.values())


def votes(*labels):
    return [annotation([{"choices": [label]}], user) for user, label in enumerate(labels, 1)]


def test_only_submitted_annotations_are_labels_and_several_are_settled(write, caplog):
    guess = [{"result": [{"from_name": "label", "value": {"choices": ["guess"]}}]}]
    tasks = [
        task("the majority", *votes("a", "a", "b")),
        task("a tie", *votes("a", "b")),
        task("the truth", annotation([{"choices": ["b"]}], 9, ground_truth=True), *votes("a", "a")),
        task("cancelled", annotation([{"choices": ["a"]}], was_cancelled=True)),
        task("predicted", predictions=guess, drafts=guess),
        task("changed mind", *[annotation([{"choices": [label]}]) for label in "aab"]),
    ]
    for one in tasks:
        one["data"]["label"] = "imported"
    with caplog.at_level("INFO", "tmcli"):
        found = pairs(read(write("a.json", json.dumps(tasks))))
    assert found == [
        ("the majority", "a"),
        ("a tie", "b"),
        ("the truth", "b"),
        ("changed mind", "b"),
    ]
    assert "3 of them differ" in caplog.text
    assert "2 of 6 texts have no annotation" in caplog.text


def test_an_unannotated_task_is_not_a_text_without_entities(write):
    tasks = [
        task("Ann left", annotation([studio_span(0, 3, "PER", "Ann")])),
        task("It rains", annotation([])),
        task("Bo left"),
    ]
    assert [one.raw_text for one in read(write("a.json", json.dumps(tasks)))] == [
        "Ann left",
        "It rains",
    ]


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_agree_reads_the_annotators_of_one_export(cli, write, name):
    given = {f"text number {n}": labels for n, labels in enumerate(["aa", "ab", "bb", "bb"])}
    content = json.dumps([task(text, *votes(*labels)) for text, labels in given.items()])
    if name == "a.csv":
        content = studio_csv(
            [
                {
                    "id": n,
                    "text": text,
                    "annotator": user,
                    "annotation_id": 2 * n + user,
                    "topic": label,
                }
                for n, (text, labels) in enumerate(given.items())
                for user, label in enumerate(labels, 1)
            ]
        )
    result = cli("agree", write(name, content), "--json").json
    assert result["annotators"] == ["annotator 1", "annotator 2"]
    # The annotators agree on 3 of 4, and would by chance on 2 of 4.
    assert (result["n"], result["observed"], result["kappa"]) == (4, 0.75, 0.5)


def test_a_span_after_a_windows_line_end_is_found_by_its_quote(write):
    tasks = [task("Hi\r\nAnn\r\nLee left", annotation([studio_span(3, 10, "PER", "Ann\\nLee")]))]
    assert entities(read(write("a.json", json.dumps(tasks))))[0][1] == [
        (4, 12, "PER", "Ann\r\nLee")
    ]


def test_brat_keeps_outer_entities_and_leaves_out_unannotated_texts(write, tmp_path):
    write("train/a.txt", "The Bank of\nOslo and Bergen")
    write(
        "train/a.ann",
        "T1\tORG 4 11;12 16\tBank of Oslo\nT2\tLOC 12 16\tOslo\nR1\tIn Arg1:T1 Arg2:T2\n",
    )
    write("train/b.txt", "Nobody saw Ann")
    write("test/c.txt", "Oslo")
    write("test/c.ann", "T1\tLOC 0 4\tOslo\n")
    splits = read_data(tmp_path).splits
    assert [spans for _, spans in entities(splits["train"].examples)] == [
        [(4, 16, "ORG", "Bank of\nOslo")]
    ]
    assert len(splits["test"]) == 1


def chinese(unit, known):
    rows = [{"text": "🙂昨天林小雨去了青河镇看朋友", "label": [[3 + unit, 6 + unit, "PER"]]}]
    rows.append({"text": "今天林小雨回家" if known else "今天王大明回家", "label": [[2, 5, "PER"]]})
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(("shift", "unit"), [(0, "characters"), (1, "utf-16")])
def test_without_spaces_the_other_rows_or_the_option_settle_the_unit(write, shift, unit):
    expected = [(3, 6, "PER", "林小雨")]
    assert entities(read(write("a.jsonl", chinese(shift, known=True))))[0][1] == expected
    doubtful = write("b.jsonl", chinese(shift, known=False))
    with pytest.raises(InputError, match=r"line 1: .*林小雨.*--offset-unit"):
        read(doubtful)
    assert entities(read(doubtful, offset_unit=unit))[0][1] == expected


def test_a_file_that_mixes_the_units_stops(write):
    rows = [
        {"text": "🙂 Anna left", "label": [[start, start + 4, "PER"]]} for start in (2, 3, 2, 3)
    ]
    with pytest.raises(InputError, match="--offset-unit"):
        read(write("a.jsonl", "\n".join(map(json.dumps, rows))))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tsv", "#FORMAT=WebAnno TSV 3.3\n\n1-1\t0-3\tAnn\tPER\n", "WebAnno TSV.*CoNLL"),
        ("a.json", '[{"paragraphs": [{"sentences": []}]}]', "spaCy 2.*tokens"),
        ("a.json", '{"content": "A", "annotation": [{"points": []}]}\n' * 2, "Dataturks.*Add 1"),
        ("a.spacy", "x", "DocBin.*to_json"),
        ("a.md", "## intent:greet\n- hi\n", "Rasa.*YAML"),
        ("a.arff", "% note\n@relation texts\n", "ARFF.*CSV"),
        ("a.ann", "T1\tPER 0 3\tAnn\n", "Give its folder"),
        ("a.yml", "nlu:\n- intent: &a x\n  examples: *a\n", "line 3: YAML aliases"),
        ("a.yml", "nlu: " + "[" * 300, "deep nesting"),
        ("a.yml", "nlu:\n- intent: a\n examples: b\n", "line 3: bad YAML"),
    ],
)
def test_what_is_not_read_is_named(write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(name, content))


def test_a_yaml_tag_runs_no_code(write, tmp_path):
    made = tmp_path / "made"
    content = f"nlu:\n- intent: a\n  examples: [hi]\nx: !!python/object/apply:os.mkdir ['{made}']\n"
    assert pairs(read(write("a.yml", content))) == [("hi", "a")]
    assert not made.exists()


def test_tasks_of_joined_exports_stay_apart_although_their_ids_clash(write):
    expected = [(f"今天天气很好{n}", "好坏"[n // 4]) for n in range(8)]
    rows = [row | {"id": row["id"] % 4} for row in studio_rows(expected)]
    assert pairs(read(write("a.csv", studio_csv(rows)))) == expected


def test_only_an_accepted_row_of_prodigy_is_labelled(write):
    answers = ["accept", "reject", "ignore", None]
    rows = [{"text": f"Ann {a}", "spans": [[0, 3, "PER"]], "answer": a} for a in answers]
    assert [one.raw_text for one in read(write("a.json", json.dumps(rows)))] == ["Ann accept"]


def test_several_annotators_in_prodigy_vote_and_can_be_compared(cli, write):
    rows = [
        {"text": text, "accept": [label], "answer": "accept", "_annotator_id": f"user{user}"}
        for text, labels in {"one text": "aab", "two texts": "bbb"}.items()
        for user, label in enumerate(labels)
    ]
    path = write("a.json", json.dumps(rows))
    assert pairs(read(path)) == [("one text", "a"), ("two texts", "b")]
    assert len(cli("agree", path, "--json").json["differences"]) == 1
