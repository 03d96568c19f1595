"""What the two agreement benchmarks share."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.nn.utils import parameters_to_vector


def command_line(args: Any, names: Iterable[str]) -> list[str]:
    """The words that give CleanRL's script our values of these flags, on the CPU."""
    words = ["--no-cuda"]
    for name in names:
        flag = "--" + name.replace("_", "-")
        words.append(f"{flag}={getattr(args, name)}")
    return words


def flat(weights: Iterable[Tensor]) -> Tensor:
    return parameters_to_vector(weights).detach()


def print_distances(initial: Tensor, ours: Tensor, theirs: Tensor) -> None:
    print(f"Training moves CleanRL's weights by {(theirs - initial).norm():.2g} (Euclidean).")
    print(f"Ours end {(ours - theirs).norm():.2g} from them.")
