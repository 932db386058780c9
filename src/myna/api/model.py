"""A trained model as Python users hold it: the fitted model, with the reading and writing around it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from myna.api.arguments import Data, PathLike, Values
from myna.console import reporting
from myna.data.dataset import Dataset, ReadOptions, log_repairs
from myna.data.images.scan import scan
from myna.data.in_memory import as_table, is_path, listed, photos_of
from myna.errors import InputError
from myna.features.backbones.encoder import prediction_device
from myna.features.base import Features
from myna.messages import log, option
from myna.results import Metrics, Prediction, Scores
from myna.runs.destinations import file_destination
from myna.runs.folder import read_run, save_run
from myna.runs.format import Run, from_saved, to_saved
from myna.runs.predictions import prediction_writer
from myna.text import count, some

_FEW_PHOTOS = 32  # Fewer are not worth a cache entry.


class Model:
    """What `myna.train` and `myna.load` return. It can be pickled, and threads may share it."""

    def __init__(self, run: Run, device: str, quiet: bool) -> None:
        self._run, self._model, self._device, self._quiet = run, run.model, device, quiet

    @property
    def task(self) -> str:
        """One of "classify", "regress", "detect" and "segment"."""
        return self._model.task_name

    @property
    def classes(self) -> list[str]:
        """In the order of the probabilities and of the confusion matrix. A regressor has none."""
        return self._model.classes

    @property
    def metrics(self) -> Metrics:
        """The scores from training, as in metrics.json."""
        return cast(Metrics, self._run.metrics)

    def predict(self, inputs: Data, out: PathLike | None = None, *, min_score: float | None = None) -> list[Prediction]:
        """Answer for each photo or row, and say how sure each answer is. None depends on what else is in the call.

        Parameters
        ----------
        inputs
            One photo or a list: paths of files or folders, PIL images, H × W × 3 arrays of bytes, or encoded files as
            `bytes`. For a model of a table: a CSV file, a pandas, Polars or Arrow table, a dict or a list of dicts.
        out
            A CSV file for classes and numbers, or a folder for the pictures of boxes and masks.
        min_score
            For a detector, leaves out less likely boxes. By default it is the cut that training chose.

        Returns
        -------
        list of Prediction
            A dict for each input, in order, with the keys of `myna predict --json`.

        Raises
        ------
        InputError
            If an input cannot be read. An unreadable photo inside a folder is skipped with a message.

        Examples
        --------
        >>> [answer] = model.predict("new-photo.jpg")  # doctest: +SKIP
        >>> answer["label"], answer["set"], answer["unfamiliar"]  # doctest: +SKIP
        ('cat', ['cat'], False)
        """
        model = self._model
        model.task.check_options(min_score=min_score)
        if min_score is not None:
            if not 0 <= min_score <= 1:
                raise InputError(f"{option('min_score')} is {min_score}. It must be from 0 to 1.")
            model = replace(model, calibration=replace(model.calibration, min_score=min_score))
        if not len(inputs := listed(inputs)):
            return []
        with reporting(self._quiet):
            dataset = self._read_inputs(inputs)
            photos = inputs if dataset.unit == "photo" else ()
            named = {str(Path(photo) if is_path(photo) else place) for place, photo in enumerate(photos)}
            _require(dataset, named)
            write = None if out is None else prediction_writer(Path(out), model, dataset)
            # Features for boxes and masks are megabytes, and would push the training photos' out of the cache.
            dataset, features = self._transform(dataset, use_cache=not model.task.targets.dense)
            _require(dataset, named)
            predictions = []
            if len(dataset):
                answers = model.predict(features, draw=out is not None)
                predictions = write(dataset, answers) if write else list(model.records(dataset, answers))
            dataset.log_skipped()
        return cast(list[Prediction], predictions)

    def evaluate(
        self, data: Data, *, labels: Values | None = None, target: str | None = None, unlabelled: str | None = None
    ) -> Scores:
        """Score on the test split of labelled data; failing that, on its validation split, or on all of it.

        Parameters
        ----------
        data, labels, unlabelled
            As for `myna.train`.
        target
            The column of labels, if it has another name than in training.

        Returns
        -------
        Scores
            A dict with the keys of `myna evaluate --json`.

        Examples
        --------
        >>> model.evaluate("new-photos")["accuracy"]  # doctest: +SKIP
        0.96
        """
        from myna.data.read import read_dataset

        target = None if target is None else str(target)
        model, options = self._model, replace(self._read_options(), target=target, unlabelled=unlabelled)
        with reporting(self._quiet):
            dataset = read_dataset(data, options, labels)
            split = dataset.scored_split
            dataset = scan(dataset[dataset.is_scored] if split else dataset)
            dataset.log_contents()
            classes, own = dataset.targets.classes, set(map(str.casefold, self.classes))
            if classes and own.isdisjoint(map(str.casefold, classes)):
                raise InputError(
                    f"The classes of {dataset.source} are {some(classes)}, but the model's are {some(self.classes)}."
                )
            dataset, known = model.scorable(dataset)
            dataset, features = self._transform(dataset, use_cache=True)
            dataset.log_skipped()
            if not len(dataset):
                raise InputError(f"{dataset.source} has no readable {dataset.unit} that the model can be scored on.")
            scores = model.score(model.compare(dataset, features))
        counts = {"of_unknown_class": int((~known).sum()), "skipped": len(dataset.skipped)}
        return cast(Scores, {"task": self.task, "unit": dataset.unit, "split": split or "all", **scores, **counts})

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the run folder, report included, for `myna.load` and the commands.

        Parameters
        ----------
        path
            A new or empty folder.
        overwrite
            Replace a run that is already there.

        Returns
        -------
        Path
            The folder.

        Examples
        --------
        >>> model.save("runs/first")  # doctest: +SKIP
        """
        with reporting(self._quiet):
            save_run(Path(path), self._run, overwrite)
        return Path(path)

    def export(self, out: PathLike) -> Path:
        """Write a model of photos as one ONNX file, which needs neither Myna nor PyTorch.

        Parameters
        ----------
        out
            A file whose name ends in .onnx. Only an earlier export that nobody has changed is replaced.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> model.export("first.onnx")  # doctest: +SKIP
        """
        path, model = Path(out), self._model
        if model.featurizer.unit != "photo":
            raise InputError("Only a model of photos can be exported, and this run's reads a table.")
        destination = file_destination(path, ".onnx")

        from myna.export.file import to_onnx

        with reporting(self._quiet):
            destination.write({path.name: to_onnx(model)})
        return path

    def __repr__(self) -> str:
        classes = f" of {some(self.classes)}" if self.classes else ""
        return f"<myna.Model: a {self._model.task.noun}{classes}, for {self._model.featurizer.unit}s>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the engines and the device, which belong to this process."""
        return _unpickle, (to_saved(self._run), self._run.metrics, self._run.files, self._device == "cpu", self._quiet)

    def _read_options(self) -> ReadOptions:
        model, featurizer = self._model, self._model.featurizer
        return ReadOptions(
            model.task.targets, label_format=model.label_format, unit=featurizer.unit, columns=featurizer.column_names
        )

    def _read_inputs(self, inputs: Any) -> Dataset:
        if self._model.featurizer.unit == "row":
            from myna.data.read import read_rows

            return read_rows(inputs, self._read_options())
        if as_table(inputs) is not None and not isinstance(inputs, np.ndarray):
            raise InputError("The model reads photos, and this is a table.")
        return scan(photos_of([inputs] if isinstance(inputs, np.ndarray) else inputs, with_folders=True))

    def _transform(self, dataset: Dataset, use_cache: bool) -> tuple[Dataset, Features]:
        use_cache &= len(dataset) >= _FEW_PHOTOS
        read, features = self._model.featurizer.transform(dataset, self._device, use_cache)
        log_repairs(read.repairs[len(dataset.repairs) :])
        if reasons := Counter(filter(None, features.reasons())).most_common():
            log(f"Unlike the training data: {some(f'{why} ({count(n, read.unit)})' for why, n in reasons)}.")
        return read, features


def _require(dataset: Dataset, named: set[str]) -> None:
    """A photo that the caller named must not be skipped, nor may all of them."""
    for name, reason in dataset.skipped if named else ():
        if name in named or not len(dataset):
            raise InputError(f"Cannot read {f'photo {name}' if name.isdecimal() else name}: {reason}.")


def _unpickle(saved: Any, metrics: dict[str, Any], files: dict[str, bytes], on_cpu: bool, quiet: bool) -> Model:
    return Model(from_saved(saved, metrics, files), "cpu" if on_cpu else prediction_device("auto"), quiet)


def load(run: PathLike, *, device: str = "auto", quiet: bool = False) -> Model:
    """Open a run folder. This needs no network, and runs no code from the folder.

    Parameters
    ----------
    run
        A folder that `myna.train`, `Model.save` or `myna train` wrote, in this release or an earlier one.
    device
        "auto", "cpu", "cuda", "cuda:1" or "mps".
    quiet
        Print no messages and no progress to standard error.

    Returns
    -------
    Model

    Examples
    --------
    >>> myna.load("runs/first").predict("new-photo.jpg")  # doctest: +SKIP
    """
    return Model(read_run(Path(run)), prediction_device(device), quiet)
