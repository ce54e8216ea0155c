"""These tests cover files that could be read wrongly without any error, and bad rows."""

import io
import json
import struct

import openpyxl
import pytest

from tests.helpers.readers import pairs, read, read_data, table, tagged
from tmcli.data.corpus.sources import open_corpus
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

ROWS = [
    (f"{opening} number {number}", label)
    for number in range(10)
    for opening, label in [("refund my invoice", "billing"), ("no courier came", "delivery")]
]


def lines(template, rows=ROWS):
    return "".join(template.format(*row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", table([*ROWS[:3], ("text", "label"), *ROWS[3:]], None), {}),
        ("a.csv", table([*ROWS[:12], ("text", "label"), *ROWS[12:]], None), {}),
        ("a.csv", "Exported by,Ann\n" + table(ROWS), {}),
        (
            "a.csv",
            "Respondent ID,What is wrong?,Team\n,Open-Ended Response,Response\n"
            + lines("7{0[0]},{0},{1}").replace("7r", "71").replace("7n", "72"),
            {"label_column": "Team"},
        ),
        (
            "a.csv",
            'ResponseId,Q1,Q2\nResponse ID,What?,Team?\n"{""ImportId"":""a""}",b,c\n'
            + lines("R_1,{0},{1}"),
            {},
        ),
        ("a.csv", lines("Tue Mar 03 10:00:07 PDT 2015,{1},{0}"), {}),
        (
            "a.csv",
            "v1,v2,,\n"
            + lines("{1},{0},,", ROWS[:-1])
            + lines("{1},{0},and some more,", ROWS[-1:]),
            {},
        ),
        ("a.csv", lines("'{0}';'{1}'"), {}),
        ("a.csv", "text|label\n" + lines("{0}|{1}"), {}),
        ("a.txt", lines("{0};{1}"), {}),
        ("a.txt", table(ROWS), {}),
        ("a.dat", lines("~{0}~:{1}"), {"delimiter": ":", "quote_char": "~"}),
        ("a.csv", lines("{0}\t{1}"), {"delimiter": "tab"}),
        ("a.txt", lines("__label__{1},{0}"), {}),
        ("a.txt", lines("__label__{1} , {0}"), {}),
        ("a.txt", lines('{{"text": "{0}", "label": "{1}"}}'), {}),
        ("a.json", json.dumps([["text", "label"], None, *ROWS]), {}),
    ],
)
def test_the_same_rows_are_read_from_an_untidy_file(write, name, content, options):
    assert pairs(read(write(name, content), **options)) == ROWS


def test_two_possible_delimiters_stop_until_one_is_named(write):
    path = write("a.csv", lines("{0}, thanks;{1}"))
    with pytest.raises(InputError, match="--delimiter"):
        read(path)
    assert pairs(read(path, delimiter=";")) == [(f"{text}, thanks", label) for text, label in ROWS]


def test_quotes_in_a_tsv_file_are_text_unless_its_cells_are_quoted(write):
    plain = [('"Fine," he said', "a"), ('a 5" screen', "b"), ('"Never', "a"), *ROWS]
    assert pairs(read(write("a.tsv", "text\tlabel\n" + lines("{0}\t{1}", plain)))) == plain
    broken = write(
        "b.tsv", lines('"{0}"\t"{1}"') + '"a 5" screen\tbilling\n' + lines('"{0} b"\t"{1}"')
    )
    with pytest.raises(InputError, match="line 21: a quoted cell"):
        read(broken)


def label_sets(path, **options):
    return [example.labels for example in read(path, **options)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table([("one text", "[a, b]"), ("two texts", "[b]"), ("a third", "[a]")])),
        ("a.csv", table([("one text", "{b,a}"), ("two texts", "{b}"), ("a third", "{a}")])),
        ("a.csv", table([("one text", "<a><b>"), ("two texts", "<b>"), ("a third", "<a>")])),
        ("a.csv", "text,label1,label2\none text,a,b\ntwo texts,b,\na third,a,\n"),
        ("a.txt", "__label__a, __label__b one text\n__label__b two texts\n__label__a a third\n"),
        ("a.txt", "__label__a,__label__b one text\n__label__b two texts\n__label__a a third\n"),
    ],
)
def test_several_labels_are_not_one_class(write, name, content):
    assert label_sets(write(name, content)) == [("a", "b"), ("b",), ("a",)]


