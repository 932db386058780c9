"""Flip a tenth of the training labels at random, and see who finds them: Myna or cleanlab.

    python benchmarks/audit.py DATA/birds DATA/clothing --reviewed DATA/cifar10

Each folder holds train/ and test/ with class folders inside. cleanlab gets five-fold logistic regression on the expert
script's features at unit length, and its best F1 over five strengths counts. The reviewed folder holds another model's
predictions.csv, and reviewed.csv with the crowd's votes for some labels: under 3 votes is a wrong label.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from classify_peer import embed
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from commands import print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

import myna

FORMATS = {"f1": ".3f", "accuracy": ".1%", "bits": ".3f", "coverage": ".1%", "set_size": ".2f"}


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def train_myna(paths, names, is_test):
    """Its scores, and which training photos it flags."""
    with tempfile.TemporaryDirectory() as scratch:
        places = [
            f"{'test' if t else 'train'}/{name}/{i}{p.suffix}"
            for i, (p, name, t) in enumerate(zip(paths, names, is_test, strict=True))
        ]
        for place, path in zip(places, paths, strict=True):
            Path(scratch, "data", place).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, "data", place).symlink_to(path.resolve())
        metrics = myna.train(Path(scratch, "data"), Path(scratch, "run"), quiet=True).metrics
        flagged = {row["input"] for row in read_rows(Path(scratch, "run/suspects.csv")) if row["flagged"] == "true"}
    return metrics, np.array([place in flagged for place in places])[~is_test]


def compare_on_flips(data, seeds):
    paths = sorted(data.glob("*/*/*"))
    is_test = np.array([path.parent.parent.name == "test" for path in paths])
    classes, true = np.unique([path.parent.name for path in paths], return_inverse=True)
    features, ours, theirs = embed(paths), [], []

    def script(labels):
        model = LogisticRegression(max_iter=2000).fit(features[~is_test], labels[~is_test])
        return model.score(features[is_test], true[is_test])

    for seed in range(seeds):
        rng, labels = np.random.default_rng(seed), true.copy()
        flips = rng.choice(np.flatnonzero(~is_test), np.sum(~is_test) // 10, replace=False)
        labels[flips] = (labels[flips] + rng.integers(1, len(classes), len(flips))) % len(classes)
        given, wrong = labels[~is_test], (labels != true)[~is_test]
        metrics, flagged = train_myna(paths, classes[labels], is_test)
        ours.append(metrics | {"f1": f1_score(wrong, flagged)})
        models = (LogisticRegression(C=c, max_iter=2000) for c in (1, 3, 10, 30, 100))
        chances = (cross_val_predict(m, normalize(features[~is_test]), given, method="predict_proba") for m in models)
        scores = [f1_score(wrong, find_label_issues(given, p, n_jobs=1)) for p in chances]
        theirs.append({"f1": max(scores), "accuracy": script(labels)})

    def means(runs):
        return {key: np.mean([run[key] for run in runs]) for key in FORMATS if key in runs[0]}

    print(f"\n{data.name}: the mean of {seeds} draws of the flips\n")
    rows = {"Myna": means(ours), "cleanlab and the script": means(theirs)}
    rows |= {
        "Myna, clean labels": train_myna(paths, classes[true], is_test)[0],
        "Script, clean labels": {"accuracy": script(true)},
    }
    print_table(("F1", "Accuracy", "Bits", "Coverage", "Set size"), FORMATS, rows)


def compare_on_reviewed(folder):
    table = read_rows(folder / "predictions.csv")
    classes = [name for name in table[0] if name not in ("id", "label")]
    chances = np.array([[float(row[name]) for name in classes] for row in table])
    labels = np.array([classes.index(row["label"]) for row in table])
    votes = {row["id"]: int(row["votes_for_given_label"]) for row in read_rows(folder / "reviewed.csv")}
    reviewed, wrong = (
        np.array([row["id"] in votes for row in table]),
        np.array([votes.get(row["id"], 5) < 3 for row in table]),
    )
    bits = {
        str(item["input"]): item["surprise_bits"]
        for item in myna.audit(folder / "predictions.csv", quiet=True)["items"]
    }
    scores = {"Myna": np.array([bits[row["id"]] for row in table])}
    for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
        scores[f"cleanlab, {method}"] = -get_label_quality_scores(
            labels, chances / chances.sum(1, keepdims=True), method=method
        )
    rows = {
        name: {
            "auroc": roc_auc_score(wrong[reviewed], score[reviewed]),
            "precision": average_precision_score(wrong[reviewed], score[reviewed]),
        }
        for name, score in scores.items()
    }
    print(f"\n{folder.name}: {wrong.sum()} wrong labels among {reviewed.sum()} reviewed rows\n")
    print_table(("AUROC", "Average precision"), {"auroc": ".4f", "precision": ".4f"}, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="*")
    parser.add_argument("--reviewed", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for data in arguments.data:
        compare_on_flips(data, arguments.seeds)
    if arguments.reviewed:
        compare_on_reviewed(arguments.reviewed)


if __name__ == "__main__":
    main()
