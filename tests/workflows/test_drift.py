"""`drift` raises the alarm for shifts that matter, and `--time-column` splits by date."""

import csv
import json
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pytest

import tmcli
from tests.helpers.readers import table
from tests.helpers.topics import topic_rows, topic_table
from tmcli.analysis.drift.shift import Observed, judge
from tmcli.data.cells.dates import read_dates
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.load import load_dataset
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

WITH_NEW_CLASS = ("alpha", "beta", "gamma", "delta")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    (folder / "data.csv").write_text(topic_table(3000, 0, clarity=0.5))
    tmcli.baseline(folder / "data.csv", folder / "svm")
    return folder / "svm"


def test_texts_of_the_same_kind_raise_no_alarm(cli, model, write):
    for seed in range(1, 6):
        file = write("same.csv", topic_table(400, seed, clarity=0.5))
        result = cli("drift", model, file, "--json").json
        assert result["estimated_accuracy"] == pytest.approx(
            tmcli.evaluate(model, file)["accuracy"], abs=0.07
        )
    assert result["clusters"] == []


def test_a_new_class_is_found_named_and_costed(cli, model, write, tmp_path):
    file = write("new.csv", topic_table(1000, 1, WITH_NEW_CLASS, 0.5))
    result = cli("drift", model, file, "--json", "-o", tmp_path / "batch.csv", status=3).json
    assert result["estimated_accuracy"] == pytest.approx(
        tmcli.evaluate(model, file)["accuracy"], abs=0.05
    )
    assert result["clusters"][0]["words"][0].startswith("delta")
    with (tmp_path / "batch.csv").open(encoding="utf-8-sig") as sheet:
        rows = list(csv.DictReader(sheet))
    assert np.mean([row["old_label"] == "delta" for row in rows]) > 0.75
    assert {(row["label"], row["selected_by"]) for row in rows} == {("", "drift")}


def test_a_changed_mix_of_classes_is_named(model, write):
    file = write("mix.csv", topic_table(600, 1, ("alpha",) * 6 + ("beta", "gamma"), 0.5))
    result = tmcli.drift(model, file)
    assert "classes" in result["alarms"]
    assert result["classes"][0]["label"] == "alpha"
    assert result["classes"][0]["now"] == pytest.approx(0.75, abs=0.05)


def test_a_footer_that_changes_no_answer_is_no_alarm(model, write):
    rows = [
        (f"{text} sent from my phone", label) for text, label in topic_rows(800, 1, clarity=0.5)
    ]
    result = tmcli.drift(model, write("footer.csv", table(rows)))
    assert result["unfamiliar_share"] > 0.9
    assert not result["drifted"]


def test_a_significant_but_trivial_shift_is_no_alarm():
    random = np.random.default_rng(0)
    count = 200_000
    before, after = (
        Observed(random.uniform(size=count) < share, random.normal(mean, size=count))
        for share, mean in ((0.05, 0), (0.07, -0.05))
    )
    result = judge(before, after, 0.9)
    assert result["has_unfamiliar"]
    assert not result["drifted"]


def test_the_estimate_is_never_below_guessing():
    classes = np.eye(4)[np.arange(100) % 4]
    before, after = (
        Observed(np.zeros(100, bool), start + np.arange(100), classes=classes) for start in (100, 0)
    )
    assert judge(before, after, 0.9)["estimated_accuracy"] == 0.25


def test_a_shift_in_the_latest_month_is_not_diluted(model, write):
    rows = [
        (*row, f"2024-{1 + i % 11:02}-15") for i, row in enumerate(topic_rows(4000, 1, clarity=0.5))
    ]
    rows += [(*row, "2024-12-15") for row in topic_rows(100, 2, ("delta", "alpha"), 0.5)]
    result = tmcli.drift(
        model, write("dated.csv", table(rows, ("text", "label", "Day"))), time_column="day"
    )
    assert [row["drifted"] for row in result["months"]] == [False] * 11 + [True]
    assert result["alarms"] == ["latest_month"]


