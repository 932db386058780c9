"""Race myna.losses against torch, torchvision, MONAI, kornia and segmentation_models_pytorch (smp) on the CPU.

Prints Markdown. Install the peers with `pip install -e ".[bench]"`; torch.compile needs a C++ compiler.
"""

import argparse
import re
import statistics
from functools import partial

import torch
from loss_measures import first_calls, gradient_bytes, peak_extra_bytes, race, step
from loss_rows import ROWS, Loss, Row, labels
from stopwatch import describe_machine, medians, ms, print_row, start_table
from torch import nn

SECTIONS = ["speed", "tiny", "memory", "first-call", "training"]
FIRST_CALLS = {"cross_entropy", "kl_loss", "binary_focal_loss", "iou_loss", "dice_cross_entropy"}


def speed(rows: list[Row], seconds: float, compile: str) -> None:
    headings = "Work", "Myna", "Fastest eager peer", "Compiled peer", "Memory floor", "Speed-up", "Myna / floor"
    start_table("Forward plus backward, milliseconds", *headings)
    ratios = {}
    for row in rows:
        times = race(row, "cpu", seconds, compile)
        ratios[row.name] = times.speed_up
        peers = [f"{ms(peer[0])} {peer[1]}" if peer else "" for peer in (times.eager, times.compiled)]
        against = f"{times.speed_up:.1f}x", f"{times.myna / times.floor:.1f}"
        print_row(row.name, ms(times.myna), *peers, ms(times.floor), *against)
    least = min(ratios, key=ratios.__getitem__)
    print(
        f"\nSpeed-up over the faster peer: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x,", end=" "
    )
    print(f"least {ratios[least]:.2f}x ({least}).")


def tiny(rows: list[Row], seconds: float) -> None:
    start_table("Tiny inputs, microseconds", "Work", "Myna", "Fastest eager peer", "Difference")
    for row in rows:
        times = race(row, "cpu", seconds, "none")
        ours, theirs = times.myna * 1e6, times.eager[0] * 1e6
        print_row(row.name, f"{ours:.0f}", f"{theirs:.0f} {times.eager[1]}", f"{ours - theirs:+.0f}")


def memory(rows: list[Row]) -> None:
    start_table("Peak extra memory, MiB", "Work", "Gradient", "Myna", "Leanest eager peer", "Myna / gradient")
    for row in rows:
        inputs = row.inputs("cpu")
        gradient, ours = gradient_bytes(inputs), peak_extra_bytes(step(row.myna("cpu"), inputs))
        theirs, peer = min((peak_extra_bytes(step(loss, inputs)), name) for name, loss in row.peers("cpu").items())
        sizes = f"{gradient / 2**20:.1f}", f"{ours / 2**20:.1f}", f"{theirs / 2**20:.1f} {peer}"
        print_row(row.name, *sizes, f"{ours / gradient:.2f}")


def first_call(rows: list[Row]) -> None:
    start_table("First call in a new process, seconds", "Work", "Empty cache", "Warm cache")
    for row in rows:
        print_row(row.name, *(f"{seconds:.2f}" for seconds in first_calls(row)))


def training(seconds: float, compile: str) -> None:
    row = Row("dice_cross_entropy", labels, (8, 21, 256, 256))
    images, masks = torch.randn(8, 3, 256, 256), row.inputs("cpu")[1]
    layers = []
    for before, after, stride in [(3, 16, 2), (16, 32, 2), (32, 64, 1), (64, 64, 1)]:
        layers += [nn.Conv2d(before, after, 3, stride, 1), nn.GroupNorm(4, after), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Conv2d(64, 21, 1), nn.Upsample(scale_factor=4, mode="bilinear"))
    optimizer = torch.optim.AdamW(network.parameters())

    def train(loss: Loss) -> None:
        optimizer.zero_grad()
        loss(network(images), masks).backward()
        optimizer.step()

    peers = row.peers("cpu")
    if compile != "none":
        torch.compiler.reset()
        peers |= {f"{name}, compiled": torch.compile(peer, dynamic=False) for name, peer in peers.items()}
    times = medians({name: partial(train, loss) for name, loss in {"Myna": row.myna("cpu"), **peers}.items()}, seconds)
    start_table(f"One training step of a five-layer network with {row.name}", "Loss", "Milliseconds", "Against Myna")
    for name, time in times.items():
        print_row(name, ms(time), f"{time / times['Myna']:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--compile", choices=["fastest", "all", "none"], default="fastest", help="peers to compile")
    parser.add_argument("--seconds", type=float, default=1.0, help="time to spend on each row, for at least 5 rounds")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.rows, row.name)]
    if not rows:
        parser.error("no row matches. The rows are:\n" + "\n".join(row.name for row in ROWS))
    large, small = [row for row in rows if row.large], [row for row in rows if not row.large]

    print(f"{describe_machine()}, torch {torch.__version__} on {torch.get_num_threads()} threads.")
    if "speed" in options.sections and large:
        speed(large, options.seconds, options.compile)
    if "tiny" in options.sections and small:
        tiny(small, options.seconds)
    if "memory" in options.sections and large:
        memory(large)
    if "first-call" in options.sections:
        # Each row costs two processes, so one row stands for its loss, and by default one loss for its family.
        first_call(list({row.loss: row for row in rows[::-1] if options.rows or row.loss in FIRST_CALLS}.values()))
    if "training" in options.sections:
        training(options.seconds, options.compile)


if __name__ == "__main__":
    main()
