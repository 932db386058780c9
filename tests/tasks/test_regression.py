"""Regression, end to end on data whose noise is known."""

import csv
import json

import numpy as np
import pytest
from made_up import write_brightness, write_rings, write_table
from scipy import integrate, stats

import myna
from myna import InputError
from myna.tasks.regress.transform import TargetTransform, fit_transform


def noise(x):
    return 0.05 + 0.15 * (x + 3) ** 2 / 9


def wave(path, number, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, number)
    return write_table(path, x=x, y=np.sin(2 * x) + noise(x) * rng.normal(size=number))


def column(predictions, key):
    return np.array([row[key] for row in predictions])


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    root = tmp_path_factory.mktemp("waves")
    myna.train(wave(root / "train.csv", 1500, 0), root / "run", epochs=60)
    return root, myna.load(root / "run")


@pytest.mark.xdist_group("waves")
class TestKnownNoise:
    def test_aleatoric_follows_the_true_noise(self, waves, tmp_path):
        x = np.linspace(-2.5, 2.5, 50)
        rows = waves[1].predict(write_table(tmp_path / "x.csv", x=x))
        assert np.abs(np.log(column(rows, "aleatoric_std") / noise(x))).mean() < 0.2
        assert np.abs(column(rows, "mean") - np.sin(2 * x)).mean() < 0.08
        assert np.hypot(column(rows, "aleatoric_std"), column(rows, "epistemic_std")) == pytest.approx(
            column(rows, "std")
        )

    def test_epistemic_grows_away_from_the_data(self, waves, tmp_path):
        doubt = column(waves[1].predict(write_table(tmp_path / "x.csv", x=[0, 5, 10, 40, -40])), "epistemic_std")
        assert doubt[0] < doubt[1] < doubt[2] < doubt[3]
        assert min(doubt[3:]) > 5 * doubt[0]

    def test_the_scores_are_those_of_the_predictions_and_intervals_cover(self, waves, tmp_path):
        table = wave(tmp_path / "new.csv", 3000, 1)
        y, rows, score = (
            np.loadtxt(table, delimiter=",", skiprows=1)[:, 1],
            waves[1].predict(table),
            waves[1].evaluate(table),
        )
        low, high = column(rows, "interval").T
        assert score["coverage"] == ((low <= y) & (y <= high)).mean() == pytest.approx(0.9, abs=0.03)
        assert score["rmse"] == pytest.approx(np.sqrt(np.mean((y - column(rows, "mean")) ** 2)))
        assert score["log_likelihood"] == pytest.approx(
            stats.norm.logpdf(y, column(rows, "mean"), column(rows, "std")).mean()
        )

    def test_the_commands(self, waves, tmp_path, myna_command):
        run, table = waves[0] / "run", write_table(tmp_path / "x.csv", note=["a", "b"], X=[0.5, 1])
        rows = [json.loads(line) for line in myna_command("predict", run, table, "--json").out.splitlines()]
        assert list(rows[1]) == ["input", "mean", "std", "aleatoric_std", "epistemic_std", "interval", "unfamiliar"]
        assert myna_command("predict", run, table).out.startswith(f"0: {rows[0]['mean']:.2f}"[:6])
        myna_command("predict", run, table, "--out", tmp_path / "out.csv")
        saved = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
        assert [float(row["interval_high"]) for row in saved] == [row["interval"][1] for row in rows]
        assert "90% intervals" in myna_command("evaluate", run, waves[0] / "train.csv").out
        assert "'x'" in myna_command("predict", run, write_table(tmp_path / "w.csv", v=[1], w=[2])).err
        assert "reads a table" in myna_command("export", run, "--out", tmp_path / "x.onnx").err


def test_text_missing_values_constants_ids_and_a_skewed_target(tmp_path):
    rng, n = np.random.default_rng(0), 900
    town, area = rng.choice(["NA", "Oslo", "北京"], n), rng.uniform(20, 200, n)
    price = np.exp(area / 50 + (town == "Oslo") + rng.normal(0, 0.15, n)) * 1e4
    price[7] *= 1000
    gappy = [a if i % 10 else "" for i, a in enumerate(area)]
    split = ["train"] * 700 + ["test"] * 200
    table = write_table(
        tmp_path / "t.csv", id=price.argsort().argsort(), town=town, area=gappy, same=[1] * n, split=split, price=price
    )
    model = myna.train(table, tmp_path / "run", target="price", epochs=40)
    assert 0.83 < model.metrics["coverage"] < 0.97
    rows = model.predict(write_table(tmp_path / "new.csv", area=[100, 100, "", 100], town=["Oslo", "NA", "NA", "Rome"]))
    assert column(rows, "mean")[:2] == pytest.approx(np.exp([3, 2]) * 1e4, rel=0.15)
    assert rows[2]["std"] > 3 * rows[1]["std"]
    assert all(0 <= row["interval"][0] < row["mean"] < row["interval"][1] for row in rows)
    worst = next(csv.DictReader((tmp_path / "run" / "suspects.csv").read_text().splitlines()))
    assert (worst["input"], worst["flagged"]) == ("7", "true")


