"""Compiles the Triton kernels for a card that need not be there, and prints what it finds as JSON.

It is a program of its own because a process that has Triton's interpreter on cannot compile. The losses are called as
usual, through Triton's own dispatch; only the driver is a stand-in, which records launches and runs nothing.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from loss_problems import VARIANTS, make, uniform
from triton.backends.compiler import GPUTarget

from myna import losses
from myna.kernels import backends, cuda
from myna.kernels.cuda.launch import launch

launches = []


class Driver:
    utils = SimpleNamespace(
        load_binary=lambda name, cubin, shared, device: (None, cubin, 0, 0, 1024),
        get_device_properties=lambda device: {"max_shared_mem": 48 << 10},  # What every card has.
    )

    def __init__(self, capability):
        self.target, self.last = GPUTarget("cuda", capability, 32), None

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def launcher_cls(self, source, metadata):
        def record(x, y, z, stream, cubin, packed, metadata, enter, exit, *arguments):
            self.last = (x, y, z), cubin, [id(argument) for argument in arguments]

        return record


def launch_both_ways(kernel, programs, *arguments):
    """Myna's shortcut must hand the driver what Triton's dispatch does."""
    driver = triton.runtime.driver.active
    launch(kernel, programs, *arguments)
    ours = driver.last
    launches.append(kernel.function[(programs,)](*arguments, *kernel.constants, **dict(kernel.options)))
    assert ours == driver.last, kernel


def binaries_of(call, early):
    launches.clear()
    cuda.EARLY_GRADIENT_BYTES = 0 if early else 1 << 62
    call()
    return list(launches)


def figures(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    ptx = binary.asm["ptx"]
    loads = re.findall(r"\bld\.global\S*?(?:\.v(\d))?\.b(\d+)\s", ptx)
    return {
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
        "barriers": ptx.count("bar.sync"),
        "loads": [int(count or 1) * int(bits) for count, bits in loads],
        "atomics": len(re.findall(r"\b(?:atom|red)\.", ptx)),
    }


def logits(*shape):
    return torch.zeros(shape, dtype=torch.bfloat16, requires_grad=True)


def labelled(loss, rows, classes, *pixels, weighted=False, **options):
    target = torch.zeros(rows, *pixels, dtype=torch.int64)
    return lambda: loss(logits(rows, classes, *pixels), target, torch.ones(classes) if weighted else None, **options)


TUNED = {
    "1,000 classes, smoothed": labelled(losses.cross_entropy, 64, 1000, weighted=True, label_smoothing=0.1),
    "50,257 classes": labelled(losses.cross_entropy, 16, 50257),
    "50,257 classes, smoothed": labelled(losses.cross_entropy, 16, 50257, weighted=True, label_smoothing=0.1),
    "21 planes": labelled(losses.cross_entropy, 2, 21, 32, 32),
    "21 planes, weighted": labelled(losses.cross_entropy, 2, 21, 32, 32, weighted=True),
    "21 classes": labelled(losses.cross_entropy, 2048, 21),
    "Dice": labelled(losses.dice_cross_entropy, 2, 21, 32, 32),
    "binary focal": lambda: losses.binary_focal_loss(logits(5001), logits(5001).detach(), alpha=0.25),
    "Gaussian": lambda: losses.gaussian_nll(logits(5001), logits(5001).detach(), logits(5001)),
    "KL": lambda: losses.kl_loss(logits(16, 32000), logits(16, 32000).detach()),
}


def tuned():
    """The figures of the kernels whose tiles were tuned."""
    found = {name: binaries_of(lambda loss=loss: loss().backward(), early=True) for name, loss in TUNED.items()}
    return {name: {binary.name: figures(binary) for binary in binaries} for name, binaries in found.items()}


def with_gaps(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


# Triton compiles integers of 1 in as constants, and multiples of 16 with a hint, which the interpreter never does.
SITUATIONS = [
    lambda variant: (make(variant, "cpu", (2, 3, 16)).cast(torch.float16), True),
    lambda variant: (make(variant, "cpu", (1, 2)).using(reduction="none"), False),
    lambda variant: (make(variant, "cpu", (3, 2, 5)).map(with_gaps).using(sample_weight=uniform(3) > 1), False),
]
LONG = ["cross_entropy-smoothed", "cross_entropy-soft", "focal", "entropy", "kl", "js"]


def everything(turn):
    """The kernels that each variant launches. Variants take the situations in turn, starting with this one."""
    names = [name for name in VARIANTS if not name.startswith(("lovasz", "pointwise"))]
    calls = {name: SITUATIONS[(turn + i) % len(SITUATIONS)](name) for i, name in enumerate(names)}
    for i, name in enumerate(LONG):
        problem = make(name, "cpu", (1, 32784) if (turn + i) % 2 else (2, 32771, 2))
        calls[f"{name}, long"] = problem.using(reduction="none") if (turn + i) % 3 == 0 else problem, True
    found = {name: binaries_of(problem.run, early) for name, (problem, early) in calls.items()}
    return {name: {binary.name: figures(binary) for binary in binaries} for name, binaries in found.items()}


def schedules():
    """How many binaries a loss needs while a setting moves, or its tensor does."""
    found = {}
    for variant, setting in [
        ("cross_entropy", "label_smoothing"),
        ("binary_focal", "gamma"),
        ("kl", "temperature"),
        ("mse", "normalizer"),
    ]:
        problem = make(variant, "cpu", (4, 2))
        steps = [problem.using(**{setting: value}).run for value in (0.3, 0.7, 0.9)]
        found[setting] = len({binary.hash for step in steps for binary in sweeps(binaries_of(step, early=True))})
    memory = torch.zeros(40)
    steps = [lambda start=start: losses.mse_loss(memory[start : start + 32], memory[:32]) for start in (0, 1, 4, 5)]
    found["alignment"] = len({binary.hash for step in steps for binary in binaries_of(step, early=False)})
    return found


def sweeps(binaries):
    return [binary for binary in binaries if binary.name != "count_ahead"]


if __name__ == "__main__":
    capability, task = int(sys.argv[1]), sys.argv[2]
    triton.runtime.driver.set_active(Driver(capability))
    backends.backend, cuda.launch = lambda tensor: "triton", launch_both_ways
    tasks = {"tuned": tuned, "schedules": schedules, "everything": lambda: everything(capability // 10)}
    print(json.dumps(tasks[task]()))
