"""What a user would upload or export spells out no term of a single training text."""

import fnmatch
import json
import random
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tmcli
from tests.helpers.readers import table
from tests.helpers.small_models import narrow_bert
from tmcli.data.examples import LabelledPair, LabelledText, Pair
from tmcli.data.text.private_terms import private_terms
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.methods.linear.model import LinearModel
from tmcli.pretraining.causal_lm.ngram import KneserNey
from tmcli.pretraining.causal_lm.vocabulary import END_OF_DOCUMENT
from tmcli.tasks import task_for

TOPICS = {"billing": ["charge", "refund", "invoice"], "delivery": ["parcel", "courier", "late"]}
COMMON = ["please", "check", "the", "my", "today", "again", "about", "order"]
ALL_IN_TRAIN = ["--dev-size", 0, "--test-size", 0]


def make_rows():
    """Each text has an account number of its own, twice. The first ten texts are repeated."""
    draw, rows, secrets = random.Random(0), [], []
    for label in [*TOPICS] * 20:
        secrets.append(number := str(draw.randrange(10**8, 10**9)))
        words = [*draw.choices(COMMON, k=5), draw.choice(TOPICS[label])]
        rows.append((f"{' '.join(words)} account {number} yes {number}", label))
    copies = [(form, label) for text, label in rows[:10] for form in (text, f"{text.upper()}!")]
    return rows + copies, secrets


ROWS, SECRETS = make_rows()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    (folder / "texts.csv").write_text(table(ROWS))
    records = {
        "pairs": [
            {"sentence1": text, "sentence2": f"is it {asked}", "label": str(asked == label)}
            for text, label in ROWS
            for asked in TOPICS
        ],
        "questions": [
            {"question": f"{asked} is it?", "context": text, "answer": text.split()[5]}
            for text, _ in ROWS
            for asked in ("what", "which")
        ],
        "tags": [
            {"tokens": words, "ner_tags": ["B-ID" if word[0].isdigit() else "O" for word in words]}
            for words in (text.rstrip("!").split() for text, _ in ROWS)
        ],
    }
    for name, rows in records.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def uploaded(run):
    """Return the files that the upload command in the docs would send."""
    docs = (Path(__file__).parents[2] / "docs/privacy.md").read_text(encoding="utf-8")
    excluded = re.findall(r"--exclude '([^']+)'", docs)
    names = [path.relative_to(run).as_posix() for path in run.rglob("*") if path.is_file()]
    return [name for name in names if not any(fnmatch.fnmatch(name, one) for one in excluded)]


def spelt_out(run):
    content = b"".join((run / name).read_bytes() for name in uploaded(run))
    return [secret for secret in SECRETS if secret.encode() in content]


@pytest.mark.parametrize(
    ("method", "file"),
    [
        *((method, "texts.csv") for method in ("svm", "nb", "logreg", "ffn", "cnn", "bilstm")),
        *((method, "tags.jsonl") for method in ("crf", "svm", "bilstm")),
        ("svm", "pairs.jsonl"),
        ("overlap", "questions.jsonl"),
    ],
)
def test_a_baseline_spells_out_no_account_number(cli, data, tmp_path, method, file):
    short = ["--steps", 2] if method in ("ffn", "cnn", "bilstm") else []
    cli("baseline", data / file, "--method", method, *short, *ALL_IN_TRAIN, "-o", tmp_path)
    assert spelt_out(tmp_path) == []


def test_what_is_uploaded_holds_no_held_out_text_and_still_predicts(cli, data, tmp_path):
    run, copy = tmp_path / "run", tmp_path / "copy"
    cli("baseline", data / "texts.csv", "-o", run)
    assert spelt_out(run) == []
    assert "seen.safetensors" not in uploaded(run)
    copy.mkdir()
    for name in uploaded(run):
        shutil.copy(run / name, copy / name)
    assert tmcli.load(copy).predict(["refund"]) == tmcli.load(run).predict(["refund"])


