"""Texts in any script and in any case are read whole and alike."""

# ruff: noqa: RUF001

import json
import random
import sys

import pytest
from transformers import AutoTokenizer

import tmcli
from tests.helpers.readers import table
from tmcli.data.corpus.load import load_corpus
from tmcli.data.text.tokenization import fold_case, sentence_offsets, term_offsets, terms
from tmcli.errors import InputError
from tmcli.pretraining.wordpiece import train_wordpiece
from tmcli.scoring.squad import score_answers, score_each_answer
from tmcli.settings.data_options import ReadSettings


@pytest.mark.parametrize(
    ("small", "capitals"),
    [
        ("ışık iyi", "IŞIK İYİ"),
        ("straße", "STRASSE"),
        ("καλός καφές", "ΚΑΛΟΣ ΚΑΦΕΣ"),
        ("τσάι", "ΤΣΑΪ"),
        ("tiếng việt", "TIẾNG VIỆT"),
    ],
)
def test_capitals_fold_to_the_same_text(small, capitals):
    assert fold_case(small) == fold_case(capitals)


def test_every_letter_folds_as_its_capital_does():
    letters = [letter for letter in map(chr, range(sys.maxunicode + 1)) if letter.upper() != letter]
    assert [one for one in letters if fold_case(one.upper()) != fold_case(one)] == []


def test_folding_keeps_the_accents_that_capitals_keep():
    assert fold_case("Żółć ÉTÉ किताब") == "żółć été किताब"


def test_term_offsets_point_into_the_text_as_given():
    text = "İYİ Straße, και\u0301 ดี"
    assert terms(text) == ["iyi", "strasse", "και", "ด", "ี"]
    assert [text[a:b] for a, b in term_offsets(text)] == ["İYİ", "Straße", "και\u0301", "ด", "ี"]


THINGS = ["ürün", "çanta", "masa", "lamba", "kitap", "kalem", "perde", "ayna"]
VERDICTS = {"good": ["iyi", "şık", "καλός"], "bad": ["kırık", "çirkin", "κακός"]}


def in_capitals(text):
    return text.replace("i", "İ").replace("ό", "ο").upper()


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    path = tmp_path_factory.mktemp("reviews") / "reviews.csv"
    verdicts = [(word, label) for label, words in VERDICTS.items() for word in words]
    rows = [(f"{thing} {word}", label) for thing in THINGS for word, label in verdicts]
    path.write_text(table(rows), encoding="utf-8")
    return path


@pytest.mark.parametrize("kind", ["svm", "ffn", "vectors", "awd-lstm", "bert"])
def test_capitals_change_no_prediction(cli, reviews, tmp_path, kind):
    first, run = tmp_path / "first", tmp_path / "run"
    if kind == "vectors":
        cli("vectors", "train", reviews, "--min-count", 1, "--subsample", 0, "-o", first)
        cli("baseline", reviews, "--method", "logreg", "--vectors", first, "-o", run)
        nearest = cli("vectors", "similar", first, "İYİ", "--top-k", 20, "--json").json["nearest"]
        assert {"kırık", "καλός"} <= {one["word"] for one in nearest}
    elif kind in ("awd-lstm", "bert"):
        cli("pretrain", reviews, "--arch", kind, "--steps", 1, "-o", first)
        cli("finetune", reviews, "--model", first, "--steps", 3, "-o", run)
    else:
        short = ["--steps", 3] if kind == "ffn" else []
        cli("baseline", reviews, "--method", kind, *short, "-o", run)
    texts, model = [word for words in VERDICTS.values() for word in words], tmcli.load(run)
    small, capitals = (
        [record["score"] for record in model.predict(given)]
        for given in (texts, [*map(in_capitals, texts)])
    )
    assert capitals == pytest.approx(small, abs=1e-6)
    assert max(small) > min(small)


def test_a_model_folds_case_as_its_record_says(cli, reviews, tmp_path):
    cli("baseline", reviews, "-o", tmp_path)
    (explanation,) = tmcli.explain(tmp_path, text="kırık")["texts"][0]["explanations"]
    assert explanation["words"][0]["word"] == "kırık"
    record = json.loads((tmp_path / "run.json").read_text(encoding="utf-8"))
    record["model"]["encoder"]["case_folding"] = "casefold"
    (tmp_path / "run.json").write_text(json.dumps(record))
    folded, other, unknown = tmcli.load(tmp_path).predict(["kirik", "kırık", "zzz"])
    assert folded["score"] != other["score"] == unknown["score"]


