"""What a loss asks of a back end."""

from typing import Any, NamedTuple, Protocol

from torch import Tensor

from myna.kernels.formulas import FORMULAS, INDEXED, OVERLAPS


class LabelError(ValueError, IndexError):
    """A target that the loss has no meaning for. It is an IndexError too, as torch's is."""


class Job(NamedTuple):
    formula: str  # A key of FORMULAS.
    settings: tuple[float, float, float]
    reduction: str  # "mean", "sum" or "none". Overlap sums are taken per "batch" or per "image".
    dim: int = 0  # The axis of classes or box coordinates, counted from the front.
    ignore_index: int | None = None
    normalizer: float | None = None

    @property
    def family(self) -> str:
        return FORMULAS[self.formula].family


class Operands(NamedTuple):
    """Checked, on one device and expanded to their full shapes, but of any dtype and strides."""

    input: Tensor
    target: Any = None  # Class indices, one per row, or else of the input's shape.
    extra: Any = None  # A formula's third input, of the input's shape.
    weight: Any = None  # One per class, per element in a pointwise loss, or a pool of noise. It gets no gradient.
    sample_weight: Any = None  # One per row, or per element in pointwise losses and sigmoid overlaps.


Wanted = tuple[bool, bool, bool]  # Which of input, target and extra need a gradient.
Gradients = tuple[Tensor | None, ...]
NO_GRADIENTS: Gradients = (None, None, None)


class Backend(Protocol):
    """Overlap jobs give (groups, classes + 1, 2) sums: (wrong, hit) per class, then (cross-entropy, its count)."""

    def forward(self, job: Job, operands: Operands, wanted: Wanted) -> tuple[Tensor, Any]:
        """The result, and any state that saves `backward` work."""

    def backward(self, job: Job, operands: Operands, wanted: Wanted, upstream: Tensor, state: Any) -> Gradients:
        """The three gradients. It must also work with no state, and more than once with the same."""


def result_shape(job: Job, input: Tensor) -> tuple[int, ...]:
    shape = tuple(input.shape)
    if job.family in OVERLAPS:
        return shape[0] if job.reduction == "image" else 1, shape[job.dim] + 1, 2
    if job.reduction != "none":
        return ()
    return shape if job.family == "pointwise" else shape[: job.dim] + shape[job.dim + 1 :]


def label_error(job: Job, limit: float, value: float) -> LabelError:
    if job.family in INDEXED:
        allowed = f"a class from 0 to {limit}"
    else:
        allowed = "a number from 0 to 1" if limit == 1 else "a count of 0 or more"
    if job.ignore_index is not None:
        allowed += f", or ignore_index ({job.ignore_index})"
    return LabelError(f"target holds {value}, but must be {allowed}")
