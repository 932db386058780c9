"""myna.info against 400-digit arithmetic, SciPy and its own rules."""

import itertools
import math
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import scipy.spatial.distance
import scipy.special
import scipy.stats
import torch
from sklearn.metrics import mutual_info_score

from myna import info
from myna.info._arrays import BLOCK, SHORT_ROW

KINDS = {"list": list, "array": np.array, "tensor": lambda x: torch.tensor(x, dtype=torch.float64)}
PAIRED = [info.cross_entropy, info.kl_divergence, info.js_divergence]


def shares(counts):
    return [mpmath.mpf(count) / mpmath.fsum(counts) for count in counts]


def exact_kl(p, q):
    return mpmath.fsum(a * mpmath.log(a / b) if b else mpmath.inf for a, b in zip(p, q, strict=True) if a)


def exact(name, p, q):
    with mpmath.workdps(400):
        p, q = shares(p), shares(q)
        middle = [(a + b) / 2 for a, b in zip(p, q, strict=True)]
        entropy = -mpmath.fsum(a * mpmath.log(a) for a in p if a)
        values = {
            "entropy": entropy,
            "cross_entropy": entropy + exact_kl(p, q),
            "kl_divergence": exact_kl(p, q),
            "js_divergence": (exact_kl(p, middle) + exact_kl(q, middle)) / 2,
        }
        return float(values[name])


HARD = {
    "ordinary": ([0.75, 0.25], [0.5, 0.5]),
    "counts": ([3, 1, 8], [10, 20, 5]),
    "nearly certain": ([1, 1e-20], [1, 3e-20]),
    "fairly certain": ([0.9995, 0.0004, 0.0001], [0.9999, 0.00005, 0.00005]),
    "one-hot": ([1, 0], [1, 1e-30]),
    "tiny": ([1, 1e-300], [1, 1e-200]),
    "tiny belief": ([0.5, 0.5], [1, 1e-200]),
    "subnormal belief": ([0.5, 0.5], [1, 1e-320]),
    "nearly equal": ([0.3, 0.2, 0.5], [0.3 + 1e-9, 0.2 - 2e-9, 0.5 + 1e-9]),
    "nearly equal counts": ([10**9 + 1, 10**9, 3 * 10**9], [7, 7, 21]),
    "huge counts": ([1.5e308, 1e308, 1e307], [1e308, 1e308, 1e308]),
    "beyond 64 bits": ([10**30, 1], [10**25, 3]),
    "tiny counts": ([1e-310, 3e-310], [2e-310, 1e-310]),
    "zero in p": ([0.5, 0, 0.5], [0.2, 0.3, 0.5]),
    "zero in both": ([0.5, 0, 0.5], [0.2, 0, 0.8]),
    "zero in q": ([0.5, 0.25, 0.25], [0.5, 0.5, 0]),
    "disjoint": ([1, 0], [0, 1]),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(("p", "q"), HARD.values(), ids=HARD)
def test_hard_distributions_are_exact(p, q, kind):
    assert float(info.entropy(kind(p))) == pytest.approx(exact("entropy", p, q), rel=1e-12, abs=0)
    for measure in PAIRED:
        assert float(measure(kind(p), kind(q))) == pytest.approx(exact(measure.__name__, p, q), rel=1e-6, abs=0)


def test_float32_neighbours_keep_their_divergence():
    p = np.array([0.3, 0.2, 0.5], np.float32)
    q = np.nextafter(p, np.array([1, 0, 1], np.float32))
    for measure in PAIRED:
        assert measure(p, q) == pytest.approx(exact(measure.__name__, p.tolist(), q.tolist()), rel=1e-6, abs=0)


def test_divergences_are_never_negative():
    rng = np.random.default_rng(0)
    p = rng.random((2000, 7))
    assert (info.kl_divergence(p, p * 3) >= 0).all()
    assert (info.js_divergence(p, p * 3) >= 0).all()
    assert (info.mutual_information(p[:, :, None] * p[:, None, :3]) >= 0).all()
    assert not np.signbit([info.entropy([1, 0]), info.surprisal(1), info.kl_divergence([1, 2], [1, 2])]).any()


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5,), -1),
        ((4, 5, 6), 0),
        ((4, 5, 6), 1),
        ((BLOCK // 3 + 1, 3), -1),
        ((1100, SHORT_ROW), 1),
        ((2, BLOCK + 1), 1),
    ],
)
def test_agrees_with_scipy(shape, axis, kind):
    p, q = np.random.default_rng(1).random((2, *shape))
    p.flat[::7] = 0
    a, b = kind(p), kind(q)
    entropy, kl = scipy.stats.entropy(p, base=2, axis=axis), scipy.stats.entropy(p, q, base=2, axis=axis)
    js = scipy.spatial.distance.jensenshannon(p, q, 2, axis=axis) ** 2
    for got, expected in [
        (info.entropy(a, base=2, axis=axis), entropy),
        (info.perplexity(a, axis=axis), 2**entropy),
        (info.kl_divergence(a, b, base=2, axis=axis), kl),
        (info.cross_entropy(a, b, base=2, axis=axis), entropy + kl),
        (info.js_divergence(a, b, base=2, axis=axis), js),
        (info.softmax(b * 30, axis=axis), scipy.special.softmax(q * 30, axis=axis)),
    ]:
        assert got.shape == expected.shape
        np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-9)


