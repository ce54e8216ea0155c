"""`select` chooses texts, people label them in their tools, and `--add` trains on the result."""

import csv
import json
from itertools import product
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest

import tmcli
from tests.helpers.model_kinds import MODELS
from tests.helpers.readers import pairs, read, table
from tmcli.analysis.clustering import cluster
from tmcli.data.labels.tag_schemes import may_follow, spans_of
from tmcli.data.load import load_dataset
from tmcli.data.spans.char_spans import entities_of
from tmcli.errors import InputError
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.settings.data_options import ReadSettings
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.tag_decoding import best_tags

WORDS = [
    "team",
    "goal",
    "match",
    "shares",
    "profit",
    "bank",
    "minister",
    "vote",
    "war",
    "chip",
    "software",
    "robot",
]
TEXTS = [f"The {a} and the {b}" for a, b in product(WORDS, WORDS) if a < b]
EMOJI_TEXTS = ["🙂🙂 Ingrid Solberg flew to Norway.", "=Ingrid Solberg left.", "it rains"]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def records_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def pool(write):
    return write("pool.csv", table(enumerate(TEXTS, 100), ("id", "text")))


@pytest.mark.parametrize(
    ("method", "data"), [m for m in MODELS if m[1] in ("news", "ner", "reviews")]
)
def test_every_kind_of_model_chooses_the_same_batch_twice(trained, pool, tmp_path, method, data):
    for name in ("a.csv", "b.csv"):
        tmcli.select(pool, number=6, output=tmp_path / name, model=trained(method, data))
    rows = rows_of(tmp_path / "a.csv")
    assert rows == rows_of(tmp_path / "b.csv")
    assert len({row["id"] for row in rows}) == 6
    for row in rows:
        assert row["text"] == TEXTS[int(row["id"]) - 100]
        assert (row["label"], row["selected_by"]) == ("", "uncertainty")
        assert row["selection_reason"].startswith("The model")


def test_the_chosen_texts_have_smaller_margins_than_the_pool(trained, write, tmp_path):
    pool = write("pool.txt", "\n".join(TEXTS))
    model = trained("svm", "news")
    margins = {
        record["text"]: record["top"][0]["score"] - record["top"][1]["score"]
        for record in tmcli.load(model).predict(TEXTS, top_k=2)
    }
    chosen = tmcli.select(pool, number=2, output=tmp_path / "a.csv", model=model)["chosen"]
    assert max(margins[item["text"]] for item in chosen) <= sorted(margins.values())[19]


