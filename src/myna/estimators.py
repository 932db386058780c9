"""Myna as scikit-learn estimators, for pipelines, searches and `cross_val_score`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from myna.api.arguments import ByClass, Loss, PathLike
from myna.api.train import train
from myna.config import DEFAULT_BACKBONE
from myna.data.files import class_name, clean_name, is_photo
from myna.data.in_memory import is_path
from myna.data.tables.header import column_key
from myna.data.tables.in_memory import named_columns
from myna.messages import as_keyword, setting, spelling
from myna.results import Prediction

__all__ = ["MynaClassifier", "MynaRegressor"]


class _Estimator(BaseEstimator):
    def __init__(
        self,
        *,
        backbone: PathLike = DEFAULT_BACKBONE,
        size: int | None = None,
        finetune: bool = False,
        loss: Loss | None = None,
        optimizer: str | None = None,
        hidden: str | int | Sequence[int] | None = None,
        activation: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        random_state: Any = 0,
        device: str = "auto",
        quiet: bool = True,
    ) -> None:
        self.backbone, self.size, self.finetune, self.loss, self.optimizer = backbone, size, finetune, loss, optimizer
        self.hidden, self.activation, self.epochs, self.batch_size, self.lr = hidden, activation, epochs, batch_size, lr
        self.random_state, self.device, self.quiet = random_state, device, quiet

    def _train(self, inputs: Any, labels: np.ndarray, groups: Any, **overrides: Any) -> None:
        options = self.get_params(deep=False) | overrides
        seed = options.pop("random_state")
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31 - 1)
        features = list(inputs) if isinstance(inputs, dict) else None  # Whatever is in X is meant as a feature.
        with setting(spelling, _spell):
            self.model_ = train(inputs, labels=labels, features=features, group=groups, seed=int(seed), **options)

    def _predict(self, X: Any) -> list[Prediction]:
        check_is_fitted(self)
        return self.model_.predict(self._inputs(X, reset=False))

    def _inputs(self, X: Any, reset: bool) -> Any:
        """Photos as they are. A table's columns go by their place, as in all of scikit-learn."""
        if _are_photos(X):
            return list(X)
        if hasattr(X, "columns"):  # Each column keeps its own type.
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(
                self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset
            )
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)])
        names = [f"{name} (a feature)" if column_key(name) == "split" else name for name in names]
        return {name: column for name, (_, column) in zip(names, named_columns(X), strict=True)}

    def _targets(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _spell(name: str, value: object) -> str:
    return as_keyword({"seed": "random_state", "group": "groups", "labels": "y"}.get(name, name), value)


def _are_photos(X: Any) -> bool:
    if isinstance(X, np.ndarray) and X.ndim == 4:
        return True
    first = next(iter(X), None) if isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1 else None
    if is_path(first):
        return is_photo(Path(first))  # type: ignore[arg-type]
    return isinstance(first, Image.Image | bytes) or (isinstance(first, np.ndarray) and first.ndim == 3)


class MynaClassifier(ClassifierMixin, _Estimator):
    """A calibrated classifier of a table's rows, or of photos.

    `X` is an array or a data frame, which may hold text, dates and missing values, or a list of photos.

    Parameters
    ----------
    class_weight, trust_labels, backbone, size, finetune, loss, optimizer, hidden, activation, epochs, batch_size, lr
        As for `myna.train`, as are `device` and `quiet`.
    random_state
        The seed.

    Attributes
    ----------
    classes_
        In the order of the columns of `predict_proba`.
    model_
        The `myna.Model`, with its prediction sets, `metrics` and `save`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> MynaClassifier(epochs=30).fit(X, y).predict(X[[0, 70, 100]]).shape
    (3,)
    """

    def __init__(
        self,
        *,
        class_weight: ByClass | None = None,
        trust_labels: bool = False,
        backbone: PathLike = DEFAULT_BACKBONE,
        size: int | None = None,
        finetune: bool = False,
        loss: Loss | None = None,
        optimizer: str | None = None,
        hidden: str | int | Sequence[int] | None = None,
        activation: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        random_state: Any = 0,
        device: str = "auto",
        quiet: bool = True,
    ) -> None:
        self.class_weight, self.trust_labels = class_weight, trust_labels
        given = locals()
        super().__init__(**{name: given[name] for name in _Estimator._get_param_names()})

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train and calibrate. Examples that share a value of `groups` stay in one of Myna's own folds."""
        inputs, y = self._inputs(X, reset=True), self._targets(y, None)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        names = [class_name(clean_name(str(label))) for label in self.classes_]
        # Myna's classes are text, in which "a" and "a " are one.
        self._names = names if all(names) and len(set(names)) == len(names) else list(map(str, range(len(names))))
        weights = self.class_weight
        if isinstance(weights, Mapping):
            weights = {n: weights[c] for c, n in zip(self.classes_.tolist(), self._names, strict=True) if c in weights}
            if len(weights) < min(len(self.class_weight or ()), len(names)):
                raise ValueError(f"class_weight={self.class_weight} names a class that is not among {self.classes_}.")
        self._train(inputs, np.array(self._names, object)[indices], groups, task="classify", class_weight=weights)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, as examples × `classes_`."""
        rows = (prediction["probabilities"] for prediction in self._predict(X))
        return np.array([[row.get(name, 0.0) for name in self._names] for row in rows]).reshape(-1, len(self._names))

    def predict(self, X: Any) -> np.ndarray:
        """Each example's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class MynaRegressor(RegressorMixin, _Estimator):
    """A regressor of a table's rows, or of photos, with calibrated error bars.

    `X` is an array or a data frame, which may hold text, dates and missing values, or a list of photos.

    Parameters
    ----------
    backbone, size, finetune, loss, optimizer, hidden, activation, epochs, batch_size, lr, device, quiet
        As for `myna.train`.
    random_state
        The seed.

    Attributes
    ----------
    model_
        The `myna.Model`, with its intervals, `metrics` and `save`.

    Examples
    --------
    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> MynaRegressor(epochs=30).fit(X, 3 * X[:, 0]).score(X, 3 * X[:, 0]) > 0.9
    True
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train and calibrate. Examples that share a value of `groups` stay in one of Myna's own folds."""
        self._train(self._inputs(X, reset=True), self._targets(y, np.float64), groups, task="regress")
        return self

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Each example's mean and, with `return_std`, its standard deviation too."""
        mean, std = np.array([(row["mean"], row["std"]) for row in self._predict(X)]).reshape(-1, 2).T
        return (mean, std) if return_std else mean
