"""These tests cover `tmcli compare`, cross-validation, refitting and calibration."""

import json
import re
import shlex
import shutil
import signal
import time
from collections import Counter
from dataclasses import replace

import pytest

import tmcli
from tests.helpers.readers import read, table
from tests.helpers.small_models import short_default_training
from tmcli.methods.registry import METHODS
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.scoring.calibration import calibration_error

NEWS = ["compare", "sample:news"]


def stamps(folder):
    return {file.parent.name: file.stat().st_mtime_ns for file in folder.glob("*/run.json")}


def stored(folder, split="test"):
    return [json.loads(line) for line in (folder / f"predictions/{split}.jsonl").open()]


@pytest.mark.parametrize(
    ("data", "methods"),
    [
        ("news", ["majority", "nb", "svm", "zeroshot", "frozen", "fewshot", "finetune"]),
        ("ner", ["majority", "nb", "crf", "frozen", "finetune"]),
    ],
)
def test_the_default_set_runs_cheapest_first_on_the_same_subsamples(
    cli, small_bert, tmp_path, data, methods
):
    options = ["--model", small_bert, "--train-sizes", 16, "--json", "-o", tmp_path]
    with short_default_training():
        outcome = cli("compare", f"sample:{data}", *options)
    made = stamps(tmp_path)
    assert sorted(made, key=made.get) == [
        f"{method}-{0 if method == 'zeroshot' else 16}-seed0" for method in methods
    ]
    labelled = [run for run in outcome.json["runs"] if run["method"] != "zeroshot"]
    assert len({json.dumps(run["splits"]) for run in labelled}) == 1
    assert outcome.err.index("Expected about") < outcome.err.index("frozen, 16 examples")
    assert (tmp_path / "report.html").is_file()


def test_the_winners_folder_is_named(cli, tmp_path):
    told = cli(*NEWS, "--methods", "majority,svm", "-o", tmp_path).out
    assert f"tmcli predict {tmp_path / 'svm-all-seed0'} " in told.strip().splitlines()[-1]
    with pytest.raises(tmcli.InputError, match="is a comparison"):
        tmcli.load(tmp_path)


def test_a_result_is_the_run_that_its_own_command_makes(cli, tmp_path):
    cli(
        *NEWS,
        "--methods",
        "svm",
        "--train-sizes",
        "20,all",
        "--seeds",
        2,
        "--eval-size",
        30,
        "-o",
        tmp_path / "all",
    )
    alone = cli(
        "baseline",
        "sample:news",
        "--train-size",
        20,
        "--seed",
        1,
        "--eval-size",
        30,
        "--json",
        "-o",
        tmp_path / "one",
    ).json
    inside = json.loads((tmp_path / "all/svm-20-seed1/run.json").read_text())
    assert [inside[key] for key in ("splits", "metrics", "requested")] == [
        alone[key] for key in ("splits", "metrics", "requested")
    ]
    assert set(stamps(tmp_path / "all")) == {"svm-20-seed0", "svm-20-seed1", "svm-all-seed0"}


def test_only_what_is_missing_is_done(cli, tmp_path):
    cli(*NEWS, "--methods", "nb", "-o", tmp_path)
    before = stamps(tmp_path)
    cli(*NEWS, "--methods", "nb,svm", "-o", tmp_path)
    assert stamps(tmp_path).items() > before.items()
    after = stamps(tmp_path)
    assert (
        "the test data"
        in cli(*NEWS, "--methods", "nb", "--eval-size", 9, "-o", tmp_path, status=2).err
    )
    command = shlex.split(json.loads((tmp_path / "compare.json").read_text())["command"])
    assert "2 are done" in cli(*command[1:]).err
    assert stamps(tmp_path) == after
    cli(*NEWS, "--methods", "nb", "--overwrite", "-o", tmp_path)
    assert stamps(tmp_path)["nb-all-seed0"] > before["nb-all-seed0"]


def test_the_report_gives_each_command_that_its_runs_need(cli, tmp_path):
    def told_after(methods):
        cli(*NEWS, "--methods", methods, "-o", tmp_path)
        part = (tmp_path / "report.html").read_text().partition("To repeat it")[2]
        return re.findall(r"--methods ([a-z,]+)", part)

    assert told_after("nb") == ["nb"]
    assert told_after("svm") == ["nb", "svm"]
    assert told_after("majority,nb") == ["svm", "majority,nb"]
    assert told_after("majority,nb,svm") == ["majority,nb,svm"]


