"""What runs a loss: formulas, one loop per family on each back end, and the autograd glue."""

from myna.kernels.autograd import run
from myna.kernels.backends import backend
from myna.kernels.job import Job, LabelError, Operands

__all__ = ["Job", "LabelError", "Operands", "backend", "run"]
