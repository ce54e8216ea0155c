"""The scorers agree with independent references."""

import random
import re

import pytest
from seqeval import metrics as seqeval
from seqeval.scheme import IOB2
from sklearn import metrics as sklearn

from tmcli.data.labels.tag_schemes import Span, spans_of, to_iob2
from tmcli.scoring.classification import score_labels
from tmcli.scoring.spans import score_spans


def noisy_sequences(seed, prefixes):
    rng = random.Random(seed)
    tags = ["O", "O"] + [
        f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "LOC", "A-B")
    ]
    gold = [rng.choices(tags, k=rng.randint(1, 12)) for _ in range(40)]
    return gold, [[tag if rng.random() < 0.7 else rng.choice(tags) for tag in row] for row in gold]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("prefixes", "strict"), [("BI", False), ("BIES", False), ("BI", True)])
def test_spans_agree_with_seqeval(seed, prefixes, strict):
    gold, predicted = noisy_sequences(seed, prefixes)
    options = {"mode": "strict", "scheme": IOB2} if strict else {}
    expected = seqeval.classification_report(
        gold, predicted, output_dict=True, zero_division=0, **options
    )
    ours = score_spans(gold, predicted, strict)
    assert set(ours["per_type"]) == {"PER", "LOC", "A-B"}
    for name, figures in {"micro avg": ours, **ours["per_type"]}.items():
        assert [figures[key] for key in ("precision", "recall", "f1", "entities")] == pytest.approx(
            [expected[name][key] for key in ("precision", "recall", "f1-score", "support")]
        )
    assert ours["token_accuracy"] == pytest.approx(seqeval.accuracy_score(gold, predicted))


@pytest.mark.parametrize(
    "tags",
    ["I-A I-A B-A O I-B", "B-A I-A B-A O B-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B"],
)
def test_every_scheme_gives_the_same_spans(tags):
    assert spans_of(tags.split()) == [Span("A", 0, 2), Span("A", 2, 3), Span("B", 4, 5)]
    assert to_iob2(tags.split()) == ("B-A", "I-A", "B-A", "O", "B-B")


@pytest.mark.parametrize("seed", range(5))
def test_labels_agree_with_scikit_learn(seed):
    rng = random.Random(seed)
    gold, predicted = rng.choices("abcd", k=60), rng.choices("bcde", k=60)
    ours = score_labels(gold, predicted)
    assert ours["accuracy"] == pytest.approx(sklearn.accuracy_score(gold, predicted))
    assert ours["error_rate"] == pytest.approx(sklearn.zero_one_loss(gold, predicted))
    assert ours["macro_f1"] == pytest.approx(sklearn.f1_score(gold, predicted, average="macro"))
    assert ours["confusion"]["matrix"] == sklearn.confusion_matrix(gold, predicted).tolist()
    assert ours["per_class"]["a"] == {
        "precision": 0,
        "recall": 0,
        "f1": 0,
        "support": gold.count("a"),
    }


def test_the_span_metric_works_offline_as_an_evaluate_module():
    from tmcli.span_metric import SpanMetric

    gold, predicted = noisy_sequences(0, "BI")
    result = SpanMetric().compute(references=gold, predictions=predicted)
    assert result["precision"] == pytest.approx(seqeval.precision_score(gold, predicted))
    assert result["recall"] == pytest.approx(seqeval.recall_score(gold, predicted))


SIDE_BY_SIDE = "Ann B-PER I-PER\nLee I-PER I-PER\nleft O O\n\nOslo B-LOC B-LOC\nwon O B-ORG\n"


def test_score_reads_one_file_and_strict_drops_stray_entities(cli, write):
    path = write("output.txt", SIDE_BY_SIDE)
    lenient, strict = (cli("score", path, "--json", *flag).json for flag in ([], ["--strict"]))
    assert [lenient[key] for key in ("entities", "found", "correct", "f1")] == [2, 3, 2, 0.8]
    assert [strict[key] for key in ("entities", "found", "correct", "f1")] == [2, 2, 1, 0.5]


GOLD = "text,label\ngood,pos\nbad,neg\nfine,pos\nawful,neg\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "pos\nneg\nneg\nneg\n"),
        ("p.csv", "prediction\npos\nneg\nneg\nneg\n"),
        ("p.csv", "id,label\n1,pos\n2,neg\n3,neg\n4,neg\n"),
        ("p.csv", "text,label,predicted\ngood,pos,pos\nbad,neg,neg\nfine,pos,neg\nawful,neg,neg\n"),
        ("p.jsonl", '{"label":"pos"}\n{"label":"neg"}\n{"label":"neg"}\n{"label":"neg"}\n'),
    ],
)
def test_score_reads_two_files(cli, write, name, content):
    result = cli("score", write("gold.csv", GOLD), write(name, content), "--json").json
    assert result["confusion"] == {"labels": ["neg", "pos"], "matrix": [[2, 0], [1, 1]]}


