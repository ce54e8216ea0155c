"""A report's forecast and error analysis lead to a fix, and the pages behave well in a browser."""

import json
import re
import shutil
from random import Random

import pytest

import tmcli
from tests.helpers.readers import table
from tests.helpers.server import serving
from tests.helpers.topics import topic_rows, topic_table
from tmcli.reporting.tables import explanations

CLASSES = [f"class_{letter}" for letter in "abcdefghijklmn"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """`twin` is half of one class under another name, and one test row has a wrong label."""
    folder, random = tmp_path_factory.mktemp("pages"), Random(0)
    for split, count, seed in (("train", 1500, 0), ("test", 700, 1)):
        rows = [
            (
                text,
                "twin"
                if label == "classa" and random.random() < 0.5
                else label.replace("class", "class_"),
            )
            for text, label in topic_rows(
                count, seed, [name.replace("_", "") for name in CLASSES], 0.7
            )
        ]
        if split == "test":
            rows.insert(0, ("classba classbb classbc classbd classbe classbf", "class_c"))
        (folder / f"{split}.csv").write_text(table(rows))
    tmcli.compare(folder, folder / "runs", methods="majority,nb,svm")
    return folder / "runs"


@pytest.fixture
def report(browser, comparison):
    page = browser.new_page(offline=True)
    page.goto((comparison / "report.html").as_uri())
    return page


def test_the_worst_pair_comes_first_counts_both_ways_and_opens(report, comparison):
    (study,) = tmcli.report([comparison])["comparisons"]
    lines = (
        (comparison / f"{study['best']}-all-seed0/predictions/test.jsonl").read_text().splitlines()
    )
    mixed = [
        one for one in map(json.loads, lines) if {one["gold"], one["label"]} == {"twin", "class_a"}
    ]
    pair = report.locator(".pair").first
    assert f"{len(mixed)} mistakes may be one class" in pair.inner_text()
    assert report.locator("#set1-errors .flag").count() == 1
    assert not pair.locator(".cases").is_visible()
    pair.locator("summary").click()
    assert set(pair.locator(".cases p[dir]").all_inner_texts()) <= {one["text"] for one in mixed}


def test_a_wrong_label_is_pointed_out_with_its_line(report):
    suspect = report.locator("#set1-errors > .cases li").first.inner_text()
    assert re.search(r"classba.*Labelled class_c.*Predicted class_b.*Line 2", suspect, re.DOTALL)


def test_classes_can_be_searched_sorted_and_unfolded(report):
    block = report.locator(".classes").first

    def column(number):
        return block.locator(f"tbody tr:visible td:nth-child({number})").all_inner_texts()

    assert len(column(1)) == 12
    block.get_by_role("button", name="Show all 15").click()
    block.get_by_role("button", name="Class").click()
    assert column(1) == [*CLASSES, "twin"]
    for is_descending in (False, True):
        block.get_by_role("button", name="Examples").click()
        assert column(5) == sorted(column(5), key=int, reverse=is_descending)
    block.locator("input").fill("CLASS M")
    assert column(1) == ["class_m"]


def test_every_contents_link_has_a_target_and_no_markup_shows(report):
    links = report.eval_on_selector_all("nav a", "links => links.map(link => link.hash)")
    assert [report.locator(link).count() for link in links] == [1] * 6
    assert not re.search("`|<code>", report.inner_text("body"))


def test_with_two_data_sets_each_fact_stands_under_its_own(browser, comparison, tmp_path):
    (tmp_path / "empty").mkdir()
    tmcli.compare("sample:ner", tmp_path / "ner", methods="crf,frozen", model=tmp_path / "empty")
    tmcli.report([comparison, tmp_path / "ner"], output=tmp_path / "both.html")
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "both.html").as_uri())
    first, second = page.locator("article").all_inner_texts()
    for phrase in ("crf-all-seed0", "Not in this report", "one of them may be better: frozen"):
        assert (phrase in first, phrase in second) == (False, True)


