"""The readers turn files into examples."""

import gzip
import json

import pytest

from tests.helpers.readers import pairs, read, table, workbook
from tmcli.data.formats.tagged.conll_articles import article_starts
from tmcli.data.load import load_dataset
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

ROWS = [
    ("A fine film", "pos"),
    ("null", "NA"),
    ('He said "no", twice', "pos"),
    ("Dull; long", "007"),
]
CLEAN = 'text,label\nA fine film,pos\nnull,NA\n"He said ""no"", twice",pos\nDull; long,007\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.csv", table(ROWS, delimiter=";")),
        ("a.csv", "Reviews, 2024\n\n".replace(",", "") + CLEAN + ",\n\n"),
        ("a.csv", table(ROWS, header=(" Review ", "CATEGORY"))),
        ("a.csv", table(ROWS, header=None)),
        (
            "a.csv",
            table([(n, b, a) for n, (a, b) in enumerate(ROWS)], header=("id", "label", "text")),
        ),
        ("a.csv", "Reviews,exported 2024\nBy,the shop\n" + CLEAN),
        ("a.csv", "Text\n" + CLEAN),
        ("a.xlsx", workbook(Data=[["Reviews"], [], [" Text ", "LABEL"], *ROWS[:2], [], *ROWS[2:]])),
        ("a.xlsx", workbook(Empty=[], Data=ROWS)),
        ("a.json", json.dumps([{"text": a, "label": [b]} for a, b in ROWS])),
        ("a.json", json.dumps({"data": [{"text": a, "label": b} for a, b in ROWS]}, indent=1)),
        ("a.json", json.dumps([[a, {"cats": {"other": 0.0, b: 1.0}}] for a, b in ROWS])),
        ("a.txt", "".join(f"__label__{b} {a}\n" for a, b in ROWS)),
        ("a.tsv", table(ROWS, delimiter="\t")),
        ("a.tsv", "".join(f"{a}\t{b}\n" for a, b in [("text", "label"), *ROWS])),
        ("a.jsonl", "".join(json.dumps({"text": a, "label": b}) + "\n" for a, b in ROWS)),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_every_spelling_of_a_table_gives_the_same_examples(write, name, content):
    assert pairs(read(write(name, content))) == ROWS


def test_bare_quotes_in_a_tab_file_merge_no_rows(write):
    rows = [('"Open quote', "a"), ("plain", "b"), ('closing quote"', "a")]
    path = write("a.tsv", "text\tlabel\n" + "".join(f"{a}\t{b}\n" for a, b in rows))
    assert pairs(read(path)) == rows


def test_a_number_is_one_class_however_it_is_written(write):
    lines = [
        json.dumps({"text": f"t{n}", "label": label})
        for n, label in enumerate([1, "1", 1.0, "1.0"])
    ]
    assert {example.label for example in read(write("a.jsonl", "\n".join(lines)))} == {"1"}


def test_the_published_ag_news_layout_needs_no_options(write):
    write("ag/classes.txt", "World\nSports\n")
    path = write("ag/train.csv", '"2","Cup won","A late goal."\n"1","Talks end","No deal."\n')
    assert pairs(read(path.parent)) == [
        ("Cup won A late goal.", "Sports"),
        ("Talks end No deal.", "World"),
    ]


def test_columns_are_chosen_by_name_or_position_and_joined(write):
    path = write("a.csv", "head,body,x,y\nCup,won,s,1\nTalks,end,w,2\n")
    assert pairs(read(path, text_column=("head", "2"), label_column="3")) == [
        ("Cup won", "s"),
        ("Talks end", "w"),
    ]


