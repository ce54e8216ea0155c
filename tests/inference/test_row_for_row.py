"""`predict` gives one answer for each row, from the column that the model was trained on."""

import csv
import io
import json
import random
from itertools import cycle

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import tmcli
from tests.helpers.model_kinds import MODELS
from tests.helpers.readers import read, table, workbook
from tmcli.errors import InputError

BASELINES = {
    "news": "svm",
    "ner": "crf",
    "reviews": "svm",
    "pairs": "svm",
    "questions": "overlap",
    "translation": "copy",
}
ANSWER_KEYS = {
    "classification": "label",
    "tagging": "tags",
    "multi-label": "labels",
    "pairs": "label",
    "questions": "answer",
    "text-to-text": "output",
}
INPUT_KEYS = {"pairs": ("text", "text_pair"), "questions": ("question", "context")}
WORDS = ["the", "team", "won", "Norway", "shares", "fell", "NA", "7", "it's", "a,b", '"so"', "é"]


def as_objects(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


def as_parquet(header, rows):
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(as_objects(header, rows)), buffer)
    return buffer.getvalue()


INPUT_FORMATS = {
    "csv": lambda header, rows: table(rows, header),
    "tsv": lambda header, rows: table(rows, header, delimiter="\t"),
    "xlsx": lambda header, rows: workbook(Sheet=[header, *rows]),
    "jsonl": lambda header, rows: "\n".join(map(json.dumps, as_objects(header, rows))),
    "json": lambda header, rows: json.dumps(as_objects(header, rows)),
    "parquet": as_parquet,
    "txt": lambda header, rows: "".join("\t".join(row[1:]) + "\n" for row in rows),
}


def invented_rows(seed, texts_in_a_row):
    """Rows with an id and texts. One lacks a text, and another is wholly empty."""
    draw = random.Random(seed)

    def text(number):
        return " ".join(["Row", *draw.choices(WORDS, k=draw.randint(4, 9)), f"{number}."])

    rows = [[f"r{n}", *(text(n) for _ in range(texts_in_a_row))] for n in range(7)]
    no_text, empty = draw.sample(range(6), 2)
    rows[no_text][-1] = ""
    rows[empty] = [""] * len(rows[empty])
    return rows


