"""From a head's outputs to boxes.

Each cell gives a logit per class, its log-distance to the four edges of its box, and for each of the four kinds of edge
how far the nearest one is. A cell in the middle of a large object cannot see the edges well, so it only says roughly
where they are, and the cells there correct it.

Export traces this code. A trace keeps `len` as a constant and mistakes a negative axis in `movedim`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

CELLS_PER_PATCH = 2
EDGE_OUTPUTS = 8
MOST_BOXES = 1000
_CANDIDATES, _FAINTEST = 6000, -4.0
_SAME_OBJECT, _VOTING = 0.55, 0.6  # IoUs.


def decode(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Logits, rough and corrected boxes for each photo and cell, and the cells' centres, all measured in cells."""
    rows, columns = outputs.shape[2:]
    cells = outputs.permute(0, 2, 3, 1).flatten(1, 2)
    down, across = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    centres = torch.stack([across, down], -1).flatten(0, 1).to(cells) + 0.5
    # Down to -1: a box smaller than a cell may not reach the centre of the cell that finds it.
    reach = cells[..., -8:-4].clamp(max=8).exp() - 1
    rough = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)

    x1, y1, x2, y2 = rough.detach().unbind(-1)
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    places = torch.stack([torch.stack([x1, x, x2, x], 1) / columns, torch.stack([y, y1, y, y2], 1) / rows], -1)
    maps = outputs[:, -4:].reshape(-1, 1, rows, columns)
    corrections = _sample(maps, 2 * places.flatten(0, 1)[:, None] - 1)
    return cells[..., :-EDGE_OUTPUTS], rough, rough + corrections.reshape(len(outputs), 4, -1).transpose(1, 2), centres


def _sample(maps: Tensor, grid: Tensor) -> Tensor:
    if maps.is_mps:  # torch 2.11 has no backward for it on Apple's GPUs, and these maps are tiny.
        return _sample(maps.cpu(), grid.cpu()).to(maps.device)
    return F.grid_sample(maps, grid, align_corners=False)


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """Of (..., n, 4) and (..., m, 4) boxes, as (..., n, m). A box that is inside out overlaps nothing."""
    a, b = first[..., None, :].unbind(-1), second[..., None, :, :].movedim(second.ndim, 0).contiguous()
    width, height = ((torch.minimum(a[k + 2], b[k + 2]) - torch.maximum(a[k], b[k])).clamp_(min=0) for k in (0, 1))
    common = width.mul_(height)
    areas = [((box[2] - box[0]) * (box[3] - box[1])).abs() for box in (a, b)]
    return common / (areas[0] + areas[1] - common).clamp_(min=1e-12)


def find_boxes(output: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """One photo's boxes in its own pixels, with their logits and classes, the surest first."""
    from torchvision.ops import batched_nms

    logits, _, boxes, centres = decode(output[None])
    grid = (centres[-1] + 0.5).repeat(2)
    logits, boxes = logits[0], torch.minimum(boxes[0].clamp(min=0), grid)
    cells, labels = ((logits > _FAINTEST) & (boxes[:, 2:] > boxes[:, :2]).all(1, keepdim=True)).nonzero().unbind(1)
    count: Any = torch.as_tensor(cells.shape[0]).clamp(max=_CANDIDATES)
    best = logits[cells, labels].topk(count)
    logits, boxes, labels = best.values, boxes[cells[best.indices]], labels[best.indices]
    kept = batched_nms(boxes, logits, labels, _SAME_OBJECT)[:MOST_BOXES]
    # The boxes that were suppressed still have a say in where the survivor lies.
    votes = ((pairwise_iou(boxes[kept], boxes) > _VOTING) & (labels[kept, None] == labels)) * logits.sigmoid()
    votes[torch.arange(kept.shape[0]), kept] = logits[kept].sigmoid()
    shares = (votes @ boxes / votes.sum(1, keepdim=True) / grid).clamp(0, 1)
    return shares * torch.tensor(size * 2), logits[kept], labels[kept]
