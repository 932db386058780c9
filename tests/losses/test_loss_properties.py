"""Properties that every loss has, on every back end."""

import math

import loss_oracle
import pytest
import torch
from loss_problems import ADDITIVE, LABELLED, ONE_PER_FAMILY, ONE_PER_LOSS, VARIANTS, make, uniform

every_variant = pytest.mark.parametrize("variant", VARIANTS)
KEEP = [True, False, True, True, False]


def spoil(tensor, where):
    """Put NaN in some samples of a floating tensor."""
    return tensor.index_put((where,), tensor.new_tensor(math.nan)) if tensor.is_floating_point() else tensor


@every_variant
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_matches_the_oracle(variant, reduction, backend):
    problem = make(variant, backend.device).using(reduction=reduction)
    problem.check()
    weights = uniform(*problem.element_shape)
    problem.using(sample_weight=(weights * (weights > 0.7)).to(backend.device)).check()


@every_variant
def test_value_needs_no_gradient(variant, backend):
    problem = make(variant, backend.device).learning()
    problem.assert_close([problem.loss()], [problem.to_oracle().oracle()])


@pytest.mark.parametrize("variant", [*ONE_PER_FAMILY, "pointwise", "lovasz"])
def test_sample_weights_broadcast_from_the_left(variant, backend):
    problem = make(variant, backend.device, (3, 3, 3, 3))
    for shape in [(3,), (3, 3), (1, 3, 1)]:
        problem.using(sample_weight=uniform(*shape).to(backend.device)).check()


@pytest.mark.parametrize("variant", [variant for variant in ONE_PER_LOSS if variant in ADDITIVE])
def test_sample_weights_get_a_gradient(variant, backend):
    problem = make(variant, backend.device)
    weights = uniform(*problem.element_shape).to(backend.device)
    problem.using(sample_weight=weights).learning("input", "sample_weight").check()


@pytest.mark.parametrize("variant", [variant for variant in ONE_PER_LOSS if variant not in ADDITIVE])
def test_overlap_losses_refuse_sample_weights_that_need_a_gradient(variant):
    problem = make(variant, "cpu")
    with pytest.raises(ValueError, match="sample_weight requires a gradient"):
        problem.using(sample_weight=uniform(*problem.element_shape)).learning("input", "sample_weight").run()


def assert_masking_equals_slicing(masked, whole, keep):
    value, *gradients = masked.run()
    assert all((gradient[~keep] == 0).all() for gradient in gradients)
    whole.assert_close([value, *(gradient[keep] for gradient in gradients)], whole.map(lambda t: t[keep]).expected())


@every_variant
def test_weight_zero_hides_nan(variant, backend):
    problem, keep = make(variant, backend.device), torch.tensor(KEEP, device=backend.device)
    masked = problem.map(lambda tensor: spoil(tensor, ~keep)).using(sample_weight=keep)
    assert_masking_equals_slicing(masked, problem, keep)


@pytest.mark.parametrize("variant", LABELLED)
@pytest.mark.parametrize("options", [{}, {"ignore_index": 255}], ids=["default", "255"])
def test_ignored_labels_hide_nan(variant, options, backend):
    problem, keep = make(variant, backend.device), torch.tensor(KEEP, device=backend.device)
    target = problem.batch["target"].clone()
    target[~keep] = options.get("ignore_index", -100)
    masked = problem.map(lambda tensor: spoil(tensor, ~keep)).using(target=target, **options)
    assert_masking_equals_slicing(masked, problem, keep)


@every_variant
def test_nothing_left_gives_zero(variant, backend):
    problem = make(variant, backend.device)
    nothing = torch.zeros(len(KEEP), device=backend.device)
    masked = problem.map(lambda tensor: spoil(tensor, nothing == 0)).using(sample_weight=nothing)
    for empty in (masked, masked.using(reduction="none"), problem.map(lambda tensor: tensor[:0])):
        assert all((result == 0).all() for result in empty.run())


@every_variant
def test_nan_that_counts_comes_through(variant, backend):
    problem = make(variant, backend.device)
    for name, tensor in problem.batch.items():
        if tensor.is_floating_point():
            spoiled = tensor.clone()
            if variant == "nll":  # It reads only the label's entry.
                spoiled[1] = math.nan
            spoiled.view(-1)[7] = math.nan
            assert problem.using(**{name: spoiled}).run()[0].isnan(), name


@pytest.mark.parametrize("variant", ADDITIVE)
def test_micro_batches_add_up(variant, backend):
    problem = make(variant, backend.device)
    shared = problem.using(normalizer=loss_oracle.denominator(problem.function, **problem.to_oracle().arguments))
    (a, *first), (b, *second) = shared.map(lambda t: t[:2]).run(), shared.map(lambda t: t[2:]).run()
    problem.assert_close([a + b, *map(torch.cat, zip(first, second, strict=True))], problem.expected())