UNSPACED = {
    "Thai": "กิน ข้าว บ้าน ใกล้ อร่อย ที่",
    "Lao": "ກິນ ເຂົ້າ ບ້ານ ໃກ້ ແຊບ",
    "Khmer": "ញ៉ាំ បាយ ផ្ទះ ជិត ឆ្ងាញ់",
    "Myanmar": "စား ထမင်း အိမ် နီး ကောင်း",
    "Tibetan": "ཟ་ འབྲས་ ཁང་པ་ ཉེ་པོ་ ཞིམ་པོ།",
    "Japanese": "たべる ごはん がっこう ラーメン 美味しい",
    "Hindi": "खाना। किताब। हिंदी। कुर्सी। पानी।",
}


def unspaced_texts(script):
    draw = random.Random(0)
    return ["".join(draw.choices(UNSPACED[script].split(), k=80)) for _ in range(40)]


@pytest.mark.parametrize("script", UNSPACED)
def test_a_vocabulary_spells_all_of_its_corpus(tmp_path, script):
    texts = [*unspaced_texts(script), "𠮷 🦊 ǂ"]
    train_wordpiece(lambda: texts, None, cased=False).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    for text in texts:
        spelt = "".join(token.removeprefix("##") for token in tokenizer.tokenize(text))
        assert spelt == text.replace(" ", "")
    # A character that it never saw takes no neighbour with it.
    tokens = tokenizer.tokenize(f"{texts[0]}Ж{texts[0]}")
    assert tokens == [*tokenizer.tokenize(texts[0]), "[UNK]", *tokenizer.tokenize(texts[0])]


def test_the_default_size_grows_to_hold_every_character_and_a_given_one_is_refused():
    texts = ["".join(map(chr, range(0x4E00, 0x4E00 + 9000)))]
    assert "[UNK]" not in train_wordpiece(lambda: texts, None, cased=False).tokenize(texts[0])
    with pytest.raises(InputError, match="9,005 or more"):
        train_wordpiece(lambda: texts, 9000, cased=False)


@pytest.mark.parametrize("script", UNSPACED)
def test_a_language_model_knows_the_words_of_any_script(cli, write, tmp_path, script):
    corpus = write("corpus.txt", "\n".join(unspaced_texts(script)))
    run = cli("pretrain", corpus, "--arch", "ngram", "--json", "-o", tmp_path / "run").json
    assert run["metrics"]["dev"]["unknown_rate"] == 0
    assert run["metrics"]["dev"]["words"] > 2 * 80


def test_a_corpus_is_read_in_composed_form(write):
    path = write("corpus.txt", "cafe\u0301\nthe\u0301\n")
    assert [*load_corpus([str(path)], ReadSettings()).documents()] == ["café", "thé"]


@pytest.mark.parametrize(
    "parts",
    [
        ["मोहन पटना में रहता है।", " राम भोपाल में रहता है॥", " ठीक"],
        ["هل هو هنا؟", " وہ یہاں ہے۔", " نعم"],
        ["他来了！", "「你好吗？」", "很好。"],
        ["Նա տանն է։", " ቤት ነው።", " ཁང་པ།", " အိမ်။", " ok"],
        ["Dr. Lee paid 3.50 in the U.S. today.", " Why?", " No idea"],
    ],
)
def test_sentences_end_at_any_scripts_terminator(parts):
    text = "".join(parts)
    assert [text[a:b] for a, b in sentence_offsets(text)] == [part.strip() for part in parts]


def test_the_overlap_rule_quotes_one_hindi_sentence(cli, write, tmp_path):
    homes = {"मोहन": "पटना", "विजय": "दिल्ली", "राम": "भोपाल"}
    passage = " ".join(f"{name} अब {town} में रहता है।" for name, town in homes.items())
    rows = [
        {"question": f"{name} कहाँ रहता है?", "context": passage, "answer": town}
        for name, town in homes.items()
    ]
    path = write("questions.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    cli("baseline", path, "--dev-size", 0, "--test-size", 0, "-o", tmp_path / "run")
    records = tmcli.load(tmp_path / "run").predict([(row["question"], passage) for row in rows])
    gold, answers = [[row["answer"]] for row in rows], [record["answer"] for record in records]
    # One right word among the six of a sentence.
    assert score_answers(gold, answers)["f1"] == pytest.approx(2 / 7)


def test_chinese_answers_are_scored_by_the_character_as_mlqa_does():
    gold = [["北京大学"], ["红楼梦"], ["1990"], ["NBA球员"]]
    marks = score_each_answer(gold, ["在北京大学", "《红楼梦》", "1990年", "nba"])
    assert [exact for exact, _ in marks] == [False, True, False, False]
    assert [f1 for _, f1 in marks] == pytest.approx([8 / 9, 1, 2 / 3, 1 / 2])


def test_english_answers_keep_squads_rule_even_for_a_chinese_name():
    gold = [["1914–1918"], ["大元通制"], *[["the dog"]] * 18]
    marks = score_each_answer(gold, ["19141918", "大元", *["A dog."] * 18])
    assert marks == [(False, 0), (False, 0), *[(True, 1)] * 18]
