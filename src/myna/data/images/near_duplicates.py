"""Finding the photos that look alike, as copies do though re-encoded, resized, brightened, trimmed or mirrored.

Coarse shapes give each photo a few candidates. A candidate is laid over the photo, and then their fine details must
agree everywhere: different photos of one scene share the coarse shapes only.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from myna.data.components import components, first_equal
from myna.data.images.signatures import GREY, TINT, colours, greys, sides

SMALLEST_SIDE = 40  # With fewer pixels, different digits or glyphs look like copies.
_LEAST_LIKENESS = (0.7, 0.85, 0.9)  # The cosine of coarse shapes that makes a first, second and third candidate.
_LEAST_AGREEMENT = 0.87  # The cosine of details. Different trousers, laid out alike, reach 0.81.
_MOST_MISMATCH = 0.8  # Of details in the worst patch, as a mean square. A small object that has moved exceeds it.
_MOST_TINT = 25  # In levels of 255. Brightening shifts colours almost this far where it clips them.
_NOISE = 1.5  # Details of fewer levels than this may come from compression.
_MOST_MOVE = 1.5  # For each of two photos, in pixels of a signature.
_WAVES = 7
_BLOCK = 256
_SUBPIXELS = 32

_PLACES = np.arange(GREY, dtype=np.float32)
_FROM_CENTRE = (_PLACES - (GREY - 1) / 2) / (GREY / 2)


def _blur(width: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((_PLACES[:, None] - _PLACES) / width) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers would slow every product.
    return weights / weights.sum(1, keepdims=True)


def _cubic() -> np.ndarray:
    """For each place between pixels, the weights of a row's pixels in Catmull–Rom interpolation."""
    d = np.abs(np.arange((GREY - 1) * _SUBPIXELS + 1, dtype=np.float32)[:, None] / _SUBPIXELS - _PLACES)
    weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * np.minimum(d - 2, 0) ** 2)
    return weights / weights.sum(1, keepdims=True)


_SLIGHT, _SOFT, _WIDE, _CUBIC = _blur(0.7), _blur(1.0), _blur(2.0), _cubic()


def duplicate_groups(signatures: np.ndarray, shorter_sides: np.ndarray | None = None) -> np.ndarray:
    """For each photo, the index of the first one that a chain of near duplicates connects it to: its own, if none.

    `shorter_sides` are those of the files, in pixels. A signature cannot tell that a tiny photo was enlarged for it.
    """
    groups = first_equal(row.tobytes() for row in signatures)
    if not len(groups):
        return groups
    side = sides(signatures) if shorter_sides is None else np.minimum(sides(signatures), shorter_sides)
    searched = np.unique(groups[side >= SMALLEST_SIDE])
    if len(searched) < 2:
        return groups
    partners, mirrored = _candidates(*_shapes(greys(signatures)[searched]), _LEAST_LIKENESS)
    for partner, mirror in zip(partners, mirrored, strict=True):
        rows = np.flatnonzero((partner >= 0) & (groups[searched] != groups[searched[partner]]))
        first, second, mirror = searched[rows], searched[partner[rows]], mirror[rows]
        same = np.zeros(len(rows), bool)
        for part in _blocks(len(rows), 64):
            same[part] = are_alike(signatures[first[part]], signatures[second[part]], mirror[part])
        groups = components(len(groups), groups[first[same]], groups[second[same]])[groups]
    return groups


def likeliest_pairs(signatures: np.ndarray, kinds: np.ndarray, most: int) -> Iterator[tuple[int, int, bool]]:
    """Each photo with the `most` earlier ones of another kind that are most like it, and whether as mirror images."""
    partners, mirrored = _candidates(*_shapes(greys(signatures)), [0] * most, kinds)
    for rank, row in np.argwhere(partners >= 0).tolist():
        yield row, partners[rank, row], mirrored[rank, row]


