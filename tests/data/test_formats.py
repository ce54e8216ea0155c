"""These tests cover what is particular to each file format, and the size limits on all of them."""

import datetime
import gzip
import io
import json
import resource
import subprocess
import sys

import openpyxl
import pytest

from tests.helpers.readers import pairs, read, table, tagged, workbook
from tmcli.data.corpus.load import load_corpus
from tmcli.data.formats import limits
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

HEADER = ("text", "label")
CONLLU = """\
# newdoc id = a
# text = Vámonos #1
1-2\tVámonos\t_\t_\t_\t_\t_\t_\t_\t_
1\tVamos\tir\tVERB\tv\t_\t0\troot\t_\t_
2\tnos\tyo\tPRON\tp\t_\t1\tobj\t_\t_
2.1\tgone\t_\tX\tx\t_\t_\t_\t_\t_
3\t#1\t#1\tNUM\tn\t_\t1\tobl\t_\tSpaceAfter=No

# newdoc
1\tNew York\t_\tPROPN\tn\t_\t0\troot\t_\t_
"""


def spans(text, *found, **more):
    return json.dumps({"text": text, "spans": found, **more}) + "\n"


def test_a_workbook_with_several_sheets_needs_one_named(write):
    path = write("a.xlsx", workbook(May=[HEADER, ("one", "a")], June=[HEADER, ("two", "b")]))
    with pytest.raises(InputError, match=r"May, June.*--sheet"):
        read(path)
    assert pairs(read(path, sheet="june")) == pairs(read(path, sheet="2")) == [("two", "b")]


def test_sheets_named_after_splits_are_the_splits(write):
    path = write("a.xlsx", workbook(Test=[HEADER, ("one", "a")], Train=[HEADER, ("two", "b")]))
    assert [read(path, split)[0].text for split in ("train", "test")] == ["two", "one"]


def test_excel_cells_are_read_as_they_show_under_their_own_row_numbers(write):
    rows = [[], HEADER, ("one_x000D_\ntwo", 1.0), (), (datetime.date(2024, 5, 1), 7), ("none",)]
    book, buffer = openpyxl.load_workbook(io.BytesIO(workbook(Sheet=rows))), io.BytesIO()
    book.active["B5"].number_format = "000"
    book.save(buffer)
    found = [(e.line, e.text, e.label) for e in read(write("a.xlsx", buffer.getvalue()))]
    assert found == [(3, "one\r\ntwo", "1"), (5, "2024-05-01", "007")]


def test_a_label_merged_down_is_each_rows(write):
    rows = [("Tickets",), (), HEADER, ("one", "a"), ("two",), ("three", "b")]
    book, buffer = openpyxl.load_workbook(io.BytesIO(workbook(Sheet=rows))), io.BytesIO()
    for block in ("A1:B2", "B4:B5"):
        book.active.merge_cells(block)
    book.save(buffer)
    assert pairs(read(write("a.xlsx", buffer.getvalue()))) == [
        ("one", "a"),
        ("two", "a"),
        ("three", "b"),
    ]


def test_class_folders_may_lie_in_split_folders(write, tmp_path):
    for name in (
        "train/pos/1",
        "train/neg/1",
        "train/unsup/1",
        "test/pos/1",
        "test/neg/.DS_Store",
        "test/neg/2",
    ):
        write(name, name)
    assert pairs(read(tmp_path)) == [("train/neg/1", "neg"), ("train/pos/1", "pos")]
    assert pairs(read(tmp_path, "test")) == [("test/neg/2", "neg"), ("test/pos/1", "pos")]


@pytest.mark.parametrize("ending", [".ndjson", ".xlsm", ".iob"])
def test_folders_of_data_files_are_not_classes(write, tmp_path, ending):
    for name in ("first/data", "second/data"):
        write(name + ending, "a text")
    with pytest.raises(InputError, match="no train, dev or test split"):
        read(tmp_path)


def test_pretraining_never_reads_the_test_part_of_class_folders(write, tmp_path):
    for number in range(40):
        write(f"{'ab'[number % 2]}/{number}.txt", f"text {number}")
    assert load_corpus([str(tmp_path)], ReadSettings()).size == 32
    assert load_corpus([str(tmp_path)], ReadSettings(documents="file")).size == 40


def test_conllu_gives_its_words_and_documents(write):
    path = write("a.conllu", CONLLU)
    assert [(s.tokens, s.tags, s.group, s.line) for s in read(path)] == [
        (("Vamos", "nos", "#1"), ("VERB", "PRON", "NUM"), "1", 4),
        (("New York",), ("PROPN",), "2", 10),
    ]
    assert read(path, label_column="deprel")[0].tags == ("root", "obj", "obl")
    with pytest.raises(InputError, match=r"upos, NE could each be the label"):
        read(write("b.conllu", CONLLU.replace("SpaceAfter=No", "NE=B-X")))


