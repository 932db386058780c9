"""The processes that torchrun started, working as one. Alone, every function here does next to nothing.

All ranks run the same code on the same data. They share out the dear part of each job, and each gets all the results.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from myna.errors import InputError
from myna.messages import option, setting

if TYPE_CHECKING:
    from torch import Tensor

Item = TypeVar("Item")

_PATIENCE = timedelta(minutes=10)  # For a machine that falls silent. A process that dies is noticed at once.
_SECONDS_PER_BEAT = 1.0
_place = ContextVar("place", default=(0, 1))  # This rank, and how many there are.
_heartbeat: ContextVar["_Heartbeat"] = ContextVar("heartbeat")


def count() -> int:
    return _place.get()[1]


def is_first() -> bool:
    return _place.get()[0] == 0


def _is_in_job() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR"} <= os.environ.keys()


def is_spare() -> bool:
    """Whether another process prints the results. This holds after the ranks have parted, too."""
    return _is_in_job() and os.environ["RANK"] != "0"


def alone() -> AbstractContextManager[None]:
    """For work so small that each rank does all of it."""
    return setting(_place, (0, 1))


@contextmanager
def joined(device: str) -> Iterator[str]:
    """Work with the other processes of a torchrun job, if this is one. Yields this rank's own device."""
    if not _is_in_job():
        yield device
        return
    import torch
    from torch import distributed

    if device in ("auto", "cuda") and torch.cuda.is_available():
        if (local := int(os.environ.get("LOCAL_RANK", 0))) >= torch.cuda.device_count():
            raise InputError(f"There are more processes than GPUs. Start fewer, or pass {option('device', 'cpu')}.")
        device = f"cuda:{local}"
    if on_gpu := device.startswith("cuda"):
        torch.cuda.set_device(device)
    if own := not distributed.is_initialized():
        _call("init_process_group", "cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_PATIENCE)
    try:
        place = distributed.get_rank(), distributed.get_world_size()
        with setting(_place, place), _Heartbeat() as heartbeat, setting(_heartbeat, heartbeat):
            yield device if on_gpu else "cpu"
    finally:
        if own:
            distributed.destroy_process_group()


class _Heartbeat:
    """Tells a busy rank from a silent one, which an exchange's timeout cannot.

    In each round, every rank says whether it is busy. While it is, a thread answers for it.
    """

    def __enter__(self) -> "_Heartbeat":
        self._group = _call("new_group", backend="gloo", timeout=_PATIENCE)
        self._turn, self._over = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()
        _call("destroy_process_group", self._group)
        del self._group  # That closes its connections, which frees any rank that is still in a round.

    def wait(self) -> None:
        with self._turn:
            while self._anyone_busy(busy=False):
                pass

    def _beat(self) -> None:
        with suppress(ConnectionError):  # The next `wait` meets it too.
            while not self._over.wait(_SECONDS_PER_BEAT):
                with self._turn:
                    self._anyone_busy(busy=True)

    def _anyone_busy(self, busy: bool) -> bool:
        import torch

        _call("all_reduce", number := torch.tensor([int(busy)], device="cpu"), group=self._group)
        return bool(number)


def wait() -> None:
    """Until every rank is here, for as long as they all live. Call it before an exchange that follows long work."""
    if count() > 1:
        _heartbeat.get().wait()


def _call(name: str, *arguments: Any, **options: Any) -> Any:
    from torch import distributed

    try:
        return getattr(distributed, name)(*arguments, **options)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise ConnectionError(
            f"Another process of this job has stopped or is out of reach. Go on with {option('resume', True)}. "
            f"The cause: {cause}"
        ) from error


def _bounds(length: int) -> tuple[int, int]:
    rank, size = _place.get()
    return length * rank // size, length * (rank + 1) // size


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This rank's items. The ranks' shares, in order, are all of them."""
    return items[slice(*_bounds(len(items)))]


def collect(items: Sequence[Item]) -> list[Item]:
    """Every rank's items, in the order of the ranks."""
    if count() == 1:
        return list(items)
    shares: list[Any] = [None] * count()
    wait()
    _call("all_gather_object", shares, items)
    return [item for part in shares for item in part]


def by_first(work: Callable[[], Item]) -> Item:
    """What the first rank makes of it, or its refusal. Machines round differently, and must not decide differently."""
    if count() == 1:
        return work()
    outcome: list[Any] = [None]
    if is_first():
        try:
            with alone():
                outcome = [work()]
        except InputError as error:
            outcome = [error]
    wait()
    _call("broadcast_object_list", outcome, 0)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]


def forward(function: Callable[["Tensor"], "Tensor"], rows: "Tensor") -> "Tensor":
    """`function(rows)`, of which each rank computes its share and can differentiate that.

    Every rank then takes the loss of the whole batch. So any loss, be it Dice, a sort or a user's own, has the gradient
    that one process would give it.
    """
    if count() == 1:
        return function(rows)
    start, end = _bounds(len(rows))
    own = function(rows[start : max(end, start + 1)])[: end - start].float()  # With no share, it still needs the shape.
    whole = own.new_zeros(len(rows), *own.shape[1:])
    whole[start:end] = own.detach()
    _call("all_reduce", whole)
    whole[start:end] = own
    return whole


def add_up(tensors: Sequence["Tensor"]) -> None:
    _exchange(tensors, "all_reduce")


def copy_from_first(tensors: Sequence["Tensor"]) -> None:
    _exchange(tensors, "broadcast", 0)


def _exchange(tensors: Sequence["Tensor"], operation: str, *arguments: Any) -> None:
    if count() == 1:
        return
    import torch

    flat = torch.cat([tensor.detach().flatten() for tensor in tensors])
    _call(operation, flat, *arguments)
    for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.detach().copy_(part.view(tensor.shape))
