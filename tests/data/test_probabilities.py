"""Another model's probabilities, as common tools name their columns."""

import numpy as np
import pandas as pd
import pytest
from made_up import write_rings
from table_reading import writer

import myna
from myna import InputError
from myna.data.formats.probabilities import read_probabilities

LABELS = ["cat", "dog", "dog", "cat"]
PREDICTED = ["cat", "dog", "cat", "cat"]
DOG = np.array([0.1, 0.8, 0.4, 0.25])
CAT, SURE = 1 - DOG, np.maximum(DOG, 1 - DOG)
FEATURES = {"age": [3, 5, 1, 9], "share": [0.5, 0.2, 0.7, 0.1], "male": [0, 1, 1, 1]}
CODES, PREDICTED_CODES = [0, 1, 1, 0], [0, 1, 0, 0]


@pytest.fixture
def write(tmp_path):
    return writer(tmp_path)


TOOLS = {
    "prefix": {"y_true": LABELS, "y_pred": PREDICTED, "prob_cat": CAT, "prob_dog": DOG},
    "suffix": {"cat_proba": CAT, "dog_proba": DOG, "Actual": LABELS},
    "percent": {"label": LABELS, "Probability cat": 100 * CAT, "Probability dog": 100 * DOG},
    "scikit-learn": {0: CAT, 1: DOG, "species": LABELS},
    "scikit-learn, codes": {0: CAT, 1: DOG, "label": CODES, "prediction": PREDICTED_CODES},
    "scikit-learn, from 1": {"proba_0": CAT, "proba_1": DOG, "y": [1, 2, 2, 1]},
    "scikit-learn, one column": {"y_true": CODES, "y_score": DOG},
    "one named column": {"id": list("abcd"), "label": LABELS, "prob_cat": CAT},
    "one column and a prediction": {**FEATURES, "target": CODES, "pred": PREDICTED_CODES, "probability": DOG},
    "H2O": {"predict": PREDICTED, "cat": CAT, "dog": DOG, "species": LABELS},
    "H2O, codes": {"predict": PREDICTED_CODES, "p0": CAT, "p1": DOG, "churn": CODES},
    "AutoGluon": {**FEATURES, "class": LABELS, "cat": CAT, "dog": DOG},
    "PyCaret": {**FEATURES, "churn": CODES, "prediction_label": PREDICTED_CODES, "prediction_score": SURE},
    "PyCaret, raw": {
        **{**FEATURES, "churn": CODES, "prediction_label": PREDICTED_CODES},
        **{"prediction_score_0": CAT, "prediction_score_1": DOG},
    },
    "tidymodels": {
        **{"id": ["Fold1"] * 4, ".pred_cat": CAT, ".pred_dog": DOG, ".row": [1, 2, 3, 4]},
        **{".pred_class": PREDICTED, "species": LABELS, ".config": ["Model1"] * 4},
    },
    "tidymodels, codes": {".pred_class": PREDICTED_CODES, ".pred_0": CAT, ".pred_1": DOG, "churn": CODES},
    "mlr3": {"row_ids": [1, 2, 3, 4], "truth": LABELS, "response": PREDICTED, "prob.cat": CAT, "prob.dog": DOG},
    "caret": {"pred": PREDICTED, "obs": LABELS, "cat": CAT, "dog": DOG, "rowIndex": [4, 2, 3, 1], "mtry": [2] * 4},
}


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tools_names(tool, tmp_path):
    frame = pd.DataFrame(TOOLS[tool])
    frame.to_csv(tmp_path / "p.csv")
    frame.to_excel(tmp_path / "p.xlsx", index=False)
    for data in (frame, tmp_path / "p.csv", tmp_path / "p.xlsx"):
        targets = read_probabilities(data).targets
        own = targets.probabilities[np.arange(4), targets.indices(targets.predicted_classes)]
        np.testing.assert_allclose(own, [0.9, 0.8, 0.4, 0.75])


