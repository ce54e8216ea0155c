"""Regression: reading numbers, the scores against scipy, and every command that takes the task."""

import csv
import json
import math
import random
import shutil

import numpy as np
import openpyxl
import pytest
from fastapi.testclient import TestClient
from scipy import stats

import tmcli
from tests.helpers.readers import read_data
from tmcli.data.examples import RegressionExample
from tmcli.errors import InputError
from tmcli.inference.server.app import application
from tmcli.scoring import bootstrap
from tmcli.settings.inference import ServeSettings
from tmcli.tasks import task_for
from tmcli.tasks.regression import TargetScaling

TASK = task_for("regression")
WORDS = {"awful": 0, "poor": 1, "fair": 2, "good": 3, "great": 4, "superb": 5}
FILLERS = "team market ship storm school price film bank city game".split()  # noqa: SIM905


def table(values, header="text,label", delimiter=","):
    rows = (f'text number {n}{delimiter}"{value}"\n' for n, value in enumerate(values))
    return header.replace(",", delimiter) + "\n" + "".join(rows)


def values_in(path, **options):
    return [example.value for example in read_data(path, **options).examples("train")]


def graded(unit=lambda grade: grade, rows=200):
    """Return texts whose one telling word gives their grade, with targets in the given unit."""
    draw, lines = random.Random(0), ["text,value"]
    for _ in range(rows):
        word = draw.choice(list(WORDS))
        text = " ".join([word, *draw.sample(FILLERS, 4)])
        lines.append(f"{text},{unit(WORDS[word] + draw.uniform(-0.2, 0.2))!r}")
    return "\n".join(lines)


def overlapping_pairs(rows=160):
    """Return pairs whose score is the number of words that they share."""
    draw, lines = random.Random(0), ["sentence1,sentence2,score"]
    for _ in range(rows):
        words, shared = draw.sample([*FILLERS, *WORDS], 10), draw.randint(0, 5)
        second = words[:shared] + words[5 : 10 - shared]
        lines.append(f"{' '.join(words[:5])},{' '.join(second)},{shared + draw.random() / 5:.3f}")
    return "\n".join(lines)


@pytest.mark.parametrize(
    "content",
    [
        table(round(n * 0.37 % 5, 2) for n in range(300)),
        table((n / 7 for n in range(8)), "text,score"),
        table(f"{n % 40},5" for n in range(400)),
        table((n * 137 for n in range(200)), "text,price"),
        table(n / 3 for n in range(6000)),
        table(f"{n},63 €" for n in range(40)),
        table(f"\u2212{n}.5 %" for n in range(40)),
        "".join(f"a lamp, model {n};{n},25\n" for n in range(40)),
        table(18 + n % 42 for n in range(120)),
    ],
    ids=[
        "scores",
        "few rows",
        "decimal commas",
        "prices",
        "past the limit of labels",
        "euros",
        "percentages",
        "no header",
        "ages",
    ],
)
def test_continuous_numbers_are_regression_unasked(write, content):
    assert read_data(write("a.csv", content)).task == "regression"


@pytest.mark.parametrize(
    "content",
    [
        table(random.Random(0).choices(range(77), k=100)),
        table((f"{1000 + 37 * n:05}" for n in range(60)), "text,district"),
        table((f"{n % 6 + 1}.{n % 5 + 1}" for n in range(90)), "text,category"),
    ],
)
def test_numbers_that_may_be_class_ids_need_a_task(write, content):
    with pytest.raises(InputError, match=r"--task regression.*--task classification"):
        read_data(write("a.csv", content))


def test_decimal_commas_are_not_the_delimiter_of_a_file_with_no_header(write):
    path = write("a.csv", "".join(f"a lamp of model {n};{n},25\n" for n in range(40)))
    assert values_in(path, task="regression") == [n + 0.25 for n in range(40)]


