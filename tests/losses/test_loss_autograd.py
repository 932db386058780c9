"""The losses under the rest of PyTorch: higher derivatives, torch.func, torch.compile and mixed precision."""

import pytest
import torch
from loss_problems import ONE_PER_FAMILY, ONE_PER_LOSS, VARIANTS, assert_gradient, make, uniform
from torch import func

from myna import losses

# Torch loads its forward-mode rules, and parts of its compiler, through its own deprecated TorchScript.
pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.script(_method)?` is")

SMALL = (2, 3, 2)
DETACHED = {"gaussian-beta", "iou-ciou"}  # Their gradient leaves out a factor on purpose.


def masked(variant, device):
    problem = make(variant, device, SMALL)
    weights = uniform(*problem.element_shape)
    weights.view(-1)[1] = 0
    return problem.using(sample_weight=weights.to(device))


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name not in DETACHED])
def test_finite_differences(variant):
    problem = masked(variant, "cpu").to_oracle()
    if variant == "poisson":
        problem.batch["target"] += 1  # A step down from a count of 0 would be refused.
    assert torch.autograd.gradcheck(problem.loss, problem.leaves, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(problem.loss, problem.leaves)


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradient_penalty(variant, backend):
    def penalised(loss):
        def total(*leaves):
            value = loss(*leaves)
            gradients = torch.autograd.grad(value**2, leaves, create_graph=True)
            return value + sum(gradient.square().sum() for gradient in gradients)

        return total

    problem = masked(variant, backend.device)
    exact = problem.to_oracle()
    problem.assert_close(problem.run(penalised(problem.loss)), exact.run(penalised(exact.oracle)))


@pytest.mark.parametrize("function", [losses.binary_cross_entropy_with_logits, losses.cross_entropy])
def test_curvature_at_logits_of_zero(function, backend):
    input, target = torch.zeros(1, 2, device=backend.device), torch.tensor([[1.0, 0.0]], device=backend.device)
    hessian = torch.autograd.functional.hessian(lambda x: function(x, target, reduction="sum"), input)
    torch.testing.assert_close(hessian.reshape(2, 2).diag().tolist(), [0.25, 0.25])


@pytest.mark.parametrize("variant", ONE_PER_LOSS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_retain_graph(variant, reduction, backend):
    problem = make(variant, backend.device).learning("input").using(reduction=reduction)
    (input,), (exact,) = problem.leaves, problem.to_oracle().leaves
    value = problem.loss(input).sum()
    for scale in (1, 3, 1, -0.5):
        (value * scale).backward(retain_graph=True)
    assert_gradient(input.grad, 4.5 * torch.autograd.grad(problem.to_oracle().oracle(exact).sum(), exact)[0])


TRANSFORMS = {
    "grad": lambda f, x: func.grad(f)(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (uniform(*x.shape).to(x) ** 4,))[1],
    "jacfwd": lambda f, x: func.jacfwd(f, randomness="same")(x),
    "hessian": lambda f, x: func.jacfwd(func.jacrev(f), randomness="same")(x),
}


@pytest.mark.parametrize("variant", ONE_PER_LOSS)
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_function_transforms(variant, transform, backend):
    problem = make(variant, backend.device, SMALL).learning("input")
    exact = problem.to_oracle()
    expected = transform(exact.oracle, exact.batch["input"])
    got = transform(problem.loss, problem.batch["input"])
    if expected.ndim:
        assert_gradient(got, expected)
    else:  # The terms of a directional derivative cancel.
        assert got.item() == pytest.approx(expected.item(), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("variant", ONE_PER_LOSS)
def test_vmap_gives_each_problem_its_own_gradient(variant, backend):
    problems = [make(variant, backend.device, SMALL, seed).learning("input") for seed in range(3)]
    first = problems[0]

    def loss(input, batch):
        return first.using(**batch).loss(input)

    stacked = {key: torch.stack([problem.batch[key] for problem in problems]) for key in first.batch}
    values = func.vmap(loss, randomness="same")(stacked["input"], stacked)
    gradients = func.vmap(func.grad(loss), randomness="same")(stacked["input"], stacked)
    for problem, value, gradient in zip(problems, values, gradients, strict=True):
        exact = problem.to_oracle()
        problem.assert_close([value, gradient], func.grad_and_value(exact.oracle)(exact.batch["input"])[::-1])


@pytest.mark.parametrize("variant", ONE_PER_LOSS)
def test_compiles_to_one_graph(variant, backend):
    torch.compiler.reset()
    problem = masked(variant, backend.device)
    problem.assert_close(
        problem.run(torch.compile(problem.loss, fullgraph=True, backend="aot_eager")), problem.expected()
    )


def test_compiled_code_takes_new_shapes(backend):
    torch.compiler.reset()
    compiled = torch.compile(losses.cross_entropy, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in [(4, 3, 5), (6, 7, 2)]:
        problem = make("cross_entropy", backend.device, shape)
        problem.assert_close(problem.run(lambda x, p=problem: compiled(x, p.batch["target"])), problem.expected())


def test_inductor():
    torch.compiler.reset()
    problem = make("cross_entropy", "cpu")
    problem = problem.using(input=problem.batch["input"].contiguous(memory_format=torch.channels_last))
    problem.assert_close(problem.run(torch.compile(problem.loss, fullgraph=True)), problem.expected())


@pytest.mark.parametrize("variant", VARIANTS)
def test_autocast_does_not_round_the_loss(variant, backend):
    problem = make(variant, backend.device)
    with torch.autocast(backend.device, torch.bfloat16):
        problem.check()


@pytest.mark.parametrize("variant", ONE_PER_FAMILY)
def test_grad_scaler_rescues_float16_gradients(variant, backend):
    problem = make(variant, backend.device).cast(torch.float16).learning("input")
    shrink = 2.0**-20  # Unscaled, these gradients would round to 0 in float16.
    parameter = torch.nn.Parameter(problem.batch["input"].float())
    scaler = torch.amp.GradScaler(backend.device, init_scale=2.0**24)
    scaler.scale(problem.loss(parameter.half()) * shrink).backward()
    scaler.unscale_(torch.optim.SGD([parameter]))
    exact = problem.to_oracle()
    assert_gradient(parameter.grad, func.grad(exact.oracle)(exact.batch["input"]) * shrink, rtol=1e-3)


def test_the_scale_is_applied_before_rounding_to_float16(backend):
    input = torch.tensor([[20.0, 0.0]], dtype=torch.float16, device=backend.device, requires_grad=True)
    (losses.cross_entropy(input, torch.tensor([0], device=backend.device)) * 2.0**24).backward()
    assert_gradient(input.grad, torch.tensor([[-1.0, 1.0]]) * torch.tensor(-20.0).sigmoid() * 2.0**24)


def test_inference_mode(backend):
    with torch.inference_mode():
        for variant in ONE_PER_FAMILY:
            problem = make(variant, backend.device).learning()
            problem.assert_close([problem.loss()], [problem.to_oracle().oracle()])


def test_training_follows_the_same_path_as_with_torch(backend):
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(96, 8, generator=generator).to(backend.device)
    labels = features[:, :4].argmax(1)

    def history(loss):
        weight = features.new_zeros(8, 4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.5, momentum=0.9)
        values = []
        for _ in range(80):
            optimizer.zero_grad()
            value = loss(features @ weight, labels)
            value.backward()
            optimizer.step()
            values.append(value.item())
        return values

    ours = history(losses.cross_entropy)
    assert ours == pytest.approx(history(torch.nn.functional.cross_entropy), rel=1e-4)
    assert ours[-1] < ours[0] / 10
