"""These tests check which weights each transfer technique changes, and which it keeps."""

import json
import math

import pytest
import torch
import transformers
from safetensors.torch import load_file

import tmcli
from tmcli.engine.optimiser import slanted_triangle

TEXTS = ["Shares fell.", "The striker scored twice in the second half of the final."]


@pytest.fixture
def tuned(cli, bert, tmp_path):
    def train(*options, data="sample:news", model=bert, name="run"):
        folder = tmp_path / name
        run = cli("finetune", data, "--model", model, *options, "--json", "-o", folder).json
        return folder, run

    return train


def changes(before, after):
    """For each weight of the encoder, its largest change."""
    old, new = (
        transformers.AutoModel.from_pretrained(folder).state_dict() for folder in (before, after)
    )
    return {
        name: float((new[name] - old[name]).abs().max()) for name in old if "pooler" not in name
    }


def level(name):
    return int(name.split(".")[2]) + 1 if ".layer." in name else 0


def head_size(folder):
    weights = load_file(folder / "model.safetensors")
    return sum(w.numel() for name, w in weights.items() if "pooler" in name or "classifier" in name)


@pytest.mark.parametrize("model_type", ["bert", "mpnet"])
@pytest.mark.parametrize(("frozen", "levels"), [(0, {1, 2}), (1, {2})])
def test_frozen_layers_stay_and_are_not_counted(tuned, tiny_model, model_type, frozen, levels):
    start = tiny_model(model_type)
    folder, run = tuned("--freeze-layers", frozen, "--steps", 2, model=start)
    assert {level(name) for name, change in changes(start, folder).items() if change} == levels
    weights = transformers.AutoModel.from_pretrained(start).state_dict()
    inside = sum(weight.numel() for name, weight in weights.items() if level(name) in levels)
    assert run["training"]["trainable_parameters"] == inside + head_size(folder)


def test_layer_decay_sets_each_levels_step(tuned, bert):
    # AdamW's first step is the rate itself, and the middle of one step is 5/9 of the peak.
    folder, _ = tuned("--layer-decay", 0.5, "--steps", 1, "--lr", 1e-3)
    biases = {level(n): c for n, c in changes(bert, folder).items() if n.endswith("Norm.bias")}
    expected = {depth: 1e-3 * 5 / 9 * 0.5 ** (2 - depth) for depth in range(3)}
    assert biases == pytest.approx(expected, rel=0.01)


def test_gradual_unfreezing_goes_from_the_top(tuned, monkeypatch):
    from tmcli.engine.optimiser import Optimiser

    widths, step = [], Optimiser.step

    def counting(self, done):
        groups = self.adamw.param_groups
        widths.append([any(p.grad is not None for p in group["params"]) for group in groups[::2]])
        return step(self, done)

    monkeypatch.setattr(Optimiser, "step", counting)
    tuned("--gradual", "--steps", 6)
    top, lower, embeddings, head = (list(column) for column in zip(*widths, strict=True))
    assert head == [True] * 6
    assert (top.index(True), lower.index(True)) == (1, 2)
    assert all(top[1:] + lower[2:])
    assert not any(embeddings[:3])


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "mpnet"])
def test_lora_is_merged_as_a_change_of_low_rank(tuned, tiny_model, model_type):
    start = tiny_model(model_type)
    folder, run = tuned("--lora", "--lora-rank", 2, "--steps", 5, "--lr", 0.01, model=start)
    old, new = (transformers.AutoModel.from_pretrained(f).state_dict() for f in (start, folder))
    moved = [name for name, change in changes(start, folder).items() if change]
    assert moved == [name for name in old if level(name) and old[name].ndim == 2]
    assert {int(torch.linalg.matrix_rank(new[n] - old[n], atol=1e-5)) for n in moved} == {2}
    low_rank = sum(2 * sum(old[name].shape) for name in moved)
    assert run["training"]["trainable_parameters"] == low_rank + head_size(folder)
    stock = transformers.pipeline("text-classification", str(folder), device="cpu")(TEXTS)
    ours = tmcli.load(folder).predict(TEXTS)
    assert [r["score"] for r in ours] == pytest.approx([r["score"] for r in stock], abs=1e-5)


