"""These tests cover the spreadsheets that `predict` writes."""

import csv
import datetime
import json

import openpyxl
import pytest

from tests.helpers.readers import read, table, workbook

TEXTS = ["The striker scored", "", "=1+1", "@SUM(A1)", "-5", "a\x1b_x0041_\nb"]


def rows_in(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_a_csv_keeps_its_columns_rows_and_delimiter(cli, trained, write, tmp_path):
    rows = [(f"00{at}", text, "old") for at, text in enumerate(TEXTS)]
    path = write("in.csv", table(rows, ("id", "text", "predicted_label"), delimiter=";"))
    model = trained("svm", "news")
    cli("predict", model, path, "-o", tmp_path / "out.csv")
    header, *written = rows_in(tmp_path / "out.csv", ";")
    assert header == ["id", "text", "predicted_label", "predicted_label_2", "predicted_score"]
    assert [row[0] for row in written] == [row[0] for row in rows]
    assert [row[1] for row in written] == [*TEXTS[:2], "'=1+1", "'@SUM(A1)", *TEXTS[4:]]
    records = cli("predict", model, path).records
    expected = [(r["label"], round(r["score"], 4)) for r in records if r["text"]]
    assert written.pop(1)[3:] == ["", ""], "an empty text gets no label"
    assert [(row[3], float(row[4])) for row in written] == expected


def test_an_office_sheet_needs_no_options(cli, write, tmp_path):
    header = ("Ref #", "Received", "Customer said", "Tone (pos/neg)")
    rows = [
        (
            n,
            datetime.date(2024, 5, 1 + n % 3),
            f"{'fine good' if n % 2 else 'poor dull'} visit {n}",
            "ab"[n % 2],
        )
        for n in range(40)
    ]
    path = write("old.xlsx", workbook(Sheet=[("Feedback, third quarter",), (), header, *rows]))
    run = cli("baseline", path, "-o", tmp_path / "run", "--json").json
    assert (run["labels"], run["settings"]["text_column"]) == (["a", "b"], ["Customer said"])
    assert cli("evaluate", tmp_path / "run", path, "--split", "test", "--json").json["n"] == 8

    new = [("Feedback",), ("Our note", "Customer said"), ("poor dull", "fine good")]
    cli(
        "predict",
        tmp_path / "run",
        write("new.xlsx", workbook(Sheet=new)),
        "-o",
        tmp_path / "out.xlsx",
    )
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [row[:3] for row in sheet.values] == [(*new[1], "predicted_label"), (*new[2], "b")]
    assert sheet.freeze_panes == "A2"
    assert sheet.column_dimensions["B"].width > len("Customer said")


def test_a_first_row_with_no_label_is_no_title(write, caplog):
    rows = [("a long text " * 6, ""), *((f"text {n}", "ab"[n % 2]) for n in range(6))]
    assert len(read(write("a.csv", "".join(f"{a},{b}\n" for a, b in rows)))) == 6
    assert "left out 1 with no text or no label, at line 1" in caplog.text


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(cli, trained, write, tmp_path):
    day = datetime.datetime(2024, 5, 1)
    path = write(
        "in.xlsx", workbook(Sheet=[("id", "day", "code", "text"), (7, day, "007", "=1+1")])
    )
    cli("predict", trained("svm", "news"), path, "-o", tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [(c.value, c.data_type) for c in cells[:4]] == [
        (7, "n"),
        (day, "d"),
        ("007", "s"),
        ("=1+1", "s"),
    ]


def test_any_text_survives_a_workbook(cli, trained, write, tmp_path):
    texts = [text for text in TEXTS if text]
    path = write("in.csv", table((text, "a") for text in texts))
    cli("predict", trained("svm", "news"), path, "-o", tmp_path / "out.xlsx")
    assert [example.text for example in read(tmp_path / "out.xlsx")] == texts


def test_a_text_too_long_for_excel_is_refused_not_truncated(cli, trained, tmp_path):
    options = ["--text", "word " * 7000, "-o", tmp_path / "out.xlsx"]
    assert "32,767" in cli("predict", trained("svm", "news"), *options, status=2).err
    assert not list(tmp_path.iterdir())


def test_a_key_that_comes_late_in_json_is_kept(cli, trained, write, tmp_path):
    records = [{"text": "a"}] * 1200 + [{"text": "b", "late": {"x": 1}}]
    cli(
        "predict",
        trained("svm", "news"),
        write("in.json", json.dumps(records)),
        "-o",
        tmp_path / "o.csv",
    )
    assert rows_in(tmp_path / "o.csv")[-1][:2] == ["b", '{"x": 1}']


def test_entities_get_a_column(cli, trained, tmp_path):
    text = "Ingrid Solberg flew to Norway."
    cli("predict", trained("crf", "ner"), "--text", text, "-o", tmp_path / "out.tsv")
    assert rows_in(tmp_path / "out.tsv", "\t")[1] == [
        text,
        "Ingrid Solberg [PER 0-14]; Norway [LOC 23-29]",
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_score_reads_what_predict_wrote(cli, write, tmp_path, ending):
    path = write("a.csv", table((f"={word} {n}", f"={word}") for n in range(9) for word in "ab"))
    cli("baseline", path, "-o", tmp_path / "run")
    cli("predict", tmp_path / "run", path, "-o", tmp_path / f"out.{ending}")
    assert cli("score", tmp_path / f"out.{ending}", "--json").json["accuracy"] == 1
    assert cli("score", path, tmp_path / f"out.{ending}", "--json").json["accuracy"] == 1
