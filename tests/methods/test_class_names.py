"""These tests cover `zeroshot` and `fewshot`, and the file of classes that they read."""

import csv
import io
import json
import shlex

import numpy as np
import pytest

import tmcli
from tests.helpers.small_models import NEWS_CLASSES
from tmcli.data.class_descriptions import read_classes
from tmcli.methods.class_names import class_texts, match_names
from tmcli.methods.transformer.embeddings import class_vectors
from tmcli.methods.transformer.long_texts.window_pooling import unit_length

NAMES = {"card, lost": "", "top_up": ""}
DESCRIBED = {"0": "A lost card, or a stolen one", "top_up": ""}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "card, lost\ntop_up\n", NAMES),
        ("a.txt", "\ufeff\r\n card, lost \r\n\r\ntop_up", NAMES),
        ("a.txt", "Label\ncard, lost\ntop_up\n", NAMES),
        ("a.txt", "0: A lost card\n1: A top up", {"0": "A lost card", "1": "A top up"}),
        ("a.txt", "card: is lost\ncard: is late", {"card: is lost": "", "card: is late": ""}),
        ("a.csv", '"card, lost"\ntop_up\n', NAMES),
        ("a.csv", 'Label\n"card, lost"\ntop_up\n', NAMES),
        ("a.csv", 'label,description\n0,"A lost card, or a stolen one"\ntop_up,\n', DESCRIBED),
        ("a.csv", "Description;Label\nA lost card, or a stolen one;0\n;top_up\n;\n", DESCRIBED),
        ("a.txt", "label\tdescription\n0\tA lost card, or a stolen one\ntop_up\t\n", DESCRIBED),
        ("a.txt", 'label,description\n0,"A lost card, or a stolen one"\ntop_up,\n', DESCRIBED),
        (
            "a.jsonl",
            '{"label": 0, "description": "A lost card, or a stolen one"}\n{"label": "top_up"}\n',
            DESCRIBED,
        ),
    ],
)
def test_a_file_of_classes_is_read_as_users_save_it(write, name, content, expected):
    assert read_classes(str(write(name, content)), "utf-8") == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "\n", "lists no class"),
        ("a.txt", "sport\n", "one class only"),
        ("a.txt", "sport\nnews\nSport\n", "line 3: the class Sport is listed already"),
        ("a.txt", "0\n1\nC17\n", "these are only codes: 0, 1, C17"),
        ("a.txt", "".join(f"My order {n} has not come yet.\n" for n in range(30)), "like texts"),
        ("a.csv", "label,description\na,one\n,two\n", "line 3: this description has no label"),
        ("a.csv", "sport,games\nnews,events\n", "has the columns sport, games"),
        ("a.csv", "text,label\nA goal.,sport\nA war.,news\n", "has the columns text, label"),
    ],
)
def test_a_bad_file_of_classes_is_explained(cli, small_bert, write, tmp_path, name, content, cause):
    command = ["zeroshot", write(name, content), "--model", small_bert, "-o", tmp_path / "run"]
    assert cause in " ".join(cli(*command, status=2).err.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["card_arrival", "AddToPlaylist"], ["card arrival", "Add To Playlist"]),
        (["comp.graphics", "体育", "खेल"], ["comp graphics", "体育", "खेल"]),
        (["windows 10", "windows 11", "linux"], ["windows 10", "windows 11", "linux"]),
        (["retail", "B2B", "public"], ["retail", "B2B", "public"]),
        (["0", "1", "C17", "B"], []),
        (["LABEL_0", "LABEL_1"], []),
        (["class A", "class B"], []),
    ],
)
def test_names_become_words_and_codes_do_not(labels, expected):
    assert list(class_texts(labels, {}).values()) == expected


def test_a_name_matches_the_label_that_reads_the_same():
    labels = ["login_problem", "refund", "TopUp", "top_up"]
    names = ["Login problem", "refund", "top up", "other"]
    assert match_names(labels, names) == {"Login problem": "login_problem"}


