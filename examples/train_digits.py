"""Trains a small convolutional network on scikit-learn's 8x8 handwritten digits.

The data is the test part of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak,
UCI Machine Learning Repository, CC BY 4.0), which comes with scikit-learn.
"""

import argparse
import math

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import cltensor as ct
from cltensor import nn

BATCH = 64
PEAK_RATE = 5e-3


def build_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(model: nn.Module, images: ct.Tensor, labels: ct.Tensor, epochs: int, seed: int) -> None:
    optimizer = ct.optim.AdamW(model)
    loss_and_gradients = nn.value_and_grad(
        model, lambda x, y: nn.functional.cross_entropy(model(x), y)
    )

    @ct.compile
    def step(x: ct.Tensor, y: ct.Tensor) -> ct.Tensor:
        loss, gradients = loss_and_gradients(x, y)
        optimizer.step(gradients)
        return loss

    random, batches = ct.random.default_rng(seed), len(images) // BATCH
    with trange(epochs, desc="training", unit="epoch") as progress:
        for epoch in progress:
            order, total = random.permutation(len(images)), 0.0
            for batch in range(batches):
                done = (epoch + batch / batches) / epochs
                optimizer.lr = PEAK_RATE * (1 + math.cos(math.pi * done)) / 2
                chosen = order[batch * BATCH : (batch + 1) * BATCH]
                total += step(images[chosen], labels[chosen])
            progress.set_postfix(loss=f"{total / batches:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    parts = train_test_split(images, digits.target, random_state=0, stratify=digits.target)
    train_images, test_images, train_labels, test_labels = map(ct.asarray, parts)

    nn.manual_seed(options.seed)
    model = build_model().to(ct.float32)
    train(model, train_images, train_labels, options.epochs, options.seed)

    guesses = ct.argmax(model.eval()(test_images), axis=1)
    right = int(ct.count_nonzero(guesses == test_labels))
    share = right / len(test_labels)
    print(f"{right} of {len(test_labels)} held-out digits right ({share:.1%}), on {guesses.device}")


if __name__ == "__main__":
    main()