def test_multi_hot_labels_are_named_by_position(write):
    path = write(
        "a.csv", table([("one text", [1, 0, 1]), ("two texts", [0, 1, 0]), ("none", [0, 0, 0])])
    )
    assert label_sets(path) == [("0", "2"), ("1",), ()]


def test_a_row_for_each_label_is_joined_once_the_task_is_named(write):
    path = write("a.csv", table([*ROWS, *[(text, "urgent") for text, _ in ROWS[:6]]]))
    with pytest.raises(InputError, match="--task multi-label"):
        read(path)
    expected = [(label, "urgent") if n < 6 else (label,) for n, (_, label) in enumerate(ROWS)]
    assert label_sets(path, task="multi-label") == expected


def test_codes_that_are_written_differently_stay_apart(cli, write, tmp_path):
    def coded(codes):
        return table((f"about {name} {n}", code) for name, code in codes.items() for n in range(9))

    assert set(label_sets(write("a.csv", coded({"x": "1", "y": "1.0", "z": "2.00"})))) == {
        ("1",),
        ("2",),
    }
    path = write("b.csv", coded({"apples": "250", "pears": "250.0", "plums": "250.01"}))
    cli("baseline", path, "-o", tmp_path / "run")
    new = write("c.csv", table([("more pears", "250.0")]))
    assert cli("evaluate", tmp_path / "run", new, "--json").json["accuracy"] == 1


def test_excel_codes_are_read_as_they_are_shown(write):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["text", "label"])
    for value, number_format in [(1.1, "0.0"), (1.1, "0.00"), (1.125, "0.0")]:
        book.active.append([f"text {number_format} {value}", value])
        book.active.cell(book.active.max_row, 2).number_format = number_format
    book.save(buffer)
    assert label_sets(write("a.xlsx", buffer.getvalue())) == [("1.1",), ("1.10",), ("1.125",)]


def test_a_subject_is_read_with_its_body_in_training_predicting_and_scoring(cli, write, tmp_path):
    rows = [(text, f"please look at this, case {n}", label) for n, (text, label) in enumerate(ROWS)]
    path = write("a.csv", table(rows, ("subject", "body", "label")))
    cli("baseline", path, "-o", tmp_path / "run")
    for name in ("out.jsonl", "out.csv"):
        cli("predict", tmp_path / "run", path, "-o", tmp_path / name)
        assert cli("score", path, tmp_path / name, "--json").json["accuracy"] == 1


def conll(*columns):
    return ("\n".join(map(" ".join, zip(*map(str.split, columns), strict=True))) + "\n\n") * 3


@pytest.mark.parametrize("step", [1, -1])
def test_the_outer_of_two_entity_columns_is_read(write, step):
    outer, inner = "B-ORG I-ORG O", "O B-LOC O"
    path = write("a.conll", conll("Radio Oslo plays", *[outer, inner][::step]))
    assert tagged(read(path))[0][1] == tuple(outer.split())


def test_a_space_may_be_a_word_or_a_part_of_a_type(write):
    path = write("a.conll", "去 O\n  O\n青 B-Home Town\n河 I-Home Town\n\n去 O\n")
    assert tagged(read(path))[0] == (
        ("去", " ", "青", "河"),
        ("O", "O", "B-Home Town", "I-Home Town"),
    )


def spanned(text, *spans):
    return json.dumps({"text": text, "label": spans}) + "\n"