@pytest.mark.parametrize("data", ["news", "ner"])
@pytest.mark.parametrize("head", ["mlp", "bilstm"])
def test_a_deep_head_learns_and_leaves_the_encoder_alone(cli, tuned, bert, head, data):
    options = ["--freeze", "--head", head, "--layers", "0,-1", "--steps", 80, "--lr", 5e-3]
    if head == "bilstm":
        options += ["--batch-size", 4 if data == "news" else 8]
    folder, run = tuned(*options, data=f"sample:{data}")
    assert not any(changes(bert, folder / "encoder").values())
    assert run["settings"]["layers"] == "0,2"
    again = cli("evaluate", folder, f"sample:{data}", "--json").json
    assert again == run["metrics"]["test"] | {"split": "test"}
    seen = cli("evaluate", folder, f"sample:{data}", "--split", "train", "--json").json
    assert seen[run["headline_metric"]] > {"news": 0.5, "ner": 0.2}[data]
    assert len(tmcli.load(folder).predict(["", "word"])) == 2


def test_the_slanted_triangle_trains_under_ten_steps(tuned, bert):
    folder, _ = tuned("--schedule", "slanted", "--steps", 3)
    assert 0 < max(changes(bert, folder).values()) < 0.01


def test_head_rows_are_kept_by_name(tuned, trained, write):
    source = trained("finetune", "news")
    rows = "".join(f"text {n},{label}\n" for n, label in enumerate(["World", "Art", "Sports"] * 2))
    options = ["--steps", 0, "--dev-size", 0, "--test-size", 0]
    folder, run = tuned(*options, data=write("a.csv", "text,label\n" + rows), model=source)
    assert run["training"]["kept_labels"] == ["Sports", "World"]
    old, new = (load_file(f / "model.safetensors")["classifier.weight"] for f in (source, folder))
    before = json.loads((source / "run.json").read_text())["labels"]
    for label in ("Sports", "World"):
        assert torch.equal(new[run["labels"].index(label)], old[before.index(label)])
    assert not (new[run["labels"].index("Art")] == old).all(dim=1).any()


def test_a_run_that_saw_the_test_texts_is_no_start(cli, tuned, bert, tmp_path):
    folder, _ = tuned("--steps", 1, "--refit")
    command = ["finetune", "sample:news", "--model", folder, "-o", tmp_path / "next"]
    assert "48 of the 48 test rows" in cli(*command, status=2).err


def test_an_auxiliary_task_of_another_kind_is_learnt(tuned, write, samples):
    config = write("c.toml", f'[[also]]\ndata = "{samples / "news"}"\nweight = 2\n')
    options = ["--config", config, "--steps", 60, "--lr", 2e-3]
    folder, run = tuned(*options, data="sample:ner")
    (also,) = run["training"]["also"]
    assert (also["task"], also["weight"]) == ("classification", 2)
    assert also["dev"] > 0.45
    _, report = transformers.AutoModelForTokenClassification.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values())


def test_an_auxiliary_task_never_trains_on_the_main_test_texts(tuned, samples):
    _, run = tuned("--also", "sample:news", "--steps", 1, "--test", samples / "news/dev.csv")
    assert run["splits"]["also 1"]["size"] == run["splits"]["train"]["size"] == 160
    command = ["--also", samples / "news/test.csv", "--steps", 1]
    with pytest.raises(AssertionError, match="under two labels"):
        tuned(*command, name="other")


def test_an_auxiliary_mlm_loss_lessens_forgetting(tuned):
    options = ["--track-forgetting", "--steps", 30, "--lr", 2e-3]
    plain = tuned(*options)[1]["training"]["forgetting"]
    held = tuned(*options, "--aux-mlm", "--aux-weight", 1, name="b")[1]["training"]["forgetting"]
    assert plain["before"] == held["before"]
    assert held["worsened_by"] < plain["worsened_by"] == plain["after"] - plain["before"] > 0


def test_forgetting_starts_from_the_source_runs_score_and_is_reported(
    cli, tuned, trained, tmp_path
):
    source = trained("finetune", "news")
    options = ["--track-forgetting", "--steps", 0]
    folder, run = tuned(*options, data="sample:ner", model=source)
    lost = run["training"]["forgetting"]
    accuracy = json.loads((source / "run.json").read_text())["metrics"]["dev"]["accuracy"]
    assert lost["before"] == lost["after"] == accuracy
    cli("report", folder, "-o", tmp_path / "report.html")
    assert "Forgetting" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("model_type", ["distilbert", "roberta", "mpnet"])
