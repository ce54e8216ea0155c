"""A static student learns from its teacher, is a model2vec folder, and predicts without torch."""

import json

import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

import tmcli
from tests.helpers.processes import python
from tests.helpers.readers import table
from tests.helpers.server import ask, serving
from tests.helpers.topics import topic_rows, topic_table

TEXTS = ["The striker scored a goal", "Shares fell " * 400 + "and the team won " * 900]


def test_sentence_transformers_and_the_head_give_its_probabilities(trained):
    from sentence_transformers import SentenceTransformer

    folder = trained("static", "news")
    head = load_file(folder / "head.safetensors")
    vectors = SentenceTransformer(str(folder / "encoder"), device="cpu").encode(TEXTS)
    expected = softmax(vectors @ head["weights"] + head["bias"], axis=1)
    model = tmcli.load(folder)
    records = model.predict(TEXTS)
    assert [record["score"] for record in records] == pytest.approx(expected.max(axis=1), abs=1e-4)
    assert [record["label"] for record in records] == ["Sports", "Sports"]


def test_it_predicts_explains_and_serves_without_torch(trained):
    folder = trained("static", "news")
    code = (
        "import sys, tmcli\n"
        "tmcli.load(sys.argv[1]).predict('A goal'), tmcli.explain(sys.argv[1], text='A goal')\n"
        "print(sys.modules.keys() & {'torch', 'transformers'})"
    )
    assert python("-c", code, folder).strip() == "set()"
    with serving(folder) as url:
        assert ask(f"{url}/predict", {"inputs": TEXTS[0]})[1][0]["label"] == "Sports"


def test_unlabelled_texts_bring_it_close_to_its_teacher(write, tmp_path):
    # The student's tokenizer knows whole words, so few labels cannot teach it all of them.
    rows = topic_rows(600, 0, clarity=0.5)
    many, few = write("many.csv", table(rows)), write("few.csv", table(rows[:9]))
    test = write("test.csv", topic_table(200, 1, clarity=0.5))
    tmcli.pretrain(many, tmp_path / "bert", steps=0, init="random", public_corpus=True)
    teacher = tmcli.baseline(many, tmp_path / "teacher", test=test)["metrics"]["test"]["accuracy"]
    options = {"student": "static", "model": tmp_path / "bert", "test": test, "steps": 100}
    alone, taught = (
        tmcli.distill(tmp_path / "teacher", few, tmp_path / name, **options, **extra)["metrics"]
        for name, extra in {"alone": {}, "taught": {"unlabeled": many}}.items()
    )
    assert taught["test"]["accuracy"] > teacher - 0.03
    assert taught["test"]["accuracy"] > alone["test"]["accuracy"] + 0.1


def test_a_text_with_no_known_token_gets_the_heads_bias(trained):
    folder = trained("static", "news")
    (record,) = tmcli.load(folder).predict("\U0001f9a9")
    assert record["score"] == pytest.approx(
        softmax(load_file(folder / "head.safetensors")["bias"]).max()
    )


def test_a_comparison_charts_its_score_against_its_speed(cli, trained, tmp_path):
    teacher = trained("finetune", "news")
    cli("compare", "sample:news", "--methods", f"nb,static:{teacher}", "-o", tmp_path)
    assert "Score against speed" in (tmp_path / "report.html").read_text(encoding="utf-8")
    (run,) = tmp_path.glob("static*/run.json")
    assert json.loads(run.read_text())["settings"]["model"] == str(teacher)


def test_what_it_cannot_do_is_refused(cli, trained, tmp_path):
    static = ["--student", "static", "-o", tmp_path]
    news = ["distill", trained("svm", "news"), "sample:news", *static]
    assert "--keep-layers does nothing" in cli(*news, "--keep-layers", 1, status=2).err
    told = cli("distill", trained("crf", "ner"), "sample:ner", *static, status=2).err
    assert "does not do tagging" in told
