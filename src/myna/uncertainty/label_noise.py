"""Wrong labels: how many there are, and which.

A label is taken to be the true class or, at some rate, any other class at random. Held-out logits then tell the rate,
the temperature that suits the true classes, and each label's chance of being wrong.
"""

from dataclasses import dataclass

import numpy as np

from myna.uncertainty.calibration import fit_temperature, log_probabilities, sample_rows

_LEAST_RATE, _MOST_RATE = 0.03, 0.4  # Fewer wrong labels do no harm. With more, the model has found nothing.
_LEAST_EVIDENCE = 4.0  # Nats.
_WEAK = 0.15  # A model that errs more often than this makes mistakes of every kind, some just like wrong labels.
_LOPSIDED = 0.25
_UNLIKELIEST = 0.4
_OVERRULING, _ODDS = 0.8, 100


@dataclass(frozen=True)
class Noise:
    rate: float = 0.0
    temperature: float = 1.0
    is_evident: bool = False  # Whether there are so clearly so many that training and calibration should allow for it.

    def true_classes(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each class's chance of being the true one, given the logits and the label."""
        given = np.arange(logits.shape[1]) == labels[:, None]
        likelihood = np.where(given, 1 - self.rate, self.rate / (logits.shape[1] - 1))
        odds = (np.exp(log_probabilities(logits, self.temperature)) + 1e-300) * likelihood
        return odds / odds.sum(1, keepdims=True)

    def chances_wrong(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return _chances_wrong(_given(logits, labels, self.temperature), self.rate, logits.shape[1])

    def worst_labels(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Those more likely wrong than right. A class keeps half of its own, since a rare one may only be hard."""
        chances = self.chances_wrong(logits, labels)
        order = np.lexsort((-chances, labels))
        place_in_class = np.empty(len(labels), int)
        place_in_class[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
        return (chances > 0.5) & (place_in_class < np.bincount(labels)[labels] // 2)

    def suspects(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The labels to check. People's few mistakes are not random: they name a similar class, and surprise less."""
        probabilities = np.exp(log_probabilities(logits, self.temperature))
        given, best = probabilities[np.arange(len(labels)), labels], probabilities.max(1)
        overruled = (best >= _OVERRULING) & (given * _ODDS < best) & (not self.is_evident)
        return (given < best) & (overruled | (_chances_wrong(given, self.rate, logits.shape[1]) > 0.5))


def fit_noise(logits: np.ndarray, labels: np.ndarray) -> Noise:
    if not len(labels):
        return Noise()
    rows = sample_rows(*logits.shape)
    logits, labels = logits[rows], labels[rows]
    classes, plain = logits.shape[1], fit_temperature(logits, labels, np.ones(len(labels)))
    fits = []
    for temperature in plain * 0.86 ** np.arange(28):  # Wrong labels make the plain temperature too hot.
        given, rate = _given(logits, labels, temperature), 0.05
        for _ in range(25):  # Expectation-maximisation.
            rate = min(float(_chances_wrong(given, rate, classes).mean()), _MOST_RATE)
        nats = -np.log((1 - rate) * given + rate * (1 - given) / (classes - 1) + 1e-300).sum()
        fits.append((float(nats), rate, float(temperature)))
    # Among fits that the data cannot tell apart, the one that blames the labels least.
    best = min(fits)[0]
    nats, rate, temperature = next(fit for fit in fits if fit[0] <= best + 0.5)
    is_clear = -np.log(_given(logits, labels, plain) + 1e-300).sum() - nats >= _LEAST_EVIDENCE
    # But where all examples are easy alike, doubt and wrong labels look the same, and it is the labels.
    has_learned = 2 * np.sum(logits.argmax(1) != labels) < len(labels) - np.bincount(labels).max()
    if not is_clear and fits[-1][0] <= best + _LEAST_EVIDENCE / 2 and has_learned:
        is_clear, (_, rate, temperature) = True, fits[-1]
    if not _look_random(logits, labels, Noise(rate, temperature)):
        return Noise(0.0, plain)
    are_many = _LEAST_RATE <= rate < _MOST_RATE and _rate_among_unlikeliest(logits, labels) >= _LEAST_RATE
    # Among many classes, even a weak model rules out most, and labels that name those are plainly wrong.
    ranked = np.sort(np.exp(log_probabilities(logits, temperature))).mean(0)
    is_weak = 1 - ranked[-1] > _WEAK and ranked[: classes // 2].sum() > rate / 20
    return Noise(rate, temperature, bool(is_clear and are_many and not is_weak))


def _look_random(logits: np.ndarray, labels: np.ndarray, noise: Noise) -> bool:
    """Random labels name every other class alike. Hard examples, such as faint defects, come from a few classes."""
    classes = logits.shape[1]
    found = np.bincount(labels[noise.chances_wrong(logits, labels) > 0.5], minlength=classes)
    others = 1 - np.bincount(logits.argmax(1), minlength=classes) / len(labels)
    expected = found.sum() * others / others.sum()
    chi_square = (np.square(found - expected) / (expected + 1)).sum()
    is_significant = chi_square > classes - 1 + 3 * (2 * (classes - 1)) ** 0.5
    return not (is_significant and np.abs(found - expected).sum() / 2 > _LOPSIDED * found.sum())


def _given(logits: np.ndarray, labels: np.ndarray, temperature: float) -> np.ndarray:
    return np.exp(log_probabilities(logits, temperature)[np.arange(len(labels)), labels])


def _chances_wrong(given: np.ndarray, rate: float, classes: int) -> np.ndarray:
    wrong = rate * (1 - given) / (classes - 1)
    return wrong / (wrong + (1 - rate) * given + 1e-300)


def _rate_among_unlikeliest(logits: np.ndarray, labels: np.ndarray) -> float:
    """A model's own mistakes are near misses, and random labels fall anywhere. So count the labels that are far off."""
    gaps = logits - logits.max(1, keepdims=True)
    limit = np.quantile(np.sort(gaps)[:, :-1], _UNLIKELIEST)
    far_off = int((gaps[np.arange(len(labels)), labels] <= limit).sum())
    return max(far_off - 1, 0) / (_UNLIKELIEST * len(labels))
