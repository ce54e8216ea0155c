"""Runs that an older recipe made are kept, and never taken for today's."""

import json

from tmcli.runs.record import read_run


def edit(path, settings=(), **values):
    record = json.loads(path.read_text())
    record["settings"] |= dict(settings)
    path.write_text(json.dumps(record | values))


def test_compare_keeps_older_runs_and_ranks_none_of_them(cli, tmp_path):
    command = ["compare", "sample:ner", "-o", tmp_path, "--json", "--methods"]
    cli(*command, "majority,nb")
    for name in ("majority", "nb"):
        edit(tmp_path / f"{name}-all-seed0/run.json", recipe=1)
    (tmp_path / "nb-all-seed0/mine.txt").write_text("mine")
    report = cli(*command, "nb,svm").json
    assert {(run["method"], run["recipe"]) for run in report["runs"]} == {("nb", 2), ("svm", 2)}
    assert read_run(tmp_path / "majority-all-seed0").recipe == 1
    assert read_run(tmp_path / "older-recipes/nb-all-seed0").recipe == 1
    assert (tmp_path / "older-recipes/nb-all-seed0/mine.txt").read_text() == "mine"
    assert "majority-all-seed0, older-recipes/nb-all-seed0" in cli("report", tmp_path).out


def test_an_unfinished_run_resumes_with_the_defaults_that_it_recorded(
    cli, bert, interrupted, tmp_path
):
    command = ["finetune", "sample:news", "--model", bert, "--steps", 4]
    edit(interrupted(*command), {"long": "truncate"}, recipe=1)
    outcome = cli(*command, "--resume", "-o", tmp_path, "--json")
    assert "Resuming from step" in outcome.err
    assert (outcome.json["recipe"], outcome.json["settings"]["long"]) == (1, "truncate")
    assert "finished already" in cli(*command, "--resume", "-o", tmp_path).err


def test_a_checkpoint_that_no_longer_fits_is_refused_and_kept(cli, interrupted, tmp_path):
    command = ["baseline", "sample:news", "--method", "cnn", "--steps", 4]
    edit(interrupted(*command), recipe=1)
    assert "another release" in cli(*command, "--resume", "-o", tmp_path, status=2).err
    assert (tmp_path / "unfinished/checkpoint.pt").is_file()
