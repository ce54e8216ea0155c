"""These tests cover imbalanced classes, and labels that are not classes at all."""

import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

import tmcli
from tests.helpers.readers import read_data
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.methods.registry import METHODS
from tmcli.scoring import bootstrap
from tmcli.tasks import task_for

MACRO = task_for("classification").with_headline_metric("macro_f1")


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Of the texts with "goal", 30% are rare, and none of the others: so weights decide those."""
    path = tmp_path_factory.mktemp("skewed") / "a.csv"
    rows = (
        [("team goal", "rare")] * 12
        + [("team goal", "usual")] * 28
        + [("bank market", "usual")] * 120
    )
    path.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return path


CLASSIFIERS = [name for name, entry in METHODS.items() if "classification" in entry.tasks]


@pytest.mark.parametrize(
    "method", [name for name in CLASSIFIERS if name not in ("majority", "zeroshot")]
)
def test_balanced_weights_make_every_classifier_give_the_rare_class(
    cli, skewed, method, request, tmp_path
):
    def chance_of_rare(*options):
        command = ["baseline", "--method", method]
        if method in ("finetune", "frozen", "distill", "static", "ulmfit"):
            model = request.getfixturevalue("lstm" if method == "ulmfit" else "bert")
            command = ["finetune", "--model", model, *["--freeze"] * (method == "frozen")]
        if method == "fewshot":
            command = ["finetune", "--few-shot", "--model", request.getfixturevalue("bert")]
        if METHODS[method].needs_teacher:
            cli(
                "baseline",
                skewed,
                *whole,
                "--method",
                "logreg",
                "--overwrite",
                "-o",
                tmp_path / "teacher",
            )
            command = ["distill", tmp_path / "teacher", "--model", model]
        if method == "static":
            command += ["--student", "static", "--steps", 30, "--batch-size", 80]
        elif METHODS[method].is_random:
            rate = 1e-3 if method in ("finetune", "fewshot", "distill") else 0.03
            command += ["--steps", 30, "--batch-size", 80, "--lr", rate, "--dropout", 0]
        cli(*command, skewed, *whole, *options, "--overwrite", "-o", tmp_path / "run")
        top = tmcli.load(tmp_path / "run").predict("team goal", top_k=2)[0]["top"]
        return next(one["score"] for one in top if one["label"] == "rare")

    whole = ["--dev-size", 0, "--test-size", 0]
    assert chance_of_rare("--class-weight", "balanced") > max(0.5, chance_of_rare() + 0.05)


def test_the_weights_are_scikit_learns(cli, skewed, tmp_path):
    from sklearn.linear_model import LogisticRegression

    options = ["--method", "logreg", "--regulariser", 1, "--dev-size", 0, "--test-size", 0]
    cli("baseline", skewed, *options, "--class-weight", "balanced", "-o", tmp_path / "run")
    examples = read_data(skewed).examples("train")
    _, matrix = SparseFeatures.learn(EXTRACTORS["text"], [e.text for e in examples])
    reference = LogisticRegression(class_weight="balanced", tol=1e-8).fit(
        matrix, [e.label for e in examples]
    )
    (record,) = tmcli.load(tmp_path / "run").predict("team goal")
    assert record["score"] == pytest.approx(reference.predict_proba(matrix[[0]]).max(), abs=1e-3)


def test_select_by_decides_the_setting_and_the_winner(cli, skewed, tmp_path):
    config = tmp_path / "variants.toml"
    config.write_text('[variants.weighted]\nmethod = "svm"\nclass-weight = "balanced"\n')
    options = ["--dev", skewed, "--test", skewed, "--methods", "svm", "--config", config, "--json"]
    options.append("--keep-overlap")
    winners = {}
    for metric in ("accuracy", "macro_f1"):
        folder = tmp_path / metric
        (study,) = cli("compare", skewed, *options, "--select-by", metric, "-o", folder).json[
            "comparisons"
        ]
        winners[metric] = study["results"][0]["method"]
        run = json.loads((folder / "weighted-all-seed0/run.json").read_text())
        history = [
            json.loads(line) for line in (folder / "weighted-all-seed0/history.jsonl").open()
        ]
        assert max(entry["selection_score"] for entry in history) == run["metrics"]["dev"][metric]
        low, high = run["metrics"]["test"]["interval"]
        assert low < run["metrics"]["test"][metric] < high
    assert winners == {"accuracy": "svm", "macro_f1": "weighted"}


@pytest.mark.parametrize(
    ("size", "rare", "recall"), [(400, 0.1, 0.7), (200, 0.03, 0.3), (100, 0.05, 0.9)]
)
def test_macro_f1s_interval_holds_the_true_score(size, rare, recall):
    def guesses(count):
        gold = random.choice([*"abc"], count, p=[0.8 - rare, 0.2, rare])
        is_right = random.random(count) < np.where(gold == "c", recall, 0.8)
        return gold, np.where(is_right, gold, random.choice([*"ab"], count))

    random = np.random.default_rng(0)
    true = f1_score(*guesses(200_000), average="macro")
    ranges = [MACRO.interval(MACRO.counts(*guesses(size))) for _ in range(300)]
    # The second case has about two hits of the rare class, where any interval is rough.
    assert 0.9 <= np.mean([low <= true <= high for low, high in ranges]) <= 0.99


def test_systems_that_give_other_labels_can_be_compared():
    gold, first, second = [*"aabbb"], [*"aabbz"], [*"abbbb"]
    counts = bootstrap.pad_to_same_width([MACRO.counts(gold, given) for given in (first, second)])
    expected = f1_score(gold, first, average="macro") - f1_score(gold, second, average="macro")
    assert bootstrap.difference(*counts, measure=MACRO.measure).value == pytest.approx(expected)
    assert bootstrap.paired_permutation_test(*counts, MACRO.measure) > 0.2


def table(values, header="text,label"):
    return f"{header}\n" + "".join(f'text number {n},"{value}"\n' for n, value in enumerate(values))


@pytest.mark.parametrize(
    "values",
    [
        [n % 10 / 2 + 0.5 for n in range(100)],
        [n % 77 for n in range(154)],
        [n % 60 * 111 for n in range(600)],
    ],
    ids=["half stars", "class numbers", "codes"],
)
def test_numbers_that_are_classes_pass(write, values):
    assert len(read_data(write("a.csv", table(values))).examples("train")) == len(values)


def test_the_user_has_the_last_word_and_a_corpus_needs_none(cli, write, tmp_path):
    path = write("a.csv", table(f"250.{n % 20 + 11}" for n in range(200)))
    assert read_data(path).task == "regression"
    assert read_data(path, task="classification").task == "classification"
    cli("vocab", path, "-o", tmp_path / "vocab")