@pytest.mark.parametrize("name", ["pos.txt", "pos.tsv", "pos.conll"])
@pytest.mark.parametrize("gap", " \t")
def test_tags_with_no_prefix_stay_as_they_are(write, name, gap):
    content = "# a remark\n" + "#|SYM\nIt|PRP\nis|VBZ\n\nso|RB\n.|.\n".replace("|", gap)
    assert tagged(read(write(name, content))) == [
        (("#", "It", "is"), ("SYM", "PRP", "VBZ")),
        (("so", "."), ("RB", ".")),
    ]


def test_a_comment_that_holds_a_tag_is_still_a_comment(write):
    content = "# text = O B-52\n1\tO\tO\t-\t-\n2\tB-52\tB-X\t-\t-\n"
    assert tagged(read(write("a.iob2", content))) == [(("O", "B-52"), ("O", "B-X"))]


def test_a_span_inside_a_word_is_read_exactly(write):
    path = write("a.jsonl", spans("The Oslo-based firm ", [4, 8, "LOC"], [14, 20, "ORG"]))
    assert tagged(read(path)) == [(("The", "Oslo", "-based", "firm"), ("O", "B-LOC", "O", "B-ORG"))]


def test_rows_that_were_turned_down_in_prodigy_are_no_examples(write, caplog):
    path = write(
        "a.jsonl",
        spans("Ann", [0, 3, "PER"], answer="reject") + spans("Lee", [0, 3, "PER"], answer="accept"),
    )
    assert tagged(read(path)) == [(("Lee",), ("B-PER",))]
    assert "1 rows were rejected" in caplog.text


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        ([[4, 99, "X"]], "outside the text"),
        ([[-3, 2, "X"]], "outside the text"),
        ([[0, 5, "X"], [2, 9, "Y"]], "overlap"),
        ([["a", 3, "X"]], "is not a span"),
        ([{"start": 3, "end": 6, "label": "X", "text": "Lee"}], "not 'Lee'"),
    ],
)
def test_a_bad_span_is_named_with_its_line(cli, write, found, cause):
    path = write("a.jsonl", spans("Lee", [0, 3, "X"]) + spans("🙂 Ann Lee", *found))
    message = cli("check", path, status=2).err
    assert "line 2" in message
    assert cause in message


def test_a_megabyte_cell_is_read_whole(write):
    rows = [('a "long"\nline ' * 80_000 + ".", "a"), ("short", "b")]
    assert pairs(read(write("a.csv", table(rows)))) == rows


@pytest.mark.realdata
def test_bare_quotes_merge_no_rows_of_mrpc(real_data):
    options = {"text_column": ("4", "5"), "label_column": "Quality"}
    assert [len(read(real_data / "mrpc", split, **options)) for split in ("train", "test")] == [
        4076,
        1725,
    ]


@pytest.mark.parametrize(
    ("documents", "count"), [(None, 2), ("block", 2), ("line", 3), ("file", 1), ("wikitext", 1)]
)
def test_documents_overrides_what_is_found(write, documents, count):
    settings = ReadSettings(documents=documents)
    assert load_corpus([str(write("a.txt", "one\ntwo\n\nthree\n"))], settings).size == count
    records = write("a.jsonl", json.dumps({"text": "one\ntwo\n\nthree"}))
    assert load_corpus([str(records)], settings).size == (count if documents else 1)


def endless(start, filler):
    """Three gigabytes in a small file."""
    return gzip.compress(start) + gzip.compress(filler * (10**7 // len(filler))) * 300


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", lambda: endless(b"text,label\n", b"a"), "line 2: a line may have"),
        ("a.csv.gz", lambda: endless(b'text,label\n"', b"a" * 99 + b"\n"), "line 2: a quoted cell"),
        ("a.csv", lambda: "text,label\n" + ("a," * 10**6 + "\n") * 20, "a row may have"),
        ("a.json.gz", lambda: endless(b"[", b"1,"), "a JSON array may hold"),
        ("a.jsonl", lambda: '{"text": ' + "[" * 10**6, "recursion limit"),
        (
            "a.jsonl",
            lambda: '{"text": "a", "label": "b", "x": ' + "[" * 300 + "]" * 300 + "}",
            "recursion limit",
        ),
        (
            "a.csv",
            lambda: table((f"t{n}", f"free {n}") for n in range(limits.LABELS + 9)),
            "line 5002",
        ),
    ],
)
def test_a_file_past_a_limit_is_refused_within_two_gigabytes(write, name, content, cause):
    done = subprocess.run(
        [sys.executable, "-m", "tmcli", "check", write(name, content())],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
        env={"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_an_answer_column_means_nothing_outside_prodigy(write):
    assert len(read(write("a.csv", "text,label,answer\none,a,reject\n"))) == 1
