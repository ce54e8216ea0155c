"""Store a tiny run of each kind that has none yet: `python tests/stored/make.py`.

A run that is stored is never made again. It stands for those that users have kept.
"""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from safetensors import numpy as safetensors

import tmcli
from tmcli.cli.app import app
from tmcli.runs.migration import FORMAT_VERSION

STORE = Path(__file__).resolve().parent / f"v{FORMAT_VERSION}"
FEW = "--train-size 24 --eval-size 8"
NETWORK = f"{FEW} --dimension 8 --hidden 4 --steps 30 --lr 0.05"
TUNED = f"{FEW} --model bert --steps 30 --lr 0.01"
CORPUS = "sample:corpus --vocab-size 64"
COMMANDS = {
    "vocab": "vocab sample:corpus sample:news german.txt --documents line --vocab-size 300",
    "vectors": "vectors train sample:news --min-count 4 --dimension 4 --threads 1",
    "bert": "pretrain sample:corpus --model random-bert --steps 5",
    **{arch: f"pretrain {CORPUS} --arch {arch} --steps 5" for arch in ("awd-lstm", "feedforward")},
    "ngram": f"pretrain {CORPUS} --arch ngram",
    "majority": f"baseline sample:news {FEW} --method majority",
    **{f"svm-{data}": f"baseline sample:{data} {FEW}" for data in ("news", "pairs", "ner")},
    "svm-reviews": "baseline sample:reviews",
    "logreg-vectors": f"baseline sample:news {FEW} --method logreg --vectors vectors",
    "crf": f"baseline sample:ner {FEW} --method crf",
    "crf-spans": "baseline spans.jsonl --method crf",
    "svm-prices": f"baseline sample:prices {FEW}",
    "overlap": "baseline sample:questions",
    "copy": f"baseline sample:translation {FEW}",
    **{m: f"baseline sample:news {NETWORK} --method {m}" for m in ("ffn", "cnn", "bilstm")},
    "bilstm-ner": f"baseline sample:ner {NETWORK} --method bilstm",
    **{m: f"baseline sample:news {NETWORK} --method {m}" for m in ("dpcnn", "charcnn", "vdcnn")},
    **{arch: f"pretrain sample:news --arch {arch} --steps 1" for arch in ("elmo", "flair")},
    "bilstm-elmo": f"baseline sample:ner {FEW} --method bilstm --vectors elmo --hidden 4 --steps 9",
    "cnn-flair": f"baseline sample:news {FEW} --method cnn --vectors flair --hidden 4 --steps 30",
    "ulmfit": f"finetune sample:news {FEW} --model awd-lstm --steps 5",
    "frozen": f"finetune sample:news {TUNED} --freeze",
    "fewshot": f"finetune sample:news {TUNED} --few-shot",
    "zeroshot": "zeroshot classes.txt --model bert --unlabeled sample:news",
    "frozen-ner": f"finetune sample:ner {TUNED} --freeze --head mlp",
    **{
        f"finetune-{data}": f"finetune sample:{data} {TUNED}"
        for data in ("news", "reviews", "pairs", "ner")
    },
    "finetune-questions": f"finetune sample:questions {TUNED} --no-unanswerable",
    "finetune-translation": "finetune sample:translation --eval-size 4 --model random-t5 "
    "--steps 150 --lr 0.02 --max-output 24",
    "finetune-prices": f"finetune sample:prices {TUNED}",
    "bi-encoder": f"finetune sample:pairs {TUNED} --pair-encoding separate",
    "distill": f"distill svm-news sample:news {TUNED}",
    "static": "distill svm-news sample:news --student static --model bert --steps 20",
    "onnx": "export finetune-news --int8",
    "onnx-frozen": "export frozen-ner",
    "compare": "compare sample:news --methods majority,nb --train-sizes 8,16 --eval-size 8",
}
TEXTS = ["The striker scored twice in Oslo.", "A cat sits in the park.", "It was cheap, but late."]
# These pin the windows of a long text, and the reading of capitals and of decomposed Unicode.
TEXTS += [" ".join(TEXTS * 8), "THE CAFE\u0301 IN İZMİR, an Oslo-based firm?"]
INPUTS = {
    "pairs": [["A nurse sold a boat.", text] for text in ("A nurse auctioned a boat.", TEXTS[0])],
    "questions": [["Who was its founder?", "It opened in 1950. Its founder was Ida Quist."]],
    "pretraining": ["The team won the [MASK]."],
}


def run(command):
    app(shlex.split(command), standalone_mode=False)


def random_models():
    import torch
    import transformers as library

    torch.manual_seed(0)
    tokenizer = library.AutoTokenizer.from_pretrained("vocab")
    bert = library.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        max_position_embeddings=128,
        initializer_range=0.2,
    )
    special = {
        "decoder_start_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.sep_token_id,
    }
    t5 = library.T5Config(
        vocab_size=len(tokenizer), d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, **special
    )
    models = {
        "bert": library.BertForPreTraining(bert),
        "t5": library.T5ForConditionalGeneration(t5),
    }
    for name, model in models.items():
        model.save_pretrained(f"random-{name}")
        tokenizer.save_pretrained(f"random-{name}")


def write_spans():
    """Entities that end inside words, for which a tagger stores its own way to split them."""
    rows = [
        {
            "text": f"The {thing} is {city}-based.",
            "label": [[8 + len(thing), 8 + len(thing + city), "LOC"]],
        }
        for thing in ("firm", "team", "bank", "paper", "school", "charity")
        for city in ("Oslo", "Lima", "Cairo", "Paris", "Quito")
    ]
    Path("spans.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def coarsen(folder):
    """The smallest LSTM has 2 MB. With few different weights, it packs into a tenth of that."""
    for path in folder.glob("weights.safetensors"):
        if path.stat().st_size > 100_000:
            tables = safetensors.load_file(path)
            safetensors.save_file(
                {k: (v * 12).round() / 12 + 0.0 if v.size > 5000 else v for k, v in tables.items()},
                path,
            )
            tmcli.accept(folder)


def answers(folder):
    """What a later release must predict with it."""
    if not (folder / "run.json").exists():
        return {}
    record = json.loads((folder / "run.json").read_text())
    if record["method"] in ("elmo", "flair"):
        return {}
    task = record["task"]
    if task in ("vocabulary", "vectors"):
        return {}
    inputs = INPUTS.get(task, TEXTS)
    return {"inputs": inputs, "records": tmcli.load(folder).predict(inputs)}


def main():
    STORE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_spans()
        Path("classes.txt").write_text("business\nsport\nscience\n", encoding="utf-8")
        # The random T5 shares this vocabulary, and has to write German.
        Path("german.txt").write_text("Käse für größere Öfen.\nÜber Äpfel.\n", encoding="utf-8")
        for name, command in COMMANDS.items():
            archive, folder = STORE / f"{name}.zip", Path(name)
            if archive.exists():
                shutil.unpack_archive(archive, folder)
            else:
                run(f"{command} -o {name}")
                coarsen(folder)
                if expected := answers(folder):
                    content = json.dumps(expected, ensure_ascii=False) + "\n"
                    archive.with_suffix(".json").write_text(content, encoding="utf-8")
                shutil.make_archive(str(STORE / name), "zip", folder)
            if name == "vocab":
                random_models()


if __name__ == "__main__":
    main()
