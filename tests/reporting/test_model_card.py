"""A run's model card is correct, and never replaces a README that the user wrote."""

import json
import re

import pytest
from huggingface_hub import ModelCard

import tmcli


@pytest.mark.parametrize(
    "kind", ["svm news", "finetune news", "finetune ner", "frozen news", "bert", "lstm"]
)
def test_a_cards_snippets_run_and_its_scores_are_the_runs(
    request, trained, monkeypatch, capsys, kind
):
    folder = trained(*kind.split()) if " " in kind else request.getfixturevalue(kind)
    card, run = ModelCard.load(folder / "README.md"), json.loads((folder / "run.json").read_text())
    assert len(card.data.eval_results) > 1
    for result in card.data.eval_results:
        assert result.metric_value == run["metrics"][result.dataset_split][result.metric_type]
    assert str(folder.parent) not in card.content
    monkeypatch.chdir(folder)
    snippets = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert len(snippets) == 1 + kind.startswith("finetune")
    for snippet in snippets:
        exec(snippet, {})
        assert capsys.readouterr().out.startswith("[{")


def test_labels_stay_text_in_a_card(write, tmp_path):
    data = write(
        "a.csv", "text,label\n" + "".join(f"a {n},<b>x</b>\nb {n},![y](z)\n" for n in range(9))
    )
    tmcli.baseline(data, tmp_path / "run")
    assert r"\!\[y\](z), \<b\>x\</b\>" in (tmp_path / "run/README.md").read_text()


def test_a_readme_of_ones_own_is_kept(cli, tmp_path):
    run = tmcli.vocab("sample:corpus", tmp_path, vocab_size=300)
    assert "README.md" not in run["files"]
    (tmp_path / "README.md").write_text("Mine")
    assert "is your own" in cli("baseline", "sample:news", "-o", tmp_path, "--overwrite").err
    assert (tmp_path / "README.md").read_text() == "Mine"


def test_an_edited_card_outlives_its_run(tmp_path):
    for _ in range(2):
        tmcli.baseline("sample:news", tmp_path, overwrite=True)
    (tmp_path / "README.md").write_text("Edited")
    tmcli.baseline("sample:news", tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.glob("README-*")] == ["Edited"]


def test_a_relative_path_is_not_taken_for_a_hub_name(trained):
    from tmcli.reporting.model_card import card
    from tmcli.runs.record import read_run

    moved = {"data": "clients/acme.csv", "started_from": "clients/model"}
    run = read_run(trained("svm", "news")).model_copy(update=moved)
    assert "clients" not in card(run, run.model)
