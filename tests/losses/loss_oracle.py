"""Every loss from its textbook definition, in float64, with gradients left to autograd.

It shares no code with Myna, and takes only finite inputs with the classes on axis 1. Ignored labels are not its
business: the tests compare them with slicing.
"""

import math

import torch
from torch.nn.functional import logsigmoid, one_hot

# Each of these gives the loss of every element, and how much that element counts in the mean's denominator.


def _per_class(weight, like):
    weight = like.new_ones(like.shape[1]) if weight is None else weight
    return weight.reshape(-1, *[1] * (like.ndim - 2))


def _distribution(target, like):
    return target if target.shape == like.shape else one_hot(target, like.shape[1]).movedim(-1, 1).double()


def _expected_cost(cost, target, weight, smoothing=0.0):
    truth, weight = _distribution(target, cost), _per_class(weight, cost)
    smoothed = truth * (1 - smoothing) + smoothing / cost.shape[1]
    return (weight * smoothed * cost).sum(1), 1 if target.is_floating_point() else (weight * truth).sum(1)


def cross_entropy(input, target, weight=None, label_smoothing=0.0):
    return _expected_cost(-input.log_softmax(1), target, weight, label_smoothing)


def nll_loss(input, target, weight=None):
    return _expected_cost(-input, target, weight)


def focal_loss(input, target, weight=None, gamma=2.0):
    return _expected_cost(-((1 - input.softmax(1)) ** gamma) * input.log_softmax(1), target, weight)


def heteroscedastic_cross_entropy(input, target, log_variance, samples):
    assert log_variance.max() < -50, "only the limit of no noise has a closed form"
    return cross_entropy(input, target)


def _kl(p, q):
    return (p * (p / q).log()).sum(1)


def entropy_loss(input):
    return -(input.softmax(1) * input.log_softmax(1)).sum(1), 1


def kl_loss(input, target, temperature=1.0):
    return _kl((target / temperature).softmax(1), (input / temperature).softmax(1)), 1


def js_loss(input, target):
    p, q = input.softmax(1), target.softmax(1)
    return (_kl(p, (p + q) / 2) + _kl(q, (p + q) / 2)) / 2, 1


def binary_cross_entropy_with_logits(input, target, weight=1, pos_weight=1, label_smoothing=0.0):
    y = target.double() * (1 - label_smoothing) + label_smoothing / 2
    return -weight * (pos_weight * y * logsigmoid(input) + (1 - y) * logsigmoid(-input)), 1


def binary_focal_loss(input, target, alpha=None, gamma=2.0):
    y = target.double()
    wrong = y * (-input).sigmoid() + (1 - y) * input.sigmoid()
    balance = 1 if alpha is None else alpha * y + (1 - alpha) * (1 - y)
    return balance * wrong**gamma * binary_cross_entropy_with_logits(input, y)[0], 1


def mse_loss(input, target):
    return (input - target) ** 2, 1


def l1_loss(input, target):
    return (input - target).abs(), 1


def huber_loss(input, target, delta=1.0):
    error = input - target
    return torch.where(error.abs() <= delta, error**2 / 2, delta * (error.abs() - delta / 2)), 1


def gaussian_nll(input, target, log_variance, beta=0.0):
    variance = log_variance.exp()
    return -torch.distributions.Normal(input, variance.sqrt()).log_prob(target) * variance.detach() ** beta, 1


def laplace_nll(input, target, log_scale):
    return -torch.distributions.Laplace(input, log_scale.exp()).log_prob(target), 1


def poisson_nll(input, target):
    return input.exp() - target * input + torch.lgamma(target + 1), 1


def cauchy_loss(input, target, spread, power=2):
    return torch.log(1 + ((input - target) / spread) ** power), 1


def _corners(boxes, box_format):
    a, b = boxes[..., :2], boxes[..., 2:]
    a, b = {"xyxy": (a, b), "xywh": (a, a + b), "cxcywh": (a - b / 2, a + b / 2)}[box_format]
    return a.minimum(b), a.maximum(b)


def iou_loss(input, target, kind="iou", box_format="xyxy"):
    (low, high), (true_low, true_high) = _corners(input, box_format), _corners(target, box_format)
    size, true_size = high - low, true_high - true_low
    shared = (high.minimum(true_high) - low.maximum(true_low)).relu().prod(-1)
    union = size.prod(-1) + true_size.prod(-1) - shared
    hull = high.maximum(true_high) - low.minimum(true_low)
    distance = (((low + high) - (true_low + true_high)) / 2).square().sum(-1) / hull.square().sum(-1)
    v = 4 / math.pi**2 * (torch.atan2(*size.unbind(-1)) - torch.atan2(*true_size.unbind(-1))) ** 2
    miss = 1 - shared / union
    penalty = {
        "iou": 0,
        "giou": 1 - union / hull.prod(-1),
        "diou": distance,
        "ciou": distance + (v / (miss + v)).detach() * v,
    }
    return miss + penalty[kind], 1


# The overlap losses reduce over pixels themselves.


