"""Opening a run as the model of its task."""

from pathlib import Path

from myna.api.model import Model, PathLike
from myna.errors import InputError
from myna.runs.folder import Run, read_run


def load(run: PathLike, *, device: str = "auto", quiet: bool = False) -> Model:
    """Open a run folder. This needs no network, and runs no code from the folder."""
    saved = read_run(Path(run))
    try:
        return model_of(saved, device, quiet)
    except (KeyError, TypeError) as error:
        raise InputError(f"{run} is damaged: its model lacks {error}.") from None


def model_of(run: Run, device: str, quiet: bool) -> Model:
    task = run.task.description["task"]
    if task in ("classify", "regress"):
        from myna.api.answering import ClassifyingModel, RegressingModel

        return (ClassifyingModel if task == "classify" else RegressingModel)(run, device, quiet)

    from myna.api.locating import DetectingModel, SegmentingModel  # Only these need torch.

    return DetectingModel(run, device, quiet) if task == "detect" else SegmentingModel(run, device, quiet)