def test_star_ratings_are_regression_only_when_asked(write):
    path = write("a.csv", table(n % 5 + 1 for n in range(100)))
    assert read_data(path).task == "classification"
    assert values_in(path, task="regression")[:5] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["3.800", "-.5", "+2", "1e-3", " 7. ", "\u22124"], ",", [3.8, -0.5, 2, 0.001, 7, -4]),
        (["1,234.5", "12", "1,000,000"], ",", [1234.5, 12, 1e6]),
        (["1.234,5", "12", "0,25"], ";", [1234.5, 12, 0.25]),
        (["1,250", "0,5"], ",", [1.25, 0.5]),
        (["1,250", "45,000"], ",", [1250, 45000]),
        (["1,250", "45,000"], ";", [1.25, 45]),
        (["1 234,5", "1\u00a0000", "12 €"], ";", [1234.5, 1000, 12]),
        (["$1,250", "-$3", "40"], "\t", [1250, -3, 40]),
        (["12%", "7.5 %", "0"], ",", [12, 7.5, 0]),
    ],
)
def test_numbers_are_read_as_people_write_them(write, cells, delimiter, expected):
    path = write("a.csv", table(cells, delimiter=delimiter))
    assert values_in(path, task="regression") == expected


@pytest.mark.parametrize(
    ("cells", "delimiter", "cause"),
    [
        (["1.5", "2.5", "n/a"], ",", r"line 4: 'n/a' is not a number"),
        (["1.5", "nan", "2.5"], ",", r"line 3: 'nan' is not a number"),
        (["1.5", "2.5", "1e999"], ",", r"line 4: '1e999' is not a number"),
        (["1.5", "2.5", "3-4"], ",", r"line 4: '3-4' is not a number"),
        (["1.5", "2.5", "3,5"], ",", r"line 4: '3,5' is not written like the other numbers"),
        (["1,250", "45,000"], "\t", r"line 2: 1,250 could be 1250 or 1.25"),
        (["1.250", "45.000"], ";", r"line 2: 1.250 could be 1.25 or 1250"),
        (["998", "3.700", "1.254"], ",", r"line 3: 3.700 could be 3.7 or 3700"),
        (["$5", "$6", "7 €"], ",", r"line 4: this number is in €"),
        (["5%", "0.06"], ",", r"line 3: this number is in no unit"),
        (["1.5", "2.5", "10²"], ",", r"line 4: '10²' is not a number"),
        (["1.5", "2", "3", "4", "5", "15.5"], ",", r"line 7: 15.5 is the sum of the numbers above"),
    ],
)
def test_a_doubtful_cell_stops_with_its_line(write, cells, delimiter, cause):
    with pytest.raises(InputError, match=cause):
        read_data(write("a.csv", table(cells, delimiter=delimiter)), task="regression")


def test_full_width_digits_are_numbers(write):
    path = write("a.csv", table(["\uff11\uff12\uff0e\uff15", "3"]))
    assert values_in(path, task="regression") == [12.5, 3]


def test_values_that_cancel_out_are_no_total(write):
    values = [1, -1, 2, -2, 0.5, 0.5]
    assert values_in(write("a.csv", table(values)), task="regression") == values


def test_two_predictions_are_the_same_within_a_tenth_of_a_standard_deviation():
    rule = TargetScaling([], mean=500.0, std=200.0)
    assert TASK.same_answer(100.0, 119.0, rule)
    assert not TASK.same_answer(100.0, 121.0, rule)


@pytest.mark.parametrize("sample", ["prices", "news", "questions"])
def test_pair_encoding_is_refused_without_a_pair_to_score(cli, tiny_model, tmp_path, sample):
    options = ["--pair-encoding", "separate", "--model", tiny_model("bert"), "-o", tmp_path / "run"]
    assert "--pair-encoding is for" in cli("finetune", f"sample:{sample}", *options, status=2).err


def test_a_word_among_continuous_numbers_stops_training_but_not_a_corpus(cli, write, tmp_path):
    path = write("a.csv", table([*(n / 7 for n in range(40)), "unknown"]))
    assert "line 42" in cli("baseline", path, "-o", tmp_path / "run", status=2).err
    cli("vocab", path, "-o", tmp_path / "vocab")


