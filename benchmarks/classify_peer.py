"""What an expert would write instead of Myna: timm's DINOv2-S at 224 px, and scikit-learn's logistic regression.

python benchmarks/classify_peer.py DATA RESULT.json
"""

import json
import sys
import time
from pathlib import Path

import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression


def embed(paths):
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224)
    network = network.eval().to(dtype)
    crop = timm.data.create_transform(224, crop_pct=1.0, interpolation="bicubic")
    features = []
    with torch.inference_mode():
        for start in range(0, len(paths), 16):
            batch = torch.stack([crop(Image.open(path).convert("RGB")) for path in paths[start : start + 16]])
            features.append(network(batch.to(dtype)).float())
    return torch.cat(features).numpy()


def main(data, result):
    start = time.perf_counter()
    # Like Myna, it learns from the validation photos too.
    photos = sorted(data.glob("*/*/*"))
    train = [path for path in photos if path.parent.parent.name != "test"]
    test = [path for path in photos if path.parent.parent.name == "test"]
    features = embed(train + test)
    model = LogisticRegression(max_iter=2000).fit(features[: len(train)], [path.parent.name for path in train])
    probabilities = model.predict_proba(features[len(train) :])
    seconds = time.perf_counter() - start
    labels = [model.classes_.tolist().index(path.parent.name) for path in test]
    result.write_text(json.dumps({"seconds": seconds, "labels": labels, "probabilities": probabilities.tolist()}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
