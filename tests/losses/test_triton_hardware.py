"""What only a real GPU can show."""

import json
import math

import pytest
import torch
from loss_problems import ONE_PER_FAMILY, VARIANTS, assert_gradient, make

from myna import losses

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

FUSED = [name for name in VARIANTS if not name.startswith(("lovasz", "pointwise"))]
LARGE = (32, 4, 256, 256)  # 32 MiB, from where forward writes the gradient.


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("MYNA_KERNELS", raising=False)
    assert losses.backend(torch.zeros(1, device="cuda")) == "triton"


def forward_and_backward(problem, leaves, upstream=None):
    value = problem.loss(*leaves)
    return value.detach(), *torch.autograd.grad(value, leaves, upstream)


def identical(first, second):
    return all(torch.equal(a.cpu(), b.cpu()) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("variant", ONE_PER_FAMILY)
def test_large_inputs_repeat_bit_for_bit(variant):
    problem = make(variant, "cuda", LARGE)
    problem.check()
    assert identical(problem.run(), problem.run())


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        (losses.cross_entropy, (2**15 + 1, 2**16 + 1)),
        (losses.cross_entropy, (2**21 + 1, 1024)),
        (losses.cross_entropy, (129, 16, 2**20)),
        (losses.dice_cross_entropy, (129, 16, 2**20)),
        (losses.nll_loss, (2**21 + 1, 1024)),
        (losses.kl_loss, (2**16 + 1, 2**15)),
        (losses.binary_focal_loss, (2**21 + 1, 1025)),
        (losses.iou_loss, (2**19 + 1, 1024, 4)),
    ],
)
def test_over_two_to_the_31_elements(loss, shape):
    """One sample, repeated: the loss is that sample's, and the last copy's gradient its share."""
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 7 * math.prod(shape):
        pytest.skip("needs 15 GiB of free GPU memory")
    generator = torch.Generator("cuda").manual_seed(0)
    one, target = torch.rand(2, 1, *shape[1:], device="cuda", generator=generator).bfloat16()
    if loss in (losses.cross_entropy, losses.dice_cross_entropy, losses.nll_loss):
        target = target.argmax(1)
    input = one.expand(shape).contiguous().requires_grad_()
    value = loss(input, target.expand(shape[0], *target.shape[1:]).contiguous())
    (value * shape[0]).backward()
    exact = one.double().requires_grad_()
    expected = loss(exact, target)
    expected.backward()
    assert value.item() == pytest.approx(expected.item(), rel=1e-4)
    assert_gradient(input.grad[-1:], exact.grad)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize(
    ("variant", "shape"), [(name, (5, 3, 20)) for name in FUSED] + [(name, LARGE) for name in ONE_PER_FAMILY], ids=str
)
def test_nothing_waits_for_the_device(variant, shape):
    problem = make(variant, "cuda", shape)
    expected = forward_and_backward(problem, problem.leaves)
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = forward_and_backward(problem, problem.leaves)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    problem.assert_close(got, expected)


@pytest.mark.parametrize("variant", ONE_PER_FAMILY)
@pytest.mark.parametrize("shape", [(5, 3, 20), LARGE], ids=str)
def test_a_cuda_graph_replays_on_new_data(variant, shape):
    problem, fresh = make(variant, "cuda", shape), make(variant, "cuda", shape, seed=1)
    upstream, graph = torch.ones((), device="cuda"), torch.cuda.CUDAGraph()
    forward_and_backward(problem, problem.leaves, upstream)
    with torch.cuda.graph(graph):
        got = forward_and_backward(problem, problem.leaves, upstream)
    for name, tensor in problem.batch.items():
        tensor.copy_(fresh.batch[name])
    for scale in (1, 3):
        upstream.fill_(scale)
        graph.replay()
        problem.assert_close(got, forward_and_backward(fresh, fresh.leaves, upstream))


@pytest.mark.parametrize("variant", ONE_PER_FAMILY)
def test_another_stream(variant):
    problem, stream = make(variant, "cuda"), torch.cuda.Stream()
    expected, late = problem.run(), problem.map(torch.zeros_like)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)  # A kernel on any other stream would run first, and read zeros.
        for name, tensor in late.batch.items():
            tensor.copy_(problem.batch[name])
        got = late.run()
    stream.synchronize()
    assert identical(got, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("variant", ONE_PER_FAMILY)
def test_a_second_gpu(variant):
    for device in ("cuda:0", "cuda:1", "cuda:0", "cuda:1"):
        make(variant, device).check()
    assert torch.cuda.current_device() == 0


def test_a_bad_label_spares_the_device():
    problem = make("cross_entropy", "cuda")
    assert problem.using(target=problem.batch["target"] + 10**9).learning().loss().isnan()
    with pytest.raises(losses.LabelError, match=r"earlier call, target holds 100000000\d"):
        problem.run()
    problem.check()


def test_training_a_classifier(data, tmp_path, myna_command):
    run = tmp_path / "run"
    status, _, err = myna_command(
        "train", data, "--out", run, "--backbone", "none", "--size", 8, "--epochs", 15, "--device", "cuda"
    )
    assert status == 0, err
    assert json.loads(myna_command("evaluate", run, data, "--json").out)["accuracy"] == 1
