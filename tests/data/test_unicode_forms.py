"""Composed and decomposed Unicode are one text, and offsets refer to the text as given."""

import json
import random
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tmcli
from tests.helpers.model_kinds import MODELS
from tests.helpers.readers import PROPERTY, read, table
from tests.helpers.small_models import narrow_bert
from tests.helpers.span_data import span_rows, write_rows
from tmcli.data.text.unicode_forms import map_spans
from tmcli.runs.record import read_run
from tmcli.tasks import task_for

ACCENTS = str.maketrans("eou", "ệöů")
LAYOUTS = {
    "news": lambda e: {"text": e.text, "label": e.label},
    "ner": lambda e: {"tokens": e.tokens, "tags": e.tags},
    "reviews": lambda e: {"text": e.text, "labels": e.labels},
    "pairs": lambda e: {"text": e.input[0], "text_pair": e.input[1], "label": e.label},
    "questions": lambda e: {"question": e.input[0], "context": e.input[1], "answers": e.targets},
    "translation": lambda e: {"source": e.text, "target": e.targets[0]},
}
LETTERS = "aeé한ệ̣́̈ \u0958\u212bกำ่'.-가\u11a8\u0341"


def in_form(form, value):
    """Every text in a row or a record, in one form."""
    if isinstance(value, dict):
        return {in_form(form, key): in_form(form, part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [in_form(form, part) for part in value]
    return unicodedata.normalize(form, value) if isinstance(value, str) else value


def accented(value):
    if isinstance(value, list | tuple):
        return [*map(accented, value)]
    return value.translate(ACCENTS)


def without_offsets(record):
    """Check that its offsets hold in its own text, and drop them."""
    text = record.get("context") or record["text"]
    for part in [record, *record.get("entities", ())]:
        if (start := part.pop("start", None)) is not None:
            assert text[start : part["end"]] == part.get("answer", part.get("text"))
        part.pop("end", None)
    return record


@pytest.fixture(scope="module")
def rows(samples):
    """`rows(data, split)` is a sample with accents in its texts, labels and answers."""

    def make(data, split):
        plain = map(LAYOUTS[data], read(samples / data, split))
        # The German targets have accents already, and the tiny T5 knows no other words.
        every = [
            {key: value if key == "target" else accented(value) for key, value in row.items()}
            for row in plain
        ]
        return random.Random(0).sample(every, min(len(every), 40 if split == "train" else 8))

    return make


@pytest.fixture(scope="module")
def model(cli, rows, tiny_seq2seq, tmp_path_factory):
    """`model(method, data)` is a short run whose training rows are each in a random form."""
    home, chance = tmp_path_factory.mktemp("accented"), random.Random(0)
    texts = [value for data in LAYOUTS for row in rows(data, "train") for value in row.values()]
    corpus = home / "corpus.txt"
    corpus.write_text("\n\n".join(t for t in texts if isinstance(t, str)), encoding="utf-8")

    def made(name, *command):
        if not (home / name).exists():
            cli(*command, "-o", home / name)
        return home / name

    def start(method, data):
        if method == "ulmfit":
            return made("lstm", "pretrain", corpus, "--arch", "awd-lstm", "--steps", 1)
        if data == "translation":
            return tiny_seq2seq("t5")
        vocabulary = made("vocab", "vocab", corpus, "--cased", "--vocab-size", 400)
        with narrow_bert(layers=1):
            return made("bert", "pretrain", corpus, "--vocab", vocabulary, "--steps", 1, "--no-nsp")

    def train(method, data):
        if method == "export":
            return made("onnx", "export", train("frozen", data))
        if method == "pretrain":
            return start(method, data)
        if not (home / data).exists():
            for split in ("train", "dev", "test"):
                mixed = [in_form(chance.choice(["NFC", "NFD"]), row) for row in rows(data, split)]
                write_rows(home / data / f"{split}.jsonl", mixed)
        command = ["baseline", "--method", method]
        if method in ("cnn", "bilstm"):
            command += ["--epochs", 3, "--lr", 0.02, "--hidden", 16]
        elif method == "static":
            command = ["distill", train("svm", data), "--student", "static", "--steps", 4]
            command += ["--model", start("distill", data)]
        elif method in ("ulmfit", "frozen", "fewshot", "finetune", "distill"):
            command = ["distill", train("svm", data)] if method == "distill" else ["finetune"]
            command += ["--model", start(method, data), "--steps", 4, "--lr", 2e-3]
            command += ["--freeze"] if method == "frozen" else []
            command += ["--few-shot"] if method == "fewshot" else []
            command += ["--beams", 1, "--max-output", 6] if data == "translation" else []
        return made(f"{method}-{data}", *command, home / data)

    return train


@pytest.mark.parametrize(("method", "data"), [*MODELS, ("export", "news")])
def test_both_forms_get_the_same_answers_and_scores(cli, model, rows, tmp_path, method, data):
    folder, answers = model(method, data), {}
    files = {
        form: write_rows(tmp_path / f"{form}.jsonl", in_form(form, rows(data, "test")))
        for form in ("NFC", "NFD")
    }
    assert files["NFC"].read_bytes() != files["NFD"].read_bytes()
    for form, file in files.items():
        records = cli("predict", folder, file).records
        write_rows(tmp_path / f"predicted-{form}.jsonl", records)
        echoed = [record.get("context") or record["text"] for record in records]
        assert echoed == in_form(form, echoed)
        answers[form] = [in_form("NFC", without_offsets(record)) for record in records]
    assert answers["NFC"] == answers["NFD"]
    expected = in_form("NFC", cli("evaluate", folder, files["NFD"], "--json").json)
    for gold, predicted in (("NFC", "NFD"), ("NFD", "NFC")):
        scored = cli("score", files[gold], tmp_path / f"predicted-{predicted}.jsonl", "--json").json
        headline = read_run(folder).headline_metric
        assert scored[headline] == expected[headline]
        assert scored["interval"] == expected["interval"]


@pytest.mark.parametrize(
    ("method", "data"), [("svm", "news"), ("crf", "ner"), ("overlap", "questions")]
)
def test_the_form_of_the_training_data_changes_nothing(cli, model, rows, tmp_path, method, data):
    for split in ("train", "dev", "test"):
        write_rows(tmp_path / f"data/{split}.jsonl", in_form("NFC", rows(data, split)))
    cli("baseline", tmp_path / "data", "--method", method, "-o", tmp_path / "run")
    ours, mixed = (
        in_form("NFC", cli("predict", folder, tmp_path / "data/test.jsonl").records)
        for folder in (tmp_path / "run", model(method, data))
    )
    for record, other in zip(ours, mixed, strict=True):
        assert record.pop("score", 0) == pytest.approx(other.pop("score", 0), abs=1e-3)
        assert record == other


def test_a_masked_language_model_reads_both_forms_alike(model):
    texts = [
        in_form(form, accented("the team won the [MASK] on tuesday")) for form in ("NFC", "NFD")
    ]
    first, second = tmcli.load(model("pretrain", "news")).predict(texts)
    assert [first.pop("text"), second.pop("text")] == texts
    assert first == second


def test_an_explanation_has_the_same_weights_at_the_given_offsets(cli, model, rows):
    texts = [in_form(form, rows("news", "test")[0]["text"]) for form in ("NFC", "NFD")]
    options = [part for text in texts for part in ("--text", text)]
    shown = []
    for one in cli("explain", model("svm", "news"), *options, "--json").json["texts"]:
        words = one["explanations"][0]["words"]
        shown.append([(w["weight"], [one["text"][slice(*s)] for s in w["spans"]]) for w in words])
    assert in_form("NFD", shown[0]) == [[weight, spelt] for weight, spelt in shown[1]]


def test_an_answer_is_found_in_a_passage_of_the_other_form(write):
    passage = in_form("NFD", "Zoë née Lee met Renée in a café.")
    row = {"question": "Who?", "context": passage, "answer": "Renée"}
    (example,) = read(write("a.jsonl", json.dumps(row)))
    assert example.answers == ((in_form("NFD", "Renée"), 18),)
    (prepared,) = task_for("questions").for_model([example])
    assert prepared.answers == (("Renée", 16),)


def test_labels_in_two_forms_are_one_even_where_case_is_kept(write):
    content = table([("one", "café"), ("two", in_form("NFD", "café")), ("three", "Café")])
    labels = [example.label for example in read(write("a.csv", content), keep_label_case=True)]
    assert labels == ["café", "café", "Café"]


def test_spans_in_one_form_are_scored_against_tags_in_the_other(cli, tmp_path):
    gold = write_rows(tmp_path / "gold.jsonl", span_rows("korean", 30, 0))
    cli("baseline", gold, "-o", tmp_path / "run")
    texts = [in_form("NFD", row["text"]) for row in span_rows("korean", 30, 0)]
    predicted = write_rows(tmp_path / "out.jsonl", tmcli.load(tmp_path / "run").predict(texts))
    assert cli("score", gold, predicted, "--json").json["f1"] == 1


@pytest.mark.parametrize("trained_on", ["NFC", "NFD"])
def test_a_run_that_names_no_form_reads_the_form_of_its_own_texts(
    cli, rows, tmp_path, monkeypatch, trained_on
):
    """So did a run of format 1, which took its texts as they came."""
    for split in ("train", "dev"):
        write_rows(tmp_path / f"data/{split}.jsonl", in_form(trained_on, rows("ner", split)))
    with monkeypatch.context() as patch:
        patch.setattr("tmcli.tasks.tagging.entities.in_form", lambda text, form: text)
        cli("baseline", tmp_path / "data", "--test-size", 0, "-o", tmp_path / "run")
        sentences = [row["tokens"] for row in rows("ner", "test")]
        before = tmcli.load(tmp_path / "run").predict(in_form(trained_on, sentences))
    folder = shutil.copytree(tmp_path / "run", tmp_path / "old")
    record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    record["model"]["encoder"]["unicode_form"] = None
    (folder / "run.json").write_text(json.dumps(record))
    predictor = tmcli.load(folder)
    assert predictor._model.task.prepare("é") == (in_form(trained_on, "é"),)
    for form in ("NFC", "NFD"):
        after = predictor.predict(in_form(form, sentences))
        assert [record["tags"] for record in after] == [record["tags"] for record in before]


@PROPERTY
@given(st.text(LETTERS, max_size=12), st.data())
def test_a_moved_span_covers_the_same_text(text, data):
    target = in_form(data.draw(st.sampled_from(["NFC", "NFD"])), text)
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    ((new_start, new_end),) = map_spans([(start, end)], text, target)
    assert set(in_form("NFD", text[start:end])) <= set(in_form("NFD", target[new_start:new_end]))
    assert map_spans([(0, len(text))], text, target) == [(0, len(target))]


@PROPERTY
@given(st.text(LETTERS, max_size=12), st.sampled_from(["words", "syllables", "code-points"]))
def test_any_text_has_the_same_words_in_both_forms(text, rule):
    task = task_for("tagging").with_preprocessing(rule)
    words = task.prepare(in_form("NFC", text))
    for spelt in (text, in_form("NFD", text)):
        assert task.prepare(spelt) == words
        assert len(task.record(spelt, ["O"] * len(words))["tokens"]) == len(words)
