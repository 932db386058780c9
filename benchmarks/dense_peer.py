"""What a user would write instead of Myna: torchvision's FCOS for boxes, or a U-Net for masks, each on a ResNet-18.

    python benchmarks/dense_peer.py DATA RESULT.json [--ignore-index N] [--steps N]

They learn from the train split. Myna's readers supply the labels, and the scored split is the one that Myna scores.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional as T

from myna.data.annotations.frames import Boxes
from myna.data.annotations.scheme import IGNORED
from myna.data.dataset import ReadOptions
from myna.data.images.photo import Photo
from myna.data.images.scan import scan
from myna.data.read import read_dataset
from myna.data.targets import Objects
from myna.tasks import task_for

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STEPS = {"segment": 779, "detect": 762}


class Example(NamedTuple):
    row: int
    photo: Photo
    boxes: Boxes | None


def examples(dataset, split):
    targets, has_boxes = dataset.targets, isinstance(dataset.targets, Objects)
    return [
        Example(row, photo, targets.boxes(row, photo, targets.classes) if has_boxes else None)
        for row, photo in enumerate(dataset.photos)
        if dataset.splits[row] == split
    ]


def mask(example, dataset):
    return dataset.targets.read(example.row, example.photo)


def pixels(example):
    with Image.open(example.photo.source) as image:
        return T.to_dtype(T.to_image(ImageOps.exif_transpose(image).convert("RGB")), scale=True)


def fit(net, loss, steps, lr):
    """Returns seconds per step, leaving out the first three."""
    optimiser = torch.optim.AdamW(net.parameters(), lr)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, lr, total_steps=steps, pct_start=0.15)
    for step in range(steps):
        if step == 3:
            start = time.perf_counter()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 10)
        optimiser.step(), optimiser.zero_grad(), schedule.step()
    net.eval()
    return (time.perf_counter() - start) / (steps - 3)


def unet(train, dataset, steps):
    import segmentation_models_pytorch as smp

    net = smp.Unet("tu-resnet18.a1_in1k", encoder_weights=True, classes=len(dataset.targets.classes))
    side = min(256, -(-max(train[0].photo.size) // 32) * 32)

    def crop():
        example = random.choice(train)
        x, y = T.normalize(pixels(example), MEAN, STD), torch.from_numpy(mask(example, dataset)).long()
        grow = (0, max(side - y.shape[1], 0), 0, max(side - y.shape[0], 0))
        x, y = F.pad(x, grow), F.pad(y, grow, value=IGNORED)
        top, left = (random.randint(0, n - side) for n in y.shape)
        x, y = (t[..., top : top + side, left : left + side] for t in (x, y))
        return (x.flip(-1), y.flip(-1)) if random.random() < 0.5 else (x, y)

    def loss():
        x, y = map(torch.stack, zip(*(crop() for _ in range(4)), strict=True))
        return F.cross_entropy(net(x), y, ignore_index=IGNORED)

    @torch.inference_mode()
    def predict(example):
        x = T.normalize(pixels(example), MEAN, STD)[None]
        h, w = x.shape[2:]
        return net(F.pad(x, (0, -w % 32, 0, -h % 32)))[0, :, :h, :w].argmax(0).numpy()

    return predict, fit(net, loss, steps, 2e-3)


def fcos(train, dataset, steps):
    from torchvision.models import resnet18
    from torchvision.models.detection import FCOS
    from torchvision.models.detection.backbone_utils import BackboneWithFPN
    from torchvision.models.detection.fcos import FCOSHead
    from torchvision.ops import FrozenBatchNorm2d
    from torchvision.ops.feature_pyramid_network import LastLevelP6P7

    classes = len(dataset.targets.classes)
    body = resnet18(norm_layer=FrozenBatchNorm2d)
    body.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict(), strict=False)
    pyramid = BackboneWithFPN(
        body, {"layer2": "0", "layer3": "1", "layer4": "2"}, [128, 256, 512], 128, LastLevelP6P7(128, 128)
    )
    net = FCOS(pyramid, classes, min_size=320, max_size=533, head=FCOSHead(128, 1, classes, 2), score_thresh=0.05)

    def draw():
        example = random.choice(train)
        wanted = ~example.boxes.ignored
        x, b = pixels(example), torch.from_numpy(example.boxes.xyxy[wanted])
        if random.random() < 0.5:
            x, b = x.flip(-1), torch.stack([x.shape[2] - b[:, 2], b[:, 1], x.shape[2] - b[:, 0], b[:, 3]], 1)
        return x, {"boxes": b, "labels": torch.from_numpy(example.boxes.labels[wanted])}

    def loss():
        return sum(net(*map(list, zip(draw(), draw(), strict=True))).values())

    @torch.inference_mode()
    def predict(example):
        out = net([pixels(example)])[0]
        return out["boxes"].numpy(), out["labels"], out["scores"]

    return predict, fit(net, loss, steps, 5e-4)


def score_masks(predict, test, dataset):
    """Mean IoU over all pixels, of the classes that the scored masks have."""
    n = len(dataset.targets.classes)
    confusion = np.zeros((n, n))
    for example in test:
        truth = mask(example, dataset).astype(int)
        confusion += np.bincount((truth * n + predict(example))[truth != IGNORED], minlength=n * n).reshape(n, n)
    hits, present = confusion.diagonal(), confusion.sum(1) > 0
    return {"miou": float(np.mean(hits[present] / (confusion.sum(0) + confusion.sum(1) - hits)[present]))}


def score_boxes(predict, test, dataset):
    from faster_coco_eval import COCO, COCOeval_faster

    def entries(image, xyxy, labels, key, values):
        rows = zip(xyxy.tolist(), labels.tolist(), values.tolist(), strict=True)
        return [
            {"image_id": image, "category_id": k, "bbox": [x, y, r - x, b - y], "area": (r - x) * (b - y), key: value}
            for (x, y, r, b), k, value in rows
        ]

    def coco(annotations):
        return COCO(
            {
                "images": [{"id": i} for i in range(len(test))],
                "categories": [{"id": k} for k in range(len(dataset.targets.classes))],
                "annotations": [entry | {"id": i} for i, entry in enumerate(annotations, 1)],
            }
        )

    truths, guesses = [], []
    for i, example in enumerate(test):
        truths += entries(i, example.boxes.xyxy, example.boxes.labels, "iscrowd", example.boxes.ignored.astype(int))
        xyxy, labels, scores = predict(example)
        guesses += entries(i, xyxy, labels, "score", scores)
    evaluation = COCOeval_faster(coco(truths), coco(guesses), "bbox")
    evaluation.run()
    return {"map": float(evaluation.stats[0]), "map50": float(evaluation.stats[1])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("result", type=Path)
    parser.add_argument("--ignore-index", type=int)
    parser.add_argument("--steps", type=int, help="stop after this many, and give no score")
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    dataset = scan(read_dataset(arguments.data, ReadOptions(ignore_index=arguments.ignore_index)))
    task = task_for(dataset.targets).name
    name, learn, score = ("FCOS", fcos, score_boxes) if task == "detect" else ("U-Net", unet, score_masks)
    full = STEPS[task]
    predict, per_step = learn(examples(dataset, "train"), dataset, arguments.steps or full)
    scores = {} if arguments.steps else score(predict, examples(dataset, dataset.scored_split), dataset)
    arguments.result.write_text(json.dumps({"name": name, "steps": full, "training": per_step * full, **scores}))


if __name__ == "__main__":
    main()