def test_the_page_shows_texts_as_text(model, write, tmp_path):
    rows = [(f"<script>x</script> {text}", label) for text, label in topic_rows(200, 1, ("delta",))]
    tmcli.drift(model, write("new.csv", table(rows)), output=tmp_path / "drift.html")
    page = (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert "The texts have drifted" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_run_without_stored_texts_says_what_to_pass(model, write, tmp_path):
    tmcli.baseline(model.parent / "data.csv", tmp_path / "refit", refit=True)
    new = write("new.csv", topic_table(400, 1, WITH_NEW_CLASS, 0.5))
    with pytest.raises(InputError, match="Give --reference FILE"):
        tmcli.drift(tmp_path / "refit", new)
    reference = write("old.txt", "\n".join(text for text, _ in topic_rows(400, 2, clarity=0.5)))
    assert tmcli.drift(tmp_path / "refit", new, reference=reference)["drifted"]
    with pytest.raises(InputError, match="0 distinct texts that the model was not trained on"):
        tmcli.drift(tmp_path / "refit", model.parent / "data.csv")


@pytest.mark.parametrize(
    ("method", "data", "file"),
    [
        ("frozen", "news", "test.csv"),
        ("finetune", "news", "test.csv"),
        ("crf", "ner", "test.conll"),
        ("svm", "reviews", "test.jsonl"),
        ("svm", "pairs", "test.csv"),
        ("svm", "prices", "test.csv"),
    ],
)
def test_every_kind_of_model_finds_no_drift_in_its_own_test_file(
    trained, samples, method, data, file
):
    result = tmcli.drift(trained(method, data), samples / data / file)
    assert not result["drifted"]
    assert (result["estimated_accuracy"] is None) == (data == "prices")


def dates(*cells, time_format=None):
    return list(
        read_dates(dict(enumerate(cells, 2)), SourceLocation("a.csv"), "when", time_format).values()
    )


@pytest.mark.parametrize(
    "cells",
    [
        ("2020-03-04", "2020-03-25"),
        ("2020/03/04 00:00", "2020-03-25T01:00:00+01:00"),
        ("04/03/2020", "25/03/2020"),
        ("3/4/20", "3/25/20 12:00 AM"),
        ("4.3.20", "25.3.20"),
        ("2020-03-04", "25.03.2020"),
        ("4 March 2020", "Mar 25, 2020"),
        ("43894", "43915.0"),
        ("20200304", "20200325"),
        (1583280000, 1585094400000),
        (date(2020, 3, 4), datetime(2020, 3, 25)),
    ],
)
def test_dates_are_read_as_spreadsheets_write_them(cells):
    assert dates(*cells) == [datetime(2020, 3, 4), datetime(2020, 3, 25)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/01/2020", "03/04/2020"), "a.csv, line 3: .* --time-format day-first"),
        (("19-03-04", "20-05-06", "20-05-07"), "--time-format"),
        (("25/03/2020", "03/25/2020"), "first at line 2 and second at line 3"),
        (("2020-03-04", ""), "line 3"),
        (("2020-03-04", "March 4"), "line 3"),
        (("2020-03-04", "soon"), "line 3"),
    ],
)
def test_an_unclear_date_stops(cells, message):
    with pytest.raises(InputError, match=message):
        dates(*cells)


@pytest.mark.parametrize(
    ("time_format", "month"), [("day-first", 4), ("month-first", 3), ("%d/%m/%Y", 4)]
)
def test_time_format_settles_the_order(time_format, month):
    assert dates("03/04/2020", time_format=time_format)[0].month == month


def test_the_past_is_trained_on_and_the_future_is_tested(tmp_path):
    days = np.random.default_rng(0).integers(100, size=2000).tolist()
    book = openpyxl.Workbook()
    book.active.append(["created", "customer_id", "message", "topic"])
    for number, (row, day) in enumerate(zip(topic_rows(2000, 0), days, strict=True)):
        book.active.append([date(2024, 1, 1) + timedelta(day), number % 50, *row])
    book.save(tmp_path / "data.xlsx")
    dataset = load_dataset(str(tmp_path / "data.xlsx"), ReadSettings(time_column="created"))
    train, dev, test = (
        [days[one.line - 2] for one in split.examples] for split in dataset.splits.values()
    )
    assert max(train) < min(dev) <= max(dev) < min(test)
    assert len(train) + len(dev) + len(test) == 2000
    assert len(test) == pytest.approx(400, abs=20)
    run = tmcli.baseline(tmp_path / "data.xlsx", tmp_path / "svm", time_column="created")
    again = tmcli.evaluate(tmp_path / "svm", tmp_path / "data.xlsx", split="test")
    assert (again["n"], again["accuracy"]) == (len(test), run["metrics"]["test"]["accuracy"])
    with pytest.raises(InputError, match="would train on the future"):
        tmcli.compare(tmp_path / "data.xlsx", tmp_path / "c", time_column="created", folds=3)


def test_empty_rows_raise_the_alarm_and_repeats_are_pointed_out(cli, model, write):
    rows = topic_rows(200, 1, clarity=0.5)
    blanked = tmcli.drift(model, write("a.csv", table([*rows, *[("", "alpha")] * 600])))
    assert (blanked["alarms"], blanked["empty"]) == (["empty"], 600)
    told = cli("drift", model, write("b.csv", table([*rows, *rows[:1] * 600]))).out
    assert "75% of the texts repeat" in told


def test_a_batch_from_the_servers_log_hides_the_models_answer(write, tmp_path):
    served = {
        "time": "2024-01-01",
        "model": "m",
        "model_id": "1",
        "prediction": {"label": "served"},
    }
    lines = [json.dumps(served | {"text": text}) for text, _ in topic_rows(30, 0)]
    tmcli.select(write("log.jsonl", "\n".join(lines)), tmp_path / "a.csv", number=5, random=True)
    batch = (tmp_path / "a.csv").read_text(encoding="utf-8")
    assert ("2024-01-01" in batch, "served" in batch) == (True, False)
