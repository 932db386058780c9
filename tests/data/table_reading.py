"""Tables as training and prediction see them, without the learning."""

from myna.config import Config
from myna.data.dataset import ReadOptions
from myna.data.in_memory import listed
from myna.data.read import read_dataset, read_rows
from myna.features.tabular import TableFeaturizer
from myna.state import from_state, to_state


def writer(folder):
    def write(text, name="t.csv", encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    return write


def read(data, **options):
    return read_dataset(data, ReadOptions(**options))


def featurize(data, **options):
    """The data set and its features, as training gets them."""
    dataset = read(data, **options)
    return TableFeaturizer.fit(dataset.learning(), Config()).transform(dataset, "cpu", use_cache=False)


def fit(data):
    """A featurizer that has been saved and loaded."""
    return from_state(to_state(featurize(data)[1].featurizer), {})


def later(featurizer, data):
    """The features of a table that a model is asked about."""
    dataset = read_rows(listed(data), ReadOptions(columns=featurizer.column_names))
    return featurizer.transform(dataset, "cpu", use_cache=False)[1]
