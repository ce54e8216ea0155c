"""These tests check a report's verdict on runs with invented answers, and each report format."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from scipy import stats

import tmcli
from tests.helpers.readers import table
from tmcli.methods.registry import METHODS
from tmcli.reporting.comparison.error_analysis import span_errors
from tmcli.runs.record import Run, SplitRecord, write_json_lines, write_record

HOSTILE = ["<script>alert(1)</script>", "=1+1", "[red]", "$x_1$", "a|b", "\\input{x}"]


@pytest.fixture
def made(tmp_path):
    def make(name, dev, test, seconds=1.0, size=None, seed=0, count=4000, test_set="t", **more):
        """A classifier that is right on the first `dev` and `test` shares of the examples."""
        folder = tmp_path / "runs" / f"{name}-{size}-{seed}"
        folder.mkdir(parents=True)
        for split, share in (("dev", dev), ("test", test)):
            records = (
                {
                    "text": str(at),
                    "label": "ab"[at >= round(share * count)],
                    "score": 0.9,
                    "gold": "a",
                }
                for at in range(count)
            )
            write_json_lines(folder / f"predictions/{split}.jsonl", records)
        sizes = {"train": (size or 1000, "x"), "dev": (count, "d"), "test": (count, test_set)}
        run = Run(
            task="classification",
            method=name if name in METHODS else "svm",
            variant=name,
            headline_metric="accuracy",
            data="made",
            labels=["a", "b"],
            splits={key: SplitRecord(size=n, fingerprint=mark) for key, (n, mark) in sizes.items()},
            requested={"train_size": size} if size else {},
            settings={"seed": seed},
            metrics={"dev": {"accuracy": dev}, "test": {"accuracy": test}},
            timing={"train_seconds": seconds, "test_seconds": 1},
            **more,
        )
        write_record(folder / "run.json", run)

    return make


@pytest.fixture
def verdict(cli, tmp_path):
    def read(*options):
        (study,) = cli("report", tmp_path / "runs", "--json", *options).json["comparisons"]
        return " ".join(study["verdict"])

    return read


def test_the_best_is_picked_on_dev_whatever_test_says(made, verdict):
    made("honest", dev=0.9, test=0.8)
    made("lucky", dev=0.8, test=0.9, seconds=5)
    assert verdict().startswith("honest is best on dev")
    assert "test contradicts dev" in verdict()


def test_the_cheapest_within_the_margin_is_named(made, verdict):
    made("dear", 0.9, 0.9, seconds=100)
    made("near", 0.897, 0.8, seconds=10)
    made("far", 0.87, 0.9)
    assert "shown to be within 1 point of it on dev is near" in verdict()
    assert "shown to be within 5 points of it on dev is far" in verdict("--margin", 5)
    assert "Each is clearly further behind" in verdict("--margin", 0)


def test_few_examples_leave_it_undecided_even_when_all_agree(made, verdict):
    made("dear", 0.9, 0.9, seconds=100, count=50)
    made("cheap", 0.88, 0.9, count=50)
    assert "No cheaper method is shown" in verdict()
    assert re.search(r"For cheap \(.*\) it is undecided", verdict())


def test_the_change_of_order_and_the_last_doubling_are_reported(made, verdict):
    for size, early, late in ((50, 0.7, 0.5), (100, 0.75, 0.7), (400, 0.8, 0.86)):
        made("early", early, early, size=size)
        made("late", late, late, size=size)
    assert (
        "early leads on dev at 100 training examples, and late from 400. Both leads are clear"
        in verdict()
    )
    assert re.search(
        r"From 100 to 400 training examples, late gained 16.0 points on test",
        verdict(),
    )


def test_a_tie_is_no_change_of_order(made, verdict):
    for size, seconds in ((50, 0.5), (100, 2)):
        made("one", 0.9, 0.9, size=size)
        made("other", 0.9, 0.9, seconds, size=size)
    assert "leads or ties on dev at every size" in verdict()
    assert "At 50 and 100, dev alone does not settle it" in verdict()


def test_a_lead_with_more_labels_decides_nothing(made, verdict):
    made("rich", 0.9, 0.9)
    made("poor", 0.6, 0.6, size=24)
    assert "but that had 24 training examples, so the better method is undecided" in verdict()


def test_a_method_that_lacks_the_largest_budget_is_not_written_off(made, verdict):
    for name, score in (("leader", 0.9), ("second", 0.8)):
        made(name, score, score)
        made(name, score - 0.1, score - 0.1, size=32)
    made("slow", 0.6, 0.6, size=32)
    assert "those that had fewer may yet do better: slow (32)." in verdict()
    assert "among the methods that were trained there" in verdict()


def test_a_clear_range_that_fails_holms_test_says_why_it_is_undecided(made, verdict):
    made("first", 0.9, 0.9, count=200)
    made("second", 0.89, 0.87, count=200)
    made("third", 0.88, 0.87, count=200)
    assert "too close to call once every comparison is counted" in verdict()


def test_a_lead_within_the_spread_over_seeds_is_undecided(made, verdict):
    for seed, (first, second) in enumerate([(0.9, 0.7), (0.7, 0.8), (0.85, 0.8)]):
        made("first", first, first, seed=seed)
        made("second", second, second, seed=seed)
    assert "p < 0.001), which is borderline, so it is undecided" in verdict()


def test_the_decision_names_the_model_its_cost_the_alternative_and_comes_last(cli, made, tmp_path):
    made("svm", 0.8, 0.8, seconds=2)
    made("finetune", 0.9, 0.9, seconds=600)
    made("finetune", 0.86, 0.86, size=250)
    *_, decision = cli("report", tmp_path / "runs").out.split("\n\n")
    assert decision.splitlines()[1] == "Use a fine-tuned pretrained transformer (finetune)."
    for phrase in (
        "right on 90% (probably 89% to 91%)",
        "trained in 10 min",
        "(svm) scores 80%",
        "clearly worse",
        "twice the training examples (2,000)",
        f"tmcli predict {tmp_path}/runs/finetune-None-0 ",
    ):
        assert phrase in decision


@pytest.mark.parametrize(("test", "advice"), [(0.85, "either will do"), (0.8, "may well be worse")])
def test_an_unproven_gap_is_called_a_tie_only_if_it_is_small(cli, made, tmp_path, test, advice):
    made("svm", 0.8, test, count=100, seconds=2)
    made("finetune", 0.9, 0.85, count=100, seconds=600)
    assert advice in " ".join(cli("report", tmp_path / "runs").out.split())


@pytest.mark.parametrize(("test", "is_useful"), [(0.7, True), (0.5, False)])
def test_decision_and_verdict_agree_on_beating_a_constant_answer(
    cli, made, tmp_path, test, is_useful
):
    made("majority", 0.5, 0.5, count=100)
    made("svm", 0.51, test, count=100)
    (study,) = cli("report", tmp_path / "runs", "--json").json["comparisons"]
    verdict = " ".join(study["verdict"])
    assert study["decision"][0].startswith("Use" if is_useful else "Do not use")
    assert ("the lead is real" in verdict) == is_useful
    assert ("No method is shown to beat" in verdict) != is_useful


@pytest.mark.parametrize("kept", [True, False])
def test_the_decision_names_self_training_only_if_it_was_kept(cli, made, tmp_path, kept):
    made("svm", 0.8, 0.8)
    made("frozen", 0.9, 0.9, training={"self_training": {"kept": kept}})
    (study,) = cli("report", tmp_path / "runs", "--json").json["comparisons"]
    assert ("self-trained on unlabelled texts" in study["decision"][0]) == kept


def test_labels_that_were_left_unused_come_before_labelling_more(tmp_path):
    options = {"methods": "majority,nb"}
    part = tmcli.compare("sample:tickets", tmp_path / "part", train_sizes="96", **options)
    whole = tmcli.compare("sample:tickets", tmp_path / "whole", **options)
    advice = [" ".join(report["comparisons"][0]["decision"]) for report in (part, whole)]
    assert f"The data already has {whole['runs'][0]['splits']['train']['size']}," in advice[0]
    assert "tmcli select" not in advice[0]
    assert "already has" not in advice[1]
    assert "tmcli select" in advice[1]


def test_a_perfect_score_gets_no_forecast(cli, made, tmp_path):
    made("svm", 1, 1)
    made("svm", 0.9, 0.9, size=250)
    (study,) = cli("report", tmp_path / "runs", "--json").json["comparisons"]
    assert study["forecast"] == []
    assert "cannot show any gain" in " ".join(study["decision"])


def test_p_values_are_holm_corrected_against_the_leader(cli, made, tmp_path):
    for name, wrong in (("a", 0), ("b", 4), ("c", 7)):
        made(name, 0.9 - wrong / 100, 0.9 - wrong / 100, count=100)
    results = cli("report", tmp_path / "runs", "--json").json["comparisons"][0]["results"]
    expected = [None, stats.binomtest(0, 4).pvalue, 2 * stats.binomtest(0, 7).pvalue]
    assert [row["p_value"] for row in results] == pytest.approx(expected)


def test_runs_on_different_test_data_are_never_ranked_together(cli, made, tmp_path):
    made("a", 0.9, 0.9)
    made("b", 0.8, 0.8, test_set="other")
    leaderboards = cli("report", tmp_path / "runs", "--json").json["comparisons"]
    assert [[row["method"] for row in study["results"]] for study in leaderboards] == [["a"], ["b"]]


def test_truncated_predictions_are_named_as_damage(cli, made, tmp_path):
    made("a", 0.9, 0.9)
    (file,) = tmp_path.glob("runs/*/predictions/test.jsonl")
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    assert "damaged" in cli("report", tmp_path / "runs", status=2).err


def test_kinds_of_entity_error_are_distinguished():
    gold = ["B-A", "O", "B-A", "B-A", "I-A", "O", "O", "B-B"]
    guess = ["O", "O", "B-B", "B-A", "O", "O", "B-A", "B-B"]
    found = [(kind, span.start) for kind, span in span_errors(gold, guess)]
    assert found == [("missed", 0), ("wrong type", 2), ("wrong boundary", 3), ("spurious", 6)]


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (["ag_news_original", "--eval-size", 100], True),
        (["conll2003"], True),
        (["conll2003", "--label-column", 3], False),
        (["ag_news_original", "--folds", 2], False),
    ],
)
def test_published_results_stand_only_beside_their_own_test_set(
    cli, real_data, tmp_path, options, shown
):
    cli("compare", real_data / options[0], *options[1:], "--methods", "majority", "-o", tmp_path)
    assert ("not measured here" in (tmp_path / "report.html").read_text()) == shown


@pytest.fixture(scope="module")
def hostile(cli, tmp_path_factory):
    """77 classes, and texts, labels and method names that look like markup."""
    folder, random = tmp_path_factory.mktemp("hostile"), np.random.default_rng(0)
    labels = HOSTILE + [f"a_rather_long_name_of_intent_number_{number}" for number in range(71)]
    rows = [
        (
            f"{' '.join(HOSTILE)} w{at if n % 3 else random.integers(77)} n{n}x{at}",
            label,
        )
        for at, label in enumerate(labels)
        for n in range(12)
    ]
    (folder / "a.csv").write_text(table(rows))
    (folder / "c.toml").write_text(
        "".join(f"[variants.'{name}']\nmethod = 'nb'\n" for name in HOSTILE)
    )
    options = ["--config", folder / "c.toml", "--train-sizes", "100,all", "--seeds", 2]
    reports = [
        part
        for ending in ("md", "tex", "csv", "json")
        for part in ("--report", folder / f"all/r.{ending}")
    ]
    printed = cli("compare", folder / "a.csv", *options, *reports, "-o", folder / "all").out
    return folder / "all", printed


def test_names_stay_text_in_the_terminal_and_in_every_export(hostile):
    folder, printed = hostile
    assert all(name in printed for name in HOSTILE)
    results = json.loads((folder / "r.json").read_text())["comparisons"][0]["results"]
    assert {row["method"] for row in results} == set(HOSTILE)
    with (folder / "r.csv").open(encoding="utf-8-sig") as file:
        assert {row["method"] for row in csv.DictReader(file)} == set(HOSTILE) ^ {"=1+1", "'=1+1"}
    markdown, latex = ((folder / f"r.{ending}").read_text() for ending in ("md", "tex"))
    for cell in (r"\<script\>alert(1)\</script\>", r"\[red\]", r"\$x\_1\$", r"a\|b"):
        assert f"| {cell} |" in markdown
    for cell in ("{[}red]", r"\$x\_1\$", r"a\textbar{}b", r"\textbackslash{}input\{x\}"):
        assert f"\n{cell} & " in latex


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize(("width", "medium"), [(1280, "screen"), (360, "screen"), (690, "print")])
def test_the_page_opens_offline_fits_its_width_and_runs_no_text(hostile, width, medium):
    from playwright.sync_api import sync_playwright

    address, asked = (hostile[0] / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("request", lambda request: asked.append(request.url))
        page.emulate_media(media=medium)
        page.goto(address)
        assert asked == [address]
        assert page.locator("script").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].map(one => one.naturalWidth > 0)") == [True] * 5
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(one => one.scrollWidth <= "
            "one.clientWidth + 1)"
        )
        assert set(page.locator(".legend bdi").all_inner_texts()) == set(HOSTILE)
        assert " ".join(HOSTILE) in page.locator(".cases").first.inner_text()


def test_a_report_takes_any_runs_and_names_them_by_what_differs(cli, trained, bert, tmp_path):
    cli("baseline", "sample:news", "--regulariser", 50, "-o", tmp_path / "other")
    folders = [trained("majority", "news"), tmp_path / "other", trained("svm", "news"), bert]
    cli("report", *folders, trained("crf", "ner"), "-o", tmp_path / "r.md")
    cli("report", *folders, trained("crf", "ner"), "-o", tmp_path / "r.html")
    written = (tmp_path / "r.md").read_text()
    *svms, majority, crf = re.findall(r"^\| ((?:svm|majority|crf)[^|]*) \|", written, re.MULTILINE)
    assert (sorted(svms), majority, crf) == (["svm", "svm --regulariser 50.0"], "majority", "crf")
    assert "MLM loss" in written
    assert (
        "baseline sample:news --regulariser 50.0 --method svm -o"
        in (tmp_path / "r.html").read_text()
    )