@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss, "epochs": 25} for loss in ("mse", "l1", "huber", "laplace")),
        {"optimizer": "sgd", "epochs": 40, "activation": "gelu"},
        {"optimizer": "gd", "hidden": "32", "activation": "leaky-relu"},
        {"optimizer": "lbfgs", "hidden": [16], "activation": "sigmoid", "epochs": 60},
    ],
    ids=str,
)
def test_every_loss_and_optimiser_learns(options, tmp_path):
    metrics = myna.train(wave(tmp_path / "t.csv", 300, 0), tmp_path / "run", **options).metrics
    assert metrics["rmse"] < 0.45 < 0.7 < metrics["guessing_rmse"]
    assert metrics["coverage"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"backbone": "none", "size": 8}], ids=["frozen", "scratch"])
def test_photos(options, tmp_path, train):
    model = train(write_brightness(tmp_path / "data", 60), epochs=80, **options)
    assert model.task == "regress"
    assert model.metrics["rmse"] < 0.4 * model.metrics["guessing_rmse"]
    assert myna.load(tmp_path / "run").predict(tmp_path / "data") == model.predict(tmp_path / "data")


@pytest.mark.parametrize("values", [[1.5, 2.5], [1.5, 2.5, 2.5, 9.5, 4.5]])
def test_very_few_rows_train_and_say_so(values, tmp_path, capsys):
    table = write_table(tmp_path / "t.csv", x=np.sqrt(np.arange(len(values)) + 2), y=values)
    assert np.isfinite(column(myna.train(table, tmp_path / "run", epochs=5).predict(table), "interval")).all()
    assert "too few" in capsys.readouterr().err


def test_a_constant_target_is_refused(tmp_path):
    with pytest.raises(InputError, match="'y'"):
        myna.train(write_table(tmp_path / "t.csv", x=[1.5, 2, 7], y=[0.5] * 3), tmp_path / "run", task="regress")
    assert not (tmp_path / "run").exists()


def test_a_transforms_density_and_moments_are_those_of_integration():
    transform = TargetTransform(centre=1.2, scale=0.7, origin=5, softness=3)

    def moment(power):
        def density(y):
            return stats.norm.pdf(transform.to_standard(y), 0.4, 0.8) * np.exp(transform.log_slope(y))

        return integrate.quad(lambda y: y**power * density(y), -50, 2000, points=[5, 12, 50])[0]

    assert moment(0) == pytest.approx(1)
    assert transform.moments(np.array(0.4), np.array(0.64)) == pytest.approx(
        (moment(1), moment(2) - moment(1) ** 2), rel=1e-4
    )
    assert transform.to_own(transform.to_standard(np.array([-9.0, 5, 1e6]))) == pytest.approx([-9, 5, 1e6])


def test_only_skewed_targets_are_transformed():
    z = np.random.default_rng(0).normal(size=2000)
    assert not fit_transform(z).softness
    assert all(
        abs(stats.skew(fit_transform(y).to_standard(y))) < 0.7 for y in (np.exp(z), -np.exp(z), np.exp(2 * z) - 9)
    )


def test_a_table_is_classified_and_far_rows_are_unfamiliar(tmp_path):
    model = myna.train(write_rings(tmp_path / "t.csv"), tmp_path / "run", epochs=60)
    assert model.metrics["accuracy"] > 0.95
    rows = myna.load(tmp_path / "run").predict(write_table(tmp_path / "new.csv", z=[0, 2, 90], x=[1, 0, 90]))
    assert [(row["label"], row["unfamiliar"]) for row in rows[:2]] == [("ring 0", False), ("ring 1", False)]
    assert rows[2]["unfamiliar"]


@pytest.mark.parametrize("typo", [5000, 1e9])
def test_one_mistyped_target_does_no_harm(typo, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = np.r_[typo, (50 + 10 * x + rng.normal(size=400))[1:]]
    model = myna.train(write_table(tmp_path / "t.csv", x=x, y=y), tmp_path / "run", epochs=60)
    rows = model.predict(tmp_path / "t.csv")
    assert np.abs(column(rows, "mean") - 50 - 10 * x).mean() < 0.5
    assert np.median(column(rows, "std")) == pytest.approx(1.1, abs=0.35)


def test_rare_large_targets_that_a_feature_explains_are_learned(tmp_path):
    rng = np.random.default_rng(0)
    kind = np.where(np.arange(1200) < 11, "castle", "flat")
    table = write_table(
        tmp_path / "t.csv", kind=kind, x=rng.normal(size=1200), y=rng.normal(size=1200) + 40 * (kind == "castle")
    )
    assert myna.train(table, tmp_path / "run", epochs=60).predict(table)[0]["mean"] > 30


def test_counts_keep_their_mean_and_new_categories_are_named(tmp_path, capsys):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    table = write_table(tmp_path / "t.csv", x=x, room=rng.choice(["a", "b"], 1500), y=(y := rng.poisson(np.exp(x - 1))))
    model = myna.train(table, tmp_path / "run", task="regress", epochs=20)
    assert column(model.predict(table), "mean").mean() == pytest.approx(y.mean(), rel=0.1)
    low, high = model.predict(write_table(tmp_path / "new.csv", room=["castle"], x=[-2]))[0]["interval"]
    assert 0 <= low < high
    assert "'room' has a category that was rare or absent in training (1 row)" in capsys.readouterr().err
