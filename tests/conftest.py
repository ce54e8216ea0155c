"""These fixtures run the real CLI in this process and offline, and make tiny models once."""

import gc
import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import typer.main
import typer.testing
from filelock import FileLock

from tests.helpers.small_models import NEWS_CLASSES, narrow_bert

_CACHE = tempfile.TemporaryDirectory(prefix="tmcli-tests-")
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": _CACHE.name, "COLUMNS": "120"}
os.environ["TMCLI_CACHE"] = str(Path(_CACHE.name, "embeddings"))
# Each worker has one core. Processes whose results are compared also need equal thread counts,
# because the count changes the rounding, which SVD and Adam magnify.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Typer's runner would build every command again for each of some thousands of calls.
typer.testing._get_command = cache(typer.main.get_command)

# torch and transformers hold a million objects, and a full garbage collection takes a third of a
# second to visit them. So collections are made rare, and the hooks below exempt what survives.
gc.set_threshold(100_000, 20, 100)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_logfinish():
    gc.collect()
    gc.freeze()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def records(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


@cache
def _reuse_onnx_registry():
    """Stop torch from parsing its ONNX operators again, for half a second, in every export."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))


def run_cli(*arguments, status=0):
    """Run a command, assert its exit status, and return what it printed."""
    from tmcli.cli.app import app

    words = [str(part) for part in arguments]
    if words[:1] == ["export"]:
        _reuse_onnx_registry()
    result = typer.testing.CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    assert "Traceback" not in result.stderr
    return Outcome(result.exit_code, result.stdout, result.stderr)


@pytest.fixture(scope="session")
def cli():
    return run_cli


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def interrupted(cli, tmp_path, monkeypatch):
    """`interrupted(*command)` leaves a checkpoint, and returns the file of its request."""
    from tmcli.engine import loop

    def run(*command):
        save = loop.save_checkpoint

        def save_and_stop(*arguments, **options):
            save(*arguments, **options)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(loop, "save_checkpoint", save_and_stop)
            cli(*command, "--checkpoint-every", "0.001s", "-o", tmp_path, status=130)
        return tmp_path / "unfinished/request.json"

    return run


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent.parent / "data"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TMCLI_DATA"):
        pytest.skip("TMCLI_DATA is not set")
    return Path(os.environ["TMCLI_DATA"])


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, make)` returns a folder that `make(folder)` writes once for all workers.

    A test that changes such a folder must copy it first. The folder is written under another name
    and then renamed, so no shared run lies where it was trained.
    """
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    root /= "shared"
    root.mkdir(exist_ok=True)

    def get(name, make):
        folder = root / name
        with FileLock(root / f"{name}.lock"):
            if not folder.exists():
                draft = Path(tempfile.mkdtemp(dir=root)) / name
                make(draft)
                draft.rename(folder)
        return folder

    return get


@pytest.fixture(scope="session")
def shared_run(shared):
    """`shared_run(name, *command)` returns the command's output folder, made once."""

    def get(name, *command):
        return shared(name, lambda folder: run_cli(*command, "-o", folder))

    return get


@pytest.fixture(scope="session")
def vocabulary(shared_run):
    corpus = ["sample:corpus", "sample:news", "sample:ner"]
    return shared_run("vocab", "vocab", *corpus, "--cased", "--vocab-size", 3000, "--public-corpus")


@pytest.fixture(scope="session")
def bert(shared_run, vocabulary):
    """Return the folder of a tiny BERT that knows the words of the news and NER samples."""
    corpus = ["sample:corpus", "sample:news"]
    return shared_run("bert", "pretrain", *corpus, "--vocab", vocabulary, "--steps", 20)


@pytest.fixture(scope="session")
def small_bert(shared_run, vocabulary):
    """Return `bert` at half the width. It trains faster, and learns classes but hardly any tags."""
    corpus = ["sample:corpus", "sample:news"]
    with narrow_bert():
        return shared_run("small-bert", "pretrain", *corpus, "--vocab", vocabulary, "--steps", 20)


@pytest.fixture(scope="session")
def task_bert(shared_run):
    """Return the folder of a tiny BERT that knows the words of the other tasks' samples."""
    corpus = ["sample:reviews", "sample:pairs", "sample:questions"]
    return shared_run("task-bert", "pretrain", *corpus, "--steps", 10, "--public-corpus")


@pytest.fixture(scope="session")
def tiny_seq2seq(shared, samples):
    """`tiny_seq2seq(model_type)` returns the folder of a random encoder-decoder."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

    sizes = {
        "t5": {"d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0},
        "bart": {"max_position_embeddings": 48, "forced_eos_token_id": 1, "bos_token_id": 0}
        | {
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 32))
        },
    }

    def save(model_type, folder):
        words = Tokenizer(models.WordLevel(unk_token="<unk>"))
        words.pre_tokenizer, words.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        text = (samples / "translation/train.csv").read_text(encoding="utf-8")
        trainer = trainers.WordLevelTrainer(special_tokens=["<pad>", "</s>", "<unk>"])
        words.train_from_iterator(text.replace(",", "\n").split("\n"), trainer)
        words.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
        PreTrainedTokenizerFast(
            tokenizer_object=words, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
        ).save_pretrained(folder)
        special = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}
        config = AutoConfig.for_model(
            model_type,
            vocab_size=words.get_vocab_size(),
            d_model=32,
            **special,
            **sizes[model_type],
        )
        torch.manual_seed(0)
        AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)

    def get(model_type):
        return shared(f"random-{model_type}", lambda folder: save(model_type, folder))

    return get


@pytest.fixture(scope="session")
def lstm(shared_run):
    options = ["--arch", "awd-lstm", "--steps", 40, "--batch-size", 8]
    return shared_run("lstm", "pretrain", "sample:corpus", "sample:news", *options)


@pytest.fixture(scope="session")
def word_vectors(shared_run):
    options = ["--min-count", 1, "--dimension", 24, "--threads", 1, "--subsample", 0.001]
    return shared_run("vectors", "vectors", "train", "sample:corpus", "sample:news", *options)


@pytest.fixture(scope="session")
def trained(shared, shared_run, request):
    """`trained(method, data)` returns the folder of that method's run on that sample."""
    fixture = request.getfixturevalue

    def zero_shot(folder):
        classes = folder.with_name("classes.csv")
        classes.write_text(NEWS_CLASSES, encoding="utf-8")
        data = ["--unlabeled", "sample:news", "--test", "sample:news"]
        run_cli("zeroshot", classes, *data, "--model", fixture("bert"), "-o", folder)

    def command(method, data):
        if method in ("ffn", "cnn", "bilstm"):
            return ["baseline", "--method", method, "--epochs", 8, "--lr", 0.02, "--hidden", 32]
        if method == "ulmfit":
            return ["finetune", "--model", fixture("lstm"), "--epochs", 6, "--lr", 0.05]
        if method == "static":
            student = ["--student", "static", "--model", fixture("small_bert"), "--steps", 60]
            return ["distill", train("svm", data), *student]
        if method not in ("finetune", "frozen", "fewshot", "distill"):
            return ["baseline", "--method", method]
        if data == "translation":
            options = ["--epochs", 25, "--lr", 1e-2, "--dropout", 0, "--beams", 2]
            return ["finetune", "--model", fixture("tiny_seq2seq")("t5"), *options]
        encoders = {"news": "small_bert", "ner": "bert", "prices": "small_bert"}
        encoder = fixture(encoders.get(data, "task_bert"))
        if method == "frozen":
            return ["finetune", "--model", encoder, "--freeze"]
        if method == "fewshot":
            return ["finetune", "--model", encoder, "--few-shot", "--epochs", 4, "--lr", 2e-3]
        verb = ["distill", train("svm", data)] if method == "distill" else ["finetune"]
        if data == "pairs":
            return [*verb, "--model", encoder, "--epochs", 20, "--lr", 1e-3]
        return [*verb, "--model", encoder, "--epochs", 10, "--lr", 3e-3 if data == "news" else 2e-3]

    def train(method, data):
        if method == "zeroshot":
            return shared("zeroshot-news", zero_shot)
        return shared_run(f"{method}-{data}", *command(method, data), f"sample:{data}")

    return train


@pytest.fixture(scope="session")
def reusing_the_trace(shared_run, trained):
    """Return a context in which an export of `trained("finetune", "news")` is not traced again.

    Tracing takes seconds, so the export copies the graph of an earlier one. All else runs as usual.
    `logit_factor` scales the original's logits afterwards, which makes the graph a wrong one.
    """

    @contextmanager
    def reusing(logit_factor=1):
        from tmcli.inference.onnx.model import ExportLayout

        earlier = shared_run("onnx", "export", trained("finetune", "news"))

        def copy_graphs(model, folder):
            for name in ("model.onnx", "tokenizer.json"):
                shutil.copyfile(earlier / name, folder / name)
            model.scale_logits(logit_factor)
            return ExportLayout(
                **json.loads((earlier / "run.json").read_text())["export"]["layout"]
            )

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tmcli.inference.onnx.export.write_graphs", copy_graphs)
            yield

    return reusing


@pytest.fixture(scope="session")
def tiny_model(shared, vocabulary):
    """`tiny_model(model_type)` returns the folder of a random encoder of that architecture.

    Tests that export the encoder ask for `layers=1`, since tracing a layer takes about a second.
    """
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    usual = {"hidden_size": 32, "num_attention_heads": 4}
    particular = {
        "distilbert": {"hidden_dim": 48},
        "xlnet": {"d_inner": 48, "d_head": 8},
        "modernbert": {"intermediate_size": 48, "cls_token_id": 2, "sep_token_id": 3},
    }

    def save(model_type, layers, folder):
        tokenizer = AutoTokenizer.from_pretrained(vocabulary)
        side = "left" if model_type == "xlnet" else "right"
        config = AutoConfig.for_model(
            model_type,
            vocab_size=len(tokenizer),
            pad_token_id=0,
            bos_token_id=2,
            eos_token_id=3,
            initializer_range=0.1,
            num_hidden_layers=layers,
            **usual,
            **particular.get(model_type, {"intermediate_size": 48}),
        )
        torch.manual_seed(0)
        AutoModel.from_config(config).save_pretrained(folder)
        names = ["input_ids", "attention_mask"]
        if model_type == "bert":
            names.append("token_type_ids")
        AutoTokenizer.from_pretrained(
            vocabulary, padding_side=side, model_input_names=names
        ).save_pretrained(folder)

    def get(model_type, layers=2):
        name = f"random-{model_type}-{layers}"
        return shared(name, lambda folder: save(model_type, layers, folder))

    return get
