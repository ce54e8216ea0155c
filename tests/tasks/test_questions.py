"""These tests cover extractive question answering: the formats, SQuAD's scores and windows."""

import json

import numpy as np
import pytest
import torch

import tmcli
from tests.helpers.readers import read_data
from tmcli.data.examples import Answer, Pair, Question
from tmcli.errors import InputError
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Job
from tmcli.methods.transformer.finetuning.finetune import FinetunedModel
from tmcli.methods.transformer.task_adapters.questions import QuestionAdapter
from tmcli.scoring.squad import score_each_answer
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks import task_for

PASSAGE = "A start: 👩 art is art."
EXPECTED = [(Answer("art", 11),), ()]


def squad(*articles):
    paragraphs = [[{"context": context, "qas": asked}] for context, asked in articles]
    return json.dumps(
        {
            "version": "v2.0",
            "data": [{"title": f"t{n}", "paragraphs": p} for n, p in enumerate(paragraphs)],
        }
    )


def flat(key, *cells):
    rows = ({"question": f"q{n}", "context": PASSAGE, key: cell} for n, cell in enumerate(cells))
    return "".join(json.dumps(row) + "\n" for row in rows)


NESTED = squad(
    (
        PASSAGE,
        [
            {"id": "a", "question": "q0", "answers": [{"text": "art", "answer_start": 11}]},
            {"id": "b", "question": "q1", "answers": [], "is_impossible": True},
        ],
    )
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", NESTED),
        ("a.json", json.dumps(json.loads(NESTED), indent=1)),
        (
            "a.jsonl",
            flat(
                "answers", {"text": ["art"], "answer_start": [11]}, {"text": [], "answer_start": []}
            ),
        ),
        ("a.jsonl", flat("answers", [{"text": " art", "answer_start": 10}], [])),
        ("a.jsonl", flat("answers", ["art"], [])),
        ("a.jsonl", flat("answer", "art", "")),
        (
            "a.jsonl",
            flat(
                "answers",
                "{'text': array(['art'], dtype=object), 'answer_start': array([11])}",
                "[]",
            ),
        ),
        ("a.csv", f"question,passage,answer,answer_start\nq0,{PASSAGE},art,11\nq1,{PASSAGE},,\n"),
        (
            "a.csv",
            f"question,passage,answer,answer_start\nq0,{PASSAGE},art,12.0\nq1,{PASSAGE},,-1\n",
        ),
    ],
)
def test_every_layout_gives_the_same_examples(write, name, content):
    examples = read_data(write(name, content), blank_means="none").examples("train")
    assert [example.input for example in examples] == [("q0", PASSAGE), ("q1", PASSAGE)]
    assert [example.answers for example in examples] == EXPECTED
    assert examples[0].group == examples[1].group is not None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (flat("answer", "art", "music"), "line 2: the answer 'music' is not in its passage"),
        (flat("answers", [{"text": "art", "answer_start": "soon"}], []), "line 1: answer_start"),
        (
            json.dumps({"data": [{"paragraphs": [{"qas": [{"question": "q"}]}]}]}),
            "article 1: 'context'",
        ),
    ],
)
def test_bad_answers_are_refused_with_their_place(write, content, message):
    with pytest.raises(InputError, match=message):
        read_data(write("a.json", content))


def test_an_answer_left_empty_needs_its_meaning(write):
    path = write("a.jsonl", flat("answers", [{"text": None}], [], ["art"]))
    with pytest.raises(InputError, match=r"at line 1\..*--blank-means"):
        read_data(path)
    assert len(read_data(path, blank_means="unlabeled").examples("train")) == 2


def test_a_split_keeps_an_articles_questions_together(cli, write, tmp_path):
    articles = [
        (f"Story {n} ends.", [{"question": f"q{n} {k}", "answers": ["ends"]} for k in range(4)])
        for n in range(20)
    ]
    cli("baseline", write("a.json", squad(*articles)), "-o", tmp_path / "run")
    groups = [
        json.loads(line)["group"] for line in (tmp_path / "run/predictions/test.jsonl").open()
    ]
    assert len(groups) == 4 * len(set(groups)) == 16


@pytest.mark.parametrize(
    ("truths", "guess", "exact", "f1"),
    [
        (["The Cat."], " cat", True, 1),
        (["a theatre"], "the atre", False, 0),
        (["well-known"], "wellknown", True, 1),
        (["1990’s"], "1990s", False, 0),
        (["cat cat dog"], "cat dog dog bird", False, 2 * 2 / 7),
        (["big cat", "cat food bowl"], "cat food", False, 0.8),
        (["dog cat"], "cat dog", False, 1),
        (["cat", "."], "", False, 0),
        ([], "", True, 1),
        ([], "cat", False, 0),
    ],
)
def test_answers_are_marked_by_squads_rules(truths, guess, exact, f1):
    assert score_each_answer([truths], [guess]) == [(exact, pytest.approx(f1))]


