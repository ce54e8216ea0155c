"""`TextClassifier` keeps scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import tmcli
from tests.helpers.topics import topic_rows

TEXTS, LABELS = map(list, zip(*topic_rows(90, 0, clarity=0.7), strict=True))
# These checks feed the estimator no numeric features.
CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_get_params_invariance",
    "check_set_params",
    "check_estimators_unfitted",
    "check_mixin_order",
]


@pytest.mark.parametrize("check", CHECKS)
def test_the_checks_that_apply_to_text_pass(check):
    getattr(estimator_checks, check)("TextClassifier", tmcli.TextClassifier())


def test_the_whole_suite_of_checks_passes():
    with pytest.warns(UserWarning, match="Can't test estimator"):
        estimator_checks.check_estimator(tmcli.TextClassifier())


@pytest.mark.parametrize(
    "values",
    [(10, 2, 1), ("b", "a", "B"), ("01", "1", "1.0"), (True, False, False), (1.0, 2.0, 3.0)],
)
def test_labels_come_back_as_they_were_given(values):
    y = pd.Series(LABELS).map(dict(zip(("alpha", "beta", "gamma"), values, strict=True)))
    model = tmcli.TextClassifier("nb").fit(pd.Series(TEXTS), y)
    predicted = model.predict(TEXTS)
    assert (predicted == y).mean() > 0.9
    assert {type(label) for label in predicted.tolist()} == {type(values[0])}
    probabilities = model.predict_proba(TEXTS)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (model.classes_[probabilities.argmax(axis=1)] == predicted).all()


def test_it_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), tmcli.TextClassifier())
    grid = {"textclassifier__method": ["majority", "svm"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(
        np.char.upper(TEXTS), LABELS
    )
    assert search.best_params_ == {"textclassifier__method": "svm"}
    assert search.best_score_ > 0.85


def test_an_option_reaches_the_method_through_a_clone(tmp_path):
    model = clone(tmcli.TextClassifier("svm").set_params(regulariser=0.03)).fit(TEXTS, LABELS)
    model.save(tmp_path / "run")
    assert '"regulariser": 0.03' in (tmp_path / "run/run.json").read_text()
    records = tmcli.load(tmp_path / "run").predict(TEXTS)
    assert [record["label"] for record in records] == model.predict(TEXTS).tolist()


def test_a_frozen_encoder_is_cross_validated(small_bert, samples):
    frame = pd.read_csv(samples / "news/train.csv")
    model = tmcli.TextClassifier("frozen", model=small_bert)
    assert cross_val_score(model, frame.text, frame.label, cv=2, error_score="raise").mean() > 0.5


def test_a_copy_predicts_the_same_after_the_original_is_gone():
    model = tmcli.TextClassifier().fit(TEXTS, LABELS)
    expected, sent = model.predict_proba(TEXTS), pickle.dumps(model)
    del model
    assert pickle.loads(sent).predict_proba(TEXTS) == pytest.approx(expected)


def test_two_columns_are_pairs(samples):
    frame = pd.read_csv(samples / "pairs/train.csv")
    X, y = frame.iloc[:, :2], frame.iloc[:, 2]
    assert tmcli.TextClassifier().fit(X, y).score(X, y) > 0.8


def test_mistakes_are_named():
    with pytest.raises(NotFittedError):
        tmcli.TextClassifier().predict(TEXTS)
    with pytest.raises(ValueError, match="Row 1 of X"):
        tmcli.TextClassifier().fit(["a", None], [0, 1])
    with pytest.raises(ValueError, match="missing labels"):
        tmcli.TextClassifier().fit(["a", "b"], pd.Series(["x", None]))
    for option in ("colour", "group_column", "test_size"):
        with pytest.raises(tmcli.InputError, match=f"not take {option}. It takes .*regulariser"):
            tmcli.TextClassifier(**{option: 1}).fit(TEXTS, LABELS)


def test_nullable_whole_numbers_stay_whole():
    y = pd.Series([len(label) for label in LABELS], dtype="Int64")
    assert tmcli.TextClassifier("nb").fit(TEXTS, y).predict(TEXTS).dtype.kind == "i"