def clusters(seed, classes=6, per_class=8):
    """Return noisy embeddings of texts and of their classes' names, and the texts' classes."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(classes, 64))
    gold = np.arange(classes).repeat(per_class)
    texts = centres[gold] + 2 * random.normal(size=(len(gold), 64))
    names = centres + 1.5 * random.normal(size=centres.shape)
    return unit_length(texts + 3), unit_length(names + 3), gold


@pytest.mark.parametrize("seed", range(5))
def test_names_are_trusted_only_if_they_belong_to_their_classes(seed):
    texts, names, gold = clusters(seed)
    members = np.eye(6)[gold]
    centred = class_vectors.centred_names(names, np.ones(6, bool))
    assert class_vectors.names_fit_examples(texts, members, centred)
    assert not class_vectors.names_fit_examples(texts, members, np.roll(centred, 1, axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_unlabelled_texts_improve_on_the_names(seed):
    texts, names, gold = clusters(seed, per_class=100)
    vectors = class_vectors.from_unlabeled(texts, names)
    by_names = ((texts @ names.T).argmax(axis=1) == gold).mean()
    by_clusters = (((texts - texts.mean(axis=0)) @ vectors.T).argmax(axis=1) == gold).mean()
    assert by_clusters > by_names + 0.1


def test_without_texts_zeroshot_picks_the_nearest_name(cli, bert, samples, write, tmp_path):
    rows = list(csv.DictReader(io.StringIO(NEWS_CLASSES)))
    classes = write("classes.csv", NEWS_CLASSES.replace("Sports", "SPORTS"))
    test = samples / "news/test.csv"
    run = tmcli.zeroshot(classes, tmp_path / "run", model=bert, test=test)
    described = write(
        "names.txt", "\n".join(class_texts(run["labels"], read_classes(classes, "utf-8")).values())
    )
    tmcli.embed(bert, described, tmp_path / "names.npy")
    tmcli.embed(bert, test, tmp_path / "texts.npy")
    nearest = (np.load(tmp_path / "texts.npy") @ np.load(tmp_path / "names.npy").T).argmax(axis=1)
    records = [json.loads(line) for line in (tmp_path / "run/predictions/test.jsonl").open()]
    assert [record["label"] for record in records] == [run["labels"][index] for index in nearest]
    # The test file's "Sports" is matched to the list's "SPORTS".
    assert len({record["gold"] for record in records} & set(run["labels"])) == len(rows)
    assert "train" not in run["splits"]


def relabelled(samples, write, names, per_class=3):
    """Write the first few news examples of each class, with the labels that `names` gives them."""
    rows = list(csv.DictReader((samples / "news/train.csv").open(encoding="utf-8")))
    lines = [
        json.dumps({"text": row["text"], "label": new})
        for old, new in names.items()
        for row in [row for row in rows if row["label"] == old][:per_class]
    ]
    return write(f"{'-'.join(names.values()).replace('/', '')}.jsonl", "\n".join(lines))


def test_codes_as_names_change_nothing(small_bert, samples, write, tmp_path):
    scores = []
    for codes in (["0", "1", "2"], ["C17", "C18", "C19"]):
        data = relabelled(
            samples, write, dict(zip(("Business", "Sports", "World"), codes, strict=True))
        )
        options = {"few_shot": True, "model": small_bert, "test_size": 0, "steps": 3}
        run = tmcli.finetune(data, tmp_path / codes[0], **options)
        assert (run["method"], run["training"]["uses_class_names"]) == ("fewshot", False)
        scores.append(tmcli.load(tmp_path / codes[0]).predict("The team won.")[0]["score"])
    assert scores[0] == scores[1]


def test_the_commands_that_zeroshot_suggests_run(cli, small_bert, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "classes.csv").write_text(NEWS_CLASSES)
    (tmp_path / "TEXTS.csv").write_bytes((samples / "news/train.csv").read_bytes())
    printed = cli("zeroshot", "classes.csv", "--model", small_bert, "-o", "my model").out
    for line in printed.splitlines():
        if line.startswith("  tmcli "):
            cli(*shlex.split(line)[1:])
    assert (tmp_path / "answers.csv").is_file()
    assert (tmp_path / "batch.xlsx").is_file()


def test_a_described_class_is_learnt_without_an_example(cli, bert, samples, write, tmp_path):
    names = {name: name for name in ("Business", "Sci/Tech", "World")}
    options = ["--few-shot", "--model", bert, "--test", samples / "news/test.csv", "--steps", 2]
    command = ["finetune", relabelled(samples, write, names), *options, "--json", "--classes"]
    outcome = cli(*command, write("classes.csv", NEWS_CLASSES), "-o", tmp_path / "run")
    assert "have no training example: Sports." in " ".join(outcome.err.split())
    assert outcome.json["metrics"]["test"]["per_class"]["Sports"]["recall"] > 0.4
    extra = ["--unlabeled", "sample:news", "--unlabeled-size", 40, "-o", tmp_path / "self"]
    guessed = cli(*command, tmp_path / "classes.csv", *extra).json["training"]["self_training"]
    assert guessed["pseudo_labels"]["Sports"] > 0
    others = write("others.txt", "cats\ndogs")
    assert "are not the labels" in cli(*command, others, "-o", tmp_path / "no", status=2).err


@pytest.mark.parametrize("method", ["fewshot", "zeroshot"])
def test_the_new_models_are_explained(cli, trained, method):
    folder = trained(method, "news")
    text = "The team scored a goal in the final."
    (record,) = tmcli.load(folder).predict(text)
    (explained,) = cli("explain", folder, "--text", text, "--json").json["texts"]
    assert explained["explanations"][0]["label"] == record["label"] == "Sports"