RUNNING_TEXT = [
    (word, "NOUN" if word.istitle() else "X")
    for word in ["Ann", "left", ",", "and", "Bo", "came", "."] * 4
]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.csv",
            table((f"Sentence: {n // 2}", "ab"[n % 2]) for n in range(20)),
            "row numbers.*--text-column",
        ),
        ("a.csv", table(RUNNING_TEXT), "one word.*--task classification"),
        (
            "a.csv",
            table((text, ["O O", "B-X O"][n % 2]) for n, (text, _) in enumerate(ROWS)),
            "look like tags",
        ),
        ("a.csv", table((text, f'{{"a": "{label}"}}') for text, label in ROWS), "look like JSON"),
        (
            "a.csv",
            table((f"some text {n}", f"key_{n}") for n in range(30)),
            "hardly holds labels.*--task",
        ),
        ("a.csv", table([*ROWS, ("both of them", "billing#urgent")]), "--label-separator '#'"),
        ("a.csv", table([*ROWS, ("both of them", "billing/delivery")]), "--label-separator '/'"),
        (
            "a.csv",
            table(
                [(t, f"what the agent wrote on day {n}", c) for n, (t, c) in enumerate(ROWS)],
                ("text", "notes", "label"),
            ),
            "--text-column notes",
        ),
        ("a.csv", table([("Ann left", '[[0, 3, "PER"]]'), ("Bo left", "")]), "--blank-means"),
        ("a.csv", "text,label,label2\n" + lines("{0},{1},urgent"), "further labels"),
        ("a.csv", "text,start,end,label\n" + lines("{0},0,2,{1}"), "one entity with its offsets"),
        (
            "a.csv",
            'text,label\n"open,billing\n' + lines("{0},{1}") + 'a 15",billing\n',
            "look like rows",
        ),
        (
            "a.jsonl",
            spanned("张三去了", {"start": 0, "end": 1, "type": "P", "entity": "张三"}) * 12,
            "inclusive",
        ),
        ("a.conll", "Ann B-PER\nleft O\n. O\n" * 9, "no blank line"),
        ("a.conll", conll("Ann left Oslo", "B-PER O O", "O O B-LOC"), "2, 3 each hold entities"),
        ("a.jsonl", spanned("Anna left", [0, 3, "PER"]) * 12, "inclusive"),
        ("a.jsonl", spanned("So Anna left", [1, 2, "PER"]) * 12, "start inside a word"),
    ],
)
def test_implausible_data_stops_with_what_it_may_be(write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(name, content))


NAMES = [
    "Ann",
    "Bo",
    "Cy",
    "Di",
    "Ed",
    "Flo",
    "Gus",
    "Hal",
    "Ida",
    "Jo",
    "Kai",
    "Lu",
    "Max",
    "Ned",
    "Oda",
    "Pia",
    "Quy",
    "Rex",
    "Sam",
    "Tea",
    "Uma",
    "Vic",
]