def test_every_format_gives_the_same_values(write, tmp_path):
    rows = [(f"text number {n}", n * 1.125 - 3) for n in range(20)] + [("unlabelled", None)]
    workbook = openpyxl.Workbook()
    for row in [("text", "score"), *rows]:
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    lines = "\n".join(json.dumps({"text": text, "score": value}) for text, value in rows)
    for path in (tmp_path / "a.xlsx", write("a.jsonl", lines)):
        assert values_in(path) == [value for _, value in rows[:-1]]


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("id,text,genre,price", "{n},a text {n},news,{n}", (("text",), None, "price")),
        ("text_a,text_b,year,score", "a {n},b {n},20{n},{n}", (("text_a",), "text_b", "score")),
        ("source,target,quality", "a {n},b {n},{n}", (("source",), "target", "quality")),
    ],
)
def test_the_columns_are_found(write, header, row, expected):
    path = write("a.csv", "\n".join([header, *(row.format(n=n) for n in range(10, 20))]))
    columns = read_data(path, task="regression").columns
    assert (columns.text, columns.pair, columns.label) == expected


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (10, 1.7e9)])
def test_the_scores_are_scipys(scale, shift):
    draw = np.random.default_rng(0)
    gold = draw.integers(0, 6, 300) * scale + shift
    guess = gold + (draw.normal(size=300) * 2).round() * scale
    assert TASK.score(gold.tolist(), guess.tolist()) == pytest.approx(
        {
            "n": 300,
            "spearman": stats.spearmanr(gold, guess).statistic,
            "pearson": stats.pearsonr(gold - shift, guess - shift).statistic,
            "mae": np.abs(gold - guess).mean(),
            "rmse": math.dist(gold, guess) / math.sqrt(300),
        },
        rel=1e-6,
        abs=0,
    )


@pytest.mark.parametrize(("rho", "size"), [(0.0, 40), (0.6, 40), (0.9, 100)])
def test_the_interval_covers_the_true_correlation(rho, size):
    draw, truth, covered = np.random.default_rng(0), 6 / math.pi * math.asin(rho / 2), 0
    for _ in range(200):
        gold, guess = draw.multivariate_normal([0, 0], [[1, rho], [rho, 1]], size).T
        low, high = TASK.interval(TASK.counts(gold, guess))
        covered += low <= truth <= high
    assert 0.91 <= covered / 200 < 1


def test_the_paired_test_tells_a_better_model_from_an_equal_one():
    draw = np.random.default_rng(0)

    def p_value(second_noise):
        gold = draw.normal(size=80)
        sides = (gold + noise * draw.normal(size=80) for noise in (1, second_noise))
        return bootstrap.paired_permutation_test(
            *(TASK.counts(gold, side) for side in sides), TASK.measure
        )

    assert sum(p_value(1) < 0.05 for _ in range(40)) <= 5
    assert p_value(0.3) < 0.01


@pytest.fixture
def train(cli, tiny_model, write, tmp_path):
    def run(method, content, name="run"):
        command = {
            "svm": ["baseline"],
            "frozen": ["finetune", "--freeze", "--model", tiny_model("bert")],
            "finetune": ["finetune", "--steps", 60, "--lr", 3e-3, "--model", tiny_model("bert")],
        }[method]
        return cli(*command, write(f"{name}.csv", content), "-o", tmp_path / name, "--json").json

    return run


@pytest.mark.parametrize("method", ["svm", "frozen", "finetune"])
def test_the_unit_of_the_target_changes_nothing(train, tmp_path, method):
    plain = train(method, graded(), "plain")["metrics"]["test"]
    run = train(method, graded(lambda grade: 1.7e9 + 10 * grade), "timestamps")
    assert run["metrics"]["test"]["mae"] == pytest.approx(10 * plain["mae"], rel=0.02)
    assert plain["spearman"] > (0.5 if method == "frozen" else 0.85)
    again = tmcli.evaluate(tmp_path / "timestamps", tmp_path / "timestamps.csv", split="test")
    assert again["mae"] == pytest.approx(run["metrics"]["test"]["mae"], rel=1e-4)


@pytest.mark.parametrize("lowest", [0, 1])
def test_a_long_tail_does_not_hide_the_small_values(train, tmp_path, lowest):
    content = graded(
        lambda grade: round(math.exp(grade**1.5)) - 1 + lowest if grade > 0 else lowest
    )
    content += "\nsuperb superb,900000"
    run = train("svm", content)
    assert run["model"]["decision_rule"]["log_offset"] == 1 - lowest
    awful, fair = tmcli.load(tmp_path / "run").predict(["awful team film", "fair team film"])
    assert 0 <= awful["value"] < fair["value"] < 100


def test_one_wild_target_does_not_spoil_training(cli, write, tmp_path):
    train = write("train.csv", graded() + "\ngood team,999999")
    test = write("test.csv", graded(rows=260))
    options = ["--test", test, "--keep-overlap", "--dev-size", 0, "-o", tmp_path / "run"]
    outcome = cli("baseline", train, *options, "--json")
    assert "far outside the others, at line 202" in " ".join(outcome.err.split())
    # Neighbouring grades are 1 apart.
    assert outcome.json["metrics"]["test"]["mae"] < 0.5


