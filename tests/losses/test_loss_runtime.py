"""The CPU kernels among threads, forks, signals, old processors and unwritable folders."""

import ctypes
import functools
import operator
import os
import platform
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from loss_problems import ONE_PER_FAMILY, make

import myna
from myna import losses
from myna.kernels import threads as kernel_threads
from myna.kernels.cpu import memory, ranking

LARGE = (40_001, 5)  # Several chunks, so that threads share the work.


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("MYNA_KERNELS", raising=False)


def python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def identical(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


def test_the_backend_can_be_forced(backend):
    assert losses.backend(torch.zeros(1, device=backend.device)) == backend.name
    assert losses.backend(torch.zeros(1, device=backend.device, dtype=torch.float64)) == "torch"


def test_default_backends():
    assert losses.backend(torch.zeros(1)) == "numba"
    assert losses.backend(torch.zeros(1, device="meta")) == "torch"


def test_an_unknown_backend_is_refused(monkeypatch):
    monkeypatch.setenv("MYNA_KERNELS", "fortran")
    with pytest.raises(ValueError, match=r"MYNA_KERNELS.*fortran"):
        losses.mse_loss(torch.zeros(1), torch.zeros(1))


@pytest.mark.parametrize("variant", ONE_PER_FAMILY)
@pytest.mark.parametrize("shape", [LARGE, (3, 5, 14_001), (700, 300)], ids=str)
def test_any_number_of_threads_gives_the_same_bits(variant, shape, set_threads):
    problem, results = make(variant, "cpu", shape), []
    for threads in (1, 2, 3):
        set_threads(threads)
        results.append(problem.run())
        assert torch.get_num_threads() == threads
    assert identical(results[0], results[1])
    assert identical(results[0], results[2])


def test_python_threads_do_not_disturb_each_other(set_threads):
    set_threads(2)
    problems = [make(variant, "cpu", LARGE, seed) for variant in ("cross_entropy", "bce") for seed in range(2)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda problem: problem.run(), problems))
    assert all(identical(result, problem.run()) for result, problem in zip(results, problems, strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_a_forked_worker_after_the_parent_has_used_threads(set_threads):
    set_threads(2)
    problem = make("cross_entropy", "cpu", LARGE)
    expected = problem.run()
    loader = torch.utils.data.DataLoader(
        [problem],
        batch_size=None,
        collate_fn=lambda item: item.run(),
        num_workers=1,
        multiprocessing_context="fork",
        timeout=120,
    )
    (got,) = loader
    assert identical(got, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_import_is_light_and_one_thread_means_one_thread():
    python("""
import os, sys, torch
torch.set_num_threads(1)
from myna import losses
heavy = {"numba", "triton", "torch._dynamo", "timm", "sklearn", "torchvision"} & set(sys.modules)
assert not heavy, heavy

def step(rows):
    losses.cross_entropy(torch.zeros(rows, 5, requires_grad=True), torch.zeros(rows, dtype=torch.long)).backward()
    return len(os.listdir("/proc/self/task"))

assert step(2) == step(40_001)
assert torch.get_num_threads() == 1
""")


def test_a_read_only_install(tmp_path):
    package = shutil.copytree(
        Path(myna.__file__).parent, tmp_path / "myna", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Permissions do not stop root, so a file stands wherever a cache folder would go.
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    nowhere = str(package / "__pycache__" / "home")
    code = """
import torch
from myna import losses
input = torch.tensor([3.0], requires_grad=True)
losses.mse_loss(input, torch.ones(1)).backward()
print(losses.backend(input), input.grad.item(), losses.__file__)
"""
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "MYNA_CACHE", "NUMBA_CACHE_DIR"], nowhere)
    assert python(code, PYTHONPATH=str(tmp_path), **folders).startswith(f"numba 4.0 {package}")


@pytest.mark.parametrize("shape", [(2101, 1001), (3, 7, 100_003), (700_001, 3)], ids=str)
@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss", "mse_loss"])
def test_large_gradients_are_right_and_their_own(name, shape):
    """They are written past the caches, into memory that is used again once they are freed."""
    torch.manual_seed(0)
    input = torch.randn(shape, requires_grad=True)
    labels = shape[:1] + shape[2:]
    targets = [torch.randn(shape) if name == "mse_loss" else torch.randint(shape[1], labels) for _ in range(3)]

    def gradient(library, target):
        return torch.autograd.grad(getattr(library, name)(input, target, reduction="sum"), input)[0]

    gradient(losses, targets[0])
    for target, ours in [(target, gradient(losses, target)) for target in targets[1:]]:
        torch.testing.assert_close(ours, gradient(torch.nn.functional, target))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_float16_on_a_processor_without_avx_or_f16c():
    """Every float16 is read, and each is written from just below, at and just above the tie with its neighbour."""
    code = """
import torch
from myna import losses

def same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)

every = torch.arange(-(2**15), 2**15).short().view(torch.float16)
same(losses.l1_loss(every, torch.zeros_like(every), reduction="none"), every.float().abs())
same(losses.l1_loss(every, torch.ones_like(every), reduction="none"), (every.float() - 1).abs())

ties = (every.float() + every.roll(1).float()) / 2
extremes = torch.tensor([65519.99, 65520, 1e5, 3e38, 1e-10, 1e-40])
wanted = torch.cat([every.float(), ties, ties.nextafter(0 * ties), ties.nextafter(2 * ties), extremes, -extremes])
input = torch.ones_like(wanted, dtype=torch.float16, requires_grad=True)
losses.l1_loss(input, torch.zeros_like(input), reduction="none").backward(wanted)
same(input.grad, wanted.half())
print(losses.backend(input))
"""
    assert python(code, NUMBA_CPU_NAME="x86-64-v2", NUMBA_CPU_FEATURES="") == "numba"


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_what_stops_the_lovasz_sort_is_raised(error, threads, set_threads, monkeypatch):
    def stop(*_):
        raise error

    set_threads(threads)
    monkeypatch.setattr(ranking, "_compiled", lambda: (stop, stop))
    with pytest.raises(error):
        losses.lovasz_loss(torch.zeros(LARGE), torch.zeros(LARGE[0], dtype=torch.long))


def ctrl_c_and_then(action):
    """Both from C, so that the signal is still waiting when the action starts, as after a long operator."""
    press = functools.partial(ctypes.pythonapi.PyErr_SetInterruptEx, int(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        list(map(operator.call, [press, action]))
        (lambda: None)()  # Python looks for signals here at the latest.
    finally:
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_just_before_a_thread_calls_back_is_raised(monkeypatch):
    monkeypatch.setattr(kernel_threads, "run", lambda function, *_: ctrl_c_and_then(functools.partial(function, 0)))
    with pytest.raises(KeyboardInterrupt):
        kernel_threads.run_python(lambda: None, 2)


def test_ctrl_c_while_a_large_gradient_is_freed_is_raised():
    gradients = [memory.allocate((1 << 21,), (1,), torch.float32)]
    address = gradients[0].data_ptr()
    with pytest.raises(KeyboardInterrupt):
        ctrl_c_and_then(gradients.clear)
    gradients = [memory.allocate((1 << 21,), (1,), torch.float32) for _ in range(2)]
    assert [gradient.data_ptr() for gradient in gradients].count(address) == 1