@pytest.mark.parametrize(
    "content",
    ["gold,predicted\na,a\na,b\nb,b\n", "predicted,gold\na,a\nb,a\nb,b\n", "1,a,a\n2,a,b\n3,b,b\n"],
)
def test_score_finds_gold_and_predicted_in_one_table(cli, write, content):
    assert cli("score", write("both.csv", content), "--json").json["confusion"]["matrix"] == [
        [1, 1],
        [0, 1],
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,label\ngood,pos\n", "has 4 examples"),
        ("text,label\nbad,neg\ngood,pos\nfine,pos\nawful,neg\n", "line 2"),
        ("label\n1\n0\n1\n0\n", "share no name"),
    ],
)
def test_score_refuses_predictions_that_do_not_line_up(cli, write, content, cause):
    assert cause in cli("score", write("gold.csv", GOLD), write("p.csv", content), status=2).err


def test_score_refuses_a_file_with_gold_alone(cli, write, samples):
    assert "predict" in cli("score", write("gold.csv", GOLD), status=2).err
    assert "predict" in cli("score", samples / "ner" / "test.conll", status=2).err


@pytest.mark.realdata
def test_every_figure_of_conlleval_is_reproduced(cli, real_data):
    result = cli("score", real_data / "conlleval" / "output.txt", "--json").json

    def shares(figures):
        return [f"{100 * figures[key]:.2f}" for key in ("precision", "recall", "f1")]

    ours = [str(result[key]) for key in ("tokens", "entities", "found", "correct")]
    ours += [f"{100 * result['token_accuracy']:.2f}", *shares(result)]
    for figures in result["per_type"].values():
        ours += [*shares(figures), str(figures["found"])]
    assert ours == re.findall(
        r"\b\d[\d.]*\d|\b\d\b", (real_data / "conlleval" / "result.txt").read_text()
    )


@pytest.mark.parametrize("name", ["y_pred", "Predicted label", "pred_label"])
def test_a_copy_of_the_gold_column_is_never_taken_for_the_predictions(cli, write, name):
    rows = "good,pos,neg\nbad,neg,pos\nfine,pos,neg\nawful,neg,neg\n"
    gold = write("gold.csv", GOLD)
    assert (
        cli("score", gold, write("p.csv", f"text,label,{name}\n{rows}"), "--json").json["accuracy"]
        == 0.25
    )
    assert (
        "label, mine could each"
        in cli("score", gold, write("p.csv", f"text,label,mine\n{rows}"), status=2).err
    )


def test_a_stored_prediction_is_never_taken_for_gold(cli, write):
    path = write("p.jsonl", '{"tokens": ["a", "b"], "tags": ["B-X", "O"], "gold": ["O", "B-X"]}')
    assert cli("score", path, path, "--json").json["f1"] == 0


def test_strict_scoring_keeps_iob1_gold_entities(cli, write):
    result = cli(
        "score", write("o.txt", "Ann I-PER B-PER\nLee I-PER I-PER\n"), "--strict", "--json"
    ).json
    assert (result["entities"], result["f1"]) == (1, 1)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,y_true,y_pred,correct\n1,a,a,1\n2,a,b,0\n3,b,b,1\n", []),
        ("text,prediction,actual\nx,a,a\ny,b,a\nz,b,b\n", []),
        ("text,true_label,bert,svm\nx,a,a,b\ny,a,b,b\nz,b,b,b\n", ["--predicted-column", "bert"]),
    ],
)
def test_score_goes_by_the_header_before_the_position(cli, write, content, options):
    result = cli("score", write("both.csv", content), *options, "--json").json
    assert result["confusion"]["matrix"] == [[1, 1], [0, 1]]


@pytest.mark.parametrize("header", ["true_label,bert,svm", "human,bert,svm"])
def test_score_never_picks_between_two_systems(cli, write, header):
    path = write("both.csv", f"{header}\na,a,a\na,b,b\nb,b,b\n")
    assert "--predicted-column" in cli("score", path, status=2).err


def test_score_refuses_ids_in_another_order(cli, write):
    files = write("g.csv", "id,label\n1,a\n2,b\n"), write("p.csv", "id,label\n2,b\n1,a\n")
    assert "line 2: id is 2" in cli("score", *files, status=2).err
