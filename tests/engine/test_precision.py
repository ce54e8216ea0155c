"""bf16 is the default where it is faster, and follows fp32.

torch emulates bf16 on any CPU, so these tests only pretend that the machine has the instructions.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import tmcli
from tmcli.engine import precision
from tmcli.engine.devices import place
from tmcli.engine.fast.cpu_bf16 import filler_sequences
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.sequences import Encoded
from tmcli.inference.jobs.work import PredictWork
from tmcli.inference.load import ModelInfo, Predictor
from tmcli.settings.model_options import DeviceOptions, LoadSettings

AMX = {"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": True}
AVX2 = {"cpu_name": "AMD EPYC", "avx2": True}
TEXTS = ["The striker scored twice.", "Shares of the bank fell after it warned of a lower profit."]


@pytest.fixture
def use_cpu(monkeypatch):
    """`use_cpu(capabilities)` pretends to have that CPU, on which even a tiny model gains."""

    def use(capabilities):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(precision, "_LEAST_HIDDEN_SIZE", 0)

    return use


def random_model(model_type="bert", width=32):
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=50, hidden_size=width, initializer_range=0.1, **sizes
    )
    torch.manual_seed(0)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def random_runner(name, model_type="bert"):
    return runner_for(
        place(random_model(model_type), DeviceOptions(device="cpu", precision=name)), None
    )


def random_batch(seed, size=9):
    """Return sequences of random lengths, each with a random choice of positions, or with none."""
    random = np.random.default_rng(seed)
    return [
        Encoded(random.integers(3, 50, length), np.flatnonzero(random.random(length) < 0.4))
        for length in random.integers(1, 40, size)
    ]


def scores(model, **options):
    predictor = Predictor(ModelInfo.find(str(model), False), LoadSettings(**options))
    return [record["score"] for record in predictor.predict(TEXTS)]


@pytest.mark.parametrize(
    ("capabilities", "model_type", "width", "expected"),
    [
        (AMX, "bert", 256, "bf16"),
        (AMX, "bert", 128, "fp32"),
        (AMX, "albert", 256, "fp32"),
        (AVX2, "bert", 256, "fp32"),
        ({"cpu_name": "AMD EPYC", "avx512_bf16": True}, "bert", 256, "bf16"),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True}, "bert", 256, "fp32"),
        ({"cpu_name": "Apple M2", "bf16": True}, "bert", 256, "fp32"),
    ],
)
def test_the_default_is_bf16_only_where_it_is_faster(
    monkeypatch, capabilities, model_type, width, expected
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    model = place(random_model(model_type, width), DeviceOptions(device="cpu"))
    assert precision.precision_of(model) == expected


@pytest.mark.parametrize("seed", range(20))
def test_fillers_round_both_sizes_up_to_multiples_of_32(seed):
    batch = random_batch(seed)
    filled = batch + filler_sequences(batch)
    assert sum(map(len, filled)) % 32 == 0
    assert sum(len(sequence.positions) for sequence in filled) % 32 == 0


@pytest.mark.parametrize("model_type", ["bert", "mpnet"])
def test_states_and_gradients_in_bf16_follow_fp32(use_cpu, model_type):
    use_cpu(AMX)
    results = []
    for name in ("fp32", "bf16"):
        runner = random_runner(name, model_type)
        states = runner.states(random_batch(0), layers=(1, -1))
        (states * torch.linspace(-1, 1, states.numel()).view_as(states).cos()).sum().backward()
        weights = runner.model.base_model.encoder.parameters()
        with torch.inference_mode():
            inferred = runner.states(random_batch(0), layers=(1, -1))
        gradient = torch.cat([weight.grad.flatten() for weight in weights])
        results.append((states.detach(), inferred, gradient))
    for exact, rounded in zip(*results, strict=True):
        assert 0 < (rounded - exact).norm() / exact.norm() < 0.02
    torch.testing.assert_close(results[0][1], results[0][0])


@pytest.mark.parametrize("model_type", ["bert", "mpnet"])
def test_in_bf16_a_sequence_has_the_same_states_in_any_batch(use_cpu, model_type):
    use_cpu(AMX)
    runner = random_runner("bf16", model_type)
    batch = random_batch(1, size=60)
    with torch.inference_mode():
        alone = torch.cat([runner.states([sequence]) for sequence in batch])
        torch.testing.assert_close(runner.states(batch), alone)


def test_inference_in_bf16_sees_weights_that_were_trained_or_loaded(use_cpu):
    use_cpu(AMX)
    runner = random_runner("bf16")
    original = {name: weight.clone() for name, weight in runner.model.state_dict().items()}
    infer = torch.inference_mode()(runner.states)
    batch = random_batch(0)
    before = infer(batch)
    runner.states(batch)[:, 0].sum().backward()
    torch.optim.Adam(runner.model.parameters(), lr=0.05).step()
    torch.testing.assert_close(infer(batch), runner.states(batch), atol=0.05, rtol=0)
    assert (infer(batch) - before).abs().max() > 0.5
    runner.model.load_state_dict(original)
    assert torch.equal(infer(batch), before)


@pytest.mark.parametrize("options", [{"steps": 5}, {"freeze": True}, {"steps": 5, "lora": True}])
def test_a_run_predicts_as_it_was_scored_if_the_machine_can(use_cpu, small_bert, tmp_path, options):
    use_cpu(AMX)
    run = tmcli.finetune("sample:news", tmp_path, model=small_bert, **options)
    assert run["model"]["encoder"]["precision"] == "bf16"
    stored = [json.loads(line) for line in (tmp_path / "predictions/test.jsonl").open()][::7]
    again = tmcli.load(tmp_path).predict([record["text"] for record in stored])
    assert [record["score"] for record in again] == pytest.approx(
        [record["score"] for record in stored], abs=1e-6
    )
    in_bf16, in_fp32 = scores(tmp_path), scores(tmp_path, precision="fp32")
    assert in_bf16 != in_fp32 == pytest.approx(in_bf16, abs=0.02)
    use_cpu(AVX2)
    assert scores(tmp_path) == in_fp32


def test_runs_in_fp32_and_of_format_1_keep_predicting_in_fp32(use_cpu, trained, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/v1/finetune-news.zip", tmp_path)
    models = [trained("finetune", "news"), tmp_path]
    use_cpu(AMX)
    for model in models:
        assert scores(model) == scores(model, precision="fp32") != scores(model, precision="bf16")


def test_calibrate_embed_and_export_stay_in_fp32(use_cpu, cli, small_bert, write, tmp_path):
    use_cpu(AMX)
    run = tmp_path / "run"
    tmcli.finetune("sample:news", run, model=small_bert, steps=5)
    safe = tmcli.calibrate(run, output=tmp_path / "safe", target_precision=0)
    assert safe["model"]["encoder"]["precision"] == "fp32"
    vectors = {}
    texts = write("texts.txt", "\n".join(TEXTS))
    for name in ("auto", "fp32", "bf16"):
        tmcli.embed(run, texts, tmp_path / f"{name}.npy", precision=name)
        vectors[name] = np.load(tmp_path / f"{name}.npy").tolist()
    assert vectors["auto"] == vectors["fp32"] != vectors["bf16"]
    cli("export", run, "-o", tmp_path / "onnx")
    assert scores(tmp_path / "onnx") == pytest.approx(scores(run, precision="fp32"), abs=1e-5)


def test_a_model_calibrated_in_bf16_says_why_it_cannot_run(use_cpu, cli, trained, tmp_path):
    model = trained("finetune", "news")
    use_cpu(AMX)
    tmcli.calibrate(model, output=tmp_path, target_precision=0, precision="bf16")
    use_cpu(AVX2)
    assert "was calibrated in bf16" in cli("predict", tmp_path, "--text", "A goal.", status=2).err


def test_a_prediction_job_reuses_no_block_of_another_precision(use_cpu, small_bert, tmp_path):
    use_cpu(AMX)
    identities = {}
    for name in ("auto", "fp32"):
        tmcli.finetune("sample:news", tmp_path / name, model=small_bert, steps=1, precision=name)
    for name in ("auto", "fp32"):
        work = PredictWork(ModelInfo.find(str(tmp_path / name), False), LoadSettings(), None, False)
        for cpu in (AMX, AVX2):
            use_cpu(cpu)
            identities.setdefault(name, set()).add(work.identity)
    assert (len(identities["auto"]), len(identities["fp32"])) == (2, 1)


def test_a_run_begun_in_bf16_finishes_elsewhere_with_a_warning(
    use_cpu, cli, small_bert, interrupted, tmp_path
):
    command = ["finetune", "sample:news", "--model", small_bert, "--steps", 4]
    use_cpu(AMX)
    interrupted(*command)
    use_cpu(AVX2)
    outcome = cli(*command, "--resume", "-o", tmp_path, "--json")
    assert "The run began in bf16" in outcome.err
    assert outcome.json["settings"]["precision"] == "fp32"


@pytest.mark.parametrize("way", [[], ["--refit"], ["--freeze"]])
@pytest.mark.parametrize(("first_cpu", "expected"), [(AMX, "bf16"), (AVX2, "fp32")])
def test_a_run_resumes_exactly_at_the_precision_that_it_began_with(
    use_cpu, cli, small_bert, interrupted, tmp_path, tmp_path_factory, first_cpu, expected, way
):
    options = ["--model", small_bert, "--steps", 4, "--dev-size", 0.1, *way]
    command = ["finetune", "sample:news", *options]
    unbroken = tmp_path_factory.mktemp("unbroken")
    use_cpu(first_cpu)
    cli(*command, "-o", unbroken)
    interrupted(*command)
    use_cpu(AMX)
    run = cli(*command, "--resume", "-o", tmp_path, "--json").json
    assert run["model"]["encoder"]["precision"] == expected
    resumed, whole = (
        [file.read_bytes() for file in sorted(folder.rglob("*.safetensors"))]
        for folder in (tmp_path, unbroken)
    )
    assert resumed == whole != []
