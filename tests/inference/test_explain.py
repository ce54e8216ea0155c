"""Explanations find a planted word, and add up."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmcli
from tmcli.data.text.tokenization import fold_case, term_offsets, terms
from tmcli.inference.load import ModelInfo
from tmcli.methods.registry import METHODS
from tmcli.settings.model_options import LoadSettings

PLANTED = {"up": "team", "down": "bank", "flat": "water"}
FILLERS = [
    "the",
    "a",
    "new",
    "city",
    "first",
    "year",
    "people",
    "from",
    "with",
    "after",
    "said",
    "two",
    "more",
    "over",
    "than",
    "their",
]
LEARNERS = [
    name
    for name, spec in METHODS.items()
    if "classification" in spec.tasks and spec.needs_labels and not spec.is_trivial
]


def planted_rows(count, seed):
    draw = random.Random(seed)
    for _ in range(count):
        label, words = draw.choice([*PLANTED]), draw.choices(FILLERS, k=draw.randint(5, 11))
        words.insert(draw.randint(0, len(words)), PLANTED[label])
        yield " ".join(words), label


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    path = tmp_path_factory.mktemp("planted") / "data.csv"
    path.write_text("text,label\n" + "".join(f"{a},{b}\n" for a, b in planted_rows(600, 0)))
    return path


@pytest.mark.parametrize("method", [*LEARNERS, "vectors"])
def test_the_planted_word_comes_first(request, planted, tmp_path, method):
    run, fixture = tmp_path / "run", request.getfixturevalue
    if method == "vectors":
        tmcli.baseline(planted, run, method="logreg", vectors=fixture("word_vectors"))
    elif method == "ulmfit":
        tmcli.finetune(planted, run, model=fixture("lstm"), lr=0.05, epochs=3)
    elif method in ("distill", "static"):
        tmcli.baseline(planted, tmp_path / "teacher", dev_size=0.1)
        options = {"model": fixture("bert"), "lr": 1e-3, "dev_size": 0.1}
        tmcli.distill(tmp_path / "teacher", planted, run, **options, **METHODS[method].chosen_by)
    elif method == "fewshot":
        tmcli.finetune(planted, run, model=fixture("bert"), few_shot=True, lr=2e-3)
    elif method in ("finetune", "frozen"):
        frozen = method == "frozen"
        tmcli.finetune(
            planted, run, model=fixture("bert"), freeze=frozen, lr=0.3 if frozen else 1e-3
        )
    elif method in ("ffn", "cnn", "bilstm", "dpcnn", "charcnn", "vdcnn"):
        tmcli.baseline(planted, run, method=method, steps=120)
    else:
        tmcli.baseline(planted, run, method=method)
    texts, labels = zip(*planted_rows(100, 1), strict=True)
    found = [one["explanations"][0] for one in tmcli.explain(run, text=texts)["texts"]]
    first = np.mean(
        [a["words"][0]["word"] == PLANTED[b] for a, b in zip(found, labels, strict=True)]
    )
    print(f"{method}: first in {first:.0%}")
    assert first >= 0.95
    if method != "vectors":
        telling = tmcli.explain(run)["classes"]
        assert all(PLANTED[label] in words[0]["word"].split() for label, words in telling.items())


def lead(scores, at):
    return scores[at] - (scores.sum() - scores[at]) / (len(scores) - 1)


@pytest.mark.parametrize(("method", "data"), [("svm", "news"), ("nb", "news"), ("crf", "ner")])
def test_exact_weights_add_up_to_the_margin(trained, method, data):
    folder, text = (
        trained(method, data),
        "Ingrid Solberg said the team won, and the team flew to Norway.",
    )
    model = ModelInfo.find(str(folder), False).model(LoadSettings())
    (logits,), (record,) = (
        model.logits([model.task.prepare(text)]),
        tmcli.load(folder).predict(text),
    )
    labels = [*map(model.decision_rule.labels.index, record.get("tags") or [record["label"]])]
    margin = sum(
        lead(row - model.bias, at)
        for row, at in zip(logits, labels, strict=True)
        if model.decision_rule.labels[at] != "O"
    )
    explanations = tmcli.explain(folder, text=text)["texts"][0]["explanations"]
    assert abs(margin) > 0.1
    assert sum(w["weight"] for one in explanations for w in one["words"]) == pytest.approx(
        margin, rel=1e-4
    )
    for word in explanations[0]["words"]:
        assert {text[a:b].casefold() for a, b in word["spans"]} == {word["word"].casefold()}


def test_occlusion_is_the_fall_in_log_odds(trained):
    folder = trained("cnn", "news")
    (one,) = tmcli.explain(folder, text="The team beat the bank")["texts"][0]["explanations"]

    def margin(text):
        top = tmcli.load(folder).predict(text, top_k=9)[0]["top"]
        return lead(
            np.log([t["score"] for t in top]), [t["label"] for t in top].index(one["label"])
        )

    weights = {word["word"]: word["weight"] for word in one["words"]}
    expected = margin("The team beat the bank") - margin("team beat bank")
    assert weights["the"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["svm", "crf", "bilstm", "finetune", "frozen"])
def test_an_entity_can_be_traced_to_its_neighbour(request, write, tmp_path, method):
    draw, cues = random.Random(0), {"team": "B-ORG", "city": "B-LOC"}
    sentences = []
    for _ in range(300):
        cue, others = draw.choice([*cues]), draw.choices(["the", "new", "first", "year"], k=4)
        lines = [f"{word} O" for word in others]
        lines.insert(draw.randint(0, 4), f"{cue} O\nOslo {cues[cue]}")
        sentences.append("\n".join(lines))
    data, run = write("a.conll", "\n\n".join(sentences)), tmp_path / "run"
    if method in ("finetune", "frozen"):
        head = {"freeze": True, "head": "bilstm"} if method == "frozen" else {"lr": 1e-3}
        tmcli.finetune(data, run, model=request.getfixturevalue("bert"), steps=80, **head)
    else:
        tmcli.baseline(data, run, method=method, **{"steps": 80} if method == "bilstm" else {})
    (one,) = tmcli.explain(run, text="the new city Oslo first year")["texts"][0]["explanations"]
    assert (one["label"], one["start"], one["end"]) == ("LOC", 13, 17)
    # A network may take either type as the default, and then it needs only the other's cue.
    (other,) = tmcli.explain(run, text="the new team Oslo first year")["texts"][0]["explanations"]
    neighbours = [w for w in one["words"] + other["words"] if w["word"] != "Oslo"]
    assert max(neighbours, key=lambda w: w["weight"])["word"] in cues
    assert [*tmcli.explain(run)["classes"]] == ["LOC", "ORG"]


def test_attention_is_that_of_transformers_and_is_named_as_such(cli, trained, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    folder, text = trained("finetune", "news"), "The team won the final."
    inputs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    stock = AutoModel.from_pretrained(folder, attn_implementation="eager")
    expected = [a[0, :, 0].tolist() for a in stock(**inputs, output_attentions=True).attentions]
    command = ["explain", folder, "--text", text, "--attention"]
    found = cli(*command, "--json").json["texts"][0]["explanations"][0]["attention"]
    np.testing.assert_allclose(found["weights"], expected, atol=1e-5)
    assert found["pieces"] == inputs.tokens()
    shown = cli(*command, "--layer", 2, "-o", tmp_path / "a.html").out
    for output in (shown, (tmp_path / "a.html").read_text()):
        assert "Attention from [CLS]" in output
        assert "does not show what caused" in output
    assert "has 1 to 2" in cli(*command, "--layer", 3, status=2).err


@pytest.mark.parametrize("data", ["news", "ner"])
def test_a_text_stays_text(cli, trained, tmp_path, data):
    text = "<script>x</script> [bold]Ingrid Solberg\x1b[31m won the final"
    texts = ["--text", text, "--text", "", "--text", "..."]
    shown = cli("explain", trained("svm", data), *texts, "-o", tmp_path / "a.html").out
    page = (tmp_path / "a.html").read_text()
    assert "<script>x</script> [bold]Ingrid Solberg\\u001b[31m" in shown
    assert "<script" not in page
    assert "\x1b" not in shown + page


def test_another_label_can_be_explained(cli, trained):
    folder, text = trained("svm", "news"), "The team won the final."
    last = tmcli.load(folder).predict(text, top_k=9)[0]["top"][-1]
    (one,) = tmcli.explain(folder, text=text, label=last["label"])["texts"][0]["explanations"]
    assert last.items() <= one.items()
    assert "has no label" in cli("explain", folder, "--label", "nope", status=2).err
    assert "transformer" in cli("explain", folder, "--text", "a", "--attention", status=2).err
    assert [*tmcli.explain(folder, label=last["label"])["classes"]] == [last["label"]]


@settings(derandomize=True, deadline=None)
@given(st.text("aßİﬁ 東。!é-"))
def test_each_term_lies_in_its_span(text):
    for term, (start, end) in zip(terms(text), term_offsets(text), strict=True):
        assert term == fold_case(text[start:end])
