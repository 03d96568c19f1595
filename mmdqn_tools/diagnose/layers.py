"""The names under which the diagnostics show a network's layers."""

from collections import Counter

from torch import nn

KINDS = {nn.Conv2d: "conv", nn.LayerNorm: "norm", nn.Linear: "hidden"}


def layers(network: nn.Module) -> dict[str, list[str]]:
    """The names of each layer's parameters, under conv1, norm1, ..., hidden, norm4 and output."""
    counts: Counter[str] = Counter()
    found = {}
    for path, module in network.named_modules():
        parameters = [name for name, _ in module.named_parameters(prefix=path, recurse=False)]
        if not parameters:
            continue
        kind = KINDS.get(type(module), type(module).__name__.lower())
        counts[kind] += 1
        layer = f"{kind}{counts[kind]}"
        found["hidden" if layer == "hidden1" else layer] = parameters

    _, last_parameters = found.popitem()
    found["output"] = last_parameters
    return found
