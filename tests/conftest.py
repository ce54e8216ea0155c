"""Fixtures: the real CLI, run in this process and offline, and tiny models made once."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

_CACHE = tempfile.TemporaryDirectory(prefix="tmcli-tests-")
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": _CACHE.name, "COLUMNS": "120"}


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


def run_cli(*arguments, status=0):
    from typer.testing import CliRunner

    from tmcli.cli.app import app

    result = CliRunner().invoke(app, [str(part) for part in arguments], catch_exceptions=False)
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


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent.parent / "data"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TMCLI_DATA"):
        pytest.skip("TMCLI_DATA is not set")
    return Path(os.environ["TMCLI_DATA"])


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def vocabulary(runs):
    corpus = ["sample:corpus", "sample:news", "sample:ner"]
    options = ["--cased", "--vocab-size", 3000, "--public-corpus"]
    run_cli("vocab", *corpus, *options, "-o", runs / "vocab")
    return runs / "vocab"


@pytest.fixture(scope="session")
def bert(runs, vocabulary):
    corpus = ["sample:corpus", "sample:news"]
    run_cli("pretrain", *corpus, "--vocab", vocabulary, "--steps", 20, "-o", runs / "bert")
    return runs / "bert"


@pytest.fixture(scope="session")
def task_bert(runs):
    """One that knows the words of the samples for the further tasks."""
    corpus = ["sample:reviews", "sample:pairs", "sample:questions"]
    run_cli("pretrain", *corpus, "--steps", 10, "--public-corpus", "-o", runs / "task-bert")
    return runs / "task-bert"


@pytest.fixture(scope="session")
def tiny_writer(runs, samples):
    """`tiny_writer(model_type)` is the folder of a random encoder-decoder."""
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

    def make(model_type):
        folder = runs / f"random-{model_type}"
        if not folder.exists():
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
        return folder

    return make


@pytest.fixture(scope="session")
def lstm(runs):
    options = ["--arch", "awd-lstm", "--steps", 40, "--batch-size", 8]
    run_cli("pretrain", "sample:corpus", "sample:news", *options, "-o", runs / "lstm")
    return runs / "lstm"


@pytest.fixture(scope="session")
def word_vectors(runs):
    options = ["--min-count", 1, "--dimension", 24, "--threads", 1, "--subsample", 0.001]
    run_cli("vectors", "train", "sample:corpus", "sample:news", *options, "-o", runs / "vectors")
    return runs / "vectors"


@pytest.fixture(scope="session")
def trained(runs, request):
    """`trained(method, data)` is the folder of that run, trained when first asked for."""

    def train(method, data):
        folder = runs / f"{method}-{data}"
        if not folder.exists():
            command = ["baseline", "--method", method]
            if method in ("ffn", "cnn", "bilstm"):
                command += ["--epochs", 8, "--lr", 0.02, "--hidden", 32]
            if method == "ulmfit":
                command = ["finetune", "--model", request.getfixturevalue("lstm")]
                command += ["--epochs", 6, "--lr", 0.05]
            if (method, data) == ("finetune", "translation"):
                command = ["finetune", "--model", request.getfixturevalue("tiny_writer")("t5")]
                command += ["--epochs", 25, "--lr", 1e-2, "--dropout", 0, "--beams", 2]
            elif method in ("finetune", "frozen", "distill"):
                verb = ["distill", train("svm", data)] if method == "distill" else ["finetune"]
                encoder = "bert" if data in ("news", "ner") else "task_bert"
                command = [*verb, "--model", request.getfixturevalue(encoder)]
                command += (
                    ["--freeze", "--lr", 0.3]
                    if method == "frozen"
                    else ["--epochs", 20, "--lr", 1e-3]
                    if data == "pairs"
                    else ["--epochs", 10, "--lr", 2e-3]
                )
            run_cli(*command, f"sample:{data}", "-o", folder)
        return folder

    return train


@pytest.fixture(scope="session")
def tiny_model(runs, vocabulary):
    """`tiny_model(model_type)` is the folder of a random encoder of that architecture."""
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    usual = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    particular = {
        "distilbert": {"hidden_dim": 48},
        "xlnet": {"d_inner": 48, "d_head": 8},
        "modernbert": {"intermediate_size": 48, "cls_token_id": 2, "sep_token_id": 3},
    }

    def make(model_type):
        folder = runs / f"random-{model_type}"
        if not folder.exists():
            tokenizer = AutoTokenizer.from_pretrained(vocabulary)
            side = "left" if model_type == "xlnet" else "right"
            config = AutoConfig.for_model(
                model_type,
                vocab_size=len(tokenizer),
                pad_token_id=0,
                bos_token_id=2,
                eos_token_id=3,
                initializer_range=0.1,
                **usual,
                **particular.get(model_type, {"intermediate_size": 48}),
            )
            torch.manual_seed(0)
            AutoModel.from_config(config).save_pretrained(folder)
            names = ["input_ids", "attention_mask", *["token_type_ids"] * (model_type == "bert")]
            AutoTokenizer.from_pretrained(
                vocabulary, padding_side=side, model_input_names=names
            ).save_pretrained(folder)
        return folder

    return make
