"""What only the Triton back end has: its tiles, long rows, guessed gradient and late errors.

These run on a GPU if there is one, and otherwise on Triton's interpreter.
"""

import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from loss_problems import ONE_PER_FAMILY, assert_gradient, make, uniform

from myna import losses

pytest.importorskip("triton")

from myna.kernels import Job, Operands, cuda
from myna.kernels.cuda import plan

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SOFTMAX = ["cross_entropy", "cross_entropy-smoothed", "focal-soft", "entropy", "kl", "js"]
REDUCED = [*SOFTMAX, "bce", "gaussian", "iou", "heteroscedastic", "nll"]


@pytest.fixture(autouse=True)
def on_triton(monkeypatch):
    monkeypatch.setenv("MYNA_KERNELS", "triton")


@pytest.fixture
def early(monkeypatch):
    """Makes every input large enough for a guessed gradient."""
    monkeypatch.setattr(cuda, "EARLY_GRADIENT_BYTES", 0)


@pytest.fixture
def few_programs(monkeypatch):
    """Makes programs loop over tiles, as they do on large inputs."""
    monkeypatch.setattr(plan, "MAX_PROGRAMS", 2)
    monkeypatch.setattr(plan, "SUM_PROGRAMS", {True: 2, False: 2})
    plan.plan_for.cache_clear()
    yield
    plan.plan_for.cache_clear()


def check_in_float64(problem):
    """Against the plain back end, for what the oracle does not take: ignored labels and extreme logits."""
    problem.assert_close(problem.run(), problem.to_oracle().run())


def identical(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


# One more row or class than a tile or a chunk holds, and each change of rule.
EDGES = {
    "rows": [(129, 3), (33, 21), (5, 132), (2, 1025)],
    "planes": [(2, 3, 257), (1, 33, 16)],
}


@pytest.mark.parametrize("variant", [*SOFTMAX, "heteroscedastic", "dice_ce", "jaccard", "tversky-multilabel"])
@pytest.mark.parametrize("edge", EDGES)
def test_sizes_around_the_tiles(variant, edge):
    for seed, shape in enumerate(EDGES[edge]):
        make(variant, DEVICE, shape, seed).check()


@pytest.mark.parametrize("variant", ["bce", "gaussian"])
@pytest.mark.parametrize("size", [1, 2047, 2048, 2049 + 256, 4096])
def test_sizes_around_a_block(variant, size):
    problem = make(variant, DEVICE, (size, 1))
    problem.check()
    problem.using(sample_weight=uniform(size).to(DEVICE), reduction="none").check()


@pytest.mark.parametrize("variant", [*ONE_PER_FAMILY, "nll", "dice-per_image", "dice-binary", "heteroscedastic"])
@pytest.mark.parametrize("planar", [True, False])
def test_programs_that_loop(variant, planar, few_programs):
    problem = make(variant, DEVICE, (2, 3, 1100 if variant in ("bce", "dice-binary") else 300))
    input = problem.batch["input"]
    problem.using(input=input if planar else input.mT.contiguous().mT).check()


@pytest.mark.parametrize("variant", SOFTMAX)
@pytest.mark.parametrize("classes", [32_784, 32_771])
def test_long_rows(variant, classes, few_programs):
    """An odd length gives each row its own head and tail, where the labels are put."""
    problem = make(variant, DEVICE, (3, classes))
    if "cross_entropy" in variant:
        problem = problem.using(target=torch.tensor([classes - 1, 0, 9000], device=DEVICE))
    if classes % 2:
        problem = problem.using(sample_weight=torch.tensor([0.5, 2, 1], device=DEVICE), reduction="none")
    problem.check()


@pytest.mark.parametrize("variant", SOFTMAX)
def test_long_rows_across_planes_in_half_precision(variant):
    make(variant, DEVICE, (1, 16_401, 2)).cast(torch.bfloat16).learning("input").check()


@pytest.mark.parametrize("variant", SOFTMAX)
def test_long_rows_with_masked_classes_nan_and_a_sure_answer(variant):
    problem = make(variant, DEVICE, (1, 32_771 if "cross_entropy" in variant else 4099)).learning("input")
    for name, tensor in problem.batch.items():
        if name == "input" or variant in ("kl", "js"):
            tensor[:, 5:3000] = -1e30 if variant == "cross_entropy-smoothed" else -math.inf
            tensor[:, 4000] = 35 + (name == "input")
        else:
            tensor.copy_(4000 if tensor.ndim == 1 else torch.arange(tensor.shape[1]) == 4000)
    check_in_float64(problem)
    problem.batch["input"][0, 77] = math.nan
    assert problem.loss(problem.batch["input"]).isnan()
    value, gradient = problem.using(sample_weight=torch.zeros(1, device=DEVICE)).run()
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize("variant", ["kl", "js"])
@pytest.mark.parametrize("classes", [300, 20_003])
@pytest.mark.parametrize("learned", [("input",), ("input", "target")], ids=["input", "both"])
def test_divergence_of_nearly_equal_logits(variant, classes, learned):
    problem = make(variant, DEVICE, (2, classes)).learning(*learned)
    input, noise = problem.batch.values()
    problem = problem.using(target=input + 3 + 1e-4 * noise)
    got, expected = problem.run(), problem.expected()
    problem.assert_close(got, expected)
    assert got[0].item() == pytest.approx(expected[0].item(), rel=1e-5, abs=0)


@pytest.mark.parametrize("variant", [*ONE_PER_FAMILY, "nll", "gaussian", "dice_ce-soft", "heteroscedastic"])
def test_strided_and_broadcast_inputs_on_planes(variant):
    problem = make(variant, DEVICE, (3, 3, 17))
    problem.map(lambda tensor: tensor[:1].expand_as(tensor)).check()
    problem.map(lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1)).check()
    problem.map(lambda tensor: tensor[..., 1:] if variant != "iou" else tensor[:, 1:]).check()


