import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import elmo_tf
from elmo_tf.integrations.sklearn import ElmoVectorizer
from tests.support import STANDARD, assert_close

FRAME = pd.DataFrame({"text": ["a b", "", "c"], "stars": [1, 2, 3]}, index=[9, 4, 7])


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ],
)
def test_the_estimator_checks_that_feed_it_no_numbers(check):
    getattr(estimator_checks, check)("ElmoVectorizer", ElmoVectorizer(STANDARD))


@pytest.mark.filterwarnings("ignore:Can't test estimator")
def test_check_estimator():
    results = estimator_checks.check_estimator(ElmoVectorizer(STANDARD))
    assert {result["status"] for result in results} == {"passed"}


def test_rows_names_and_a_pickle(standard):
    vectorizer = ElmoVectorizer(STANDARD, "all").set_output(transform="pandas")
    with pytest.raises(NotFittedError):
        vectorizer.transform(["a"])
    features = pickle.loads(pickle.dumps(vectorizer.fit(["x"]))).transform(FRAME["text"])
    assert (list(features.index), features.columns[-1]) == ([9, 4, 7], "elmo47")
    assert_close(features, standard.embed_pooled(["a b", "", "c"], "all").reshape(3, 48))


def test_a_loaded_model_and_tables(standard):
    vectorizer = ElmoVectorizer(standard)
    assert vectorizer.fit_transform([]).shape == (0, 16)
    columns = make_column_transformer((clone(vectorizer), "text"))
    assert_close(columns.fit_transform(FRAME), standard.embed_pooled(FRAME["text"]))
    for table, advice in [(FRAME, r"table\['text'\]"), (FRAME[["text"]].to_numpy(), "ravel")]:
        with pytest.raises(elmo_tf.InputError, match=advice):
            vectorizer.transform(table)
    with pytest.raises(elmo_tf.InputError, match="loaded already"):
        ElmoVectorizer(standard, tokenizer="prose").fit()


def test_the_engine_is_chosen_and_an_earlier_pickle_has_none(standard):
    vectorizer = clone(ElmoVectorizer(STANDARD, engine="tensorflow"))
    assert_close(vectorizer.fit_transform(["a b"]), standard.embed_pooled(["a b"]))
    assert vectorizer.embedder_._engine_name == "tensorflow"
    with pytest.raises(elmo_tf.InputError, match="loaded already"):
        ElmoVectorizer(standard, engine="onnx").fit()

    del vectorizer.engine
    earlier = pickle.loads(pickle.dumps(vectorizer))
    assert clone(earlier).get_params()["engine"] == "auto"
    assert earlier.fit().embedder_._engine_name == "onnx"


def test_clones_share_a_loaded_model_unless_it_carries_state(standard):
    fitted = ElmoVectorizer(standard, "top").set_output(transform="pandas").fit()
    copy = clone(make_pipeline(fitted))[0]
    assert copy.model is fitted.model is standard
    assert not hasattr(copy, "embedder_")
    assert_close(copy.fit_transform(["a"]).loc[0], standard.embed_pooled(["a"], "top")[0])
    stateful = elmo_tf.load(STANDARD, stateful=True, engine="onnx")
    assert clone(ElmoVectorizer(stateful)).model is not stateful


def test_cross_validation_in_two_processes():
    texts = [f"{word} {n}" for n in range(6) for word in ("good", "awful")]
    model = make_pipeline(ElmoVectorizer(STANDARD), RidgeClassifier(1e-3))
    scores = cross_val_score(model, texts, np.arange(12) % 2, cv=2, n_jobs=2, error_score="raise")
    assert scores.tolist() == [1, 1]