def test_a_prediction_stays_within_the_range_of_the_training_targets():
    examples = [RegressionExample("a text", value) for value in (1.0, 2.0, 5.0)]
    rule = TASK.initial_rule([], examples, "valid")
    outputs = [np.array([[output]]) for output in (-9.0, 0.0, 9.0)]
    assert TASK.decode(outputs, rule) == pytest.approx([1, 8 / 3, 5])


def test_pairs_get_a_bi_encoder_only_if_its_cosine_follows_the_targets(train):
    content = overlapping_pairs()
    header, *rows = content.split("\n")
    unrelated = [f"{row.rpartition(',')[0]},{n % 17 / 3}" for n, row in enumerate(rows)]
    runs = train("finetune", content, "a"), train("finetune", "\n".join([header, *unrelated]), "b")
    assert [run["model"]["encoder"]["pair_encoding"] for run in runs] == ["separate", "joint"]


def test_a_frozen_linear_head_is_scikit_learns_ridge(cli, task_bert, samples, tmp_path):
    from sklearn.linear_model import Ridge

    options = ["--freeze", "--model", task_bert, "-o", tmp_path / "run", "--json"]
    run = cli("finetune", "sample:prices", *options).json
    cli("embed", tmp_path / "run", samples / "prices/train.csv", "-o", tmp_path / "a.npy")
    with (samples / "prices/train.csv").open() as file:
        texts, prices = zip(*list(csv.reader(file))[1:], strict=True)
    features, prices = np.load(tmp_path / "a.npy"), np.array(prices, float)
    alpha = run["training"]["regulariser"] * features.var(axis=0).sum()
    expected = Ridge(alpha).fit(features, prices).predict(features).clip(prices.min(), prices.max())
    ours = [record["value"] for record in tmcli.load(tmp_path / "run").predict(texts)]
    assert ours == pytest.approx(expected, abs=0.02 * prices.std())


def test_a_constant_target_is_refused(cli, write, tmp_path):
    path = write("a.csv", table([2.5] * 30))
    outcome = cli("baseline", path, "--task", "regression", "-o", tmp_path / "run", status=2)
    assert "has the value 2.5" in outcome.err


def test_transformers_gives_the_same_values_from_the_saved_folder(cli, trained, tmp_path):
    from transformers import pipeline

    folder, text = trained("finetune", "prices"), "Brand new guitar sold as seen, in Oslo."
    (ours,) = tmcli.load(folder).predict(text)
    assert pipeline("text-classification", str(folder))(text)[0]["score"] == pytest.approx(
        ours["value"], rel=1e-4
    )
    # Without run.json it is another tool's regression model.
    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("run.json"))
    assert tmcli.load(bare).predict(text)[0]["value"] == pytest.approx(ours["value"], rel=1e-4)


@pytest.mark.parametrize("method", ["frozen", "finetune"])
def test_an_export_of_pairs_gives_the_same_values(cli, train, tmp_path, method):
    run = train(method, overlapping_pairs())
    assert run["model"]["encoder"]["input"] == "pair"
    export = cli("export", tmp_path / "run", "-o", tmp_path / "onnx", "--json").json["export"]
    assert export["agreement"] == 1
    pairs = [["good team film", "good team bank"], ["poor ship " * 300, "city"]]
    ours, theirs = (tmcli.load(tmp_path / name).predict(pairs) for name in ("onnx", "run"))
    assert ours == [pytest.approx(record, abs=0.01) for record in theirs]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
def test_what_predict_writes_for_pairs_gets_the_runs_score(cli, train, write, tmp_path, ending):
    train("svm", overlapping_pairs())
    renamed = overlapping_pairs(200).replace("sentence", "text").split("\n")
    new, output = write("new.csv", "\n".join(renamed[:1] + renamed[161:])), tmp_path / f"o.{ending}"
    expected = cli("evaluate", tmp_path / "run", new, "--json").json
    assert expected["spearman"] > 0.9
    cli("predict", tmp_path / "run", new, "-o", output)
    for files in [(new, output)] if ending == "jsonl" else [(new, output), (output,)]:
        scores = cli("score", *files, "--json").json
        assert (scores["n"], scores["rmse"]) == (40, pytest.approx(expected["rmse"]))


def test_score_knows_a_regressors_predictions_of_star_ratings(cli, write, tmp_path):
    path = write("a.csv", graded(lambda grade: round(abs(grade))))
    cli("baseline", path, "--task", "regression", "-o", tmp_path / "run")
    cli("predict", tmp_path / "run", path, "-o", tmp_path / "o.jsonl")
    assert cli("score", path, tmp_path / "o.jsonl", "--json").json["spearman"] > 0.9


