"""Train a character-level recurrent network, and compare its bits per character with the text's letter entropy.

The entropy is the best that any model can do without context. The text is Python's built-in help, or a file of yours.
"""

import argparse
import math
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn

from myna import info, losses

WINDOW = 64


class CharRNN(nn.Module):
    def __init__(self, letters: int, width: int = 128) -> None:
        super().__init__()
        self.embed = nn.Embedding(letters, 32)
        self.recur = nn.GRU(32, width, batch_first=True)
        self.score = nn.Linear(width, letters)

    def forward(self, codes: Tensor) -> Tensor:
        return self.score(self.recur(self.embed(codes))[0])


def surprise(model: CharRNN, windows: Tensor) -> Tensor:
    """The mean surprise of each next character. The logits are (windows, time, letters), so the classes are last."""
    return losses.cross_entropy(model(windows[:, :-1]), windows[:, 1:], dim=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    # The help repeats whole paragraphs, which would leak into the held-out part.
    paragraphs = dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))
    text = options.text.read_text("utf-8") if options.text else " ".join(" ".join(paragraphs).split())
    if len(text) < 20 * WINDOW:
        parser.error(f"the text needs at least {20 * WINDOW} characters")

    letters, codes = torch.tensor([ord(letter) for letter in text]).unique(return_inverse=True)
    split = len(codes) * 9 // 10
    train, held_out = codes[:split].unfold(0, WINDOW + 1, 1), codes[split:].unfold(0, WINDOW + 1, WINDOW)

    torch.manual_seed(0)
    model = CharRNN(len(letters))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for step in range(1, options.steps + 1):
        loss = surprise(model, train[torch.randint(len(train), (32,))])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step}: {loss.item() / math.log(2):.2f} bits per character")

    with torch.no_grad():
        bits = surprise(model, held_out).item() / math.log(2)
    print(
        f"Letter entropy of the held-out text: {info.entropy(codes[split:].bincount(), base=2):.2f} bits per character"
    )
    print(f"The network on that text: {bits:.2f} bits per character")


if __name__ == "__main__":
    main()
