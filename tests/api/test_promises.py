"""Training on tables with a known distribution, and checking probabilities, sets and intervals on fresh draws."""

import datetime
import json
import math

import numpy as np
import pytest
from made_up import write_table
from PIL import Image

import myna

QUICK = {"epochs": 30, "hidden": 32, "quiet": True}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def column(rows, key):
    return np.array([row[key] for row in rows])


def covered(rows, truth):
    pairs = zip(rows, truth, strict=True)
    return np.mean([y in r["set"] if "set" in r else r["interval"][0] <= y <= r["interval"][1] for r, y in pairs])


def days(numbers):
    return [datetime.date(2020, 1, 1) + datetime.timedelta(int(number)) for number in numbers]


class TestOutsideTheTrainingData:
    EFFECTS = {"red": -8, "green": 0, "blue": 8}  # noqa: RUF012

    @classmethod
    def draw(cls, rng, n, a=(0, 10)):
        a, idle, colour = rng.uniform(*a, n), rng.normal(size=n), rng.choice(list(cls.EFFECTS), n)
        y = 3 * a + np.vectorize(cls.EFFECTS.get)(colour) + rng.normal(size=n)
        return {"a": a, "idle": idle, "colour": colour, "y": y}

    @pytest.fixture(scope="class", params=["regress", "classify"])
    @classmethod
    def model(cls, request):
        table = cls.draw(np.random.default_rng(1), 1000)
        return myna.train(table | {"y": cls.truth(request.param, table)}, **QUICK)

    @staticmethod
    def truth(task, table):
        return table["y"] if task == "regress" else np.array(["low", "mid", "high"])[np.digitize(table["y"], [10, 20])]

    @pytest.mark.parametrize(
        ("name", "cell", "reason"),
        [
            ("a", None, "'a' is missing"),
            ("colour", "", "'colour' is missing"),
            ("colour", "teal", "'colour' has a cat"),
        ],
    )
    def test_an_unknown_value_is_any_that_training_had(self, model, rng, name, cell, reason):
        new = self.draw(rng, 1000)
        rows, truth = model.predict(new | {name: [cell] * 1000}), self.truth(model.task, new)
        assert covered(rows, truth) > (0.87 if model.task == "regress" else 0.93)
        assert all(row["unfamiliar"] and row["unfamiliar_reason"].startswith(reason) for row in rows)
        if model.task == "regress":
            spread = {"a": 30 / 12**0.5, "colour": 8 * (2 / 3) ** 0.5}[name]
            assert column(rows, "std").mean() == pytest.approx(math.hypot(spread, 1), rel=0.15)
        else:
            confidence = np.mean([max(row["probabilities"].values()) for row in rows])
            assert confidence == pytest.approx(np.mean(column(rows, "label") == truth), abs=0.05)

    @pytest.mark.parametrize("a", [(12, 15), (-6, -2), (40, 60)])
    def test_beyond_the_range(self, model, rng, a):
        rows = model.predict(new := self.draw(rng, 500, a))
        assert covered(rows, self.truth(model.task, new)) > 0.9
        assert {row["unfamiliar_reason"] for row in rows} == {"'a' is beyond the training range"}

    def test_a_column_that_does_not_matter_adds_little_doubt(self, model, rng):
        new, key = self.draw(rng, 300), "std" if model.task == "regress" else "entropy_bits"
        usual, blank = (column(model.predict(table), key).mean() for table in (new, new | {"idle": [None] * 300}))
        assert blank == pytest.approx(usual, rel=0.15)

    def test_such_a_row_alone_is_answered_as_among_others(self, model, tmp_path):
        rows = [{"a": a, "idle": 0, "colour": c} for a in (5, None, 14, -1e300) for c in ("red", "teal")]
        together = myna.load(model.save(tmp_path / "run")).predict(rows)
        assert [model.predict(row)[0] | {"input": i} for i, row in enumerate(rows)] == together
        json.dumps(together, allow_nan=False)
        assert column(together, "unfamiliar").tolist() == [False] + [True] * 7


