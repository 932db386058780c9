"""Seeded inputs for every loss and option, and the comparison that defines "exact"."""

from dataclasses import dataclass, replace

import loss_oracle
import torch

from myna import losses

SHAPE = (5, 3, 2, 3)


@losses.pointwise
def cauchy_loss(input, target, spread, *, power=2):
    """A user's own loss, with a third tensor and an option."""
    return torch.log1p(((input - target) / spread) ** power)


# name: (function, kind of data, options). In the options, `...` stands for one random weight per class.
VARIANTS = {
    "cross_entropy": ("cross_entropy", "labels", {}),
    "cross_entropy-smoothed": ("cross_entropy", "labels", {"weight": ..., "label_smoothing": 0.1}),
    "cross_entropy-soft": ("cross_entropy", "soft", {"weight": ..., "label_smoothing": 0.1}),
    "nll": ("nll_loss", "log-probabilities", {"weight": ...}),
    "focal": ("focal_loss", "labels", {}),
    "focal-weighted": ("focal_loss", "labels", {"weight": ..., "gamma": 0.5}),
    "focal-soft": ("focal_loss", "soft", {"weight": ..., "gamma": 1.5}),
    "entropy": ("entropy_loss", "alone", {}),
    "kl": ("kl_loss", "pair", {"temperature": 1.5}),
    "js": ("js_loss", "pair", {}),
    "heteroscedastic": ("heteroscedastic_cross_entropy", "quiet", {"samples": 3}),
    "bce": ("binary_cross_entropy_with_logits", "bits", {}),
    "bce-weighted": (
        "binary_cross_entropy_with_logits",
        "soft bits",
        {"weight": ..., "pos_weight": ..., "label_smoothing": 0.1},
    ),
    "binary_focal": ("binary_focal_loss", "bits", {}),
    "binary_focal-soft": ("binary_focal_loss", "soft bits", {"alpha": 0.25, "gamma": 1.5}),
    "mse": ("mse_loss", "pair", {}),
    "l1": ("l1_loss", "pair", {}),
    "huber": ("huber_loss", "pair", {"delta": 1.5}),
    "gaussian": ("gaussian_nll", "log_variance", {}),
    "gaussian-beta": ("gaussian_nll", "log_variance", {"beta": 0.5}),
    "laplace": ("laplace_nll", "log_scale", {}),
    "poisson": ("poisson_nll", "counts", {}),
    "pointwise": ("cauchy_loss", "spread", {"power": 4}),
    "iou": ("iou_loss", "boxes", {}),
    "iou-giou": ("iou_loss", "boxes", {"kind": "giou", "box_format": "xywh"}),
    "iou-diou": ("iou_loss", "boxes", {"kind": "diou", "box_format": "cxcywh"}),
    "iou-ciou": ("iou_loss", "boxes", {"kind": "ciou"}),
    "dice": ("dice_loss", "labels", {}),
    "dice-per_image": ("dice_loss", "labels", {"weight": ..., "per_image": True, "smooth": 0.25}),
    "dice-binary": ("dice_loss", "mask", {}),
    "jaccard": ("jaccard_loss", "soft", {"smooth": 2.0}),
    "tversky": ("tversky_loss", "labels", {"alpha": 0.2, "beta": 0.7}),
    "tversky-multilabel": ("tversky_loss", "bits", {"weight": ..., "multilabel": True, "alpha": 0.7, "beta": 0.4}),
    "dice_ce": ("dice_cross_entropy", "labels", {"weight": ...}),
    "dice_ce-soft": ("dice_cross_entropy", "soft", {"per_image": True}),
    "dice_ce-binary": ("dice_cross_entropy", "mask", {}),
    "dice_ce-multilabel": ("dice_cross_entropy", "bits", {"weight": ..., "multilabel": True}),
    "lovasz": ("lovasz_loss", "labels", {}),
    "lovasz-per_image": ("lovasz_loss", "labels", {"per_image": True}),
    "lovasz-hinge": ("lovasz_loss", "mask", {}),
    "lovasz-multilabel": ("lovasz_loss", "bits", {"multilabel": True}),
}
ONE_PER_LOSS = [name for name in VARIANTS if "-" not in name]
ONE_PER_FAMILY = ["cross_entropy", "kl", "bce", "iou", "dice_ce"]
ADDITIVE = [name for name, (function, _, _) in VARIANTS.items() if function not in loss_oracle.OVERLAPS]
LABELLED = [
    name
    for name, (_, data, _) in VARIANTS.items()
    if data in {"labels", "log-probabilities", "quiet", "bits", "soft bits", "mask"}
]

# Where terms cancel, a value may be off by 1e-6 however small it is.
CANCELLING = {"entropy_loss", "kl_loss", "js_loss", "gaussian_nll", "laplace_nll", "poisson_nll", "iou_loss"}
CANCELLING |= loss_oracle.OVERLAPS