def rows_written(path):
    """The rows of a table after its header, with an empty text for each empty cell."""
    if path.suffix == ".xlsx":
        rows = [[*row] for row in openpyxl.load_workbook(path).active.values]
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [*csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t")]
    return [
        {name: "" if cell is None else cell for name, cell in zip(rows[0], row, strict=True)}
        for row in rows[1:]
    ]


def check_output(path, model, rows, keys):
    """Assert that the file has what the model answers to each row alone, in order."""
    key, texts = ANSWER_KEYS[model.task], [row[1:] for row in rows]
    alone = [model.predict([own if len(keys) > 1 else own[0]])[0] for own in texts]
    assert [record[key] is not None for record in alone] == [all(own) for own in texts]
    if path.suffix == ".conll":
        sentences, words = [], []
        for line in path.read_text(encoding="utf-8").split("\n")[:-1]:
            if line:
                words.append(tuple(line.split("\t")))
            else:
                sentences.append(words)
                words = []
        assert sentences == [[*zip(r["tokens"], r["tags"] or [], strict=True)] for r in alone]
    elif path.suffix in (".json", ".jsonl"):
        content = path.read_text(encoding="utf-8")
        records = (
            json.loads(content)
            if path.suffix == ".json"
            else [*map(json.loads, content.splitlines())]
        )
        assert [[record[name] for name in keys] for record in records] == texts
        assert [record[key] for record in records] == [record[key] for record in alone]
    else:
        written = rows_written(path)
        own = [name for name in written[0] if name != "id"][: len(keys)]
        assert [[row[name] for name in own] for row in written] == texts
        for row, record in zip(written, alone, strict=True):
            if record[key] is None:
                assert not any(row[name] for name in row if name.startswith("predicted_"))
            elif isinstance(record[key], str):
                assert row[f"predicted_{key}"].lstrip("'") == record[key].lstrip("'")


@pytest.mark.parametrize(("method", "data"), MODELS)
def test_every_input_row_has_exactly_one_output_row(cli, trained, write, tmp_path, method, data):
    folder = trained(method, data)
    model = tmcli.load(folder)
    keys = INPUT_KEYS.get(model.task, ("text",))
    stored = json.loads((folder / "run.json").read_text())["settings"]
    header = ["id", *keys]
    if model.task != "tagging":
        header = ["id", *stored["text_column"], *filter(None, [stored["pair_column"]])]
    outputs = ["jsonl", "json", "csv", "tsv", "xlsx"]
    if model.task == "tagging":
        outputs.append("conll")
    draw = random.Random(f"{method} {data}")
    combinations = [*zip(INPUT_FORMATS, cycle(draw.sample(outputs, len(outputs))))]
    # Formats do not depend on the method, so only each task's quickest tries them all.
    if method != BASELINES[data]:
        combinations = draw.sample(combinations, 2)
    for source, target in combinations:
        rows = invented_rows(draw.random(), len(keys))
        path = write(f"in.{source}", INPUT_FORMATS[source](header, rows))
        cli("predict", folder, path, "-o", tmp_path / f"out.{target}")
        check_output(tmp_path / f"out.{target}", model, rows, keys)


SENTENCES = [
    "the striker scored twice before half time",
    "shares fell sharply after the profit warning",
    "a new chip makes phones much faster",
    "talks on the border ended with no deal",
]


def predicted_texts(cli, trained, path, *options):
    return [one["text"] for one in cli("predict", trained("svm", "news"), path, *options).records]


@pytest.mark.parametrize(
    "ids",
    [
        ["T0", "T1", "T2", "T3"],
        ["7", "9", "10", "15"],
        ["2024-05-01 10:00", "2024-05-02 11:30", "2024-05-02 12:00", "2024-06-01 09:15"],
        ["Ann Lee", "Bo Ek", "Cy Orr", "Di Wu"],
    ],
)
def test_a_first_row_is_a_header_only_if_it_is_unlike_the_others(cli, trained, write, ids):
    rows = [*zip(ids, SENTENCES, strict=True)]
    for header in (None, ("Origin", "What they wrote")):
        path = write("in.csv", table(rows, header))
        column = ["--text-column", 2] if " L" in ids[0] else []
        assert predicted_texts(cli, trained, path, *column) == SENTENCES


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("text", True),
        ("complaint_text", True),
        ("the parcel came three days late", False),
        ("Too late!", False),
        ("包裹晚到了三天而且盒子是坏的", False),
    ],
)
def test_an_ordinary_single_column_needs_no_option(cli, trained, write, first, is_header):
    path = write("in.csv", "\n".join([first, *SENTENCES]))
    assert predicted_texts(cli, trained, path) == (SENTENCES if is_header else [first, *SENTENCES])


@pytest.mark.parametrize("first", ["Customer feedback", "How could we serve you better?", "投诉"])
@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_a_doubtful_header_stops_it_until_an_option_settles_it(cli, trained, write, first, ending):
    path = write(f"in.{ending}", INPUT_FORMATS[ending]([first], [[text] for text in SENTENCES]))
    told = cli("predict", trained("svm", "news"), path, status=2).err
    assert all(part in told for part in (first, "--header", "--no-header"))
    assert predicted_texts(cli, trained, path, "--header") == SENTENCES
    assert predicted_texts(cli, trained, path, "--no-header") == [first, *SENTENCES]


@pytest.mark.parametrize(
    ("first", "others"),
    [
        (("Ann", "Too slow"), ["Bo", "Cy", "Di", "Ed"]),
        (("xkqPw", "the parcel came three days late"), ["a7Bc1", "Zz9kq", "p0Lmn", "Q2rst"]),
    ],
)
def test_a_first_row_that_is_only_a_little_odd_is_never_dropped(cli, trained, write, first, others):
    path = write("in.csv", table(zip(others, SENTENCES, strict=True), first))
    assert "--no-header" in cli("predict", trained("svm", "news"), path, status=2).err


