"""These tests compare word vectors with gensim's, and cover `logreg --vectors`."""

import gzip
import json
import random
import shutil

import numpy as np
import pytest
from gensim.models import KeyedVectors

import tmcli
from tmcli.data.text.tokenization import terms
from tmcli.pretraining.vectors.files import read_vectors

ROWS = "man 1 0 0\nking 1 1 0\nwoman 0 0 1\nqueen 0 1 1\npear -1 0 0.5\n"


@pytest.fixture(scope="module")
def reference(word_vectors):
    return KeyedVectors.load_word2vec_format(word_vectors / "vectors.bin", binary=True)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_words_of_one_topic_end_up_near_each_other(cli, write, tmp_path, method):
    draw = random.Random(0)
    lines = (" ".join(f"{topic}{draw.randrange(8)}" for _ in range(12)) for topic in "abc" * 200)
    options = ["--method", method, "--subsample", 0, "--epochs", 3, "--dimension", 16]
    cli("vectors", "train", write("a.txt", "\n".join(lines)), *options, "-o", tmp_path / "v")
    nearest = cli("vectors", "similar", tmp_path / "v", "B3", "--top-k", 7, "--json").json
    assert {one["word"] for one in nearest["nearest"]} == {f"b{n}" for n in range(8)} - {"b3"}


def test_each_setting_changes_the_vectors_and_one_thread_repeats(cli, tmp_path):
    def trained(*options):
        common = ["sample:corpus", "--epochs", 1, "--threads", 1, "--overwrite", "-o", tmp_path]
        cli("vectors", "train", *common, *options)
        return (tmp_path / "vectors.bin").read_bytes()

    changes = ["--negatives 2", "--noise-exponent 0", "--window 2", "--method cbow", "--seed 1"]
    found = [trained(*change.split()) for change in changes]
    assert len({trained(), trained(), *found}) == 1 + len(changes)


def test_no_test_text_is_read(cli, write, tmp_path):
    write("d/train.csv", "text,label\n" + "".join(f"seen word {n},{n % 2}\n" for n in range(40)))
    write("d/test.csv", "text,label\n" + "".join(f"secret {n},{n % 2}\n" for n in range(40)))
    cli("vectors", "train", tmp_path / "d", "-o", tmp_path / "v")
    assert sorted(read_vectors(str(tmp_path / "v")).words) == ["seen", "word"]


def test_neighbours_and_analogies_are_gensims(cli, word_vectors, reference):
    for arguments, expected in [
        (["similar", "team"], reference.most_similar("team")),
        (["analogy", "the", "team", "and"], reference.most_similar(["team", "and"], ["the"])),
    ]:
        found = cli("vectors", arguments[0], word_vectors, *arguments[1:], "--json").json["nearest"]
        assert [one["word"] for one in found] == [word for word, _ in expected]
        assert [one["cosine"] for one in found] == pytest.approx([c for _, c in expected], abs=1e-5)


def test_scores_and_coverage_are_gensims(cli, word_vectors, reference, write):
    draw, words = random.Random(0), [w for w in reference.index_to_key[:400] if w.isalpha()]
    fours = [draw.sample(words, 3) for _ in range(80)]
    for a, b, c in (*fours,):
        best = reference.most_similar([b, c], [a], topn=2, restrict_vocab=300)
        fours.append([a.upper(), b, c, draw.choice(best)[0]])
    analogies = write("a.txt", ": all\n" + "".join(" ".join(four) + "\n" for four in fours[80:]))
    lines = [f"{a}\t{b}\t{draw.random():.2f}\n" for a, b, _ in fours[:80]]
    pairs = write("p.tsv", "# A comment\nteam\tzzz\t1\n" + "".join(lines))
    command = ["vectors", "evaluate", word_vectors, analogies, pairs, "--commonest", 300]
    first, second = cli(*command, "--json").json["files"]
    accuracy, sections = reference.evaluate_word_analogies(analogies, restrict_vocab=300)
    assert 0 < first["accuracy"] == pytest.approx(accuracy)
    assert 80 > first["n"] == len(sections[-1]["correct"]) + len(sections[-1]["incorrect"])
    pearson, spearman, unknown = reference.evaluate_word_pairs(pairs)
    assert (second["pearson"], second["spearman"], second["coverage"]) == pytest.approx(
        (pearson[0], spearman[0], 1 - unknown / 100), abs=1e-5
    )
    assert "80 of 81" in cli(*command).out


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.vec"])
def test_what_is_written_is_read_by_gensim_and_by_us(cli, word_vectors, reference, tmp_path, name):
    cli("vectors", "convert", word_vectors, "-o", path := tmp_path / name)
    theirs = KeyedVectors.load_word2vec_format(path, binary=name == "v.bin")
    ours = read_vectors(str(path))
    assert ours.words == theirs.index_to_key == reference.index_to_key
    np.testing.assert_array_equal(ours.matrix, reference.vectors)
    np.testing.assert_array_equal(theirs.vectors, reference.vectors)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", ROWS),
        ("fasttext.vec", "5 3\n" + ROWS.replace("\n", " \n")),
        ("windows.txt", "\ufeff" + ROWS.replace("\n", "\r\n")),
        ("spaced.txt", ROWS + ". . . 0 -1 0\nno\u00a0break 0 -1 -1"),
        ("glove.txt.gz", gzip.compress(ROWS.encode(), mtime=0)),
    ],
)
def test_each_text_format_answers_the_analogy(cli, write, name, content):
    found = cli("vectors", "analogy", write(name, content), "man", "king", "woman", "--json").json
    assert found["nearest"][0]["word"] == "queen"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.txt", ROWS + "short 1 2\n", "line 6: expected a word and 3 numbers"),
        ("v.txt", ROWS + "long 1 2 3 4\n", "line 6"),
        ("v.txt", ROWS + "odd 1 nan 2\n", "line 6"),
        ("v.txt", "9 3\n" + ROWS, "9 words are announced, and 5 follow"),
        ("v.txt", "text,label\n", "line 1"),
        ("v.bin", "5 3\nman abc", "not a whole word2vec binary file"),
        ("v.txt", ROWS.replace("king", "kings"), "Near spellings: kings"),
    ],
)
def test_a_faulty_file_or_unknown_word_is_named(cli, write, name, content, cause):
    assert cause in cli("vectors", "similar", write(name, content), "king", status=2).err