@short_default_training()
def test_a_frozen_encoder_reads_each_text_once_and_is_charged_for_all(
    cli, small_bert, tmp_path, monkeypatch
):
    seen, read = Counter(), EncoderFeatures.states
    monkeypatch.setenv("TMCLI_CACHE", str(tmp_path / "cache"))

    def slowly(features, reader, inputs, dtype):
        seen.update(inputs)
        time.sleep(0.005 * len(inputs))
        return read(features, reader, inputs, dtype)

    monkeypatch.setattr(EncoderFeatures, "states", slowly)
    monkeypatch.setattr("tmcli.experiments.comparison.runner.expected_seconds", lambda runs: 0)
    command = [*NEWS, "--methods", f"frozen:{small_bert}", "--json", "-o", tmp_path / "all"]
    cli(*command, "--train-sizes", "16,64", "--seeds", 2)
    last = cli(*command, "--train-sizes", "all").json["runs"][-1]
    assert (len(seen), max(seen.values())) == (240, 1)
    assert last["timing"]["test_seconds"] > 0.004 * 48
    alone = cli(
        "finetune",
        "sample:news",
        "--model",
        small_bert,
        "--freeze",
        "--json",
        "-o",
        tmp_path / "one",
    ).json
    assert last["metrics"] == alone["metrics"]


def test_a_method_that_fails_is_reported_and_the_others_finish(cli, tmp_path):
    outcome = cli(*NEWS, "--methods", "finetune:no/such,nb", "--seeds", 2, "--json", "-o", tmp_path)
    assert outcome.err.count("failed") == 1
    assert [run["method"] for run in outcome.json["runs"]] == ["nb"]
    assert "finetune:no/such, 2 runs" in (tmp_path / "report.html").read_text()


def test_a_time_limit_keeps_the_checkpoint_and_names_the_unfinished_runs(
    cli, small_bert, write, tmp_path, monkeypatch
):
    from tmcli.engine.loop import _Loop

    timers, update = [], _Loop.update

    class ByHand:
        def __init__(self, seconds, action):
            timers.append((seconds, action))

        start = cancel = staticmethod(lambda: None)

    def running_out(loop, step, done):
        if step == 6:
            timers[0][1]()
        return update(loop, step, done)

    config = write(
        "c.toml", f'[variants.slow]\nmethod = "finetune"\nmodel = "{small_bert}"\nsteps = 12\n'
    )
    command = [*NEWS, "--methods", "nb", "--config", config, "--json", "-o", tmp_path / "all"]
    with monkeypatch.context() as patch:
        patch.setattr("threading.Timer", ByHand)
        patch.setattr(_Loop, "update", running_out)
        cut = cli(*command, "--max-time", "10m").json
    assert 500 < timers[0][0] < 600
    assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler
    assert cut["missing"] == [
        {"variant": "slow", "run": "slow, all examples", "reason": "cut short by --max-time"}
    ]
    assert (tmp_path / "all/slow-all-seed0/unfinished/checkpoint.pt").is_file()
    finished = cli(*command).json
    assert (finished["missing"], finished["runs"][-1]["training"]["steps"]) == ([], 12)


def test_compare_runs_a_method_that_is_added_to_the_registry(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "newer", replace(METHODS["nb"], chosen_by={"regulariser": 7.0}))
    (run,) = cli(*NEWS, "--methods", "newer", "--json", "-o", tmp_path).json["runs"]
    assert (run["method"], run["settings"]["regulariser"]) == ("newer", 7)


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        (["--methods", "svn"], "", "no method 'svn'"),
        (["--methods", "crf"], "", "does not do classification"),
        (["--methods", "svm:bert"], "", "--model is not a setting of svm"),
        (["--train-sizes", "32,lots"], "", "32,256,all"),
        (["--dev-size", 0, "--folds", 3], "", "no dev split"),
        (["--train-sizes", 32, "--refit"], "", "Add all"),
        (["--report", "a.pdf"], "", ".tex"),
        ([], '[variants.nb]\nmethod = "svm"', "Rename it"),
        ([], '[variants.a]\nmethod = "svm"\nsplit-seed = 3', "same for every method"),
        ([], '[variants.a]\nmethod = "svm"\nregulariser = -1', "variant a"),
    ],
)
def test_a_fault_in_the_call_is_reported_before_anything_is_written(
    cli, write, tmp_path, options, config, message
):
    outcome = cli(
        *NEWS, *options, "--config", write("c.toml", config), "-o", tmp_path / "all", status=2
    )
    assert message in outcome.err
    assert not (tmp_path / "all").exists()


