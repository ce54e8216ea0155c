"""These tests cover multi-label classification: its three layouts, scores and thresholds."""

import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import tmcli
from tests.helpers.readers import read_data
from tmcli.data.dataset import labels_of
from tmcli.data.examples import MultiLabelledText
from tmcli.data.splits.sampling import stratified_split
from tmcli.errors import InputError
from tmcli.tasks import task_for
from tmcli.tasks.decision_rule import DecisionRule, Thresholds

TASK = task_for("multi-label")
EXPECTED = [("late and dear", ("late", "price")), ("too dear", ("price",)), ("all fine", ())]
TEXTS = [text for text, _ in EXPECTED]


def table(header, *cells):
    return f"text,{header}\n" + "".join(f"{a},{b}\n" for a, b in zip(TEXTS, cells, strict=True))


def lines(key, *cells):
    return "".join(
        json.dumps({"text": a, key: b}) + "\n" for a, b in zip(TEXTS, cells, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", lines("labels", ["price", "late", "price"], ["price"], []), {}),
        ("a.jsonl", lines("tags", ["price", "late"], "price", []), {}),
        (
            "a.jsonl",
            lines("cats", {"price": 1, "late": 1}, {"price": 1, "late": 0}, {"late": 0}),
            {},
        ),
        ("a.csv", table("labels", "price | late", "price", ""), {"label_separator": "|"}),
        ("a.csv", table("labels", "\"['late', 'price']\"", "['price']", "[]"), {}),
        ("a.csv", table("labels", '"[""late"", ""price""]"', "price", "[]"), {}),
        ("a.csv", table("price,late", "1,1", "1,0", "0,0"), {}),
        ("a.csv", table("labels", "['price' 'late']", "['price']", "[]"), {}),
        ("a.csv", table("labels", "\"('price', 'late')\"", "\"('price',)\"", "[]"), {}),
        ("a.csv", table("labels", '"[price, late]"', "price", "[]"), {}),
        ("a.csv", table("price,late", "x,x", "x,", ","), {}),
        ("a.csv", table("price,late", "TRUE,1.0", "yes,false", "0,no"), {}),
        (
            "a.csv",
            table("price,late,paid", "1,1,0", "1,0,1", "0,0,1"),
            {"label_column": "price,late"},
        ),
        (
            "a.csv",
            table("price,late,paid", "1,1,0", "1,0,1", "0,0,1"),
            {"label_column": ["2", "3"]},
        ),
    ],
)
def test_every_layout_gives_the_same_examples(write, name, content, options):
    dataset = read_data(write(name, content), blank_means="none", **options)
    assert dataset.task == "multi-label"
    assert [(e.text, e.targets) for e in dataset.examples("train")] == EXPECTED


@pytest.mark.parametrize(
    ("content", "task", "first"),
    [
        (table("labels", "[0 2]", "[1]", "[2]"), "multi-label", ("0", "2")),
        (table("labels", "['a']", "['b']", "['a']"), "classification", ("a",)),
        (
            table("spam,seen", "1,False", "0,False", "1,False") + "more,0,False\n",
            "classification",
            ("1",),
        ),
        (table("label", '"(0, 5]"', "[spam]", "x"), "classification", ("(0, 5]",)),
    ],
)
def test_what_only_looks_multi_label_is_recognised(write, content, task, first):
    dataset = read_data(write("a.csv", content))
    assert (dataset.task, dataset.examples("train")[0].targets) == (task, first)


def test_a_second_label_counts_however_late_it_comes(write):
    rows = [{"text": f"row {n}", "labels": ["ab"[n % 2]]} for n in range(1500)]
    rows.append({"text": "last", "labels": ["a", "b"]})
    assert read_data(write("a.jsonl", "\n".join(map(json.dumps, rows)))).task == "multi-label"
    assert (
        read_data(write("b.jsonl", "\n".join(map(json.dumps, rows[:-1])))).task == "classification"
    )


