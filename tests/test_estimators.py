"""scikit-learn's own checks, all of them, and the estimators where users put them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from myna.estimators import MynaClassifier, MynaRegressor

QUICK = {"epochs": 12, "hidden": 16, "lr": 0.05}


@parametrize_with_checks([MynaClassifier(**QUICK), MynaRegressor(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_a_search_and_cross_validation():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), MynaClassifier(**QUICK))
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.85
    search = GridSearchCV(
        MynaRegressor(**QUICK), {"epochs": np.array([1, 12])}, cv=[(np.arange(0, 150, 2), np.arange(1, 150, 2))]
    )
    assert search.fit(X[:, 1:], X[:, 0]).best_params_ == {"epochs": 12}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_missing_values_and_classes_that_sort_otherwise_as_text(frame):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=200)
    X = frame({"town": np.array(["Bern", "Chur", "Zug"])[kind], "area": np.where(kind, rng.normal(size=200), np.nan)})
    model = MynaClassifier(class_weight={10: 2}, **QUICK).fit(X, y := np.array([2, 10, -1])[kind])
    assert (model.predict(X) == y).all()
    assert (model.classes_[model.predict_proba(X).argmax(1)] == y).all()
    assert model.model_.metrics["training"]["class_weights"] == {"10": 2}


def test_photos(data, tiny_vit):
    paths = sorted(data.rglob("*.png"))
    labels = [path.parent.name for path in paths]
    assert cross_val_score(MynaClassifier(backbone=tiny_vit), paths, labels, cv=2).min() == 1