def test_a_report_never_replaces_the_data_or_a_run(cli, samples, tmp_path):
    data = shutil.copy(samples / "news/train.csv", tmp_path)
    command = ["compare", data, "--methods", "nb", "-o", tmp_path / "all"]
    cli(*command)
    for path in (data, tmp_path / "all/compare.json", tmp_path / "all/nb-all-seed0/features.json"):
        cli(*command, "--report", path, status=2)
        cli("report", tmp_path / "all", "-o", path, status=2)


def test_learning_nothing_is_said_and_not_shipped(cli, write, tmp_path):
    path = write(
        "a.csv", table((f"row{n}", "rare" if n % 12 == 0 else "usual") for n in range(240))
    )
    outcome = cli("compare", path, "--methods", "majority,nb", "--refit", "-o", tmp_path / "all")
    assert "to beat a constant answer" in outcome.out
    assert not (tmp_path / "all/refit").exists()


def test_a_run_that_two_comparisons_hold_counts_once(cli, tmp_path):
    for name in "ab":
        cli(*NEWS, "--methods", "nb", "-o", tmp_path / name)
    assert len(cli("report", tmp_path, "--json").json["comparisons"][0]["results"]) == 1


def test_a_time_that_is_already_up_is_reported(cli, tmp_path):
    assert "cut short" in cli(*NEWS, "--max-time", "0.0001s", "-o", tmp_path, status=1).err


