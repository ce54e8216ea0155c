"""TensorBoard gets the same training history as the run folder."""

import json

import pytest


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
