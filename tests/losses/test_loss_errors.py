"""Wrong shapes, dtypes, labels and options get an error that names the argument and the value."""

import math

import pytest
import torch
from loss_problems import LABELLED, ONE_PER_LOSS, VARIANTS, make

from myna import losses

WITH_TARGET = [name for name in ONE_PER_LOSS if name != "entropy"]
INDEXED = ["cross_entropy", "nll", "focal", "heteroscedastic", "dice", "dice_ce", "lovasz"]


def raises(problem, error, message, **arguments):
    with pytest.raises(error, match=message):
        problem.using(**arguments).learning().loss()


@pytest.mark.parametrize("variant", ONE_PER_LOSS)
def test_arguments_that_every_loss_checks(variant):
    problem = make(variant, "cpu")
    raises(problem, ValueError, "reduction.*average", reduction="average")
    raises(problem, ValueError, "sample_weight.*11", sample_weight=torch.ones(11))
    raises(problem, TypeError, "input.*int64", input=problem.batch["input"].long())


@pytest.mark.parametrize("variant", WITH_TARGET)
def test_a_target_of_the_wrong_shape(variant):
    problem = make(variant, "cpu")
    raises(problem, ValueError, r"target.*[(\[]4, ", target=problem.batch["target"][:4])


def test_a_column_does_not_broadcast_against_a_row():
    with pytest.raises(ValueError, match="target"):
        losses.mse_loss(torch.zeros(4, 1), torch.zeros(4))


@pytest.mark.parametrize("variant", LABELLED)
@pytest.mark.parametrize("label", [-1, 3, 2**32])
def test_a_label_out_of_range(variant, label, backend):
    if backend.device != "cpu":
        pytest.skip("a GPU reports a bad label on a later call")
    problem = make(variant, backend.device)
    target = problem.batch["target"].clone()
    target.view(-1)[-2] = label
    raises(problem, losses.LabelError, f"target.*{label}", target=target)


def test_a_negative_count():
    with pytest.raises(losses.LabelError, match=r"target.*-2"):
        losses.poisson_nll(torch.zeros(1), torch.tensor([-2.0]))


def test_label_errors_can_be_caught_as_torchs_are():
    assert issubclass(losses.LabelError, ValueError)
    assert issubclass(losses.LabelError, IndexError)


@pytest.mark.parametrize("variant", INDEXED)
def test_class_indices_must_be_integers(variant):
    problem = make(variant, "cpu")
    raises(problem, TypeError, "target.*float32", target=problem.batch["target"].float())


@pytest.mark.parametrize("variant", INDEXED)
def test_dim_must_be_an_axis(variant):
    raises(make(variant, "cpu"), ValueError, "dim.*4", dim=4)


@pytest.mark.parametrize("variant", [name for name, (_, _, options) in VARIANTS.items() if "weight" in options])
def test_class_weights_are_checked(variant):
    problem = make(variant, "cpu")
    raises(problem, ValueError, "weight.*7", weight=torch.ones(7))
    raises(problem, ValueError, "weight.*grad", weight=problem.options["weight"].clone().requires_grad_())


@pytest.mark.parametrize(
    ("variant", "name", "value"),
    [
        ("cross_entropy", "label_smoothing", 1.5),
        ("bce", "label_smoothing", -0.5),
        ("focal", "gamma", -1.0),
        ("binary_focal", "gamma", math.nan),
        ("binary_focal", "alpha", 2.0),
        ("kl", "temperature", 0.0),
        ("huber", "delta", -1.0),
        ("heteroscedastic", "samples", 0),
        ("iou", "kind", "siou"),
        ("iou", "box_format", "yxyx"),
        ("dice", "smooth", -1.0),
        ("tversky", "beta", -1.0),
    ],
)
def test_options_out_of_range(variant, name, value):
    raises(make(variant, "cpu"), ValueError, f"{name}.*{value}", **{name: value})


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        ("gaussian", "log_variance"),
        ("heteroscedastic", "log_variance"),
        ("laplace", "log_scale"),
        ("bce", "pos_weight"),
    ],
)
def test_other_tensors_of_the_wrong_shape(variant, name):
    raises(make(variant, "cpu"), ValueError, f"{name}.*7", **{name: torch.ones(7)})


def test_boxes_have_four_numbers():
    with pytest.raises(ValueError, match=r"input.*5"):
        losses.iou_loss(torch.ones(2, 5), torch.ones(2, 5))


def test_normalizer_is_only_for_means_that_add_up():
    raises(make("cross_entropy", "cpu"), ValueError, "normalizer", normalizer=2, reduction="sum")
    raises(make("dice", "cpu"), TypeError, "normalizer", normalizer=2)
