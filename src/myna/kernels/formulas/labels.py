"""Softmax losses against class indices, from a row's statistics.

The inputs are (gap, rest, hard, soft). `gap` is the top logit minus the label's. `rest` sums exp(logit - top) over the
*other* classes, which keeps a confident row's digits. `hard` and `soft` are the target's mass on the label and spread
over all classes. The settings are (1 - smoothing, smoothing / classes, gamma).

A formula gives the value, the gradient's factor on each other class's exp(logit - top), and the slope at the label.
The loop adds what is linear in the logits: each class's share of `soft` times (top - logit), and minus that share.
"""

from myna.kernels.formulas.binary import power
from myna.kernels.formulas.primitives import Numbers, Settings, exp, log1p, times


def cross_entropy(inputs: Numbers, settings: Settings) -> Numbers:
    gap, rest, hard, soft = inputs
    own = exp(-gap)
    inverse = 1 / (own + rest)
    value = times(hard, gap) + (hard + soft) * log1p(rest + (own - 1))
    return value, (hard + soft) * inverse, (soft * own - hard * rest) * inverse


def focal(inputs: Numbers, settings: Settings) -> Numbers:
    gap, rest = inputs[0], inputs[1]
    surprise = cross_entropy(inputs, settings)[0]
    own = exp(-gap)
    inverse = 1 / (own + rest)
    focus, focus_slope = power(rest * inverse, settings[2])
    pull = focus * inputs[2] + times(own * inverse, focus_slope * surprise)
    return focus * surprise, pull * inverse, -pull * rest * inverse