def test_a_surveys_long_question_is_a_header(write):
    question = "Please tell us in your own words what went wrong during your last order"
    rows = [(f"2024-05-{n + 1:02} 10:00", f"{SENTENCES[0]} {n}", "ab"[n % 2]) for n in range(20)]
    assert len(read(write("a.csv", table(rows, ("Timestamp", question, "Which team?"))))) == 20


def test_training_stops_on_a_doubtful_header_too(write):
    path = write("a.csv", "Hello there,greet\nGood bye,part\nSee you,part\n")
    with pytest.raises(InputError, match=r"line 1.*--no-header"):
        read(path)
    columns = {"text_column": ("1",), "label_column": "2"}
    assert [len(read(path, header=header, **columns)) for header in (True, False)] == [2, 3]


def test_quotes_join_the_lines_of_one_column_only_when_asked(cli, trained, write):
    lines = ['"Late again', "the parcel was late", 'refund me please"', "screen is broken"]
    joined = ["Late again\nthe parcel was late\nrefund me please", "screen is broken"]
    assert predicted_texts(cli, trained, write("a.tsv", "\n".join(lines))) == lines
    path = write("b.tsv", "\n".join(["text", *lines]))
    assert "line 2: a quote" in cli("predict", trained("svm", "news"), path, status=2).err
    assert predicted_texts(cli, trained, path, "--quote-char", "none") == lines
    assert predicted_texts(cli, trained, path, "--quote-char", '"') == joined


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("id,text\n,\n1,one\n\n3,\n4,two\n,\n\n", ["", "one", "", "", "two", ""]),
        ("id,text\n1,one\nid,text\n2,two\n", ["one", "", "two"]),
        ("text\none\ntext\n", ["one", "text"]),
    ],
)
def test_no_row_shifts_the_others(cli, trained, write, content, texts):
    path = write("in.csv", content)
    records = cli("predict", trained("svm", "news"), path, "--min-score", 0, "--top-k", 2).records
    assert [record["text"] for record in records] == texts
    empty = {"text": "", "label": None, "score": None, "top": None}
    assert [record.items() >= empty.items() for record in records] == [not text for text in texts]


