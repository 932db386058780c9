"""The containers and spellings in which Python callers bring the same data."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from made_up import write_table

import myna
from myna.estimators import MynaClassifier, MynaRegressor

QUICK = {"epochs": 2, "hidden": 4, "quiet": True}
X = np.random.default_rng(0).normal(size=(40, 2))


@pytest.fixture(scope="module")
def model():
    table = {"case_id": range(40), "a": X[:, 0], "size": pd.Categorical([1.125, 2.375] * 20), "y": X[:, 1]}
    return myna.train(table, **QUICK)


def test_a_row_is_read_alike_beside_rows_of_other_spellings(model):
    row = {"case_id": 1234567890123456789, "A": 0.5, "size": 1.125}
    alone, beside = model.predict(row), model.predict([row, {"case_id": np.nan, "a": 1, "size": ""}])
    assert alone[0] == beside[0]
    assert (alone[0]["id"], "unfamiliar_reason" in alone[0]) == (row["case_id"], False)


def test_text_in_memory_has_a_decimal_point_where_training_had_numbers(model):
    with pytest.raises(myna.InputError, match="two readings"):
        model.predict([{"a": "1.101", "size": 1.125}, {"a": "2,5", "size": 1.125}])


def test_lazy_tables_and_single_rows(model):
    frame = pd.DataFrame({"a": [0.5], "size": [2.375]})
    lazy = pl.from_pandas(frame).lazy(), pa.Table.from_pandas(frame).to_reader(), frame.iloc[0]
    assert [model.predict(each) for each in lazy] == [model.predict(frame)] * 3


def test_no_other_column_stands_in_for_the_id(model):
    assert "id" not in model.predict({"store_id": 7, "a": 1, "size": 1.125})[0]
    classifier = myna.train({"a": X[:, 0], "class_id": ["p", "n"] * 20}, target="class_id", **QUICK)
    assert "id" not in classifier.predict({"a": 1, "class_id": "n"})[0]


def test_labels_in_other_containers():
    assert myna.train(X.tolist(), labels=torch.tensor([0, 1] * 20), **QUICK).classes == ["0", "1"]
    arrow = pa.table({"y": ["a", "b", None, "a"] * 10})["y"]
    assert myna.train(X, labels=arrow, class_weight=pd.Series({"a": 2.0}), **QUICK).classes == ["a", "b"]
    assert myna.train(pd.DataFrame(X), target=0, **QUICK).task == "regress"


@pytest.mark.parametrize(
    "options", [{"labels": dict.fromkeys(range(40), "a")}, {"target": ["x0"]}, {"target": "x0", "exclude": [1, 2]}]
)
def test_arguments_of_the_wrong_type_are_named(options):
    with pytest.raises(myna.InputError, match=f"{list(options)[-1]}="):
        myna.train(X, **options)


def test_codes_and_booleans_as_a_data_frame_spells_them(tmp_path):
    table = write_table(tmp_path / "t.csv", zip=["007", "012"] * 20, a=X[:, 0], label=["TRUE", "FALSE"] * 20)
    model = myna.train(table, **QUICK)
    assert model.evaluate(pd.read_csv(table))["bits"] == pytest.approx(model.evaluate(table)["bits"])


def test_durations_are_seconds():
    frame = pd.DataFrame({"wait": pd.to_timedelta([*X[1:, 0].round(3), None], "s"), "y": X[:, 1]})
    model, seconds = myna.train(frame, **QUICK), frame.assign(wait=frame["wait"].dt.total_seconds())
    means = [[row["mean"] for row in model.predict(table)] for table in (frame, pl.from_pandas(frame), seconds)]
    np.testing.assert_allclose(means, [means[0]] * 3, atol=1e-6)


def test_one_array_is_never_taken_for_several_photos(train, data):
    model, grey = train(data), np.full((20, 24), 90, np.uint8)
    assert model.predict(grey[..., None]) == model.predict([grey])
    assert len(model.predict(io.BytesIO((data / "red" / "0.png").read_bytes()))) == 1
    with pytest.raises(myna.InputError, match="H × W × 3"):
        model.predict(np.stack([grey] * 3))


def test_features_are_just_those_that_are_named():
    table = {"store_id": [0, 1] * 20, "a": X[:, 0], "b": X[:, 1], "y": X.sum(1)}
    model = myna.train(table, features="store_id, a", **QUICK)
    assert len({row["mean"] for row in model.predict({"store_id": [0, 1], "a": [0, 0]})}) == 2
    with pytest.raises(myna.InputError, match="which is the target"):
        myna.train(table, features=["a", "y"])


def test_an_estimator_learns_from_every_column():
    counted = np.c_[np.arange(100), np.resize(X, 100)]
    assert MynaRegressor(epochs=40).fit(counted, 2.0 * counted[:, 0]).score(counted, 2.0 * counted[:, 0]) > 0.9
    frame = pd.DataFrame({"split": ["train", "test"] * 20, "store_id": [0, 0, 1, 1] * 10})
    assert MynaClassifier(epochs=40).fit(frame, frame["store_id"]).model_.metrics["accuracy"] == 1
    with pytest.raises(myna.InputError, match="random_state="):
        MynaClassifier(random_state=-1).fit(frame, frame["store_id"])