def test_one_distribution_broadcasts_against_a_batch():
    batch = np.random.default_rng(2).random((4, 3))
    np.testing.assert_allclose(info.kl_divergence(batch, [1, 2, 3]), scipy.stats.entropy(batch, [1, 2, 3], axis=-1))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_mutual_information(kind):
    tables = np.random.default_rng(3).integers(0, 9, (3, 4, 5))
    tables[:, 1], tables[:, :, 2] = 0, 0
    expected = [mutual_info_score(None, None, contingency=table) for table in tables]
    np.testing.assert_allclose(info.mutual_information(kind(tables.tolist())).tolist(), expected)
    turned = kind(tables.transpose(1, 0, 2).tolist())
    np.testing.assert_allclose(info.mutual_information(turned, axis=(0, 2)).tolist(), expected)


@pytest.mark.parametrize("table", [[[1, 0], [0, 1e-200]], [[10**8 + 1, 10**8], [10**8, 10**8]]])
def test_mutual_information_of_rare_and_nearly_independent_events(table):
    with mpmath.workdps(400):
        a, b, c, d = shares([*table[0], *table[1]])
        expected = float(exact_kl([a, b, c, d], [x * y for x in (a + b, c + d) for y in (a + c, b + d)]))
    assert info.mutual_information(table) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("measure", [*PAIRED, lambda p, q: info.perplexity(p) + info.mutual_information(q)])
@pytest.mark.parametrize("lead", [0, 5000], ids=["ordinary", "nearly certain"])
def test_gradients_match_finite_differences(measure, lead):
    p, q = torch.rand(2, 3, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(4)) + 0.1
    p[0, 0] += lead
    q[:2, 0] += lead
    assert torch.autograd.gradcheck(measure, (p.requires_grad_(), q.requires_grad_()), atol=1e-7)
    assert torch.autograd.gradgradcheck(measure, (p, q))


@pytest.mark.parametrize(
    "measure", [*PAIRED, lambda p, q: info.entropy(p) + info.mutual_information(torch.outer(p, q))]
)
@pytest.mark.parametrize("gone", [-math.inf, -460.0])
def test_vanishing_probabilities_leave_the_other_gradients_alone(measure, gone):
    def gradient(scores):
        scores = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(measure(*info.softmax(scores)), scores)[0]

    expected = torch.nn.functional.pad(gradient([[0.0, 1.0], [2.0, 0.5]]), (0, 1))
    torch.testing.assert_close(gradient([[0.0, 1.0, gone], [2.0, 0.5, gone]]), expected)


def test_gradients_at_zeros_and_tiny_beliefs():
    p = torch.tensor([1.0, 0.0], dtype=torch.float64, requires_grad=True)
    info.cross_entropy(p, [0.75, 0.25]).backward()
    torch.testing.assert_close(p.grad.tolist(), [0.0, math.log(3)])
    q = torch.tensor([1.0, 1e-200], dtype=torch.float64, requires_grad=True)
    info.kl_divergence([0.5, 0.5], q).backward()
    torch.testing.assert_close(q.grad.tolist(), [0.5, -0.5e200])
    assert torch.autograd.grad(info.surprisal(p)[0], p)[0].tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("p", "dtype"),
    [
        ([1, 1], np.float64),
        (np.ones(2, np.uint8), np.float64),
        (np.ones(2, bool), np.float64),
        (np.ones(2, np.float16), np.float32),
        (np.ones(2, np.float32), np.float32),
        (torch.ones(2, dtype=torch.int64), torch.float32),
        (torch.ones(2, dtype=torch.bfloat16), torch.float32),
        (torch.ones(2, dtype=torch.float64), torch.float64),
    ],
)
def test_the_result_has_the_inputs_kind_and_precision(p, dtype):
    for result in (info.entropy(p), info.kl_divergence([0.1, 0.9], p), info.softmax(p), info.surprisal(p)):
        assert result.dtype == dtype
    assert float(info.entropy(p, base=2)) == 1


