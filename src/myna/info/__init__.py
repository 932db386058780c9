"""Information measures for lists, NumPy arrays and torch tensors.

Tensors give differentiable tensors; anything else gives NumPy values, and torch is never imported for it.
``base=None`` is nats and ``base=2`` is bits. Distributions may be counts, and 0 log 0 is 0.
"""

from myna.info._codes import code_lengths
from myna.info._measures import cross_entropy, entropy, js_divergence, kl_divergence, mutual_information, perplexity
from myna.info._outcomes import log_likelihood, one_hot, softmax, surprisal

__all__ = [
    "code_lengths",
    "cross_entropy",
    "entropy",
    "js_divergence",
    "kl_divergence",
    "log_likelihood",
    "mutual_information",
    "one_hot",
    "perplexity",
    "softmax",
    "surprisal",
]