def _blocks(count: int, size: int = _BLOCK) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _shapes(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit vector of slow cosine waves for each photo, in two parts: a mirror changes the sign of the second."""
    waves = np.arange(_WAVES, dtype=np.float32)
    basis = np.cos(np.pi / GREY * waves[:, None] * (_PLACES + 0.5))
    shapes = np.concatenate([basis @ grey[part].astype(np.float32) @ basis.T for part in _blocks(len(grey))])
    shapes *= np.hypot(waves[:, None], waves)  # Or the slowest waves, which many photos share, would decide.
    shapes /= np.linalg.norm(shapes, axis=(1, 2), keepdims=True) + 1
    return shapes[:, :, ::2].reshape(len(grey), -1), shapes[:, :, 1::2].reshape(len(grey), -1)


def _candidates(
    even: np.ndarray, odd: np.ndarray, least_likeness: Sequence[float], kinds: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Ranks × photos: the earlier photos that are most like each (-1 for none), and whether as mirror images.

    A few are enough to connect any number of copies, and they bound the work where all photos are alike.
    """
    partners = np.full((len(least_likeness), len(even)), -1)
    space = np.empty((2, _BLOCK * len(even)), np.float32)
    for part in _blocks(len(even)):
        rows = np.arange(part.stop - part.start)
        likeness, turning = space[:, : len(rows) * part.stop].reshape(2, len(rows), -1)
        np.matmul(even[part], even[: part.stop].T, out=likeness)
        likeness += np.abs(np.matmul(odd[part], odd[: part.stop].T, out=turning), out=turning)
        likeness[:, part][rows[:, None] <= rows] = -1
        if kinds is not None:
            likeness[kinds[part, None] == kinds[: part.stop]] = -1
        for partner, least in zip(partners, least_likeness, strict=True):
            best = likeness.argmax(1)
            partner[part] = np.where(likeness[rows, best] >= least, best, -1)
            likeness[rows, best] = -1
    return partners, np.array([(odd * odd[partner]).sum(1) < 0 for partner in partners])


def are_alike(first: np.ndarray, second: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Whether each pair of signatures may show one photo, with the second mirrored where that is asked for."""
    agreement, mismatch, tint = _compare(first, second, mirrored)
    return (agreement >= _LEAST_AGREEMENT) & (mismatch <= _MOST_MISMATCH) & (tint <= _MOST_TINT)


def _compare(first: np.ndarray, second: np.ndarray, mirrored: np.ndarray) -> tuple[np.ndarray, ...]:
    a, b, offsets = _overlay(greys(first).astype(np.float32), _mirror(greys(second), mirrored))
    covered = np.minimum(_PLACES, GREY - 1 - _PLACES) >= np.abs(offsets) + 0.5
    inside = covered[:, 0, :, None] & covered[:, 1, None, :]
    a, b = _details(a) * inside, _details(b) * inside
    agreement = _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b) + 1)  # Flat photos agree on nothing.
    mismatch = _filter((a - b) ** 2, _WIDE).max((1, 2))
    hues = _hues(colours(first).astype(np.float32), offsets), _hues(_mirror(colours(second), mirrored), -offsets)
    return agreement, mismatch, _tint(*hues)


def _mirror(images: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    images = images.astype(np.float32)
    images[mirrored] = images[mirrored, :, ::-1]
    return images


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nij->n", a, b)


def _filter(grey: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ (grey.reshape(-1, GREY) @ weights.T).reshape(len(grey), GREY, -1)


def _overlay(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both photos, shifted and zoomed halfway to each other, and how far the first one's rows and columns moved.

    This is Lucas and Kanade's method: regress the difference on the slopes, move, and repeat.
    """
    move = np.zeros((len(a), 3), np.float32)  # Down, right and zoom, in pixels at the edge.
    moved_a, moved_b = a, b
    for _ in range(3):
        x, y = _outline(moved_a), _outline(moved_b)
        both = (x + y) / 2
        down, right = both[:, 2:, 1:-1] - both[:, :-2, 1:-1], both[:, 1:-1, 2:] - both[:, 1:-1, :-2]
        zoom = down * _FROM_CENTRE[2:-2, None] + right * _FROM_CENTRE[2:-2]
        slopes = np.stack([down, right, zoom], 1).reshape(len(a), 3, -1)
        normal = slopes @ slopes.transpose(0, 2, 1) + 1e-3 * np.eye(3, dtype=np.float32)
        step = np.linalg.solve(normal, slopes @ (y - x)[:, 1:-1, 1:-1].reshape(len(a), -1, 1))[..., 0]
        move = (move + step).clip(-_MOST_MOVE, _MOST_MOVE)
        offsets = move[:, :2, None] + move[:, 2:, None] * _FROM_CENTRE
        moved_a, moved_b = _resample(a, offsets), _resample(b, -offsets)
    return moved_a, moved_b, offsets


def _outline(grey: np.ndarray) -> np.ndarray:
    """Soft edges, whatever the brightness and contrast."""
    edges = _filter(grey, _SLIGHT[1:-1]) - _filter(grey, _WIDE[1:-1])
    return edges / np.sqrt(_dot(edges, edges) + 1)[:, None, None]


def _resample(grey: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    steps = np.rint((_PLACES + offsets) * _SUBPIXELS).astype(np.intp).clip(0, len(_CUBIC) - 1)
    return _CUBIC[steps[:, 0]] @ grey @ np.ascontiguousarray(_CUBIC[steps[:, 1]].transpose(0, 2, 1))


def _details(grey: np.ndarray) -> np.ndarray:
    """What blurring removes, evened out so that faint texture counts as much as a strong outline."""
    fine = grey - _filter(grey, _SOFT)
    return fine / np.sqrt(_filter(fine**2, _SOFT) + _NOISE**2)


def _hues(colour: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Channels × rows × columns of colour less its grey, at the moved corners where four cells meet."""
    cell = GREY // TINT
    places = np.arange(TINT - 1) + 0.5 + offsets[:, :, cell::cell] / cell
    weights = np.maximum(1 - np.abs(places[..., None] - np.arange(TINT)), 0)
    channels = colour.transpose(0, 3, 1, 2)
    return weights[:, :1] @ (channels - channels.mean(1, keepdims=True)) @ weights[:, 1:].transpose(0, 1, 3, 2)


def _tint(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The largest difference in colour, brightness and strength aside: one product shot may come in many colours."""
    gain = ((a * b).sum((1, 2, 3)) / ((b * b).sum((1, 2, 3)) + 1)).clip(2 / 3, 3 / 2)
    return np.linalg.norm(a - gain[:, None, None, None] * b, axis=1).max((1, 2))