def test_a_runs_own_files(tmp_path):
    model = myna.train(table := write_rings(tmp_path / "t.csv", 40), tmp_path / "run", epochs=1, hidden="2")
    held_out = pd.read_csv(tmp_path / "run/held_out.csv", dtype={"target": str, "label": str})
    assert (held_out.target != held_out.label).any()
    result = myna.audit(tmp_path / "run/held_out.csv")
    assert result["score"] is None
    assert {item["input"]: item["label"] for item in result["items"]} == held_out.set_index("input").target.to_dict()
    model.predict(table, tmp_path / "p.csv")
    with pytest.raises(InputError, match="no column of true labels"):
        myna.audit(tmp_path / "p.csv")


def test_a_class_that_is_nobodys_label_among_features():
    targets = read_probabilities(
        {"age": [3, 7], "label": ["a", "b"], "a": [0.6, 0.1], "b": [0.1, 0.7], "c": [0.3, 0.2]}
    ).targets
    assert targets.predicted_classes == ("a", "b", "c")


def test_a_missing_label_among_numbers(write):
    dataset = read_probabilities(write("y_true,p0,p1\n0,0.9,0.1\nNA,0.5,0.5\n1.0,0.2,0.8\n"))
    assert (dataset.targets.names.tolist(), dataset.skipped) == (["0", "1"], (("1", "no label"),))


def test_the_target_settles_which_column_is_true():
    table = {**FEATURES, "churn": CODES, "p0": CAT, "p1": DOG}
    with pytest.raises(InputError, match=r"any of these columns: male, churn.*target="):
        read_probabilities(table)
    assert read_probabilities(table, "churn").targets.names.tolist() == list("0110")
    assert read_probabilities(table, "age") is None
    assert read_probabilities({"label": LABELS, "cat": [5, 1, 2, 7], "dog": [1, 4, 4, 2]}, "label") is None


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"y_true": LABELS, 0: DOG, 1: CAT}, "which class each probability is for"),
        ({"y_true": LABELS, "score": CAT}, "which class each probability is for"),
        ({"y_true": LABELS, "prob_cat": CAT, "prob_dog": CAT}, "row 0: the probabilities add up to 1.8"),
        ({"kind": list("abca"), "prediction_label": list("abcc"), "prediction_score": SURE}, "raw_score=True"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(InputError, match=message):
        read_probabilities(table)


@pytest.mark.parametrize(
    "table",
    [
        {**FEATURES, "label": CODES},
        {**FEATURES, "label": CODES, "score": DOG},
        {"label": CODES, "p0": DOG, "p1": DOG},
        {"label": CODES, "class_0": [1, 0, 1, 0], "class_1": [0, 1, 0, 1]},
        {"target": CODES, 0: [5, 1, 2, 7], 1: [1, 4, 4, 2]},
        {"label": LABELS, "a": CAT, "b": DOG},
        {"y": [1.5, 2.5, 3.5, 9], "score": DOG},
    ],
)
def test_features_are_not_probabilities(table):
    assert read_probabilities(table) is None


@pytest.mark.parametrize(
    "text",
    ["id,label,a,A\n0,a,0.25,0.75\n1,A,0.5,0.5\n", "label;p(a);p(A);bits\na;25 %;75 %;3\nA;49,9 %;49,9 %;1\n"],
)
def test_probabilities(write, text):
    dataset = read_probabilities(write(text))
    targets = dataset.targets
    assert (targets.predicted_classes, dataset.ids.tolist(), targets.names.tolist()) == (("a", "A"), [0, 1], ["a", "A"])
    np.testing.assert_allclose(targets.probabilities, [[0.25, 0.75], [0.5, 0.5]])


@pytest.mark.parametrize("row", ["a,-1,2", "a,,1", "a,0.2,0.3", "c,0.5,0.5", "a,3,4"])
def test_bad_probabilities_name_their_line(write, row):
    with pytest.raises(InputError, match="line 3"):
        read_probabilities(write(f"label,a,b\nb,0.1,0.9\n{row}\n"))
