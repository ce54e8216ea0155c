"""Each tracker gets the same history and scores as the run folder."""

import json

import pytest

from tests.helpers.processes import python


def test_tensorboard_gets_the_whole_history_across_a_resume(cli, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from tmcli.methods.networks.base import NetworkMethod

    def interrupt(self):
        raise KeyboardInterrupt

    command = ["baseline", "sample:news", "--method", "ffn", "--epochs", 2, "-o", tmp_path]
    command += ["--log-to", "tensorboard", "--checkpoint-every", "0.0001s", "--resume"]
    with monkeypatch.context() as patch:
        patch.setattr(NetworkMethod, "_score", interrupt)
        cli(*command, status=130)
    assert "Resuming from step" in cli(*command).err
    history = [json.loads(line) for line in (tmp_path / "history.jsonl").open()]
    logged = EventAccumulator(str(tmp_path / "logs/train")).Reload()
    for key in ("loss", "selection_score"):
        expected = {entry["step"]: entry[key] for entry in history if key in entry}
        assert {e.step: e.value for e in logged.Scalars(key)} == pytest.approx(expected)


COMPARE = ["compare", "sample:news", "--methods", "nb,ffn", "--train-sizes", 32]


def accuracies(folder):
    return {
        f"{folder.name}/{path.parent.name}": json.loads(path.read_text())["metrics"]["test"][
            "accuracy"
        ]
        for path in folder.glob("*/run.json")
    }


def test_mlflow_gets_each_run_of_a_comparison(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    import mlflow

    cli(*COMPARE, "--log-to", "mlflow", "-o", tmp_path / "all")
    runs = mlflow.search_runs(experiment_names=["tmcli"], output_format="list")
    logged = {run.info.run_name: run.data.metrics["test/accuracy"] for run in runs}
    assert logged == accuracies(tmp_path / "all")
    (ffn,) = (run for run in runs if run.data.params["method"] == "ffn")
    curve = mlflow.MlflowClient().get_metric_history(ffn.info.run_id, "train/loss")
    history = map(json.loads, (tmp_path / "all/ffn-32-seed0/history.jsonl").open())
    assert {point.step: point.value for point in curve} == {e["step"]: e["loss"] for e in history}


WITH_WANDB = """
import json, sys, wandb, tmcli

logged, finish = {}, wandb.Run.finish

def record(run, *arguments, **options):
    logged[run.name] = run.summary["test/accuracy"]
    finish(run, *arguments, **options)

wandb.Run.finish = record
tmcli.compare("sample:news", sys.argv[1], methods="nb,ffn", train_sizes=32, log_to="wandb")
print(json.dumps(logged))
"""


def test_wandb_gets_each_run_of_a_comparison_offline(tmp_path):
    folders = {
        f"WANDB_{name}": str(tmp_path) for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR")
    }
    # In a new process, no earlier training has set accelerate up.
    printed = python(
        "-c",
        WITH_WANDB,
        tmp_path / "all",
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        **folders,
    )
    assert json.loads(printed) == accuracies(tmp_path / "all")
    assert len(list(tmp_path.glob("wandb/offline-run-*/*.wandb"))) == 2
