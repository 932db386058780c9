"""The types of the public arguments, and the reading of data that training and the audit share."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from myna.config import Config
from myna.data.dataset import Dataset, ReadOptions
from myna.errors import InputError
from myna.messages import option
from myna.tasks import get_task

PathLike = str | os.PathLike[str]
Data = PathLike | Any  # Any: the tables of pandas, Polars and Arrow share no base class.
Values = Iterable[Any]
ByClass = str | Mapping[Any, float]
Loss = str | Callable[..., Any]


def configured(arguments: Mapping[str, Any]) -> Config:
    """`group` is a column's name, or else values that go to the reader."""
    return Config.of({**arguments, "group": arguments["group"] if isinstance(arguments["group"], str) else None})


def read(
    data: Data, config: Config, labels: Values | None, group: str | Values | None, excluded: PathLike | None
) -> Dataset:
    from myna.data.exclusion import exclude
    from myna.data.read import read_dataset

    if not isinstance(excluded, str | os.PathLike | None):
        raise InputError(f"{option('exclude')} must be the path of a CSV file with a column 'input'.")
    targets = get_task(config.task).targets if config.task else None
    options = ReadOptions(targets, config.target, config.group, config.ignore_index, config.unlabelled)
    dataset = read_dataset(data, options, labels, None if config.group else group)
    return dataset if excluded is None else exclude(dataset, Path(excluded))