@pytest.mark.parametrize("shape", [(40, 3), (2, 26, 17)], ids=str)
def test_noise_is_drawn_as_on_the_plain_back_end(shape, monkeypatch):
    problem = make("heteroscedastic", DEVICE, shape).learning("input", "log_variance")
    problem = problem.using(log_variance=uniform(*shape).to(DEVICE))
    got = problem.using(generator=torch.Generator(DEVICE).manual_seed(1)).run()
    monkeypatch.setenv("MYNA_KERNELS", "torch")
    problem.assert_close(
        got, problem.to_oracle().to(DEVICE).using(generator=torch.Generator(DEVICE).manual_seed(1)).run()
    )


def test_ignore_index_may_be_none():
    problem = make("cross_entropy", DEVICE)
    problem.assert_close(problem.using(ignore_index=None).run(), problem.expected())


def step(problem, upstream):
    leaves = problem.leaves
    value = problem.loss(*leaves)
    results = value.detach(), *torch.autograd.grad(value, leaves, torch.full_like(value, upstream))
    value.item()  # Lets the guess arrive.
    return results


@pytest.mark.parametrize("variant", REDUCED)
@pytest.mark.parametrize("masking", ["nothing", "ignored", "weights"])
def test_the_guess_never_changes_the_result(variant, masking, early):
    problem = make(variant, DEVICE, (5, 3))
    if masking == "weights":
        problem = problem.using(sample_weight=uniform(5).to(DEVICE))
    elif masking == "ignored" and variant in ("bce", "cross_entropy", "nll"):
        problem.batch["target"][1] = -100
    elif masking == "ignored":
        problem = problem.using(reduction="sum")
    _, missed, guessed = (step(problem, upstream) for upstream in (2, 0.3, 0.3))
    assert identical(missed, guessed)
    problem.assert_close(guessed, step(problem.to_oracle(), 0.3))