GOLD = [n * 0.5 + 0.25 for n in range(12)]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "y_true,y_pred\n" + "".join(f"{x},{x + 1}\n" for x in GOLD)},
        {"a.csv": "price,prediction\n" + "".join(f"{x},{x + 1}\n" for x in GOLD)},
        {"a.txt": "".join(f"{x}\n" for x in GOLD), "b.txt": "".join(f"{x + 1}\n" for x in GOLD)},
        {
            "a.csv": table(GOLD, "text,score"),
            "b.csv": "score\n" + "".join(f"{x + 1}\n" for x in GOLD),
        },
    ],
    ids=["usual names", "the gold has its own name", "bare numbers", "two tables"],
)
def test_score_reads_other_tools_numbers(cli, write, files):
    scores = cli("score", *(write(*file) for file in files.items()), "--json").json
    assert (scores["n"], scores["mae"], scores["spearman"]) == (12, 1, pytest.approx(1))


@pytest.mark.parametrize("header", ["y_true,y_pred", "department,predicted_label"])
def test_score_does_not_take_class_ids_for_measurements(cli, write, header):
    ids = random.Random(0).choices(range(1000), k=100)
    path = write("a.csv", "\n".join([header, *(f"{n},{n}" for n in ids)]))
    assert "--task classification" in " ".join(cli("score", path, status=2).err.split())
    assert cli("score", path, "--task", "classification", "--json").json["accuracy"] == 1


def test_score_does_not_take_a_pandas_index_for_the_predictions(cli, write):
    values = [n * 37 % 40 + 0.5 for n in range(40)]
    series = ",price\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values))
    gold = write("gold.csv", table(values, "text,price"))
    assert cli("score", gold, write("series.csv", series), "--json").json["mae"] == 0


def test_score_reads_predictions_that_say_which_rows_were_trained_on(cli, write):
    rows = "".join(f"a lamp of model {n},{n}.5,{n + 1}.5,yes\n" for n in range(20))
    path = write("a.csv", "text,price,predicted_value,trained_on\n" + rows)
    assert cli("score", path, "--json").json["mae"] == 1


def test_score_refuses_a_blank_prediction(cli, write):
    rows = [f"text {n},{x},{'' if n == 3 else x}" for n, x in enumerate(GOLD)]
    path = write("a.csv", "\n".join(["text,gold,predicted", *rows]))
    assert "line 5 is blank" in cli("score", path, status=2).err


def test_a_comparison_ranks_by_spearman_and_plots_the_values(cli, tmp_path):
    options = ["--methods", "majority,svm", "--train-sizes", "20,all", "--seeds", 2, "--json"]
    (comparison,) = cli("compare", "sample:prices", *options, "-o", tmp_path).json["comparisons"]
    assert (comparison["best"], comparison["headline_metric"]) == ("svm", "spearman")
    with (tmp_path / "svm-all-seed0/predictions/test.jsonl").open() as file:
        records = [json.loads(line) for line in file]
    expected = stats.spearmanr(*zip(*((r["gold"], r["value"]) for r in records), strict=True))
    assert comparison["results"][0]["test"] == pytest.approx(expected.statistic)
    assert f"its test Spearman is {expected.statistic:.3f} (" in comparison["verdict"][0]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<h3>Predicted against true values</h3>") == 1


def test_the_constant_baseline_predicts_the_mean(trained, samples):
    with (samples / "prices/train.csv").open() as file:
        mean = np.mean([float(row["price"]) for row in csv.DictReader(file)])
    assert tmcli.load(trained("majority", "prices")).predict("x")[0]["value"] == pytest.approx(mean)


def test_the_server_answers_with_a_value(trained):
    model = tmcli.load(trained("svm", "prices"))
    client = TestClient(application(model, ServeSettings(model=""), None, 1))
    (record,) = client.post("/predict", json={"inputs": "Broken lamp"}).json()
    assert record == model.predict("Broken lamp")[0]
    assert record.keys() == {"text", "value"}
    assert client.get("/health").json()["input_keys"] == ["text"]


def test_a_model_of_single_texts_refuses_a_pair(cli, trained):
    outcome = cli("predict", trained("svm", "prices"), "--text", "a", "--pair", "b", status=2)
    assert "one text at a time" in outcome.err
