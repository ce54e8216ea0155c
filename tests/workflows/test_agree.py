"""`tmcli agree` measures the agreement between annotators."""

import json
import random

import pytest
from sklearn.metrics import cohen_kappa_score

from tests.helpers.readers import table
from tmcli.scoring.agreement import agreement


@pytest.mark.parametrize("seed", range(5))
def test_two_annotators_get_cohens_kappa_in_any_row_order(cli, write, seed):
    chance = random.Random(seed)
    first = chance.choices("abc", k=40)
    second = [chance.choice([label, label, "a", "d"]) for label in first]
    rows = [(f"text {at}", label.upper()) for at, label in enumerate(second)]
    chance.shuffle(rows)
    files = (
        write("a.csv", table((f"text {at}", a) for at, a in enumerate(first))),
        write("b.csv", table([*rows, ("extra", "a")])),
    )
    outcome = cli("agree", *files, "--json")
    assert outcome.json["kappa"] == pytest.approx(cohen_kappa_score(first, second))
    assert [item["row"] for item in outcome.json["differences"]] == [
        at + 2 for at in range(40) if first[at] != second[at]
    ]
    assert "left out 1 that not every annotator labelled, at line 42" in outcome.err


def test_more_annotators_get_fleisss_kappa():
    # By hand: the items agree in 3, 1, 0 and 3 of their 3 pairs; a, b and c have 5, 6 and 1 votes.
    found = agreement(["aaab", "abbb", "abcb"])
    assert (found["observed"], found["chance"]) == pytest.approx((7 / 12, 62 / 144))
    assert found["kappa"] == pytest.approx(22 / 82)


def test_one_label_for_everything_has_no_kappa():
    assert agreement(["aa", "aa"])["kappa"] is None


def test_annotators_may_be_columns_of_one_file(cli, write, tmp_path):
    path = write("a.csv", "text,one,two,three\nx,a,a,a\ny,a,b,=b\nz,b,,b\n")
    columns = [part for name in ("one", "two", "three") for part in ("--annotator-column", name)]
    outcome = cli("agree", path, *columns, "-o", tmp_path / "out.csv")
    assert "Agreement on 2 items" in outcome.out
    assert (tmp_path / "out.csv").read_text("utf-8-sig").splitlines() == [
        "row,text,one,two,three",
        "3,y,a,b,'=b",
    ]


def test_tags_get_span_f1_whatever_their_format(cli, write):
    first = write("a.conll", "Ann S-PER\nleft O\nOslo-town S-LOC\n")
    second = write(
        "b.jsonl",
        json.dumps({"text": "Ann left Oslo-town", "label": [[0, 3, "PER"], [9, 13, "LOC"]]}),
    )
    result = cli("agree", first, second, "--json").json
    assert result["f1"] == 0.5
    assert result["differences"][0]["labels"] == ["Oslo -town [LOC]", "Oslo [LOC]"]


def test_bare_labels_must_be_as_many(cli, write):
    files = write("a.txt", "a\nb\n"), write("b.txt", "a\n")
    assert "differ in length" in cli("agree", *files, status=2).err


def test_ids_tell_equal_texts_apart(cli, write):
    rows = [(1, "ok", "a"), (2, "ok", "b"), (3, "fine", "a")]
    files = [write(f"{step}.csv", table(rows[::step], ("id", "text", "label"))) for step in (1, -1)]
    assert cli("agree", *files, "--json").json["kappa"] == 1