@pytest.mark.parametrize(
    "command",
    [
        ["vocab"],
        ["vectors", "train", "--min-count", 1, "--epochs", 1, "--dimension", 4],
        ["pretrain", "--arch", "ngram"],
        ["pretrain", "--arch", "feedforward", "--steps", 1],
    ],
    ids=str,
)
def test_a_corpus_keeps_its_numbers_unless_it_is_public(cli, data, tmp_path, command):
    cli(*command, data / "texts.csv", *ALL_IN_TRAIN, "-o", tmp_path / "private")
    assert spelt_out(tmp_path / "private") == []
    cli(*command, data / "texts.csv", *ALL_IN_TRAIN, "--public-corpus", "-o", tmp_path / "public")
    assert len(spelt_out(tmp_path / "public")) > 30


@pytest.mark.parametrize("arch", ["bert", "awd-lstm"])
def test_nothing_made_from_a_pretrained_model_has_them(cli, data, tmp_path, arch):
    texts, short = data / "texts.csv", ["--steps", 1]
    with narrow_bert(layers=1):
        cli("pretrain", texts, "--arch", arch, *short, "-o", tmp_path / "first")
    cli("pretrain", texts, "--model", tmp_path / "first", *short, "-o", tmp_path / "further")
    cli("finetune", texts, "--model", tmp_path / "further", *short, "-o", tmp_path / "tuned")
    if arch == "bert":
        cli("export", tmp_path / "tuned", "-o", tmp_path / "exported")
    assert {run.name: spelt_out(run) for run in tmp_path.iterdir() if spelt_out(run)} == {}


@pytest.mark.parametrize("options", [["--method", "logreg"], ["--method", "ffn", "--steps", 1]])
def test_given_vectors_do_not_bring_them_back(cli, data, write, tmp_path, options):
    words = [*COMMON, *SECRETS]
    vectors = write("v.txt", "".join(f"{word} {n} {n % 7}\n" for n, word in enumerate(words)))
    options = [*options, "--vectors", vectors, *ALL_IN_TRAIN]
    cli("baseline", data / "texts.csv", *options, "-o", tmp_path / "run")
    assert spelt_out(tmp_path / "run") == []


def test_a_corpus_of_one_document_is_refused_with_both_ways_out(cli, write, tmp_path):
    path = write("one.txt", "the only text, in the only line\n")
    refusal = cli("vocab", path, "-o", tmp_path / "run", status=2).err
    assert "--documents" in refusal
    assert "--public-corpus" in refusal


def test_rows_of_one_group_or_with_one_shared_text_are_one_text():
    texts = [("ann paid", "a"), ("ann left", "a"), ("bob paid", "b"), ("bob, PAID!", "c")]
    rows = [LabelledText(text, "x", group=group) for text, group in texts]
    words = (re.findall(r"\w+", text.lower()) for text, _ in texts)
    assert set(private_terms(rows, words)) == {"ann", "left", "bob"}
    rows = [
        LabelledText("ann paid", "x", ids=("user=1",), cluster=0),
        LabelledText("ann left", "x", ids=("user=1",)),
        LabelledText("re: paid", "x", ids=("user=2",), cluster=0),
        LabelledText("bob left", "x", ids=("user=3",)),
    ]
    assert set(private_terms(rows, (row.text.split() for row in rows))) == {
        "ann", "paid", "re:", "bob",
    }  # fmt: skip
    pairs = [Pair("ann paid", "yes"), Pair("no", "ann paid"), Pair("bob paid", "bob did")]
    rows = [LabelledPair(pair, "x") for pair in pairs]
    words = (" ".join(pair).split() for pair in pairs)
    assert set(private_terms(rows, words)) == {"ann", "yes", "no", "bob", "did"}