@pytest.mark.parametrize(
    ("rows", "header", "task"),
    [
        (
            [(name, "ab"[n // 11]) for n, name in enumerate(NAMES)],
            ("text", "label"),
            "classification",
        ),
        (
            [(1990 + n // 4, name, "ab"[n % 2]) for n, name in enumerate(NAMES)],
            ("id", "text", "label"),
            "classification",
        ),
        (
            [(f"{name} lamp", 100 + 37 * n) for n, name in enumerate(NAMES)],
            ("text", "price"),
            "regression",
        ),
        (
            [(f"今天天气很好{n}", "好坏"[n % 2]) for n in range(22)],
            ("text", "label"),
            "classification",
        ),
        (
            [(f"{name} codes", ["C", "C#", "C++"][n % 3]) for n, name in enumerate(NAMES)],
            ("text", "label"),
            "classification",
        ),
        (
            [
                (f"{name} is here, {n}!", f"{name.lower()} is here {n}", "ab"[n % 2])
                for n, name in enumerate(NAMES)
            ],
            ("text", "cleaned", "label"),
            "classification",
        ),
    ],
)
def test_plausible_data_never_stops(write, rows, header, task):
    dataset = read_data(write("a.csv", table(rows, header)))
    assert (dataset.task, len(dataset.splits["train"])) == (task, len(rows))


def test_one_row_for_each_class_trains_once_the_task_is_named(cli, write, tmp_path):
    path = write("a.csv", table((f"a question about {name}", name) for name in NAMES))
    cli("baseline", path, "--task", "classification", "-o", tmp_path / "run")
    assert cli("predict", tmp_path / "run", "--text", "about Ida").records[0]["label"] == "Ida"


def test_check_shows_the_first_examples_as_it_read_them(cli, write):
    path = write(
        "a.jsonl", spanned("🙂 Ann Lee left", [3, 10, "PER"]) + spanned("Bo left", [0, 2, "PER"])
    )
    assert "Ann Lee [PER]" in cli("check", path).out
    assert cli("check", path, "--json").json["examples"][1]["label"] == "Bo [PER]"


GOOD_SPANS = [spanned(f"Ann left on day {n}", [0, 3, "PER"]) for n in range(6)]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.csv", table(ROWS).splitlines(True), ['"never closed,billing\n', "too,many,cells\n"]),
        ("a.jsonl", GOOD_SPANS, ["{broken\n", spanned("Ann", [0, 9, "PER"])]),
        (
            "a.iob",
            [f"Ann|B-PER left|O on|O day|O {n}|O\n" for n in range(9)],
            ["Ann|B-PER left\n", "Bo|B-PER came\n"],
        ),
    ],
)
def test_bad_rows_are_listed_together_and_can_be_skipped(write, name, good, bad):
    path = write(name, "".join([*good[:2], bad[0], *good[2:4], bad[1], *good[4:]]))
    with pytest.raises(InputError, match=r"(?s)2 bad rows.*line 3:.*line 6:.*--skip-bad-rows"):
        read(path)
    dataset = read_data(path, skip_bad_rows=True)
    assert list(dataset.skipped_rows["train"]) == [3, 6]
    assert (
        dataset.splits["train"].fingerprint
        == read_data(write(name, "".join(good))).splits["train"].fingerprint
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "Ann B-PER\nleft O\n\nBo B-PER\ncame\n\nCy B-PER\nsat O\n"),
        (
            "a.csv",
            "sentence_id,word,tag\n1,Ann,B-PER\n1,left,O\n2,Bo,B-PER\n2,,,O\n2,too,O\n3,Cy,B-PER\n3,sat,O\n",
        ),
    ],
)
def test_a_bad_word_takes_its_whole_sentence_out(write, name, content):
    with pytest.raises(InputError, match="line 5"):
        read(write(name, content))
    assert [one.tokens for one in read(write(name, content), skip_bad_rows=True)] == [
        ("Ann", "left"),
        ("Cy", "sat"),
    ]


def test_many_bad_rows_fill_one_screen_and_check_lists_them_all(cli, write):
    path = write("a.csv", table([*ROWS, *ROWS, *[("a", "b", "c")] * 25]))
    message = cli("check", path, status=2).err
    assert ("25 bad rows" in message, message.count("expected 2 cells")) == (True, 10)
    findings = cli("check", path, "--skip-bad-rows", "--json").json["findings"]
    (found,) = [finding for finding in findings if finding["kind"] == "bad_rows"]
    assert [item["row"] for item in found["items"]] == list(range(42, 67))


def test_a_run_records_its_skipped_rows_and_predictions_stay_aligned(cli, write, tmp_path):
    path = write("a.csv", table([*ROWS[:4], ("a", "b", "c"), *ROWS[4:]]))
    run, output = tmp_path / "run", tmp_path / "out.jsonl"
    cli("baseline", path, "--skip-bad-rows", "-o", run)
    assert json.loads((run / "run.json").read_text())["skipped_rows"] == {"train": [6]}
    cli("evaluate", run, path)
    assert "line 6" in cli("predict", run, path, status=2).err
    cli("predict", run, path, "--skip-bad-rows", "-o", output)
    labels = [json.loads(line)["label"] for line in output.read_text().splitlines()]
    assert labels == [label for _, label in [*ROWS[:4], ("", None), *ROWS[4:]]]
    result = cli("score", path, output, "--skip-bad-rows", "--json").json
    assert (result["n"], result["accuracy"]) == (20, 1)


def test_the_longest_of_overlapping_spans_is_kept_on_request(write):
    path = write("a.jsonl", spanned("Radio Oslo plays", [6, 10, "LOC"], [0, 10, "ORG"]))
    assert read(path, keep_longest_span=True)[0].tags == ("B-ORG", "I-ORG", "O")


def test_wikiextractor_gives_its_articles_without_markup(write, tmp_path):
    article = '<doc id="{0}" url="u">\nTitle {0}\n\nA &lt;b&gt;bold&lt;/b&gt; R&amp;D.\n</doc>\n'
    for number in range(12):
        write(f"{['AA', 'AB'][number // 6]}/wiki_{number:02}", article.format(number) * 2)
    parts = open_corpus(str(tmp_path), ReadSettings(), "train")
    documents = [document for part in parts for document in part() if document]
    assert documents == [f"Title {n}\nA bold R&D." for n in range(12) for _ in range(2)]


def test_vectors_may_be_in_the_encoding_of_the_data(cli, write, tmp_path):
    data = write(
        "a.csv",
        table((f"{word} {n}", word) for word in ("café", "hôtel") for n in range(9)).encode(
            "cp1252"
        ),
    )
    for encoding in ("cp1252", "utf-8"):
        vectors = write(f"{encoding}.vec", "café 1 0\nhôtel 0 1\n".encode(encoding))
        run = tmp_path / encoding
        cli(
            "baseline",
            data,
            "--method",
            "logreg",
            "--vectors",
            vectors,
            "--encoding",
            "cp1252",
            "-o",
            run,
        )
        assert cli("predict", run, "--text", "hôtel").records[0]["label"] == "hôtel"


def test_a_word_that_word2vec_cut_inside_a_character_is_tolerated(cli, write):
    words = {"кот".encode(): (1, 0), "кошка".encode(): (2, 0), "дом".encode()[:-1]: (0, 1)}
    rows = [word + b" " + struct.pack("2f", *vector) + b"\n" for word, vector in words.items()]
    assert (
        "кошка" in cli("vectors", "similar", write("a.bin", b"3 2\n" + b"".join(rows)), "кот").out
    )


def test_a_bad_word_between_two_sentences_leaves_no_half_sentence(write):
    rows = "1,Ann,B-PER\n1,left,O\n2,Bo,x,B-PER\n2,Lee,I-PER\n3,Cy,B-PER\n3,sat,O\n"
    path = write("a.csv", "sentence_id,word,tag\n" + rows)
    assert [one.tokens for one in read(path, skip_bad_rows=True)] == [("Cy", "sat")]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"a cell\nwith a "bad" quote, yes\nover lines",billing\n' + table(ROWS, None),
        "hello, there friend,billing\n" + table(ROWS, None),
    ],
)
def test_no_part_of_a_bad_row_becomes_data(write, content):
    assert pairs(read(write("a.csv", content), skip_bad_rows=True)) == ROWS


def test_spans_under_a_new_key_are_not_taken_for_no_entities(write):
    late = json.dumps({"text": "In 2020", "entities": [["2020", 3, 7, "DATE"]]})
    with pytest.raises(InputError, match="line 1001: the spans are under entities"):
        read(write("a.jsonl", GOOD_SPANS[0] * 1000 + late))
    assert read(write("a.jsonl", late))[0].tags == ("O", "B-DATE")


def test_sentence_ids_may_start_again_in_each_document(write):
    rows = [
        (doc, 0, word, tag) for doc in range(3) for word, tag in [("Ann", "B-PER"), ("left", "O")]
    ]
    path = write(
        "a.csv",
        table(
            [*rows[:3], ("", "", "", ""), *rows[3:]], ("doc_id", "sentence_id", "token", "label")
        ),
    )
    assert tagged(read(path)) == [(("Ann", "left"), ("B-PER", "O"))] * 3


def test_tags_in_one_cell_are_read_under_a_conll_name_too(write):
    path = write("a.iob", "Ann left\tB-PER O\nBo came home\tB-PER O O\n")
    assert tagged(read(path))[1] == (("Bo", "came", "home"), ("B-PER", "O", "O"))