@pytest.mark.parametrize("xp", [np, torch])
def test_an_empty_batch_gives_an_empty_result(xp):
    empty = xp.ones((0, 3))
    assert info.kl_divergence(empty, empty).shape == (0,)
    assert info.softmax(empty).shape == info.code_lengths(empty).shape == (0, 3)
    assert info.log_likelihood(empty, []) == 0


def test_inputs_are_not_modified():
    p = np.array([[3.0, 0.0], [1.0, 1e-9]])
    for measure in (info.entropy, info.softmax, info.code_lengths, info.mutual_information):
        measure(p)
    assert p.tolist() == [[3.0, 0.0], [1.0, 1e-9]]


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_outcomes(kind):
    assert info.one_hot(kind([2, 0]), 3).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert info.one_hot(kind([2, 0]), 3, axis=0).tolist() == [[0, 1], [0, 0], [1, 0]]
    assert info.softmax(kind([3e4, 3e4, -math.inf])).tolist() == [0.5, 0.5, 0]
    assert info.surprisal(kind([1, 0.25, 0]), base=2).tolist() == [0, 2, math.inf]
    table = kind([[0.5, 0.5], [0.75, 0.25]])
    assert info.log_likelihood(table, kind([0, 1]), base=2) == -3
    assert info.log_likelihood(table, [0, 0], base=2, axis=0) == -2
    assert info.log_likelihood(kind([0.75, 0.25]), [1, 1, 1], base=2) == -6
    assert info.log_likelihood(kind([1.0, 0.0]), 1) == -math.inf


def test_code_lengths_are_those_of_the_best_prefix_code():
    codes = np.array([c for c in itertools.product(range(1, 5), repeat=5) if sum(2.0**-n for n in c) <= 1])
    counts = np.random.default_rng(5).integers(1, 40, (50, 5)) ** 2
    lengths = info.code_lengths(counts)
    assert ((2.0**-lengths).sum(-1) == 1).all()
    assert ((lengths * counts).sum(-1) == (counts @ codes.T).min(-1)).all()
    assert info.code_lengths(torch.tensor(counts.T), axis=0).T.tolist() == lengths.tolist()


@pytest.mark.parametrize(("p", "lengths"), [([1] * 8, [3] * 8), ([1, 0, 1], [1, 0, 1]), ([5], [0])])
def test_code_lengths_at_the_edges(p, lengths):
    assert info.code_lengths(p).tolist() == lengths


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: info.entropy([0.5, -0.25]), ValueError, "p must .* got -0.25"),
        (lambda: info.entropy(torch.tensor([0.5, -0.25])), ValueError, "p must .* got -0.25"),
        (lambda: info.entropy([1, math.nan]), ValueError, "p must .* got nan"),
        (lambda: info.kl_divergence([1, 1], [1, math.inf]), ValueError, "q must .* got inf"),
        (lambda: info.entropy([[1, 1], [0, 0]]), ValueError, "positive total"),
        (lambda: info.entropy([]), ValueError, "at least one outcome"),
        (lambda: info.entropy(0.5), ValueError, "axis -1 .* 0 axes"),
        (lambda: info.entropy([[1, 2], [3]]), ValueError, "p must be a rectangular"),
        (lambda: info.entropy(["1", "2"]), TypeError, "p must hold real numbers"),
        (lambda: info.entropy([1j]), TypeError, "complex"),
        (lambda: info.entropy([1, 1], base=1), ValueError, "base .* got 1"),
        (lambda: info.kl_divergence([1], [1, 1]), ValueError, r"\(1,\) and \(2,\)"),
        (lambda: info.kl_divergence(np.ones((2, 4)), np.ones((3, 4))), ValueError, "must broadcast"),
        (lambda: info.mutual_information([1, 2]), ValueError, "joint"),
        (lambda: info.mutual_information([[1, 2]], axis=(1, -1)), ValueError, "two different axes"),
        (lambda: info.surprisal(1.5), ValueError, "got 1.5"),
        (lambda: info.softmax([-math.inf, -math.inf]), ValueError, "scores .* got -inf"),
        (lambda: info.one_hot([3], 3), ValueError, "labels .* got 3"),
        (lambda: info.one_hot([0.5], 3), TypeError, "labels must be integers"),
        (lambda: info.one_hot([0], 0), ValueError, "classes"),
        (lambda: info.log_likelihood([[0.5, 0.5]], [-1]), ValueError, "labels .* got -1"),
        (lambda: info.log_likelihood([[0.5, 0.5]], [0, 1]), ValueError, r"shape \(1,\)"),
        (lambda: info.log_likelihood([[0.5, 2]], [0]), ValueError, "probabilities .* got 2"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_lists_do_not_load_torch():
    code = "import sys; from myna import info; info.entropy([1, 2]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