@pytest.mark.parametrize("variant", ["cross_entropy", "bce", "kl"])
def test_a_right_guess_leaves_backward_nothing_to_do(variant, early):
    problem = make(variant, DEVICE).learning("input")
    expected = step(problem, 0.7)[1]
    (input,) = problem.leaves
    value = problem.loss(input) * 0.7
    input.data.fill_(math.nan)  # Unseen by autograd. A kernel that read the input again would show it.
    first, second = (torch.autograd.grad(value, input, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, expected)
    assert second.isnan().all()


def test_targets_that_start_and_stop_being_ignored(early):
    whole = make("bce", DEVICE)
    holed = whole.using(target=whole.batch["target"].index_fill(0, torch.tensor([2], device=DEVICE), -100))
    for problem in (whole, whole, holed, holed, whole, whole):
        check_in_float64(problem)


@pytest.mark.parametrize(
    ("formula", "classes", "target", "message"),
    [
        ("cross_entropy", 3, torch.tensor([0, 7]), "7, but must be a class from 0 to 2"),
        ("cross_entropy", 32_769, torch.tensor([-(2**40), 0]), f"{-(2**40)}, but must be a class from 0 to 32768"),
        ("binary_cross_entropy", 3, torch.tensor([[0, 1.5, 0]] * 2), "1.5, but must be a number from 0 to 1"),
        ("binary_cross_entropy", 2048, torch.eye(2, 2048).long() * -3, "-3, but must be a number from 0 to 1"),
    ],
)
def test_a_bad_target_gives_nan_now_and_an_error_later(formula, classes, target, message):
    job = Job(formula, (float(formula == "cross_entropy"), 0.0, 0.0), "mean", 1, -100)
    operands = Operands(torch.zeros(2, classes, device=DEVICE), target.to(DEVICE))
    # On a CPU, `forward` would find the error at once.
    assert cuda._forward(job, operands, (False, False, False))[0].isnan()
    innocent = make("mse", DEVICE)
    with pytest.raises(losses.LabelError, match=f"earlier call, target holds {message}"):
        innocent.run()
    innocent.check()


@pytest.mark.parametrize(("variant", "classes"), [("dice", 1025), ("heteroscedastic", 4097)])
def test_more_classes_than_a_tile_holds(variant, classes):
    make(variant, DEVICE, (2, classes)).check()


def test_python_threads_do_not_disturb_each_other(early):
    problems = [make(variant, DEVICE, seed=seed) for variant in ("cross_entropy", "bce") for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(step, problems, range(1, 9)))
    assert all(identical(got, step(problems[i], i + 1)) for i, got in enumerate(results))


def test_an_upstream_gradient_of_infinity_does_not_stick(early):
    problem = make("cross_entropy", DEVICE)
    assert step(problem, math.nan)[1].isnan().all()
    assert not step(problem, math.inf)[1].isfinite().any()
    assert_gradient(step(problem, 1)[1], step(problem.to_oracle(), 1)[1])


def python(*arguments, **environment):
    inherited = {key: value for key, value in os.environ.items() if key not in ("TRITON_INTERPRET", "MYNA_KERNELS")}
    return subprocess.run([sys.executable, *arguments], env=inherited | environment, capture_output=True, text=True)


def test_forcing_triton_on_a_cpu_says_what_it_needs():
    code = "import torch; from myna import losses; losses.mse_loss(torch.ones(1), torch.ones(1))"
    result = python("-c", code, MYNA_KERNELS="triton")
    assert "RuntimeError: MYNA_KERNELS is 'triton', but Triton cannot run on cpu" in result.stderr
    assert "TRITON_INTERPRET=1" in result.stderr


def test_the_benchmark_runs_or_refuses():
    result = python(Path(__file__).parents[2] / "benchmarks" / "gpu.py", "--rows", "entropy 64.10$", "--seconds", "0")
    if DEVICE == "cuda":
        assert result.returncode == 0, result.stderr
        assert "| cross_entropy 64" in result.stdout
    else:
        assert result.returncode == 2
        assert "needs a CUDA GPU" in result.stderr
