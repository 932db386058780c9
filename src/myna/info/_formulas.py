"""The mathematics, in nats, on matrices with one distribution in each row.

Zeros and extreme values take extra steps, behind a cheap test, so ordinary rows do not pay for them.
"""

import math

from myna.info._arrays import Array, add_up, dot, library, map_rows, require

NEARLY_CERTAIN = 0.999  # Above this, rounding a probability costs its logarithm more than three digits.
TINY = 1e-150  # Below this, a ratio of probabilities or its slope can overflow.


def normalise(counts: Array, name: str) -> Array:
    """Check that the rows are distributions, and scale each to add up to 1."""
    rule = f"{name} must be finite and not negative"
    if not counts.min() >= 0:
        require(counts >= 0, counts, rule)
    total = counts.sum(-1)[:, None]
    if total.min() == 0:
        raise ValueError(f"{name} must have a positive total, got a distribution of only zeros")
    if total.max() == math.inf:
        require(counts < math.inf, counts, rule)
        return normalise(counts / library(counts).amax(counts, -1)[:, None], name)
    return counts / total


def log_or_zero(x: Array) -> Array:
    """The logarithm, but 0 at 0, so that 0 log 0 is 0 and has a finite slope."""
    return library(x).log(x if x.min() > 0 else x + (x == 0))


def infinite_where_impossible(nats: Array, p: Array, q: Array) -> Array:
    """An outcome that happens under p, and that q rules out, is infinitely surprising."""
    if q.min() > 0:
        return nats
    return library(nats).where(((q == 0) & (p > 0)).any(-1), math.inf, nats)


def mean_surprisal(p: Array, q: Array) -> Array:
    """-Σ p log q over the outcomes that q allows."""
    xp, leading = library(p), 0.0
    if q.max() > NEARLY_CERTAIN:
        # The digits that 1 - ε has lost are still there in the other outcomes, which add up to ε.
        certain = q > NEARLY_CERTAIN
        rest = (q * ~certain).sum(-1) * certain.any(-1)
        leading = 0.0 - (p * certain).sum(-1) * xp.log1p(-rest)
        q = xp.where(certain, 1.0, q)
    return leading - add_up(lambda p, q: dot(p, log_or_zero(q)), p, q)


def divergence(p: Array, q: Array) -> Array:
    """KL(p ‖ q) over the outcomes that q allows."""
    return add_up(_divergence_terms, p, q).clip(min=0.0)


def _divergence_terms(p: Array, q: Array) -> Array:
    # Σ p log(p/q) - p + q. The extra terms add up to 0, and cancel the first-order effect of every rounding,
    # which would swamp the divergence of nearly equal distributions.
    xp, tail = library(p), 0.0
    if q.min() <= TINY:
        tiny = q <= TINY
        tail = (q * tiny).sum(-1)
        p_tail = p * tiny
        if p_tail.max() > 0:
            tail = tail + dot(p_tail, log_or_zero(p_tail) - log_or_zero(q) - 1)
        p, q = xp.where(tiny, 1.0, p), xp.where(tiny, 1.0, q)
    ratio = p / q
    return dot(p, log_or_zero(ratio)) - dot(q, ratio - 1) + tail


def jensen_shannon(p: Array, q: Array) -> Array:
    def terms(p: Array, q: Array) -> Array:
        middle = (p + q) * 0.5
        return _divergence_terms(p, middle) + _divergence_terms(q, middle)

    return (add_up(terms, p, q) * 0.5).clip(min=0.0, max=math.log(2))


def dependence(joint: Array) -> Array:
    """The mutual information of each table, as Σ p(x) KL(p(y|x) ‖ p(y)): the product p(x) p(y) could underflow."""
    p_x, p_y = joint.sum(-1), joint.sum(-2)
    conditional = joint / (p_x + (p_x == 0))[..., None]
    return dot(p_x, map_rows(divergence, conditional, library(joint).broadcast_to(p_y[:, None], joint.shape)))
