"""Time every command for every task, on small and large made-up inputs. It needs no data.

python benchmarks/tour.py [--only table]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import timed
from dense import write_other_photos
from PIL import Image
from stopwatch import describe_machine, print_row, start_table

RNG = np.random.default_rng(0)


def write_photo(path, size, pattern):
    """Blotches that follow a class's pattern, with grain so that the file is as hard to decode as a real photo."""
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = (pattern + RNG.integers(0, 100, pattern.shape)).astype(np.uint8)
    smooth = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
    Image.fromarray(smooth + RNG.integers(0, 12, (size[1], size[0], 1), np.uint8)).save(path, quality=88)


def write_classes(folder, classes, each, size):
    for k in range(classes):
        pattern = RNG.integers(0, 120, (6, 6, 3))
        for i in range(each):
            write_photo(folder / f"class {k}" / f"{i}.jpg", size, pattern)
    return folder


def write_table(path, rows, columns):
    x = RNG.normal(size=(rows, columns))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + 0.2 * RNG.normal(size=rows)
    np.savetxt(path, np.c_[x, y], "%.4f", ",", header=",".join([*(f"x{k}" for k in range(columns)), "y"]), comments="")
    return path


def write_predictions(path, rows, classes):
    chances = RNG.dirichlet([0.05] * classes, rows)
    labels = (chances.cumsum(1) < RNG.random((rows, 1))).sum(1).clip(max=classes - 1)
    header = ",".join(["label", *map(str, range(classes))])
    np.savetxt(path, np.c_[labels, chances], ["%d", *["%.5g"] * classes], ",", header=header, comments="")
    return path


def start_up(root):
    yield "--help", ["--help"]
    yield "info", ["info", "0.75,0.25", "0.5,0.5"]
    yield "demo", ["demo", "--out", root / "demo"]


def classify(root):
    small, run = write_classes(root / "small", 4, 10, (500, 375)), root / "run"
    large, many = write_classes(root / "large", 2, 10, (4000, 3000)), write_classes(root / "many", 200, 5, (256, 256))
    yield "train, 40 photos, preparing the backbone", ["train", small, "--out", run]
    yield "train, 20 photos of 12 megapixels", ["train", large, "--out", root / "a"]
    yield "train, 1,000 photos of 200 classes", ["train", many, "--out", root / "b"]
    yield "the same on a warm cache", ["train", many, "--out", root / "c"]
    yield "audit, the same", ["audit", many, "--out", root / "d"]
    yield "evaluate, the same", ["evaluate", root / "b", many]
    yield "predict, one photo", ["predict", run, small / "class 0/0.jpg"]
    yield "predict, 20 photos of 12 megapixels", ["predict", run, large]
    yield "export", ["export", run, "--out", root / "model.onnx"]


def regress(root):
    data, run = write_classes(root / "data", 4, 25, (500, 375)), root / "run"
    rows = (f"class {k}/{i}.jpg,{k + RNG.random():.3f}" for k in range(4) for i in range(25))
    (data / "metadata.csv").write_text("\n".join(["file_name,size", *rows]))
    yield "train, 100 photos", ["train", data, "--out", run]
    yield "predict, one photo", ["predict", run, data / "class 0/0.jpg"]
    yield "export", ["export", run, "--out", root / "model.onnx"]


def dense(task):
    def steps(root):
        data, run = write_other_photos(root / "data", task, (640, 480)), root / "run"
        write_photo(root / "large.jpg", (4000, 3000), np.zeros((6, 6, 3)))
        yield "train, 16 photos for 20 epochs", ["train", data, "--out", run, "--epochs", 20]
        yield "evaluate, 8 photos", ["evaluate", run, data]
        yield "predict, one photo", ["predict", run, data / "test/images/0.jpg", "--out", root / "a"]
        yield "predict, one of 12 megapixels", ["predict", run, root / "large.jpg", "--out", root / "b"]
        yield "export", ["export", run, "--out", root / "model.onnx"]

    return steps


def table(root):
    for rows in (1000, 100_000, 1_000_000):
        data, run = write_table(root / f"{rows}.csv", rows, 10), root / f"run{rows}"
        yield f"train, {rows:,} rows of 10 features", ["train", data, "--out", run]
        yield "predict, the same", ["predict", run, data, "--out", root / f"out{rows}.csv"]
    yield "audit, 100,000 rows of predictions", ["audit", write_predictions(root / "p.csv", 100_000, 10), "--json"]


PARTS = {
    "start-up": start_up,
    "classify": classify,
    "regress": regress,
    "detect": dense("detect"),
    "segment": dense("segment"),
    "table": table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parts = parser.parse_args().only
    start_table(f"Whole commands: {describe_machine()}", "Command", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        for part in parts:
            Path(scratch, part).mkdir()
            for name, arguments in PARTS[part](Path(scratch, part)):
                done = timed("-m", "myna", *arguments, MYNA_CACHE=str(Path(scratch, "cache")))
                print_row(f"{part}: {name}", f"{done.seconds:.2f}", f"{done.gigabytes:.2f}")


if __name__ == "__main__":
    main()