def test_no_rows_make_an_empty_json_array(cli, trained, write, tmp_path):
    cli("predict", trained("svm", "news"), write("in.txt", ""), "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == []


@pytest.fixture(scope="module")
def on_complaints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("complaints")
    rows = [(f"{text} case {n}", text.split()[1]) for text in SENTENCES for n in range(10)]
    (folder / "data.csv").write_text(table(rows, ("complaint", "label")))
    tmcli.baseline(folder / "data.csv", folder / "run")
    return folder / "run"


def with_notes(header):
    return table([(text, f"call back on day {n}") for n, text in enumerate(SENTENCES)], header)


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_it_stops_if_several_columns_could_be_the_trained_one(cli, on_complaints, write, command):
    path = write("in.csv", with_notes(("complaint_text", "comment")))
    told = " ".join(cli(command, on_complaints, path, status=2).err.split())
    assert "lacks the column complaint " in told
    assert "complaint_text, comment" in told
    named = cli(command, on_complaints, path, "--text-column", "complaint_text", "--json").out
    assert SENTENCES[0] in named


@pytest.mark.parametrize(
    "content",
    [
        with_notes(("Complaint", "text")),
        table(enumerate(SENTENCES), ("id", "message")),
        table([(text, "By mail") for text in SENTENCES[:2]], ("said", "via"))
        + table([(text, "By phone") for text in SENTENCES[2:]], None),
    ],
)
def test_the_trained_column_or_its_only_stand_in_is_read(cli, on_complaints, write, content):
    records = cli("predict", on_complaints, write("in.csv", content)).records
    assert [record["label"] for record in records] == [text.split()[1] for text in SENTENCES]


def test_a_column_given_by_position_is_found_by_its_name(cli, write, tmp_path):
    rows = [(n, f"{text} {n}", text.split()[1]) for text in SENTENCES for n in range(10)]
    data = write("data.csv", table(rows, ("id", "complaint", "label")))
    cli("baseline", data, "--text-column", 2, "-o", tmp_path / "run")
    path = write("in.csv", with_notes(("complaint", "comment")))
    assert [one["text"] for one in cli("predict", tmp_path / "run", path).records] == SENTENCES


def test_half_of_a_joined_text_is_not_read_for_the_whole(cli, write, tmp_path):
    rows = [(f"case {n}", text, text.split()[1]) for text in SENTENCES for n in range(10)]
    data = write("data.csv", table(rows, ("title", "body", "label")))
    cli("baseline", data, "--text-column", "title", "--text-column", "body", "-o", tmp_path / "r")
    path = write("in.csv", table(enumerate(SENTENCES), ("id", "title")))
    assert "lacks the column body" in cli("predict", tmp_path / "r", path, status=2).err


@pytest.mark.parametrize("data", [data for data in BASELINES if data != "ner"])
@pytest.mark.parametrize("ending", ["jsonl", "json", "csv"])
def test_empty_rows_change_no_score(cli, trained, samples, write, tmp_path, data, ending):
    folder, scores = trained(BASELINES[data], data), []
    # A table of the test split, with its gold answers in a form that a spreadsheet can hold.
    test = next((samples / data).glob("test.*"))
    cli("predict", folder, test, "-o", tmp_path / "whole.csv")
    rows = [
        {name: cell for name, cell in row.items() if not name.startswith("predicted_")}
        for row in rows_written(tmp_path / "whole.csv")
    ]
    header, rows = [*rows[0]], [[*row.values()] for row in rows]
    gap = [""] * len(header)
    for content in (rows, [gap, *rows[:3], gap, *rows[3:], gap]):
        gold, output = write("gold.csv", table(content, header)), tmp_path / f"out.{ending}"
        cli("predict", folder, gold, "-o", output)
        scores.append(cli("score", gold, output, "--json").json)
    if ending == "csv":
        assert cli("score", output, "--json").json == scores[0]
    assert scores[0] == scores[1]


def test_a_tagger_is_scored_beside_an_empty_row(cli, trained, write, tmp_path):
    sentence = {
        "tokens": ["Ingrid", "Solberg", "flew", "to", "Norway", "."],
        "tags": ["B-PER", "I-PER", "O", "O", "B-LOC", "O"],
    }
    gold = write("gold.json", json.dumps([{"tokens": [], "tags": []}, sentence]))
    cli("predict", trained("crf", "ner"), gold, "-o", tmp_path / "out.jsonl")
    assert cli("score", gold, tmp_path / "out.jsonl", "--json").json["f1"] == 1


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NV", "#¡VALOR!", "#ЗНАЧ!"])
@pytest.mark.parametrize(
    ("header", "good", "options"),
    [
        (("text", "label"), ["#sale"], {}),
        (("text", "labels"), ["a|b"], {"label_separator": "|"}),
        (("text", "a", "b"), ["1", "0"], {"label_column": "a,b"}),
        (("source", "target"), ["ein Text"], {"task": "text-to-text"}),
    ],
)
def test_an_error_value_is_a_missing_label(write, caplog, error, header, good, options):
    rows = [["first text", *good], ["second text", *good[:-1], error], ["third text", *good]]
    examples = read(write("a.csv", table(rows, header)), **options)
    assert [example.text for example in examples] == ["first text", "third text"]
    assert "left out 1 with no text or no label, at line 3" in caplog.text


def test_an_error_cell_of_a_workbook_is_a_missing_label(tmp_path):
    book = openpyxl.Workbook()
    for row in [("text", "label"), ("one", "a"), ("two", "#N/A"), ("three", "N/A")]:
        book.active.append(row)
    assert book.active["B3"].data_type == "e"
    book.save(tmp_path / "a.xlsx")
    assert [example.label for example in read(tmp_path / "a.xlsx")] == ["a", "N/A"]