@pytest.mark.parametrize("variant", ["cross_entropy", "kl", "bce", "iou", "pointwise"])
def test_normalizer_may_be_a_tensor_or_zero(variant, backend):
    problem = make(variant, backend.device)
    problem.using(normalizer=torch.tensor(7, device=backend.device)).check()
    problem.using(normalizer=torch.tensor(2.5, device=backend.device)).learning("input", "normalizer").check()
    for zero in (0, torch.zeros((), device=backend.device)):
        assert all((result == 0).all() for result in problem.using(normalizer=zero).run())


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gaps(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


@every_variant
@pytest.mark.parametrize("shape", [(7, 4), (2, 4, 3, 2, 3)], ids=["rows", "volumes"])
def test_any_number_of_axes(variant, shape, backend):
    make(variant, backend.device, shape).check()


@every_variant
@pytest.mark.parametrize("layout", [channels_last, with_gaps])
def test_layouts_agree(variant, layout, backend):
    problem = make(variant, backend.device)
    problem.map(layout).using(reduction="none").check()
    problem.using(input=layout(problem.batch["input"])).check()


@pytest.mark.parametrize(
    "variant",
    [
        name
        for name, (function, data, _) in VARIANTS.items()
        if function in loss_oracle.OVERLAPS | {"entropy_loss", "kl_loss", "js_loss"}
        or data in {"labels", "soft", "quiet", "log-probabilities"}
    ],
)
@pytest.mark.parametrize("dim", [-1, 2])
def test_the_class_axis_can_be_anywhere(variant, dim, backend):
    problem = make(variant, backend.device).using(reduction="none")
    moved = problem.map(lambda tensor: tensor.movedim(1, dim).contiguous() if tensor.ndim == 4 else tensor)
    value, *gradients = moved.using(dim=dim).run()
    problem.assert_close([value, *(gradient.movedim(dim, 1) for gradient in gradients)], problem.expected())


@every_variant
def test_float64(variant):
    make(variant, "cpu").to_oracle().check()


@every_variant
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_precision_is_computed_in_float32(variant, dtype, backend):
    # Few pixels, because equal logits would leave Lovász's sort, and so its gradient, open.
    make(variant, backend.device, (2, 3, 5)).cast(dtype).check()


@pytest.mark.parametrize("variant", ["cross_entropy", "nll", "bce", "dice", "dice-binary", "lovasz", "poisson"])
def test_targets_of_any_integer_type(variant, backend):
    problem = make(variant, backend.device).learning("input")
    target, expected = problem.batch["target"], problem.expected()
    binary = [torch.bool] if variant in {"bce", "dice-binary"} else []
    for dtype in [torch.uint8, torch.int8, torch.int16, torch.uint16, torch.int32, torch.int64, *binary]:
        problem.assert_close(problem.using(target=target.to(dtype)).run(), expected)


@every_variant
def test_inputs_are_not_modified(variant, backend):
    problem = make(variant, backend.device).using(sample_weight=uniform(len(KEEP)).to(backend.device))
    before = {key: value.clone() for key, value in problem.arguments.items() if torch.is_tensor(value)}
    problem.run()
    assert all(torch.equal(problem.arguments[key], value) for key, value in before.items())


# Sizes on both sides of a vector (32), a change of loop (96, 128 and 4,096 classes), a tile and a chunk (32,768).
CLASS_EDGES = [(3, classes) for classes in (2, 15, 16, 17, 31, 32, 33, 65, 95, 96, 97, 128, 129, 1025, 4097)]
LENGTHS = (1, 15, 16, 17, 31, 32, 33, 511, 513, 1376, 1377, 2047, 2048, 2049)
EDGES = {
    "classes": CLASS_EDGES,
    "classes of pixels": [(2, classes, 17) for _, classes in CLASS_EDGES],
    "rows": [(length, 3) for length in LENGTHS],
    "pixels": [(2, 3, length) for length in LENGTHS],
    "chunks": [(8191, 4), (8192, 4), (16385, 4), (2, 32769), (257, 257), (1, 4, 16385), (3, 5, 4371)],
}


@pytest.mark.parametrize(
    "variant",
    [*ONE_PER_FAMILY, "cross_entropy-smoothed", "cross_entropy-soft", "entropy", "js", "gaussian", "dice-per_image"],
)
@pytest.mark.parametrize("edge", EDGES)
def test_sizes_around_every_edge(variant, edge, backend):
    if backend.interpreted:
        pytest.skip("too slow for the interpreter, whose edges are in test_triton_kernels.py")
    for seed, shape in enumerate(EDGES[edge]):
        problem = make(variant, backend.device, shape, seed)
        problem.check()
        weights = uniform(*problem.element_shape).to(backend.device)
        problem.using(sample_weight=weights, reduction="none").check()