def test_a_missing_value_that_training_often_had_keeps_its_meaning(rng):
    a, gaps = rng.normal(size=600), rng.random(600) < 0.2
    table = {"a": np.where(gaps, np.nan, a), "y": np.where(gaps, 10, a) + rng.normal(0, 0.2, 600)}
    (row,) = myna.train(table, **QUICK).predict({"a": None})
    assert (row["mean"], row["unfamiliar"]) == (pytest.approx(10, abs=0.5), False)
    assert row["std"] < 1


@pytest.mark.parametrize("task", ["regress", "classify"])
def test_a_few_gaps_in_training_do_not_make_a_model_sure(rng, task):
    def draw(n, blanks):
        a = rng.normal(size=n)
        y = 10 * a + rng.normal(size=n) if task == "regress" else np.array(list("xyz"))[np.digitize(a, [-0.43, 0.43])]
        return {"a": np.where(np.arange(n) < blanks, np.nan, a), "b": rng.normal(size=n), "y": y}

    assert myna.train(draw(1500, 30), **QUICK).evaluate(draw(1000, 1000))["coverage"] > 0.82


def test_one_wild_value_does_not_stretch_the_range(rng):
    a, new = rng.uniform(0, 10, 800), rng.uniform(12, 15, 300)
    table = {"a": np.r_[999, a[1:]], "b": rng.normal(size=800), "y": 3 * a + rng.normal(size=800)}
    rows = myna.train(table, **QUICK).predict({"a": new, "b": rng.normal(size=300)})
    assert covered(rows, 3 * new + rng.normal(size=300)) > 0.85


@pytest.mark.parametrize(("share", "common", "sign"), [(0.05, 0, 1), (0.4, 0, 1), (0.1, 100.1, -1)])
def test_a_target_that_is_often_one_value_keeps_its_mean(rng, share, common, sign):
    def claims(n):
        a = rng.normal(size=n)
        size = (rng.random(n) < share) * np.exp(0.5 * a + rng.normal(size=n))
        return {"a": a, "b": rng.normal(size=n), "y": common + sign * size}

    model = myna.train(table := claims(3000), **QUICK | {"epochs": 10})
    rows, others = model.predict(new := claims(10_000)), table["y"] != common
    assert column(rows, "mean").mean() - common == pytest.approx(table["y"].mean() - common, rel=0.1)
    assert np.sqrt(np.mean(column(rows, "std") ** 2)) == pytest.approx(table["y"].std(), rel=0.3)
    assert 0.88 < covered(rows, new["y"]) == pytest.approx(model.metrics["coverage"], abs=0.025)
    assert model.metrics["flagged"] < 0.1 * others.sum()


def test_a_chance_outcome_is_predicted_as_it_is_observed(rng):
    def outcomes(n):
        a = rng.normal(size=n)
        label = (np.digitize(a, [-0.43, 0.43]) + (rng.random(n) < 0.1) * rng.integers(1, 3, n)) % 3
        return {"a": a, "label": np.array(["low", "mid", "high"])[label]}

    rows = myna.train(outcomes(1500), **QUICK).predict(new := outcomes(5000))
    confidence = np.mean([max(row["probabilities"].values()) for row in rows])
    assert confidence == pytest.approx(np.mean(column(rows, "label") == new["label"]), abs=0.025)
    assert covered(rows, new["label"]) == pytest.approx(0.95, abs=0.02)


def test_sets_cover_a_rare_class_too(rng):
    def payments(n):
        fraud = rng.random(n) < 0.03
        return {"a": rng.normal(size=n) + 1.5 * fraud, "label": np.where(fraud, "fraud", "fine")}

    model = myna.train(payments(3000), **QUICK | {"epochs": 10})
    for scores in (model.metrics, model.evaluate(payments(30_000))):
        assert min(each["coverage"] for each in scores["classes"].values()) > 0.89
        assert scores["coverage"] > 0.94
        assert scores["set_size"] < 1.75


