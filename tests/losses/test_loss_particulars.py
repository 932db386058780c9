"""What holds for one loss or one family only, and the modules."""

import math

import numpy as np
import pytest
import torch
from loss_problems import VARIANTS, assert_gradient, cauchy_loss, make, uniform

from myna import losses

MODULES = {
    "cross_entropy": losses.CrossEntropyLoss,
    "nll_loss": losses.NLLLoss,
    "focal_loss": losses.FocalLoss,
    "entropy_loss": losses.EntropyLoss,
    "kl_loss": losses.KLLoss,
    "js_loss": losses.JSLoss,
    "heteroscedastic_cross_entropy": losses.HeteroscedasticCrossEntropyLoss,
    "binary_cross_entropy_with_logits": losses.BCEWithLogitsLoss,
    "binary_focal_loss": losses.BinaryFocalLoss,
    "mse_loss": losses.MSELoss,
    "l1_loss": losses.L1Loss,
    "huber_loss": losses.HuberLoss,
    "gaussian_nll": losses.GaussianNLLLoss,
    "laplace_nll": losses.LaplaceNLLLoss,
    "poisson_nll": losses.PoissonNLLLoss,
    "iou_loss": losses.IoULoss,
    "dice_loss": losses.DiceLoss,
    "jaccard_loss": losses.JaccardLoss,
    "tversky_loss": losses.TverskyLoss,
    "lovasz_loss": losses.LovaszLoss,
    "dice_cross_entropy": losses.DiceCrossEntropyLoss,
}


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "pointwise"])
def test_modules_hold_their_options(variant):
    problem = make(variant, "cpu").using(reduction="sum")
    module = MODULES[problem.function](**problem.options).double()
    assert set(module.state_dict()) == {key for key, value in problem.options.items() if torch.is_tensor(value)}
    exact = problem.using(sample_weight=uniform(5)).to_oracle().learning()
    exact.assert_close([module(*exact.batch.values(), sample_weight=uniform(5).double())], [exact.oracle()])


def test_modules_take_a_normalizer_at_the_call():
    assert losses.MSELoss()(torch.full((2,), 3.0), torch.zeros(2), normalizer=9) == 2


def test_uncertainty_weighting_learns_the_size_of_each_term():
    weighting = losses.UncertaintyWeighting(["depth", "labels"])
    terms = {"labels": torch.tensor(0.25), "depth": torch.tensor(4.0)}
    assert weighting(terms) == weighting(list(terms.values())) == losses.UncertaintyWeighting(2)(list(terms.values()))
    assert weighting(terms) == 4.25
    optimizer = torch.optim.SGD(weighting.parameters(), lr=0.5)
    for _ in range(50):
        optimizer.zero_grad()
        weighting(terms).backward()
        optimizer.step()
    assert weighting.log_variance.exp().tolist() == pytest.approx([4, 0.25], rel=1e-4)


@pytest.mark.parametrize("terms", [[torch.ones(())], {"depth": torch.ones(()), "edges": torch.ones(())}])
def test_uncertainty_weighting_wants_its_own_terms(terms):
    with pytest.raises(ValueError):
        losses.UncertaintyWeighting(["depth", "labels"])(terms)


def test_focal_loss_with_gamma_zero_is_cross_entropy(backend):
    problem = make("focal-weighted", backend.device).using(gamma=0)
    peer = make("cross_entropy", backend.device).using(weight=problem.options["weight"])
    problem.assert_close(problem.run(), peer.expected())


@pytest.mark.parametrize("function", [losses.kl_loss, losses.js_loss])
def test_divergences_are_never_negative(function, backend):
    input, noise = make("kl", backend.device, (200, 9)).batch.values()
    for target in (input, input + 3, input + noise * 1e-7, input + noise * 1e-5):
        values = function(input, target, reduction="none")
        assert 0 <= values.min() <= values.max() < 1e-6


def test_kl_is_infinite_where_the_input_rules_out_the_target(backend):
    input = torch.tensor([[0.0, -math.inf]], device=backend.device)
    assert losses.kl_loss(input, torch.zeros_like(input)) == math.inf
    assert losses.js_loss(input, input.flip(1)).item() == pytest.approx(math.log(2))


@pytest.mark.parametrize(("variant", "name"), [("gaussian", "log_variance"), ("laplace", "log_scale")])
@pytest.mark.parametrize("shape", [(), (3,), (5, 1, 1, 1)], ids=str)
def test_scales_broadcast_as_in_torch(variant, name, shape, backend):
    make(variant, backend.device).using(**{name: uniform(*shape).to(backend.device)}).check()


