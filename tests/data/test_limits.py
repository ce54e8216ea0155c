"""Input past a limit is refused with the remedy, and work below it grows with the input."""

import io
import json
import zipfile
from collections import Counter

import pytest

import tmcli
from tests.helpers.readers import pairs, read, table, workbook
from tests.helpers.topics import topic_rows, topic_table
from tmcli.data.formats import limits
from tmcli.scoring.classification import confusion_cells

ROWS = topic_rows(60, 0)
ARRAY = json.dumps([{"text": text, "label": label} for text, label in ROWS])


@pytest.mark.parametrize(
    ("values", "name", "content"),
    [
        ({"EXAMPLES": 50}, "a.csv", table(ROWS)),
        ({"LABELS": 2}, "a.csv", table(ROWS)),
        ({"ONE_VS_REST_LABELS": 2}, "a.csv", table(ROWS)),
        ({"FREE_CHARACTERS": 100, "MEAN_LINE_CHARACTERS": 20}, "a.csv", table(ROWS)),
        ({"WHOLE_JSON_CONTAINERS": 50}, "a.json", ARRAY),
        ({"WHOLE_JSON_CHARACTERS": 2000}, "a.json", ARRAY),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_limit_names_the_option_that_raises_it(
    write, tmp_path, monkeypatch, values, name, content
):
    for limit, value in values.items():
        monkeypatch.setattr(limits, limit, value)
    path = write(name, content)
    with pytest.raises(tmcli.InputError, match="--limit-factor"):
        tmcli.baseline(path, tmp_path / "run", method="svm")
    assert tmcli.baseline(path, tmp_path / "run", method="svm", limit_factor=10)["metrics"]["test"]


def test_too_many_weights_keep_the_commonest_features(cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINEAR_WEIGHTS", 900)
    path = write("a.csv", topic_table(300, 0, clarity=0.7))
    outcome = cli("baseline", path, "--method", "nb", "-o", tmp_path / "run", "--json")
    assert "--limit-factor" in outcome.err
    assert outcome.json["metrics"]["test"]["accuracy"] > 0.9


def test_the_confusions_of_many_classes_are_sparse(write):
    gold = [f"class {number % 500}" for number in range(1000)]
    predicted = [*gold[1:100], *gold[99:]]
    rows = table(zip(gold, predicted, strict=True), ("gold", "predicted"))
    confusion = tmcli.score(write("a.csv", rows))["confusion"]
    assert "matrix" not in confusion
    names = confusion["labels"]
    counts = {(names[a], names[b]): count for (a, b), count in confusion_cells(confusion).items()}
    assert counts == Counter(zip(gold, predicted, strict=True))


@pytest.mark.parametrize("cells", ["C1:XFD1048576", "C1000000:D1000001"])
def test_a_huge_or_distant_merged_range_is_not_expanded(write, cells):
    content = io.BytesIO()
    merged = f'</sheetData><mergeCells><mergeCell ref="{cells}"/></mergeCells>'.encode()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(data=[("text", "label"), *ROWS]))) as plain,
        zipfile.ZipFile(content, "w") as changed,
    ):
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(b"</sheetData>", merged))
    assert pairs(read(write("a.xlsx", content.getvalue()))) == ROWS


def test_an_explanation_grows_with_the_text(trained):
    def size(copies):
        text = "She flew to Norway with Ingrid Solberg on a grey day . " * copies
        return len(json.dumps(tmcli.explain(trained("crf", "ner"), text=text)))

    assert size(20) < 2.2 * size(10)