class TestTime:
    def test_later_days_are_scored_and_calibrated_as_a_forecast(self, rng, tmp_path):
        """Each month has a level of its own, which folds can look up and a forecast cannot."""
        day, a = np.arange(1600), rng.normal(size=1600)
        y = 5 * rng.normal(size=54)[day // 30] + a + rng.normal(0, 0.5, 1600)
        order = rng.permutation(800)
        past, future = ({"sold": days(day[rows]), "a": a[rows], "y": y[rows]} for rows in (order, day[800:]))
        model = myna.train(past, tmp_path / "run", **QUICK | {"epochs": 100})
        claimed, real = model.metrics, myna.load(tmp_path / "run").evaluate(future)
        assert (claimed["rows"], claimed["training"]["time"]["used"]) == (160, True)
        assert claimed["rmse"] == pytest.approx(real["rmse"], rel=0.5)
        assert real["coverage"] > 0.7
        assert real["unfamiliar"] == pytest.approx(0.7, abs=0.05)  # Those that are beyond the tested horizon.
        assert model.evaluate(past)["interval_width"] < real["interval_width"]
        assert "The score is that of a forecast" in (tmp_path / "run" / "report.html").read_text("utf-8")
        assert (tmp_path / "run" / "held_out.csv").read_text("utf-8").count(",true\n") == 160

    @pytest.mark.parametrize(
        "spell",
        [
            lambda day: {"sold": days(day)},
            lambda day: {"timestamp": 1_600_000_000 + 86_400 * day},
            lambda day: {"expires": days(2000 + day * 7919 % 600), "sold": days(day)},
        ],
    )
    def test_intervals_widen_with_the_horizon(self, rng, spell):
        def sales(day):
            return {**spell(day), "a": rng.normal(size=len(day)), "y": day / 20 + rng.normal(size=len(day))}

        model = myna.train(sales(np.arange(600)), **QUICK)
        near, far = (model.evaluate(sales(np.arange(*span))) for span in ((600, 720), (720, 900)))
        assert model.metrics["training"]["time"]["used"]
        assert near["coverage"] == pytest.approx(model.metrics["coverage"], abs=0.1)
        assert min(near["coverage"], far["coverage"]) > 0.85
        assert far["interval_width"] > 1.5 * near["interval_width"]

    def test_where_time_does_not_matter_every_row_is_scored(self, rng):
        a = rng.normal(size=800)
        table = {"day": days(range(800)), "step": np.arange(800), "a": a, "y": 2 * a + rng.normal(size=800)}
        unaided, told = myna.train(table, **QUICK).metrics, myna.train(table, time="Step", **QUICK).metrics
        assert (unaided["rows"], unaided["training"]["time"]["used"]) == (800, False)
        assert (told["rows"], told["training"]["time"]["column"]) == (160, "step")

    def test_a_class_that_comes_late_and_a_given_test_split(self, rng):
        day = np.arange(400)
        label = np.where(day >= 290, "new", rng.choice(["x", "y"], 400))
        table = {"day": days(day), "a": rng.normal(size=400), "label": label, "split": ["train"] * 350 + ["test"] * 50}
        metrics = myna.train(table, class_weight="balanced", **QUICK).metrics
        assert (metrics["split"], metrics["rows"], metrics["held_out"]["rows"]) == ("test", 50, 70)
        assert metrics["held_out"]["accuracy"] < 0.2 < 0.9 < metrics["accuracy"]

    @pytest.mark.parametrize(("time", "message"), [("town", "dates or numbers"), ("a", "10 later"), ("b", "no column")])
    def test_a_wrong_column_is_refused(self, rng, time, message):
        with pytest.raises(myna.InputError, match=message):
            myna.train({"town": ["x", "y"] * 15, "a": rng.normal(size=30), "y": rng.normal(size=30)}, time=time)


class TestLeaks:
    @pytest.mark.parametrize(
        ("name", "make", "is_serial"),
        [
            ("customer", lambda rng: 10_001 + np.arange(300), True),
            ("customer", lambda rng: 5000 + rng.choice(1500, 300, replace=False), True),
            ("InvoiceNo", lambda rng: np.sort(rng.choice(10**8, 300, replace=False)), True),
            ("income", lambda rng: np.sort(rng.choice(10**6, 300, replace=False)), False),
            ("number of visits", lambda rng: rng.integers(500, size=300), False),
            ("orderid", lambda rng: 700 + np.arange(300) // 2, True),
            ("dose_mg", lambda rng: 5 * np.arange(300), False),
            ("day", lambda rng: np.arange(300), False),
            ("number_employees", lambda rng: rng.choice(10**6, 300, replace=False), False),
            ("year", lambda rng: 1700 + np.arange(300), False),
        ],
    )
    def test_a_serial_number_is_an_id_and_no_feature(self, rng, name, make, is_serial):
        table = {name: make(rng), "a": rng.normal(size=300), "label": ["no"] * 150 + ["yes"] * 150}
        model = myna.train(table, **QUICK | {"epochs": 1})
        low, high = model.predict([{name: int(value), "a": 0} for value in np.sort(table[name])[[0, -1]]])
        assert (low["probabilities"] == high["probabilities"]) == ("id" in low) == is_serial

    @pytest.mark.parametrize("task", ["classify", "regress"])
    def test_a_column_that_gives_the_target_away_is_kept_and_named(self, rng, task, tmp_path, myna_command):
        a = rng.normal(size=300)
        y = a + rng.normal(size=300)
        refund, y = (np.exp(y), y) if task == "regress" else ((y > 0) * rng.uniform(20, 90, 300), y > 0)
        table = write_table(tmp_path / "t.csv", a=a, refund=refund, y=y)
        result = myna_command("train", table, "--out", tmp_path / "run", "--epochs", 1)
        page = (tmp_path / "run" / "report.html").read_text("utf-8")
        assert all("from refund alone" in text for text in (result.out, result.err, page.partition("</header>")[0]))

    def test_copies_and_a_sorted_file_give_nothing_away(self, rng):
        table = {"a": rng.normal(size=60), "b": rng.integers(3, size=60), "label": np.array(["no"] * 30 + ["yes"] * 30)}
        model = myna.train({name: values.repeat(5) for name, values in table.items()}, **QUICK | {"epochs": 1})
        assert "giveaways" not in model.metrics["training"]


class TestExclude:
    @pytest.fixture
    def table(self, rng):
        a = rng.normal(size=500)
        return {"a": a, "label": np.where((a > 0) != (np.arange(500) % 20 == 0), "yes", "no")}

    def test_a_ranking_drops_its_flagged_training_examples(self, table, tmp_path):
        table |= {"split": ["train"] * 300 + ["test"] * 200}
        listed = write_table(tmp_path / "s.csv", input=[0, 1, 20, 300, 320], flagged=[True, False, True, True, True])
        metrics = myna.train(table, exclude=listed, **QUICK).metrics
        assert (metrics["rows"], metrics["held_out"]["rows"], metrics["with_excluded"]) == (200, 298, None)

    @pytest.mark.parametrize(("split", "rows"), [(True, 200), (False, 500)])
    def test_without_scored_examples_the_score_is_given_both_ways(self, table, tmp_path, split, rows):
        table |= {"split": ["train"] * 300 + ["test"] * 200} if split else {}
        listed = write_table(tmp_path / "s.csv", input=range(0, 500, 20))
        metrics = myna.train(table, tmp_path / "run", exclude=listed, **QUICK).metrics
        assert (metrics["rows"], metrics["with_excluded"]["rows"]) == (0.95 * rows, rows)
        assert metrics["with_excluded"]["accuracy"] == pytest.approx(0.95 * metrics["accuracy"], abs=0.005)
        assert "excluded from the score" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_a_deep_photo_outside_the_training_range_is_unfamiliar(rng, train):
    def photo(low, high):
        return Image.fromarray(rng.integers(low, high, (32, 32)).astype(np.uint16))

    model = train([photo(1000, high) for high in [2000, 4000] * 10], labels=["dim", "lit"] * 10)
    usual, bright, dark = model.predict([photo(1000, 4000), photo(1000, 9000), photo(0, 4000)])
    assert "unfamiliar_reason" not in usual
    assert bright["unfamiliar"]
    assert "brighter" in bright["unfamiliar_reason"]
    assert "darker" in dark["unfamiliar_reason"]
