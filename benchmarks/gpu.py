"""Race myna.losses on a CUDA GPU against eager torch, torch.compile and, if it is installed, Liger Kernel.

Prints Markdown. Install the peers with `pip install -e ".[bench]" liger-kernel`.
"""

import argparse
import importlib.util
import re
from collections.abc import Callable

import torch
from loss_measures import check_same_loss, memory_floor, step
from loss_rows import Loss, Row, bits, boxes, labels, pair, scaled_pair
from stopwatch import describe_machine, medians, print_row, start_table
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from myna import losses

IMAGES, HALF = (8, 21, 512, 512), torch.bfloat16
ROWS = [
    Row("cross_entropy", labels, (64, 10)),
    Row("cross_entropy", labels, (4096, 1000)),
    Row("cross_entropy", labels, (65536, 1000)),
    Row("cross_entropy", labels, (8192, 50257)),
    Row("cross_entropy", labels, (8192, 50257), dtype=HALF),
    Row("cross_entropy", labels, (8192, 50257), {"label_smoothing": 0.1}, weighted=True, dtype=HALF),
    Row("cross_entropy", labels, (4096, 128256)),
    Row("cross_entropy", labels, (4096, 128256), dtype=HALF),
    Row("cross_entropy", labels, IMAGES),
    Row("dice_cross_entropy", labels, IMAGES),
    Row("dice_cross_entropy", labels, IMAGES, dtype=HALF),
    Row("binary_focal_loss", bits, (1_000_000, 80), {"alpha": 0.25}),
    Row("kl_loss", pair, (4096, 32000)),
    Row("gaussian_nll", scaled_pair, (16_000_000, 1)),
    Row("iou_loss", boxes, (1_000_000, 4), {"kind": "giou"}),
]


def liger(row: Row, device: str) -> Loss | None:
    if importlib.util.find_spec("liger_kernel") is None or len(row.shape) != 2:
        return None
    from liger_kernel.transformers import LigerCrossEntropyLoss, LigerKLDIVLoss

    if row.loss == "kl_loss":
        divergence = LigerKLDIVLoss(reduction="batchmean", log_target=True)
        return lambda input, target: divergence(input.log_softmax(1), target.log_softmax(1))
    return LigerCrossEntropyLoss(**row.keywords(device)) if row.loss == "cross_entropy" else None


def device_seconds(call: Callable[[], object], repeats: int = 10) -> float:
    """The time that a call's kernels and copies run, without the gaps between them."""
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        for _ in range(repeats):
            call()
        torch.cuda.synchronize()
    events = [event for event in trace.events() if event.device_type == DeviceType.CUDA]
    return sum(event.time_range.elapsed_us() for event in events) / repeats / 1e6


def entrants(row: Row, device: str) -> dict[str, dict[str, Callable[[], object]]]:
    """The steps to time: for each column, by the peer's name."""
    inputs, myna, peers = row.inputs(device), row.myna(device), row.peers(device)
    check_same_loss(row, inputs, myna, peers)
    torch.compiler.reset()
    columns = {
        "Eager": {name: step(peer, inputs) for name, peer in peers.items()},
        "Compiled": {name: step(torch.compile(peer, dynamic=False), inputs) for name, peer in peers.items()},
        "Liger": {},
        "Myna": {"": step(myna, inputs)},
        "Floor": {"": memory_floor(inputs)},
    }
    if (peer := liger(row, device)) is not None:
        copies = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in inputs]  # It overwrites.
        check_same_loss(row, copies, myna, {"Liger": peer})
        columns["Liger"][""] = step(peer, copies)
    return columns


def race(row: Row, device: str, seconds: float) -> list[str]:
    """One line of the table. Of several peers, a column shows the fastest."""
    columns = entrants(row, device)
    calls = {f"{column} {name}": call for column, peers in columns.items() for name, call in peers.items()}
    wall = medians(calls, seconds, torch.get_device_module(device).synchronize)
    cells, busy = [], {}
    for column, peers in columns.items():
        if not peers:
            cells.append("")
            continue
        time, name = min((wall[f"{column} {name}"], name) for name in peers)
        busy[column] = device_seconds(peers[name])
        cells.append(f"{time * 1e6:.0f}/{busy[column] * 1e6:.0f} {name if len(peers) > 1 else ''}".strip())
    return [row.name, *cells, f"{busy['Floor'] / busy['Myna']:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--seconds", type=float, default=1.0, help="time to spend on each row, for at least 5 rounds")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.rows, row.name)]
    if not rows:
        parser.error("no row matches. The rows are:\n" + "\n".join(row.name for row in ROWS))
    if not torch.cuda.is_available():
        parser.error("this needs a CUDA GPU, and torch finds none. For the CPU, run benchmarks/losses.py")

    backend = losses.backend(torch.zeros(1, device="cuda"))
    print(f"{torch.cuda.get_device_name()}, {describe_machine()}, torch {torch.__version__}, Myna on {backend}.")
    headings = "Work", "Eager", "Compiled", "Liger", "Myna", "Memory floor", "Floor / Myna, device"
    start_table("Forward plus backward, wall/device microseconds", *headings)
    for row in rows:
        print_row(*race(row, "cuda", options.seconds))
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