def test_incomplete_rows_are_left_out_with_their_lines(write, caplog):
    assert len(read(write("a.csv", 'text,label\n"two\nlines",a\n,a\nno label,\nfine,b\n'))) == 2
    assert "line 4, 5" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nfine,a\ncafé,b\n".encode("cp1252"), r"line 3.*--encoding"),
        ("a.csv", CLEAN.encode("utf-16"), "--encoding"),
        ("a.csv", "text,label\nfine,a\nyes, and no,b\n", "line 3: expected 2 cells, found 3"),
        ("a.csv", "text,label\nfine,a\nshort\n", "line 3: expected 2 cells, found 1"),
        ("a.csv", 'text,label\nfine,a\n"open,b\nmore,c\n', "line 3.*quote"),
        (
            "a.csv",
            "review,comment,label\na b,c d,x\n",
            "review, comment could each be the text.*--text-column",
        ),
        ("a.csv", "text,topic,sentiment\na b,x,y\n", "topic, sentiment could each.*--label-column"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{oops\n', "line 2: bad JSON"),
        (
            "a.jsonl",
            '{"text": "a", "text_pair": "b", "label": [1, 2]}\n',
            "line 1: this has several",
        ),
        ("a.jsonl", '{"tokens": ["a", "b"], "tags": ["O"]}\n', "2 tokens, but 1 tags"),
        ("a.conll", "Ann B-PER\nleft\n", "line 2: expected 2 columns"),
        ("a.conll", "Ann B-PER\nleft VBD\n", "line 2: 'VBD' is not a tag"),
        ("a.csv", "word,tag\nAnn,B-PER\nleft,O\n", "holds tags"),
        ("a.csv", "text,label\nAnn,['B-PER']\nleft,['O']\n", "holds tags"),
        ("a.json", '[{"text": "a", "label": "b"},\n{oops}]', "line 2: bad JSON"),
        ("a.jsonl", '{"text": "a \\ud83d", "label": "b"}\n', "line 1: .* half of a character"),
        ("a.jsonl", '{"text": "a", "label": ' + "[" * 999, "nested too deeply"),
        ("a.json", '[{"text": "a", "label": "b"}, 7]', "record 2: not a JSON object"),
        ("a.xlsx", "no workbook", "cannot be read as an Excel workbook"),
        ("a.txt", "Only words here.\n", "no labels"),
        ("a.csv.gz", "not compressed", "cannot be read"),
    ],
)
def test_a_fault_is_named_with_its_place(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


def test_another_encoding_is_read_when_named(write):
    assert pairs(read(write("a.csv", CLEAN.encode("utf-16")), encoding="utf-16")) == ROWS


def test_conll_keeps_every_token_and_its_document(write):
    content = (
        "-DOCSTART-\tO\n\n# id = 1\n#\tO\n#tag\tI-ORG\nNew York\tI-LOC\n\t\nb\tO\n\n"
        "-DOCSTART-\tO\n\n\u00a0\tO\nAnn\tB-PER\nLee\tE-PER"
    )
    assert [(s.tokens, s.tags, s.group) for s in read(write("eng.train", content))] == [
        (("#", "#tag", "New York"), ("O", "B-ORG", "B-LOC"), "1"),
        (("b",), ("O",), "1"),
        (("\u00a0", "Ann", "Lee"), ("O", "B-PER", "I-PER"), "2"),
    ]


@pytest.mark.parametrize(
    "names",
    [
        ("eng.train", "eng.testa", "eng.testb"),
        ("x17train.conll", "x.dev.conll", "x.test.annotated"),
    ],
)
def test_split_files_are_found_under_their_usual_names(write, names):
    for name in names:
        folder = write(f"set/{name}", f"{name} B-X\n").parent
    assert [read(folder, split)[0].text for split in ("train", "dev", "test")] == list(names)


@pytest.mark.realdata
@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_datelines_find_nearly_all_of_conlls_articles(real_data, split):
    examples = read(real_data / "conll2003", split)
    marked = {at for at, example in enumerate(examples) if example.input.place == 0}
    starts = {*article_starts([example.tokens for example in examples])}
    assert len(marked & starts) > 0.95 * max(len(marked), len(starts))


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("ag_news", [45955, 1000, 7600]),
        ("ag_news_original", [3600, 400, 7600]),
        ("conll2003", [14041, 3250, 3453]),
        ("conll2002_es", [8323, 1915, 1517]),
        ("wnut17", [3394, 1009, 1287]),
        ("sst2", [6920, 872, 1821]),
    ],
)
def test_public_sets_load_whole_with_no_options_for_their_format(real_data, name, sizes):
    dataset = load_dataset(str(real_data / name), ReadSettings(keep_overlap=True))
    assert [len(split) for split in dataset.splits.values()] == sizes


def test_an_extra_split_is_never_scored_on_another_column(write):
    folder = write("d/train.csv", "text,verified,label\na b,yes,x\n").parent
    write("d/test.csv", "text,verified\n" + "".join(f"t {n},{n % 2}\n" for n in range(8)))
    with pytest.raises(InputError, match="lacks the columns of the train data"):
        read(folder)


def test_a_test_split_with_no_labels_is_passed_over(write, caplog):
    folder = write("d/train.csv", CLEAN).parent
    write("d/test.csv", "text,label\nunknown,\n")
    assert read(folder, "test") == []
    assert "not used as the test split" in caplog.text


def test_a_column_that_numbers_the_words_is_passed_over(write):
    sentences = read(write("a.conll", "1 Hello O\n\n1 Ann B-PER\n2 left O\n"))
    assert [sentence.tokens for sentence in sentences] == [("Hello",), ("Ann", "left")]
