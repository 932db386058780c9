"""Measures of whole distributions. Each takes probabilities or counts, and computes in float64."""

from collections.abc import Callable
from typing import Any

from myna.info._arrays import (
    Array,
    cast,
    check_axis,
    library,
    map_rows,
    nats_per_unit,
    outcomes_last,
    read,
    result_dtype,
)
from myna.info._formulas import (
    dependence,
    divergence,
    infinite_where_impossible,
    jensen_shannon,
    mean_surprisal,
    normalise,
)


def _measure(formula: Callable[..., Array], base: float | None, axis: int, **distributions: Any) -> Array:
    unit = nats_per_unit(base)
    arrays = outcomes_last(axis, **distributions)
    nats = map_rows(lambda *counts: formula(*map(normalise, counts, distributions)), *arrays)
    return cast(nats / unit, result_dtype(*distributions.values()))


def entropy(p: Any, *, base: float | None = None, axis: int = -1) -> Array:
    """The mean surprisal of a distribution's own outcomes: -Σ p log p.

    >>> print(entropy([75, 25], base=2).round(3))
    0.811
    """
    return _measure(lambda p: mean_surprisal(p, p), base, axis, p=p)


def perplexity(p: Any, *, axis: int = -1) -> Array:
    """The number of equally likely outcomes that would be as hard to guess: exp(entropy).

    >>> print(perplexity([1, 1, 1, 1, 1, 1]).round(3))
    6.0
    """
    return _measure(lambda p: library(p).exp(mean_surprisal(p, p)), None, axis, p=p)


def cross_entropy(p: Any, q: Any, *, base: float | None = None, axis: int = -1) -> Array:
    """The mean surprisal of someone who believes q while outcomes follow p: -Σ p log q.

    It is infinite if q rules out an outcome that p allows.

    >>> print(cross_entropy([0.75, 0.25], [0.5, 0.5], base=2))
    1.0
    """
    return _measure(lambda p, q: infinite_where_impossible(mean_surprisal(p, q), p, q), base, axis, p=p, q=q)


def kl_divergence(p: Any, q: Any, *, base: float | None = None, axis: int = -1) -> Array:
    """The surprisal that believing q adds while outcomes follow p: KL(p ‖ q) = Σ p log(p / q).

    It is never negative, and is infinite if q rules out an outcome that p allows.

    >>> print(kl_divergence([0.75, 0.25], [0.5, 0.5], base=2).round(3))
    0.189
    """
    return _measure(lambda p, q: infinite_where_impossible(divergence(p, q), p, q), base, axis, p=p, q=q)


def js_divergence(p: Any, q: Any, *, base: float | None = None, axis: int = -1) -> Array:
    """The Jensen-Shannon divergence (not its root): ½ KL(p ‖ m) + ½ KL(q ‖ m), where m = (p + q) / 2.

    It is symmetric, and lies between 0 and 1 bit.

    >>> print(js_divergence([1, 0], [0, 1], base=2))
    1.0
    """
    return _measure(jensen_shannon, base, axis, p=p, q=q)


def mutual_information(joint: Any, *, base: float | None = None, axis: tuple[int, int] = (-2, -1)) -> Array:
    """What one variable tells about another: Σ p(x, y) log(p(x, y) / (p(x) p(y))).

    `joint` is a table of probabilities or counts on the two axes in `axis`. Other axes are a batch.

    >>> print(mutual_information([[50, 0], [0, 50]], base=2))
    1.0
    """
    (tables,) = read(joint=joint)
    axes = (check_axis(a, tables.ndim, "joint") for a in axis) if isinstance(axis, tuple | list) else ()
    if len(set(axes)) != 2:
        raise ValueError(f"axis must be two different axes of joint, got {axis}")
    tables = library(tables).moveaxis(tables, tuple(axis), (-2, -1))
    *batch, rows, columns = tables.shape
    cells = tables.reshape(*batch, rows * columns)
    return _measure(lambda p: dependence(p.reshape(-1, rows, columns)), base, -1, joint=cells)