def test_clustering_takes_one_member_of_each_group_even_if_vectors_are_equal():
    groups = np.repeat(np.eye(4), 10, axis=0)
    assert sorted(cluster(groups, 4, seed=0).representatives // 10) == [0, 1, 2, 3]
    assert len(set(cluster(groups, 6, seed=0).representatives)) == 6


@pytest.mark.parametrize("way", ["model", "random", "first"])
def test_no_known_text_and_no_near_duplicate_is_chosen(trained, samples, write, tmp_path, way):
    known = [
        one.text for split in ("train", "dev", "test") for one in read(samples / "news", split)
    ]
    long = "We would like to know when the parcel that we ordered last week will finally reach"
    rows = [
        (text, "") for text in [*known, TEXTS[0], TEXTS[1], f"{long} us", f"{long} our office", " "]
    ]
    pool = write("pool.csv", table([*rows, (TEXTS[2], "done"), (TEXTS[2].upper(), "")]))
    options = {"labeled": [str(write("done.csv", table([(TEXTS[1], "a"), (TEXTS[0], "")])))]}
    if way == "first":
        options = {"labeled": [*options["labeled"], "sample:news"], "encoder": "tf-idf"}
    else:
        options |= {"model": trained("svm", "news"), "random": way == "random"}
    chosen = tmcli.select(pool, number=50, output=tmp_path / "a.csv", **options)["chosen"]
    assert sorted(item["text"][:20] for item in chosen) == [TEXTS[0][:20], long[:20]]


def test_a_later_round_does_not_encode_the_pool_again(small_bert, pool, tmp_path, monkeypatch):
    monkeypatch.setenv("TMCLI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMCLI_CACHE_MB", "50")
    tmcli.select(pool, number=4, output=tmp_path / "a.csv", encoder=str(small_bert))
    tmcli.finetune("sample:news", tmp_path / "run", model=str(small_bert), freeze=True)
    monkeypatch.setattr(EncoderFeatures, "states", lambda *_: pytest.fail("A text was encoded."))
    assert tmcli.select(pool, number=4, output=tmp_path / "b.csv", model=tmp_path / "run")["n"] == 4


def fill_in(path, answers):
    """Set (label, decision) in the first rows of a workbook, and return all its rows."""
    book = openpyxl.load_workbook(path)
    header = [cell.value for cell in book.active[1]]
    for row, answer in enumerate(answers, start=2):
        for name, value in zip(("label", "accept_or_skip"), answer, strict=True):
            book.active.cell(row, header.index(name) + 1).value = value
    book.save(path)
    return [
        dict(zip(header, row, strict=True))
        for row in book.active.iter_rows(min_row=2, values_only=True)
    ]


@pytest.mark.parametrize("command", ["select", "predict"])
def test_only_confirmed_rows_of_a_workbook_are_labels(cli, trained, pool, tmp_path, command):
    model, path = trained("svm", "news"), tmp_path / "batch.xlsx"
    arguments = [pool, "-n", 6, "--model", model] if command == "select" else [model, pool]
    cli(command, *arguments, "-o", path)
    book = openpyxl.load_workbook(path)
    assert [cell.value for cell in book.active[1]][:5] == [
        "id",
        "text",
        "predicted_label",
        "label",
        "accept_or_skip",
    ]
    assert book.active.data_validations.dataValidation[0].formula1 == "choices!$A$1:$A$4"
    assert [cell.value for cell in book["choices"]["A"]] == tmcli.load(model).labels
    cli("check", path, status=2)
    rows = fill_in(path, [(None, "accept"), ("New", None), ("Other", "accept"), ("World", "skip")])
    labels = [rows[0]["predicted_label"], "New", "Other"]
    assert pairs(read(path)) == [
        (row["text"], label) for row, label in zip(rows, labels, strict=False)
    ]
    assert "would be lost" in cli(command, *arguments, "-o", path, status=2).err


def entities(examples):
    return {
        one.raw_text: [(one.raw_text[a:b], label) for label, a, b in entities_of(one)]
        for one in examples
    }


def suggested(model):
    records = tmcli.load(model).predict(EMOJI_TEXTS)
    found = {one["text"]: [(e["text"], e["label"]) for e in one["entities"]] for one in records}
    assert ("Ingrid Solberg", "PER") in found[EMOJI_TEXTS[0]]
    return found


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_entities_are_accepted_or_typed_in_a_spreadsheet(trained, write, tmp_path, name):
    model, path = trained("crf", "ner"), tmp_path / name
    tmcli.predict(model, write("pool.txt", "\n".join(EMOJI_TEXTS)), output=path, format="review")
    answers = [("", "accept"), ("Ingrid [PER]; left [LOC 0-1]", ""), ("", "none")]
    if name == "a.xlsx":
        fill_in(path, answers)
    else:
        rows = [
            row | {"label": a, "accept_or_skip": b}
            for row, (a, b) in zip(rows_of(path), answers, strict=True)
        ]
        write(name, table([row.values() for row in rows], list(rows[0])))
    corrected = {EMOJI_TEXTS[1]: [("Ingrid", "PER"), ("left", "LOC")], EMOJI_TEXTS[2]: []}
    assert entities(read(path)) == suggested(model) | corrected


def test_label_sets_are_typed_with_semicolons(trained, pool, tmp_path):
    path = tmp_path / "a.xlsx"
    tmcli.select(pool, number=4, output=path, model=trained("svm", "reviews"))
    fill_in(path, [("a; b", None), (None, "none"), ("b", "accept")])
    assert [one.labels for one in read(path)] == [("a", "b"), (), ("b",)]


def as_exported(tool, path):
    """Return what a tool exports once a person has confirmed every suggestion."""
    if tool == "label-studio":
        tasks = json.loads(path.read_text(encoding="utf-8"))
        results = [
            task["predictions"][0]["result"] if task["predictions"] else [] for task in tasks
        ]
        return [
            task | {"id": 1, "annotations": [{"id": 1, "result": result}]}
            for task, result in zip(tasks, results, strict=True)
        ]
    if tool == "prodigy":
        return [record | {"answer": "accept"} for record in records_of(path)]
    return [record | {"id": 1, "Comments": []} for record in records_of(path)]


@pytest.mark.parametrize("command", ["select", "predict"])
@pytest.mark.parametrize("tool", ["label-studio", "doccano", "prodigy"])
def test_entities_after_emoji_survive_a_tool_once_confirmed(
    cli, trained, write, tmp_path, tool, command
):
    model = trained("crf", "ner")
    pool = write("pool.csv", table(enumerate(EMOJI_TEXTS, 7), ("id", "text")))
    path = tmp_path / ("a.json" if tool == "label-studio" else "a.jsonl")
    arguments = [pool, "-n", 3, "--model", model] if command == "select" else [model, pool]
    cli(command, *arguments, "--format", tool, "-o", path)
    cli("check", path, status=2)
    options = {"unchanged_means": "accepted"} if tool == "doccano" else {}
    examples = read(
        write("back.json", json.dumps(as_exported(tool, path))), id_column="id", **options
    )
    assert entities(examples) == suggested(model)
    assert {one.raw_text: one.row_id for one in examples} == dict(
        zip(EMOJI_TEXTS, "789", strict=True)
    )
    if tool == "doccano":
        (record,) = [one for one in records_of(path) if one["text"] == EMOJI_TEXTS[0]]
        assert record["label"][0] == [5, 19, "PER"]


@pytest.mark.parametrize("tool", ["label-studio", "doccano", "prodigy"])
def test_classes_survive_a_tool_once_confirmed(trained, pool, write, tmp_path, tool):
    model = trained("svm", "news")
    path = tmp_path / ("a.json" if tool == "label-studio" else "a.jsonl")
    chosen = tmcli.select(pool, number=6, output=path, model=model, format=tool)["chosen"]
    with pytest.raises(InputError, match="no row with both"):
        read(path)
    exported = as_exported(tool, path)
    if tool == "doccano":
        exported = [record | {"label": [record["suggestion"]]} for record in exported]
    examples = read(write("back.json", json.dumps(exported)))
    records = tmcli.load(model).predict([item["text"] for item in chosen])
    assert pairs(examples) == [(record["text"], record["label"]) for record in records]
    assert all(one.is_chosen for one in examples)


def test_label_studio_gets_a_configuration_in_which_names_stay_text(pool, write, tmp_path):
    classes = write("classes.txt", 'R&D\n<b>"x"</b>\n')
    tmcli.select(
        pool,
        number=2,
        output=tmp_path / "a.json",
        format="label-studio",
        classes=str(classes),
        random=True,
    )
    config = ElementTree.parse(tmp_path / "a.config.xml")
    assert [choice.get("value") for choice in config.iter("Choice")] == ['<b>"x"</b>', "R&D"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.xlsx"])
@pytest.mark.parametrize(("method", "data"), [("svm", "news"), ("svm", "reviews"), ("crf", "ner")])
def test_unreviewed_predictions_are_not_trained_on(
    cli, trained, write, tmp_path, name, method, data
):
    rows = [(f"Ingrid Solberg saw {text}", ["mail", "chat"][n % 2]) for n, text in enumerate(TEXTS)]
    cli(
        "predict",
        trained(method, data),
        write("in.csv", table(rows, ("text", "channel"))),
        "-o",
        tmp_path / name,
    )
    cli("baseline", tmp_path / name, "-o", tmp_path / "run", status=2)


def drawn(texts, way):
    return [(text, "ab"[len(text) % 2], way) for text in texts]


def texts_of(path, split, **options):
    return [one.text for one in load_dataset(str(path), ReadSettings(**options)).examples(split)]


def test_no_test_split_is_cut_from_chosen_rows(cli, write, tmp_path):
    header = ("text", "label", "selected_by")
    chosen = drawn(TEXTS[40:], "uncertainty")
    plain = write("plain.csv", table(drawn(TEXTS[:40], ""), header))
    mixed = write("mixed.csv", table([*drawn(TEXTS[:40], ""), *chosen], header))
    assert texts_of(mixed, "test") == texts_of(plain, "test")
    assert not set(texts_of(mixed, "test", fold="1/3")) & set(TEXTS[40:])
    with_random = write("random.csv", table([*drawn(TEXTS[:10], "random"), *chosen], header))
    assert texts_of(with_random, "test") == TEXTS[:10]
    only_chosen = write("chosen.csv", table(chosen, header))
    run = cli("baseline", only_chosen, "-o", tmp_path / "run", "--json").json
    assert run["metrics"]["test"] is None
    assert {"no_test", "chosen_in_train"} <= {finding["kind"] for finding in run["findings"]}
    assert "--random" in cli("compare", only_chosen, "-o", tmp_path / "all", status=2).err


def test_added_rows_change_train_alone_and_the_newest_label_wins(write, caplog):
    header = ("id", "text", "label")
    base = write(
        "base.csv",
        table([(n, text, ["sports", "world"][n % 2]) for n, text in enumerate(TEXTS[:50])], header),
    )
    before = load_dataset(str(base), ReadSettings(dev_size=5))
    train, test = before.examples("train"), before.examples("test")
    first = [
        (900, TEXTS[60], "world"),
        (901, test[0].text.upper(), "world"),
        (902, train[0].text, "Sports"),
    ]
    second = [
        (903, TEXTS[60], "sport"),
        (TEXTS.index(train[1].text), "An edited text", "world"),
        (TEXTS.index(test[1].text), "An edited test text", "world"),
    ]
    files = (str(write("1.csv", table(first, header))), str(write("2.csv", table(second, header))))
    after = load_dataset(str(base), ReadSettings(dev_size=5, add=files, id_column="id"))
    assert [pairs(after.examples(name)) for name in ("dev", "test")] == [
        pairs(before.examples(name)) for name in ("dev", "test")
    ]
    added = [(train[0].text, "sports"), (TEXTS[60], "sport"), ("An edited text", "world")]
    assert pairs(after.examples("train")) == [*pairs(train[2:]), *added]
    assert "2 added rows repeat a dev or test row" in after.findings["added"]
    assert "'sport' a slip for 'sports'" in caplog.text


def test_a_report_draws_the_rounds_as_one_curve(cli, write, tmp_path):
    added = []
    for number in range(3):
        cli("baseline", "sample:news", *added, "-o", tmp_path / "runs" / str(number))
        batch = [(text, "World") for text in TEXTS[10 * number : 10 * number + 10]]
        added += ["--add", write(f"{number}.csv", table(batch))]
    (comparison,) = cli("report", tmp_path / "runs", "-o", tmp_path / "a.html", "--json").json[
        "comparisons"
    ]
    sizes = sorted(row["labels"] for row in comparison["results"])
    assert ({row["method"] for row in comparison["results"]}, np.diff(sizes).tolist()) == (
        {"svm"},
        [10, 10],
    )
    assert "Each point is a round of labelling" in (tmp_path / "a.html").read_text(encoding="utf-8")
    run = json.loads((tmp_path / "runs/2/run.json").read_text())
    assert (
        cli("evaluate", tmp_path / "runs/2", "sample:news", "--json").json["accuracy"]
        == run["metrics"]["test"]["accuracy"]
    )


@pytest.mark.parametrize("seed", range(5))
def test_entity_scores_equal_a_sum_over_all_tag_sequences(seed):
    random = np.random.default_rng(seed)
    labels = ["B-A", "I-A", "B-B", "I-B", "O"]
    logits, transitions = random.normal(size=(5, 5)) * 2, random.normal(size=(5, 5))
    (tags,) = best_tags([logits], DecisionRule(labels, transitions=transitions))
    weights = {}
    for path in product(range(5), repeat=5):
        names = [labels[index] for index in path]
        if all(may_follow(a, b, labels) for a, b in zip(["O", *names], names, strict=False)):
            weights[tuple(names)] = np.exp(
                logits[range(5), path].sum() + transitions[path[:-1], path[1:]].sum()
            )
    total = sum(weights.values())
    assert tags.lattice.log_probability() == pytest.approx(np.log(weights[tuple(tags)] / total))
    for span in spans_of(tags):
        expected = sum(weight for names, weight in weights.items() if span in spans_of(names))
        assert tags.entity_score(span) == pytest.approx(expected / total)


def test_a_folder_gives_a_row_for_each_entity_above_the_minimum_score(trained, write, tmp_path):
    texts = {
        "a.txt": "It rains.\r\n\r\n🙂 Ingrid Solberg flew to Norway.\r\n",
        "more/b.txt": "Ingrid Solberg left.",
    }
    for name, text in texts.items():
        write(f"in/{name}", text)
    model, path = trained("crf", "ner"), tmp_path / "a.csv"
    tmcli.predict(model, tmp_path / "in", output=path, format="entities")
    rows = rows_of(path)
    assert all(
        texts[row["file"]][int(row["start"]) : int(row["end"])] == row["text"] for row in rows
    )
    assert [(row["file"], row["line"]) for row in rows if row["text"] == "Ingrid Solberg"] == [
        ("a.txt", "3"),
        ("more/b.txt", "1"),
    ]
    scores = sorted(float(row["score"]) for row in rows)
    records = tmcli.predict(model, tmp_path / "in", min_score=scores[0] + 1e-4)["predictions"]
    kept = [entity for record in records for entity in record["entities"]]
    assert len(kept) == len(rows) - 1 == sum(len(spans_of(record["tags"])) for record in records)


def test_json_keeps_the_other_columns(trained, write):
    path = write("in.csv", table([("007", "A goal.", "x")], ("id", "text", "label")))
    (record,) = tmcli.predict(trained("svm", "news"), path)["predictions"]
    assert record["columns"] == {"id": "007", "label": "x"}


def _save_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def news_model(tmp_path):
    tmcli.baseline("sample:news", tmp_path / "news")
    return tmp_path / "news"


def test_predict_keeps_a_review_sheet_in_which_only_labels_were_typed(news_model, pool, tmp_path):
    sheet = tmp_path / "review.csv"
    for _ in range(2):
        tmcli.predict(news_model, pool, output=sheet, format="review")
    rows = rows_of(sheet)
    rows[0]["label"] = "sports"
    _save_rows(sheet, rows)
    with pytest.raises(InputError, match="has been filled in"):
        tmcli.predict(news_model, pool, output=sheet, format="review")


@pytest.mark.parametrize("tool", ["label-studio", "doccano", "prodigy"])
def test_a_tools_export_is_not_overwritten(news_model, pool, tmp_path, tool):
    path = tmp_path / ("batch.json" if tool == "label-studio" else "batch.jsonl")
    for _ in range(2):
        tmcli.select(pool, path, number=5, model=news_model, format=tool)
    if tool == "label-studio":
        tasks = json.loads(path.read_text(encoding="utf-8"))
        tasks[0]["annotations"] = [{"result": tasks[0]["predictions"][0]["result"]}]
        path.write_text(json.dumps(tasks), encoding="utf-8")
    else:
        records = records_of(path)
        answer = {"label": ["x"]} if tool == "doccano" else {"answer": "accept", "accept": ["x"]}
        path.write_text(lines(record | answer for record in records), encoding="utf-8")
    with pytest.raises(InputError, match="has been filled in"):
        tmcli.select(pool, path, number=5, model=news_model, format=tool)


def test_old_labels_can_be_reviewed(news_model, write, tmp_path):
    old = write("old.csv", table((text, "old") for text in TEXTS[:4]))
    sheet = tmp_path / "review.csv"
    tmcli.predict(news_model, old, output=sheet, format="review")
    rows = rows_of(sheet)
    rows[0]["accept_or_skip"] = "accept"
    rows[1]["corrected_label"] = "typed"
    rows[2]["accept_or_skip"] = "skip"
    _save_rows(sheet, rows)
    labels = tmcli.check(sheet)["labels"]["train"]
    assert labels == {rows[0]["predicted_label"]: 1, "typed": 1, "old": 1}


def test_an_entity_sheet_with_an_id_first_is_scored_and_needs_a_suggestion(write, tmp_path):
    tmcli.baseline("sample:ner", tmp_path / "crf", method="crf")
    texts = ["Ingrid Solberg flew to Norway.", "We saw Ingrid Solberg in the old town."]
    pool = write("pool.csv", table(enumerate(texts, 100), ("id", "text")))
    sheet = tmp_path / "sheet.csv"
    tmcli.select(pool, sheet, number=2, model=tmp_path / "crf", random=True)
    rows = rows_of(sheet)
    _save_rows(sheet, [row | {"label": "Ingrid Solberg [PER]"} for row in rows])
    assert tmcli.evaluate(tmp_path / "crf", sheet)["entities"] == 2
    _save_rows(sheet, [row | {"accept_or_skip": "accept"} for row in rows])
    with pytest.raises(InputError, match="no suggestion to accept"):
        tmcli.evaluate(tmp_path / "crf", sheet)


def test_select_keeps_a_column_that_only_resembles_a_prediction(write, tmp_path):
    pool = write("pool.csv", table(enumerate(TEXTS), ("predicted_revenue", "text")))
    tmcli.select(pool, tmp_path / "batch.csv", number=3, random=True)
    assert all(row["predicted_revenue"] for row in rows_of(tmp_path / "batch.csv"))
