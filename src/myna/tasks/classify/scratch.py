"""Training a small CNN and its head from random weights."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from myna.console import count, say
from myna.models.backbone import SMALL_CNN, Spec
from myna.models.encoder import Encoder
from myna.models.networks import SmallCnn, normalise, to_backbone
from myna.tasks.classify.classifier import Head, unit_length
from myna.tasks.classify.fitting import Fit, Targets, objective
from myna.tasks.settings import Settings
from myna.training.loop import Rows, fit
from myna.training.optimisers import AdamW

_FEWEST_EPOCHS, _FEWEST_STEPS = 20, 300


def fit_from_scratch(pixels: np.ndarray, targets: Targets, settings: Settings, device: str) -> Fit:
    """Hold out fold 0 and train once on the rest: a network for each fold would be too dear."""
    training, held_out = np.flatnonzero(targets.folds != 0), np.flatnonzero(targets.folds == 0)
    spec = Spec("none", SMALL_CNN, size=pixels.shape[1])
    batch_size, lr = settings.batch_size or 32, settings.lr or 2e-3
    steps = math.ceil(len(training) / batch_size)
    epochs = settings.epochs or max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / steps))
    say(
        f"Training a small CNN from scratch at {spec.size} px for {count(epochs, 'epoch')} "
        f"on {count(len(training), 'photo')}, with {len(held_out):,} held out to calibrate."
    )

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        network = SmallCnn(spec.size)
        head = nn.Linear(network.width, targets.class_count)
    whole = nn.ModuleList([network, head]).to(device)
    generator = torch.Generator().manual_seed(settings.seed)
    photos, places = torch.from_numpy(pixels), torch.from_numpy(training)
    gain = math.sqrt(network.width)  # Brings unit-length features to the scale that the head's start expects.

    def logits(rows: Rows) -> Tensor:
        batch = _shifted(photos[places[rows]], generator).to(device)
        return head(gain * nn.functional.normalize(network(normalise(batch, spec))))

    goal = objective(str(settings.loss), logits, targets.labels[training], targets.weights[training], device)
    curve = fit(goal, AdamW(whole.parameters(), lr, epochs * steps), epochs, batch_size, generator, "Training")

    # From here on it is a backbone like any other, run just as prediction will run it.
    backbone = to_backbone(spec, network)
    features = unit_length(Encoder(backbone, device)(pixels))
    linear = Head((gain * head.weight).numpy(force=True), head.bias.numpy(force=True))
    chosen = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "loss_by_epoch": curve}
    return Fit(backbone, linear, features, training, held_out, linear(features[held_out]), chosen)


def _shifted(photos: Tensor, generator: torch.Generator) -> Tensor:
    """Move each photo by up to an eighth of its side. Mirroring would change what digits and letters mean."""
    number, size = photos.shape[:2]
    shifts = torch.randint(-(size // 8), size // 8 + 1, (2, number, 1), generator=generator)
    rows, columns = (torch.arange(size) + shifts).clamp(0, size - 1)
    return photos[torch.arange(number)[:, None, None], rows[:, :, None], columns[:, None, :]]
