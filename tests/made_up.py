"""Made-up data sets whose truth is known."""

import csv

import numpy as np
from PIL import Image, ImageDraw

SIZE = (120, 90)
KINDS = {"disc": ((220, 60, 50), 40), "tile": ((50, 90, 220), 200)}  # Colour, and value in the masks.


def draw_shapes(rng):
    """A photo, its mask and its boxes: one shape in each half."""
    photo = Image.fromarray(rng.integers(90, 130, (SIZE[1], SIZE[0], 3), np.uint8))
    mask, boxes = Image.new("L", SIZE), []
    for left in (0, 60):
        name, (width, height) = rng.choice(list(KINDS)), rng.integers(20, 45, 2)
        x, y = left + rng.integers(60 - width), rng.integers(90 - height)
        for image, ink in zip((photo, mask), KINDS[name], strict=True):
            pen = ImageDraw.Draw(image)
            (pen.ellipse if name == "disc" else pen.rectangle)((x, y, x + width - 1, y + height - 1), ink)
        boxes.append((str(name), np.array([x, y, x + width, y + height])))
    return photo, mask, boxes


def write_shapes(root, task, train=30, test=8):
    rng, truth = np.random.default_rng(0), {}
    for split, number in (("train", train), ("test", test)):
        labels = root / split / ("labels" if task == "detect" else "masks")
        labels.mkdir(parents=True)
        (root / split / "images").mkdir()
        for i in range(number):
            photo, mask, boxes = draw_shapes(rng)
            photo.save(path := root / split / "images" / f"{i}.png")
            truth[path] = boxes if task == "detect" else np.array(mask)
            if task == "segment":
                mask.save(labels / f"{i}.png")
                continue
            rows = [
                (list(KINDS).index(name), *(b[:2] + b[2:]) / 2 / SIZE, *(b[2:] - b[:2]) / SIZE) for name, b in boxes
            ]
            (labels / f"{i}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    if task == "detect":
        (root / "classes.txt").write_text("disc\ntile\n")
    return truth


def write_table(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def write_brightness(root, number=40):
    """Noisy grey photos, each with its brightness in metadata.csv."""
    rng = np.random.default_rng(0)
    levels, names = rng.uniform(40, 220, number).round(1), [f"{i}.png" for i in range(number)]
    write_table(root / "metadata.csv", file_name=names, level=levels)
    for name, level in zip(names, levels, strict=True):
        Image.fromarray((level + rng.normal(0, 10, (32, 32, 3))).clip(0, 255).astype(np.uint8)).save(root / name)
    return root


def write_rings(path, number=300, flipped=0, classes=3):
    """A table whose class is the ring that a point lies on. The first rows have wrong labels."""
    rng = np.random.default_rng(0)
    ring, angle = rng.integers(classes, size=number), rng.uniform(0, 2 * np.pi, number)
    radius, labels = 1 + ring + rng.normal(0, 0.1, number), ring.copy()
    labels[:flipped] = (labels[:flipped] + rng.integers(1, classes, flipped)) % classes
    return write_table(path, x=radius * np.cos(angle), z=radius * np.sin(angle), label=[f"ring {k}" for k in labels])