def test_a_faulty_question_is_named(cli, write):
    questions = write("q.txt", "man king woman queen\nman king woman\n")
    assert "line 2" in cli("vectors", "evaluate", write("v.txt", ROWS), questions, status=2).err


def test_a_picture_shows_words_as_text(cli, write, tmp_path):
    vectors = write("v.txt", ROWS + "$<b>$ 1 0.1 0\n")
    cli("vectors", "plot", vectors, "man", "--top-k", 2, "-o", tmp_path / "p.svg")
    picture = (tmp_path / "p.svg").read_text()
    assert all(f">{word}<" in picture for word in ("man", "king", "$&lt;b&gt;$"))
    assert "queen" not in picture


def test_logreg_on_vectors_is_scikit_learns_on_the_mean(cli, word_vectors, samples, tmp_path):
    from sklearn.linear_model import LogisticRegression

    from tmcli.data.load import load_dataset
    from tmcli.settings.data_options import ReadSettings

    source = shutil.copytree(word_vectors, tmp_path / "vectors")
    options = ["--method", "logreg", "--vectors", source, "--regulariser", 0.5, "--dev-size", 0]
    cli("baseline", samples / "news/train.csv", "--test-size", 0, *options, "-o", tmp_path / "run")
    table = KeyedVectors.load_word2vec_format(source / "vectors.bin", binary=True)
    shutil.rmtree(source)
    dataset = load_dataset("sample:news", ReadSettings())
    train, test = dataset.examples("train"), dataset.examples("test")
    seen, unseen = (
        np.stack([table.get_mean_vector(terms(e.text), pre_normalize=False) for e in part])
        for part in (train, test)
    )
    centre = seen.mean(axis=0)
    spread = np.sqrt(np.square(seen - centre).sum(axis=1).mean())
    model = LogisticRegression(C=2, tol=1e-8, max_iter=1000)
    model.fit((seen - centre) / spread, [example.label for example in train])
    records = tmcli.load(tmp_path / "run").predict([example.text for example in test])
    expected = model.predict_proba((unseen - centre) / spread).max(axis=1)
    assert [record["score"] for record in records] == pytest.approx(expected, abs=2e-3)
    (blank,) = tmcli.load(tmp_path / "run").predict(["zzz"])
    assert 0.25 <= blank["score"] < 0.5


def test_compare_gives_vectors_to_the_methods_that_take_them(cli, word_vectors, tmp_path):
    methods = f"svm,logreg,logreg:{word_vectors}"
    cli("compare", "sample:news", "--methods", methods, "-o", tmp_path)
    runs = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/run.json"))]
    assert sorted(str(run["settings"].get("vectors")) for run in runs) == sorted(
        [str(word_vectors), "None", "None"]
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sample:ner --method logreg", "--method bilstm"),
        ("sample:news --method svm", "only of logreg, ffn, cnn, bilstm"),
        ("sample:news --method cnn --dimension 5", "already sets the size"),
    ],
)
def test_vectors_that_would_do_nothing_are_refused(cli, word_vectors, tmp_path, arguments, cause):
    command = ["baseline", *arguments.split(), "--vectors", word_vectors, "-o", tmp_path / "r"]
    assert cause in cli(*command, status=2).err
