"""Twenty training steps, written once for cltensor and PyTorch.

Run where PyTorch is installed, this file rewrites data/pytorch_losses.json.
"""

import json
from pathlib import Path

import numpy as np

LOSSES = Path(__file__).parent / "data" / "pytorch_losses.json"

#: name: (optimiser, its settings, loss, its settings, kind of target)
RUNS = {
    "sgd": ("SGD", {"lr": 0.05}, "MSELoss", {}, "shares"),
    "dampened": (
        "SGD",
        {"lr": 0.05, "momentum": 0.8, "dampening": 0.3},
        "CrossEntropyLoss",
        {"label_smoothing": 0.2},
        "shares",
    ),
    "nesterov": (
        "SGD",
        {"lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01},
        "CrossEntropyLoss",
        {"weight": np.arange(1.0, 6.0), "ignore_index": 2, "label_smoothing": 0.1},
        "classes",
    ),
    "adam": (
        "Adam",
        {"lr": 0.01, "weight_decay": 0.05},
        "BCEWithLogitsLoss",
        {"weight": np.arange(1.0, 6.0), "pos_weight": np.linspace(0.5, 2, 5)},
        "shares",
    ),
    "adamw": ("AdamW", {"lr": 0.01, "betas": (0.8, 0.99)}, "CrossEntropyLoss", {}, "classes"),
}


def prepare(name, nn, optim, convert, dtype):
    """The model, its optimiser, the loss and the batches, from seeded NumPy values."""
    random = np.random.default_rng(0)
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 6, 3, stride=2, padding=1, groups=2),
        nn.GELU(),
        nn.Flatten(),
        nn.LayerNorm(54),
        nn.Linear(54, 5),
    ).to(dtype)
    start = {key: convert(random.normal(0, 0.3, p.shape)) for key, p in model.named_parameters()}
    model.load_state_dict(start, strict=False)
    optimizer, settings, loss, options, kind = RUNS[name]
    options = {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    batches = []
    for _ in range(4):
        target = random.integers(5, size=16) if kind == "classes" else random.random((16, 5))
        batches.append((convert(random.normal(size=(16, 3, 10, 10))), convert(target)))
    optimizer = getattr(optim, optimizer)(model.parameters(), **settings)
    return model, optimizer, getattr(nn, loss)(**options), batches * 5


def in_pytorch(name):
    """The twenty losses, and then one in eval mode, which checks the running statistics."""
    import torch

    model, optimizer, loss, batches = prepare(
        name, torch.nn, torch.optim, torch.from_numpy, torch.float64
    )
    losses = []
    for x, y in batches:
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return [*losses, loss(model.eval()(x), y).item()]


if __name__ == "__main__":
    LOSSES.write_text(json.dumps({name: in_pytorch(name) for name in RUNS}) + "\n")
