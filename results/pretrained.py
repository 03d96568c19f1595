"""Save a snapshot's online network alone, as a model in CleanRL's format."""

from dataclasses import dataclass
from pathlib import Path

import torch
import tyro


@dataclass
class Args:
    snapshot: tyro.conf.Positional[Path]
    model: tyro.conf.Positional[Path]  # the .cleanrl_model to write


def main(args: Args) -> None:
    snapshot = torch.load(args.snapshot, map_location="cpu", weights_only=True)
    torch.save(snapshot["q_network"], args.model)


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