def test_fasttext_lines_may_be_multi_label(write):
    path = write("a.txt", "__label__a fine\n" * 1200 + "__label__a __label__b both\n")
    assert read_data(path).examples("train")[-1].targets == ("a", "b")


def test_a_label_whose_column_starts_blank_is_kept(write):
    rows = "".join(f"row {n},{n % 2},{n // 2 % 2},\n" for n in range(1200))
    dataset = read_data(write("a.csv", f"text,a,b,rare\n{rows}last,0,0,1\n"))
    assert dataset.examples("train")[-1].targets == ("rare",)


def test_a_test_split_of_single_labels_follows_train(write):
    write("set/train.jsonl", lines("labels", ["a", "b"], ["a"], ["b"]))
    folder = write("set/test.jsonl", lines("labels", ["a"], ["a"], ["b"])).parent
    assert {example.task for example in read_data(folder).examples("test")} == {"multi-label"}


def test_a_split_leaves_every_label_in_train():
    examples = [MultiLabelledText(f"text {n}", ("common", f"rare {n % 30}")) for n in range(60)]
    kept, held = stratified_split(examples, np.arange(60), 40, seed=0)
    assert (len(labels_of(kept)), len(held)) == (31, 30)


def test_a_blank_cell_needs_its_meaning_and_a_null_is_unlabelled(cli, write):
    path = write("a.csv", table("labels", "a|b", "a", ""))
    error = cli("check", path, "--label-separator", "|", status=2).err
    assert "at line 4. If that means that none applies, add --blank-means none" in error
    for meaning, count in (("none", 3), ("unlabeled", 2)):
        assert (
            len(read_data(path, label_separator="|", blank_means=meaning).examples("train"))
            == count
        )
    assert (
        len(read_data(write("a.jsonl", lines("labels", ["a", "b"], ["a"], None))).examples("train"))
        == 2
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", table("labels", "[0 1 1]", "[1 0 0]", "[0 1]"), "line 4.*3 zeros and ones"),
        ("a.csv", table("labels", "['a' 'b']", "a|b", "[]"), "line 3.*--label-separator"),
        ("a.jsonl", lines("labels", ["B-PER", "O"], ["O", "O"], ["O"]), "holds tags"),
        ("a.csv", table("labels", "['a' 'b]", "['a']", "[]"), "line 2.*not a well-formed list"),
        (
            "a.csv",
            "text,a,b\n" + "some text,1,0\nmore text,0,1\n" * 15 + "odd one,1,2\n",
            "line 32: column b",
        ),
    ],
)
def test_doubtful_labels_are_refused(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_data(write(name, content))


def test_joined_labels_need_an_option(cli, write):
    path = write("a.csv", table("label", "a|b", "a", "b"))
    assert "--label-separator '|'" in cli("check", path, status=2).err
    assert labels_of(read_data(path, task="classification").examples("train")) == ["a", "a|b", "b"]


def test_a_second_text_is_never_dropped_unasked(cli, write):
    path = write("a.csv", "text,context,label\nis it,it is so,yes\nis it not,it is not,no\n")
    assert "--pair-column context" in cli("check", path, status=2).err
    assert read_data(path, text_column=["text"]).task == "classification"


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    gold, given = (
        [[label for label in labels if random.random() < 0.3] for _ in range(60)]
        for labels in ("abcd", "bcde")
    )
    binariser = MultiLabelBinarizer().fit(gold + given)
    truth, guess = binariser.transform(gold), binariser.transform(given)
    ours = TASK.score(gold, given)
    assert ours["exact_match"] == pytest.approx(metrics.accuracy_score(truth, guess))
    assert ours["recall"] == pytest.approx(metrics.recall_score(truth, guess, average="micro"))
    for average in ("micro", "macro"):
        task, expected = (
            TASK.with_headline_metric(f"{average}_f1"),
            metrics.f1_score(truth, guess, average=average),
        )
        assert ours[f"{average}_f1"] == pytest.approx(expected)
        assert task.measure(task.counts(gold, given).sum(axis=0)) == pytest.approx(expected)


def simulated(seed, shifts):
    random, labels = np.random.default_rng(seed), [*"abc"]
    right = random.random((1500, 3)) < 0.2
    logits = 2.5 * right + random.normal(size=right.shape) + shifts
    return (
        [[*np.array(labels)[row]] for row in right],
        logits,
        DecisionRule(labels, thresholds=Thresholds()),
    )


def test_the_threshold_is_as_good_as_the_best_of_a_fine_grid():
    gold, logits, decision_rule = simulated(0, -4)
    predictions = TASK.decode([*logits[:, None]], decision_rule)
    truth = MultiLabelBinarizer().fit_transform(gold)
    best = max(
        metrics.f1_score(truth, logits > stratified_split, average="micro")
        for stratified_split in np.linspace(-4, 0, 80)
    )
    assert TASK.selection_score(gold, predictions, decision_rule) == pytest.approx(best, abs=0.003)
    settled = TASK.calibration(gold, predictions, decision_rule).predictions
    assert TASK.score(gold, [*map(TASK.answer, settled)])["micro_f1"] > best - 0.003


def test_labels_get_thresholds_of_their_own_where_that_pays():
    gold, logits, decision_rule = simulated(1, [-3, -1.5, 0])
    found = TASK.calibration(
        gold, TASK.decode([*logits[:, None]], decision_rule), decision_rule
    ).thresholds
    low, middle, high = (found.by_label.get(label, found.shared) for label in "abc")
    assert low < middle < high


def test_the_likeliest_label_is_always_given_only_if_train_always_has_one(trained):
    model = tmcli.load(trained("svm", "reviews"))
    assert len(model.predict(["zzz"])[0]["labels"]) >= 1
    assert TASK.decode([np.array([[-3.0, -2.0]])], DecisionRule(["a", "b"]))[0]["labels"] == []


def test_the_transformers_class_gives_the_same_probabilities(trained):
    from transformers import pipeline

    folder, text = trained("finetune", "reviews"), "Lamp: it was cheap; the courier lost it."
    ours = {
        one["label"]: one["score"] for one in tmcli.load(folder).predict(text, top_k=4)[0]["top"]
    }
    (theirs,) = pipeline("text-classification", str(folder), top_k=None)([text])
    assert ours == pytest.approx({one["label"]: one["score"] for one in theirs}, abs=1e-5)


def test_thresholds_follow_a_renamed_label(cli, trained, samples, write, tmp_path):
    import shutil

    folder = shutil.copytree(trained("svm", "reviews"), tmp_path / "run")
    run = json.loads((folder / "run.json").read_text())
    run["thresholds"] |= {"by_label": {"price": 1.0}, "at_least_one": False}
    (folder / "run.json").write_text(json.dumps(run))
    data = write(
        "a.jsonl", (samples / "reviews/test.jsonl").read_text().replace('"price"', '"cost"')
    )
    scores = cli("evaluate", folder, data, "--label-map", "price=cost", "--json").json["per_class"]
    assert scores["cost"]["recall"] == 0 < scores["support"]["recall"]


@pytest.mark.parametrize(
    ("predicted", "options"),
    [
        (table("labels", "late", "price|late", ""), ["--label-separator", "|"]),
        (table("price,late", "0,1", "1,1", "0,0"), []),
        ("predicted_labels\nlate\nprice; late\n[]\n", []),
    ],
)
def test_score_reads_other_tools_sets(cli, write, predicted, options):
    gold = write("gold.csv", table("price,late", "1,1", "1,0", "0,0"))
    if options:
        gold = write("gold.csv", table("labels", "price|late", "price", ""))
        options = [*options, "--blank-means", "none"]
    scores = cli("score", gold, write("guess.csv", predicted), *options, "--json").json
    assert (scores["micro_f1"], scores["exact_match"]) == pytest.approx((2 / 3, 1 / 3))