def test_the_forecast_of_a_plain_compare_covers_the_score_with_twice_the_labels(write, tmp_path):
    test = write("test.csv", topic_table(1000, 1))
    small, large = (
        tmcli.compare(
            write(f"{size}.csv", topic_table(size, 0)),
            tmp_path / f"runs{size}",
            test=test,
            methods="svm",
        )["comparisons"][0]
        for size in (60, 120)
    )
    twice, four_times = small["forecast"]
    assert (twice["labels"], four_times["labels"]) == (120, 240)
    assert small["results"][0]["test"] < twice["score"] < four_times["score"]
    assert twice["low"] <= large["results"][0]["test"] <= twice["high"]
    assert tmcli.report([tmp_path / "runs60"])["comparisons"][0]["forecast"] == small["forecast"]


@pytest.fixture(scope="module")
def url(trained):
    with serving(trained("svm", "news"), TMCLI_TOKEN="secret") as address:
        yield address


def test_the_servers_page_names_the_model_once_it_has_the_token(browser, url):
    page = browser.new_page()
    page.route("**/health", lambda route: route.abort(), times=1)
    page.goto(url)
    page.get_by_text("The server did not answer").wait_for()
    page.fill("#text", "   ")
    page.click("button")
    page.get_by_text("Type a text first.").wait_for()
    page.fill("#text", "A goal.")
    page.click("button")
    page.get_by_text("Type the server's token").wait_for()
    assert "Sports" not in page.inner_text("body")
    page.fill("#token", "secret")
    page.click("button")
    page.wait_for_selector("meter")
    assert page.inner_text("h1") == "svm-news"
    assert "on 48 test examples" in page.inner_text("#about")
    assert page.inner_text("#labels p") == "Business, Sci/Tech, Sports, World"
    page.fill("#text", "")
    assert page.inner_text("#answer") == ""


def test_a_slow_reply_never_replaces_a_newer_one(browser, url):
    page, held = browser.new_page(), []
    page.goto(url)
    page.fill("#token", "secret")
    page.route("**/predict", lambda route: held.append(route), times=1)
    page.fill("#text", "The bank cut its rates.")
    with page.expect_request("**/predict"):
        page.click("button")
    assert page.is_visible("#busy")
    page.fill("#text", "The striker scored.")
    page.click("button")
    page.wait_for_selector("meter")
    held[0].fulfill(json=[{"text": "old", "top": [{"label": "old", "score": 1}]}])
    page.wait_for_timeout(200)
    assert json.loads(page.text_content("pre"))["text"] == "The striker scored."
    assert not page.is_visible("#busy")


def test_the_api_page_needs_no_other_host(browser, url):
    page, fetched = browser.new_page(), []
    page.route(
        lambda address: not address.startswith(url),
        lambda route: (fetched.append(route), route.abort()),
    )
    page.goto(f"{url}/docs")
    page.get_by_text("/predict").first.wait_for()
    assert not fetched


def test_an_explanation_lists_words_against_and_divides_a_repeated_words_weight():
    words = [
        {"word": "the", "weight": 2.0, "spans": [[0, 3], [9, 12]]},
        {"word": "cat", "weight": 1.0, "spans": [[4, 7]]},
        {"word": "dog", "weight": -0.1, "spans": [[13, 16]]},
    ]
    shaded = explanations.shaded("the cat\r\nthe dog", {"words": words})
    assert [strength for text, strength in shaded if text.strip()] == [1, 1, 1, -0.1]
    assert ("\n", 0) in shaded
    assert [row[0] for row in explanations.word_table("", words, 1).rows] == ["the", "dog"]


def test_an_explanation_names_the_model_and_its_real_answer(cli, trained, tmp_path):
    model = trained("svm", "news")
    options = ["--text", "The striker scored a goal in the match.", "--label", "Business"]
    printed = cli("explain", model, *options, "-o", tmp_path / "why.html").out
    for shown in (printed, (tmp_path / "why.html").read_text(encoding="utf-8")):
        assert "answer is Sports" in shown
        assert f"The model is {model}." in shown