def uniform(*shape, seed=0):
    """Weights between 0.5 and 1.5."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) + 0.5


def _boxes(shape, offset, box_format, generator):
    # Predicted and true edges sit on interleaved grids, so rounding to half precision never lands on a kink.
    low = torch.randint(4, (*shape, 2), generator=generator) * 4.0 + offset
    high = low + torch.randint(1, 5, (*shape, 2), generator=generator) * 4.0
    low, high = (edge + torch.rand(edge.shape, generator=generator) for edge in (low, high))
    parts = {"xyxy": (low, high), "xywh": (low, high - low), "cxcywh": ((low + high) / 2, high - low)}
    return torch.cat(parts[box_format], -1)


def _draw(data, shape, box_format, generator):
    n, classes, *space = shape
    x, other = torch.randn((2, *shape), generator=generator) * 2
    share = torch.rand(shape, generator=generator)
    labels = torch.randint(classes, (n, *space), generator=generator)
    draws = {
        "alone": lambda: {},
        "labels": lambda: {"target": labels},
        "log-probabilities": lambda: {"input": x.log_softmax(1), "target": labels},
        "quiet": lambda: {"target": labels, "log_variance": share - 80},
        "soft": lambda: {"target": other.softmax(1)},
        "pair": lambda: {"target": other},
        "bits": lambda: {"target": share.round()},
        "soft bits": lambda: {"target": share},
        "mask": lambda: {"input": x[:, :1].contiguous(), "target": labels % 2},
        "log_variance": lambda: {"target": other, "log_variance": share * 4 - 2},
        "log_scale": lambda: {"target": other, "log_scale": share * 4 - 2},
        "spread": lambda: {"target": other, "spread": share + 0.5},
        "counts": lambda: {"input": x / 2, "target": (share * 9).floor()},
        "boxes": lambda: {
            "input": _boxes((n, *space), 0, box_format, generator),
            "target": _boxes((n, *space), 2, box_format, generator),
        },
    }
    return {"input": x} | draws[data]()


@dataclass(frozen=True)
class Problem:
    """One call of a loss."""

    function: str
    batch: dict  # The tensors that have one entry per sample on their first axis.
    options: dict
    learned: tuple  # The arguments that get a gradient.

    @property
    def arguments(self):
        return self.batch | self.options

    @property
    def element_shape(self):
        """The shape of a full `sample_weight`."""
        shape = self.batch["input"].shape
        if self.function in loss_oracle.OVERLAPS:
            return shape if self.options.get("multilabel") else (shape[0], *shape[2:])
        return loss_oracle.evaluate(self.function, **self.to_oracle().arguments | {"reduction": "none"}).shape

    def using(self, **arguments):
        batch = {key: arguments.pop(key, tensor) for key, tensor in self.batch.items()}
        return replace(self, batch=batch, options=self.options | arguments)

    def learning(self, *names):
        return replace(self, learned=names)

    def map(self, change):
        """Apply a function to every tensor of the batch."""
        return replace(self, batch={key: change(tensor) for key, tensor in self.batch.items()})

    def cast(self, dtype):
        return self.map(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)

    def to(self, device):
        return self.using(**{key: value.to(device) for key, value in self.arguments.items() if torch.is_tensor(value)})

    def to_oracle(self):
        moved = self.to("cpu")
        floats = {k: v for k, v in moved.arguments.items() if torch.is_tensor(v) and v.is_floating_point()}
        return moved.using(**{key: value.double() for key, value in floats.items()})

    @property
    def leaves(self):
        return tuple(self.arguments[name].detach().requires_grad_() for name in self.learned)

    def loss(self, *leaves):
        """Myna's loss as a function of the learned arguments."""
        function = cauchy_loss if self.function == "cauchy_loss" else getattr(losses, self.function)
        arguments = {**self.batch, **self.options, **dict(zip(self.learned, leaves, strict=True))}
        positional = [arguments.pop(key) for key in self.batch]
        return function(*positional, **arguments)

    def oracle(self, *leaves):
        return loss_oracle.evaluate(self.function, **self.arguments | dict(zip(self.learned, leaves, strict=True)))

    def run(self, loss=None):
        """The value, then the gradients under an upstream gradient that is neither 1 nor uniform."""
        leaves = self.leaves
        value = (loss or self.loss)(*leaves)
        upstream = (uniform(*value.shape, seed=7) * -3).to(value)
        return value.detach(), *torch.autograd.grad(value, leaves, upstream)

    def expected(self):
        problem = self.to_oracle()
        return problem.run(problem.oracle)

    def assert_close(self, got, expected):
        rtol = 1e-10 if got[0].dtype == torch.float64 else 1e-5
        atol = rtol / 10 if self.function in CANCELLING else 0
        torch.testing.assert_close(got[0].double().cpu(), expected[0].double().cpu(), rtol=rtol, atol=atol)
        for name, gradient, right in zip(self.learned, got[1:], expected[1:], strict=True):
            assert_gradient(gradient, right, rtol, name)

    def check(self):
        got = self.run()
        assert got[0].dtype == torch.promote_types(self.batch["input"].dtype, torch.float32)
        self.assert_close(got, self.expected())


def assert_gradient(got, expected, rtol=1e-5, name="input"):
    """Within `rtol`, or one rounding, of the largest element."""
    limits = torch.finfo(got.dtype)
    atol = max(rtol, limits.eps) * expected.abs().max().item() + limits.smallest_normal * limits.eps
    got, expected = got.double().cpu(), expected.double().cpu()
    torch.testing.assert_close(got, expected, rtol=0, atol=atol, msg=lambda text: f"gradient of {name}: {text}")


def make(variant, device, shape=SHAPE, seed=0):
    """A problem on inputs of shape (samples, classes, *space). Boxes and one-channel masks have no class axis."""
    function, data, options = VARIANTS[variant]
    batch = _draw(data, shape, options.get("box_format", "xyxy"), torch.Generator().manual_seed(seed))
    spread = (1,) * (len(shape) - 2) if function == "binary_cross_entropy_with_logits" else ()
    options = {
        key: uniform(shape[1], *spread, seed=i).to(device) if value is ... else value
        for i, (key, value) in enumerate(options.items())
    }
    only_input = variant in LABELLED or function in loss_oracle.OVERLAPS
    batch = {key: tensor.to(device) for key, tensor in batch.items()}
    return Problem(function, batch, options, ("input",) if only_input else tuple(batch))