def test_regression_targets_are_never_ignored(backend):
    assert losses.l1_loss(torch.zeros(1, device=backend.device), torch.tensor([-100], device=backend.device)) == 100


def test_pointwise_ignores_integer_targets_by_default():
    assert cauchy_loss.__name__ == "cauchy_loss"
    input, target, spread = torch.tensor([1.0, -99.0]), torch.tensor([1, -100]), torch.ones(2)
    assert cauchy_loss(input, target, spread) == 0
    assert cauchy_loss(input, target.float(), spread).item() == pytest.approx(math.log(2) / 2)
    assert cauchy_loss(input, target.float(), spread, ignore_index=1).item() == pytest.approx(math.log(2))


def test_pointwise_masks_a_formula_that_is_undefined_at_zero():
    ratio = losses.pointwise(lambda input, target: (input / target).log())
    input = torch.tensor([2.0, 0.0], requires_grad=True)
    ratio(input, torch.tensor([1.0, 0.0]), sample_weight=torch.tensor([1.0, 0.0])).backward()
    assert input.grad.tolist() == [0.5, 0]


BOXES = ["iou", "iou-giou", "iou-diou", "iou-ciou"]


@pytest.mark.parametrize("variant", BOXES)
@pytest.mark.parametrize("scale", [1e-12, 1e-4, 1e12])
def test_box_losses_do_not_depend_on_scale(variant, scale, backend):
    make(variant, backend.device).map(lambda boxes: boxes * scale).check()


def test_swapped_corners_are_sorted(backend):
    make("iou-ciou", backend.device).map(lambda boxes: boxes[..., [2, 1, 0, 3]]).check()


@pytest.mark.parametrize("variant", BOXES)
def test_empty_boxes_stay_finite(variant, backend):
    boxes = torch.tensor(
        [[0.0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 2], [0, 0, 2, 0], [0, 0, 2, 2]], device=backend.device
    )
    pairs = {"input": boxes.repeat(5, 1), "target": boxes.repeat_interleave(5, 0)}
    assert all(result.isfinite().all() for result in make(variant, backend.device).using(**pairs).run())


@pytest.mark.parametrize("variant", ["dice", "dice_ce", "dice-binary", "lovasz"])
def test_masks_may_keep_their_channel_axis(variant, backend):
    problem = make(variant, backend.device)
    problem.assert_close(problem.using(target=problem.batch["target"][:, None]).run(), problem.expected())


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool], ids=str)
def test_one_hot_masks_equal_indices(dtype, backend):
    problem = make("dice", backend.device)
    one_hot = torch.nn.functional.one_hot(problem.batch["target"], 3).movedim(-1, 1).to(dtype)
    problem.assert_close(problem.using(target=one_hot).run(), problem.expected())


def test_a_class_absent_from_both_sides_costs_nothing_without_smoothing(backend):
    input = torch.tensor([[0.0, -math.inf]], device=backend.device, requires_grad=True)
    value = losses.dice_loss(input, torch.tensor([0], device=backend.device), smooth=0.0)
    value.backward()
    assert value == 0
    assert input.grad.tolist() == [[0, 0]]


def noisy(input, target, log_variance, seed=0, samples=20_000):
    generator = torch.Generator(input.device).manual_seed(seed)
    options = {"samples": samples, "generator": generator, "reduction": "none"}
    return losses.heteroscedastic_cross_entropy(input, target, log_variance, **options)


@pytest.mark.parametrize("shape", [(2, 2), (2, 1), (2,)], ids=str)
def test_heteroscedastic_cross_entropy_against_quadrature(shape, backend):
    if backend.interpreted:
        pytest.skip("too many draws for the interpreter, which is compared with the plain back end draw for draw")
    input = torch.tensor([[1.5, 0.0], [2.0, -0.5]], device=backend.device, requires_grad=True)
    log_variance = uniform(*shape).to(backend.device).requires_grad_()
    got = noisy(input, torch.tensor([0, 1], device=backend.device), log_variance)

    # With two classes, only the margin matters, and it is Gaussian with the two variances added.
    nodes, weights = (input.new_tensor(array) for array in np.polynomial.hermite_e.hermegauss(40))
    margin = (input[:, 0] - input[:, 1]) * input.new_tensor([1, -1])
    spread = log_variance.reshape(2, -1).expand(2, 2).exp().sum(1).sqrt()
    expected = -((margin[:, None] + spread[:, None] * nodes).sigmoid() @ weights / weights.sum()).log()

    # The tolerances are about four standard errors.
    torch.testing.assert_close(got, expected, rtol=0.03, atol=0)
    leaves = input, log_variance
    for ours, right in zip(*(torch.autograd.grad(v.sum(), leaves) for v in (got, expected)), strict=True):
        assert_gradient(ours, right, rtol=0.08)