def test_an_interrupted_overwrite_counts_no_old_run_and_can_go_on(cli, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    command = [*NEWS, "--methods", "nb,svm", "-o", tmp_path]
    cli(*command)
    before = stamps(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("tmcli.methods.linear.learners.Svm.learn", interrupted)
        cli(*command, "--overwrite", status=130)
    state = cli("report", tmp_path, "--json").json
    assert [run["method"] for run in state["runs"]] == ["nb"]
    assert [missing["variant"] for missing in state["missing"]] == ["svm"]
    assert "1 are done" in cli(*command).err
    assert all(stamp > before[name] for name, stamp in stamps(tmp_path).items())


def test_a_method_with_a_fold_missing_gets_no_score(cli, tmp_path):
    cli(*NEWS, "--methods", "nb,svm", "--folds", 3, "-o", tmp_path)
    shutil.rmtree(tmp_path / "svm-all-seed0-fold3")
    (study,) = cli("report", tmp_path, "--json").json["comparisons"]
    assert [row["method"] for row in study["results"]] == ["nb"]
    assert "svm-all-seed0-fold2" in cli("report", tmp_path).out


def test_a_refit_has_the_scores_of_its_own_comparison_and_is_not_offered_once_stale(cli, tmp_path):
    cli(
        "compare",
        "sample:ner",
        "--methods",
        "majority,nb",
        "--train-sizes",
        "32,all",
        "-o",
        tmp_path,
    )
    result = cli(
        *NEWS, "--methods", "majority,nb", "--folds", 2, "--refit", "--json", "-o", tmp_path
    ).json
    (study,) = (study for study in result["comparisons"] if study["data"] == "sample:news")
    test = json.loads((tmp_path / "refit/run.json").read_text())["metrics"]["test"]
    assert (test["n"], test["accuracy"]) == (240, study["results"][0]["test"])

    def offered(outcome):
        return set(re.findall(r"tmcli predict \S*/([\w-]+)", outcome.out))

    assert offered(cli("report", tmp_path)) == {"nb-all-seed0", "refit"}
    other_cut = ["--methods", "majority,nb", "--folds", 2, "--split-seed", 1, "--overwrite"]
    again = cli(*NEWS, *other_cut, "-o", tmp_path)
    assert offered(again) == {"nb-all-seed0", "nb-all-seed0-fold1"}


def test_a_folder_of_other_things_is_refused(cli, write, tmp_path):
    write("report.html", "mine")
    assert "not a comparison" in cli(*NEWS, "-o", tmp_path, status=2).err


def test_folds_test_every_row_once_and_keep_groups_together(cli, samples, write, tmp_path):
    rows = [(e.text, e.label, at // 3) for at, e in enumerate(read(samples / "news"))]
    path = write("a.csv", table(rows, ("text", "label", "who")))
    options = ["--methods", "nb", "--folds", 4, "--group-column", "who", "--json"]
    (result,) = cli("compare", path, *options, "-o", tmp_path / "all").json["comparisons"][0][
        "results"
    ]
    folds = [stored(tmp_path / f"all/nb-all-seed0-fold{number}") for number in range(1, 5)]
    records = [record for fold in folds for record in fold]
    assert sorted(record["line"] for record in records) == list(range(2, 162))
    assert sum(len({record["group"] for record in fold}) for fold in folds) == 54
    assert result["test"] == sum(record["label"] == record["gold"] for record in records) / 160
    again = cli(
        "evaluate", tmp_path / "all/nb-all-seed0-fold2", path, "--split", "test", "--json"
    ).json
    assert again["n"] == len(folds[1])


@pytest.mark.parametrize(
    "command", [["baseline"], ["finetune", "--freeze"], ["finetune", "--epochs", 2]]
)
def test_a_refit_keeps_the_earlier_scores_and_learns_the_held_out_rows(
    cli, small_bert, samples, write, tmp_path, command
):
    test = write("test.csv", table([("zebra zebra", "Only here"), ("goal", "Sports")]))
    command = [
        *command,
        samples / "news/train.csv",
        "--test",
        test,
        "--json",
        *["--model", small_bert] * (command[0] == "finetune"),
    ]
    plain, refit = (
        cli(*command, "-o", tmp_path / "a").json,
        cli(*command, "--refit", "-o", tmp_path / "b").json,
    )
    assert refit["metrics"] == {
        split: m and m | {"of_earlier_model": True} for split, m in plain["metrics"].items()
    }
    assert refit["refit"]["examples"] == 162
    assert "Only here" in tmcli.load(tmp_path / "b").labels


def test_compare_refits_only_its_winner_and_only_once(cli, tmp_path):
    command = [*NEWS, "--methods", "majority,svm", "--refit", "--json", "-o", tmp_path]
    runs = {run["folder"].rsplit("/")[-1]: run for run in cli(*command).json["runs"]}
    assert runs["refit"]["refit"] == {
        "examples": 240,
        "settings": runs["svm-all-seed0"]["training"]["chosen"],
    }
    before = stamps(tmp_path)
    assert len(cli(*command).json["comparisons"][0]["results"]) == 2
    assert stamps(tmp_path) == before


@pytest.mark.parametrize("method", ["svm", "nb", "logreg", "frozen", "finetune"])
def test_a_saved_classifier_gives_the_calibrated_scores_of_its_run(trained, method):
    folder = trained(method, "news")
    run, records = json.loads((folder / "run.json").read_text()), stored(folder, "dev")
    assert run["calibrated"]
    assert run["temperature"] != pytest.approx(1, abs=0.01)
    again = tmcli.load(folder).predict([record["text"] for record in records])
    assert [r["score"] for r in again] == pytest.approx([r["score"] for r in records], abs=2e-3)


@pytest.mark.realdata
@pytest.mark.parametrize("method", ["svm", "nb"])
def test_calibrated_scores_can_be_taken_at_their_word(cli, real_data, tmp_path, method):
    """The temperature is fitted on 400 dev rows, so one split alone is a noisy measure."""
    errors = []
    for seed in range(5):
        options = ["--method", method, "--split-seed", seed, "-o", tmp_path / str(seed)]
        cli("baseline", real_data / "ag_news_original", *options)
        records = stored(tmp_path / str(seed))
        right = [record["label"] == record["gold"] for record in records]
        errors.append(calibration_error([record["score"] for record in records], right))
    assert sum(errors) / len(errors) < 0.04
