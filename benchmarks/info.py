"""Race myna.info against SciPy and scikit-learn on float64 arrays. Prints Markdown."""

import argparse
import re
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy
from sklearn.metrics import mutual_info_score
from stopwatch import describe_machine, medians, ms, print_row, start_table

from myna import info

SHAPES = [(10,), (2_000_000,), (200_000, 10), (2000, 1000)]

# Each of Myna's functions, with its peer, the number of arrays that they take, and the shapes to try.
RACES: list[tuple[Callable, Callable, int, list[tuple[int, ...]]]] = [
    (info.entropy, partial(scipy.stats.entropy, axis=-1), 1, SHAPES),
    (info.cross_entropy, lambda p, q: -scipy.special.xlogy(shares(p), shares(q)).sum(-1), 2, SHAPES),
    (info.kl_divergence, partial(scipy.stats.entropy, axis=-1), 2, SHAPES),
    (info.js_divergence, lambda p, q: scipy.spatial.distance.jensenshannon(p, q, axis=-1) ** 2, 2, SHAPES),
    (info.softmax, partial(scipy.special.softmax, axis=-1), 1, SHAPES),
    (info.mutual_information, lambda table: mutual_info_score(None, None, contingency=table), 1, [(1000, 1000)]),
]


def shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--seconds", type=float, default=0.5, help="time to spend on each row, for at least 5 rounds")
    options = parser.parse_args()

    print(f"{describe_machine()}, NumPy {np.__version__}, SciPy {scipy.__version__}.")
    start_table("Information measures, milliseconds", "Work", "Myna", "Peer", "Speed-up")
    rng, ratios = np.random.default_rng(0), []
    for ours, peer, arguments, shapes in RACES:
        for shape in shapes:
            name = f"{ours.__name__} {'×'.join(map(str, shape))}"
            if not re.search(options.rows, name):
                continue
            counts = rng.integers(1, 100, (arguments, *shape)).astype(np.float64)
            np.testing.assert_allclose(ours(*counts), peer(*counts), rtol=1e-8)
            times = medians({"myna": partial(ours, *counts), "peer": partial(peer, *counts)}, options.seconds)
            ratios.append(times["peer"] / times["myna"])
            print_row(name, ms(times["myna"]), ms(times["peer"]), f"{ratios[-1]:.1f}x")
    if not ratios:
        parser.error("no row matches")
    print(f"\nSpeed-up: geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x.")


if __name__ == "__main__":
    main()