def test_heteroscedastic_cross_entropy_repeats_with_a_generator(backend):
    input, target = make("cross_entropy", backend.device).batch.values()
    first, again, other = (noisy(input, target, torch.zeros_like(input), seed, samples=5) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def gradient_of(loss, input):
    input = input.clone().requires_grad_()
    return torch.autograd.grad(loss(input), input)[0]


def test_one_hot_masks_are_ignored_and_checked_like_indices(backend):
    input, labels = torch.randn(4, 3, device=backend.device), torch.tensor([0, 1, 2, 1], device=backend.device)
    one_hot = torch.nn.functional.one_hot(labels)
    with pytest.raises(losses.LabelError, match="255"):
        losses.dice_loss(input.cpu(), 255 * one_hot.cpu())
    one_hot[3] = -100
    torch.testing.assert_close(losses.dice_loss(input, one_hot), losses.dice_loss(input[:3], labels[:3]))


@pytest.mark.parametrize("loss", [losses.dice_loss, losses.dice_cross_entropy])
def test_a_channel_of_weight_0_may_hold_nan(loss, backend):
    input = torch.tensor([[[1.0, 2], [math.nan, 1]]], device=backend.device)
    gradient = gradient_of(lambda x: loss(x, torch.ones_like(x), x.new_tensor([1, 0]), multilabel=True), input)
    assert (gradient[0, 0] < 0).all()
    assert (gradient[0, 1] == 0).all()


def test_an_unsmoothed_absent_class_costs_1_and_has_no_slope(backend):
    input, target = torch.tensor([[0.0, -80]], device=backend.device), torch.tensor([0], device=backend.device)
    assert losses.dice_loss(input, target, smooth=0) == 0.5
    assert gradient_of(lambda x: losses.dice_loss(x, target, smooth=0), input).abs().max() < 1e-30


@pytest.mark.parametrize(
    ("loss", "input"),
    [
        (lambda x: losses.lovasz_loss(x, torch.arange(2, device=x.device)), [[20.0, 0], [0, 19]]),
        (lambda x: losses.binary_cross_entropy_with_logits(x, torch.full_like(x, 0.5)), [1e-4]),
        (lambda x: losses.gaussian_nll(x, 0 * x.detach(), torch.full_like(x, -89), beta=1), [1.0]),
    ],
    ids=["confident lovasz", "undecided binary", "beta with a tiny variance"],
)
def test_slopes_keep_their_digits(loss, input, backend):
    input = torch.tensor(input, device=backend.device)
    torch.testing.assert_close(gradient_of(loss, input), gradient_of(loss, input.double()).float(), rtol=1e-5, atol=0)


def test_tensors_as_training_loops_make_them(backend):
    input = torch.randn(4, 3, device=backend.device, requires_grad=True)
    with torch.inference_mode():
        teacher = torch.randn_like(input)
    values = losses.kl_loss(input, teacher, reduction="none")
    values *= 2
    values.sum().backward()
    torch.testing.assert_close(input.grad, 2 * (input.softmax(1) - teacher.clone().softmax(1)).detach())
    negated = torch.complex(teacher.clone(), input.detach()).conj().imag
    torch.testing.assert_close(losses.mse_loss(negated, input.detach()), 4 * input.detach().square().mean())
    row, label = input.detach()[0], torch.tensor([1], device=backend.device)
    torch.testing.assert_close(losses.cross_entropy(row, label), torch.nn.functional.cross_entropy(row, label))


def test_a_custom_loss_with_nothing_left_gives_its_own_parameters_no_nan():
    gain = torch.ones((), requires_grad=True)
    loss = losses.pointwise(lambda input, target: gain * (input - target) ** 2)
    loss(torch.tensor([math.nan, 1]), torch.zeros(2), sample_weight=torch.zeros(2)).backward()
    assert gain.grad == 0