def test_any_masked_model_goes_on_pretraining(cli, tiny_model, model_type, tmp_path):
    command = ["pretrain", "sample:corpus", "--steps", 15, "--lr", 5e-3, "--max-length", 64]
    first = cli(*command, "--model", tiny_model(model_type), "--json", "-o", tmp_path / "a")
    assert "no trained head for masked language modelling" in first.err
    assert first.json["metrics"]["dev"]["mlm_loss"] < math.log(3000) - 0.3
    further = ["--model", tmp_path / "a", "--steps", 0, "--json", "-o", tmp_path / "b"]
    second = cli("pretrain", "sample:corpus", *further)
    assert "no trained head" not in second.err
    assert second.json["metrics"] == first.json["metrics"]
    stock = transformers.pipeline("fill-mask", str(tmp_path / "a"), device="cpu")("The [MASK] won.")
    (ours,) = tmcli.load(tmp_path / "a").predict("The [MASK] won.")[0]["masks"]
    assert [f["score"] for f in ours] == pytest.approx([f["score"] for f in stock], abs=1e-5)


@pytest.mark.parametrize("frozen", [[], ["--freeze"]])
def test_document_context_is_the_same_in_every_command(cli, tuned, samples, frozen):
    options = [
        "--context",
        "document",
        "--max-length",
        48,
        "--epochs",
        10,
        "--lr",
        2e-3 + 0.3 * len(frozen),
    ]
    folder, run = tuned(*options, *frozen, data="sample:ner")
    sentences = run["splits"]["train"]["size"]
    assert run["training"]["steps"] == 10 * math.ceil(sentences / run["settings"]["batch_size"])
    stored = [json.loads(line)["tags"] for line in (folder / "predictions/test.jsonl").open()]
    test = samples / "ner/test.conll"
    assert [record["tags"] for record in cli("predict", folder, test).records] == stored
    alone = cli("predict", folder, test, "--context", "sentence").records
    assert [record["tags"] for record in alone] != stored
    scored = cli("evaluate", folder, "sample:ner", "--json").json
    assert scored == run["metrics"]["test"] | {"split": "test"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--freeze", "--lora"], "Give one of the two"),
        (["--head", "mlp"], "without --freeze"),
        (["--freeze-layers", 2], "leaves none of 2"),
        (["--freeze", "--layers", 7], "has 0 to 2"),
        (["--context", "document"], "is for tagging"),
        (["--lora-rank", 4], "without --lora"),
        (["--unlabeled", "sample:news"], "has a label here already"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, bert, tmp_path, options, message):
    command = ["finetune", "sample:news", "--model", bert, *options, "-o", tmp_path / "run"]
    assert message in cli(*command, status=2).err


def test_each_way_is_a_variant_in_compare(cli, small_bert, trained, write, tmp_path):
    variants = """[variants]
    slanted = { method = "finetune", schedule = "slanted", layer-decay = 0.9, steps = 2 }
    lora = { steps = 2 }
    gradual = { steps = 2 }
    joint = { method = "finetune", also = "sample:ner", aux-mlm = true, steps = 2 }
    self = { method = "frozen", unlabeled = "sample:news", head = "mlp", steps = 2 }
    """
    variants += f'student = {{ method = "distill:{trained("finetune", "news")}", steps = 2 }}'
    options = ["--model", small_bert, "--train-sizes", 16, "--config", write("c.toml", variants)]
    report = cli("compare", "sample:news", *options, "--json", "-o", tmp_path / "all").json
    assert report["missing"] == []
    assert len(report["comparisons"][0]["results"]) == 6


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_bf16"), reason="no bf16 here")
@pytest.mark.parametrize("data", ["news", "ner"])
def test_bf16_on_a_processor_follows_fp32(tuned, data):
    losses = []
    for precision in ("fp32", "bf16"):
        options = ["--precision", precision, "--steps", 10, "--lr", 1e-3, "--device", "cpu"]
        folder, _ = tuned(*options, "--aux-mlm", data=f"sample:{data}", name=precision)
        losses.append([json.loads(line)["loss"] for line in (folder / "history.jsonl").open()])
    assert losses[0] != losses[1] == pytest.approx(losses[0], abs=0.02)


@pytest.mark.parametrize("kind", ["bert", "lstm"])
def test_the_learning_rates_that_reach_the_optimiser(request, tuned, monkeypatch, kind):
    from tmcli.engine.optimiser import Optimiser

    model, rates, step = request.getfixturevalue(kind), [], Optimiser.step

    def noting(self, done):
        norm = step(self, done)
        groups = self.adamw.param_groups
        rates.append([g["lr"] for g in groups if any(p.requires_grad for p in g["params"])])
        return norm

    monkeypatch.setattr(Optimiser, "step", noting)
    asked = ["--schedule", "slanted", "--gradual", "--layer-decay", 1 / 2.6] * (kind == "bert")
    tuned(*asked, "--steps", 10, "--lr", 1e-3, model=model)
    assert [*map(max, rates)] == pytest.approx(
        [1e-3 * slanted_triangle((n + 0.5) / 10) for n in range(10)]
    )
    assert len(set(rates[0])) == 1
    assert max(rates[-1]) / min(rates[-1]) == pytest.approx(2.6 ** (2 if kind == "bert" else 3))


def test_what_an_earlier_run_saw_is_known_through_any_chain(cli, tuned, lstm, small_bert, tmp_path):
    start = ["finetune", "sample:news", "--steps", 1, "-o", tmp_path / "new", "--model"]
    refitted, _ = tuned("--refit", "--steps", 1, model=lstm, name="lstm")
    assert "would be wrong" in cli(*start, refitted, status=2).err
    refitted, _ = tuned("--refit", "--steps", 1, name="bert")
    cli("pretrain", "sample:corpus", "--model", refitted, "--steps", 1, "-o", tmp_path / "more")
    assert "would be wrong" in cli(*start, tmp_path / "more", status=2).err
    assert "without their labels" not in cli(*start, small_bert).err
    assert "without their labels" in cli(*start, small_bert, "--fold", "1/3", "--overwrite").err
    assert (
        "more labelled examples than --train-size"
        in cli(
            *start[:4], "-o", tmp_path / "few", "--model", tuned("--steps", 1)[0], "--train-size", 8
        ).err
    )


def test_an_auxiliary_task_on_the_same_file_never_trains_on_its_test_rows(tuned, write):
    from tmcli.runs.seen_texts import Seen

    rows = "".join(
        f"title {n},body {n} of a longer text,{'ab'[n % 2]},{'xyz'[n % 3]}\n" for n in range(60)
    )
    data = write("a.csv", "title,body,label,sub\n" + rows)
    config = write(
        "c.toml", f'[[also]]\ndata = {json.dumps(str(data))}\nlabel-column = "sub"\ndev-size = 0'
    )
    columns = ["--text-column", "title", "--text-column", "body"]
    folder, run = tuned(*columns, "--config", config, "--steps", 1, data=data)
    tested = [json.loads(line)["text"] for line in (folder / "predictions/test.jsonl").open()]
    assert not Seen.read(folder).trained_on(tested).any()
    assert run["splits"]["also 1"]["size"] == run["splits"]["train"]["size"]


def test_labels_are_matched_in_any_case(cli, tuned, trained, write, tmp_path):
    source = trained("finetune", "news")
    data = write("a.csv", "text,label\n" + "a b,world\nc d,sports\n" * 3)
    options = ["--steps", 1, "--dev-size", 0, "--test-size", 0]
    assert tuned(*options, data=data, model=source)[1]["training"]["kept_labels"] == [
        "sports",
        "world",
    ]
    student = cli("distill", source, data, *options, "--json", "-o", tmp_path / "student").json
    assert student["labels"] == ["sports", "world"]


def test_a_comparison_names_the_methods_that_had_help(cli, word_vectors, tmp_path):
    command = ["compare", "sample:news", "--vectors", word_vectors, "--json", "-o", tmp_path]
    assert "None of these" in cli(*command, "--methods", "svm", status=2).err
    cli(*command, "--methods", "svm,logreg")
    assert {path.parent.name for path in tmp_path.glob("*/run.json")} == {
        "svm-all-seed0",
        "logreg+vectors-all-seed0",
    }