def test_score_takes_squads_answers_by_id_or_a_line_each(cli, write):
    gold = write("dev.json", NESTED)
    for name, content in (("p.json", '{"b": "", "a": "The art is"}'), ("p.txt", "The art is\n\n")):
        scores = cli("score", gold, write(name, content), "--json").json
        assert (scores["exact_match"], scores["f1"]) == pytest.approx((0.5, (2 / 3 + 1) / 2))
        assert scores["unanswerable"] == {"n": 1, "exact_match": 1, "f1": 1}
    assert "ids b" in cli("score", gold, write("p.json", '{"a": "art"}'), status=2).err


@pytest.mark.parametrize("limit", [16, 24, 128])
def test_every_answer_is_taught_in_a_window_and_found_again(trained, limit):
    """A network that gave just what its training items say would answer every question rightly."""
    model = ModelInfo.find(str(trained("finetune", "questions")), False).model(
        LoadSettings(max_length=limit)
    )
    passage = " ".join(f"It opened in {1900 + n}." for n in range(12))
    answers = [(Answer(str(year), passage.index(str(year))),) for year in range(1900, 1912)]
    questions = [Question(Pair("When?", passage), own) for own in (*answers, ())]
    job = Job(task_for("questions"), [], questions, [], FinetuneSettings(data="", output=""))
    training_items = QuestionAdapter().training_items(model.encoder, job)
    assert max(map(len, training_items)) <= limit
    taught = np.concatenate(
        [
            9.0 * (np.arange(len(one.sequence.positions))[:, None] == one.targets)
            for one in training_items
        ]
    )

    class Oracle(type(model.encoder)):
        def read(self, *arguments):
            return taught

    found = FinetunedModel(model.task, model.decision_rule, Oracle(**vars(model.encoder))).predict(
        [q.input for q in questions]
    )
    assert [(one["answer"], one["start"]) for one in found] == [
        *(own[0] for own in answers),
        ("", None),
    ]


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "electra"])
def test_the_answer_is_the_best_span_of_the_transformers_class(cli, tiny_model, family, tmp_path):
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    folder, asked = tmp_path / "run", ("Who won?", "On Monday the team from Norway won the match.")
    options = ["--steps", 2, "--no-unanswerable", "--max-output", 3, "--eval-size", 2]
    cli("finetune", "sample:questions", "--model", tiny_model(family), *options, "-o", folder)
    inputs = AutoTokenizer.from_pretrained(folder)(*asked, return_tensors="pt")
    with torch.no_grad():
        output = AutoModelForQuestionAnswering.from_pretrained(folder)(**inputs)
    inside = [at for at, side in enumerate(inputs.sequence_ids()) if side == 1]
    spans = [(a, b) for a in inside for b in inside if 0 <= b - a < 3]
    first, last = max(
        spans, key=lambda s: output.start_logits[0, s[0]] + output.end_logits[0, s[1]]
    )
    (record,) = tmcli.load(folder).predict([asked])
    assert (record["start"], record["end"]) == (
        inputs.token_to_chars(first).start,
        inputs.token_to_chars(last).end,
    )
    assert record["answer"] == asked[1][record["start"] : record["end"]]


def test_a_classifier_can_be_the_start(cli, trained, tmp_path):
    options = ["--model", trained("finetune", "reviews"), "--steps", 1, "--eval-size", 2]
    cli("finetune", "sample:questions", *options, "-o", tmp_path / "run")
    assert tmcli.load(tmp_path / "run").predict([("Who?", "Ann")])[0]["answer"] in (
        "",
        "Ann",
        "A",
        "An",
        "n",
        "nn",
    )


def test_the_baseline_quotes_a_sentence_or_gives_none(cli, tmp_path):
    cli("baseline", "sample:questions", "--least-share", 0.3, "-o", tmp_path / "run")
    passage = "It opened in 1950.  Its founder was Dr. Quist. It stands in Oslo."
    found = tmcli.load(tmp_path / "run").predict(
        [("Who was its founder?", passage), ("Why?", passage)]
    )
    assert [(one["answer"], one["start"]) for one in found] == [
        ("Its founder was Dr. Quist.", 20),
        ("", None),
    ]


def test_a_model_that_never_abstains_gets_advice(cli, trained):
    told = cli(
        "evaluate", trained("finetune", "questions"), "sample:questions", "--no-unanswerable"
    ).out
    assert "--unanswerable" in told
