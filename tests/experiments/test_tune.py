"""`tmcli tune` searches on dev alone, keeps the best trial, and can be resumed."""

import json
import signal

import pytest

from tmcli.experiments.search import Search

SVM = ["tune", "sample:ner", "--method", "svm", "--trials", 5, "--json"]


def trials_of(folder):
    trials = [json.loads(line) for line in (folder / "trials.jsonl").open()]
    return [(trial["settings"], trial["state"], trial["score"]) for trial in trials]


def test_the_best_trial_on_dev_is_kept_and_its_file_repeats_it(cli, tmp_path):
    run = cli(*SVM, "-o", tmp_path / "tuned").json
    trials = trials_of(tmp_path / "tuned")
    assert len(trials) == 5
    assert len({score for *_, score in trials}) > 1
    assert run["metrics"]["dev"]["f1"] == max(score for *_, score in trials)
    config = tmp_path / "tuned/best.toml"
    again = cli("baseline", "--config", config, "--json", "-o", tmp_path / "again").json
    assert again["metrics"] == run["metrics"]


def test_an_option_may_depend_on_one_that_the_method_turns_on(cli, tiny_model, tmp_path):
    options = ["--lora-rank", 4, "--trials", 1, "--steps", 2, "--model", tiny_model("bert")]
    run = cli("tune", "sample:news", "--method", "lora", *options, "-o", tmp_path / "a", "--json")
    assert run.json["settings"]["lora_rank"] == 4
    refused = cli("tune", "sample:news", *options, "-o", tmp_path / "b", status=2)
    assert "--lora-rank does nothing without --lora" in refused.err


def test_test_steers_nothing(cli, write, tmp_path):
    cli(*SVM, "-o", tmp_path / "a")
    cli(*SVM, "--test", write("t.conll", "Zed B-PER\nsat O\n"), "-o", tmp_path / "b")
    assert trials_of(tmp_path / "a") == trials_of(tmp_path / "b")


def test_an_interrupted_search_goes_on_to_the_same_trials(cli, tmp_path, monkeypatch):
    cli(*SVM, "-o", tmp_path / "whole")
    score, calls = Search._score, []

    def interrupting(*arguments):
        calls.append(1)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)
        return score(*arguments)

    monkeypatch.setattr(Search, "_score", staticmethod(interrupting))
    assert "--resume" in cli(*SVM, "-o", tmp_path / "broken", status=130).err
    cli(*SVM, "-o", tmp_path / "broken", "--resume")
    assert len(calls) == 6
    assert trials_of(tmp_path / "broken") == trials_of(tmp_path / "whole")


def test_poor_trials_of_a_network_are_pruned(cli, bert, write, tmp_path):
    config = write("c.toml", "[search]\ndropout = [0, 0.05, 0.1, 0.15, 0.2, 0.997, 0.998, 0.999]\n")
    options = ["--method", "frozen", "--model", bert, "--epochs", 4, "--lr", 0.3, "--json"]
    run = cli("tune", "sample:news", *options, "--config", config, "-o", tmp_path / "run").json
    states = [state for _, state, _ in trials_of(tmp_path / "run")]
    assert run["training"]["tuning"]["pruned"] == states.count("pruned") > 0
    assert run["metrics"]["dev"]["accuracy"] == run["training"]["tuning"]["best_score"]


def test_the_time_bounds_the_trials(cli, tmp_path):
    run = cli(
        "tune", "sample:news", "--method", "nb", "--max-time", "0.001s", "--json", "-o", tmp_path
    )
    assert run.json["training"]["tuning"]["trials"] == 1


@pytest.mark.parametrize(
    ("options", "search", "message"),
    [
        (["--method", "majority"], "", "nothing left to tune"),
        (["--method", "svm", "--lr", 1], "", "--lr is not a setting of svm"),
        (["--method", "svm", "--train-size", 4], "", "there is neither"),
        (["--method", "svm"], "seed = [1, 2]", "not seed"),
        (["--method", "svm"], "regulariser = 3", "cannot be searched"),
        (["--method", "svm"], "regulariser = [-1, 1]", "greater than 0"),
    ],
)
def test_a_search_that_cannot_work_is_refused(cli, write, tmp_path, options, search, message):
    config = ["--config", write("c.toml", f"[search]\n{search}\n")]
    assert (
        message in cli("tune", "sample:news", *options, *config, "-o", tmp_path / "r", status=2).err
    )


def test_a_time_too_short_for_two_trainings_is_refused(cli, tmp_path):
    options = ["--method", "ffn", "--steps", 10**6, "--max-time", "5s", "-o", tmp_path / "run"]
    assert "no room to search" in cli("tune", "sample:news", *options, status=2).err