def _groups(input, target, sample_weight, multilabel, per_image):
    """Logits, truth and pixel weights, each as (groups, classes, pixels)."""
    sigmoid = multilabel or input.shape[1] == 1
    truth = target.reshape(input.shape).double() if sigmoid else _distribution(target, input)
    weights = _align_left(sample_weight, input if multilabel else input[:, 0])
    weights = weights if multilabel else weights[:, None].expand_as(input)
    tensors = [tensor.reshape(*input.shape[:2], -1) for tensor in (input, truth, weights)]
    return sigmoid, *(tensor if per_image else tensor.transpose(0, 1).flatten(1)[None] for tensor in tensors)


def _reduce_classes(losses, counts, weights, per_image, reduction):
    if reduction == "none":
        return losses if per_image else losses[0]
    if reduction == "sum":
        return losses.sum()
    left = weights.sum((1, 2)) > 0
    return (losses.sum(1)[left] / counts.sum(1)[left]).mean()


def _overlap(score, input, target, weight, smooth, per_image, multilabel, sample_weight, reduction):
    sigmoid, logits, y, w = _groups(input, target, sample_weight, multilabel, per_image)
    p = logits.sigmoid() if sigmoid else logits.softmax(1)
    losses = 1 - score((w * p * y).sum(2), (w * p).sum(2), (w * y).sum(2), smooth)
    counts = _per_class(weight, losses).expand_as(losses)
    return _reduce_classes(losses * counts, counts, w, per_image, reduction)


def _overlap_loss(score):
    def loss(input, target, weight=None, *, smooth=1.0, per_image=False, multilabel=False, **options):
        reduction, sample_weight = options.pop("reduction"), options.pop("sample_weight")
        settings = weight, smooth, per_image, multilabel, sample_weight, reduction
        return _overlap(lambda *sums: score(*sums, **options), input, target, *settings)

    return loss


def _tversky(both, p, y, smooth, alpha=0.5, beta=0.5):
    t = smooth * (alpha + beta) / 2
    return (both + t) / (both + alpha * (p - both) + beta * (y - both) + t)


dice_loss = _overlap_loss(lambda both, p, y, smooth: (2 * both + smooth) / (p + y + smooth))
jaccard_loss = _overlap_loss(lambda both, p, y, smooth: (both + smooth) / (p + y - both + smooth))
tversky_loss = _overlap_loss(_tversky)


def dice_cross_entropy(input, target, weight=None, *, sample_weight, **options):
    dice = dice_loss(input, target, weight, sample_weight=sample_weight, **options)
    if options.get("multilabel"):
        terms = binary_cross_entropy_with_logits(input, target, _per_class(weight, input))
    elif input.shape[1] == 1:
        terms = binary_cross_entropy_with_logits(input[:, 0], target)
    else:
        terms = cross_entropy(input, target, weight)
    mean = _reduce(*terms, sample_weight, "mean")
    # Each class's term holds the mean cross-entropy, and is multiplied by that class's weight.
    shares = _per_class(weight, input).flatten().expand(len(input) if options.get("per_image") else 1, -1)
    return dice + mean * {"mean": 1, "sum": shares.sum(), "none": shares[0]}[options["reduction"]]


def _lovasz_extension(errors, y, w):
    """Each error times the rise in Jaccard loss from getting that pixel wrong, worst first (Berman et al. 2018)."""
    errors, order = errors[w > 0].sort(descending=True)
    y, w = y[w > 0][order], w[w > 0][order]
    jaccard_loss = w.cumsum(0) / ((w * y).sum() + (w * (1 - y)).cumsum(0))
    return (errors * jaccard_loss.diff(prepend=w.new_zeros(1))).sum()


def lovasz_loss(input, target, *, sample_weight, reduction, per_image=False, multilabel=False):
    hinge, logits, y, w = _groups(input, target, sample_weight, multilabel, per_image)
    errors = (1 - logits * (2 * y - 1)).relu() if hinge else (y - logits.softmax(1)).abs()
    present = (w if hinge else w * y).sum(2) > 0
    rows = zip(errors.flatten(0, 1), y.flatten(0, 1), w.flatten(0, 1), strict=True)
    losses = torch.stack([_lovasz_extension(*row) for row in rows]).reshape(present.shape)
    return _reduce_classes(losses * present, present, w, per_image, reduction)


OVERLAPS = {"dice_loss", "jaccard_loss", "tversky_loss", "dice_cross_entropy", "lovasz_loss"}


def _align_left(sample_weight, like):
    if sample_weight is None:
        return torch.ones_like(like)
    return sample_weight.reshape(*sample_weight.shape, *[1] * (like.ndim - sample_weight.ndim)).double().expand_as(like)


def _reduce(losses, counts, sample_weight, reduction, normalizer=None):
    w = _align_left(sample_weight, losses)
    if reduction == "mean":
        return (w * losses).sum() / ((w * counts).sum() if normalizer is None else normalizer)
    return (w * losses).sum() if reduction == "sum" else w * losses


def evaluate(name, *, sample_weight=None, reduction="mean", normalizer=None, **arguments):
    if name in OVERLAPS:
        return globals()[name](**arguments, sample_weight=sample_weight, reduction=reduction)
    return _reduce(*globals()[name](**arguments), sample_weight, reduction, normalizer)


def denominator(name, **arguments):
    losses, counts = globals()[name](**arguments)
    return (torch.ones_like(losses) * counts).sum().item()