@pytest.mark.parametrize("task", ["classification", "pairs"])
def test_hiding_changes_no_score(task):
    inputs = [text if task == "classification" else (text, text[9:]) for text, _ in ROWS]
    features, matrix = SparseFeatures.learn(EXTRACTORS[task_for(task).input_shape], inputs[:30])
    weights = np.random.default_rng(0).normal(size=(matrix.shape[1], 2))
    plain = LinearModel(None, None, features, weights, np.zeros(2))
    hidden = plain.hiding(range(0, matrix.shape[1], 2))
    assert 0 < len(hidden.features.columns.keys() & features.columns.keys()) < matrix.shape[1]
    before, after = (model.scores(model.features.matrix(inputs)[0]) for model in (plain, hidden))
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_explain_shows_a_private_word_of_a_given_text_and_lists_no_digest(cli, data, tmp_path):
    cli("baseline", data / "texts.csv", *ALL_IN_TRAIN, "-o", tmp_path)
    (explanation,) = tmcli.explain(tmp_path, text=f"my {SECRETS[0]}")["texts"][0]["explanations"]
    assert (explanation["label"], explanation["words"][0]["word"]) == ("billing", SECRETS[0])
    listed = tmcli.explain(tmp_path, top_k=10_000)["classes"]
    words = {word for own in listed.values() for one in own for word in one["word"].split()}
    assert words >= {*TOPICS["billing"], *TOPICS["delivery"]}
    assert words <= {*COMMON, *TOPICS["billing"], *TOPICS["delivery"], "account", "yes", "!"}
    # In their order of arrival, the features would retell the first texts.
    names = json.loads((tmp_path / "features.json").read_text())
    assert names == sorted(names)


def test_an_ngram_model_cannot_replay_a_text():
    draw = np.random.default_rng(0)
    texts = [[*draw.integers(2, 40, 6), END_OF_DOCUMENT] for _ in range(30)]
    texts += [[2, 3, 4, 5, last, END_OF_DOCUMENT] for last in (6, 7)]
    # The first text comes twice.
    numbers = [0, *range(len(texts))]
    stream = np.concatenate([texts[number] for number in numbers])
    sources = np.repeat(numbers, [len(texts[number]) for number in numbers])
    model = KneserNey.count(stream, 4, 40, sources)

    holders = {}
    for number, text in enumerate(texts):
        padded = [END_OF_DOCUMENT] * 3 + text
        for end in range(4, len(padded) + 1):
            for length in (2, 3, 4):
                holders.setdefault(tuple(padded[end - length : end]), set()).add(number)
    stored, histories = set(), [()]
    for level in model.levels[1:]:
        histories = [(key % 40, *histories[key // 40]) for key in level.keys]
        stored |= {(*histories[gram // 40], gram % 40) for gram in level.grams}
    assert stored == {gram for gram, own in holders.items() if len(own) > 1}
    assert model.next_word_probabilities(np.array([END_OF_DOCUMENT, 2, 3, 4])).argmax() == 5
    for text in texts:
        assert model.next_word_probabilities(
            np.array([END_OF_DOCUMENT, *text[:3]])
        ).sum() == pytest.approx(1)


@pytest.mark.parametrize("ending", ["finish", "dry run", "interrupt"])
def test_no_tokenised_text_outlives_pretraining(cli, data, tmp_path, monkeypatch, ending):
    import datasets

    from tmcli.pretraining.masked_lm.trainer import MaskedLmTrainer

    elsewhere, run = tmp_path / "elsewhere", tmp_path / "run"
    elsewhere.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", elsewhere)
    command = ["pretrain", data / "texts.csv", "--steps", 1, "-o", run]
    if ending == "finish":
        cli(*command)
        cli("evaluate", run, data / "texts.csv", "--split", "test")
        assert not (run / "unfinished").exists()
    elif ending == "dry run":
        cli(*command, "--dry-run")
    else:

        def interrupt(*_):
            raise KeyboardInterrupt

        monkeypatch.setattr(MaskedLmTrainer, "fit", interrupt)
        cli(*command, status=130)
        assert not run.exists()
    assert [path for path in elsewhere.rglob("*") if path.is_file()] == []


def test_control_characters_are_made_visible_in_the_card(cli, write, tmp_path):
    rows = [(text, f"{label}\x1b[2J\u202e") for text, label in ROWS]
    cli("baseline", write("a\x1b[31m.csv", table(rows)), "-o", tmp_path / "run")
    card = (tmp_path / "run/README.md").read_text(encoding="utf-8")
    assert not {"\x1b", "\u202e"} & set(card)
    # Markdown doubles the backslash.
    assert r"billing\\u001b" in card
    assert r"From a\\u001b" in card
